//! Each snapshot holds one moment at the smallest size and at a large one.

use insta::assert_snapshot;

use super::fixture::*;
use super::viewer::Viewer;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{PointStatus, RunStatus};

fn both_sizes(viewer: &Viewer) -> String {
    [viewer.screen(80, 24), viewer.screen(120, 40)].join("\n\n")
}

fn after(keys: &str, mut viewer: Viewer) -> String {
    viewer.press(keys);
    both_sizes(&viewer)
}

fn with_history() -> Viewer {
    let mut viewer = Viewer::picker();
    viewer.saved = vec![
        ("after.json".into(), Ok(launched_six_times(1.4))),
        ("before.json".into(), Ok(launched_six_times(1.0))),
        ("cut.json".into(), Err("cannot open cut.json: it is cut off at line 12".into())),
    ];
    viewer
}

#[test]
fn picker() {
    assert_snapshot!(after("/quick\ne↓8..64KiB", Viewer::picker()));
}

#[test]
fn launching() {
    let mut viewer = Viewer::of(plan());
    viewer.send([Event::Launching { backend: Backend::Mpi, ranks: 2 }]);
    assert_snapshot!(viewer.screen(80, 24));
}

#[test]
fn running() {
    assert_snapshot!(both_sizes(&Viewer::after(SIZES + 10)));
}

#[test]
fn finished_in_ascii() {
    let mut viewer = Viewer::finished();
    viewer.state.look.ascii = true;
    assert_snapshot!(after("hhhv", viewer));
}

#[test]
fn rate_benchmark_with_the_log() {
    let mut viewer = Viewer::after(4 * SIZES + 15);
    viewer.send([
        Event::Output(vec!["[cn01:4711] no OpenFabrics device \x1b[2J".into()]),
        Event::Warning("the CPU governor on cn01 is powersave, not performance".into()),
    ]);
    assert_snapshot!(after("L", viewer));
}

#[test]
fn overlap() {
    assert_snapshot!(after("G", Viewer::showing(collective(4))));
}

#[test]
fn a_thousand_ranks() {
    assert_snapshot!(after("Gvvv", Viewer::showing(collective(1024))));
}

#[test]
fn conformance_matrix() {
    assert_snapshot!(after("n", Viewer::showing(atomics())));
}

#[test]
fn soaking() {
    let mut viewer = Viewer::of(plan());
    viewer.tick(std::time::Duration::from_secs(300));
    viewer.send(soak());
    assert_snapshot!(both_sizes(&viewer));
}

#[test]
fn wrong_data_found() {
    let mut viewer = Viewer::after(SIZES + 12);
    viewer.send(stale_data(SIZES + 13));
    assert_snapshot!(both_sizes(&viewer));
}

#[test]
fn stalled() {
    let mut viewer = Viewer::after(SIZES + 10);
    viewer.send([stall("rank 0  cn01  waiting on rank 1\nrank 1  cn01  pid 48113, silent 10 s")]);
    assert_snapshot!(both_sizes(&viewer));
}

#[test]
fn every_kind_of_row_with_odd_sizes_and_unpinned_ranks() {
    let plan = plan_of(vec![(case("pingpong", Backend::Tcp), vec![1000, 0, 3, 1 << 30, 77, 5, 9])]);
    let mut viewer = Viewer::of(plan.clone());
    viewer.send([
        launched(Backend::Tcp, "built in", "cn01", false),
        started(0..7, 0, None),
        measured(&plan, 0, 512, true),
        measured(&plan, 1, 0, true),
        measured(&plan, 2, 64, false),
        dropped(3, PointStatus::Skipped, "the largest message is 64 MiB"),
        wrong_data(4),
        dropped(5, PointStatus::Failed, "rank 1 was killed"),
        Event::Finished(RunStatus::Failed),
    ]);
    viewer.press("g");
    assert_snapshot!(viewer.screen(100, 30));
}

#[test]
fn explanation() {
    assert_snapshot!(after("hhhhg\n", Viewer::finished()));
}

#[test]
fn history() {
    assert_snapshot!(after("5jbk", with_history()));
}

#[test]
fn comparison() {
    assert_snapshot!(after("5jbkcn", with_history()));
}

#[test]
fn run_against_a_baseline() {
    assert_snapshot!(after("5jbk\nnv", with_history()));
}

#[test]
fn help() {
    let mut viewer = Viewer::finished();
    viewer.press("?");
    assert_snapshot!(viewer.screen(80, 24));
}

#[test]
fn too_small() {
    let viewer = Viewer::after(3);
    assert_snapshot!([viewer.screen(79, 24), viewer.screen(30, 6)].join("\n\n"));
}

#[test]
fn layers() {
    let mut viewer = Viewer::showing(layered());
    viewer.press("yjj");
    assert_snapshot!(viewer.screen(80, 24));
    let search = viewer.press("f\n");
    assert!(search.starts_with("step ") && search.contains("--sizes 4KiB,8KiB"), "{search}");
}
