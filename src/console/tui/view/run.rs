//! The layout of one run.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size};
use ratatui::widgets::{Paragraph, Widget};

use super::{JOINED, cases, failure, holds, log, pane, placement, stall, table};
use crate::console::tui::charts;
use crate::console::tui::state::State;
use crate::console::tui::watch::Watch;
use crate::model::result::Point;

/// From here on there is room for the case list and several charts.
const ROOMY: Size = Size::new(100, 27);
const CHART_WIDTH: u16 = 50;
/// Holds every column of a rate benchmark, and with the second a baseline's too.
const TABLE_WIDTH: u16 = 72;
const CHANGE_WIDTH: u16 = 14;
const LIST_WIDTHS: [u16; 2] = [29, 42];
const TALLEST_CHART: u16 = 22;
const SHORTEST_TABLE: u16 = 6;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let Some(watch) = state.watch() else {
        let inside = pane::frame("No run yet", "", area, buffer);
        return pane::notice(
            "Start one on screen 1, or open a saved one on screen 5.",
            inside,
            buffer,
        );
    };
    match watch.point() {
        Some(point) => draw_panes(state, watch, point, area, buffer),
        None => {
            let why = match watch.live.result.links {
                Some(_) => "This is a link map: see screen 4.",
                None => "This result has no points.",
            };
            pane::notice(why, pane::frame("Run", "", area, buffer), buffer)
        }
    }
    if let Some(failure) = watch.open_failure() {
        failure::draw(watch, failure, area, buffer);
    } else if let Some(waiting) = &watch.waiting {
        stall::draw(waiting, area, buffer);
    }
}

fn draw_panes(state: &State, watch: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let roomy = holds(area, ROOMY) && !watch.zoomed;
    let placement = placement::lines(watch, area.width);
    let [head, folded, panes] =
        Layout::vertical([Length(placement.len() as u16), Length(u16::from(!roomy)), Fill(1)])
            .areas(area);
    Paragraph::new(placement).render(head, buffer);
    if !roomy {
        cases::draw_folded(watch, folded, buffer);
    }
    let charts =
        charts::shown(watch, point, if roomy { (area.width / CHART_WIDTH).into() } else { 1 });
    let wanted = charts.iter().map(|chart| (chart.rows)(watch)).max().unwrap_or(0);
    let height = (panes.height / 2 + 1)
        .min(TALLEST_CHART)
        .max(wanted)
        .min(panes.height - SHORTEST_TABLE + 1);
    let [upper, mut lower] =
        Layout::vertical([Fill(1), Length(height)]).spacing(JOINED).areas(panes);
    if watch.zoomed {
        lower = panes;
    } else if roomy {
        let table_width =
            TABLE_WIDTH + CHANGE_WIDTH * u16::from(watch.against_baseline().is_some());
        let list_width = (area.width + 1 - table_width).clamp(LIST_WIDTHS[0], LIST_WIDTHS[1]);
        let [list, table] =
            Layout::horizontal([Length(list_width), Fill(1)]).spacing(JOINED).areas(upper);
        cases::draw_list(watch, list, buffer);
        table::draw(watch, point, state.look, table, buffer);
    } else {
        table::draw(watch, point, state.look, upper, buffer);
    }
    if let Some(scroll) = watch.log_scroll {
        return log::draw(watch, scroll, lower, buffer);
    }
    let places = Layout::horizontal(vec![Fill(1); charts.len()]).spacing(JOINED).split(lower);
    for (chart, place) in charts.iter().zip(places.iter()) {
        (chart.draw)(watch, point, *place, buffer);
    }
}
