//! `--baseline`: screens every point, and fails only those that stay slow in further launches.

use itertools::Itertools;

use super::pairing::{Pair, Partner};
use super::{Options, Side, compare, launch_times, paired};
use crate::model::comparison::{Comparison, Verdict, signed_percent};
use crate::model::result::RunResult;
use crate::model::units::{percent_text, size_text};
use crate::stats::change::{gross_factor, undisturbed_change};

/// A suspect is slower once it has had this many launches in which to clear itself. They take
/// longer than the slow spells of a shared machine last.
pub const CONFIRMATIONS: usize = 20;
/// A gross change needs no such patience.
const CONFIRMATIONS_IF_GROSS: usize = 4;
/// A baseline with fewer launches may owe its figure to luck, so only a plain loss fails on it.
const FEW_LAUNCHES: usize = 4;
const LEAST_MARGIN_IF_FEW: f64 = 0.2;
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
    fn sides<'a>(&'a self, new: &'a RunResult) -> (Side<'a>, Side<'a>, Options) {
        let base = Side { name: &self.name, result: &self.result };
        let options = Options { margin: self.margin, ..Options::default() };
        (base, Side { name: "this run", result: new }, options)
    }

    fn suspicion(&self, new: &RunResult, base_point: usize, new_point: usize) -> Option<Suspicion> {
        let (before, after) = (&self.result.points[base_point], &new.points[new_point]);
        let [base_times, new_times] = launch_times([(&self.result, before), (new, after)]);
        let least = if base_times.len() < FEW_LAUNCHES { LEAST_MARGIN_IF_FEW } else { 0.0 };
        let change = undisturbed_change(base_times, new_times)
            .filter(|change| *change > self.margin.max(least))?;
        let is_gross = 1.0 + change >= gross_factor(after.size);
        let confirming = after.by_launch.iter().filter(|figure| figure.confirming).count();
        let is_confirmed =
            confirming >= if is_gross { CONFIRMATIONS_IF_GROSS } else { CONFIRMATIONS };
        Some(Suspicion { change, launches: after.by_launch.len(), is_confirmed })
    }

    pub fn warning(&self) -> Option<String> {
        let launches = self.result.points.iter().map(|point| point.by_launch.len()).max()?;
        (launches < FEW_LAUNCHES && self.margin < LEAST_MARGIN_IF_FEW).then(|| {
            let margin = percent_text(LEAST_MARGIN_IF_FEW);
            format!("{} has under {FEW_LAUNCHES} launches, so the gate's margin is {margin}. The `regression` profile has enough", self.name)
        })
    }

    /// The places in `new` of the points that need another launch.
    pub fn suspects(&self, new: &RunResult) -> Vec<usize> {
        let (base, side, options) = self.sides(new);
        let pairs = paired(base, side, &options).map(|(pairs, _)| pairs).unwrap_or_default();
        let open = |pair: &Pair| {
            let Partner::Like(place) = pair.partner else { return None };
            (!self.suspicion(new, pair.base, place)?.is_confirmed).then_some(place)
        };
        pairs.iter().filter_map(open).collect()
    }

    /// As `compare` has them, but `slower` is what has been confirmed.
    pub fn verdicts(&self, new: &RunResult) -> Option<Comparison> {
        let (base, side, options) = self.sides(new);
        let mut comparison = compare(base, side, &options).ok()?;
        for point in &mut comparison.points {
            let suspicion =
                point.new_point.and_then(|place| self.suspicion(new, point.base_point, place));
            let (verdict, reason) = match suspicion {
                Some(Suspicion { change, launches, is_confirmed: true }) => {
                    let change = signed_percent(change);
                    (
                        Verdict::Slower,
                        format!("confirmed: {change} even at the fast end of {launches} launches"),
                    )
                }
                Some(_) => (Verdict::Missing, "it looks slower, and could not be confirmed".into()),
                None if point.time.verdict == Verdict::Slower => (
                    Verdict::Unsure,
                    "not confirmed: its fastest launches are within the margin".into(),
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
