//! The HTML report, as Chromium renders it.

use fabscope::console::export::Format;
use itertools::Itertools;
use serde::Deserialize;

use super::fixture::measured;
use super::readers::export;
use crate::support::Scene;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    '--host-resolver-rules=MAP * ~NOTFOUND' --user-data-dir=browser --allow-file-access-from-files";

/// What `inspect.html` finds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Seen {
    verdict: String,
    verdict_top: f64,
    verdict_colour: String,
    background: String,
    overflow: i64,
    sections: Vec<String>,
    lines: Vec<f64>,
    baselines: Vec<String>,
    heights: Vec<f64>,
    histograms: Vec<f64>,
    /// Before and after a click on the first case that is folded.
    rows: [usize; 2],
    active: usize,
    requests: usize,
    text: String,
}

fn rendered(report: &str) -> [Seen; 2] {
    let scene = Scene::new();
    scene.write("report.html", report).write("inspect.html", include_str!("inspect.html"));
    // Chromium does not start as root with its sandbox.
    let sandbox = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    let page = scene.path("inspect.html");
    let line = format!("chromium {FLAGS} {sandbox} --dump-dom 'file://{}'", page.display());
    let dump = scene.run(&line).exits(0).stdout;
    let body = dump.split_once("<body>").and_then(|it| it.1.split_once('<')).unwrap().0;
    serde_json::from_slice(&hex::decode(body.trim()).expect(&dump)).unwrap()
}

fn channels(colour: &str) -> Vec<u32> {
    colour.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

#[test]
fn the_report_renders_on_a_desk_and_on_a_dark_phone() {
    let name = "<script>document.write('run')</script><img src=x onerror=alert(1)>\"&amp;";
    let base = measured(&["pingpong", "bandwidth"], 1.0);
    let mut new = base.clone();
    new.points[2] = measured(&["pingpong"], 1.5).points[2].clone();
    new.name = name.into();
    new.launches.iter_mut().for_each(|launch| launch.fabric.library = name.repeat(3));

    let [desk, phone] = rendered(&export(Format::Html, &new, Some(&base)));
    assert!(channels(&desk.background)[0] > 200 && channels(&phone.background)[0] < 50);
    for seen in [desk, phone] {
        let colour = channels(&seen.verdict_colour);
        assert_eq!(seen.verdict, "Slower than the baseline");
        assert!(seen.verdict_top < 200.0 && colour[0] > colour[1] + 100);
        assert_eq!(seen.sections, ["Comparison", "Figures", "Validation", "Setup"]);
        assert_eq!((seen.overflow, seen.active, seen.requests), (0, 0, 0));
        assert!(seen.text.contains(name) && seen.text.contains("+50.0%"));
        // For each benchmark: time and rate with their baselines, and the change.
        assert!(seen.lines.len() == 10 && seen.lines.iter().all(|length| *length > 300.0));
        assert!(seen.baselines.len() == 4 && seen.baselines.iter().all(|dashes| dashes != "none"));
        assert!(seen.heights[..3].iter().tuple_windows().all(|(lower, higher)| lower < higher));
        assert!(seen.histograms.len() == 3 && seen.histograms.iter().all(|height| *height > 10.0));
        assert_eq!(seen.rows, [9, 18]);
    }
}

#[test]
fn a_large_report_has_every_point_but_unfolds_and_draws_few() {
    let mut result = measured(&["pingpong"], 1.0);
    let copy = |nth: usize| {
        let mut point = result.points[0].clone();
        (point.case_index, point.size) = (nth / 25, 1 << (nth % 25));
        point.case.window = Some(point.case_index as u32);
        point
    };
    result.points = (0..10_000).map(copy).collect();
    let html = export(Format::Html, &result, None);
    assert_eq!(html.matches("<td>passed</td>").count(), 10_000);
    assert!((100..=300).contains(&html.matches("histogram of").count()));
    assert!(!html.contains("<details open") && html.len() < 5_000_000, "{}", html.len());
}
