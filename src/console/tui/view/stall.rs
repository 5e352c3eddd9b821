//! Which ranks are where while the run makes no progress.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::pane;
use crate::console::tui::look::{DOUBT, STRONG};
use crate::console::tui::text::wrap;
use crate::model::event::Waiting;

pub fn draw(waiting: &Waiting, area: Rect, buffer: &mut Buffer) {
    let title = format!("STALLED: no progress for {} s", waiting.stalled_for.as_secs());
    let body = wrap(&waiting.detail, pane::popup_columns(area)).into_iter().map(Line::from);
    let left = waiting.gives_up_in.as_secs();
    let outlook = format!("Giving up in {left} s. Finished points are saved.");
    let footer = vec![Line::default(), Line::styled(outlook, STRONG)];
    pane::popup(&title, DOUBT, body.collect(), footer, area, buffer);
}
