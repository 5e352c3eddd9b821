//! The figures that the table shows for each family of benchmarks.

use crate::model::catalogue::{Form, Headline, Pattern};
use crate::model::result::{Figures, Phase, Point, Times, reach};
use crate::model::units::{megabytes, micros, three_digits};

/// A title, and a point's cell under it.
pub type Column = (&'static str, fn(&Figures) -> Option<String>);

fn time(figures: &Figures, pick: fn(&Times) -> Option<f64>) -> Option<String> {
    pick(figures.time_ns.as_ref()?).map(micros)
}

fn phase(figures: &Figures, phase: Phase) -> Option<String> {
    figures.phases_ns.as_ref()?.get(&phase).copied().map(micros)
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

const TYPICAL: Column = ("Typical(us)", |f| time(f, |times| Some(times.typical)));
const TYPICAL_CI: Column = ("+/-CI95", |f| {
    let mark = if f.converged == Some(true) { "" } else { "~" };
    Some(format!("{mark}{}", percent(f.time_ns.as_ref()?.relative_ci()?)))
});
const P50: Column = ("p50(us)", |f| time(f, |times| times.p50));
const P99: Column = ("p99(us)", |f| time(f, |times| times.p99));
const P999: Column = ("p99.9(us)", |f| time(f, |times| times.p999));
const MAX: Column = ("Max(us)", |f| time(f, |times| times.max));
const RATE: Column = ("MB/s", |f| f.bytes_per_s.map(megabytes));
const RATE_CI: Column = ("+/-CI95", |f| Some(percent(reach(f.bytes_per_s?, f.bytes_per_s_ci95?))));
const MESSAGES: Column = ("Messages/s", |f| Some(three_digits(f.messages_per_s?)));
const LOST: Column = ("Lost", |f| Some(f.lost?.to_string()));
const RANK_MEAN: Column = ("RankMean(us)", |f| Some(micros(f.rank_mean_ns?)));
const FASTEST: Column = ("Fastest(us)", |f| Some(micros(f.rank_range()?[0])));
const SLOWEST: Column = ("Slowest(us)", |f| Some(micros(f.rank_range()?[1])));
const LAST: Column = ("LastRank", |f| Some(f.by_rank.as_ref()?.most_often_last.to_string()));
const ALGBW: Column = ("algbw(MB/s)", |f| f.algbw.map(megabytes));
const BUSBW: Column = ("busbw(MB/s)", |f| f.busbw.map(megabytes));
const OVERLAP: Column = ("Overlap", |f| f.overlap.map(percent));
const PURE: Column = ("Pure(us)", |f| phase(f, Phase::Pure));
const POST: Column = ("Post(us)", |f| phase(f, Phase::Post));
const COMPUTE: Column = ("Compute(us)", |f| phase(f, Phase::Compute));
const TEST: Column = ("Test(us)", |f| phase(f, Phase::Test));
const WAIT: Column = ("Wait(us)", |f| phase(f, Phase::Wait));
const PACK: Column = ("Pack(us)", |f| phase(f, Phase::Pack));
const UNPACK: Column = ("Unpack(us)", |f| phase(f, Phase::Unpack));
const LAUNCH: Column = ("Launch(us)", |f| phase(f, Phase::Launch));
const KERNEL_LAUNCH: Column = ("KernelLaunch(us)", |f| phase(f, Phase::KernelLaunch));
const INIT: Column = ("Init(us)", |f| phase(f, Phase::Init));

/// Of another tool's points, only those that it has given any figure for.
pub fn columns(points: &[&Point], is_imported: bool) -> Vec<Column> {
    let mut columns = of_family(points);
    if is_imported {
        // Other tools time the mean over ranks, so Typical is that already.
        columns.retain(|(title, _)| *title != RANK_MEAN.0);
        columns.retain(|(_, cell)| points.iter().any(|point| cell(&point.figures).is_some()));
    }
    columns
}

fn of_family(points: &[&Point]) -> Vec<Column> {
    let case = &points[0].case;
    let launch =
        points.iter().any(|p| (KERNEL_LAUNCH.1)(&p.figures).is_some()).then_some(KERNEL_LAUNCH);
    let mut columns = match (case.benchmark.pattern, case.benchmark.headline()) {
        (Pattern::Startup, _) => return vec![TYPICAL, RANK_MEAN, LAUNCH, INIT, FASTEST, LAST],
        (Pattern::Collective(_), _) if case.benchmark.form == Form::NonBlocking => {
            let parts = [PURE, POST, COMPUTE, TEST, WAIT, OVERLAP, LAST];
            return [TYPICAL, TYPICAL_CI, RANK_MEAN]
                .into_iter()
                .chain(parts)
                .chain(launch)
                .collect();
        }
        (Pattern::Collective(_), _) => vec![TYPICAL, TYPICAL_CI, P99, ALGBW, BUSBW],
        (Pattern::Pack { .. }, _) => vec![TYPICAL, TYPICAL_CI, PACK, UNPACK, RATE],
        (Pattern::Atomic(_), _) => vec![TYPICAL, TYPICAL_CI, P99, MAX, MESSAGES],
        (_, Headline::Time) => vec![TYPICAL, TYPICAL_CI, P50, P99, P999, MAX, RATE],
        (_, Headline::Rate) => vec![RATE, RATE_CI, MESSAGES, TYPICAL, TYPICAL_CI, P99, MAX],
    };
    if points.iter().any(|point| point.figures.rank_range().is_some()) {
        columns.extend([RANK_MEAN, FASTEST, SLOWEST, LAST]);
    }
    columns.extend(points.iter().any(|point| point.figures.lost.is_some()).then_some(LOST));
    columns.extend(launch);
    columns
}
