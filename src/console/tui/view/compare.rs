//! Each point's change with its interval, and what differs between the two sides.

use std::ops::Range;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::status::Status;
use super::{JOINED, pane};
use crate::console::tui::jobs::comparisons::Compared;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, GOOD, STRONG};
use crate::console::tui::screens::compare::{all, chosen, findings};
use crate::console::tui::state::State;
use crate::console::tui::text::{fit, width, wrap};
use crate::model::case::Case;
use crate::model::comparison::{Change, Comparison, PointChange, Verdict, signed_percent};
use crate::model::units::{counted, megabytes, micros, percent_text, size_text};

/// All but the plot.
const FIGURES_WIDTH: usize = 62;
const WIDEST_PLOT: usize = 61;
const HOW_TO_BEGIN: &str = "Press b to choose a baseline for the run. \
    A run with variants or several backends is also compared with itself, once it has ended.";

pub fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Faster => GOOD,
        Verdict::Same => Style::new(),
        Verdict::Unsure => DOUBT,
        _ => BAD,
    }
}

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let Some((compared, selected)) = chosen(state) else {
        let why = match state.watch() {
            None => {
                "Nothing to compare yet. On screen 5, press b on the earlier result and c on the later one."
            }
            Some(_) if state.is_comparing => "",
            Some(_) => HOW_TO_BEGIN,
        };
        return pane::notice(why, pane::frame("Compare", "", area, buffer), buffer);
    };
    let comparison = match &compared.comparison {
        Ok(comparison) => comparison,
        Err(error) => {
            return pane::notice(error, pane::frame(&compared.title, "", area, buffer), buffer);
        }
    };
    if comparison.links.is_some() {
        return super::links::draw_change(&compared.title, comparison, area, buffer);
    }
    let columns = usize::from(area.width) - 4;
    let mut notes =
        notes(state, compared, selected).iter().flat_map(|note| wrap(note, columns)).collect_vec();
    let cases = compared.points().chunk_by(|a, b| a.case == b.case).take(area.height.into());
    let table_rows: usize = cases.map(|points| points.len() + 1).sum();
    let room =
        usize::from(area.height - 4).saturating_sub(table_rows).max((area.height / 3).into());
    if notes.len() > room {
        let hidden = notes.drain(room - 1..).count();
        notes.push(format!("{}: d", counted(hidden as u64, "more line")));
    }
    let height = notes.len().max(3) as u16 + 2;
    let [upper, lower] = Layout::vertical([Fill(1), Length(height)]).spacing(JOINED).areas(area);
    let note =
        format!("µs · margin {}{}", state.look.plus_minus(), percent_text(comparison.margin));
    let title = fit(&compared.title, columns.saturating_sub(width(&note) + 5));
    let upper = pane::frame(&title, &note, upper, buffer);
    Paragraph::new(table(state, comparison, compared.name, selected, upper)).render(upper, buffer);
    let notes = notes.into_iter().map(|line| Line::from(format!(" {line}")));
    Paragraph::new(notes.collect_vec()).render(pane::frame("Findings", "", lower, buffer), buffer);
}

pub fn status(state: &State) -> Status {
    let Some((compared, _)) = chosen(state) else { return Status::plain(String::new()) };
    let pairs = all(state).len();
    let right = if pairs > 1 {
        format!("pair {} of {pairs}", state.compare.pair % pairs + 1)
    } else {
        String::new()
    };
    let fails = compared.comparison.as_ref().is_ok_and(Comparison::fails);
    let left = match state.watch().is_some_and(|watch| watch.is_running()) {
        true => (format!("so far: {} slower", compared.slower), DOUBT),
        false => (compared.summary.clone(), if fails { BAD } else { Style::new() }),
    };
    Status { left, right: (right, FAINT) }
}

fn notes(state: &State, compared: &Compared, selected: usize) -> Vec<String> {
    let mut notes = findings(state, compared);
    if notes.is_empty() && compared.points().iter().any(|point| point.time.change.is_some()) {
        notes.push("nothing that was recorded differs between the setups".into());
    }
    let Some(point) = compared.points().get(selected) else { return notes };
    let tail =
        point.tail.filter(|tail| tail.verdict == Verdict::Slower).and_then(|tail| tail.text());
    let rate = |ns: Option<f64>| point.rate(ns?).map(megabytes);
    let rates = rate(point.time.base_ns)
        .zip(rate(point.time.new_ns))
        .map(|(base, new)| format!("{base} → {new} MB/s in the typical window"));
    let own = rates
        .into_iter()
        .chain(point.reason.clone())
        .chain(tail.map(|change| format!("its p99 is slower, by {change}")));
    own.map(|note| format!("{}: {note}", size_text(point.size))).chain(notes).collect()
}

fn table(
    state: &State,
    comparison: &Comparison,
    name: fn(&Case) -> String,
    selected: usize,
    area: Rect,
) -> Vec<Line<'static>> {
    let (points, rows) = (&comparison.points, usize::from(area.height) - 1);
    let starts_case = |at: usize, sight: &Range<usize>| {
        at == sight.start || points[at].case != points[at - 1].case
    };
    let mut sight = pane::in_sight(0..points.len(), selected, rows);
    // Each case's heading takes a row too.
    while sight.len() + sight.clone().filter(|at| starts_case(*at, &sight)).count() > rows {
        match selected - sight.start >= sight.end - selected {
            true => sight.start += 1,
            false => sight.end -= 1,
        }
    }
    let columns = (usize::from(area.width) - FIGURES_WIDTH).min(WIDEST_PLOT);
    let plot = Forest::of(&points[sight.clone()], comparison.margin, columns);
    let figures = |[size, base, new, change, interval]: [String; 5]| {
        format!("{size:>8} {base:>6} {new:>6} {change:>7} {interval:>16} ")
    };
    let titles = figures(["size", "base", "new", "change", "95% interval"].map(String::from));
    let mut lines = vec![Line::styled(format!(" {titles}{} verdict", plot.heading()), ACCENT)];
    let is_running = state.watch().is_some_and(|watch| watch.is_running());
    for at in sight.clone() {
        let PointChange { case, size, time, .. } = &points[at];
        if starts_case(at, &sight) {
            let [base, new] = time.launches;
            let launches =
                if base > 0 { format!(" · launches {base} → {new}") } else { String::new() };
            let text = format!(" {} · {}{launches}", name(case), case.sample_meaning());
            lines.push(Line::styled(fit(&text, area.width.into()), STRONG));
        }
        let cells = [
            Some(size_text(*size)),
            time.base_ns.map(micros),
            time.new_ns.map(micros),
            time.text(),
            time.interval_text(),
        ];
        let cells = cells.map(|cell| cell.unwrap_or(state.look.unknown().into()));
        let (word, style) = match is_running && time.change.is_none() {
            true => (state.look.unknown().into(), FAINT),
            false => (time.verdict.word(), style_of(time.verdict)),
        };
        let verdict = Span::styled(format!("{} {word}", plot.row(time)), style);
        lines.push(pane::selectable(at == selected, [figures(cells).into(), verdict]));
    }
    lines
}

/// Changes on a logarithmic axis, so that half and double are equally far from none.
struct Forest {
    ends: [f64; 2],
    columns: usize,
}

impl Forest {
    fn of(points: &[PointChange], margin: f64, columns: usize) -> Forest {
        let changes =
            points.iter().flat_map(|it| it.time.ci95.into_iter().flatten().chain(it.time.change));
        let changes =
            changes.chain([-margin.min(0.5), margin]).filter(|change| change.ln_1p().is_finite());
        let (low, high) = changes.minmax().into_option().unwrap_or_default();
        Forest { ends: [low, high], columns }
    }

    fn column(&self, change: f64) -> usize {
        let [low, high] = self.ends.map(f64::ln_1p);
        let fraction = ((change.ln_1p() - low) / (high - low)).clamp(0.0, 1.0);
        (fraction * (self.columns - 1) as f64).round() as usize
    }

    fn heading(&self) -> String {
        let [low, high] = self.ends.map(signed_percent);
        let rest = self.columns.saturating_sub(low.len());
        fit(&format!("{low}{high:>rest$}"), self.columns)
    }

    fn row(&self, change: &Change) -> String {
        let mut cells = vec![' '; self.columns];
        cells[self.column(0.0)] = '┊';
        if let Some([low, high]) = change.ci95.map(|ends| ends.map(|end| self.column(end))) {
            cells[low.min(high)..=high].fill('─');
            (cells[low], cells[high]) = ('├', '┤');
        }
        if let Some(change) = change.change {
            cells[self.column(change)] = '●';
        }
        String::from_iter(cells)
    }
}
