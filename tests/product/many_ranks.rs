use fabscope::model::result::{Phase, PointStatus, ValidationStatus};
use nix::sys::signal::Signal;

use crate::supervision::start_endless;
use crate::support::{CHECK_ALL, Scene, eventually, run, send};

on_each_backend!(
    every_flow_is_checked_and_counted,
    threads_each_have_their_own_messages,
    rotation_and_children_pass,
    startup_is_timed_per_rank
);

fn every_flow_is_checked_and_counted(backend: &str) {
    let flags = format!(
        "{backend} --ranks 4 --sizes 5000 --window 3 --set pairing=block,cyclic {CHECK_ALL}"
    );
    let done = run(&format!(
        "fabscope run --benchmark multi-pingpong,message-rate,fan-in,fan-out {flags}"
    ))
    .exits(0);
    let seen = done.result().points.iter().map(|point| {
        let means = point.figures.by_rank.iter().flat_map(|by_rank| &by_rank.means);
        (point.validation.checked / 4, means.map(|mean| (mean.rank, mean.peer)).collect::<Vec<_>>())
    });
    let (block, cyclic) = (vec![(0, Some(2)), (1, Some(3))], vec![(0, Some(1)), (2, Some(3))]);
    let expected = [
        (4, block.clone()),
        (4, cyclic.clone()),
        (6, block),
        (6, cyclic),
        (9, vec![]),
        (9, vec![]),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

fn threads_each_have_their_own_messages(backend: &str) {
    let flags = format!("{backend} --sizes 70000 --window 2 --set threads=2 {CHECK_ALL}");
    let done = run(&format!("fabscope run --benchmark pingpong,bandwidth {flags}")).exits(0);
    assert!(done.result().points.iter().all(|point| point.validation.checked == 2 * 4 * 2));
    let level = done.result().launches[0].fabric.thread_level.as_deref();
    assert_eq!(level, backend.contains("mpi").then_some("multiple"));
    let done = run(&format!("fabscope run --benchmark pingpong {flags} --inject flip,rank=1,at=2"))
        .exits(3);
    assert_eq!((done.fault().rank, done.fault().from), (1, Some(0)));
}

fn rotation_and_children_pass(backend: &str) {
    let flags = format!("{backend} --sizes 100,300K --window 4 --set rotate=1M --set children=2");
    let done =
        run(&format!("fabscope run --benchmark pingpong,bibandwidth,allreduce {flags}")).exits(0);
    assert!(
        done.result()
            .points
            .iter()
            .all(|point| point.validation.status == Some(ValidationStatus::Passed))
    );
}

fn startup_is_timed_per_rank(backend: &str) {
    let done = run(&format!("fabscope run --benchmark startup {backend} --ranks 2,3")).exits(0);
    for point in &done.result().points {
        let (by_rank, phases) =
            (point.figures.by_rank.as_ref().unwrap(), point.figures.phases_ns.as_ref().unwrap());
        assert_eq!((point.status, by_rank.means.len() as u32), (PointStatus::Ok, point.case.ranks));
        assert!(phases[&Phase::Launch] > 0.0 && phases[&Phase::Init] > 0.0);
        assert_eq!(point.validation.status, Some(ValidationStatus::Unsupported));
    }
}

#[test]
fn children_live_beside_their_rank_and_end_with_it() {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, "--backend tcp --set children=3");
    let rank = so_far.launches[0].ranks[1].pid;
    let is_child = |process: &std::fs::DirEntry| {
        std::fs::read_to_string(process.path().join("status"))
            .is_ok_and(|status| status.contains(&format!("PPid:\t{rank}\n")))
    };
    eventually("the rank has three children", || {
        (std::fs::read_dir("/proc").unwrap().flatten().filter(is_child).count() == 3).then_some(())
    });
    send(rank, Signal::SIGKILL);
    running.finish().exits(4).says("rank 1");
}
