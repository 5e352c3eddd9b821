//! Which launches a run makes: a pass over the plan for each of `launches`, with the variants in
//! turn, and then as many as a baseline's suspects need.

use std::time::{Duration, Instant};

use super::{Run, Trouble};
use crate::console::compare::gate::{Baseline, CONFIRMATIONS};
use crate::console::profile::plan::LaunchKey;
use crate::model::event::Event;
use crate::model::units::counted;

/// A job's first second is often disturbed, so a confirming launch counts only what follows.
const SETTLING: Duration = Duration::from_secs(1);
const CONFIRMING_SWEEPS: u32 = 3;
const SOAK_NEWS: f64 = 20.0;

/// How one launch goes through its cases.
#[derive(Clone, Copy)]
pub struct Pass {
    pub sweeps: Sweeps,
    /// No pass of `launches` follows for these cases.
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sweeps {
    One,
    /// A soak, until this long into the run.
    Until(Duration),
    Confirming,
}

impl Sweeps {
    /// Whether a sweep that begins now counts towards the figures.
    pub fn counts(self, nth: u32, ready_at: Instant) -> bool {
        self != Sweeps::Confirming || nth > 0 && ready_at.elapsed() >= SETTLING
    }

    pub fn are_enough(self, sweeps: u32, into_run: Duration) -> bool {
        match self {
            Sweeps::One => true,
            Sweeps::Until(end) => into_run >= end,
            Sweeps::Confirming => sweeps >= CONFIRMING_SWEEPS,
        }
    }
}

impl Run<'_> {
    pub(super) async fn make_passes(&self) -> Result<(), Trouble> {
        let launches = self.plan.launches();
        let repeats = |key: &LaunchKey| self.plan.repeats(key);
        let passes = launches.iter().map(|(key, _)| repeats(key)).max().unwrap_or(0);
        let in_order = (0..passes).flat_map(|pass| {
            launches
                .iter()
                .filter(move |(key, _)| pass < repeats(key))
                .map(move |launch| (pass, launch))
        });
        let count = in_order.clone().count();
        for (nth, (pass, (key, cases))) in in_order.enumerate() {
            let span = [nth, nth + 1].map(|done| done as f64 / count as f64);
            if passes > 1 && self.options.soak.is_none() {
                self.emit(Event::Progress {
                    stage: format!("launch {} of {passes}", pass + 1),
                    span,
                });
            }
            let sweeps =
                self.options.soak.map_or(Sweeps::One, |soak| Sweeps::Until(soak.mul_f64(span[1])));
            let points = cases.iter().filter(|case| !self.has_ended(**case));
            self.set_due(points.flat_map(|case| self.unfinished(*case)));
            let pass = Pass { sweeps, is_last: pass + 1 == repeats(key) };
            self.launch_until_done(key, cases.clone(), pass).await?;
        }
        match &self.options.baseline {
            Some(baseline) => self.confirm(baseline, &launches).await,
            None => Ok(()),
        }
    }

    async fn confirm(
        &self,
        baseline: &Baseline,
        launches: &[(LaunchKey, Vec<usize>)],
    ) -> Result<(), Trouble> {
        let failures_before = self.result().failures.len();
        for attempt in 1..=CONFIRMATIONS {
            let mut suspects = baseline.suspects(&self.result());
            suspects.retain(|points| !self.has_ended(self.result().points[points[0]].case_index));
            // A launch that went down would do so again.
            if suspects.is_empty() || self.result().failures.len() > failures_before {
                break;
            }
            let stage = format!(
                "confirming {}: launch {attempt} of at most {CONFIRMATIONS}",
                counted(suspects.len() as u64, "suspect")
            );
            self.emit(Event::Progress { stage, span: [1.0; 2] });
            self.set_due(suspects.concat());
            for (key, cases) in launches {
                let pass = Pass { sweeps: Sweeps::Confirming, is_last: true };
                self.launch_until_done(key, cases.clone(), pass).await?;
            }
        }
        Ok(())
    }

    /// Tells how far a soak is. The words change in steps, since a log gets a line for each.
    pub(super) fn report_soak(&self) {
        let Some(soak) = self.options.soak else { return };
        let share = self.started.get().elapsed().div_duration_f64(soak).min(1.0);
        let percent = (share * SOAK_NEWS).floor() * 100.0 / SOAK_NEWS;
        let stage = format!("soak of {}: {percent}% done", humantime::format_duration(soak));
        self.emit(Event::Progress { stage, span: [share; 2] });
    }
}
