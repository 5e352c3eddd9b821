//! The oldest failure that has not been dismissed.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::pane;
use crate::console::tui::look::{BAD, STRONG};
use crate::console::tui::state::State;
use crate::console::tui::text::{width, wrap};
use crate::model::result::Failure;

pub fn draw(state: &State, failure: &Failure, area: Rect, buffer: &mut Buffer) {
    let columns = pane::popup_columns(area);
    let lines = |text: &str| wrap(text, columns).into_iter().map(Line::from);
    let mut heading = match state.live.result.failures.len() {
        1 => "FAILED".to_string(),
        count => format!("FAILED ({} of {count})", state.failures_dismissed + 1),
    };
    let mut body = Vec::new();
    if heading.len() + width(&failure.title) + 4 <= columns {
        heading += &format!(": {}", failure.title);
    } else {
        body.extend(lines(&failure.title).map(|line| line.style(STRONG)));
    }
    body.extend(failure.detail.split_inclusive('\n').skip(state.failure_scroll).flat_map(lines));
    let mut footer = Vec::new();
    if let Some(repeat) = &failure.repeat {
        footer.push(Line::default());
        footer.extend(lines(&format!("$ {repeat}")).map(|line| line.style(STRONG)));
    }
    pane::popup(&heading, BAD, body, footer, area, buffer);
}
