//! One row per point. The header is the same for every result, and what is unknown is empty.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;
use strum::VariantArray;

use super::findings::{Findings, Judged, Outcome, change_text};
use super::{links, one_line, plain, setup};
use crate::model::case::{Backend, Case};
use crate::model::catalogue::Benchmark;
use crate::model::comparison::{Change, PointChange, Verdict};
use crate::model::links::{LinkMap, Pair};
use crate::model::result::{Figures, Phase, Point, Times};

/// A title, and a cell under it.
type Column<T> = (&'static str, fn(&T) -> Option<String>);

fn as_text(text: &str) -> String {
    let text = plain(text);
    // A spreadsheet would run it as a formula.
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// A number with all its digits, or a word of fabscope's own.
fn exact(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

const TIMES: [Column<Times>; 10] = [
    ("typical_ns", |t| exact(Some(t.typical))),
    ("typical_ci95_low_ns", |t| exact(t.ci95.map(|ends| ends[0]))),
    ("typical_ci95_high_ns", |t| exact(t.ci95.map(|ends| ends[1]))),
    ("mean_ns", |t| exact(Some(t.mean))),
    ("min_ns", |t| exact(t.min)),
    ("p50_ns", |t| exact(t.p50)),
    ("p90_ns", |t| exact(t.p90)),
    ("p99_ns", |t| exact(t.p99)),
    ("p999_ns", |t| exact(t.p999)),
    ("max_ns", |t| exact(t.max)),
];

const FIGURES: [Column<Figures>; 16] = [
    ("bytes_per_s", |f| exact(f.bytes_per_s)),
    ("ci95_low_bytes_per_s", |f| exact(f.bytes_per_s_ci95.map(|ends| ends[0]))),
    ("ci95_high_bytes_per_s", |f| exact(f.bytes_per_s_ci95.map(|ends| ends[1]))),
    ("messages_per_s", |f| exact(f.messages_per_s)),
    ("algbw_bytes_per_s", |f| exact(f.algbw)),
    ("busbw_bytes_per_s", |f| exact(f.busbw)),
    ("rank_mean_ns", |f| exact(f.rank_mean_ns)),
    ("fastest_rank_mean_ns", |f| exact(Some(f.rank_range()?[0]))),
    ("slowest_rank_mean_ns", |f| exact(Some(f.rank_range()?[1]))),
    ("most_often_last_rank", |f| exact(Some(f.by_rank.as_ref()?.most_often_last))),
    ("overlap_fraction", |f| exact(f.overlap)),
    ("lost_messages", |f| exact(f.lost)),
    ("iterations", |f| exact(f.iterations)),
    ("interval_from", |f| exact(f.interval_from)),
    ("converged", |f| exact(f.converged)),
    ("algorithm", |f| f.algorithm.as_deref().map(as_text)),
];

const POINT: [Column<Point>; 7] = [
    ("status", |p| exact(Some(p.status))),
    ("validation", |p| exact(p.validation.status)),
    ("checked_messages", |p| exact(Some(p.validation.checked).filter(|count| *count > 0))),
    ("launches", |p| exact(Some(p.by_launch.len()).filter(|count| *count > 0))),
    ("each_launch_typical_ns", |p| Some(p.by_launch.iter().map(|it| it.typical_ns).join(" "))),
    ("sweeps", |p| exact(Some(p.series.sweeps()).filter(|sweeps| *sweeps > 0))),
    ("worst_sweep_ns", |p| exact(p.series.moments().iter().map(|it| it.worst_ns).reduce(f64::max))),
];

const CHANGE: [Column<Change>; 6] = [
    ("verdict", |c| exact(Some(c.verdict))),
    ("base_ns", |c| exact(c.base_ns)),
    ("new_ns", |c| exact(c.new_ns)),
    ("change_fraction", |c| exact(c.change)),
    ("change_ci95_low_fraction", |c| exact(c.ci95.map(|ends| ends[0]))),
    ("change_ci95_high_fraction", |c| exact(c.ci95.map(|ends| ends[1]))),
];

fn titles<T>(columns: &[Column<T>]) -> impl Iterator<Item = String> {
    columns.iter().map(|column| column.0.into())
}

fn cells<T>(columns: &[Column<T>], of: Option<&T>) -> impl Iterator<Item = String> {
    columns.iter().map(move |column| of.and_then(column.1).unwrap_or_default())
}

/// A point of the result, or one that only the baseline has.
struct Row<'a> {
    case: &'a Case,
    size: u64,
    outcome: Option<Outcome>,
    why: String,
    point: Option<&'a Point>,
    change: Option<&'a PointChange>,
}

fn rows<'a>(findings: &Findings<'a>) -> Vec<Row<'a>> {
    let own = findings.points.iter().map(|Judged { point, outcome, why, change }| Row {
        case: &point.case,
        size: point.size,
        outcome: Some(*outcome),
        why: why.clone(),
        point: Some(point),
        change: *change,
    });
    let lost = findings.lost.iter().map(|change| Row {
        case: &change.case,
        size: change.size,
        outcome: Outcome::of_verdict(change.time.verdict),
        why: change_text(change),
        point: None,
        change: Some(change),
    });
    own.chain(lost).collect()
}

fn header(key_names: &[&String]) -> Vec<String> {
    let named = |names: &'static [&str]| names.iter().map(|name| name.to_string());
    (key_names.iter().map(|name| name.to_string()))
        .chain(named(&["size_bytes", "outcome", "reason"]))
        .chain(titles(&TIMES))
        .chain(titles(&FIGURES))
        .chain(Phase::VARIANTS.iter().map(|phase| format!("{phase}_phase_ns")))
        .chain(titles(&POINT))
        .chain(titles(&CHANGE))
        .chain(titles(&CHANGE).map(|title| format!("p99_{title}")))
        .chain(named(&["best_variant", "library", "transport", "hosts"]))
        .chain(named(&["run_name", "run_started", "run_status", "run_verdict"]))
        .collect()
}

const PAIR: [Column<Pair>; 6] = [
    ("status", |p| exact(Some(p.status))),
    ("latency_ns", |p| exact(p.latency_ns)),
    ("bytes_per_s", |p| exact(p.bytes_per_s)),
    ("validation", |p| exact(p.validation)),
    ("checked_messages", |p| exact(Some(p.checked).filter(|count| *count > 0))),
    ("congested", |p| exact(Some(p.congested))),
];

/// A link map has a row for each directed pair, under a header of its own.
fn of_map(findings: &Findings, map: &LinkMap) -> String {
    let hosts = map.pairs.hosts().iter().map(|host| as_text(host)).collect_vec();
    let sizes = [map.latency.size, map.bandwidth.size].map(|size| size.to_string());
    let (mut writer, path) =
        (csv::Writer::from_writer(Vec::new()), as_text(&map.latency.case.path()));
    let first = ["from", "to", "outcome", "reason"].map(String::from);
    let last =
        ["backend", "latency_size_bytes", "bandwidth_size_bytes", "run_verdict"].map(String::from);
    let header = first.into_iter().chain(titles(&PAIR)).chain(last);
    writer.write_record(header).expect("it writes to memory");
    for (edge @ (from, to), pair) in map.pairs.iter() {
        let (outcome, why) = links::of_pair(map, edge, pair, findings.unmet.as_deref());
        let own = [outcome.to_string(), as_text(&one_line(&why))].into_iter();
        let own = own.chain(cells(&PAIR, Some(pair))).collect_vec();
        let row = [&hosts[from], &hosts[to]]
            .into_iter()
            .chain(&own)
            .chain([&path])
            .chain(&sizes)
            .chain([&findings.headline]);
        writer.write_record(row).expect("rows are alike");
    }
    written(writer)
}

fn written(writer: csv::Writer<Vec<u8>>) -> String {
    String::from_utf8(writer.into_inner().expect("it writes to memory")).expect("it was text")
}

pub fn text(findings: &Findings) -> String {
    if let Some(map) = &findings.result.links {
        return of_map(findings, map);
    }
    let (result, rows) = (findings.result, rows(findings));
    let cases = rows.chunk_by(|a, b| a.case == b.case).map(|rows| (rows[0].case.keys(), rows));
    let (cases, usual) = (cases.collect_vec(), Case::new(Benchmark::all()[0], Backend::Mpi).keys());
    let key_names = usual.keys().collect_vec();
    let best = best_variants(findings);
    let launches = result.launches.iter().map(|launch| {
        [launch.fabric.library.clone(), launch.fabric.transport.clone(), setup::hosts(launch)]
    });
    let launches = launches.collect_vec();
    let run = [&result.name, &result.started, &result.status.to_string(), &findings.headline];
    let run = run.map(|value| as_text(value));

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header(&key_names)).expect("it writes to memory");
    for (keys, rows) in &cases {
        let keys = key_names.iter().map(|name| match keys.get(*name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(value)) => as_text(value),
            Some(value) => value.to_string(),
        });
        let (keys, shared) = (keys.collect_vec(), format!("{:?}", rows[0].case.without_variant()));
        let best = best.get(&shared);
        for Row { size, outcome, why, point, change, .. } in *rows {
            let figures = point.map(|point| &point.figures);
            let phase = |phase| exact(figures?.phases_ns.as_ref()?.get(phase));
            let setup = (0..3).map(|fact| {
                let of_point = point.iter().flat_map(|point| &point.by_launch);
                as_text(&of_point.map(|it| &launches[it.launch][fact]).dedup().unique().join("; "))
            });
            let own =
                [size.to_string(), exact(*outcome).unwrap_or_default(), as_text(&one_line(why))];
            let own = (own.into_iter())
                .chain(cells(&TIMES, figures.and_then(|figures| figures.time_ns.as_ref())))
                .chain(cells(&FIGURES, figures))
                .chain(Phase::VARIANTS.iter().map(|name| phase(name).unwrap_or_default()))
                .chain(cells(&POINT, *point))
                .chain(cells(&CHANGE, change.map(|change| &change.time)))
                .chain(cells(&CHANGE, change.and_then(|change| change.tail.as_ref())))
                .chain([best
                    .and_then(|best| best.get(size))
                    .map(|name| as_text(name))
                    .unwrap_or_default()])
                .chain(setup)
                .collect_vec();
            writer.write_record(keys.iter().chain(&own).chain(&run)).expect("rows are alike");
        }
    }
    written(writer)
}

/// By case, then by size.
fn best_variants<'a>(findings: &Findings<'a>) -> HashMap<String, HashMap<u64, &'a str>> {
    let mut best: HashMap<_, HashMap<_, _>> = HashMap::new();
    for range in findings.result.best_variants.iter().filter(|it| it.verdict != Verdict::Unsure) {
        let sizes = range.sizes.iter().map(|size| (*size, range.best.as_str()));
        best.entry(format!("{:?}", range.case)).or_default().extend(sizes);
    }
    best
}
