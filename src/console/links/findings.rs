//! Puts names and words to what the scan has found.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::summary;
use crate::console::profile::hostlist::compress;
use crate::model::links::{
    By, Congestion, Edge, Findings, Level, LinkMap, Metric, Pair, Side, Suspect, SuspectKind,
    Symptom,
};
use crate::model::names::some_of;
use crate::model::result::PointStatus;
use crate::model::units::counted;
use crate::stats::suspects::causes::{self, Cause};
use crate::stats::suspects::{Answer, Conviction};

/// `out` has the hosts that were left out, and `answers` is empty until outliers are retested.
pub fn of(map: &LinkMap, out: &BTreeMap<usize, String>, answers: &[(Metric, Answer)]) -> Findings {
    let names = |hosts: &[usize]| hosts.iter().map(|h| map.pairs.hosts()[*h].clone()).collect_vec();
    let suspect = |cause: &Cause, symptom, detail| suspect(map, cause, symptom, detail);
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
        suspects.extend(convicted(map, *metric, answer));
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
    for (metric, _) in answers {
        let hosts = map.pairs.hosts();
        for (cause, suspect) in behind_the_limit(map, *metric) {
            let is_named = |(from, to): &Edge| {
                suspects.iter().any(|known| known.covers(&hosts[*from], &hosts[*to]))
            };
            if !cause.pairs.iter().all(is_named) {
                suspects.push(suspect);
            }
        }
    }
    joined(map, Findings { suspects, ..findings }, Vec::new())
}

pub fn convicted(map: &LinkMap, metric: Metric, answer: &Answer) -> Vec<Suspect> {
    let slow = answer.convictions.iter();
    slow.map(|slow| suspect(map, &slow.cause, symptom_of(metric), evidence(metric, slow))).collect()
}

/// With those of the `others` that it does not name yet, and the list for Slurm.
pub fn joined(map: &LinkMap, mut findings: Findings, others: Vec<Suspect>) -> Findings {
    let key = |suspect: &Suspect| (suspect.symptom, suspect.kind, suspect.hosts.clone());
    let known: BTreeSet<_> = findings.suspects.iter().map(key).collect();
    findings.suspects.extend(others.into_iter().filter(|other| !known.contains(&key(other))));
    findings.suspects.sort_by_key(|suspect| (suspect.symptom, suspect.kind));
    // ssh takes `user@host`, but Slurm does not.
    let node =
        |host: &String| host.rsplit_once('@').map_or(&host[..], |(_, node)| node).to_string();
    let hosts = findings.suspects.iter().flat_map(|suspect| &suspect.hosts);
    let hosts = compress(&hosts.map(node).collect_vec());
    let exclude = Some(hosts).filter(|hosts| map.by == By::Host && !hosts.is_empty());
    Findings { exclude, ..findings }
}

pub fn symptom_of(metric: Metric) -> Symptom {
    if metric == Metric::Latency { Symptom::Latency } else { Symptom::Bandwidth }
}

fn suspect(map: &LinkMap, cause: &Cause, symptom: Symptom, detail: String) -> Suspect {
    let hosts = cause.hosts.iter().map(|host| map.pairs.hosts()[*host].clone()).collect();
    Suspect { kind: cause.kind, hosts, side: cause.side, symptom, detail }
}

fn gate(metric: Metric) -> &'static str {
    if metric == Metric::Latency { "max_time" } else { "min_bandwidth" }
}

/// The fewest causes for the pairs that miss `require`. None if it takes half of the hosts: then
/// the fabric is at fault, or the limit.
fn behind_the_limit(map: &LinkMap, metric: Metric) -> Vec<(Cause, Suspect)> {
    let ends = map.pairs.hosts().len();
    let pairs = map
        .pairs
        .iter()
        .filter_map(|(edge, pair)| Some((edge, map.misses_limit(metric, pair.figure(metric)?))));
    let missed = pairs.clone().filter(|(_, misses)| *misses).count();
    if missed == 0 || 10 * missed > 9 * pairs.clone().count() {
        return Vec::new();
    }
    let causes = causes::fewest(ends, pairs);
    let blamed = causes.iter().flat_map(|cause| &cause.hosts).unique().count();
    let is_few = causes.len() == 1 && blamed <= 2 || 2 * blamed < ends;
    let named = causes.into_iter().filter(|_| is_few).map(|cause| {
        let detail = format!("{} outside {}", pairs_text(cause.pairs.len()), gate(metric));
        let suspect = suspect(map, &cause, symptom_of(metric), detail);
        (cause, suspect)
    });
    named.collect()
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
    counted(count as u64, "pair")
}

/// An account of the pairs that miss `require`, if there are any.
pub fn missed_limit(map: &LinkMap, metric: Metric) -> Option<String> {
    let missed = map.figures(metric).filter(|(_, figure)| map.misses_limit(metric, *figure));
    let by_cost = |a: &(_, f32), b: &(_, f32)| metric.cost(a.1).total_cmp(&metric.cost(b.1));
    let missed = missed.collect_vec();
    let (edge, worst) = missed.iter().copied().max_by(by_cost)?;
    let causes = match &behind_the_limit(map, metric)[..] {
        [] => "all over the fabric".into(),
        causes => format!("because of {}", some_of(causes.iter().map(|(_, it)| summary::name(it)))),
    };
    Some(format!(
        "{} is {}, which {} of {} miss, {causes}\nThe worst is {} with {}",
        gate(metric),
        metric.text(map.probe(metric).limit? as f32),
        missed.len(),
        pairs_text(map.figures(metric).count()),
        map.pairs.name(edge),
        metric.text(worst),
    ))
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;
    use crate::model::links::Pairs;

    #[test]
    fn a_missed_limit_is_laid_on_the_fewest_causes() {
        let mut map =
            sample::map(16, 1, |(a, b)| if a == 4 || b == 4 || a + b == 1 { 1.08 } else { 1.0 });
        let mut with = |limit| {
            map.bandwidth.limit = Some(limit);
            let found = of(&map, &BTreeMap::new(), &[(Metric::Bandwidth, Answer::default())]);
            (found.exclude, missed_limit(&map, Metric::Bandwidth).unwrap())
        };
        let (exclude, text) = with(23e9);
        assert_eq!(exclude.as_deref(), Some("cn[0001-0002,0005]"));
        assert!(
            text.contains("because of node cn0005") && text.contains("cn0001 <-> cn0002"),
            "{text}"
        );
        let (exclude, text) = with(30e9);
        assert!(exclude.is_none() && text.contains("all over the fabric"), "{text}");
    }

    #[test]
    fn the_list_for_slurm_has_no_user_names() {
        let pairs = Pairs::new(["ops@cn1", "cn2", "cn3"].map(String::from).into(), []);
        let map = LinkMap { pairs, ..sample::map(3, 1, |_| 1.0) };
        let out = [0, 1].map(|host| (host, String::new())).into();
        assert_eq!(of(&map, &out, &[]).exclude.as_deref(), Some("cn[1-2]"));
    }
}
