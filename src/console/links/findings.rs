//! Puts names and words to what the scan has found.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::console::profile::hostlist::compress;
use crate::model::links::{
    By, Congestion, Findings, Level, LinkMap, Metric, Pair, Side, Suspect, SuspectKind, Symptom,
};
use crate::model::result::PointStatus;
use crate::stats::suspects::causes::{self, Cause};
use crate::stats::suspects::{Answer, Conviction};

/// `out` has the hosts that were left out, and `answers` is empty until outliers are retested.
pub fn of(map: &LinkMap, out: &BTreeMap<usize, String>, answers: &[(Metric, Answer)]) -> Findings {
    let names = |hosts: &[usize]| hosts.iter().map(|h| map.pairs.hosts()[*h].clone()).collect_vec();
    let suspect = |cause: &Cause, symptom, detail| Suspect {
        kind: cause.kind,
        hosts: names(&cause.hosts),
        side: cause.side,
        symptom,
        detail,
    };
    let mut suspects = Vec::from_iter(out.iter().map(|(host, reason)| Suspect {
        kind: SuspectKind::Node,
        hosts: names(&[*host]),
        side: Side::Both,
        symptom: Symptom::Unreachable,
        detail: reason.clone(),
    }));
    for symptom in [Symptom::WrongData, Symptom::Unreachable] {
        for cause in failures(map, out, symptom) {
            let reason = map.pairs.get(cause.pairs[0]).and_then(|pair| pair.reason.as_deref());
            let count = pairs_text(cause.pairs.len());
            let detail = format!("{count} failed: {}", reason.unwrap_or_default());
            suspects.push(suspect(&cause, symptom, detail));
        }
    }
    let mut findings = Findings { judged: !answers.is_empty(), ..Findings::default() };
    for (metric, answer) in answers {
        let symptom =
            if *metric == Metric::Latency { Symptom::Latency } else { Symptom::Bandwidth };
        let slow = answer.convictions.iter();
        suspects.extend(slow.map(|slow| suspect(&slow.cause, symptom, evidence(*metric, slow))));
        findings.levels.extend(answer.level.iter().map(|level| Level {
            metric: *metric,
            groups: level.groups.iter().map(|group| compress(&names(group))).collect(),
            within: metric.figure(level.within),
            between: metric.figure(level.between),
        }));
        if let Some(costs) = answer.crowding {
            let [together_bytes_per_s, alone_bytes_per_s] = costs.map(|cost| metric.figure(cost));
            findings.congestion = Some(Congestion { together_bytes_per_s, alone_bytes_per_s });
        }
    }
    suspects.sort_by_key(|suspect| (suspect.symptom, suspect.kind));
    let hosts = compress(suspects.iter().flat_map(|suspect| &suspect.hosts));
    let exclude = Some(hosts).filter(|hosts| map.by == By::Host && !hosts.is_empty());
    Findings { suspects, exclude, ..findings }
}

/// The fewest causes for the pairs that failed in this way, between hosts that are still in.
fn failures(map: &LinkMap, out: &BTreeMap<usize, String>, symptom: Symptom) -> Vec<Cause> {
    let is_wrong_data = symptom == Symptom::WrongData;
    let shows_it =
        |pair: &Pair| pair.status == PointStatus::Failed && pair.has_wrong_data() == is_wrong_data;
    let pairs = map.pairs.iter().filter(|((from, to), pair)| {
        pair.has_wrong_data() || !(pair.is_open() || out.contains_key(from) || out.contains_key(to))
    });
    causes::fewest(map.pairs.hosts().len(), pairs.map(|(edge, pair)| (edge, shows_it(pair))))
}

fn evidence(metric: Metric, Conviction { cause, cost, control, retests }: &Conviction) -> String {
    let (figure, usual) = (metric.figure(*cost), metric.figure(*control));
    let by = match metric {
        Metric::Latency if figure > 3.0 * usual => format!("{:.0} times", figure / usual),
        Metric::Latency => format!("{:.0}% above", 100.0 * metric.worse_by(figure, usual)),
        Metric::Bandwidth => {
            format!("{:.0}% below", (100.0 * metric.worse_by(figure, usual)).min(99.0))
        }
    };
    let count = pairs_text(cause.pairs.len());
    let (figure, usual) = (metric.text(figure), metric.text(usual));
    format!("{count} slow; {figure} in {retests} retests alone, {by} the {usual} of healthy pairs")
}

pub fn pairs_text(count: usize) -> String {
    format!("{count} pair{}", if count == 1 { "" } else { "s" })
}

/// An account of the pairs that miss `require`, if there are any.
pub fn missed_limit(map: &LinkMap, metric: Metric) -> Option<String> {
    let missed = map.figures(metric).filter(|(_, figure)| map.misses_limit(metric, *figure));
    let by_cost = |a: &(_, f32), b: &(_, f32)| metric.cost(a.1).total_cmp(&metric.cost(b.1));
    let missed = missed.collect_vec();
    let (edge, worst) = missed.iter().copied().max_by(by_cost)?;
    let gate = if metric == Metric::Latency { "max_time" } else { "min_bandwidth" };
    let hosts = missed.iter().flat_map(|((from, to), _)| [*from, *to]).unique();
    Some(format!(
        "{gate} is {}, which {} of {} miss, among {}\nThe worst is {} with {}",
        metric.text(map.probe(metric).limit? as f32),
        missed.len(),
        pairs_text(map.figures(metric).count()),
        compress(hosts.map(|host| &map.pairs.hosts()[host])),
        map.pairs.name(edge),
        metric.text(worst),
    ))
}
