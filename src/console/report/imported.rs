//! What the table says of figures that another tool measured.

use itertools::Itertools;

use crate::model::case::Case;
use crate::model::result::{Point, ValidationStatus};
use crate::model::setup::Launch;

pub fn heading(case: &Case, launch: Option<&Launch>, points: &[Point]) -> Vec<String> {
    let meaning = match points.iter().any(|point| point.figures.rank_mean_ns.is_some()) {
        true => "the mean over ranks",
        false => case.sample_meaning(),
    };
    // Whether the tool checked is said below.
    let case =
        &Case { validate: Case::bare(case.benchmark, case.backend).validate, ..case.clone() };
    let title = format!("imported {case}: {meaning}");
    let Some(launch) = launch else { return vec![title] };
    let runs = points.iter().map(|point| point.by_launch.len()).max().unwrap_or(0);
    let facts = [
        Some(format!("{}; transport unknown; {}", launch.fabric.library, launch.placement())),
        case.known_ranks().is_none().then(|| "ranks unknown".into()),
        case.window.map(|window| format!("window {window}")),
        case.lacks_its_window().then(|| "window unknown".into()),
    ];
    let typical = match runs {
        1 => "Typical is the tool's mean of one run".into(),
        _ => format!("Typical is the median of the means of {runs} runs, which give the intervals"),
    };
    vec![title, facts.into_iter().flatten().join("; "), format!("{typical}; {}", checks(points))]
}

pub fn checks(points: &[Point]) -> String {
    let with =
        |status| points.iter().filter(|point| point.validation.status == Some(status)).count();
    match (with(ValidationStatus::Passed), with(ValidationStatus::Failed)) {
        (0, 0) => "no check of the data is known".into(),
        (passed, 0) => {
            format!("the tool's own check passed at {passed} of {} points", points.len())
        }
        (_, failed) => {
            format!("the tool's own check FAILED at {failed} of {} points", points.len())
        }
    }
}
