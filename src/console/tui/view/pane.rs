//! The frames and lines that panels have in common.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::symbols::merge::MergeStrategy;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Padding, Paragraph, Widget};

use crate::console::tui::look::{ACCENT, FAINT, STRONG};
use crate::console::tui::text::{cell, fit, width, wrap};
use crate::model::names::printable;
use crate::model::units::counted;

const WIDEST_POPUP: u16 = 100;

/// Draws a border with a title, and `note` at its right if both fit. Returns the inside.
pub fn frame(title: &str, note: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    Block::bordered().border_style(FAINT).merge_borders(MergeStrategy::Exact).render(area, buffer);
    let top = Rect { height: 1, ..area }.inner(Margin::new(2, 0));
    let title = format!(" {} ", fit(title, usize::from(top.width) - 2));
    if !note.is_empty() && width(&title) + width(note) + 3 <= top.width.into() {
        Line::from(format!(" {note} ")).right_aligned().render(top, buffer);
    }
    buffer.set_string(top.x, top.y, title, STRONG.not_dim());
    area.inner(Margin::new(1, 1))
}

/// Says why a pane is empty.
pub fn notice(text: &str, area: Rect, buffer: &mut Buffer) {
    let lines = wrap(text, usize::from(area.width) - 2);
    let middle = area.centered_vertically(Constraint::Length(lines.len() as u16));
    Paragraph::new(Vec::from_iter(lines.into_iter().map(Line::from)))
        .centered()
        .style(FAINT)
        .render(middle, buffer);
}

/// One line with a part at each end.
pub fn ends(left: Line, right: Line, area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    left.render(area, buffer);
    right.right_aligned().render(area, buffer);
}

pub fn progress_bar(done: u64, total: u64, columns: usize, style: Style) -> [Span<'static>; 2] {
    let full = (done * columns as u64 / total.max(1)) as usize;
    [Span::styled("█".repeat(full), style), Span::styled("░".repeat(columns - full), FAINT)]
}

/// The `rows` items of `all` that are in sight, with `selected` near the middle.
pub fn in_sight(all: Range<usize>, selected: usize, rows: usize) -> Range<usize> {
    let first = selected.saturating_sub(rows / 2).min(all.end.saturating_sub(rows)).max(all.start);
    first..all.end.min(first + rows)
}

fn popup_width(area: Rect) -> u16 {
    (area.width - 4).min(WIDEST_POPUP)
}

/// The columns for text in a popup over `area`.
pub fn popup_columns(area: Rect) -> usize {
    usize::from(popup_width(area)) - 4
}

/// Draws a box over the middle of `area`. `body` is cut short before `footer` is.
pub fn popup(
    title: &str,
    style: Style,
    mut body: Vec<Line>,
    footer: Vec<Line<'static>>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let room = usize::from(area.height - 2).saturating_sub(footer.len()).max(2);
    if body.len() > room {
        let hidden = body.drain(room - 1..).count();
        body.push(Line::styled(counted(hidden as u64, "more line"), FAINT));
    }
    body.extend(footer);
    let height = (body.len() + 2).min(area.height.into()) as u16;
    let title = format!(" {} ", fit(title, popup_columns(area) - 2));
    buffer.set_style(area, FAINT.not_bold());
    let area = area.centered(Constraint::Length(popup_width(area)), Constraint::Length(height));
    let block = Block::bordered()
        .border_style(style)
        .title(Line::from_iter([Span::raw("─"), Span::styled(title, STRONG)]))
        .padding(Padding::horizontal(1));
    Clear.render(area.outer(Margin::new(2, 0)), buffer);
    Paragraph::new(body).block(block).render(area, buffer);
}

/// A row of a list, behind the arrow that marks the selection.
pub fn selectable(selected: bool, spans: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    let arrow = Span::styled(if selected { ">" } else { " " }, ACCENT.bold());
    Line::from_iter([arrow].into_iter().chain(spans)).style(if selected {
        STRONG
    } else {
        Style::new()
    })
}

/// A line that is being typed, with its cursor, in exactly `columns`.
pub fn typed(line: &tui_input::Input, columns: usize) -> [Span<'static>; 3] {
    let text = printable(line.value()).replace('\n', " ");
    let mut before: Vec<char> = text.chars().take(line.cursor()).collect();
    before.drain(..before.len().saturating_sub(columns));
    while width(&String::from_iter(&before)) + 2 > columns && !before.is_empty() {
        before.remove(0);
    }
    let (before, mut rest) = (String::from_iter(before), text.chars().skip(line.cursor()));
    let under = rest.next().unwrap_or('_').to_string();
    let after =
        cell(&String::from_iter(rest), columns.saturating_sub(width(&before) + width(&under)));
    [before.into(), Span::styled(under, Style::new().reversed()), after.into()]
}
