//! Times side by side: of the ranks, and of the parts of an iteration.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::Chart;
use crate::console::tui::look::{ACCENT, DOUBT, FAINT, GOOD};
use crate::console::tui::text::{cell, width};
use crate::console::tui::view::pane;
use crate::console::tui::watch::Watch;
use crate::model::result::{Phase, Point, RankMean};
use crate::model::units::{counted, micros, size_text};

pub static RANKS: Chart =
    Chart::new("ranks", |_, point| point.figures.by_rank.is_some(), draw_ranks);
pub static PHASES: Chart = Chart::new(
    "phases",
    |_, point| point.figures.phases_ns.iter().flatten().any(|(phase, _)| is_part(*phase)),
    draw_phases,
);

/// It reaches from `from_ns` for `ns`.
struct Bar {
    label: String,
    from_ns: f64,
    ns: f64,
    style: Style,
}

fn lines(bars: &[Bar], columns: usize) -> Vec<Line<'static>> {
    let labels = bars.iter().map(|bar| width(&bar.label)).max().unwrap_or(0).min(columns / 2);
    let room = columns - labels - 11;
    let longest = bars.iter().map(|bar| bar.from_ns + bar.ns).fold(0.0, f64::max);
    let cells = |ns: f64| (((ns / longest) * room as f64).round() as usize).min(room);
    let line = |bar: &Bar| {
        let (start, length) = (cells(bar.from_ns), cells(bar.ns));
        let shape =
            if length > 0 { "█".repeat(length.min(room + 1 - start)) } else { "│".into() };
        let figures = format!(" {} {:>7} {:start$}", cell(&bar.label, labels), micros(bar.ns), "");
        Line::from_iter([Span::raw(figures), Span::styled(shape, bar.style)])
    };
    bars.iter().map(line).collect()
}

/// The slowest first. Where not all fit, the fastest is still the last.
fn draw_ranks(watch: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let Some(times) = &point.figures.by_rank else { return };
    let title = format!("{}: mean µs by rank", size_text(point.size));
    let note = format!("rank {} last in {:.0}%", times.most_often_last, times.last_share * 100.0);
    let area = pane::frame(&title, &note, area, buffer);
    let launch = watch.shown().result.launch_of(std::slice::from_ref(point));
    let bar = |mean: &RankMean| {
        let host = launch
            .and_then(|launch| launch.ranks.get(mean.rank as usize))
            .map_or("", |it| &it.host);
        let peer = mean.peer.map(|peer| format!("→{peer}")).unwrap_or_default();
        let style = if mean.rank == times.slowest.rank { DOUBT } else { ACCENT };
        Bar {
            label: format!("rank {}{peer} {host}", mean.rank),
            from_ns: 0.0,
            ns: mean.mean_ns,
            style,
        }
    };
    let mut means =
        times.means.iter().sorted_by(|a, b| b.mean_ns.total_cmp(&a.mean_ns)).collect_vec();
    let rows = usize::from(area.height);
    if means.len() > rows {
        means.drain(rows - 2..means.len() - 1);
    }
    let mut lines = lines(&means.into_iter().map(bar).collect_vec(), area.width.into());
    if times.means.len() > rows {
        // A large collective keeps only some of its ranks' means.
        let all =
            if point.case.benchmark.collective().is_some() { point.case.ranks as usize } else { 0 };
        let hidden = counted((all.max(times.means.len()) - lines.len()) as u64, "more rank");
        lines.insert(rows - 2, Line::styled(format!(" {hidden}"), FAINT));
    }
    Paragraph::new(lines).render(area, buffer);
}

/// The others are measurements of their own.
fn is_part(phase: Phase) -> bool {
    !matches!(phase, Phase::Pure | Phase::KernelLaunch)
}

/// The parts follow each other in time.
fn draw_phases(_: &Watch, point: &Point, area: Rect, buffer: &mut Buffer) {
    let Some(phases) = &point.figures.phases_ns else { return };
    let note = point.figures.overlap.map(|share| format!("overlap {:.0}%", share * 100.0));
    let title = format!("{}: mean µs by phase", size_text(point.size));
    let area = pane::frame(&title, &note.unwrap_or_default(), area, buffer);
    let (mut bars, mut end) = (Vec::new(), 0.0);
    for (phase, &ns) in phases {
        let (label, from_ns, style) = match phase {
            Phase::Pure => ("no compute".into(), 0.0, FAINT),
            _ if !is_part(*phase) => (phase.to_string(), 0.0, FAINT),
            Phase::Compute => (phase.to_string(), end, GOOD),
            _ => (phase.to_string(), end, ACCENT),
        };
        end += if is_part(*phase) { ns } else { 0.0 };
        bars.push(Bar { label, from_ns, ns, style });
    }
    let overall = point.figures.rank_mean_ns.unwrap_or(end);
    bars.push(Bar { label: "overall".into(), from_ns: 0.0, ns: overall, style: Style::new() });
    Paragraph::new(lines(&bars, area.width.into())).render(area, buffer);
}
