//! The figures of the selected case, a row for each size.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::compare::style_of;
use super::pane;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, GOOD, Look, STRONG};
use crate::console::tui::text::{fit, width};
use crate::console::tui::watch::Watch;
use crate::model::catalogue::{Form, Headline};
use crate::model::result::{Point, PointStatus, ValidationStatus, reach};
use crate::model::units::{size_text, three_digits};

/// The selection's arrow and the mark of a partial point.
const GUTTER: usize = 2;
const WIDEST_GAP: usize = 4;
/// What the top border needs beside the title to explain both marks.
const LEGEND_ROOM: usize = 27;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Size,
    Operation,
    Bandwidth,
    MessageRate,
    Typical,
    Interval,
    P50,
    P99,
    P999,
    Max,
    RankMean,
    Bus,
    Overlap,
    Change,
    Valid,
}

use Column::*;

const FOR_TIME: &[Column] = &[Size, Typical, Interval, P50, P99, P999, Max, Valid];
const FOR_RATE: &[Column] =
    &[Size, Bandwidth, Interval, MessageRate, Typical, P50, P99, P999, Max, Valid];
const FOR_COLLECTIVE: &[Column] =
    &[Size, Typical, Interval, RankMean, P50, P99, P999, Max, Bus, Valid];
const FOR_OVERLAP: &[Column] = &[Size, Typical, Interval, RankMean, P99, Max, Overlap, Valid];
const FOR_GRID: &[Column] = &[Operation, Typical, Interval, P99, Max, Valid];
/// These give way in turn where room is short. A chart or the explanation shows them too.
const SPARE: [Column; 6] = [P50, P999, Max, P99, MessageRate, Bus];

impl Column {
    fn heading(self, look: Look) -> String {
        match self {
            Size => "size",
            Bandwidth => "MB/s",
            MessageRate => "kmsg/s",
            Typical => "typical",
            Interval => return format!("{}CI ", look.plus_minus()),
            P50 => "p50",
            P99 => "p99",
            P999 => "p99.9",
            Max => "max",
            Operation => "operation",
            RankMean => "OSU mean",
            Bus => "bus MB/s",
            Overlap => "overlap",
            Change => "change       ",
            Valid => "valid",
        }
        .into()
    }

    /// Enough for the usual figures, so that columns stay put as rows fill.
    fn least_width(self) -> usize {
        match self {
            Change => 14,
            Operation => 9,
            RankMean | Bus => 8,
            Size | Typical | Interval | Overlap => 7,
            Bandwidth | MessageRate => 6,
            P50 | P99 | P999 | Max | Valid => 5,
        }
    }

    fn cell(self, watch: &Watch, at: usize, look: Look) -> Span<'static> {
        let point = &watch.shown().result.points[at];
        let figures = &point.figures;
        let times = figures.time_ns.as_ref();
        let (value, scale) = match self {
            Size => return size_text(point.size).into(),
            Operation => {
                let op = point.case.op.map(|op| format!("{op} ")).unwrap_or_default();
                return (op + &point.case.datatype_name()).into();
            }
            Change => return change(watch, at, look),
            Overlap => match figures.overlap {
                Some(share) => return format!("{:.0}%", share * 100.0).into(),
                None => (None, 1.0),
            },
            RankMean => (figures.rank_mean_ns, 1e3),
            Bus => (figures.busbw, 1e6),
            Interval => return interval(point, look),
            Valid => return validity(point, look),
            Bandwidth => (figures.bytes_per_s, 1e6),
            MessageRate => (figures.messages_per_s, 1e3),
            Typical => (times.map(|times| times.typical), 1e3),
            P50 => (times.and_then(|times| times.p50), 1e3),
            P99 => (times.and_then(|times| times.p99), 1e3),
            P999 => (times.and_then(|times| times.p999), 1e3),
            Max => (times.and_then(|times| times.max), 1e3),
        };
        value.map_or(Span::styled(look.unknown(), FAINT), |v| three_digits(v / scale).into())
    }
}

/// Of the typical time, against the baseline.
fn change(watch: &Watch, at: usize, look: Look) -> Span<'static> {
    match watch.change(at).map(|change| change.time) {
        Some(time) => {
            let figure = time.text().map(|figure| figure + " ").unwrap_or_default();
            Span::styled(format!("{figure}{:<6}", time.verdict.word()), style_of(time.verdict))
        }
        None => Span::styled(format!("{}{:7}", look.unknown(), ""), FAINT),
    }
}

/// Of the headline figure.
fn interval(point: &Point, look: Look) -> Span<'static> {
    let figures = &point.figures;
    let relative = match point.case.benchmark.headline() {
        Headline::Time => figures.time_ns.as_ref().and_then(|times| times.relative_ci()),
        Headline::Rate => {
            figures.bytes_per_s.zip(figures.bytes_per_s_ci95).map(|(a, b)| reach(a, b))
        }
    };
    let (text, style) = match relative.filter(|relative| relative.is_finite()) {
        // So wide an interval is lopsided.
        Some(1.0..) => (">100%".into(), Style::new()),
        Some(relative) => {
            let decimals = usize::from(relative < 0.0995);
            (format!("{}{:.decimals$}%", look.plus_minus(), relative * 100.0), Style::new())
        }
        None => (look.unknown().into(), FAINT),
    };
    match is_unconverged(point) {
        true => Span::styled(text + "*", DOUBT),
        false => Span::styled(text + " ", style),
    }
}

fn is_unconverged(point: &Point) -> bool {
    point.status == PointStatus::Ok && point.figures.converged == Some(false)
}

fn validity(point: &Point, look: Look) -> Span<'static> {
    let style = match point.validation.status {
        Some(ValidationStatus::Passed) => GOOD,
        Some(ValidationStatus::Failed) => BAD,
        _ => FAINT,
    };
    Span::styled(point.validation.word().unwrap_or(look.unknown()), style)
}

/// Why a point has no figures to show, unless it is only waiting its turn.
pub fn absence(point: &Point, running: bool) -> Option<(String, Style)> {
    let (word, style) = match point.status {
        PointStatus::Failed => ("FAILED", BAD),
        PointStatus::Skipped => ("skipped", FAINT),
        PointStatus::NotRun if !running || point.reason.is_some() => ("not run", FAINT),
        _ => return None,
    };
    Some((point.reason.as_ref().map_or(word.into(), |reason| format!("{word}: {reason}")), style))
}

pub fn draw(watch: &Watch, selected: &Point, look: Look, area: Rect, buffer: &mut Buffer) {
    let run = watch.shown();
    let case = &run.cases[watch.case()];
    let sight = pane::in_sight(case.points.clone(), watch.selected, usize::from(area.height) - 3);
    let points = &run.result.points[sight.clone()];
    let benchmark = selected.case.benchmark;
    // Other tools time a collective's mean over ranks.
    let is_rank_mean = run.result.is_imported() && selected.figures.rank_mean_ns.is_some();
    let meaning = if is_rank_mean { "mean over ranks" } else { selected.case.sample_meaning() };
    let mut title = format!("{meaning}, µs");
    let with_case = format!("{} · {title}", case.name);
    if width(&with_case) + LEGEND_ROOM <= area.width.into() {
        title = with_case;
    }
    let area = pane::frame(&title, &legend(points), area, buffer);

    let (columns, lead) = match benchmark.headline() {
        _ if case.is_grid => (FOR_GRID, Typical),
        _ if benchmark.form == Form::NonBlocking => (FOR_OVERLAP, Typical),
        _ if benchmark.collective().is_some() => (FOR_COLLECTIVE, Typical),
        Headline::Time => (FOR_TIME, Typical),
        Headline::Rate => (FOR_RATE, Bandwidth),
    };
    let mut columns = columns.to_vec();
    if watch.against_baseline().is_some() {
        columns.insert(columns.len() - 1, Change);
    }
    let widest = |column: Column| {
        let cells = sight.clone().map(|at| column.cell(watch, at, look).width());
        (column, cells.fold(column.least_width(), usize::max))
    };
    let columns = columns.into_iter().map(widest).collect();
    let columns = lay_out(columns, usize::from(area.width) - GUTTER - 1);
    let headings = columns.iter().map(|(column, to)| pad(column.heading(look).into(), *to));
    let mut lines =
        vec![Line::from_iter([Span::raw("  ")].into_iter().chain(headings)).style(ACCENT)];
    lines.extend(sight.map(|point| row(watch, point, &columns, lead, look)));
    Paragraph::new(lines).render(area, buffer);
}

fn legend(points: &[Point]) -> String {
    let partial = points.iter().any(|point| point.status == PointStatus::Partial);
    let unconverged = points.iter().any(is_unconverged);
    [partial.then_some("~ partial"), unconverged.then_some("* noisy")].iter().flatten().join("  ")
}

/// The columns that fit, each with its width and the gap before it.
fn lay_out(mut columns: Vec<(Column, usize)>, room: usize) -> Vec<(Column, usize)> {
    let gap = |columns: &[(Column, usize)]| {
        room.saturating_sub(columns.iter().map(|(_, width)| width).sum()) / (columns.len() - 1)
    };
    for spare in SPARE {
        if gap(&columns) == 0 {
            columns.retain(|(column, _)| *column != spare);
        }
    }
    let gap = gap(&columns).clamp(1, WIDEST_GAP);
    columns[1..].iter_mut().for_each(|(_, width)| *width += gap);
    columns
}

fn row(
    watch: &Watch,
    at: usize,
    columns: &[(Column, usize)],
    lead: Column,
    look: Look,
) -> Line<'static> {
    let point = &watch.shown().result.points[at];
    let (selected, partial) = (at == watch.selected, point.status == PointStatus::Partial);
    let mut line = Line::from_iter([
        Span::styled(if selected { ">" } else { " " }, ACCENT),
        Span::styled(if partial { "~" } else { " " }, DOUBT),
    ]);
    let cell = |&(column, to): &(Column, usize)| {
        let cell = pad(column.cell(watch, at, look), to);
        if column == lead && point.status == PointStatus::Ok {
            cell.patch_style(STRONG)
        } else {
            cell
        }
    };
    if let Some((why, style)) = absence(point, watch.is_running()) {
        let between: usize = columns[1..columns.len() - 1].iter().map(|(_, width)| width).sum();
        let why = format!("  {}", fit(&why, between - 2));
        let gap = " ".repeat(between.saturating_sub(width(&why)));
        line.extend([cell(&columns[0]), Span::styled(why + &gap, style)]);
        if point.validation.status == Some(ValidationStatus::Failed) {
            line.extend(columns.last().map(cell));
        }
    } else {
        line.extend(columns.iter().map(cell));
    }
    match (selected, partial) {
        (true, _) => line.style(STRONG),
        (false, true) => line.style(FAINT),
        (false, false) => line,
    }
}

fn pad(cell: Span<'static>, to: usize) -> Span<'static> {
    Span::styled(format!("{:>to$}", cell.content), cell.style)
}
