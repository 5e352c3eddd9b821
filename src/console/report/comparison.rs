//! A comparison as a table: ASCII, one row per point, and every other line behind a `#`.

use itertools::Itertools;

use super::table::UNKNOWN;
use super::{aligned, comment};
use crate::model::comparison::{Change, Comparison, PointChange, Verdict};
use crate::model::units::{megabytes, micros, percent_text, sizes_text};

pub const TITLES: [&str; 12] = [
    "# Size(B)",
    "Base(MB/s)",
    "New(MB/s)",
    "Base(us)",
    "New(us)",
    "Change",
    "CI95",
    "BaseP99(us)",
    "NewP99(us)",
    "P99Change",
    "Tail",
    "Verdict",
];

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let Comparison { base, new, margin, points, differences, .. } = comparison;
    let title = format!(
        "fabscope compare: {base} -> {new}; change of the typical time, margin {}",
        percent_text(*margin)
    );
    let mut lines = vec![comment(&title), "#".into()];
    lines.extend(points.chunk_by(|a, b| a.case == b.case).flat_map(block));
    lines.extend(comparison.links.iter().flat_map(crate::console::links::compare::lines));
    lines.extend(differences.iter().map(|difference| comment(&format!("differs: {difference}"))));
    if differences.is_empty() && points.iter().any(|point| point.time.change.is_some()) {
        lines.push(comment("nothing that was recorded differs between the setups"));
    }
    lines.push(comment(&comparison.summary()));
    lines
}

fn block(points: &[PointChange]) -> Vec<String> {
    let case = &points[0].case;
    let launches =
        points.iter().map(|point| point.time.launches).filter(|launches| launches[0] > 0).min();
    let launches = launches.map(|[base, new]| format!("; launches: {base} -> {new}"));
    let mut lines = vec![comment(&format!(
        "{case}: {}{}",
        // Against another tool it is the mean over ranks, and otherwise the slowest rank's.
        case.benchmark.collective().map_or(case.sample_meaning(), |_| "time per call"),
        launches.unwrap_or_default()
    ))];
    let mut rows = points.iter().map(row).collect_vec();
    let is_known = |column: &usize| rows.iter().any(|row| row[*column] != UNKNOWN);
    let known = (0..TITLES.len()).filter(is_known).collect_vec();
    rows.insert(0, TITLES.map(String::from).into());
    let rows = rows.iter().map(|row| known.iter().map(|column| row[*column].clone()).collect());
    lines.extend(aligned(&rows.collect_vec(), |column| column > 0));
    for alike in points.chunk_by(|a, b| (a.time.verdict, &a.reason) == (b.time.verdict, &b.reason))
    {
        let sizes = sizes_text(&alike.iter().map(|point| point.size).collect_vec());
        let verdict = alike[0].time.verdict;
        lines.extend(
            alike[0].reason.as_ref().map(|why| comment(&format!("{verdict} at {sizes}: {why}"))),
        );
    }
    lines.push("#".into());
    lines
}

pub fn row(point: &PointChange) -> Vec<String> {
    let (time, tail) = (point.time, point.tail.unwrap_or(Change::absent(Verdict::Unsure)));
    let rate = |nanoseconds: Option<f64>| point.rate(nanoseconds?).map(megabytes);
    let cells = [
        Some(point.size.to_string()),
        rate(time.base_ns),
        rate(time.new_ns),
        time.base_ns.map(micros),
        time.new_ns.map(micros),
        time.text(),
        time.interval_text(),
        tail.base_ns.map(micros),
        tail.new_ns.map(micros),
        tail.text(),
        tail.ci95.map(|_| tail.verdict.to_string()),
        Some(time.verdict.word()),
    ];
    cells.map(|cell| cell.unwrap_or(UNKNOWN.into())).into()
}
