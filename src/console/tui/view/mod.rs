//! The frame around every screen. Each panel has a file of its own.

mod cases;
pub mod compare;
mod dialog;
pub mod failure;
mod heat_map;
pub mod history;
mod keys;
pub mod links;
mod log;
pub mod pane;
pub mod picker;
mod placement;
pub mod run;
mod stall;
pub mod status;
pub mod table;
mod title;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size, Spacing};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::state::State;

const SMALLEST: Size = Size::new(80, 24);
/// Panes share their borders.
pub const JOINED: Spacing = Spacing::Overlap(1);

pub fn view(state: &State, frame: &mut Frame) {
    let area = frame.area();
    let buffer = frame.buffer_mut();
    let [title, body, status, keys] =
        Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(area);
    if holds(area, SMALLEST) {
        title::draw(state, title, buffer);
        (state.screen.draw)(state, body, buffer);
        status::draw(state, status, buffer);
        dialog::draw(state, body, status, buffer);
    } else {
        let Size { width, height } = SMALLEST;
        let (has_width, has_height) = (area.width, area.height);
        let need = format!(
            "fabscope needs {width}x{height}, and this terminal is {has_width}x{has_height}."
        );
        Paragraph::new(need).wrap(Wrap { trim: true }).render(area, buffer);
    }
    keys::draw(state, keys, buffer);
    state.look.reduce(buffer);
}

fn holds(area: Rect, size: Size) -> bool {
    area.width >= size.width && area.height >= size.height
}
