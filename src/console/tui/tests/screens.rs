//! Each snapshot holds one moment at both sizes, in Unicode and in ASCII.

use insta::assert_snapshot;
use itertools::Itertools;

use super::fixture::*;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{PointStatus, RunStatus};

fn every_look(mut viewer: Viewer) -> String {
    let looks = [false, true].into_iter().cartesian_product([(80, 24), (100, 30)]);
    let mut screens = looks.map(|(ascii, (width, height))| {
        viewer.state.look.ascii = ascii;
        format!("{width}x{height}\n{}", viewer.screen(width, height))
    });
    screens.join("\n\n")
}

#[test]
fn launching() {
    let mut viewer = Viewer::of(plan());
    viewer.send([Event::Launching { backend: Backend::Mpi, ranks: 2 }]);
    assert_snapshot!(viewer.screen(100, 30));
}

#[test]
fn running() {
    assert_snapshot!(every_look(Viewer::after(SIZES + 10)));
}

#[test]
fn finished() {
    let mut viewer = Viewer::finished();
    viewer.press("hhhv");
    assert_snapshot!(every_look(viewer));
}

#[test]
fn rate_benchmark() {
    let mut viewer = Viewer::after(4 * SIZES + 15);
    viewer.send([Event::Warning("the CPU governor on cn01 is powersave, not performance".into())]);
    assert_snapshot!(every_look(viewer));
}

#[test]
fn wrong_data_found() {
    let mut viewer = Viewer::after(SIZES + 12);
    let detail = "rank 1 on cn01, from rank 0, message 204, offset 16320: 64 B wrong\n  \
        expected  71ae04c93d826b1f\n  received  e017b562884cf3a9\n  corrupt data";
    let title = "wrong data in pingpong libfabric/shm at 64 KiB";
    viewer.send([wrong_data(SIZES + 13), failure(title, detail)]);
    assert_snapshot!(every_look(viewer));
}

#[test]
fn stalled() {
    let mut viewer = Viewer::after(SIZES + 10);
    viewer.send([stall("rank 0  cn01  waiting on rank 1\nrank 1  cn01  pid 48113, silent 10 s")]);
    assert_snapshot!(every_look(viewer));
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
