//! The verdict on one point of the base and its partner.

use super::pairing::{Pair, Partner};
use crate::model::case::Case;
use crate::model::comparison::{Change, PointChange, Verdict};
use crate::model::result::{LaunchFigure, Point, PointStatus, RunResult};
use crate::stats::change::{gross_factor, judge};

/// Tails move far more from launch to launch than typical times do.
const LEAST_TAIL_MARGIN: f64 = 0.25;

pub fn point_change(base: &RunResult, new: &RunResult, pair: &Pair, margin: f64) -> PointChange {
    let before = &base.points[pair.base];
    let unjudged = |verdict, reason: String| PointChange {
        case: before.case.clone(),
        size: before.size,
        base_point: pair.base,
        new_point: None,
        time: Change::absent(verdict),
        tail: None,
        reason: Some(reason),
    };
    let place = match &pair.partner {
        Partner::Like(place) => *place,
        Partner::Unlike(why) => return unjudged(Verdict::Incomparable, why.clone()),
        Partner::None => return unjudged(Verdict::Missing, "the new side lacks it".into()),
    };
    let after = &new.points[place];
    let variant = before.case.variant.as_ref().filter(|_| !pair.is_further);
    let case =
        Case { variant: variant.or(after.case.variant.as_ref()).cloned(), ..before.case.clone() };
    let times = launch_times([(base, before), (new, after)])
        .map(|launches| launches.into_iter().map(|(_, time)| time).collect());
    let Some((time, reason)) = time_change([before, after], times, margin) else {
        let (verdict, reason) = match (why_unmeasured(after), why_unmeasured(before)) {
            (Some(why), _) => (Verdict::Missing, format!("on the new side, {why}")),
            (_, Some(why)) => (Verdict::Incomparable, format!("in the base, {why}")),
            _ => (Verdict::Incomparable, "the two have no figure in common".into()),
        };
        return PointChange { case, new_point: Some(place), ..unjudged(verdict, reason) };
    };
    let [old_tails, new_tails] =
        [before, after].map(|point| each_launch(point, |figure| figure.p99_ns));
    // Another tool's percentiles are of the mean over ranks, and not of the slowest.
    let are_alike = after.figures.rank_mean_ns.is_none() || base.is_imported() == new.is_imported();
    PointChange {
        case: Case { window: before.case.window.or(after.case.window), ..case },
        size: before.size,
        base_point: pair.base,
        new_point: Some(place),
        time,
        tail: judge(old_tails, new_tails, margin.max(LEAST_TAIL_MARGIN), f64::INFINITY)
            .filter(|_| are_alike),
        reason,
    }
}

/// With the reason for its verdict, where the interval does not say.
fn time_change(
    points @ [before, after]: [&Point; 2],
    times: [Vec<f64>; 2],
    margin: f64,
) -> Option<(Change, Option<String>)> {
    let judged = |factors: [f64; 2]| {
        let [old, new] =
            [0, 1].map(|side| times[side].iter().map(|it| it * factors[side]).collect());
        judge(old, new, margin, gross_factor(before.size))
    };
    let mut time = judged([1.0; 2])?;
    // A lone launch that was disturbed for most of its time is not gross evidence.
    let at_best = match time.verdict {
        Verdict::Slower => [1.0, best_share(after)],
        _ => [best_share(before), 1.0],
    };
    if time.ci95.is_none() && judged(at_best)?.verdict != time.verdict {
        time.verdict = Verdict::Unsure;
    }
    let mut reasons = Vec::from_iter(time.ci95.is_none().then_some(match time.verdict {
        Verdict::Unsure => {
            "too few launches to know their noise: measure both sides with --launches 6"
        }
        _ => "too few launches for an interval, but the change is gross",
    }));
    let [lost_before, loses] = points.map(|point| point.figures.lost > Some(0));
    if loses && !lost_before && time.verdict != Verdict::Slower {
        time.verdict = Verdict::Unsure;
        reasons.push("only the new side lost datagrams, and its times leave those batches out");
    }
    if before.case.lacks_its_window() != after.case.lacks_its_window() {
        reasons
            .push("the imported side does not say its window, which may be another: give --window");
    }
    Some((time, (!reasons.is_empty()).then(|| reasons.join("; "))))
}

/// For a point of one launch, the low end of its interval over its typical time.
fn best_share(point: &Point) -> f64 {
    let times = point.figures.time_ns.as_ref().filter(|_| point.by_launch.len() == 1);
    times.and_then(|times| Some(times.ci95?[0] / times.typical)).unwrap_or(1.0)
}

/// The figure of each launch that a verdict on these two points rests on.
pub fn launch_times<'a>(sides: [(&RunResult, &'a Point); 2]) -> [Vec<(&'a LaunchFigure, f64)>; 2] {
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

pub fn each_launch(point: &Point, figure: impl Fn(&LaunchFigure) -> Option<f64>) -> Vec<f64> {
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
