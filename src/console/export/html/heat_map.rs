//! The link map: its suspects, and a picture of each metric.

use itertools::iproduct;
use maud::{Markup, html};

use super::super::findings::Findings;
use super::super::links;
use super::{MOST_ROWS_UNFOLDED, table};
use crate::console::links::heat::{Heat, LEGEND, Shade};
use crate::console::links::summary;
use crate::model::links::{LinkMap, Metric};

const MOST_CELLS: usize = 64;
const MOST_LABELS: usize = 16;
const SIDE: f64 = 384.0;
const LABEL_CHARS: usize = 14;
const LABEL_ROOM: f64 = 84.0;

fn picture(map: &LinkMap, metric: Metric) -> Markup {
    let heat = Heat::of(map, metric);
    let width = heat.ends.div_ceil(MOST_CELLS).max(1);
    let cells = heat.ends.div_ceil(width);
    let pitch = (SIDE / cells.max(1) as f64 * 10.0).floor() / 10.0;
    let at = |cell: f64| format!("{:.1}", cell * pitch);
    let label =
        |cell: usize| String::from_iter(map.pairs.hosts()[cell * width].chars().take(LABEL_CHARS));
    let worst = iproduct!(0..cells, 0..cells).filter_map(|(row, column)| {
        let (edge, shade) = heat.worst(heat.block(row, width), heat.block(column, width))?;
        let pair = map.pairs.get(edge).filter(|_| shade != Shade::Absent)?;
        let figure = pair.figure(metric).map_or(pair.status.to_string(), |it| metric.text(it));
        Some((row as f64, column as f64, shade, format!("{}: {figure}", map.pairs.name(edge))))
    });
    let whole = SIDE + LABEL_ROOM;
    html! {
        figure {
            figcaption {
                (summary::probe(map, metric))
                @if let Some(median) = heat.median { ": median " (metric.text(median)) }
                @if width > 1 { "; a cell is the worst of " (width) " × " (width) " pairs" }
            }
            svg.heat viewBox={ (-LABEL_ROOM) " " (-LABEL_ROOM) " " (whole) " " (whole) } role="img"
                aria-label={ "Heat map of " (metric) } {
                @for cell in (0..cells).step_by(cells.div_ceil(MOST_LABELS).max(1)) {
                    @let middle = at(cell as f64 + 0.5);
                    text x="-5" y=(middle) text-anchor="end" { (label(cell)) }
                    text x="5" y=(middle) transform="rotate(-90)" { (label(cell)) }
                }
                @for (row, column, shade, title) in worst {
                    rect.(shade) x=(at(column)) y=(at(row)) width=(pitch) height=(pitch) { title { (title) } }
                }
            }
        }
    }
}

pub fn section(findings: &Findings, map: &LinkMap) -> Markup {
    html! {
        .card.bad[!map.findings.suspects.is_empty()] {
            h3 { (summary::verdict(map)) " " small { (summary::scope(map)) } }
            @for suspect in &map.findings.suspects {
                p.note.bad { b { (summary::name(suspect)) } ": " (summary::charge(suspect)) }
            }
            @if let Some(hosts) = &map.findings.exclude { pre { "--exclude=" (hosts) } }
            @for note in summary::notes(map) { p.note.doubt { (note) } }
        }
        .card {
            .charts { (picture(map, Metric::Bandwidth)) (picture(map, Metric::Latency)) }
            p.legend.shades {
                "A row sends to a column. Worse than the median:"
                @for (shade, words) in LEGEND { span.(shade) { (words) } }
            }
            @for (caption, figures) in links::tables(findings, map) {
                details open[figures.rows.len() <= MOST_ROWS_UNFOLDED] {
                    summary { b { (caption) } }
                    (table("", &figures))
                }
            }
        }
    }
}
