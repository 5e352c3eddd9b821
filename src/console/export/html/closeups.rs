//! Small charts of single points: every sample, and the course of a long run.

use std::collections::HashMap;
use std::fmt::Write;

use itertools::Itertools;
use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Chart, SMALL};
use crate::console::export::findings::{Judged, Tone};
use crate::model::result::Point;
use crate::model::units::{micros, size_text};
use crate::stats::histogram::TimeHistogram;

/// Of each kind in a report. They are most of its bytes and of the time it takes.
const MOST_CHARTS: usize = 300;
const CHARTS_PER_THREAD: usize = 64;
const BAR_WIDTH: f32 = 3.0;

pub struct Kind {
    caption: &'static str,
    has: fn(&Point) -> bool,
    draw: fn(&Point) -> Option<Markup>,
}

pub const KINDS: [Kind; 2] = [
    Kind {
        caption: "Every sample. Both axes are logarithmic, and samples past p99 are amber",
        has: |point| point.figures.histogram.is_some(),
        draw: histogram,
    },
    Kind {
        caption: "Typical time over the run. The band reaches the slowest sweep",
        has: |point| point.series.moments().len() > 1,
        draw: course,
    },
];

/// The charts of one kind.
pub struct Drawn<'a> {
    kind: &'a Kind,
    charts: HashMap<(usize, u64), Markup>,
}

impl Kind {
    /// Those that fail, then others at even steps.
    fn choose<'a>(&self, all: &[Judged<'a>]) -> Vec<&'a Point> {
        let (failing, others): (Vec<_>, Vec<_>) = (all.iter().filter(|it| (self.has)(it.point)))
            .partition(|judged| judged.outcome.tone() == Tone::Bad);
        let most_failing = MOST_CHARTS - others.len().min(MOST_CHARTS / 2);
        let room = MOST_CHARTS - failing.len().min(most_failing);
        let spread = |(all, most): (Vec<&Judged<'a>>, usize)| {
            let step = all.len().div_ceil(most.max(1)).max(1);
            all.into_iter().step_by(step).map(|judged| judged.point).collect_vec()
        };
        [(failing, most_failing), (others, room)].map(spread).concat()
    }

    pub fn draw_all(&self, all: &[Judged]) -> Drawn<'_> {
        let chosen = self.choose(all);
        let draw = |points: &[&Point]| {
            points.iter().filter_map(|it| Some((identity(it), (self.draw)(it)?))).collect_vec()
        };
        let charts = std::thread::scope(|scope| {
            let shares = chosen.chunks(CHARTS_PER_THREAD);
            let threads = shares.map(|points| scope.spawn(move || draw(points))).collect_vec();
            threads.into_iter().flat_map(|it| it.join().expect("drawing does not panic")).collect()
        });
        Drawn { kind: self, charts }
    }
}

impl Drawn<'_> {
    pub fn figure(&self, block: &[Judged]) -> Markup {
        let all = block.iter().map(|judged| judged.point).filter(|point| (self.kind.has)(point));
        let charts = all.clone().filter_map(|it| self.charts.get(&identity(it))).collect_vec();
        let count = all.count();
        html! {
            @if !charts.is_empty() {
                figure {
                    figcaption {
                        (self.kind.caption)
                        @if charts.len() < count { " (" (charts.len()) " of " (count) " points)" }
                    }
                    .closeups { @for chart in charts { (chart) } }
                }
            }
        }
    }
}

fn identity(point: &Point) -> (usize, u64) {
    (point.case_index, point.size)
}

fn name(point: &Point) -> String {
    let Point { case, size, .. } = point;
    let words = case.op.map(|op| format!("{op} {}", case.datatype_name()));
    words.into_iter().chain([size_text(*size)]).join(", ")
}

fn histogram(point: &Point) -> Option<Markup> {
    let samples = TimeHistogram::decode(point.figures.histogram.as_ref()?).ok()?;
    let buckets = samples.buckets().map(|(ns, count)| (ns / 1e3, count as f64)).collect_vec();
    let x = Axis::logarithmic("µs", buckets.iter().map(|bucket| bucket.0))?;
    let mut chart = Chart { size: SMALL, x, y: Axis::linear("", [0.0].into_iter())? };
    let bars = (buckets.iter())
        .map(|(time, count)| ((chart.x(*time) / BAR_WIDTH).round() * BAR_WIDTH, *count))
        .coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) })
        .collect_vec();
    let times = point.figures.time_ns.as_ref()?;
    let marks = [("p50", times.p50), ("p99", times.p99)].into_iter();
    let marks = marks.filter_map(|(name, ns)| Some(format!("{name} {}", micros(ns?))));
    let title = [name(point)].into_iter().chain(marks).join(" · ");
    // From below 1, so that a single sample shows.
    chart.y = Axis::logarithmic(&title, bars.iter().map(|bar| bar.1).chain([0.65, 100.0]))?;
    let tail = times.p99.map_or(f32::MAX, |ns| chart.x(ns / 1e3) + BAR_WIDTH / 2.0);
    let mut paths = [String::new(), String::new()];
    for (x, count) in bars {
        let path = &mut paths[usize::from(x > tail)];
        let _ = write!(path, "M{x} {}V{}", chart.bottom(), chart.y(count).round());
    }
    let shapes = html! { path.bars d=(paths[0]) {} path.bars.tail d=(paths[1]) {} };
    Some(chart.draw(&format!("histogram of {title}"), shapes))
}

fn course(point: &Point) -> Option<Markup> {
    let moments = point.series.moments().iter();
    let typical = moments.clone().map(|moment| (moment.at_s, moment.typical_ns / 1e3));
    let worst = moments.map(|moment| (moment.at_s, moment.worst_ns / 1e3));
    let both = typical.clone().chain(worst.rev());
    let title = format!("{} · µs", name(point));
    let chart = Chart {
        size: SMALL,
        x: Axis::linear("seconds into the run", typical.clone().map(|moment| moment.0))?,
        y: Axis::fitting(&title, both.clone().map(|moment| moment.1))?,
    };
    let shapes = html! {
        g.c0.course { path.band d=(chart.through(both)) {} path.line d=(chart.through(typical)) {} }
    };
    Some(chart.draw(&format!("time series of {title}"), shapes))
}
