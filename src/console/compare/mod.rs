//! Sets two results side by side: a verdict for each point, and what differs between the setups.

mod differences;
pub mod gate;
mod pairing;
pub mod variants;

use anyhow::{Result, ensure};

pub use self::differences::launch_facts;
use self::pairing::{Pair, Partner};
use crate::model::case::{Backend, Case};
use crate::model::comparison::{Change, Comparison, DEFAULT_MARGIN, PointChange, Verdict};
use crate::model::result::{LaunchFigure, Point, PointStatus, RunResult};
use crate::stats::change::{gross_factor, judge};

/// Tails move far more from launch to launch than typical times do.
const LEAST_TAIL_MARGIN: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub name: &'a str,
    pub result: &'a RunResult,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub margin: f64,
    /// These two narrow the base to their first and the new side to their second.
    pub backends: Option<[Backend; 2]>,
    pub variants: Option<[String; 2]>,
    /// Leave out the points that the new side has no equal of.
    pub common: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { margin: DEFAULT_MARGIN, backends: None, variants: None, common: false }
    }
}

/// An error means that there is nothing to compare.
pub fn compare(base: Side, new: Side, options: &Options) -> Result<Comparison> {
    let empty = Comparison {
        base: base.name.into(),
        new: new.name.into(),
        margin: options.margin,
        points: Vec::new(),
        added: 0,
        new_failure: new
            .result
            .failures
            .iter()
            .find(|it| !it.kind.is_gate())
            .map(|it| it.title.clone()),
        differences: Vec::new(),
        links: None,
    };
    if let (Some(before), Some(after)) = (&base.result.links, &new.result.links) {
        let links = Some(super::links::compare::change(before, after, options));
        let differences = differences::between_scans(base.result, new.result);
        return Ok(Comparison { links, differences, ..empty });
    }
    ensure!(
        base.result.links.is_none() && new.result.links.is_none(),
        "a link map compares only with another link map"
    );
    let (pairs, added) = paired(base, new, options)?;
    let is_measured = |place: &&usize| new.result.points[**place].status == PointStatus::Ok;
    let judged = |pair: &Pair| point_change(base.result, new.result, pair, options.margin);
    Ok(Comparison {
        points: pairs.iter().map(judged).collect(),
        added: added.iter().filter(is_measured).count(),
        differences: differences::between(base.result, new.result, &pairs),
        ..empty
    })
}

fn paired(base: Side, new: Side, options: &Options) -> Result<(Vec<Pair>, Vec<usize>)> {
    let chosen = |side: Side, nth: usize| {
        let is_chosen = |point: &Point| {
            options.backends.is_none_or(|both| both[nth] == point.case.backend)
                && options
                    .variants
                    .as_ref()
                    .is_none_or(|both| Some(&both[nth]) == point.case.variant.as_ref())
        };
        let points = side.result.points.iter().enumerate().filter(|(_, point)| is_chosen(point));
        let points = Vec::from_iter(points.map(|(place, _)| place));
        let narrowed = options.backends.is_some() || options.variants.is_some();
        ensure!(
            !narrowed || !points.is_empty(),
            "{} has no point of that backend or variant",
            side.name
        );
        Ok(points)
    };
    let sides = [(base.result, chosen(base, 0)?), (new.result, chosen(new, 1)?)];
    let (mut pairs, added) = pairing::pair(sides, options);
    pairs.retain(|pair| !options.common || matches!(pair.partner, Partner::Like(_)));
    ensure!(!pairs.is_empty(), "{} has no point to compare with {}", base.name, new.name);
    Ok((pairs, added))
}

fn point_change(base: &RunResult, new: &RunResult, pair: &Pair, margin: f64) -> PointChange {
    let before = &base.points[pair.base];
    let unjudged = |verdict, new_point, reason: String| PointChange {
        case: before.case.clone(),
        size: before.size,
        base_point: pair.base,
        new_point,
        time: Change::absent(verdict),
        tail: None,
        reason: Some(reason),
    };
    let place = match &pair.partner {
        Partner::Like(place) => *place,
        Partner::Unlike(why) => return unjudged(Verdict::Incomparable, None, why.clone()),
        Partner::None => return unjudged(Verdict::Missing, None, "the new side lacks it".into()),
    };
    let after = &new.points[place];
    let [old_times, new_times] = launch_times([(base, before), (new, after)])
        .map(|launches| launches.into_iter().map(|(_, time)| time).collect());
    let Some(time) = judge(old_times, new_times, margin, gross_factor(before.size)) else {
        return match (why_unmeasured(after), why_unmeasured(before)) {
            (Some(why), _) => {
                unjudged(Verdict::Missing, Some(place), format!("on the new side, {why}"))
            }
            (_, Some(why)) => {
                unjudged(Verdict::Incomparable, Some(place), format!("in the base, {why}"))
            }
            _ => unjudged(
                Verdict::Incomparable,
                Some(place),
                "the two have no figure in common".into(),
            ),
        };
    };
    let [old_tails, new_tails] =
        [before, after].map(|point| each_launch(point, |figure| figure.p99_ns));
    // Another tool's percentiles are of the mean over ranks, and not of the slowest.
    let are_alike = after.figures.rank_mean_ns.is_none() || base.is_imported() == new.is_imported();
    PointChange {
        case: Case { window: before.case.window.or(after.case.window), ..before.case.clone() },
        size: before.size,
        base_point: pair.base,
        new_point: Some(place),
        time,
        tail: judge(old_tails, new_tails, margin.max(LEAST_TAIL_MARGIN), f64::INFINITY)
            .filter(|_| are_alike),
        reason: time.ci95.is_none().then(|| match time.verdict {
            Verdict::Unsure => {
                "too few launches to know their noise: measure both sides with --launches 6".into()
            }
            _ => "too few launches for an interval, but the change is gross".into(),
        }),
    }
}

/// The figure of each launch that a verdict on these two points rests on.
fn launch_times<'a>(sides: [(&RunResult, &'a Point); 2]) -> [Vec<(&'a LaunchFigure, f64)>; 2] {
    // Other tools give a collective's mean over ranks, where `typical` is its slowest rank.
    let by_rank_mean = sides.iter().any(|(result, _)| result.is_imported())
        && sides.iter().all(|(_, point)| point.figures.rank_mean_ns.is_some());
    // A side that lacks its window has the time of one message.
    let window = sides.iter().find_map(|(_, point)| point.case.window).map_or(1.0, f64::from);
    sides.map(|(_, point)| {
        let messages = if point.case.window.is_none() { window } else { 1.0 };
        let time = |figure: &LaunchFigure| match by_rank_mean {
            true => figure.rank_mean_ns.or(point.figures.rank_mean_ns),
            false => Some(figure.typical_ns),
        };
        with_launches(point, |figure| Some(time(figure)? * messages)).collect()
    })
}

fn each_launch(point: &Point, figure: impl Fn(&LaunchFigure) -> Option<f64>) -> Vec<f64> {
    with_launches(point, figure).map(|(_, time)| time).collect()
}

fn with_launches(
    point: &Point,
    figure: impl Fn(&LaunchFigure) -> Option<f64>,
) -> impl Iterator<Item = (&LaunchFigure, f64)> {
    let launches = point.by_launch.iter().filter(|_| point.status == PointStatus::Ok);
    // Other tools round the shortest times to 0.
    launches.filter_map(move |it| Some((it, figure(it).filter(|time| *time > 0.0)?)))
}

fn why_unmeasured(point: &Point) -> Option<String> {
    let reason = point.reason.as_deref().and_then(|reason| reason.lines().next());
    match point.status {
        PointStatus::Ok if point.by_launch.iter().any(|figure| figure.typical_ns > 0.0) => None,
        PointStatus::Ok => Some("it has no time".into()),
        status => Some(format!("it is {status}: {}", reason.unwrap_or("the run did not finish"))),
    }
}

#[cfg(test)]
mod tests;
