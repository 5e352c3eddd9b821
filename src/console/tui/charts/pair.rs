//! The latency samples of one pair of a link map.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::histogram::draw_bar;
use super::plot::{Axis, Plot};
use crate::console::tui::look::ACCENT;
use crate::console::tui::view::pane;
use crate::model::links::{Edge, LinkMap};
use crate::model::units::{counted, micros, size_text};

pub fn draw(map: &LinkMap, edge: Edge, area: Rect, buffer: &mut Buffer) {
    let sketch = map.pairs.get(edge).and_then(|pair| pair.histogram);
    let name = map.pairs.name(edge).replace("->", "→");
    let title = format!("{name}, {}: count by µs", size_text(map.latency.size));
    let note = sketch.map(|sketch| {
        let [min, max] = [sketch.min_ns, sketch.max_ns].map(|ns| micros(ns.into()));
        format!("{}, {min} to {max}", counted(sketch.samples(), "sample"))
    });
    let area = pane::frame(&title, &note.unwrap_or_default(), area, buffer);
    let Some(sketch) = sketch else { return pane::notice("no samples", area, buffer) };

    let plot = Plot::within(area, 0);
    let (level_ticks, upright_ticks) = plot.most_ticks();
    let [least, most] = [sketch.min_ns, sketch.max_ns].map(|ns| f64::from(ns) / 1e3);
    let tallest = sketch.bins().map(|(_, count)| f64::from(count)).fold(10.0, f64::max);
    let (times, counts) =
        (Axis::decimal(least, most, level_ticks), Axis::decimal(1.0, tallest, upright_ticks));
    plot.draw_axes(&times, &counts, buffer);
    let mut bins = Vec::from_iter(sketch.bins().filter(|(_, count)| *count > 0));
    // Where bins share a column, the tallest is drawn last.
    bins.sort_by_key(|(_, count)| *count);
    for (bounds, count) in bins {
        let [first, last] = bounds.map(|ns| plot.column(&times, (ns / 1e3).log2()));
        for x in first..last.max(first + 1) {
            draw_bar(&plot, x, counts.fraction(f64::from(count).log2()), ACCENT, buffer);
        }
    }
}
