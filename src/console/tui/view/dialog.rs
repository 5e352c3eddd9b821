//! Draws the open dialog.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::pane;
use crate::console::tui::dialog::Dialog;
use crate::console::tui::look::{ACCENT, STRONG};
use crate::console::tui::state::State;
use crate::console::tui::text::{fit, width, wrap};

const SEARCH_WIDTH: u16 = 40;

pub fn draw(state: &State, area: Rect, status: Rect, buffer: &mut Buffer) {
    let columns = pane::popup_columns(area);
    match &state.dialog {
        None | Some(Dialog::Quit) => {}
        Some(Dialog::Text { title, style, rows, scroll }) => {
            let widest = rows.iter().map(|(label, _)| width(label)).max().unwrap_or(0);
            let indent = if widest > 0 { widest + 2 } else { 0 };
            let lines = rows[*scroll..].iter().flat_map(|(label, text)| {
                let mut parts = wrap(text, columns.saturating_sub(indent));
                parts.resize(parts.len().max(1), String::new());
                parts.into_iter().enumerate().map(move |(nth, part)| {
                    let label = if nth == 0 { label.as_str() } else { "" };
                    Line::from_iter([
                        Span::styled(format!("{label:<indent$}"), ACCENT.bold()),
                        part.into(),
                    ])
                })
            });
            pane::popup(title, *style, lines.collect(), Vec::new(), area, buffer);
        }
        Some(Dialog::Menu { title, items, selected }) => {
            let lines = items.iter().enumerate().map(|(place, (label, _))| {
                pane::selectable(
                    place == *selected,
                    [Span::raw(format!(" {}", fit(label, columns - 2)))],
                )
            });
            pane::popup(title, ACCENT, lines.collect(), Vec::new(), area, buffer);
        }
        Some(Dialog::Prompt { title, advice, line, .. }) => {
            let advice = wrap(advice, columns).into_iter().map(Line::from);
            let typed = Line::from_iter(pane::typed(line, columns));
            pane::popup(title, ACCENT, advice.collect(), vec![typed], area, buffer);
        }
        Some(Dialog::Search { line, .. }) => {
            let place = Rect { width: SEARCH_WIDTH, ..status };
            Clear.render(place, buffer);
            let typed = pane::typed(line, usize::from(SEARCH_WIDTH) - 4);
            Line::from_iter([Span::styled(" / ", STRONG)].into_iter().chain(typed))
                .render(place, buffer);
        }
    }
}
