//! The work that reads files, starts programs or can take long. None of it is on the drawing thread.

pub mod comparisons;
pub mod files;
pub mod preview;
pub mod results;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use self::comparisons::Compared;
use self::files::NewFile;
use self::preview::{Entry, Preview, Question};
use self::results::{ResultFile, Summary};
use super::form::Form;
use super::screens::history::Purpose;
use crate::console::cli::RunFlags;
use crate::console::compare::gate::Baseline;
use crate::console::request::{Prepared, Request};
use crate::console::{launch, store};
use crate::model::result::RunResult;

/// Its error is in words for the screen.
pub type Tried<T> = Result<T, String>;

pub enum Job {
    ListProfiles,
    /// `afresh` probes again for the default backend.
    Preview {
        form: Box<Form>,
        afresh: bool,
    },
    Check(Box<Question>),
    /// With the cases that it must give, as a result's profile has them.
    Prepare(Box<Form>, Option<Value>),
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
    /// The form does not give the cases that it had to.
    Changed(Box<Form>),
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
            Job::Preview { form, afresh } => {
                if afresh {
                    preview::forget_default_backends();
                }
                Done::Preview(form.clone(), Preview::of(&form).map(Box::new))
            }
            Job::Check(question) => Done::Checked(question.name.clone(), question.obstacle()),
            Job::Prepare(form, cases) => match request_for(&form, cases.as_ref()) {
                Ok(Some((request, flags))) => {
                    Done::Prepared(form, request.prepare(&flags).map(Box::new).map_err(in_words))
                }
                Ok(None) => Done::Changed(form),
                Err(error) => Done::Prepared(form, Err(error)),
            },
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
                    // A baseline that is left from another job must not hide the variants.
                    all.sort_by_key(|it| it.points().iter().all(|point| point.new_point.is_none()));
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

/// `None` if `cases` are asked for and the form does not give them. Its profile is read anew, so
/// a case's number can have come to mean another, or none.
pub fn request_for(form: &Form, cases: Option<&Value>) -> Tried<Option<(Request, RunFlags)>> {
    let (profile, flags) = form.parse()?;
    let request = Request::new(profile.as_deref(), &flags, &launch::first_usable);
    let request = match cases {
        Some(cases) => request.ok().filter(|request| request.plan.resolved()["case"] == *cases),
        None => Some(request.map_err(in_words)?),
    };
    Ok(request.map(|request| (request, flags)))
}
