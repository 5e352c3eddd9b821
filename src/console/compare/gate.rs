//! `--baseline`: screens every point, and fails only those that stay slow in further launches.

use itertools::Itertools;

use super::{Options, Side, compare, launch_times};
use crate::model::comparison::{Comparison, PointChange, Verdict, signed_percent};
use crate::model::result::RunResult;
use crate::model::units::size_text;
use crate::stats::change::{gross_factor, undisturbed_change};

/// A suspect is slower once it has had this many launches in which to clear itself. They take
/// longer than the slow spells of a shared machine last.
pub const CONFIRMATIONS: usize = 20;
/// A gross change needs no such patience.
const CONFIRMATIONS_IF_GROSS: usize = 4;
const FAILURES_SHOWN: usize = 8;

pub struct Baseline {
    pub name: String,
    pub result: RunResult,
    pub margin: f64,
}

/// A point that looks slower even at its best.
struct Suspicion {
    change: f64,
    launches: usize,
    is_confirmed: bool,
}

impl Baseline {
    fn screen(&self, new: &RunResult) -> Option<Comparison> {
        let base = Side { name: &self.name, result: &self.result };
        let options = Options { margin: self.margin, ..Options::default() };
        compare(base, Side { name: "this run", result: new }, &options).ok()
    }

    fn suspicion(&self, new: &RunResult, point: &PointChange) -> Option<Suspicion> {
        let after = &new.points[point.new_point?];
        let before = &self.result.points[point.base_point];
        let [base_times, new_times] = launch_times([(&self.result, before), (new, after)]);
        let change =
            undisturbed_change(base_times, new_times).filter(|change| *change > self.margin)?;
        let is_gross = 1.0 + change >= gross_factor(point.size);
        let confirming = after.by_launch.iter().filter(|figure| figure.confirming).count();
        let is_confirmed =
            confirming >= if is_gross { CONFIRMATIONS_IF_GROSS } else { CONFIRMATIONS };
        Some(Suspicion { change, launches: after.by_launch.len(), is_confirmed })
    }

    /// The places in `new` of the points that need another launch.
    pub fn suspects(&self, new: &RunResult) -> Vec<usize> {
        let points = self.screen(new).into_iter().flat_map(|comparison| comparison.points);
        let open =
            points.filter(|point| self.suspicion(new, point).is_some_and(|it| !it.is_confirmed));
        open.filter_map(|point| point.new_point).collect()
    }

    /// As `compare` has them, but `slower` is what has been confirmed.
    pub fn verdicts(&self, new: &RunResult) -> Option<Comparison> {
        let mut comparison = self.screen(new)?;
        for point in &mut comparison.points {
            let (verdict, reason) = match self.suspicion(new, point) {
                Some(Suspicion { change, launches, is_confirmed: true }) => {
                    let change = signed_percent(change);
                    (
                        Verdict::Slower,
                        format!("confirmed: {change} even at the fast end of {launches} launches"),
                    )
                }
                Some(_) => {
                    (Verdict::Unsure, "the run ended before this suspect was confirmed".into())
                }
                None if point.time.verdict == Verdict::Slower => (
                    Verdict::Unsure,
                    "not confirmed: undisturbed launches are within the margin".into(),
                ),
                None => continue,
            };
            (point.time.verdict, point.reason) = (verdict, Some(reason));
        }
        Some(comparison)
    }
}

/// The first failing point's place on the new side, and an account of all that fail.
pub fn account(comparison: &Comparison) -> Option<(Option<usize>, String)> {
    let failing = comparison.points.iter().filter(|point| point.time.verdict.fails()).collect_vec();
    let first = failing.first()?.new_point;
    let lines = failing.iter().take(FAILURES_SHOWN).map(|point| {
        let (size, reason) = (size_text(point.size), point.reason.as_deref().unwrap_or_default());
        format!("{} at {size} is {}: {reason}", point.case, point.time.verdict)
    });
    let more = (failing.len() > FAILURES_SHOWN)
        .then(|| format!("and {} more", failing.len() - FAILURES_SHOWN));
    let leads =
        comparison.differences.iter().take(FAILURES_SHOWN).map(|lead| format!("differs: {lead}"));
    Some((first, lines.chain(more).chain(leads).join("\n")))
}
