//! The cases of the plan, as a list or folded to the selected one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::pane;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, GOOD, STRONG};
use crate::console::tui::run::Tally;
use crate::console::tui::text::{fit_ends, width, wrap};
use crate::console::tui::watch::Watch;

/// The selection's arrow, the mark and a space.
const INDENT: &str = "   ";
/// In a narrower list the names need the room, and only the running case has its count.
const COUNTED_LIST: usize = 34;
const FOLDED_BAR: usize = 16;

pub fn draw_list(watch: &Watch, area: Rect, buffer: &mut Buffer) {
    let (run, selected) = (watch.shown(), watch.case());
    let place = format!("{}/{}", selected + 1, run.cases.len());
    let area = pane::frame("Cases", &place, area, buffer);
    let rows = usize::from(area.height);
    let mut lines = Vec::new();
    let mut selected_line = 0;
    for case in pane::in_sight(0..run.cases.len(), selected, rows) {
        if case == selected {
            selected_line = lines.len();
        }
        lines.extend(entry(watch, case, case == selected, usize::from(area.width) - 1));
    }
    let sight = pane::in_sight(0..lines.len(), selected_line + 1, rows);
    Paragraph::new(lines[sight].to_vec()).render(area, buffer);
}

/// A long name is wrapped, not cut, since its end is what tells it from its neighbours.
fn entry(watch: &Watch, case: usize, selected: bool, columns: usize) -> Vec<Line<'static>> {
    let run = watch.shown();
    let tally = &run.cases[case].tally;
    let count = format!(" {}", count(tally));
    let below = columns - INDENT.len();
    let beside = if columns >= COUNTED_LIST { count.as_str() } else { "" };
    let room = below - beside.len();
    let style = if selected { STRONG } else { Style::new() };
    let name = wrap(&run.cases[case].name, room);
    let gap = " ".repeat(room.saturating_sub(width(&name[0])));
    let mut lines = vec![Line::from_iter([
        Span::styled(if selected { ">" } else { " " }, ACCENT.bold()),
        mark(watch, case),
        Span::styled(format!(" {}{gap}{beside}", name[0]), style),
    ])];
    let rest = wrap(&name[1..].join(" "), below - 1);
    lines.extend(rest.iter().map(|part| Line::styled(format!("{INDENT} {part}"), style)));
    if run.running_case == Some(case) {
        let [full, empty] = bar(tally, below - count.len());
        let count = if beside.is_empty() { count } else { String::new() };
        lines.push(Line::from_iter([INDENT.into(), full, empty, count.into()]));
    }
    lines
}

pub fn draw_folded(watch: &Watch, area: Rect, buffer: &mut Buffer) {
    let (run, case) = (watch.shown(), watch.case());
    let tally = &run.cases[case].tally;
    let mut right = Line::from_iter(bar(tally, FOLDED_BAR));
    right.push_span(format!(" {}", count(tally)));
    let place = Span::raw(format!("← case {}/{} →  ", case + 1, run.cases.len()));
    let room = usize::from(area.width).saturating_sub(place.width() + right.width() + 5);
    let name = fit_ends(&format!(" {}", run.cases[case].name), room);
    let left = Line::from_iter([place, mark(watch, case), Span::styled(name, STRONG)]);
    pane::ends(left, right, area, buffer);
}

fn mark(watch: &Watch, case: usize) -> Span<'static> {
    let run = watch.shown();
    let tally = &run.cases[case].tally;
    match () {
        _ if tally.failed > 0 => Span::styled("✗", BAD),
        _ if watch.skipping.contains(&case) && tally.ok < tally.total() => Span::styled("-", FAINT),
        _ if run.running_case == Some(case) => Span::styled("▸", ACCENT),
        _ if tally.skipped == tally.total() => Span::styled("-", FAINT),
        _ if tally.done() == tally.total() => Span::styled("✓", GOOD),
        _ if tally.measured() > 0 => Span::styled("~", DOUBT),
        _ => Span::raw(" "),
    }
}

fn count(tally: &Tally) -> String {
    match tally.skipped == tally.total() {
        true => "skip".into(),
        false => format!("{}/{}", tally.done(), tally.total()),
    }
}

/// A partial point counts half, or the bar would stand still until the last round.
fn bar(tally: &Tally, columns: usize) -> [Span<'static>; 2] {
    pane::progress_bar(2 * tally.done() + tally.partial, 2 * tally.total(), columns, ACCENT)
}
