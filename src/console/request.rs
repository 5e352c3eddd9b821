//! A run as the user asked for it, and the one way to start it: for the console and for pipes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow, ensure};

use super::cli::RunFlags;
use super::compare::gate::Baseline;
use super::profile::Profile;
use super::profile::launch_keys::LaunchSettings;
use super::profile::plan::Plan;
use super::run::stop::Stop;
use super::store::{self, Store};
use super::{launch, run};
use crate::model::case::Backend;
use crate::model::catalogue::Pattern;
use crate::model::comparison::DEFAULT_MARGIN;
use crate::model::event::Event;
use crate::model::inject::Injection;
use crate::model::names::fold;
use crate::model::result::{PointStatus, RunResult};

pub struct Request {
    pub plan: Plan,
    pub options: run::Options,
    /// What `--case` calls each case of the plan.
    pub case_numbers: Vec<usize>,
}

/// A request whose result has its file.
pub struct Prepared {
    pub request: Request,
    pub planned: RunResult,
    pub store: Store,
}

/// The events of a run, for the one reader that shows them.
pub struct Feed {
    pub planned: RunResult,
    pub events: Receiver<Event>,
    /// Closes when the last event has been sent.
    pub finished: Receiver<()>,
}

pub struct Outcome {
    pub result: RunResult,
    pub saved: Result<PathBuf>,
}

/// The profile with the flags' overrides.
pub fn profile(name: Option<&str>, flags: &RunFlags) -> Result<Profile> {
    let overrides = flags.overrides.list();
    let mut profile = match name {
        Some(name) => Profile::load(name)?,
        None if overrides.iter().any(|flag| fold(&flag.assignment).starts_with("benchmark=")) => {
            Profile::parse("command line", "")?
        }
        None => Profile::built_in("quick")?,
    };
    overrides.iter().try_for_each(|flag| profile.apply(flag))?;
    Ok(profile)
}

impl Request {
    /// An error is bad input.
    pub fn new(
        name: Option<&str>,
        flags: &RunFlags,
        default_backend: &dyn Fn(&LaunchSettings) -> Backend,
    ) -> Result<Request> {
        let mut plan = profile(name, flags)?.plan(default_backend)?;
        let case_numbers = plan.select(&flags.case)?;
        launch::check_plan(&plan, &launch::Site::current())?;
        let only_starts = plan.cases.iter().all(|it| it.case.benchmark.pattern == Pattern::Startup);
        ensure!(
            flags.duration.is_none() || !only_starts,
            "a soak stays in one launch: to repeat `startup`, give --launches"
        );
        let ranks = plan.cases.iter().map(|planned| planned.case.ranks).max();
        let options = options(flags, ranks.unwrap_or(0))?;
        Ok(Request { plan, options, case_numbers })
    }

    pub fn prepare(self, flags: &RunFlags) -> Result<Prepared> {
        let planned = run::planned(&self.plan, &self.options);
        let store = Store::create(flags.output.as_deref(), flags.force, &planned)?;
        Ok(Prepared { request: self, planned, store })
    }
}

impl Prepared {
    /// The thread ends once the ranks are gone and the result is saved.
    pub fn start(self, stop: &Arc<Stop>) -> (Feed, JoinHandle<Outcome>) {
        let Prepared { request, planned, store } = self;
        let ((to_view, events), (to_store, store_events)) = (channel(), channel());
        let ((view_alive, finished), (store_alive, store_end)) = (channel::<()>(), channel::<()>());
        let (mut result, stop) = (planned.clone(), stop.clone());
        stop.rearm();
        let thread = std::thread::spawn(move || {
            let for_run = result.clone();
            let saved = std::thread::scope(|scope| {
                scope.spawn(move || {
                    let Request { plan, options, .. } = &request;
                    run::supervise(plan, options, for_run, &stop, &[to_view, to_store]);
                    drop((view_alive, store_alive));
                });
                store.follow(&mut result, store_events, store_end)
            });
            Outcome { result, saved }
        });
        (Feed { planned, events, finished }, thread)
    }
}

/// `ranks` is the most that a launch has.
pub fn options(flags: &RunFlags, ranks: u32) -> Result<run::Options> {
    Ok(run::Options {
        // Short enough to type, and exact in any JSON reader.
        seed: flags.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok)?,
        injection: flags.inject.as_ref().map(|typed| injection(typed, ranks)).transpose()?,
        baseline: flags
            .baseline
            .as_deref()
            .map(|path| baseline(path, flags).map(Arc::new))
            .transpose()?,
        soak: flags.duration,
    })
}

fn injection(typed: &String, ranks: u32) -> Result<(String, Injection)> {
    let injection: Injection =
        typed.parse().map_err(|error| anyhow!("--inject {typed}: {error}"))?;
    let highest = injection.peer.unwrap_or(0).max(injection.rank);
    ensure!(highest < ranks, "--inject {typed}: no launch has a rank {highest}");
    Ok((typed.clone(), injection))
}

fn baseline(path: &Path, flags: &RunFlags) -> Result<Baseline> {
    let result = store::open(path)?;
    let has_figures = result.points.iter().any(|point| point.status == PointStatus::Ok);
    ensure!(has_figures, "--baseline {} has no finished point", path.display());
    ensure!(
        result.inject.is_none(),
        "--baseline {} was run with --inject, which would hide a slowdown",
        path.display()
    );
    ensure!(
        !flags.output.as_ref().is_some_and(|output| store::is_same_file(output, path)),
        "--output names the baseline, which a failed run would destroy"
    );
    let margin = flags.margin.unwrap_or(DEFAULT_MARGIN);
    Ok(Baseline { name: path.display().to_string(), result, margin })
}
