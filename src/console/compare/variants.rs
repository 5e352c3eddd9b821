//! The best variant for each range of sizes.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::point::each_launch;
use crate::model::comparison::{BestVariant, Change, DEFAULT_MARGIN, Verdict};
use crate::model::result::{Point, RunResult, ValidationStatus};
use crate::stats::change::{gross_factor, judge};
use crate::stats::intervals::hull;

/// What holds at one size.
struct Choice<'a> {
    size: u64,
    best: &'a str,
    verdict: Verdict,
    rival: &'a str,
    change: Change,
}

/// Reads `A,B`, where A is a variant of `base`. Their names may hold commas too.
pub fn two(typed: &str, base: &RunResult) -> Result<[String; 2]> {
    let names =
        base.points.iter().filter_map(|point| point.case.variant.as_deref()).unique().collect_vec();
    let splits =
        typed.match_indices(',').map(|(at, _)| [typed[..at].trim(), typed[at + 1..].trim()]);
    let both = splits.rev().find(|[first, _]| names.contains(first));
    both.map(|both| both.map(String::from)).with_context(|| {
        format!(
            "--variants {typed}: give two names with a comma between. The base has: {}",
            names.join("; ")
        )
    })
}

/// The variant to beat is the first that finished the point. One with wrong data anywhere is out.
pub fn best(result: &RunResult) -> Vec<BestVariant> {
    let asked = |point: &Point| {
        let mut keys =
            result.profile["case"][point.case_index].as_object().cloned().unwrap_or_default();
        keys.retain(|name, _| !["variant", "sizes"].contains(&name.as_str()));
        serde_json::Value::Object(keys).to_string()
    };
    let wrong =
        result.points.iter().filter(|it| it.validation.status == Some(ValidationStatus::Failed));
    let wrong: HashSet<_> = wrong.map(|point| &point.case.variant).collect();
    let cases = result.cases().into_iter().map(|points| &result.points[points]);
    let cases = cases.filter(|points| !wrong.contains(&points[0].case.variant));
    let groups = cases.into_group_map_by(|points| asked(&points[0])).into_values();
    let mut all = Vec::new();
    for group in groups.sorted_by_key(|group| group[0][0].case_index) {
        let by_size = group.iter().copied().flatten().into_group_map_by(|point| point.size);
        let choices = by_size.values().filter_map(|points| choose(points));
        let choices = choices.sorted_by_key(|choice| choice.size).collect_vec();
        let runs = choices.chunk_by(|a, b| (a.best, a.verdict) == (b.best, b.verdict));
        all.extend(runs.filter_map(|run| {
            let intervals: Option<Vec<_>> = run.iter().map(|choice| choice.change.ci95).collect();
            Some(BestVariant {
                case: group[0][0].case.without_variant(),
                sizes: run.iter().map(|choice| choice.size).collect(),
                best: run[0].best.into(),
                verdict: run[0].verdict,
                rivals: run.iter().map(|choice| choice.rival.into()).unique().collect(),
                change: hull(run.iter().filter_map(|choice| choice.change.change))?,
                ci95: intervals.and_then(|intervals| hull(intervals.concat())),
            })
        }));
    }
    all
}

fn choose<'a>(points: &[&'a Point]) -> Option<Choice<'a>> {
    // A gate's further launches do not alternate between the variants.
    let times = |point: &Point| {
        each_launch(point, |figure| (!figure.confirming).then_some(figure.typical_ns))
    };
    let base = points.iter().find(|point| !times(point).is_empty())?;
    let first = base.case.variant.as_deref()?;
    let against = |point: &&'a Point| {
        let name = point.case.variant.as_deref().filter(|name| *name != first)?;
        Some((name, judge(times(base), times(point), DEFAULT_MARGIN, gross_factor(base.size))?))
    };
    let others = points.iter().filter_map(against).collect_vec();
    let has = |verdict| others.iter().any(|(_, change)| change.verdict == verdict);
    let could_win = |change: &Change| {
        change.verdict == Verdict::Unsure
            && change.ci95.is_none_or(|[low, _]| low < -DEFAULT_MARGIN)
    };
    let verdict = match () {
        () if has(Verdict::Faster) => Verdict::Faster,
        () if others.iter().any(|(_, change)| could_win(change)) => Verdict::Unsure,
        () if has(Verdict::Same) || has(Verdict::Unsure) => Verdict::Same,
        () => Verdict::Slower,
    };
    let rivals =
        others.iter().filter(|(_, change)| verdict != Verdict::Faster || change.verdict == verdict);
    let &(rival, change) = rivals
        .min_by(|a, b| a.1.new_ns.partial_cmp(&b.1.new_ns).unwrap_or(std::cmp::Ordering::Equal))?;
    let best = if verdict == Verdict::Faster { rival } else { first };
    Some(Choice { size: base.size, best, verdict, rival, change })
}
