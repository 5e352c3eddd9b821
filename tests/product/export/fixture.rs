//! Results with figures that are known exactly.

use std::time::SystemTime;

use fabscope::model::case::{Backend, Case};
use fabscope::model::result::{
    Figures, LaunchFigure, Point, PointStatus, RunResult, RunStatus, Times, ValidationStatus,
};
use fabscope::stats::histogram::TimeHistogram;

pub const SIZES: [u64; 3] = [8, 1024, 65_536];
const LAUNCHES: usize = 6;

pub fn released() -> RunResult {
    serde_json::from_str(include_str!("../results/format-1.json")).unwrap()
}

/// The typical time is `factor` times 1 us and 1 ns a byte. The mean is a tenth more.
fn point(case: &Case, index: usize, size: u64, factor: f64) -> Point {
    let typical = (1000.0 + size as f64) * factor;
    let mut samples = TimeHistogram::default();
    (0..400).for_each(|nth| samples.record((typical * f64::from(900 + nth)) as u64));
    let (mean, ci95) = (typical * 1.1, Some([typical * 0.99, typical * 1.01]));
    let figures = Figures {
        time_ns: Some(Times { typical, mean, ci95, p99: Some(typical * 1.25), ..Times::default() }),
        bytes_per_s: Some(size as f64 * f64::from(case.depth()) / mean * 1e9),
        histogram: Some(samples.encode().into()),
        ..Figures::default()
    };
    let launch = |launch| LaunchFigure {
        typical_ns: typical + launch as f64,
        ..LaunchFigure::of(launch, &figures).unwrap()
    };
    let mut point = Point::planned(case.clone(), index, size);
    point.by_launch = (0..LAUNCHES).map(launch).collect();
    (point.validation.status, point.validation.checked) = (Some(ValidationStatus::Passed), 100);
    Point { status: PointStatus::Ok, figures, ..point }
}

/// A clean run, with a case for each benchmark and a point for each of [`SIZES`].
pub fn measured(benchmarks: &[&str], factor: f64) -> RunResult {
    let points = benchmarks.iter().enumerate().flat_map(|(index, name)| {
        let case = Case::new(name.parse().unwrap(), Backend::Mpi);
        SIZES.map(|size| point(&case, index, size, factor))
    });
    RunResult {
        status: RunStatus::Complete,
        launches: vec![released().launches[0].clone(); LAUNCHES],
        ..RunResult::new("nightly".into(), SystemTime::UNIX_EPOCH, points.collect())
    }
}

/// Puts `name` wherever a user or a library chooses the words.
pub fn named(name: &str) -> RunResult {
    let mut result = measured(&["pingpong"], 1.0);
    result.name = name.into();
    result.profile = serde_json::json!({ "description": name });
    result.warnings = vec![name.into()];
    result.failures = released().failures;
    let failure = &mut result.failures[0];
    (failure.title, failure.detail) = (name.into(), name.into());
    failure.repeat = Some(name.into());
    for launch in &mut result.launches {
        (launch.variant, launch.fabric.library) = (Some(name.into()), name.into());
        launch.ranks[0].host = name.into();
        launch.env = [(format!("UCX_{name}"), name.into())].into();
    }
    result.points.iter_mut().for_each(|point| point.case.variant = Some(name.into()));
    (result.points[2].status, result.points[2].reason) = (PointStatus::Skipped, Some(name.into()));
    result
}
