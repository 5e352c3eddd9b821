//! What the launchers and ranks have printed, between the run's own news.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget};

use super::pane;
use crate::console::tui::text::wrap;
use crate::console::tui::watch::Watch;
use crate::model::units::counted;

pub fn draw(watch: &Watch, scroll: usize, area: Rect, buffer: &mut Buffer) {
    let log = &watch.shown().log;
    let note = if scroll > 0 {
        format!("{} below", counted(scroll as u64, "line"))
    } else {
        String::new()
    };
    let area = pane::frame("Log", &note, area, buffer);
    if log.is_empty() {
        return pane::notice("nothing was printed", area, buffer);
    }
    let last_first = log.iter().rev().skip(scroll).flat_map(|(text, style)| {
        let parts = wrap(text, usize::from(area.width) - 2).into_iter().rev();
        parts.map(|part| Line::styled(format!(" {part}"), *style))
    });
    let mut lines: Vec<Line> = last_first.take(area.height.into()).collect();
    lines.reverse();
    Paragraph::new(lines).render(area, buffer);
}
