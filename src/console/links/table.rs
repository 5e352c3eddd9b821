//! A map as plain text. It ends with the suspects.

use std::iter::once;

use super::summary::{self, HostFigures};
use crate::console::report::aligned;
use crate::model::links::{LinkMap, Metric};
use crate::model::names::printable;
use crate::model::result::{PointStatus, RunResult};
use crate::model::units::three_digits;

/// A larger map gets a row for each host.
const WIDEST_MATRIX: usize = 16;

pub fn text(result: &RunResult, map: &LinkMap) -> String {
    let fabric = result.launches.last().map(|launch| &launch.fabric);
    let fabric = fabric.map(|fabric| format!(" ({}, over {})", fabric.library, fabric.transport));
    let mut lines =
        vec![format!("# fabscope links: {}{}", summary::scope(map), fabric.unwrap_or_default())];
    let with_title = |mut rows: Vec<Vec<String>>| {
        rows[0][0].insert_str(0, "# ");
        aligned(&rows, |column| column > 0)
    };
    for metric in Metric::ALL {
        let Some(median) = map.median(metric) else { continue };
        lines.push(format!("# {}: median {}", summary::probe(map, metric), metric.text(median)));
        lines.extend(matrix(map, metric).into_iter().flat_map(with_title));
    }
    if map.pairs.hosts().len() > WIDEST_MATRIX {
        lines.extend(with_title(hosts(map)));
    }
    lines.extend(summary::notes(map).iter().map(|note| format!("# {note}")));
    lines.push(format!("# {}", summary::verdict(map)));
    for suspect in &map.findings.suspects {
        let charge = summary::charge(suspect).replace('\n', " ");
        lines.push(format!("suspect {}: {charge}", summary::name(suspect)));
    }
    lines.extend(map.findings.exclude.iter().map(|hosts| format!("--exclude={hosts}")));
    printable(&lines.join("\n")) + "\n"
}

fn number(figure: Option<f32>, scale: f64) -> String {
    figure.map_or("-".into(), |figure| three_digits(f64::from(figure) / scale))
}

/// Titles and a row for each sender, if the map is small and has figures.
pub fn matrix(map: &LinkMap, metric: Metric) -> Option<Vec<Vec<String>>> {
    let hosts = Some(map.pairs.hosts()).filter(|hosts| hosts.len() <= WIDEST_MATRIX)?;
    let (scale, unit) = metric.unit(map.median(metric)?);
    let cell = |edge| match map.pairs.get(edge) {
        Some(pair) if pair.has_wrong_data() => "WRONG".into(),
        Some(pair) if pair.status == PointStatus::Failed => "failed".into(),
        pair => number(pair.and_then(|pair| pair.figure(metric)), scale),
    };
    let row = |from: usize| {
        once(hosts[from].clone()).chain((0..hosts.len()).map(|to| cell((from, to)))).collect()
    };
    let head = once(format!("{unit}, from\\to")).chain(hosts.iter().cloned()).collect();
    Some(once(head).chain((0..hosts.len()).map(row)).collect())
}

/// Titles, and the medians of each host.
pub fn hosts(map: &LinkMap) -> Vec<Vec<String>> {
    let (scale, unit) = Metric::Bandwidth.unit(map.median(Metric::Bandwidth).unwrap_or(0.0));
    let head = format!("Host\tSending({unit})\tReceiving({unit})\tLatency(us)\tFailed");
    let row = |(host, figures): (&String, HostFigures)| {
        let HostFigures { sending, receiving, latency, failed } = figures;
        let rates = [sending, receiving].map(|rate| number(rate, scale));
        once(host.clone()).chain(rates).chain([number(latency, 1e3), failed.to_string()]).collect()
    };
    let rows = map.pairs.hosts().iter().zip(summary::by_host(map)).map(row);
    once(head.split('\t').map(String::from).collect()).chain(rows).collect()
}
