use fabscope::model::fault::FaultKind;

use crate::support::{CHECK_ALL, mpich, run, set_of};

const EVERY_MODE: &str = "--set rma_window=all --set sync=all";

#[test]
fn every_window_and_sync_mode_passes_on_both_mpis() {
    let benchmarks = "put-latency,get-latency,put-bandwidth,get-bandwidth,put-bibandwidth,atomic,fetch-atomic,compare-atomic";
    for backend in ["--backend mpi --ranks 2,3", &mpich()] {
        let flags = format!(
            "{backend} {EVERY_MODE} --sizes 0,4,400 --window 1,3 --set datatype=int32 --set contended=false,true"
        );
        for validation in [CHECK_ALL, "--iterations 4 --set warmup=0"] {
            let done = run(&format!("fabscope run --benchmark {benchmarks} {flags} {validation}"));
            assert_eq!(done.failed(|point| point.case.to_string()), set_of(""));
            done.exits(0).prints("MPI_Fetch_and_op; MPI_Get_accumulate");
        }
    }
}

#[test]
fn each_check_can_fail() {
    // The case, the harm, and who finds what in which message.
    let faults = [
        ("put-bandwidth --sizes 100", "flip,rank=1,at=9", 1, 9, FaultKind::Corrupt),
        ("put-bibandwidth --sizes 100", "stale,rank=0,at=5", 0, 5, FaultKind::Stale { matches: 4 }),
        ("get-latency --sizes 100 --set sync=fence", "flip,rank=1,at=3", 1, 3, FaultKind::Corrupt),
        ("get-bandwidth --sizes 100", "flip,rank=0,at=15", 0, 15, FaultKind::Corrupt),
        ("atomic", "flip,rank=1,at=2", 1, 2, FaultKind::WrongTarget),
        (
            "fetch-atomic --set datatype=long-double",
            "flip,rank=0,at=6",
            0,
            6,
            FaultKind::WrongFetch,
        ),
        ("compare-atomic --set datatype=int32", "stale,rank=0,at=1", 0, 1, FaultKind::WrongFetch),
        ("atomic --set contended=true --ranks 3", "flip,rank=0", 0, 0, FaultKind::LostUpdate),
        (
            "fetch-atomic --set contended=true --ranks 3",
            "stale,rank=2,at=1",
            0,
            0,
            FaultKind::RepeatedFetch,
        ),
    ];
    for (case, harm, rank, message, kind) in faults {
        let done = run(&format!(
            "fabscope run --backend mpi --benchmark {case} --window 4 {CHECK_ALL} --inject {harm}"
        ))
        .exits(3);
        let fault = done.fault();
        assert_eq!((fault.rank, fault.message, fault.damage.kind), (rank, message, kind), "{case}");
    }
}

#[test]
fn a_steady_fault_is_found_under_sample() {
    let flags = "--backend mpi --sizes 8 --inject flip,rank=1,every=1";
    let done =
        run(&format!("fabscope run --benchmark put-latency,put-bandwidth,atomic {flags}")).exits(3);
    assert_eq!(
        done.failed(|point| point.case.benchmark.to_string()),
        set_of("put-latency put-bandwidth atomic")
    );
}

#[test]
fn fence_and_pscw_time_half_a_ping_pong_and_the_rest_a_whole_operation() {
    let flags =
        "--benchmark put-latency --backend mpi --sizes 8 --iterations 6 --set sync=flush,fence";
    let done = run(&format!("fabscope run {flags} --inject delay,every=1,time=40ms")).exits(0);
    let [whole, half] =
        [0, 1].map(|nth| done.result().points[nth].figures.time_ns.as_ref().unwrap().min.unwrap());
    assert!(whole >= 3.99e7 && (1.99e7..3.99e7).contains(&half), "{whole} {half}");
}
