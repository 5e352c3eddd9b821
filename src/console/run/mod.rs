//! Supervises a run: launch after launch, with everything that happens sent out as events.

pub mod admission;
pub mod gates;
mod gpus;
mod hub;
pub mod launch;
mod links;
mod passes;
mod ranks;
mod recorder;
pub mod relay;
mod startup;
pub mod stop;
mod tally;
mod warnings;
mod watchdog;

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;
use tokio::task::LocalSet;

use self::passes::Pass;
use self::stop::Stop;
use self::tally::Tally;
use super::compare::gate::{self, Baseline};
use super::compare::variants;
use super::launch::Site;
use super::launch::allocation::{self, Allocation};
use super::profile::plan::{LaunchKey, Plan};
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::inject::Injection;
use crate::model::result::{Failure, FailureKind, PointStatus, RunResult, RunStatus};
use crate::model::units::size_text;

/// After a point takes its ranks down, a new launch goes on with the rest, until this many in a
/// row have measured no point to its end.
const MAX_FRUITLESS: usize = 32;
/// A stall counts for several, since it takes far longer than a crash.
const STALL_WEIGHT: usize = 4;
/// A broken fabric fails every point on every rank. The first few tell the story.
const FAULTS_PER_POINT: usize = 8;
const WRONG_DATA_REPORTS: usize = 5;
const OUTPUT_LINES_SHOWN: usize = 12;
const SKIPPED_BY_USER: &str = "skipped by the user";

pub struct Options {
    pub seed: u64,
    /// As typed, and as read.
    pub injection: Option<(String, Injection)>,
    pub baseline: Option<Baseline>,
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
    RunResult { seed: options.seed, profile: plan.resolved(), ..result }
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
    let of_baseline = options.baseline.as_ref().and_then(Baseline::warning);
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

    async fn launch_until_done(
        &self,
        key: &LaunchKey,
        mut cases: Vec<usize>,
        pass: Pass,
    ) -> Result<(), Trouble> {
        let mut reason = "too many launches in a row went down without finishing a point".into();
        let mut fruitless = 0;
        while fruitless < MAX_FRUITLESS {
            self.skip_as_asked();
            let (done_before, launches_before) = (self.done.get(), self.result().launches.len());
            cases
                .extract_if(.., |case| self.open_points(*case).is_empty())
                .for_each(|case| self.leave_case(case));
            if cases.is_empty() {
                return Ok(());
            }
            if self.stop.is_requested() {
                return Err(Trouble::Interrupted);
            }
            let Err((trouble, output)) = launch::run(self, key, &cases, pass).await else {
                return Ok(());
            };
            let (kind, point, message) = match trouble {
                Trouble::Failed { kind, point, message } => (kind, point, message),
                Trouble::StartOver => continue,
                Trouble::Interrupted => return Err(trouble),
            };
            let ended_job = || self.with_the_jobs_end(&message);
            // Its ranks may fail in any way while the job is taken from them.
            let (kind, message) = match kind {
                FailureKind::Crash | FailureKind::WrongData => (kind, message),
                _ if let Some(message) = ended_job() => (FailureKind::RankLost, message),
                // A library that will not start with one variant's settings may with the others'.
                FailureKind::RankLost
                    if let Some(name) = &key.variant
                        && self.result().launches.len() == launches_before =>
                {
                    (FailureKind::Launch, format!("variant {name}: {message}"))
                }
                _ => (kind, message),
            };
            if kind == FailureKind::Unavailable {
                self.unavailable(&cases, message);
                return Ok(());
            }
            if kind == FailureKind::Unsupported {
                cases
                    .iter()
                    .for_each(|case| self.drop_case(*case, Some(PointStatus::Skipped), &message));
                return Ok(());
            }
            let point = point.filter(|point| self.blame(*point, kind, &message));
            let detail = with_output(&message, &output);
            match kind {
                FailureKind::RankLost => {
                    return Err(Trouble::Failed { kind, point, message: detail });
                }
                _ => self.report(kind, point, detail),
            }
            if self.done.get() > done_before {
                fruitless = 0;
            } else if point.is_some() {
                fruitless += if kind == FailureKind::Stall { STALL_WEIGHT } else { 1 };
            } else {
                // With no point to leave out, another launch would end the same way.
                reason = message;
                break;
            }
        }
        cases.iter().for_each(|case| self.drop_case(*case, None, &reason));
        Ok(())
    }

    /// `None` unless Slurm has ended the run's job.
    pub fn with_the_jobs_end(&self, message: &str) -> Option<String> {
        let site = self.site.borrow();
        let job = site.job.as_ref()?;
        Some(format!("Slurm job {} is {}: {message}", job.id, job.ended_as()?))
    }

    /// Fails the point that a launch ended in. False if that was not the point's doing.
    fn blame(&self, point: usize, kind: FailureKind, message: &str) -> bool {
        let was_open = self.due.borrow().contains(&point) && !self.is_dropped(point);
        match kind {
            FailureKind::WrongData => self.emit(Event::WrongData { point, fault: None }),
            FailureKind::RankLost => {}
            _ if was_open => self.drop_point(point, PointStatus::Failed, message),
            _ => {}
        }
        // A rank reports wrong data that it cannot survive just before it fails.
        was_open || kind == FailureKind::WrongData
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

    fn unfinished(&self, case: usize) -> Vec<usize> {
        self.cases[case].clone().filter(|id| !self.result().points[*id].is_finished()).collect()
    }

    fn is_dropped(&self, point: usize) -> bool {
        matches!(self.result().points[point].status, PointStatus::Skipped | PointStatus::Failed)
    }

    fn set_due(&self, points: impl IntoIterator<Item = usize>) {
        self.due.replace(points.into_iter().collect());
    }

    /// The place and size of each point of the case that this pass has yet to measure.
    fn open_points(&self, case: usize) -> Vec<(usize, u64)> {
        let open = self.cases[case].clone().filter(|id| self.due.borrow().contains(id));
        let open = open.filter(|id| !self.is_dropped(*id) && !self.has_ended(case));
        open.map(|id| (id, self.result().points[id].size)).collect()
    }

    fn has_ended(&self, case: usize) -> bool {
        self.ended.borrow()[case]
    }

    /// Ends a case that no later launch can come back to.
    fn leave_case(&self, case: usize) {
        if self.options.baseline.is_none() && self.unfinished(case).is_empty() {
            self.end_case(case);
        }
    }

    fn end_case(&self, case: usize) {
        if !std::mem::replace(&mut self.ended.borrow_mut()[case], true) {
            let points = self.cases[case].clone();
            let missed = gates::missed(
                &self.plan.cases[case],
                &self.result().points[points.clone()],
                &self.result(),
            );
            if let Some((first, detail)) = missed {
                self.report(FailureKind::Requirement, Some(points.start + first), detail);
            }
            let transports =
                self.result().transports_of(&self.result().points[points.clone()]).join(", ");
            if transports.contains(", ") {
                self.warn(format!(
                    "figures of launches on different transports are pooled: {transports}"
                ));
            }
            self.emit(Event::CaseEnded { points });
        }
    }

    /// What an earlier launch could measure cannot be skipped: something has broken since.
    fn drop_point(&self, point: usize, mut status: PointStatus, reason: &str) {
        let by_user =
            self.skipped_by_user.borrow().contains(&self.result().points[point].case_index);
        if status == PointStatus::Skipped && !by_user && !self.tallies.borrow()[point].is_fresh() {
            status = PointStatus::Failed;
            self.report_once(format!("it ran in an earlier launch, but now {reason}"));
        }
        self.due.borrow_mut().remove(&point);
        self.emit(Event::Dropped { point, status, reason: reason.into() });
    }

    /// Ends a case. Without a `status`, its open points stay partial or not run.
    fn drop_case(&self, case: usize, status: Option<PointStatus>, reason: &str) {
        if self.has_ended(case) {
            return;
        }
        let suspects = self.open_points(case).into_iter().map(|(point, _)| point);
        for point in self.unfinished(case).into_iter().chain(suspects).unique() {
            let status = status.unwrap_or(self.result().points[point].status);
            self.drop_point(point, status, reason);
        }
        self.end_case(case);
    }

    fn skip_as_asked(&self) {
        for case in self.stop.take_skips().into_iter().filter(|case| !self.has_ended(*case)) {
            self.skipped_by_user.borrow_mut().insert(case);
            self.drop_case(case, Some(PointStatus::Skipped), SKIPPED_BY_USER);
        }
    }

    fn unavailable(&self, cases: &[usize], reason: String) {
        let is_optional = |case: &usize| self.plan.cases[*case].optional;
        for case in cases {
            let status = if is_optional(case) { PointStatus::Skipped } else { PointStatus::Failed };
            self.drop_case(*case, Some(status), &reason);
        }
        if !cases.iter().all(is_optional) {
            self.report_once(reason);
        }
    }

    fn report_once(&self, unavailable: String) {
        if !self.result().failures.iter().any(|failure| failure.detail == unavailable) {
            self.report(FailureKind::Unavailable, None, unavailable);
        }
    }

    fn wrong_data(&self, point: usize, fault: Fault) {
        let known = self.result().points[point].validation.faults.len();
        let detail = fault.to_string();
        self.emit(Event::WrongData { point, fault: (known < FAULTS_PER_POINT).then_some(fault) });
        let reports =
            self.result().failures.iter().filter(|f| f.kind == FailureKind::WrongData).count();
        if known == 0 && reports < WRONG_DATA_REPORTS {
            self.report(FailureKind::WrongData, Some(point), detail);
        }
    }

    pub fn report(&self, kind: FailureKind, point: Option<usize>, detail: String) {
        let mut title = match kind {
            FailureKind::WrongData => "wrong data",
            FailureKind::Unavailable | FailureKind::Unsupported => "cannot run",
            FailureKind::Launch => "the launch failed",
            FailureKind::Error => "a rank failed",
            FailureKind::Crash => "a rank crashed",
            FailureKind::Requirement => "a requirement is not met",
            FailureKind::Regression => "the baseline gate failed",
            FailureKind::RankLost => "a rank was lost",
            FailureKind::Stall => "stalled",
        }
        .to_string();
        let repeat = point.map(|point| {
            let point = &self.result().points[point];
            title += &format!(": {} at {}", point.case, size_text(point.size));
            let mut words = self.plan.arguments_for(point.case_index, &[point.size]);
            words.extend(["--seed".into(), self.options.seed.to_string()]);
            if let Some((typed, _)) = &self.options.injection {
                words.extend(["--inject".into(), typed.clone()]);
            }
            format!("fabscope {}", super::launch::command_line(&words))
        });
        self.emit(Event::Failure(Failure { kind, title, detail, repeat, point }));
    }
}

pub fn with_output(message: &str, output: &[String]) -> String {
    let last = &output[output.len().saturating_sub(OUTPUT_LINES_SHOWN)..];
    last.iter().fold(message.into(), |text, line| format!("{text}\n  | {line}"))
}
