//! A map in a few lines, for each of the places that show one.

use itertools::Itertools;

use super::findings::pairs_text;
use crate::console::profile::hostlist::compress;
use crate::model::links::{By, Level, LinkMap, Metric, Side, Suspect, SuspectKind, Symptom};
use crate::model::names::some_of;
use crate::model::result::PointStatus;
use crate::model::units::{counted, size_text};
use crate::stats::suspects::costs::median;

/// One host's medians over its partners.
pub struct HostFigures {
    pub sending: Option<f32>,
    pub receiving: Option<f32>,
    pub latency: Option<f32>,
    pub failed: usize,
}

pub fn by_host(map: &LinkMap) -> Vec<HostFigures> {
    let ends = map.pairs.hosts().len();
    let of_host = |host: usize| {
        let sent = || (0..ends).filter_map(move |to| map.pairs.get((host, to)));
        let received = || (0..ends).filter_map(move |from| map.pairs.get((from, host)));
        let known = |median: f32| Some(median).filter(|median| !median.is_nan());
        HostFigures {
            sending: known(median(sent().filter_map(|pair| pair.figure(Metric::Bandwidth)))),
            receiving: known(median(received().filter_map(|pair| pair.figure(Metric::Bandwidth)))),
            latency: known(median(sent().filter_map(|pair| pair.figure(Metric::Latency)))),
            failed: sent().chain(received()).filter(|p| p.status == PointStatus::Failed).count(),
        }
    };
    (0..ends).map(of_host).collect()
}

/// `8 hosts, 56 pairs in turns, tcp`
pub fn scope(map: &LinkMap) -> String {
    let ends = match map.by {
        By::Host => "hosts",
        By::Core => "cores",
        By::Numa => "NUMA nodes",
        By::Rank => "ranks",
    };
    let (count, pairs) = (map.pairs.hosts().len(), map.pairs.iter().count());
    let turns = if map.serial { "in turns" } else { "in parallel" };
    let quick = if map.quick { " (quick)" } else { "" };
    format!("{count} {ends}, {} {turns}{quick}, {}", pairs_text(pairs), map.latency.case.path())
}

/// `bandwidth at 1 MiB, window 8`
pub fn probe(map: &LinkMap, metric: Metric) -> String {
    let probe = map.probe(metric);
    let details = probe.case.details().into_iter().map(|detail| format!(", {detail}")).join("");
    format!("{metric} at {}{details}", size_text(probe.size))
}

/// `node cn05, sending`, `pair cn02 -> cn07`
pub fn name(suspect: &Suspect) -> String {
    match (suspect.kind, suspect.side) {
        (SuspectKind::Pair, Side::Both) => format!("pair {}", suspect.hosts.join(" <-> ")),
        (SuspectKind::Pair, _) => format!("pair {}", suspect.hosts.join(" -> ")),
        (kind, Side::Both) => format!("{kind} {}", compress(&suspect.hosts)),
        (kind, side) => format!("{kind} {}, {side}", compress(&suspect.hosts)),
    }
}

/// `low bandwidth: 14 pairs slow; ...`
pub fn charge(suspect: &Suspect) -> String {
    let symptom = match suspect.symptom {
        Symptom::WrongData => "WRONG DATA",
        Symptom::Unreachable => "unreachable",
        Symptom::Bandwidth => "low bandwidth",
        Symptom::Latency => "high latency",
    };
    format!("{symptom}: {}", suspect.detail)
}

/// `2 suspects`
pub fn verdict(map: &LinkMap) -> String {
    let so_far = if map.findings.judged { "" } else { " so far: slow pairs are not judged yet" };
    match map.findings.suspects.len() {
        0 => format!("no suspect{so_far}"),
        count => counted(count as u64, "suspect") + so_far,
    }
}

/// What is worth knowing, and is nobody's fault.
pub fn notes(map: &LinkMap) -> Vec<String> {
    let level = |Level { metric, groups, within, between }: &Level| {
        let (within, between) = (metric.text(*within), metric.text(*between));
        match groups.is_empty() {
            true => format!(
                "two levels of {metric}, {within} and {between}: a full scan shows the groups"
            ),
            false => format!(
                "two levels of {metric}: {within} within and {between} between {}",
                some_of(groups.iter().map(|group| format!("{{{group}}}")))
            ),
        }
    };
    let mut notes = map.findings.levels.iter().map(level).collect_vec();
    notes.extend(map.findings.congestion.map(|usual| {
        let [together, alone] = [usual.together_bytes_per_s, usual.alone_bytes_per_s]
            .map(|figure| Metric::Bandwidth.text(figure));
        format!("congestion: the usual pair has {together} beside the others, and {alone} alone")
    }));
    let congested = map.pairs.iter().filter(|(_, pair)| pair.congested).map(|(edge, _)| edge);
    let congested = congested.collect_vec();
    if !congested.is_empty() {
        notes.push(format!(
            "congestion: {} slow only in parallel: {}",
            pairs_text(congested.len()),
            some_of(congested.iter().map(|edge| map.pairs.name(*edge)))
        ));
    }
    notes
}
