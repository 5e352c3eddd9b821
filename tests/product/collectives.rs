use fabscope::model::fault::FaultKind;
use fabscope::model::result::PointStatus;

use crate::support::{CHECK_ALL, Scene, run, set_of};

on_each_backend!(
    one_wrong_element_on_a_rank_that_is_not_the_root_is_found,
    a_delayed_rank_is_named
);

fn one_wrong_element_on_a_rank_that_is_not_the_root_is_found(backend: &str) {
    let faults = [
        ("allreduce", 37, 36, FaultKind::WrongResult),
        ("bcast", 63, 63, FaultKind::Corrupt),
        ("alltoall", 78, 78, FaultKind::Corrupt),
    ];
    for (benchmark, byte, offset, kind) in faults {
        let flags = format!(
            "{backend} --ranks 3 --sizes 72 {CHECK_ALL} --inject flip,rank=2,at=3,offset={byte}"
        );
        let done = run(&format!("fabscope run --benchmark {benchmark} {flags}")).exits(3);
        let fault = done.fault();
        assert_eq!(
            (fault.rank, fault.message, fault.damage.offset, fault.damage.kind),
            (2, 3, Some(offset), kind)
        );
    }
}

fn a_delayed_rank_is_named(backend: &str) {
    let flags =
        "--benchmark allreduce --ranks 3 --sizes 8 --iterations 6 --validate off --set warmup=0";
    let done =
        run(&format!("fabscope run {flags} {backend} --inject delay,rank=1,every=1,time=100ms"))
            .exits(0);
    let figures = &done.result().points[0].figures;
    let by_rank = figures.by_rank.as_ref().unwrap();
    assert_eq!((by_rank.most_often_last, by_rank.slowest.rank, by_rank.means.len()), (1, 1, 3));
    let times = figures.time_ns.as_ref().unwrap();
    assert!(times.min > Some(1e8) && figures.rank_mean_ns < Some(times.mean));
}

#[test]
fn the_textbook_algorithms_are_right_at_any_rank_count() {
    let flags = "--backend tcp,libfabric --set collectives=messages --ranks 2,3,5,8 --sizes 0,4,100K --set root=1,rotate";
    let done = run(&format!(
        "taskset -c 0,1 fabscope run --benchmark barrier,bcast,allreduce,allgather,alltoall {flags} {CHECK_ALL}"
    ));
    let done =
        done.exits(0).prints("recursive doubling over messages").says("more ranks than cores");
    assert!(done.result().points.iter().all(|point| point.status == PointStatus::Ok));
    assert_eq!(done.failed(|point| point.case.to_string()), set_of(""));
}

#[test]
fn a_cell_of_the_grid_shows_its_worst_size() {
    let profile = r#"
        defaults = { benchmark = "allreduce", backend = "tcp", op = ["sum", "max"] }
        case = [{ sizes = 8 }, { sizes = "4K" }]
    "#;
    let line = format!("fabscope run p.toml {CHECK_ALL} --inject flip,rank=1,at=12");
    Scene::new().write("p.toml", profile).run(&line).exits(3).prints("# float     passed  FAILED");
}

#[test]
fn nothing_passes_where_there_is_nothing_to_check() {
    let done = run("fabscope run --benchmark bcast --backend tcp --sizes 0").exits(0).prints("n/a");
    assert_eq!(done.result().points[0].validation.checked, 0);
}

#[test]
fn the_textbook_allreduce_knows_every_op() {
    let flags = "--backend tcp --ranks 3 --sizes 4K --set op=all --set datatype=all";
    let done = run(&format!("fabscope run --benchmark allreduce {flags} {CHECK_ALL}")).exits(0);
    assert_eq!(done.failed(|point| point.case.to_string()), set_of(""));
    assert_eq!(
        done.result().points.iter().filter(|point| point.status == PointStatus::Ok).count(),
        8 * 10 + 2 * 4
    );
}

#[test]
fn what_makes_no_sense_gets_its_reason_and_no_launch() {
    let refusals = [
        ("allreduce --sizes 6", "no multiple of 4 B, one float"),
        (
            "reduce-scatter-block --sizes 16 --ranks 3",
            "no multiple of 12 B, an element for each rank",
        ),
        ("message-rate --ranks 3", "an even number of ranks, not 3"),
        ("allreduce --set op=band", "MPI does not define band on float"),
        ("allreduce --set op=cswap", "cswap is not an op of allreduce"),
        ("reduce --set datatype=int128", "MPI has no int128"),
        ("bcast --set root=2", "root 2 is not among the 2 ranks"),
        ("neighbor-alltoall --set topology=stencil:1:1", "needs sides over 2"),
        ("alltoallv --sizes 1G", "end at 2^31 - 1"),
    ];
    for (flags, reason) in refusals {
        let done =
            run(&format!("fabscope run --backend mpi --benchmark {flags}")).exits(4).says(reason);
        assert!(done.result().launches.is_empty());
    }
    run("fabscope run --backend tcp --benchmark iallreduce")
        .exits(4)
        .says("the tcp backend has no iallreduce");
}

#[cfg(feature = "mpi")]
mod mpi {
    use fabscope::model::catalogue::{Benchmark, Pattern};
    use fabscope::model::result::{Phase, Point};
    use itertools::Itertools;

    use super::*;
    use crate::support::mpich;

    fn suite() -> String {
        let is_in_it = |row: &Benchmark| {
            matches!(row.pattern, Pattern::TwoSided(..) | Pattern::Collective(_) | Pattern::Startup)
        };
        format!(
            "fabscope run --benchmark {} --window 4",
            Benchmark::all().into_iter().filter(is_in_it).join(",")
        )
    }

    fn benchmark_and_ranks(point: &Point) -> String {
        format!("{}/{}", point.case.benchmark, point.case.ranks)
    }

    #[test]
    fn everything_passes_on_open_mpi_but_its_known_fault() {
        let variants = "--sizes 0,120,60000 --set in_place=false,true --set root=0,rotate";
        let done = run(&format!("{} --backend mpi --ranks 2,3,5 {variants} {CHECK_ALL}", suite()))
            .exits(3);
        let swapped = "ineighbor-alltoall/2 ineighbor-alltoallv/2 ineighbor-alltoallw/2 neighbor-alltoall-persistent/2
            neighbor-alltoallv-persistent/2 neighbor-alltoallw-persistent/2";
        assert_eq!(done.failed(benchmark_and_ranks), set_of(swapped));
        let skipped =
            done.result().points.iter().filter(|point| point.status == PointStatus::Skipped);
        assert!(
            skipped.into_iter().all(|point| point.reason.as_ref().unwrap().contains("even number"))
        );
    }

    #[test]
    fn everything_passes_on_mpich_but_its_known_faults() {
        let flags = "--ranks 2,3 --sizes 120 --validate all --iterations 2 --set warmup=0";
        let done = run(&format!("{} {} {flags}", suite(), mpich()));
        if done.library().starts_with("MPICH 5") {
            return assert_eq!(done.exits(0).failed(benchmark_and_ranks), set_of(""));
        }
        let known =
            "neighbor-alltoallv/2 neighbor-alltoallw/2 ineighbor-alltoallv/2 ineighbor-alltoallw/2
            neighbor-alltoallv-persistent/2 neighbor-alltoallw-persistent/2
            gather-persistent/2 gather-persistent/3 scatter-persistent/2 scatter-persistent/3
            allgather-persistent/2";
        assert_eq!(done.exits(3).failed(benchmark_and_ranks), set_of(known));
    }

    #[test]
    fn every_legal_type_and_op_reduces_exactly() {
        let flags = "--backend mpi --ranks 2,3,4 --sizes 8K --set op=all --set datatype=all";
        let done =
            run(&format!("fabscope run --benchmark allreduce,scan {flags} {CHECK_ALL}")).exits(0);
        assert_eq!(done.failed(benchmark_and_ranks), set_of(""));
    }

    #[test]
    fn a_sample_checks_each_root_of_a_rotation() {
        let flags =
            "--backend mpi --ranks 3 --sizes 1M --set root=rotate --inject flip,rank=2,every=1";
        let done = run(&format!("fabscope run --benchmark gather,reduce {flags}")).exits(3);
        assert_eq!(done.failed(benchmark_and_ranks), set_of("gather/3 reduce/3"));
    }

    #[test]
    fn every_kind_of_topology_passes() {
        let topologies = r#"'topology=["cart:2", "stencil:1:2", "graph:0>1 0>2 0>2 3>0 4>4"]'"#;
        let flags = format!("--backend mpi --ranks 5 --sizes 100 --set {topologies} {CHECK_ALL}");
        let done = run(&format!(
            "fabscope run --benchmark neighbor-allgatherv,neighbor-alltoallw {flags}"
        ))
        .exits(0);
        assert!(done.result().points.iter().all(|point| point.status == PointStatus::Ok));
    }

    #[test]
    fn the_parts_of_an_overlap_add_up() {
        let flags = "--backend mpi --sizes 64K --set test_calls=0,3 --set barrier=messages";
        let done = run(&format!("fabscope run --benchmark iallreduce {flags}"))
            .exits(0)
            .prints("barrier between calls: messages");
        for point in &done.result().points {
            let (phases, overall) =
                (point.figures.phases_ns.as_ref().unwrap(), point.figures.rank_mean_ns.unwrap());
            assert_eq!(phases.contains_key(&Phase::Test), point.case.test_calls > Some(0));
            assert!(
                ((phases.values().sum::<f64>() - phases[&Phase::Pure]) / overall - 1.0).abs()
                    < 1e-6
            );
            let formula = 1.0 - (overall - phases[&Phase::Compute]) / phases[&Phase::Pure];
            assert_eq!(point.figures.overlap, Some(formula.max(0.0)));
        }
    }

    #[test]
    fn both_calls_of_an_overlap_and_persistent_requests_are_checked() {
        for (benchmark, message) in [
            ("iallreduce", 0),
            ("iallreduce", 7),
            ("bcast-persistent", 3),
            ("bandwidth-persistent", 200),
        ] {
            let flags =
                format!("--backend mpi --sizes 64 {CHECK_ALL} --inject flip,rank=1,at={message}");
            assert_eq!(
                run(&format!("fabscope run --benchmark {benchmark} {flags}"))
                    .exits(3)
                    .fault()
                    .message,
                message
            );
        }
    }

    #[test]
    fn an_oversubscribed_run_is_flagged_keeps_its_budget_and_does_not_stall() {
        let flags = "--benchmark allreduce --ranks 5 --sizes 4..64 --set time=5ms --set launch.stall_timeout=5s";
        let done = run(&format!("taskset -c 0,1 fabscope run {flags} {}", mpich())).exits(0);
        assert!(done.result().launches[0].oversubscribed);
        // Each visit lasts longer than the budget, so a point that keeps to it has just one.
        assert!(done.result().points.iter().all(|point| point.figures.rounds == Some(1)));
    }

    #[test]
    fn the_built_in_profiles_run() {
        for profile in ["collectives", "osu", "one-sided"] {
            let done = run(&format!("fabscope run {profile} --sizes 8 --iterations 6")).exits(0);
            assert_eq!(done.failed(benchmark_and_ranks), set_of(""));
        }
    }
}
