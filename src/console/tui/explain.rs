//! The selected point in plain words: what its figures count, which is OSU's, and its setup.

use itertools::Itertools;

use super::dialog::Dialog;
use super::view::failure::hex_view;
use super::watch::Watch;
use crate::console::launch::command_line;
use crate::console::report::imported;
use crate::model::catalogue::{Form, Headline, Pattern, Peers, Shape};
use crate::model::result::{IntervalFrom, Point, ValidationStatus};
use crate::model::setup::Launch;
use crate::model::units::{counted, megabytes, micros, size_text};

type Rows = Vec<(&'static str, String)>;

pub fn point(watch: &Watch) -> Option<Dialog> {
    let (point, result) = (watch.point()?, &watch.shown().result);
    let mut rows = Rows::new();
    rows.extend(
        point.reason.as_ref().map(|reason| ("status", format!("{}: {reason}", point.status))),
    );
    for fault in &point.validation.faults {
        rows.extend(
            hex_view(fault)
                .into_iter()
                .enumerate()
                .map(|(nth, line)| (if nth == 0 { "fault" } else { "" }, line)),
        );
    }
    let failures = result.failures.iter().filter(|failure| failure.point == Some(watch.selected));
    rows.extend(failures.filter_map(|failure| Some(("repeat", failure.repeat.clone()?))).unique());
    let launch = watch.shown().cases[watch.case()].launch.and_then(|at| result.launches.get(at));
    if result.is_imported() {
        let account = imported::heading(&point.case, launch, std::slice::from_ref(point));
        rows.push(("source", account.join("\n")));
    } else {
        rows.push(("a sample", sample(point)));
        rows.extend(figures(point));
        rows.push(("OSU", beside_osu(point)));
        rows.push(("valid", validity(point)));
    }
    if let Some(change) = watch.change(watch.selected) {
        let parts = [change.time.text(), change.time.interval_text(), change.reason.clone()];
        rows.push((
            "baseline",
            format!("{}: {}", change.time.verdict, parts.iter().flatten().join(", ")),
        ));
    }
    rows.extend(launch.into_iter().flat_map(setup));
    let rows = rows.into_iter().map(|(label, text)| (label.into(), text));
    Some(Dialog::text(format!("{} at {}", point.case, size_text(point.size)), rows.collect()))
}

fn sample(point: &Point) -> String {
    let (benchmark, window) = (point.case.benchmark, point.case.window.unwrap_or(1));
    let one = match benchmark.pattern {
        Pattern::TwoSided(Shape::Latency, _) => "Half of one round trip".into(),
        Pattern::TwoSided(Shape::Stream, _) => {
            format!("{window} messages, until the receiver has acknowledged them")
        }
        Pattern::TwoSided(..) => format!("{window} messages each way at once"),
        Pattern::OneSided(Shape::Latency, _) => "One operation with its synchronisation".into(),
        Pattern::OneSided(..) | Pattern::Atomic(_) | Pattern::Copy => {
            format!("{}, until complete", counted(window.into(), "operation"))
        }
        Pattern::Collective(_) if benchmark.form == Form::NonBlocking => {
            "Post, compute for as long as the call takes alone, and wait, on the slowest rank"
                .into()
        }
        Pattern::Collective(_) => "One call, on the rank that took longest".into(),
        Pattern::Pack { .. } => "One pack and one unpack".into(),
        Pattern::Startup => "From the launch until the library is open".into(),
    };
    let many = matches!(benchmark.pattern, Pattern::TwoSided(_, peers) if peers != Peers::OnePair);
    one + if many { ", on the slowest pair." } else { "." }
}

fn figures(point: &Point) -> Rows {
    let figures = &point.figures;
    let Some(times) = &figures.time_ns else { return Rows::new() };
    let mut rows = vec![(
        "typical",
        format!(
            "{} µs: the median of the means of short batches, so one interrupt does not move it.",
            micros(times.typical)
        ),
    )];
    rows.push((
        "interval",
        match (times.ci95.map(|ends| ends.map(micros)), figures.interval_from) {
            (None, _) => "Too few batches or launches for one.".into(),
            (Some([low, high]), Some(IntervalFrom::Launches)) => {
                format!("{low} to {high} µs, at 95%, over {} launches.", point.by_launch.len())
            }
            (Some([low, high]), _) => {
                format!("{low} to {high} µs, at 95%, within one launch. Launches differ by more.")
            }
        },
    ));
    rows.extend(times.p99.zip(figures.iterations).map(|(p99, samples)| {
        (
            "p99",
            format!("{} µs: 1% of the {} took longer.", micros(p99), counted(samples, "sample")),
        )
    }));
    let is_rate = point.case.benchmark.headline() == Headline::Rate;
    rows.extend(figures.bytes_per_s.filter(|_| is_rate).map(|rate| {
        (
            "MB/s",
            format!(
                "{}: all bytes over all time, so a stall lowers it. 1 MB is 10^6 bytes.",
                megabytes(rate)
            ),
        )
    }));
    rows.extend(figures.busbw.map(|rate| {
        ("busbw", format!("{} MB/s: by the sizes and factors of nccl-tests.", megabytes(rate)))
    }));
    rows.extend(figures.overlap.map(|share| {
        (
            "overlap",
            format!(
                "{:.0}% of the call's time was hidden behind compute, by OSU's formula.",
                share * 100.0
            ),
        )
    }));
    rows
}

fn beside_osu(point: &Point) -> String {
    let (benchmark, figures) = (point.case.benchmark, &point.figures);
    let Some(peer) = &benchmark.peer else { return "OSU has no such benchmark.".into() };
    let here =
        |value: Option<String>| value.map(|value| format!(": {value} here")).unwrap_or_default();
    let in_micros = |ns: Option<f64>| here(ns.map(|ns| micros(ns) + " µs"));
    if benchmark.headline() == Headline::Rate {
        let rate = here(figures.bytes_per_s.map(|rate| megabytes(rate) + " MB/s"));
        return format!(
            "{peer} prints the same rate{rate}. It warms up for less, and so can read lower."
        );
    }
    let clock = "Its own clock calls add tens of nanoseconds.";
    match figures.rank_mean_ns {
        Some(mean) => format!(
            "{peer} prints the mean over ranks, which hides a late one{}. {clock}",
            in_micros(Some(mean))
        ),
        None => {
            let mean = in_micros(figures.time_ns.as_ref().map(|times| times.mean));
            format!("{peer} prints the mean of all samples{mean}. {clock}")
        }
    }
}

fn validity(point: &Point) -> String {
    let checked = counted(point.validation.checked, "message");
    match point.validation.status {
        Some(ValidationStatus::Passed) => {
            format!("{checked} checked and right, with validate = {}.", point.case.validate)
        }
        Some(ValidationStatus::Failed) => "The data was wrong, so the point has no figures.".into(),
        Some(ValidationStatus::Unsupported) => "This point has nothing that can be checked.".into(),
        Some(ValidationStatus::Off) => "Validation is off.".into(),
        None => "Nothing has been checked.".into(),
    }
}

fn setup(launch: &Launch) -> Rows {
    let fabric = &launch.fabric;
    let known = fabric.transport_from.as_ref().map(|from| format!(", known from: {from}"));
    let rows = [
        (
            "library",
            [&fabric.library].into_iter().chain(&fabric.provider).chain(&fabric.domain).join(", "),
        ),
        ("transport", fabric.transport.clone() + &known.unwrap_or_default()),
        ("lanes", fabric.lanes.join(", ")),
        ("ranks", launch.placement()),
        ("settings", launch.env.iter().map(|(name, value)| format!("{name}={value}")).join(" ")),
        ("launch", command_line(&launch.command)),
    ];
    rows.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}
