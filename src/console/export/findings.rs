//! What became of each point and of the run. Every format shows these, so none can disagree.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use crate::console::profile::plan::PlannedCase;
use crate::console::profile::require::{self, Require};
use crate::console::run::gates;
use crate::model::case::Case;
use crate::model::comparison::{Comparison, PointChange, Verdict};
use crate::model::names::named_enum;
use crate::model::result::{
    FailureKind, Point, PointStatus, RunResult, RunStatus, ValidationStatus,
};
use crate::model::units::{parse_duration, sizes_text};

pub const LOSSY: &str = "datagrams were lost, and the figures leave those batches out";

named_enum! {
    /// The worst comes first.
    pub enum Outcome: "outcome" {
        WrongData, Failed, Suspect, RequirementNotMet, Slower, Missing, Incomparable, Partial, NotRun,
        Skipped, Unchecked, Unsure, Lossy, Passed,
    }
}

named_enum! {
    pub enum Tone: "tone" { Bad, Doubt, Good }
}

impl Outcome {
    pub fn tone(self) -> Tone {
        match self {
            Outcome::Passed => Tone::Good,
            Outcome::Skipped | Outcome::Unchecked | Outcome::Unsure | Outcome::Lossy => Tone::Doubt,
            _ => Tone::Bad,
        }
    }

    /// Its data was right and no gate failed.
    pub fn holds(self) -> bool {
        self >= Outcome::Unsure
    }

    /// For people: what fails is in capitals.
    pub fn word(self) -> String {
        let word = self.to_string().replace('-', " ");
        if self.tone() == Tone::Bad { word.to_uppercase() } else { word }
    }

    pub fn of_verdict(verdict: Verdict) -> Option<Outcome> {
        verdict.fails().then_some(match verdict {
            Verdict::Slower => Outcome::Slower,
            Verdict::Missing => Outcome::Missing,
            _ => Outcome::Incomparable,
        })
    }
}

pub struct Judged<'a> {
    pub point: &'a Point,
    pub outcome: Outcome,
    /// Why it did not pass.
    pub why: String,
    pub change: Option<&'a PointChange>,
}

pub struct Findings<'a> {
    pub result: &'a RunResult,
    pub baseline: Option<&'a RunResult>,
    pub comparison: Option<&'a Comparison>,
    /// One for each of the result's points.
    pub points: Vec<Judged<'a>>,
    /// The points of the baseline that have no like in the result.
    pub lost: Vec<&'a PointChange>,
    /// For a link map, what became of each host, and why.
    pub hosts: Vec<(Outcome, String)>,
    /// A requirement that the map's whole fabric misses.
    pub unmet: Option<String>,
    pub tone: Tone,
    /// The verdict on the run, in a few words.
    pub headline: String,
}

impl<'a> Findings<'a> {
    pub fn new(
        result: &'a RunResult,
        baseline: Option<&'a RunResult>,
        comparison: Option<&'a Comparison>,
    ) -> Findings<'a> {
        let (mut changes, mut lost) = (vec![None; result.points.len()], Vec::new());
        for change in comparison.iter().flat_map(|comparison| &comparison.points) {
            match change.new_point.and_then(|place| changes.get_mut(place)) {
                Some(slot) => *slot = Some(change),
                None => lost.push(change),
            }
        }
        let of_case = |places: Range<usize>| {
            let first = &result.points[places.start];
            let (planned, changes) = (gated(result, first.case_index, &first.case), &changes);
            places.map(move |place| judge(result, &result.points[place], &planned, changes[place]))
        };
        let points = result.cases().into_iter().flat_map(of_case).collect_vec();
        let unmet = result.links.as_ref().and_then(|map| {
            let require = gated(result, 0, &map.latency.case).require;
            result.launches.iter().find_map(|launch| require.missed_by_fabric(&launch.fabric))
        });
        let change = comparison.and_then(|comparison| comparison.links.as_ref());
        let hosts = result
            .links
            .iter()
            .flat_map(|map| super::links::of_hosts(map, unmet.as_deref(), change));
        let hosts = hosts.collect();
        let (tone, headline) = (Tone::Bad, String::new());
        let findings =
            Findings { result, baseline, comparison, points, lost, hosts, unmet, tone, headline };
        let (tone, headline) = verdict(&findings);
        Findings { tone, headline, ..findings }
    }

    /// Of the points, or of a link map's hosts.
    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        let outcomes = self.points.iter().map(|judged| judged.outcome);
        outcomes.chain(self.hosts.iter().map(|host| host.0))
    }

    /// The points of each case, with a name that no other case has.
    pub fn cases(&self) -> Vec<(String, &[Judged<'a>])> {
        let cases = self.result.cases().into_iter().map(|places| &self.points[places]);
        let mut cases = cases.map(|points| (case_of(points).to_string(), points)).collect_vec();
        let counts = cases.iter().counts_by(|(name, _)| name.clone());
        for (name, points) in cases.iter_mut().filter(|(name, _)| counts[name] > 1) {
            *name += &format!(", case {}", points[0].point.case_index.saturating_add(1));
        }
        cases
    }

    /// `Against old.json: 3 slower, 11 same`, unless the run's own summary says it.
    pub fn against(&self) -> Option<String> {
        let comparison = self.baseline.and(self.comparison)?;
        Some(format!("Against {}: {}", comparison.base, comparison.summary()))
    }

    pub fn lost_notes(&self) -> Vec<String> {
        let alike = self.lost.chunk_by(|a, b| (&a.case, &a.reason) == (&b.case, &b.reason));
        let note = |lost: &[&PointChange]| {
            let sizes = sizes_text(&lost.iter().map(|point| point.size).collect_vec());
            let PointChange { case, time, reason, .. } = lost[0];
            let reason = reason.as_deref().unwrap_or_default();
            format!("{}: {case} at {sizes}: {reason}", time.verdict.word())
        };
        alike.map(note).collect()
    }
}

/// A point that was never reached does not know its provider.
pub fn case_of<'a>(points: &[Judged<'a>]) -> &'a Case {
    let measured = points.iter().find(|judged| !judged.point.by_launch.is_empty());
    &measured.unwrap_or(&points[0]).point.case
}

pub fn worst(points: &[Judged]) -> Outcome {
    points.iter().map(|judged| judged.outcome).min().unwrap_or(Outcome::NotRun)
}

/// How many points had each outcome, the worst first.
pub fn tally(points: &[Judged]) -> Vec<(Outcome, usize)> {
    points.iter().counts_by(|judged| judged.outcome).into_iter().sorted().collect()
}

/// A line for each group of points that did not pass, for the same reason. A gate's reason holds
/// the point's own figures, so the first stands for the rest.
pub fn notes(points: &[Judged]) -> Vec<(Tone, String)> {
    use Outcome::{Passed, RequirementNotMet, Slower, Unsure};
    let is_one_case = points.iter().map(|judged| judged.point.case_index).all_equal();
    let others = points.iter().enumerate().filter(|(_, judged)| judged.outcome != Passed);
    let groups = others.into_group_map_by(|(_, Judged { outcome, why, .. })| {
        (*outcome, (!matches!(outcome, RequirementNotMet | Slower | Unsure)).then_some(why))
    });
    let note = |alike: Vec<(usize, &Judged)>| {
        let Judged { point, outcome, why, .. } = alike[0].1;
        let sizes = alike.iter().map(|(_, judged)| judged.point.size).collect_vec();
        let which = match is_one_case {
            true => format!("at {}", sizes_text(&sizes)),
            false if alike.len() > 1 => format!("in {} cases", alike.len()),
            false => format!("in {}", point.case),
        };
        let first = if alike.iter().all(|it| it.1.why == *why) { "" } else { ". The first" };
        (outcome.tone(), format!("{} {which}{first}: {why}", outcome.word()))
    };
    let in_order = groups.into_values().sorted_by_key(|alike| (alike[0].1.outcome, alike[0].0));
    in_order.map(note).collect()
}

/// `+42.9% against the baseline (95% interval +38.1%..+47.8%)`, with the reason.
pub fn change_text(change: &PointChange) -> String {
    let interval = change.time.interval_text().map(|ends| format!(" (95% interval {ends})"));
    let figure = (change.time.text())
        .map(|text| format!("{text} against the baseline{}", interval.unwrap_or_default()));
    figure.iter().chain(&change.reason).join("; ")
}

/// The gates of a case. A result names only the first point of a case that missed one.
fn gated(result: &RunResult, case_index: usize, case: &Case) -> PlannedCase {
    let keys: &Value = &result.profile["case"][case_index];
    let text = |name: &str| keys[name].as_str();
    let require = Require {
        transport: text("require.transport").map(String::from),
        max_time: text("require.max_time").and_then(|time| parse_duration(time).ok()),
        min_bandwidth: text("require.min_bandwidth").and_then(|rate| require::bandwidth(rate).ok()),
    };
    let usual = PlannedCase::new(case.benchmark, case.backend);
    PlannedCase { require, optional: text("optional") == Some("true"), ..usual }
}

fn judge<'a>(
    result: &RunResult,
    point: &'a Point,
    planned: &PlannedCase,
    change: Option<&'a PointChange>,
) -> Judged<'a> {
    let reason = |otherwise: &str| point.reason.clone().unwrap_or_else(|| otherwise.into());
    let own = match (point.status, point.validation.status) {
        (_, Some(ValidationStatus::Failed)) => {
            let fault = point.validation.faults.first();
            (Outcome::WrongData, fault.map_or_else(|| reason("wrong data"), ToString::to_string))
        }
        (PointStatus::Failed, _) => (Outcome::Failed, reason("no reason known")),
        (PointStatus::Partial, _) => (Outcome::Partial, reason("the run did not finish it")),
        (PointStatus::NotRun, _) => (Outcome::NotRun, reason("the run did not reach it")),
        (PointStatus::Skipped, _) => (Outcome::Skipped, reason("no reason known")),
        (PointStatus::Ok, Some(ValidationStatus::Passed)) if point.figures.lost > Some(0) => {
            (Outcome::Lossy, LOSSY.into())
        }
        (PointStatus::Ok, Some(ValidationStatus::Passed)) => match change {
            Some(change) if change.time.verdict == Verdict::Unsure => {
                (Outcome::Unsure, change_text(change))
            }
            _ => (Outcome::Passed, String::new()),
        },
        (PointStatus::Ok, Some(ValidationStatus::Unsupported)) => {
            (Outcome::Unchecked, "there is nothing to check its data against".into())
        }
        (PointStatus::Ok, _) => (Outcome::Unchecked, "its data was not checked".into()),
    };
    let (outcome, why) = if own.0.tone() == Tone::Bad {
        own
    } else {
        let unmet = gates::missed(planned, std::slice::from_ref(point), result).map(|(_, why)| {
            // The point's row has its size already.
            let lines = why.lines().map(|line| match line.split_once(": ") {
                Some((size, rest)) if size.starts_with("at ") => rest,
                _ => line,
            });
            (Outcome::RequirementNotMet, lines.format("; ").to_string())
        });
        let regressed = change.and_then(|change| {
            Some((Outcome::of_verdict(change.time.verdict)?, change_text(change)))
        });
        let both = |first: (Outcome, String), (_, more)| (first.0, format!("{}; {more}", first.1));
        unmet.into_iter().chain(regressed).reduce(both).unwrap_or(own)
    };
    Judged { point, outcome, why, change }
}

fn verdict(findings: &Findings) -> (Tone, String) {
    let &Findings { result, comparison, .. } = findings;
    let count = |outcome| findings.outcomes().filter(|it| *it == outcome).count();
    let has = |outcome| count(outcome) > 0;
    let any_holds = findings.outcomes().any(Outcome::holds);
    let failed = |kind| result.failures.iter().any(|failure| failure.kind == kind);
    let verdicts = || comparison.iter().flat_map(|comparison| comparison.verdicts());
    let judged = |wanted| verdicts().filter(|verdict| *verdict == wanted).count();
    let faults = [
        (result.has_wrong_data() || has(Outcome::WrongData), "Wrong data"),
        (result.status == RunStatus::Interrupted, "Interrupted"),
        (result.status == RunStatus::Failed || has(Outcome::Failed), "Failed"),
        (result.status == RunStatus::Running, "Unfinished"),
        (has(Outcome::Partial) || has(Outcome::NotRun), "Unfinished"),
        (result.has_suspects(), "There are suspects"),
        (
            failed(FailureKind::Requirement) || has(Outcome::RequirementNotMet),
            "A requirement was not met",
        ),
        (judged(Verdict::Slower) > 0, "Slower than the baseline"),
        (comparison.is_some_and(Comparison::fails), "Points are missing or incomparable"),
        (failed(FailureKind::Regression), "The baseline gate failed"),
        (!result.failures.is_empty(), "Failed"),
        (!any_holds && !has(Outcome::Unchecked), "Nothing was measured"),
    ];
    if let Some((_, headline)) = faults.iter().find(|(holds, _)| *holds) {
        return (Tone::Bad, headline.to_string());
    }
    let doubts = [
        (count(Outcome::Unchecked), "unchecked"),
        (count(Outcome::Skipped), "skipped"),
        (count(Outcome::Lossy), "with lost datagrams"),
        (judged(Verdict::Unsure), "unsure against the baseline"),
    ];
    let doubts = doubts.iter().filter(|(count, _)| *count > 0);
    match doubts.map(|(count, what)| format!("{count} {what}")).join(", ") {
        _ if !any_holds => (Tone::Doubt, "Measured, but no data was checked".into()),
        doubts if doubts.is_empty() => (Tone::Good, "Passed".into()),
        doubts => (Tone::Doubt, format!("No failure, but {doubts}")),
    }
}
