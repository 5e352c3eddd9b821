//! `fabscope export`, read back as its users' tools would.

mod browser;
mod fixture;
mod formats;
mod names;
mod outcomes;
mod readers;

use self::readers::{column, csv_rows, junit_tests, markdown_text, osu_rows, states};
use crate::support::{Scene, files_in};

fn with_result() -> Scene {
    let scene = Scene::new();
    scene.write("r.json", include_str!("../results/format-1.json"));
    scene
}

#[test]
fn the_format_follows_from_the_file_and_no_file_is_replaced_unasked() {
    let scene = with_result();
    for (file, start) in [
        ("a.CSV", "benchmark,"),
        ("a.html", "<!DOCTYPE html>"),
        ("a.xml", "<?xml"),
        ("a.md", "# fabscope: "),
        ("a.osu", "# fabscope: pingpong"),
    ] {
        scene.run(&format!("fabscope export r.json -o {file}")).exits(0).says("was not met");
        assert!(scene.read(file).starts_with(start), "{file}");
    }
    scene.write("a.md", "notes").run("fabscope export r.json -o a.md").exits(2).says("--force");
    assert_eq!(scene.read("a.md"), "notes");
    scene.run("fabscope export r.json -o a.md --force --format csv").exits(0);
    assert_eq!(scene.read("a.md"), scene.run("fabscope export r.json --format csv").stdout);
}

#[test]
fn bad_input_names_its_cause_and_costs_no_file() {
    let scene = with_result();
    let whole = scene.read("r.json");
    scene.write("cut.json", &whole[..whole.len() / 2]).write("kept.csv", "kept");
    scene.write("newer.json", whole.replacen("\"format\": 1", "\"format\": 2", 1));
    scene.write("other.json", "{}").write("base.json", &whole).run("true");
    let before = files_in(scene.path(""));
    for (arguments, cause) in [
        ("r.json", "give --format"),
        ("r.json -o a.txt", "give --format"),
        ("r.json --format htm", "Did you mean `html`?"),
        ("cut.json -o kept.csv --force", "cut off"),
        ("newer.json -o kept.csv --force", "newer format"),
        ("r.json --baseline other.json -o kept.csv --force", "not a fabscope result"),
        ("r.json -o ./r.json --format csv --force", "is being read"),
        ("r.json --baseline base.json -o base.json --format csv --force", "is being read"),
        ("r.json -o nowhere/a.csv", "cannot write nowhere/a.csv"),
        ("r.json -o . --format csv", "not a regular file"),
    ] {
        scene.run(&format!("fabscope export {arguments}")).exits(2).says(cause);
    }
    assert_eq!(files_in(scene.path("")), before);
    assert_eq!(
        ["kept.csv", "r.json", "base.json"].map(|it| scene.read(it)),
        ["kept", &whole, &whole]
    );
}

#[cfg(feature = "mpi")]
#[test]
fn a_talkative_launcher_stays_out_of_the_json_and_the_csv() {
    let scene = Scene::new();
    let launch =
        "--set launch.bind=none --set 'launch.args=--bind-to core --report-bindings --tag-output'";
    let case = "--benchmark pingpong,bandwidth --backend mpi --sizes 1..8";
    let json = scene.run(&format!("fabscope run {case} {launch} --json -o r.json")).exits(0).stdout;
    let result: fabscope::model::result::RunResult = serde_json::from_str(&json).unwrap();
    assert!(result.launches[0].output.iter().any(|line| line.contains(" 0 bound to ")));

    let csv = scene.run("fabscope export r.json --format csv").exits(0).stdout;
    let rows = csv_rows(&csv);
    assert!(!csv.contains("MCW") && rows.len() == 8 && result.format == 1);
    for (row, point) in rows.iter().zip(&result.points) {
        assert_eq!(row["size_bytes"].parse(), Ok(point.size));
        assert_eq!(row["typical_ns"].parse(), Ok(point.figures.time_ns.as_ref().unwrap().typical));
        assert_eq!(row["bytes_per_s"].parse().ok(), point.figures.bytes_per_s);
    }
}

#[test]
fn a_byte_flipped_on_one_rank_marks_every_export() {
    let scene = Scene::new();
    let case = "--benchmark bandwidth --backend tcp --sizes 100,200 --window 8 --validate all";
    scene
        .run(&format!("fabscope run {case} --inject flip,rank=1,at=3,offset=42 -o r.json"))
        .exits(3);
    let export =
        |format| scene.run(&format!("fabscope export r.json --format {format}")).exits(0).stdout;

    let rows = csv_rows(&export("csv"));
    assert_eq!(column(&rows, "outcome"), ["wrong-data", "passed"]);
    assert_eq!(column(&rows, "run_verdict"), ["Wrong data"; 2]);
    assert!(rows[0]["bytes_per_s"].is_empty() && rows[0]["reason"].contains("offset 42"));
    let tests = junit_tests(&export("junit"));
    assert_eq!(states(&tests), ["failure", "failure", "pass"]);
    assert!(tests[1].text.contains("rank 1") && tests[1].text.contains("offset 42"));
    let osu = export("osu");
    assert!(osu.contains("# fabscope: WRONG DATA at 100: rank 1"));
    assert!(matches!(&osu_rows(&osu)[..], [row] if row[0] == 200.0));
    let markdown = markdown_text(&export("markdown")).0;
    assert!(markdown.contains("Wrong data. Run") && markdown.contains("-\tWRONG DATA"));
    let html = export("html");
    assert!(html.contains("<h1>Wrong data</h1>") && html.contains("<td>WRONG DATA</td>"));
}

#[test]
fn each_point_that_misses_a_requirement_fails_and_no_other() {
    let scene = Scene::new();
    let case = "--benchmark bandwidth --backend tcp --sizes 1,2,1M --window 1";
    // One byte in 20 ns is out of any socket's reach, and 1 MiB in 20 ms within it.
    scene
        .run(&format!("fabscope run {case} --set require.min_bandwidth=50MB/s -o r.json"))
        .exits(1);
    let tests = junit_tests(&scene.run("fabscope export r.json --format junit").exits(0).stdout);
    assert_eq!(states(&tests), ["failure", "failure", "failure", "pass"]);
    assert!(tests[2].text.contains("min_bandwidth is 50.0 MB/s"), "{}", tests[2].text);
}
