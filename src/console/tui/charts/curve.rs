//! A figure by size, beside the baseline's or those of other cases of the same benchmark.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::Chart;
use super::plot::{Axis, Plot};
use crate::console::tui::look::{ACCENT, DOUBT, STRONG};
use crate::console::tui::run::{Run, octave};
use crate::console::tui::text::fit;
use crate::console::tui::view::pane;
use crate::console::tui::watch::Watch;
use crate::model::catalogue::Headline;
use crate::model::result::{Figures, Point, PointStatus};
use crate::model::units::size_text;

pub static HEADLINE: Chart = Chart::new(
    "curve",
    |watch, _| has_sizes(watch),
    |watch, point, area, buffer| {
        draw(watch, point, if is_rate(point) { RATE } else { TIME }, area, buffer)
    },
);
pub static MESSAGE_RATE: Chart = Chart::new(
    "message rate",
    |watch, point| has_sizes(watch) && is_rate(point),
    |watch, point, area, buffer| draw(watch, point, MESSAGES, area, buffer),
);

/// A unit, and a point's figure in it.
type Measure = (&'static str, fn(&Figures) -> Option<f64>);

const TIME: Measure = ("typical µs", |figures| Some(figures.time_ns.as_ref()?.typical / 1e3));
const RATE: Measure = ("MB/s", |figures| Some(figures.bytes_per_s? / 1e6));
const MESSAGES: Measure = ("messages/s", |figures| figures.messages_per_s);

struct Curve<'a> {
    name: String,
    mark: (&'static str, Style),
    points: Vec<&'a Point>,
}

const BASELINE_MARK: (&str, Style) = ("·", DOUBT);
/// The first is for the selected case.
const MARKS: [(&str, Style); 4] = [
    ("●", ACCENT),
    ("○", Style::new().magenta()),
    ("+", Style::new().green()),
    ("×", Style::new().blue()),
];
/// How many cases around the selected one are searched for figures to overlay.
const NEIGHBOURS: usize = 16;

fn has_sizes(watch: &Watch) -> bool {
    let case = &watch.shown().cases[watch.case()];
    case.points.len() > 1 && !case.is_grid
}

fn is_rate(point: &Point) -> bool {
    point.case.benchmark.headline() == Headline::Rate
}

fn draw(
    watch: &Watch,
    selected: &Point,
    (unit, measure): Measure,
    area: Rect,
    buffer: &mut Buffer,
) {
    let area = pane::frame(&format!("{unit} by size in bytes"), "", area, buffer);
    // A logarithmic axis must be able to hold it.
    let figure = |point: &Point| {
        let is_sound = point.status != PointStatus::Failed;
        measure(&point.figures).filter(|figure| is_sound && figure.is_finite() && *figure > 0.0)
    };
    let curves = curves(watch);
    let points = || curves.iter().flat_map(|curve| &curve.points).copied().chain([selected]);
    let Some((least, most)) = points().filter_map(figure).minmax().into_option() else {
        return pane::notice("no figures", area, buffer);
    };

    let legend = legend(&curves, area.width.into());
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
    for curve in curves.iter().rev() {
        curve.points.iter().for_each(|point| put(point, curve.mark));
    }
    put(selected, ("◆", STRONG.fg(Color::Reset)));
}

/// With a baseline, the question is how this case has changed, so other cases stay out.
fn curves(watch: &Watch) -> Vec<Curve<'_>> {
    let (run, selected) = (watch.shown(), watch.case());
    let of_case = |(case, mark): (usize, _)| {
        let keys = &run.first_point(case).case;
        let name = [keys.path()].into_iter().chain(keys.details()).join(", ");
        let points = run.cases[case].plotted.iter().map(|at| &run.result.points[*at]);
        Curve { name, mark, points: points.collect() }
    };
    let before =
        run.cases[selected].plotted.iter().filter_map(|at| watch.against_baseline()?.base_of(*at));
    match before.collect_vec() {
        points if points.is_empty() => {
            overlaid(run, selected).into_iter().zip(MARKS).map(of_case).collect()
        }
        points => vec![
            of_case((selected, MARKS[0])),
            Curve { name: "baseline".into(), mark: BASELINE_MARK, points },
        ],
    }
}

/// The selected case, then the nearest of its benchmark that have figures.
fn overlaid(run: &Run, selected: usize) -> Vec<usize> {
    let family = &run.cases[selected].family;
    let place = family.partition_point(|case| *case < selected);
    let others = family[pane::in_sight(0..family.len(), place, NEIGHBOURS)]
        .iter()
        .filter(|case| {
            **case != selected
                && !run.cases[**case].is_grid
                && run.cases[**case].tally.measured() > 0
        })
        .sorted_by_key(|case| case.abs_diff(selected))
        .take(MARKS.len() - 1)
        .sorted();
    [selected].into_iter().chain(others.copied()).collect()
}

/// One line if that holds all names, else two.
fn legend(curves: &[Curve], columns: usize) -> Vec<Line<'static>> {
    // Names that start alike are told apart by their ends.
    let shared = |end: &usize| {
        curves.iter().all(|curve| curve.name.get(..*end) == curves[0].name.get(..*end))
    };
    let mut ends = curves[0].name.match_indices(' ').map(|(at, _)| at + 1);
    let start = ends.rfind(shared).filter(|_| curves.len() > 1).unwrap_or(0);
    let lines = |per_line: usize, name_columns: usize| {
        let entries = curves.iter().map(|Curve { name, mark: (mark, style), .. }| {
            [
                Span::styled(format!(" {mark} "), *style),
                Span::raw(fit(&name[start..], name_columns)),
            ]
        });
        let lines = entries.chunks(per_line);
        lines.into_iter().map(|line| Line::from_iter(line.flatten()).centered()).collect_vec()
    };
    let whole = lines(MARKS.len(), columns);
    let per_line = curves.len().div_ceil(2);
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
