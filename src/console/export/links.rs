//! What became of each pair and host of a link map, and its tables.

use std::iter::once;

use itertools::Itertools;

use super::findings::{Findings, LOSSY, Outcome, Tone};
use super::tables::Table;
use crate::console::links::{compare, summary, table};
use crate::model::comparison::{Verdict, signed_percent};
use crate::model::links::{Edge, LinkMap, MapChange, Metric, Pair, SuspectKind};
use crate::model::result::{PointStatus, ValidationStatus};

/// With why it did not pass. `unmet` is a requirement that the whole fabric misses.
pub fn of_pair(map: &LinkMap, edge: Edge, pair: &Pair, unmet: Option<&str>) -> (Outcome, String) {
    let reason = || pair.reason.as_deref().unwrap_or("no reason known").to_string();
    let missed = Metric::ALL.into_iter().find_map(|metric| {
        let figure = pair.figure(metric).filter(|figure| map.misses_limit(metric, *figure))?;
        let limit = metric.text(map.probe(metric).limit? as f32);
        Some(format!("the {metric} is {}, and the limit {limit}", metric.text(figure)))
    });
    match (pair.status, map.suspect_of(edge), missed.or(unmet.map(String::from))) {
        _ if pair.has_wrong_data() => {
            (Outcome::WrongData, pair.fault.as_ref().map_or_else(reason, ToString::to_string))
        }
        (PointStatus::Failed | PointStatus::Skipped, ..) => (Outcome::Failed, reason()),
        (PointStatus::Partial, ..) => (Outcome::Partial, "the scan did not finish it".into()),
        (PointStatus::NotRun, ..) => (Outcome::NotRun, "the scan did not reach it".into()),
        (_, Some(suspect), _) => (Outcome::Suspect, summary::name(suspect)),
        (.., Some(missed)) => (Outcome::RequirementNotMet, missed),
        _ if !map.findings.judged => (Outcome::Partial, "the scan ended before its retests".into()),
        _ if pair.validation != Some(ValidationStatus::Passed) => {
            (Outcome::Unchecked, "its data was not checked".into())
        }
        _ if pair.lossy => (Outcome::Lossy, LOSSY.into()),
        _ => (Outcome::Passed, String::new()),
    }
}

/// A host does not answer for its pairs with one that is a suspect.
pub fn of_hosts(
    map: &LinkMap,
    unmet: Option<&str>,
    change: Option<&MapChange>,
) -> Vec<(Outcome, String)> {
    let hosts = map.pairs.hosts();
    let charges = hosts.iter().map(|host| {
        let own = map.findings.suspects.iter().filter(|suspect| suspect.hosts.contains(host));
        own.map(|own| (own.kind, format!("{}: {}", summary::name(own), summary::charge(own))))
            .collect_vec()
    });
    let charges = charges.collect_vec();
    let is_named = |host: usize| charges[host].iter().any(|(kind, _)| *kind != SuspectKind::Pair);
    let mut worst: Vec<Option<(Outcome, String)>> = vec![None; hosts.len()];
    for (edge @ (from, to), pair) in map.pairs.iter() {
        let (outcome, why) = of_pair(map, edge, pair, unmet);
        for (host, partner) in [(from, to), (to, from)] {
            let is_worse = worst[host].as_ref().is_none_or(|(known, _)| outcome < *known);
            if is_worse && !is_named(partner) {
                worst[host] = Some((outcome, format!("{}: {why}", map.pairs.name(edge))));
            }
        }
    }
    let slower =
        change.iter().flat_map(|change| &change.figures).filter(|it| it.verdict == Verdict::Slower);
    for figure in slower {
        let why = format!(
            "its {} is {} in time against the baseline",
            figure.metric,
            signed_percent(figure.change)
        );
        let is_its = |host: &String| figure.host.as_ref().is_none_or(|slow| slow == host);
        for (worst, _) in worst.iter_mut().zip(hosts).filter(|(_, host)| is_its(host)) {
            if worst.as_ref().is_none_or(|(known, _)| Outcome::Slower < *known) {
                *worst = Some((Outcome::Slower, why.clone()));
            }
        }
    }
    let judge = |(worst, charges): (Option<(Outcome, _)>, &Vec<_>)| {
        let worst = worst.unwrap_or((Outcome::Skipped, "all its partners are suspects".into()));
        match charges.iter().map(|(_, charge)| charge).join("\n") {
            charges if charges.is_empty() => worst,
            charges if worst.0 == Outcome::WrongData => (worst.0, charges),
            charges => (Outcome::Suspect, charges),
        }
    };
    worst.into_iter().zip(&charges).map(judge).collect()
}

/// Each with its caption.
pub fn tables(findings: &Findings, map: &LinkMap) -> Vec<(String, Table)> {
    let of = |mut rows: Vec<Vec<String>>, words| {
        let titles = rows.remove(0);
        Table { titles, words, rows: rows.into_iter().map(|row| (row, None)).collect() }
    };
    let matrices = Metric::ALL.into_iter().filter_map(|metric| {
        Some((summary::probe(map, metric), of(table::matrix(map, metric)?, 1)))
    });
    let mut hosts = of(table::hosts(map), 1);
    hosts.titles.push("Outcome".into());
    for ((cells, tone), (outcome, _)) in hosts.rows.iter_mut().zip(&findings.hosts) {
        cells.push(outcome.word());
        *tone = Some(outcome.tone());
    }
    // What is wrong comes first.
    hosts.rows.sort_by_key(|(_, tone)| *tone != Some(Tone::Bad));
    matrices.chain(once(("Medians over each host's partners".into(), hosts))).collect()
}

/// What has changed against another map: a table if there are figures, and remarks.
pub fn changes(findings: &Findings) -> (Option<Table>, Vec<String>) {
    let Some(change) = findings.comparison.and_then(|comparison| comparison.links.as_ref()) else {
        return (None, Vec::new());
    };
    let mut rows = compare::rows(change).into_iter();
    let titles = rows.next().unwrap_or_default();
    let tones =
        change.figures.iter().map(|figure| Some(super::tables::verdict_tone(figure.verdict)));
    (Table::new(titles, 2, rows.zip(tones)), compare::remarks(change))
}
