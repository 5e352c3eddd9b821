//! `--baseline`. The changes here are gross, so that no test rests on the machine's speed.

use fabscope::model::comparison::Verdict;
use fabscope::model::result::{FailureKind, RunResult, RunStatus};

use crate::support::{Finished, Scene};

const RUN: &str = "fabscope run --benchmark pingpong --backend tcp --sizes 8,64 --launches 2";

/// Saves a baseline whose two points seem to have taken these multiples of their real times.
fn baseline(scene: &Scene, factors: [f64; 2]) {
    let mut result: RunResult = scene.run(RUN).exits(0).saved.unwrap();
    for (point, factor) in result.points.iter_mut().zip(factors) {
        point.by_launch.iter_mut().for_each(|figure| figure.typical_ns *= factor);
    }
    scene.write("base.json", serde_json::to_string(&result).unwrap());
}

fn verdicts(done: &Finished) -> Vec<Verdict> {
    let points = &done.result().comparison.as_ref().unwrap().points;
    points.iter().map(|point| point.time.verdict).collect()
}

fn confirmations(done: &Finished) -> Vec<usize> {
    let points = done.result().points.iter();
    points.map(|point| point.by_launch.iter().filter(|figure| figure.confirming).count()).collect()
}

#[test]
fn only_the_suspect_is_confirmed_and_every_attempt_is_kept() {
    let scene = Scene::new();
    baseline(&scene, [100.0, 0.01]);
    let done = scene.run(&format!("{RUN} --baseline base.json")).exits(1);
    let done = done.prints("SLOWER").says("at 64 B is slower: confirmed").says("To repeat it");
    assert_eq!(
        (verdicts(&done), confirmations(&done)),
        (vec![Verdict::Faster, Verdict::Slower], vec![0, 4])
    );
    let result = done.result();
    assert_eq!(
        (result.status, result.failures[0].kind),
        (RunStatus::Complete, FailureKind::Regression)
    );
    assert!(result.launches.len() == 6 && result.points[1].series.sweeps() >= 4 * 4);
}

#[test]
fn a_gate_that_holds_makes_no_further_launch_and_a_missing_point_fails_it() {
    let scene = Scene::new();
    baseline(&scene, [100.0; 2]);
    let done = scene.run(&format!("{RUN} --baseline base.json")).exits(0).says("gate held");
    assert_eq!(done.result().launches.len(), 2);
    let fewer = RUN.replace("8,64", "8");
    scene.run(&format!("{fewer} --baseline base.json")).exits(1).says("at 64 B is missing");
    scene.run(&format!("{RUN} --baseline base.json --inject flip,rank=1,every=1")).exits(3);
    scene.run(&format!("{RUN} --inject delay,every=1,time=1us -o slowed.json")).exits(0);
    scene.run(&format!("{RUN} --baseline slowed.json")).exits(2).says("was run with --inject");
    let before = scene.read("base.json");
    scene.run(&format!("{RUN} --baseline base.json -o base.json --force")).exits(2);
    assert_eq!(scene.read("base.json"), before);
}

/// Gates on OSU fail in CI because a job's first sweep is often slow.
#[cfg(feature = "mpi")]
#[test]
fn a_slow_first_second_in_each_launch_passes_and_a_fallback_to_tcp_fails() {
    let scene = Scene::new();
    let slow_start = scene.preload(
        "#include <unistd.h>
         int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
             static double first;
             if (!first) first = MPI_Wtime() + 1e-9;
             if (MPI_Wtime() < first + 1) usleep(100);
             return PMPI_Send(data, count, type, to, tag, comm);
         }",
    );
    let run = "fabscope run --benchmark pingpong --sizes 8 --launches 2";
    let mut result = scene.run(&format!("{run} --backend mpi")).exits(0).saved.unwrap();
    // As fast as shared memory is on any machine at its worst, and far from what TCP can do.
    result.points[0].by_launch.iter_mut().for_each(|figure| figure.typical_ns = 900.0);
    scene.write("base.json", serde_json::to_string(&result).unwrap());

    let done = scene.run(&format!("{run} {slow_start} --baseline base.json")).exits(0);
    let point = &done.result().points[0];
    assert!(confirmations(&done)[0] > 0, "{:?}", point.by_launch);
    let over_tcp = crate::support::OPEN_MPI_OVER_TCP;
    let done = scene.run(&format!("{run} {over_tcp} --baseline base.json")).exits(1);
    done.says("differs: transport (mpi): shm -> tcp");
}

#[test]
fn with_enough_launches_a_suspects_neighbours_are_measured_beside_it() {
    let (scene, run) = (Scene::new(), RUN.replace("8,64 --launches 2", "1..16 --launches 4"));
    let mut result = scene.run(&run).exits(0).saved.unwrap();
    for (point, factor) in result.points.iter_mut().zip([0.01, 100.0, 100.0, 100.0, 100.0]) {
        point.by_launch.iter_mut().for_each(|figure| figure.typical_ns *= factor);
    }
    scene.write("base.json", serde_json::to_string(&result).unwrap());
    let done = scene.run(&format!("{run} --baseline base.json")).exits(1);
    assert_eq!(confirmations(&done), [4, 4, 4, 0, 0]);
    assert_eq!(verdicts(&done).iter().filter(|verdict| verdict.fails()).count(), 1);
}
