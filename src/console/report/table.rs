//! The headless table: ASCII, one row per point, and every other line behind a `#`.

use itertools::Itertools;

use super::aligned;
use crate::model::catalogue::Headline;
use crate::model::names::printable;
use crate::model::result::{Figures, Point, PointStatus, RunResult, Times, reach};
use crate::model::units::{percent_text, sizes_text, three_digits};

const UNKNOWN: &str = "-";

type Column = (&'static str, fn(&Figures) -> Option<String>);

fn micros(figures: &Figures, pick: fn(&Times) -> Option<f64>) -> Option<String> {
    Some(three_digits(pick(figures.time_ns.as_ref()?)? / 1000.0))
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

const TYPICAL: Column = ("Typical(us)", |f| micros(f, |times| Some(times.typical)));
const TYPICAL_CI: Column = ("+/-CI95", |f| {
    let mark = if f.converged == Some(true) { "" } else { "~" };
    Some(format!("{mark}{}", percent(f.time_ns.as_ref()?.relative_ci()?)))
});
const P50: Column = ("p50(us)", |f| micros(f, |times| times.p50));
const P99: Column = ("p99(us)", |f| micros(f, |times| times.p99));
const P999: Column = ("p99.9(us)", |f| micros(f, |times| times.p999));
const MAX: Column = ("Max(us)", |f| micros(f, |times| Some(times.max)));
const RATE: Column = ("MB/s", |f| Some(three_digits(f.bytes_per_s? / 1e6)));
const RATE_CI: Column = ("+/-CI95", |f| Some(percent(reach(f.bytes_per_s?, f.bytes_per_s_ci95?))));
const MESSAGES: Column = ("Messages/s", |f| Some(three_digits(f.messages_per_s?)));

fn columns(point: &Point) -> Vec<Column> {
    match point.case.benchmark.headline() {
        Headline::Time => vec![TYPICAL, TYPICAL_CI, P50, P99, P999, MAX, RATE],
        Headline::Rate => vec![RATE, RATE_CI, MESSAGES, TYPICAL, TYPICAL_CI, P99, MAX],
    }
}

pub fn whole(result: &RunResult) -> String {
    result.cases().into_iter().map(|points| case(result, &result.points[points])).collect()
}

/// The block for the points of one case.
pub fn case(result: &RunResult, points: &[Point]) -> String {
    let mut lines: Vec<String> = heading(result, points).iter().map(|line| comment(line)).collect();
    let has_row =
        |point: &&Point| point.figures.time_ns.is_some() || point.validation.word() == Some("FAIL");
    let shown: Vec<&Point> = points.iter().filter(has_row).collect();
    if !shown.is_empty() {
        lines.extend(rows(&shown));
    }
    let unfinished = points.iter().filter(|point| point.status != PointStatus::Ok);
    for ((status, reason), alike) in &unfinished.chunk_by(|point| (point.status, &point.reason)) {
        let sizes = sizes_text(&alike.map(|point| point.size).collect::<Vec<_>>());
        lines.push(comment(&format!(
            "{status} at {sizes}: {}",
            reason.as_deref().unwrap_or("no reason known")
        )));
    }
    lines.join("\n") + "\n#\n"
}

fn comment(text: &str) -> String {
    let ascii: String =
        printable(text).chars().map(|c| if c.is_ascii() { c } else { '?' }).collect();
    format!("# {}", ascii.replace('\n', "\n# "))
}

fn heading(result: &RunResult, points: &[Point]) -> Vec<String> {
    let case = &points[0].case;
    let mut lines = vec![format!(
        "fabscope {case}: {}, {} memory",
        case.benchmark.sample_meaning(),
        case.memory
    )];
    let Some(launch) = result.launch_of(points) else { return lines };
    let warning = launch.placement_warning().map(|warning| format!("; WARNING: {warning}"));
    lines.push(format!(
        "{}; {}{}",
        launch.fabric.library,
        launch.placement(),
        warning.unwrap_or_default()
    ));
    let checked: u64 = points.iter().map(|point| point.validation.checked).sum();
    let mut method = Vec::from_iter(case.window.map(|window| format!("window {window}")));
    method.push(format!("validate {}: {checked} messages checked", case.validate));
    if points.iter().any(|point| point.figures.converged == Some(false)) {
        method.push(format!("~ is wider than {}", percent_text(case.precision)));
    }
    lines.push(method.join("; "));
    lines
}

fn rows(points: &[&Point]) -> Vec<String> {
    let columns = columns(points[0]);
    let titles = ["# Size(B)"].into_iter().chain(columns.iter().map(|column| column.0));
    let mut rows = vec![titles.chain(["Validation"]).map(String::from).collect()];
    for point in points {
        let cells = columns.iter().map(|(_, cell)| cell(&point.figures));
        let verdict = match (point.status, point.validation.word()) {
            (PointStatus::Ok, word) | (_, word @ Some("FAIL")) => word.map(String::from),
            // Never `pass` for a point that did not get to its end.
            (status, _) => Some(status.to_string()),
        };
        let cells = [Some(point.size.to_string())].into_iter().chain(cells).chain([verdict]);
        rows.push(cells.map(|cell| cell.unwrap_or(UNKNOWN.into())).collect());
    }
    aligned(&rows, |column| column > 0)
}
