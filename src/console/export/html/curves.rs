//! Figures by message size, for the cases of one benchmark together.

use itertools::Itertools;
use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Chart, LARGE};
use crate::console::export::findings::{Findings, Judged, Tone, case_of};
use crate::console::export::one_line;
use crate::model::catalogue::Headline;
use crate::model::result::{Point, PointStatus};
use crate::model::units::{percent_text, size_text, three_digits};

/// The stylesheet has a colour for each.
pub const MOST_CURVES: usize = 6;
/// Beyond these, in a curve and in the report, only the points that fail get a dot.
const MOST_DOTS: [usize; 2] = [64, 2000];

#[derive(Clone, Copy)]
struct Figure {
    value: f64,
    ci95: Option<[f64; 2]>,
}

impl Figure {
    fn times(self, factor: f64) -> Figure {
        Figure { value: self.value * factor, ci95: self.ci95.map(|it| it.map(|end| end * factor)) }
    }

    fn ends(self) -> [f64; 2] {
        self.ci95.unwrap_or([self.value; 2])
    }
}

struct Curve<'a> {
    name: String,
    colour: usize,
    is_baseline: bool,
    /// By size. A point with no figure breaks the line.
    spots: Vec<(&'a Judged<'a>, Option<Figure>)>,
}

fn finished(point: &Point) -> Option<&Point> {
    (point.status == PointStatus::Ok).then_some(point)
}

fn time(point: &Point) -> Option<Figure> {
    let times = finished(point)?.figures.time_ns.as_ref().filter(|times| times.typical > 0.0)?;
    Some(Figure { value: times.typical, ci95: times.ci95 }.times(1e-3))
}

fn rate(point: &Point) -> Option<Figure> {
    let figures = &finished(point)?.figures;
    Some(Figure { value: figures.bytes_per_s?, ci95: figures.bytes_per_s_ci95 }.times(1e-6))
}

fn change(judged: &Judged) -> Option<Figure> {
    let time = judged.change?.time;
    Some(Figure { value: time.change?, ci95: time.ci95 }.times(100.0))
}

fn curves<'a>(
    cases: &[&'a [Judged<'a>]],
    is_baseline: bool,
    figure: impl Fn(&Judged) -> Option<Figure>,
) -> Vec<Curve<'a>> {
    let curve = |(colour, points): (usize, &&'a [Judged<'a>])| {
        let by_size = points.iter().sorted_by_key(|judged| judged.point.size);
        let spots = by_size.map(|judged| (judged, figure(judged))).collect();
        Curve { name: name(points), colour, is_baseline, spots }
    };
    let curves = cases.iter().enumerate().map(curve);
    curves.filter(|curve| !is_baseline || curve.figures().next().is_some()).collect()
}

fn name(points: &[Judged]) -> String {
    let case = case_of(points);
    one_line(&[case.path()].into_iter().chain(case.details()).join(", "))
}

impl Curve<'_> {
    fn figures(&self) -> impl Iterator<Item = Figure> + Clone {
        self.spots.iter().filter_map(|spot| spot.1)
    }

    fn draw(&self, chart: &Chart, unit: &str, has_dots: bool) -> Markup {
        let (mut line, mut band) = (String::new(), String::new());
        for run in self.spots.split(|spot| spot.1.is_none()) {
            let run =
                run.iter().filter_map(|(judged, it)| Some((judged.point.size as f64, (*it)?)));
            line += &chart.through(run.clone().map(|(size, figure)| (size, figure.value)));
            let edge = |end: usize| run.clone().map(move |(size, it)| (size, it.ends()[end]));
            if run.clone().any(|(_, figure)| figure.ci95.is_some()) {
                band += &chart.through(edge(0).chain(edge(1).rev()));
            }
        }
        let has_dots = has_dots && self.spots.len() <= MOST_DOTS[0] || self.spots.len() == 1;
        let fails = |judged: &Judged| !self.is_baseline && judged.outcome.tone() == Tone::Bad;
        let label = |judged: &Judged, figure: Option<Figure>| {
            let figure = figure.map(|figure| {
                let ends =
                    figure.ci95.map(|ends| format!(" ({})", ends.map(three_digits).join(" to ")));
                format!("{} {unit}{}", three_digits(figure.value), ends.unwrap_or_default())
            });
            let word = if self.is_baseline { "baseline".into() } else { judged.outcome.word() };
            let size = size_text(judged.point.size);
            format!("{} at {size}: {}", self.name, figure.into_iter().chain([word]).join(", "))
        };
        html! {
            g.{ "c" (self.colour) }.base[self.is_baseline] {
                path.band d=(band) {}
                path.line d=(line) {}
                @for (judged, figure) in self.spots.iter().filter(|it| has_dots || fails(it.0)) {
                    @let x = chart.x(judged.point.size as f64);
                    @if let Some(at) = figure {
                        circle.fails[fails(judged)] cx=(x) cy=(chart.y(at.value)) r="2.4" {
                            title { (label(judged, *figure)) }
                        }
                    } @else if fails(judged) {
                        path.cross d={ "M" (x - 3.0) " " (chart.bottom() - 8.0) "l6 6m0-6l-6 6" } {
                            title { (label(judged, None)) }
                        }
                    }
                }
            }
        }
    }
}

/// `margin` shades the band around zero within which a change counts as none.
fn chart(
    findings: &Findings,
    (title, unit): (&str, &str),
    curves: &[Curve],
    margin: Option<f64>,
) -> Option<Markup> {
    let figures = curves.iter().flat_map(Curve::figures);
    figures.clone().next()?;
    let title = format!("{title}, {unit}");
    // The interval of a few launches can be far wider than the curve is tall.
    let reach = |figure: Figure| {
        let most = if margin.is_some() { figure.value.abs() + 50.0 } else { figure.value / 2.0 };
        figure.ends().map(|end| end.max(figure.value - most).min(figure.value + most))
    };
    let values = figures.flat_map(reach);
    let y = match margin {
        Some(margin) => Axis::linear(&title, values.chain([-margin, margin]))?,
        None => Axis::fitting(&title, values)?,
    };
    let sizes = curves.iter().flat_map(|curve| &curve.spots).map(|spot| spot.0.point.size);
    let chart = Chart { size: LARGE, x: Axis::of_sizes(sizes)?, y };
    let shapes = html! {
        @if let Some(margin) = margin {
            @let (left, right) = (chart.left(), chart.right());
            path.margin d={ "M" (left) " " (chart.y(margin)) "H" (right) "V" (chart.y(-margin)) "H" (left) } {}
        }
        @for curve in curves { (curve.draw(&chart, unit, findings.points.len() <= MOST_DOTS[1])) }
    };
    Some(chart.draw(&format!("{title}, by message size"), shapes))
}

/// The charts of up to [`MOST_CURVES`] cases of one benchmark.
pub fn figure(findings: &Findings, cases: &[&[Judged]]) -> Markup {
    let benchmark = cases[0][0].point.case.benchmark;
    let before = |judged: &Judged| findings.baseline?.points.get(judged.change?.base_point);
    // A gate keeps only the baseline's typical times.
    let kept_time =
        |judged: &Judged| Some(Figure { value: judged.change?.time.base_ns? / 1e3, ci95: None });
    let mut times = curves(cases, true, |it| before(it).map_or_else(|| kept_time(it), time));
    let has_baseline = !times.is_empty();
    times.extend(curves(cases, false, |judged| time(judged.point)));
    let mut rates = curves(cases, true, |judged| rate(before(judged)?));
    rates.extend(curves(cases, false, |judged| rate(judged.point)));

    let mut charts = vec![
        chart(findings, (benchmark.sample_meaning(), "µs"), &times, None),
        chart(findings, ("bandwidth", "MB/s"), &rates, None),
    ];
    if benchmark.headline() == Headline::Rate {
        charts.reverse();
    }
    charts.extend(findings.comparison.map(|comparison| {
        let title = format!("change of time (margin {})", percent_text(comparison.margin));
        let margin = Some(comparison.margin * 100.0);
        chart(findings, (&title, "%"), &curves(cases, false, change), margin)
    }));
    html! {
        @if charts.iter().any(Option::is_some) {
            figure {
                .charts { @for chart in charts.iter().flatten() { (chart) } }
                figcaption.legend {
                    @for (colour, points) in cases.iter().enumerate() {
                        span.{ "c" (colour) } { (name(points)) }
                    }
                    @if has_baseline { span.base { "baseline" } }
                }
            }
        }
    }
}
