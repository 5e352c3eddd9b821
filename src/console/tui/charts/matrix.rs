//! Which operations are right on which datatypes.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::Chart;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, GOOD};
use crate::console::tui::view::pane;
use crate::console::tui::watch::Watch;
use crate::model::result::{Point, PointStatus, ValidationStatus};

pub static CHART: Chart = Chart {
    rows: |watch| points(watch).iter().map(|point| point.case.datatype).unique().count() as u16 + 3,
    ..Chart::new("matrix", |watch, _| watch.shown().cases[watch.case()].is_grid, draw)
};

const LEGEND: &str = "✓ right  ✗ failed  - skipped  ? unchecked";

fn points(watch: &Watch) -> &[Point] {
    &watch.shown().result.points[watch.shown().cases[watch.case()].points.clone()]
}

/// With how bad it is, since a cell can stand for several sizes.
fn mark(point: &Point) -> (u8, &'static str, Style) {
    match (point.status, point.validation.status) {
        (PointStatus::Failed, _) => (4, "✗", BAD),
        (PointStatus::Partial | PointStatus::NotRun, _) => (3, "…", FAINT),
        (PointStatus::Skipped, _) => (2, "-", FAINT),
        (PointStatus::Ok, Some(ValidationStatus::Passed)) => (0, "✓", GOOD),
        (PointStatus::Ok, _) => (1, "?", DOUBT),
    }
}

fn draw(watch: &Watch, selected: &Point, area: Rect, buffer: &mut Buffer) {
    let area = pane::frame("Operations by datatype", LEGEND, area, buffer);
    let points = points(watch);
    let cells = points.iter().into_grouping_map_by(|point| (point.case.datatype, point.case.op));
    let cells = cells.max_by_key(|_, point| mark(point).0);
    let types =
        points.iter().map(|point| &point.case).unique_by(|case| case.datatype).collect_vec();
    let labels = types.iter().map(|case| case.datatype_name().len()).max().unwrap_or(0);
    let ops = points.iter().map(|point| point.case.op).unique();
    let mut ops =
        ops.map(|op| (op, op.map_or("verdict".into(), |op| op.to_string()))).collect_vec();
    while ops.len() > 1
        && labels + 1 + ops.iter().map(|(_, name)| name.len() + 1).sum::<usize>()
            > area.width.into()
    {
        let at = ops.iter().position(|(op, _)| *op == selected.case.op).unwrap_or(0);
        ops.remove(if at > ops.len() / 2 { 0 } else { ops.len() - 1 });
    }
    let heading = format!(" {:labels$} {}", "", ops.iter().map(|(_, name)| name).join(" "));
    let mut lines = vec![Line::styled(heading, ACCENT)];
    let at = types.iter().position(|case| case.datatype == selected.case.datatype).unwrap_or(0);
    for case in &types[pane::in_sight(0..types.len(), at, usize::from(area.height) - 1)] {
        let mut line = Line::from(format!(" {:labels$}", case.datatype_name()));
        line.extend(ops.iter().map(|(op, name)| {
            let (_, glyph, style) =
                cells.get(&(case.datatype, *op)).map_or((0, " ", FAINT), |it| mark(it));
            let is_selected = (case.datatype, *op) == (selected.case.datatype, selected.case.op);
            let glyph = if is_selected { format!("[{glyph}]") } else { glyph.into() };
            Span::styled(format!(" {glyph:^0$}", name.len()), style)
        }));
        lines.push(line);
    }
    Paragraph::new(lines).render(area, buffer);
}
