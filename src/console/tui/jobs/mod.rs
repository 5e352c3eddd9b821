//! The work that reads files, starts programs or can take long. None of it is on the drawing thread.

pub mod comparisons;
pub mod files;
pub mod preview;
pub mod results;

use std::path::PathBuf;
use std::sync::Arc;

use self::comparisons::Compared;
use self::files::NewFile;
use self::preview::{Entry, Preview, Question};
use self::results::{ResultFile, Summary};
use super::form::Form;
use super::screens::history::Purpose;
use crate::console::compare::gate::Baseline;
use crate::console::request::{Prepared, Request};
use crate::console::{launch, store};
use crate::model::result::RunResult;

/// Its error is in words for the screen.
pub type Tried<T> = Result<T, String>;

pub enum Job {
    ListProfiles,
    Preview(Box<Form>),
    Check(Box<Question>),
    Prepare(Box<Form>),
    ListResults,
    Summarise(Vec<ResultFile>),
    Open(Purpose, PathBuf),
    /// `within` also sets the result's variants and backends against each other.
    Compare {
        epoch: u64,
        baseline: Option<Arc<Baseline>>,
        name: String,
        result: Arc<RunResult>,
        within: bool,
    },
    Write(Box<NewFile>),
}

pub enum Done {
    Profiles(Vec<Entry>),
    Preview(Box<Form>, Tried<Box<Preview>>),
    /// A question's name, and why its launch cannot run here.
    Checked(String, Option<String>),
    Prepared(Box<Form>, Tried<Box<Prepared>>),
    Results(Vec<ResultFile>),
    Summaries(Vec<(ResultFile, Tried<Summary>)>),
    Opened(Purpose, PathBuf, Tried<Box<RunResult>>),
    Compared(u64, Vec<Compared>),
    Written(Tried<String>),
    Searched(Tried<String>),
    Exists(Box<NewFile>),
}

fn in_words(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl Job {
    pub fn perform(self) -> Done {
        match self {
            Job::ListProfiles => Done::Profiles(preview::entries()),
            Job::Preview(form) => Done::Preview(form.clone(), Preview::of(&form).map(Box::new)),
            Job::Check(question) => Done::Checked(question.name.clone(), question.obstacle()),
            Job::Prepare(form) => Done::Prepared(form.clone(), prepare(&form)),
            Job::ListResults => Done::Results(results::list()),
            Job::Summarise(files) => Done::Summaries(
                files.into_iter().map(|file| (file.clone(), file.summary())).collect(),
            ),
            Job::Open(purpose, path) => Done::Opened(
                purpose,
                path.clone(),
                store::open(&path).map(Box::new).map_err(in_words),
            ),
            Job::Compare { epoch, baseline, name, result, within } => {
                let mut all = Vec::from_iter(comparisons::with_baseline(baseline, &name, &result));
                if within {
                    all.extend(comparisons::within(&result));
                }
                Done::Compared(epoch, all)
            }
            Job::Write(file) => match file.write().map_err(in_words).transpose() {
                Some(outcome) => Done::Written(outcome),
                None => Done::Exists(file),
            },
        }
    }
}

fn prepare(form: &Form) -> Tried<Box<Prepared>> {
    let (profile, flags) = form.parse()?;
    let request = Request::new(profile.as_deref(), &flags, &launch::first_usable);
    request.and_then(|request| request.prepare(&flags)).map(Box::new).map_err(in_words)
}
