//! Nothing but a pass looks like one, in any format.

use fabscope::console::compare::{self, Side};
use fabscope::console::export::Format;
use fabscope::model::result::{PointStatus, RunResult, RunStatus, ValidationStatus};

use super::fixture::measured;
use super::readers::{column, csv_rows, export, junit_tests, markdown_text, osu_rows, states};

/// `middle` is the outcome of the second of three points.
#[track_caller]
fn shows(
    result: &RunResult,
    base: Option<&RunResult>,
    verdict: &str,
    middle: &str,
    junit: [&str; 2],
) {
    let text = |format| export(format, result, base);
    let rows = csv_rows(&text(Format::Csv));
    assert_eq!((&*rows[1]["outcome"], &*rows[1]["run_verdict"]), (middle, verdict));
    let tests = junit_tests(&text(Format::Junit));
    assert_eq!([&tests[0].state, &tests[2].state], junit);
    let (word, html) = (middle.replace('-', " "), text(Format::Html));
    assert!(html.contains(&format!("<h1>{verdict}</h1>")));
    assert!(html.to_lowercase().contains(&format!("<td>{word}</td></tr>")));
    let markdown = markdown_text(&text(Format::Markdown)).0;
    assert!(markdown.contains(&format!("\n{verdict}. Run ")));
    assert!(markdown.to_lowercase().contains(&format!("\t{word}\t\n")));
    let osu = text(Format::Osu);
    assert_eq!(osu.contains(&format!("# fabscope: {verdict}. ")), verdict != "Passed");
    assert_eq!(osu.to_lowercase().contains(&format!("fabscope: {word} at")), middle != "passed");
    let finished = result.points.iter().filter(|point| point.status == PointStatus::Ok);
    assert_eq!(osu_rows(&osu).len(), finished.count());
}

fn changed(change: impl FnOnce(&mut RunResult)) -> RunResult {
    let mut result = measured(&["pingpong"], 1.0);
    change(&mut result);
    result
}

#[test]
fn a_point_that_did_not_finish_is_no_pass_though_its_data_was_right() {
    for (status, verdict, junit) in [
        (PointStatus::Ok, "Passed", ["pass", "pass"]),
        (PointStatus::Failed, "Failed", ["failure", "error"]),
        (PointStatus::Partial, "Unfinished", ["failure", "error"]),
        (PointStatus::NotRun, "Unfinished", ["failure", "error"]),
        (PointStatus::Skipped, "No failure, but 1 skipped", ["pass", "skipped"]),
    ] {
        let outcome = if status == PointStatus::Ok { "passed".into() } else { status.to_string() };
        shows(&changed(|result| result.points[1].status = status), None, verdict, &outcome, junit);
    }
}

#[test]
fn unchecked_data_is_no_pass() {
    for status in [None, Some(ValidationStatus::Off), Some(ValidationStatus::Unsupported)] {
        let mut result = changed(|result| result.points[1].validation.status = status);
        shows(&result, None, "No failure, but 1 unchecked", "unchecked", ["pass", "skipped"]);
        result.points.iter_mut().for_each(|point| point.validation.status = status);
        shows(&result, None, "Measured, but no data was checked", "unchecked", ["skipped"; 2]);
    }
}

#[test]
fn a_run_that_did_not_complete_is_no_pass_though_all_its_points_are() {
    for (status, verdict) in [
        (RunStatus::Failed, "Failed"),
        (RunStatus::Interrupted, "Interrupted"),
        (RunStatus::Running, "Unfinished"),
    ] {
        shows(
            &changed(|result| result.status = status),
            None,
            verdict,
            "passed",
            ["error", "pass"],
        );
    }
    let empty = changed(|result| result.points.clear());
    assert_eq!(states(&junit_tests(&export(Format::Junit, &empty, None))), ["failure"]);
    assert!(export(Format::Html, &empty, None).contains("Nothing was measured"));
}

#[test]
fn a_regression_fails_whether_the_run_or_the_export_had_the_baseline() {
    let base = measured(&["pingpong"], 1.0);
    let mut new = changed(|it| it.points[1] = measured(&["pingpong"], 1.5).points[1].clone());
    shows(&new, Some(&base), "Slower than the baseline", "slower", ["failure"; 2]);
    let [old, this] = [&base, &new].map(|result| Side { name: "", result });
    new.comparison = Some(compare::compare(old, this, &Default::default()).unwrap());
    shows(&new, None, "Slower than the baseline", "slower", ["failure"; 2]);

    let rows = csv_rows(&export(Format::Csv, &new, None));
    assert_eq!(column(&rows, "verdict"), ["same", "slower", "same"]);
    assert!((rows[1]["change_fraction"].parse::<f64>().unwrap() - 0.5).abs() < 0.01);
    shows(&new, Some(&new), "Passed", "passed", ["pass"; 2]);
}

#[test]
fn one_launch_a_side_fails_no_gate_and_is_no_plain_pass() {
    let (base, new) =
        (measured(&["pingpong"], 1.0), changed(|it| it.points[1].by_launch.truncate(1)));
    shows(
        &new,
        Some(&base),
        "No failure, but 1 unsure against the baseline",
        "unsure",
        ["pass"; 2],
    );
}

#[test]
fn a_point_that_only_the_baseline_has_fails() {
    let (base, new) = (measured(&["pingpong"], 1.0), changed(|it| it.points.truncate(2)));
    let text = |format| export(format, &new, Some(&base));
    assert_eq!(column(&csv_rows(&text(Format::Csv)), "outcome"), ["passed", "passed", "missing"]);
    assert_eq!(states(&junit_tests(&text(Format::Junit))), ["failure", "pass", "pass", "failure"]);
    for format in [Format::Html, Format::Markdown, Format::Osu] {
        assert!(text(format).contains("MISSING: pingpong mpi at 64KiB"), "{format}");
    }
}

#[test]
fn a_point_that_lost_datagrams_is_no_plain_pass() {
    let result = changed(|result| result.points[1].figures.lost = Some(5));
    shows(&result, None, "No failure, but 1 with lost datagrams", "lossy", ["pass", "pass"]);
}
