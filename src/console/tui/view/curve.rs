//! The headline figure by size, with other cases of the same benchmark beside it.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::pane;
use super::plot::{Axis, Plot};
use crate::console::tui::look::{ACCENT, STRONG};
use crate::console::tui::run::{Run, octave};
use crate::console::tui::state::State;
use crate::console::tui::text::fit;
use crate::model::catalogue::Headline;
use crate::model::result::{Point, PointStatus};
use crate::model::units::size_text;

/// The first is for the selected case.
const MARKS: [(&str, Style); 4] = [
    ("●", ACCENT),
    ("○", Style::new().magenta()),
    ("+", Style::new().green()),
    ("×", Style::new().blue()),
];
/// How many cases around the selected one are searched for figures to overlay.
const NEIGHBOURS: usize = 16;

pub fn draw(state: &State, selected: &Point, area: Rect, buffer: &mut Buffer) {
    let run = state.shown();
    let title = match selected.case.benchmark.headline() {
        Headline::Time => "typical µs by size in bytes",
        Headline::Rate => "MB/s by size in bytes",
    };
    let area = pane::frame(title, "", area, buffer);
    let cases = overlaid(run, state.case());
    let plotted = |case: &usize| run.cases[*case].plotted.iter().map(|at| &run.result.points[*at]);
    let points = || cases.iter().flat_map(plotted).chain([selected]);
    let Some((least, most)) = points().filter_map(figure).minmax().into_option() else {
        return pane::notice("no figures", area, buffer);
    };

    let legend = legend(run, &cases, area.width.into());
    let rows = legend.len() as u16;
    let plot = Plot::within(area, rows);
    Paragraph::new(legend).render(Rect { y: area.bottom() - rows, height: rows, ..area }, buffer);
    let (level_ticks, upright_ticks) = plot.most_ticks();
    let sizes = points().map(|point| point.size).minmax().into_option().unwrap_or_default();
    let size_axis = size_axis(sizes, level_ticks);
    let figure_axis = Axis::decimal(least, most, upright_ticks);
    plot.draw_axes(&size_axis, &figure_axis, buffer);
    let mut put = |point: &Point, (mark, style): (&str, Style)| {
        if let Some(figure) = figure(point) {
            let x = plot.column(&size_axis, octave(point.size));
            buffer[(x, plot.row(&figure_axis, figure.log2()))].set_symbol(mark).set_style(style);
        }
    };
    for (case, mark) in cases.iter().zip(MARKS).rev() {
        plotted(case).for_each(|point| put(point, mark));
    }
    put(selected, ("◆", STRONG.fg(Color::Reset)));
}

/// In the title's unit, if a logarithmic axis can hold it.
fn figure(point: &Point) -> Option<f64> {
    let figure = match point.case.benchmark.headline() {
        Headline::Time => point.figures.time_ns.as_ref()?.typical / 1e3,
        Headline::Rate => point.figures.bytes_per_s? / 1e6,
    };
    (figure.is_finite() && figure > 0.0 && point.status != PointStatus::Failed).then_some(figure)
}

/// The selected case, then the nearest of its benchmark that have figures.
fn overlaid(run: &Run, selected: usize) -> Vec<usize> {
    let family = &run.cases[selected].family;
    let place = family.partition_point(|case| *case < selected);
    let others = family[pane::in_sight(0..family.len(), place, NEIGHBOURS)]
        .iter()
        .filter(|case| **case != selected && run.cases[**case].tally.measured() > 0)
        .sorted_by_key(|case| case.abs_diff(selected))
        .take(MARKS.len() - 1)
        .sorted();
    [selected].into_iter().chain(others.copied()).collect()
}

/// One line if that holds all names, else two.
fn legend(run: &Run, cases: &[usize], columns: usize) -> Vec<Line<'static>> {
    let lines = |per_line: usize, name_columns: usize| {
        let entries = cases.iter().zip(MARKS).map(|(case, (mark, style))| {
            let case = &run.first_point(*case).case;
            let name = [case.path()].into_iter().chain(case.details()).join(", ");
            [Span::styled(format!(" {mark} "), style), Span::raw(fit(&name, name_columns))]
        });
        let lines = entries.chunks(per_line);
        lines.into_iter().map(|line| Line::from_iter(line.flatten()).centered()).collect_vec()
    };
    let whole = lines(MARKS.len(), columns);
    let per_line = cases.len().div_ceil(2);
    if whole[0].width() <= columns { whole } else { lines(per_line, columns / per_line - 3) }
}

fn size_axis((least, most): (u64, u64), most_ticks: usize) -> Axis {
    let powers =
        (0..u64::BITS).map(|power| 1 << power).filter(|size| (least..=most).contains(size));
    let sizes = match powers.clone().count() {
        0 | 1 => vec![least, most],
        count => powers.step_by(count.div_ceil(most_ticks)).collect(),
    };
    let label = |size| size_text(size).replace(" B", "").replace("iB", "").replace(' ', "");
    let ticks = sizes.into_iter().map(|size| (octave(size), label(size))).collect();
    Axis { low: octave(least), high: octave(most), ticks }
}
