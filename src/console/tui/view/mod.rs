//! The screen's layout. Each panel has a file of its own.

mod cases;
mod curve;
mod failure;
mod help;
mod histogram;
mod keys;
mod pane;
mod placement;
mod plot;
mod stall;
mod status;
mod table;
mod title;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size, Spacing};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::state::{Chart, Dialog, State};
use crate::model::result::Point;

const SMALLEST: Size = Size::new(80, 24);
/// From here on there is room for the case list and both charts.
const ROOMY: Size = Size::new(100, 30);
/// Holds every column of a rate benchmark.
const TABLE_WIDTH: u16 = 72;
const WIDEST_LIST: u16 = 42;
const TALLEST_CHART: u16 = 22;
/// Panes share their borders.
const JOINED: Spacing = Spacing::Overlap(1);

pub fn view(state: &State, frame: &mut Frame) {
    let area = frame.area();
    let buffer = frame.buffer_mut();
    let roomy = holds(area, ROOMY);
    let [title, body, status, keys] =
        Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(area);
    if holds(area, SMALLEST) {
        title::draw(state, title, buffer);
        if let Some(point) = state.point() {
            draw_run(state, point, roomy, body, buffer);
        }
        status::draw(state, status, buffer);
        draw_popup(state, body, buffer);
    } else {
        let Size { width, height } = SMALLEST;
        let (has_width, has_height) = (area.width, area.height);
        let need = format!(
            "fabscope needs {width}x{height}, and this terminal is {has_width}x{has_height}."
        );
        Paragraph::new(need).wrap(Wrap { trim: true }).render(area, buffer);
    }
    keys::draw(state, roomy, keys, buffer);
    state.look.reduce(buffer);
}

fn holds(area: Rect, size: Size) -> bool {
    area.width >= size.width && area.height >= size.height
}

fn draw_run(state: &State, point: &Point, roomy: bool, area: Rect, buffer: &mut Buffer) {
    let placement = placement::lines(state, point, area.width);
    let [head, folded, panes] =
        Layout::vertical([Length(placement.len() as u16), Length(u16::from(!roomy)), Fill(1)])
            .areas(area);
    Paragraph::new(placement).render(head, buffer);
    let chart_height = (panes.height / 2 + 1).min(TALLEST_CHART);
    let [upper, lower] =
        Layout::vertical([Fill(1), Length(chart_height)]).spacing(JOINED).areas(panes);
    if roomy {
        let list_width = (area.width - TABLE_WIDTH + 1).min(WIDEST_LIST);
        let [list, table] =
            Layout::horizontal([Length(list_width), Fill(1)]).spacing(JOINED).areas(upper);
        let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(JOINED).areas(lower);
        cases::draw_list(state, list, buffer);
        table::draw(state, point, table, buffer);
        histogram::draw(state, point, left, buffer);
        curve::draw(state, point, right, buffer);
    } else {
        cases::draw_folded(state, folded, buffer);
        table::draw(state, point, upper, buffer);
        match state.chart {
            Chart::Histogram => histogram::draw(state, point, lower, buffer),
            Chart::Curve => curve::draw(state, point, lower, buffer),
        }
    }
}

fn draw_popup(state: &State, area: Rect, buffer: &mut Buffer) {
    if state.dialog == Some(Dialog::Help) {
        help::draw(area, buffer);
    } else if let Some(failure) = state.open_failure() {
        failure::draw(state, failure, area, buffer);
    } else if let Some(waiting) = &state.waiting {
        stall::draw(waiting, area, buffer);
    }
}
