//! When a launch goes down, blames the point that it was in and goes on with the rest.

use super::passes::Pass;
use super::{Run, Trouble, launch, with_output};
use crate::console::profile::plan::LaunchKey;
use crate::model::event::Event;
use crate::model::result::{FailureKind, PointStatus};

/// After a point takes its ranks down, a new launch goes on with the rest, until this many in a
/// row have measured no point to its end.
const MAX_FRUITLESS: usize = 32;
/// A stall counts for several, since it takes far longer than a crash.
const STALL_WEIGHT: usize = 4;

impl Run<'_> {
    pub(super) async fn launch_until_done(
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
}
