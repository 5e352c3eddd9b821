//! `--baseline`: screens every point, and fails only those that stay slow in further launches.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::pairing::Partner;
use super::point::launch_times;
use super::{Options, Side, compare, paired};
use crate::model::comparison::{Comparison, Verdict, signed_percent};
use crate::model::names::first_of;
use crate::model::result::{LaunchFigure, Point, PointStatus, RunResult};
use crate::model::units::{percent_text, size_text};
use crate::stats::change::{Loss, gross_factor, like_for_like_loss, undisturbed_change};

/// A suspect is slower once it has had this many launches in which to clear itself. They take
/// longer than the slow spells of a shared machine last.
pub const CONFIRMATIONS: usize = 20;
/// A gross change needs no such patience.
const CONFIRMATIONS_IF_GROSS: usize = 4;
/// A baseline with fewer launches may owe its figure to luck, so only a plain loss fails on it.
const FEW_LAUNCHES: usize = 4;
const LEAST_MARGIN_IF_FEW: f64 = 0.2;
/// The sizes on each side of a point that tell which state the machine was in.
const NEIGHBOURS: usize = 2;
const FAILURES_SHOWN: usize = 8;

pub struct Baseline {
    pub name: String,
    pub result: RunResult,
    pub margin: f64,
}

/// A point that has looked slower after each of its launches so far.
struct Suspicion {
    change: f64,
    launches: usize,
    is_confirmed: bool,
    /// Its place on the new side, and those of its neighbours.
    places: Vec<usize>,
}

/// A point that both sides have measured, with its time in each of their launches.
struct Measured<'a> {
    place: usize,
    point: &'a Point,
    times: [Vec<(&'a LaunchFigure, f64)>; 2],
}

/// For each launch of one side that has all of `points`, whether it confirms, and their times.
fn rows(points: &[&Measured], side: usize) -> Vec<(bool, Vec<f64>)> {
    let row = |(figure, own): &(&LaunchFigure, f64)| {
        let time = |of: &&Measured| {
            let times = &of.times[side];
            Some(times[times.binary_search_by_key(&figure.launch, |it| it.0.launch).ok()?].1)
        };
        let times = [Some(*own)].into_iter().chain(points[1..].iter().map(time));
        Some((figure.confirming, times.collect::<Option<_>>()?))
    };
    points[0].times[side].iter().filter_map(row).collect()
}

impl Baseline {
    fn sides<'a>(&'a self, new: &'a RunResult) -> (Side<'a>, Side<'a>, Options) {
        let base = Side { name: &self.name, result: &self.result };
        let options = Options { margin: self.margin, ..Options::default() };
        (base, Side { name: "this run", result: new }, options)
    }

    /// By the place on the new side. `pairs` are places on the two sides.
    fn suspicions(
        &self,
        new: &RunResult,
        pairs: impl Iterator<Item = (usize, usize)>,
    ) -> BTreeMap<usize, Suspicion> {
        let measured = pairs.map(|(base, place)| {
            let (before, point) = (&self.result.points[base], &new.points[place]);
            Measured { place, point, times: launch_times([(&self.result, before), (new, point)]) }
        });
        let measured = measured.filter(|it| it.times.iter().all(|times| !times.is_empty()));
        let measured =
            measured.sorted_by_key(|it| (it.point.case_index, it.point.size)).collect_vec();
        let cases = measured.chunk_by(|a, b| a.point.case_index == b.point.case_index);
        let each = cases.flat_map(|case| (0..case.len()).map(move |nth| (case, nth)));
        let suspicions = each.filter_map(|(case, nth)| {
            let (below, above) = (&case[nth.saturating_sub(NEIGHBOURS)..nth], &case[nth + 1..]);
            let points = [&case[nth]].into_iter().chain(below).chain(above.iter().take(NEIGHBOURS));
            Some((case[nth].place, self.suspicion(&points.collect_vec())?))
        });
        suspicions.collect()
    }

    /// Of the first of `points`. The others are its neighbours.
    fn suspicion(&self, mut points: &[&Measured]) -> Option<Suspicion> {
        let screened = |rows: &[(bool, _)]| rows.iter().filter(|(confirms, _)| !confirms).count();
        let rows_of = |points| [0, 1].map(|side| rows(points, side));
        let mut sides = rows_of(points);
        if sides.iter().any(|rows| screened(rows) < FEW_LAUNCHES) {
            points = &points[..1];
            sides = rows_of(points);
        }
        let screened = screened(&sides[1]);
        let [base, new] = sides.map(|rows| rows.into_iter().map(|(_, times)| times).collect_vec());
        let margin = self.margin_with(base.len());
        let mut change = 0.0;
        // A point that was cleared stays so, though it may be measured on as a neighbour.
        for launches in screened.max(1)..=new.len() {
            let loss = match points.len() {
                1 => undisturbed_change(base.concat(), new[..launches].concat())
                    .map(|change| Loss { likely: change, least: change }),
                _ => like_for_like_loss(&base, &new[..launches]),
            };
            change = loss.filter(|loss| loss.likely > margin)?.least;
        }
        let is_gross = 1.0 + change >= gross_factor(points[0].point.size);
        let needed = if is_gross { CONFIRMATIONS_IF_GROSS } else { CONFIRMATIONS };
        let is_confirmed = new.len() - screened >= needed;
        if new.is_empty() || is_confirmed && change <= margin {
            return None;
        }
        let places = points.iter().map(|it| it.place).collect();
        Some(Suspicion { change, launches: new.len(), is_confirmed, places })
    }

    fn margin_with(&self, base_launches: usize) -> f64 {
        self.margin.max(if base_launches < FEW_LAUNCHES { LEAST_MARGIN_IF_FEW } else { 0.0 })
    }

    pub fn warning(&self) -> Option<String> {
        let measured = self.result.points.iter().filter(|point| point.status == PointStatus::Ok);
        let launches = measured.map(|point| point.by_launch.len()).min()?;
        (self.margin_with(launches) > self.margin).then(|| {
            let margin = percent_text(LEAST_MARGIN_IF_FEW);
            format!("{} has points with under {FEW_LAUNCHES} launches, for which the gate's margin is {margin}. The `regression` profile has enough", self.name)
        })
    }

    /// For each point that needs another launch, its place in `new` and those of its neighbours.
    pub fn suspects(&self, new: &RunResult) -> Vec<Vec<usize>> {
        let (base, side, options) = self.sides(new);
        let pairs = paired(base, side, &options).map(|(pairs, ..)| pairs).unwrap_or_default();
        let like = pairs.iter().filter_map(|pair| match pair.partner {
            Partner::Like(place) => Some((pair.base, place)),
            _ => None,
        });
        let open = self.suspicions(new, like).into_values().filter(|it| !it.is_confirmed);
        open.map(|it| it.places).collect()
    }

    /// As `compare` has them, but `slower` is what has been confirmed.
    pub fn verdicts(&self, new: &RunResult) -> Option<Comparison> {
        let (base, side, options) = self.sides(new);
        let mut comparison = compare(base, side, &options).ok()?;
        let like = comparison.points.iter().filter_map(|it| Some((it.base_point, it.new_point?)));
        let mut suspicions = self.suspicions(new, like);
        for point in &mut comparison.points {
            let suspicion = point.new_point.and_then(|place| suspicions.remove(&place));
            let (verdict, reason) = match suspicion {
                Some(Suspicion { change, launches, is_confirmed: true, .. }) => {
                    let change = signed_percent(change);
                    (
                        Verdict::Slower,
                        format!("confirmed: {change} or more over {launches} launches"),
                    )
                }
                Some(_) => (Verdict::Missing, "it looks slower, and could not be confirmed".into()),
                None if point.time.verdict == Verdict::Slower => {
                    let margin = percent_text(self.margin_with(point.time.launches[0]));
                    (
                        Verdict::Unsure,
                        format!("not confirmed: enough of its launches are within {margin}"),
                    )
                }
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
    let lines = failing.iter().map(|point| {
        let (size, reason) = (size_text(point.size), point.reason.as_deref().unwrap_or_default());
        format!("{} at {size} is {}: {reason}", point.case, point.time.verdict)
    });
    let leads =
        comparison.differences.iter().take(FAILURES_SHOWN).map(|lead| format!("differs: {lead}"));
    Some((first, [first_of(lines, FAILURES_SHOWN, "\n")].into_iter().chain(leads).join("\n")))
}
