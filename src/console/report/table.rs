//! The headless table: ASCII, one row per point, and every other line behind a `#`.

use std::ops::Range;

use itertools::Itertools;

use super::columns::columns;
use super::{aligned, comment, comparison, imported, layers, matrix, variants};
use crate::model::result::{Figures, Point, PointStatus, RunResult};
use crate::model::units::{counted, percent_text, size_text, sizes_text, three_digits};

pub const UNKNOWN: &str = "-";
/// A grid has hundreds of cells, most of them skipped for a reason of the same kind.
const SKIP_REASONS_SHOWN: usize = 3;

/// The points of each block: one case, or one-point cases that differ only in op and datatype.
pub fn blocks(result: &RunResult) -> Vec<Range<usize>> {
    let case = |points: &Range<usize>| &result.points[points.start].case;
    let same_grid = |a: &Range<usize>, b: &Range<usize>| {
        a.len() == 1
            && b.len() == 1
            && case(a) != case(b)
            && matrix::common(case(a)) == matrix::common(case(b))
    };
    result
        .cases()
        .chunk_by(same_grid)
        .map(|cases| cases[0].start..cases[cases.len() - 1].end)
        .collect()
}

pub fn whole(result: &RunResult) -> String {
    let blocks = blocks(result).into_iter().map(|points| block(result, &result.points[points]));
    blocks.chain([conclusions(result)]).collect()
}

/// What follows the last block. It is all comments, so that each row of the table stays a point.
pub fn conclusions(result: &RunResult) -> String {
    if let Some(map) = &result.links {
        return crate::console::links::table::text(result, map);
    }
    let against = result.comparison.iter().flat_map(comparison::lines);
    let best = variants::lines(&result.best_variants);
    let lines = layers::lines(result).into_iter().chain(best).chain(against);
    let behind_hash = |line: String| if line.starts_with('#') { line } else { comment(&line) };
    lines.map(|line| behind_hash(line) + "\n").collect()
}

pub fn block(result: &RunResult, points: &[Point]) -> String {
    let is_grid = !points.iter().map(|point| point.case_index).all_equal();
    let has_row = |point: &&Point| {
        point.figures != Figures::default() || point.validation.word() == Some("FAIL")
    };
    let shown: Vec<&Point> = points.iter().filter(has_row).collect();
    let mut lines: Vec<String> =
        heading(result, points, is_grid).iter().map(|line| comment(line)).collect();
    if !shown.is_empty() {
        lines.extend(rows(&shown, is_grid, result.is_imported()));
    }
    let notes = if is_grid { grid_notes(points) } else { size_notes(points) };
    let notes = notes.into_iter().chain(slump(points)).collect_vec();
    lines.extend(notes.iter().map(|line| comment(line)));
    lines.join("\n") + "\n#\n"
}

pub fn heading(result: &RunResult, points: &[Point], is_grid: bool) -> Vec<String> {
    let first = points.iter().find(|point| !point.by_launch.is_empty()).unwrap_or(&points[0]);
    let case = &if is_grid { matrix::common(&first.case) } else { first.case.clone() };
    if result.is_imported() {
        return imported::heading(case, result.launch_of(points), points);
    }
    let mut lines =
        vec![format!("fabscope {case}: {}, {} memory", case.sample_meaning(), case.memory)];
    let Some(launch) = result.launch_of(points) else { return lines };
    let lanes = &launch.fabric.lanes;
    let warning = launch.placement_warning().map(|warning| format!("; WARNING: {warning}"));
    lines.push(format!(
        "{}; transport {}{}; {}{}",
        launch.fabric.library,
        result.transports_of(points).join(", in other launches "),
        if lanes.is_empty() { String::new() } else { format!(" ({})", lanes.join(", ")) },
        launch.placement(),
        warning.unwrap_or_default()
    ));

    let checked: u64 = points.iter().map(|point| point.validation.checked).sum();
    let launches = points.iter().map(|point| point.by_launch.len()).min().unwrap_or(0);
    let algorithms = points.iter().filter_map(|point| point.figures.algorithm.clone()).unique();
    let method = algorithms.chain(
        [
            case.window.map(|window| format!("window {window}")),
            case.buffers.map(|buffers| format!("{buffers} buffers")),
            case.rma_window.zip(case.sync).map(|(window, sync)| format!("{window}, {sync}")),
            case.fabric.completion.map(|level| format!("{level} completion")),
            case.barrier.map(|barrier| format!("barrier between calls: {barrier}")),
            (launches > 1).then(|| format!("{launches} launches, which give the intervals")),
            Some(format!("validate {}: {checked} messages checked", case.validate)),
            (points.iter().any(|point| point.figures.converged == Some(false)))
                .then(|| format!("~ is wider than {}", percent_text(case.precision))),
        ]
        .into_iter()
        .flatten(),
    );
    lines.push(method.format("; ").to_string());
    lines
}

fn rows(points: &[&Point], is_grid: bool, is_imported: bool) -> Vec<String> {
    let columns = columns(points, is_imported);
    let grid_titles = ["Op", "Datatype"].into_iter().filter(|_| is_grid);
    let titles =
        ["# Size(B)"].into_iter().chain(columns.iter().map(|column| column.0)).chain(grid_titles);
    let mut rows = vec![titles.chain(["Validation"]).map(String::from).collect()];
    for point in points {
        let cells = columns.iter().map(|(_, cell)| cell(&point.figures));
        let names = [point.case.op.map(|op| op.to_string()), Some(point.case.datatype_name())];
        let verdict = match (point.status, point.validation.word()) {
            (PointStatus::Ok, word) | (_, word @ Some("FAIL")) => word.map(String::from),
            // Never `pass` for a point that did not get to its end.
            (status, _) => Some(status.to_string()),
        };
        let cells = [Some(point.size.to_string())].into_iter().chain(cells);
        let cells = cells.chain(names.into_iter().filter(|_| is_grid)).chain([verdict]);
        rows.push(cells.map(|cell| cell.unwrap_or(UNKNOWN.into())).collect());
    }
    aligned(&rows, |column| column > 0)
}

/// The slowest sweep of a soak, against its point's typical time.
pub fn slump(points: &[Point]) -> Option<String> {
    let moments = points.iter().flat_map(|point| {
        let typical = point.figures.time_ns.as_ref().map(|times| times.typical);
        let moments = point.series.moments().iter();
        moments.filter_map(move |moment| Some((moment.worst_ns / typical?, point, moment.at_s)))
    });
    let (ratio, point, at_s) = moments.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let sweeps = counted(point.series.sweeps(), "sweep");
    Some(format!(
        "{sweeps}; the slowest took {} times the typical time, at {}, {at_s:.0} s into the run",
        three_digits(ratio),
        size_text(point.size)
    ))
}

fn reason(point: &Point) -> &str {
    point.reason.as_deref().unwrap_or("no reason known")
}

fn size_notes(points: &[Point]) -> Vec<String> {
    let unfinished = points.iter().filter(|point| point.status != PointStatus::Ok);
    let alike = unfinished.chunk_by(|point| (point.status, reason(point)));
    let notes = alike.into_iter().map(|((status, reason), points)| {
        format!(
            "{status} at {}: {reason}",
            sizes_text(&points.map(|point| point.size).collect::<Vec<_>>())
        )
    });
    notes.collect()
}

fn grid_notes(points: &[Point]) -> Vec<String> {
    let with = |status| points.iter().filter(move |point| point.status == status);
    let failures =
        with(PointStatus::Failed).map(|point| format!("failed: {}: {}", point.case, reason(point)));
    let skips =
        with(PointStatus::Skipped).map(reason).unique().map(|reason| format!("skipped: {reason}"));
    let more = skips.clone().count().checked_sub(SKIP_REASONS_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!("skipped: {more} more reasons are in the result"));
    matrix::lines(points)
        .into_iter()
        .chain(failures)
        .chain(skips.take(SKIP_REASONS_SHOWN))
        .chain(more)
        .collect()
}
