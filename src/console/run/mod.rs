//! Supervises a run: launch after launch, with everything that happens sent out as events.

pub mod admission;
mod cause;
mod control;
mod failures;
pub mod gates;
mod gpus;
mod hub;
pub mod launch;
mod passes;
mod progress;
mod ranks;
mod recorder;
mod relaunch;
pub mod relay;
mod startup;
pub mod stop;
mod tally;
mod warnings;
mod watchdog;

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant, SystemTime};

use tokio::task::LocalSet;

pub use self::failures::{WRONG_DATA_REPORTS, with_output};
use self::stop::Stop;
use self::tally::Tally;
use super::compare::gate::{self, Baseline};
use super::compare::variants;
use super::launch::Site;
use super::launch::allocation::{self, Allocation};
use super::profile::plan::Plan;
use crate::model::event::Event;
use crate::model::inject::{Harm, Injection};
use crate::model::result::{FailureKind, PointStatus, RunResult, RunStatus};

const SKIPPED_BY_USER: &str = "skipped by the user";

pub struct Options {
    pub seed: u64,
    /// As typed, and as read.
    pub injection: Option<(String, Injection)>,
    pub baseline: Option<Arc<Baseline>>,
    /// How long to go on measuring.
    pub soak: Option<Duration>,
}

type Emit<'a> = &'a dyn Fn(Event);

/// What ends a launch early.
pub enum Trouble {
    Interrupted,
    /// The launch must be started another way, or without the case that it was in.
    StartOver,
    Failed {
        kind: FailureKind,
        point: Option<usize>,
        message: String,
    },
}

impl Trouble {
    pub fn failed(kind: FailureKind, message: String) -> Trouble {
        Trouble::Failed { kind, point: None, message }
    }
}

/// The result before anything has run.
pub fn planned(plan: &Plan, options: &Options) -> RunResult {
    let result = RunResult::new(plan.name.clone(), SystemTime::now(), plan.points());
    RunResult {
        seed: options.seed,
        inject: options.injection.as_ref().map(|(typed, _)| typed.clone()),
        duration_s: options.soak.map(|soak| soak.as_secs_f64()),
        profile: plan.resolved(),
        ..result
    }
}

/// Runs the plan, and sends each event to every reader. The last is always `Finished`.
pub fn supervise(
    plan: &Plan,
    options: &Options,
    planned: RunResult,
    stop: &Stop,
    readers: &[Sender<Event>],
) {
    let cases = planned.cases();
    let ended = RefCell::new(vec![false; cases.len()]);
    let run = Run {
        plan,
        options,
        stop,
        readers,
        cases,
        ended,
        skipped_by_user: RefCell::default(),
        due: RefCell::default(),
        done: Cell::new(0),
        tallies: RefCell::new(vec![Tally::default(); planned.points.len()]),
        started: Cell::new(Instant::now()),
        site: RefCell::new(Site::current()),
        result: RefCell::new(planned),
    };
    let of_baseline = options.baseline.as_deref().and_then(Baseline::warning);
    plan.warnings.iter().cloned().chain(of_baseline).for_each(|warning| run.warn(warning));
    if let Some((typed, _)) = &options.injection {
        run.warn(format!(
            "--inject {typed} harms messages on purpose: this is no measure of the fabric"
        ));
    }
    let mut settings = plan.variants.iter().map(|variant| &variant.launch).chain([&plan.launch]);
    if settings.any(|settings| settings.connect.is_some() && !settings.env.is_empty()) {
        run.warn("`env` is set on this host only: start `fabscope serve` with the same".into());
    }
    let cut_short = match crate::net::runtime() {
        Ok(runtime) => LocalSet::new().block_on(&runtime, run.within_allocation()).err(),
        Err(error) => Some(Trouble::failed(FailureKind::Launch, error.to_string())),
    };
    let harms_data = options.injection.as_ref().is_some_and(|(_, it)| it.harm != Harm::Delay);
    if harms_data && cut_short.is_none() && run.result().failures.is_empty() {
        run.warn(
            "--inject may have hit no checked message: try a lower `at`, or --validate all".into(),
        );
    }
    run.conclude(cut_short);
}

pub struct Run<'a> {
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub stop: &'a Stop,
    readers: &'a [Sender<Event>],
    /// The points of each case.
    cases: Vec<Range<usize>>,
    ended: RefCell<Vec<bool>>,
    skipped_by_user: RefCell<HashSet<usize>>,
    /// The points that the pass under way has yet to measure.
    due: RefCell<HashSet<usize>>,
    /// How often a pass has got a point to its end.
    done: Cell<u64>,
    tallies: RefCell<Vec<Tally>>,
    /// When the run had its hosts.
    started: Cell<Instant>,
    pub site: RefCell<Site>,
    result: RefCell<RunResult>,
}

impl Run<'_> {
    /// An error ends the whole run.
    async fn within_allocation(&self) -> Result<(), Trouble> {
        let failed = |error| Trouble::failed(FailureKind::Launch, format!("{error:#}"));
        let request = allocation::request(self.plan, &self.site.borrow()).map_err(failed)?;
        let Some(mut request) = request else { return self.launch_all().await };
        // A scan outlives a node.
        request.extend(self.result().links.is_some().then(|| "--no-kill".into()));
        let mut allocation = Allocation::ask(&request).map_err(failed)?;
        let outcome = async {
            let job = tokio::select! {
                job = allocation.granted(|text| self.emit(Event::Queued(text))) => job.map_err(failed)?,
                () = self.stop.requested(1) => return Err(Trouble::Interrupted),
            };
            self.site.borrow_mut().job = Some(job);
            self.started.set(Instant::now());
            self.launch_all().await
        };
        let outcome = outcome.await;
        allocation.release().await;
        outcome
    }

    async fn launch_all(&self) -> Result<(), Trouble> {
        if self.result().links.is_some() {
            return super::links::scan::run(self).await;
        }
        for (index, planned) in self.plan.cases.iter().enumerate() {
            for point in self.unfinished(index) {
                let size = self.result().points[point].size;
                if let Some(reason) = planned.case.refusal(size) {
                    self.emit(Event::Dropped { point, status: PointStatus::Skipped, reason });
                }
            }
        }
        self.make_passes().await
    }

    fn conclude(&self, cut_short: Option<Trouble>) {
        let reason = match &cut_short {
            Some(Trouble::Interrupted) => "the run was interrupted",
            _ => "the run ended early",
        };
        (0..self.cases.len()).for_each(|case| self.drop_case(case, None, reason));
        self.judge(cut_short.is_none());
        let skipped = self.result().points.iter().all(|point| point.status == PointStatus::Skipped);
        let status = match cut_short {
            Some(Trouble::Interrupted) => RunStatus::Interrupted,
            Some(Trouble::Failed { kind, point, message }) => {
                self.report(kind, point, message);
                RunStatus::Failed
            }
            Some(Trouble::StartOver) => unreachable!("it ends a launch, not the run"),
            None if skipped && !self.cases.is_empty() => {
                let first = self.result().points[0].reason.clone().unwrap_or_default();
                self.report(
                    FailureKind::Unavailable,
                    None,
                    format!("every point was skipped: {first}"),
                );
                RunStatus::Failed
            }
            None if self.result().failures.iter().all(|failure| failure.kind.is_gate()) => {
                RunStatus::Complete
            }
            None => RunStatus::Failed,
        };
        self.emit(Event::Finished(status));
    }

    /// Holds the variants against each other, and a run that `is_whole` against its baseline.
    fn judge(&self, is_whole: bool) {
        if self.plan.variants.len() > 1 {
            let best = variants::best(&self.result());
            if best.is_empty() && is_whole {
                self.warn(
                    "no variant is named best: no two finished the same case on as many ranks"
                        .into(),
                );
            }
            self.emit(Event::BestVariants(best));
        }
        let baseline = self.options.baseline.as_ref().filter(|_| is_whole);
        let Some(comparison) = baseline.and_then(|baseline| baseline.verdicts(&self.result()))
        else {
            return;
        };
        let account = gate::account(&comparison);
        self.emit(Event::Compared(Box::new(comparison)));
        if let Some((point, detail)) = account {
            self.report(FailureKind::Regression, point, detail);
        }
    }

    pub fn result(&self) -> Ref<'_, RunResult> {
        self.result.borrow()
    }

    pub fn emit(&self, event: Event) {
        self.result.borrow_mut().apply(&event);
        // A reader that has gone must not take the run with it.
        self.readers.iter().for_each(|reader| drop(reader.send(event.clone())));
    }

    pub fn warn(&self, warning: String) {
        if !self.result().warnings.contains(&warning) {
            self.emit(Event::Warning(warning));
        }
    }
}
