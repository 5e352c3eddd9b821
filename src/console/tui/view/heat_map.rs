//! The pairs as shaded cells. Where they do not fit, cells shrink, and then stand for blocks.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::pane;
use crate::console::links::heat::{LEGEND, Shade};
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, STRONG};
use crate::console::tui::screens::links::Place;
use crate::console::tui::text::{fit, width};
use crate::model::links::LinkMap;
use crate::model::units::{size_text, three_digits};

const WIDEST_LABEL: usize = 12;
/// With the gap before it, which holds the cursor.
const WIDEST_CELL: usize = 7;
const NUMBER_CELL: usize = 6;
/// The end of a name, which a column's label shows at least.
const NAME_END: usize = 4;

fn look_of(shade: Shade) -> (&'static str, Style) {
    match shade {
        Shade::Absent => (" ", FAINT),
        Shade::Waiting => ("·", FAINT),
        Shade::Fine => ("░", FAINT),
        Shade::Slight => ("▒", Style::new()),
        Shade::Slow => ("▓", DOUBT),
        Shade::VerySlow => ("█", BAD),
        Shade::Failed => ("x", BAD),
    }
}

pub fn legend() -> Line<'static> {
    let shades = LEGEND.iter().flat_map(|(shade, words)| {
        let (glyph, style) = look_of(*shade);
        [Span::styled(glyph, style), Span::raw(format!(" {words}  "))]
    });
    Line::from_iter([Span::raw("worse than median:  ")].into_iter().chain(shades))
}

fn end_of(name: &str, columns: usize) -> String {
    let end = name.chars().skip(name.chars().count().saturating_sub(columns));
    fit(&String::from_iter(end), columns)
}

pub fn draw(map: &LinkMap, place: &Place, area: Rect, buffer: &mut Buffer) {
    let Place { heat, metric, selected, .. } = place;
    let hosts = map.pairs.hosts();
    let label = hosts.iter().map(|host| width(host)).max().unwrap_or(0).min(WIDEST_LABEL);
    let (columns, rows) = (usize::from(area.width) - 3 - label, usize::from(area.height) - 3);
    let block = match place.is_zoomed || place.shows_numbers {
        true => 1,
        false => heat.ends.div_ceil(rows.min(columns)),
    };
    place.block.set(block);
    let cells = heat.ends.div_ceil(block);
    let cell = match place.shows_numbers {
        true => (columns / cells).clamp(NUMBER_CELL, WIDEST_CELL),
        false => (columns / cells).clamp(if place.is_zoomed { 2 } else { 1 }, WIDEST_CELL),
    };

    let (scale, unit) = metric.unit(heat.median.unwrap_or(0.0));
    let median = heat
        .median
        .map(|median| format!(": median {} {unit}", three_digits(f64::from(median) / scale)));
    let title =
        format!("{metric}, {}{}", size_text(map.probe(*metric).size), median.unwrap_or_default());
    let area = pane::frame(&title.replace(" us", " µs"), "", area, buffer);
    let note = if block > 1 {
        format!(" worst of {block}×{block} ")
    } else {
        " row sends to column ".into()
    };
    // The histogram has its title on that line.
    if !place.shows_histogram {
        buffer.set_string(area.x + 1, area.bottom(), note, FAINT);
    }

    let in_sight = |host: usize, room| pane::in_sight(0..cells, host / block, room);
    let (senders, receivers) = (in_sight(selected.0, rows), in_sight(selected.1, columns / cell));
    let x_of = |column: usize| area.x + (1 + label + (column - receivers.start) * cell) as u16;
    let stride = (label.min(NAME_END) + 1).div_ceil(cell);
    for column in receivers.clone().step_by(stride).filter(|it| it + stride <= receivers.end) {
        let name = end_of(&hosts[column * block], stride * cell - 1);
        buffer.set_string(x_of(column) + u16::from(cell > 1), area.y, name, Style::new());
    }
    for (y, row) in (area.y + 1..).zip(senders) {
        let is_selected_row = row == selected.0 / block;
        let style = if is_selected_row { STRONG } else { Style::new() };
        buffer.set_string(
            area.x + u16::from(cell > 1),
            y,
            end_of(&hosts[row * block], label),
            style,
        );
        for column in receivers.clone() {
            let Some((edge, shade)) = heat.worst(heat.block(row, block), heat.block(column, block))
            else {
                continue;
            };
            let (glyph, style) = look_of(shade);
            // Narrow cells have no room for a gap.
            let gap = usize::from(cell > 2);
            let figure = map.pairs.get(edge).and_then(|pair| pair.figure(*metric));
            let (text, style) = match figure.filter(|_| place.shows_numbers) {
                Some(figure) => {
                    let number = fit(&three_digits(f64::from(figure) / scale), cell - 1);
                    (format!("{number:>0$}", cell - 1), style.not_dim())
                }
                None if shade == Shade::Waiting => (format!("{glyph:^0$}", cell - gap), style),
                None => (glyph.repeat(cell - gap), style),
            };
            buffer.set_string(x_of(column) + gap as u16, y, text, style);
            if is_selected_row && column == selected.1 / block {
                buffer.set_string(x_of(column), y, ">", ACCENT.bold().not_dim());
            }
        }
    }
}
