//! The charts of a point. To add one, write its file and name it in [`CHARTS`].

mod bars;
mod course;
mod curve;
mod histogram;
mod matrix;
pub mod pair;
mod plot;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::watch::Watch;
use crate::model::result::Point;

/// Of those that apply, the first is shown until the user chooses another.
static CHARTS: &[&Chart] = &[
    &matrix::CHART,
    &course::SOAK,
    &bars::PHASES,
    &histogram::CHART,
    &curve::HEADLINE,
    &bars::RANKS,
    &curve::MESSAGE_RATE,
    &course::LAUNCHES,
];

pub struct Chart {
    pub name: &'static str,
    pub applies: fn(&Watch, &Point) -> bool,
    /// Draws its frame too, in at least 50 by 9 cells.
    pub draw: fn(&Watch, &Point, Rect, &mut Buffer),
    /// The height that it asks for, if that is more than usual. It then has the whole width too.
    pub rows: fn(&Watch) -> u16,
}

impl Chart {
    const fn new(
        name: &'static str,
        applies: fn(&Watch, &Point) -> bool,
        draw: fn(&Watch, &Point, Rect, &mut Buffer),
    ) -> Chart {
        Chart { name, applies, draw, rows: |_| 0 }
    }
}

/// Those that apply, from the chosen one on. The histogram always does.
fn in_turn(watch: &Watch, point: &Point) -> Vec<&'static Chart> {
    let mut charts =
        CHARTS.iter().copied().filter(|chart| (chart.applies)(watch, point)).collect_vec();
    let chosen = charts.iter().position(|chart| Some(chart.name) == watch.chart);
    charts.rotate_left(chosen.unwrap_or(0));
    charts
}

pub fn shown(watch: &Watch, point: &Point, room: usize) -> Vec<&'static Chart> {
    let charts = in_turn(watch, point).into_iter();
    let is_large = |chart: &&Chart| (chart.rows)(watch) > 0;
    match charts.clone().next().filter(is_large) {
        Some(large) => vec![large],
        None => charts.filter(|chart| !is_large(chart)).take(room).collect(),
    }
}

pub fn next(watch: &Watch) -> Option<&'static str> {
    Some(in_turn(watch, watch.point()?).iter().cycle().nth(1)?.name)
}
