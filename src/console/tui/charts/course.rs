//! A point's time over the course of a run: sweep by sweep in a soak, and launch by launch.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::Chart;
use super::plot::{Axis, Plot};
use crate::console::tui::look::{ACCENT, DOUBT};
use crate::console::tui::view::pane;
use crate::console::tui::watch::Watch;
use crate::model::result::Point;
use crate::model::units::{counted, size_text};

pub static SOAK: Chart = Chart::new("soak", |_, point| !point.series.is_empty(), draw_soak);
pub static LAUNCHES: Chart =
    Chart::new("launches", |_, point| point.by_launch.len() > 1, draw_launches);

/// A place on the level axis, nanoseconds, and a mark. Later dots cover earlier ones.
type Dot = (f64, f64, (&'static str, Style));

const USUAL: (&str, Style) = ("●", ACCENT);
const SPECIAL: (&str, Style) = ("+", DOUBT);

fn draw_soak(_: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let moments = point.series.moments();
    let merged = moments.iter().filter(|moment| moment.sweeps > 1);
    let worst = merged.map(|moment| (moment.at_s, moment.worst_ns, SPECIAL)).collect_vec();
    let sweeps = point.series.sweeps();
    let note = if worst.is_empty() { counted(sweeps, "sweep") } else { "+ slowest sweep".into() };
    let dots = worst.into_iter().chain(moments.iter().map(|it| (it.at_s, it.typical_ns, USUAL)));
    let title = format!("{}: typical µs by second", size_text(point.size));
    draw(&dots.collect_vec(), pane::frame(&title, &note, area, buffer), buffer);
}

fn draw_launches(_: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let dots = (1u32..).zip(&point.by_launch).map(|(nth, figure)| {
        (nth.into(), figure.typical_ns, if figure.confirming { SPECIAL } else { USUAL })
    });
    let note =
        if point.by_launch.iter().any(|figure| figure.confirming) { "+ confirming" } else { "" };
    let title = format!("{}: typical µs by launch", size_text(point.size));
    draw(&dots.collect_vec(), pane::frame(&title, note, area, buffer), buffer);
}

fn draw(dots: &[Dot], area: Rect, buffer: &mut Buffer) {
    let plot = Plot::within(area, 0);
    let (level_ticks, upright_ticks) = plot.most_ticks();
    let last = dots.iter().map(|dot| dot.0).fold(1.0, f64::max);
    let level = Axis::from_zero(last, level_ticks.min((last + 1.0) as usize));
    let upright =
        Axis::from_zero(dots.iter().map(|dot| dot.1 / 1e3).fold(0.0, f64::max), upright_ticks + 1);
    plot.draw_axes(&level, &upright, buffer);
    for (place, ns, (mark, style)) in dots {
        let cell = (plot.column(&level, *place), plot.row(&upright, ns / 1e3));
        buffer[cell].set_symbol(mark).set_style(*style);
    }
}
