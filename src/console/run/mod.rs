//! Supervises a run: launch after launch, with everything that happens sent out as events.

pub mod admission;
mod gates;
mod hub;
mod launch;
mod links;
mod ranks;
pub mod relay;
mod startup;
pub mod stop;
mod warnings;
mod watchdog;

use std::cell::{Ref, RefCell};
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::time::SystemTime;

use tokio::task::LocalSet;

use self::stop::Stop;
use super::launch::Site;
use super::launch::allocation::{self, Allocation};
use super::profile::plan::{LaunchKey, Plan};
use crate::model::VERSION;
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::inject::Injection;
use crate::model::result::{FORMAT, Failure, FailureKind, PointStatus, RunResult, RunStatus};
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

pub struct Options {
    pub seed: u64,
    /// As typed, and as read.
    pub injection: Option<(String, Injection)>,
}

type Emit<'a> = &'a dyn Fn(Event);

/// What ends a launch early.
enum Trouble {
    Interrupted,
    /// The launch has learnt that it must be started another way.
    StartOver,
    Failed {
        kind: FailureKind,
        point: Option<usize>,
        message: String,
    },
}

impl Trouble {
    fn failed(kind: FailureKind, message: String) -> Trouble {
        Trouble::Failed { kind, point: None, message }
    }
}

/// The result before anything has run.
pub fn planned(plan: &Plan, options: &Options) -> RunResult {
    RunResult {
        format: FORMAT,
        version: VERSION.into(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seed: options.seed,
        status: RunStatus::Running,
        name: plan.name.clone(),
        profile: plan.resolved(),
        launches: Vec::new(),
        points: plan.points(),
        warnings: Vec::new(),
        failures: Vec::new(),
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
    let (site, result) = (RefCell::new(Site::current()), RefCell::new(planned));
    let run = Run { plan, options, stop, readers, cases, ended, site, result };
    plan.warnings.iter().for_each(|warning| run.warn(warning.clone()));
    if let Some((typed, _)) = &options.injection {
        run.warn(format!(
            "--inject {typed} harms messages on purpose: this is no measure of the fabric"
        ));
    }
    if plan.launch.connect.is_some() && !plan.launch.env.is_empty() {
        run.warn("`env` is set on this host only: start `fabscope serve` with the same".into());
    }
    let cut_short = match crate::net::runtime() {
        Ok(runtime) => LocalSet::new().block_on(&runtime, run.within_allocation()).err(),
        Err(error) => Some(Trouble::failed(FailureKind::Launch, error.to_string())),
    };
    run.conclude(cut_short);
}

struct Run<'a> {
    plan: &'a Plan,
    options: &'a Options,
    stop: &'a Stop,
    readers: &'a [Sender<Event>],
    /// The points of each case.
    cases: Vec<Range<usize>>,
    ended: RefCell<Vec<bool>>,
    site: RefCell<Site>,
    result: RefCell<RunResult>,
}

impl Run<'_> {
    /// An error ends the whole run.
    async fn within_allocation(&self) -> Result<(), Trouble> {
        let failed = |error| Trouble::failed(FailureKind::Launch, format!("{error:#}"));
        let request = allocation::request(self.plan, &self.site.borrow()).map_err(failed)?;
        let Some(request) = request else { return self.launch_all().await };
        let mut allocation = Allocation::ask(&request).map_err(failed)?;
        let outcome = async {
            let job = tokio::select! {
                job = allocation.granted(|text| self.emit(Event::Queued(text))) => job.map_err(failed)?,
                () = self.stop.requested(1) => return Err(Trouble::Interrupted),
            };
            self.site.borrow_mut().job = Some(job);
            self.launch_all().await
        };
        let outcome = outcome.await;
        allocation.release().await;
        outcome
    }

    async fn launch_all(&self) -> Result<(), Trouble> {
        for (index, planned) in self.plan.cases.iter().enumerate() {
            if let Some(reason) = admission::missing_memory(&planned.case) {
                self.unavailable(&[index], reason);
            }
            for (point, size) in self.open_points(index) {
                if let Some(reason) = planned.case.refusal(size) {
                    self.emit(Event::Dropped { point, status: PointStatus::Skipped, reason });
                }
            }
        }
        for (key, cases) in self.plan.launches() {
            self.launch_until_done(&key, cases).await?;
        }
        Ok(())
    }

    async fn launch_until_done(
        &self,
        key: &LaunchKey,
        mut cases: Vec<usize>,
    ) -> Result<(), Trouble> {
        let mut reason = "too many launches in a row went down without finishing a point".into();
        let measured =
            || self.result().points.iter().filter(|point| point.status == PointStatus::Ok).count();
        let mut fruitless = 0;
        while fruitless < MAX_FRUITLESS {
            let measured_before = measured();
            cases
                .extract_if(.., |case| self.open_points(*case).is_empty())
                .for_each(|case| self.end_case(case));
            if cases.is_empty() {
                return Ok(());
            }
            if self.stop.is_requested() {
                return Err(Trouble::Interrupted);
            }
            let Err((trouble, output)) = launch::run(self, key, &cases).await else {
                return Ok(());
            };
            let (kind, point, message) = match trouble {
                Trouble::Failed { kind, point, message } => (kind, point, message),
                Trouble::StartOver => continue,
                Trouble::Interrupted => return Err(trouble),
            };
            let ended_job = || {
                self.site.borrow().job.as_ref().and_then(|job| {
                    Some(format!("Slurm job {} is {}: {message}", job.id, job.ended_as()?))
                })
            };
            // Its ranks may fail in any way while the job is taken from them.
            let (kind, message) = match kind {
                FailureKind::Crash | FailureKind::WrongData => (kind, message),
                _ => {
                    ended_job().map_or((kind, message), |message| (FailureKind::RankLost, message))
                }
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
            if measured() > measured_before {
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

    /// Fails the point that a launch ended in. False if that was not the point's doing.
    fn blame(&self, point: usize, kind: FailureKind, message: &str) -> bool {
        let was_open = !self.result().points[point].is_finished();
        match kind {
            FailureKind::WrongData => self.emit(Event::WrongData { point, fault: None }),
            FailureKind::RankLost => {}
            _ => self.emit(Event::Dropped {
                point,
                status: PointStatus::Failed,
                reason: message.into(),
            }),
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
        let skipped = self.result().points.iter().all(|point| point.status == PointStatus::Skipped);
        let status = match cut_short {
            Some(Trouble::Interrupted) => RunStatus::Interrupted,
            Some(Trouble::Failed { kind, point, message }) => {
                self.report(kind, point, message);
                RunStatus::Failed
            }
            Some(Trouble::StartOver) => unreachable!("it ends a launch, not the run"),
            None if skipped => {
                let first = self.result().points[0].reason.clone().unwrap_or_default();
                self.report(
                    FailureKind::Unavailable,
                    None,
                    format!("every point was skipped: {first}"),
                );
                RunStatus::Failed
            }
            None if self.result().failures.iter().all(|f| f.kind == FailureKind::Requirement) => {
                RunStatus::Complete
            }
            None => RunStatus::Failed,
        };
        self.emit(Event::Finished(status));
    }

    fn result(&self) -> Ref<'_, RunResult> {
        self.result.borrow()
    }

    fn emit(&self, event: Event) {
        self.result.borrow_mut().apply(&event);
        // A reader that has gone must not take the run with it.
        self.readers.iter().for_each(|reader| drop(reader.send(event.clone())));
    }

    fn warn(&self, warning: String) {
        if !self.result().warnings.contains(&warning) {
            self.emit(Event::Warning(warning));
        }
    }

    /// The place and size of each point of the case that is still to be measured.
    fn open_points(&self, case: usize) -> Vec<(usize, u64)> {
        let result = self.result();
        let open = self.cases[case].clone().filter(|id| !result.points[*id].is_finished());
        open.map(|id| (id, result.points[id].size)).collect()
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
            self.emit(Event::CaseEnded { points });
        }
    }

    /// Ends a case. Without a `status`, its open points stay partial or not run.
    fn drop_case(&self, case: usize, status: Option<PointStatus>, reason: &str) {
        if self.ended.borrow()[case] {
            return;
        }
        for (point, _) in self.open_points(case) {
            let status = status.unwrap_or(self.result().points[point].status);
            self.emit(Event::Dropped { point, status, reason: reason.into() });
        }
        self.end_case(case);
    }

    fn unavailable(&self, cases: &[usize], reason: String) {
        let is_optional = |case: &usize| self.plan.cases[*case].optional;
        for case in cases {
            let status = if is_optional(case) { PointStatus::Skipped } else { PointStatus::Failed };
            self.drop_case(*case, Some(status), &reason);
        }
        let is_new = !self.result().failures.iter().any(|failure| failure.detail == reason);
        if is_new && !cases.iter().all(is_optional) {
            self.report(FailureKind::Unavailable, None, reason);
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

    fn report(&self, kind: FailureKind, point: Option<usize>, detail: String) {
        let mut title = match kind {
            FailureKind::WrongData => "wrong data",
            FailureKind::Unavailable | FailureKind::Unsupported => "cannot run",
            FailureKind::Launch => "the launch failed",
            FailureKind::Error => "a rank failed",
            FailureKind::Crash => "a rank crashed",
            FailureKind::Requirement => "a requirement is not met",
            FailureKind::RankLost => "a rank was lost",
            FailureKind::Stall => "stalled",
        }
        .to_string();
        let repeat = point.map(|point| {
            let point = &self.result().points[point];
            title += &format!(": {} at {}", point.case, size_text(point.size));
            let mut words = self.plan.arguments_for(point.case_index, point.size);
            words.extend(["--seed".into(), self.options.seed.to_string()]);
            if let Some((typed, _)) = &self.options.injection {
                words.extend(["--inject".into(), typed.clone()]);
            }
            format!("fabscope {}", super::launch::command_line(&words))
        });
        self.emit(Event::Failure(Failure { kind, title, detail, repeat }));
    }
}

fn with_output(message: &str, output: &[String]) -> String {
    let last = &output[output.len().saturating_sub(OUTPUT_LINES_SHOWN)..];
    last.iter().fold(message.into(), |text, line| format!("{text}\n  | {line}"))
}
