//! Every sample of the selected point. Counts are logarithmic too, so one slow sample shows.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::Chart;
use super::plot::{Axis, Plot};
use crate::console::tui::look::{ACCENT, DOUBT, STRONG};
use crate::console::tui::text::width;
use crate::console::tui::view::{pane, table};
use crate::console::tui::watch::Watch;
use crate::model::result::{Point, Times};
use crate::model::units::{counted, size_text, three_digits};

pub static CHART: Chart = Chart::new("histogram", |_, _| true, draw);

const EIGHTHS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const NS_PER_US: f64 = 1e3;

fn draw(watch: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let buckets = watch.samples.as_ref().map_or(&[][..], |samples| &samples.buckets);
    let total = buckets.iter().fold(0, |total, (_, count)| count.saturating_add(total));
    let note = if total > 0 { counted(total, "sample") } else { String::new() };
    let area = pane::frame(&format!("{}: count by µs", size_text(point.size)), &note, area, buffer);
    if let Some((why, _)) = table::absence(point, watch.is_running()) {
        return pane::notice(&why, area, buffer);
    }
    let (Some(times), Some((fastest, _)), Some((slowest, _))) =
        (&point.figures.time_ns, buckets.first(), buckets.last())
    else {
        let why = if point.figures.time_ns.is_some() { "no histogram" } else { "no samples yet" };
        return pane::notice(why, area, buffer);
    };

    let plot = Plot::within(area, 1);
    let (level_ticks, upright_ticks) = plot.most_ticks();
    let time_axis = Axis::decimal(fastest / NS_PER_US, slowest / NS_PER_US, level_ticks);
    let column = |ns: f64| plot.column(&time_axis, (ns / NS_PER_US).log2());
    let bars = buckets
        .iter()
        .map(|(ns, count)| (column(*ns), *count as f64))
        .coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) })
        .collect_vec();
    let tallest = bars.iter().map(|(_, count)| *count).fold(10.0, f64::max);
    let count_axis = Axis::decimal(1.0, tallest, upright_ticks);
    plot.draw_axes(&time_axis, &count_axis, buffer);
    let tail = times.p99.map_or(u16::MAX, column);
    for (x, count) in bars {
        let height = count_axis.fraction(count.log2());
        draw_bar(&plot, x, height, if x > tail { DOUBT } else { ACCENT }, buffer);
    }
    draw_markers(times, column, plot.0.bottom(), area, buffer);
}

/// Ticks stand at the middle of their rows, so a single sample is half a row high.
pub fn draw_bar(plot: &Plot, x: u16, height: f64, style: Style, buffer: &mut Buffer) {
    let eighths = 4 + (height * f64::from(plot.0.height - 1) * 8.0).round() as usize;
    for (row, y) in (plot.0.top()..plot.0.bottom()).rev().take(eighths.div_ceil(8)).enumerate() {
        buffer.set_string(x, y, EIGHTHS[(eighths - 8 * row).min(8) - 1], style);
    }
}

/// Markers sit on the axis. Their labels keep the same order, and make way for each other.
fn draw_markers(
    times: &Times,
    column: impl Fn(f64) -> u16,
    axis_row: u16,
    pane: Rect,
    buffer: &mut Buffer,
) {
    let figures =
        [("p50", times.p50), ("p99", times.p99), ("p99.9", times.p999), ("max", times.max)];
    let mut labels = Vec::new();
    let mut free = pane.x + 1;
    for (name, ns) in figures.into_iter().filter_map(|(name, ns)| Some((name, ns?))) {
        buffer.set_string(column(ns), axis_row, "▲", STRONG.not_dim());
        let label = format!("{name} {}", three_digits(ns / NS_PER_US));
        let (start, length) = ((column(ns) - 1).max(free), width(&label) as u16);
        free = start + length + 2;
        labels.push((start, length, label));
    }
    let mut end = pane.right() - 1;
    for (start, length, label) in labels.into_iter().rev() {
        let start = start.min(end.saturating_sub(length));
        if start >= pane.x {
            buffer.set_string(start, pane.bottom() - 1, label, Style::new());
        }
        end = start.saturating_sub(2);
    }
}
