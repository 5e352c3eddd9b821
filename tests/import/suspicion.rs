//! What a log tells beside its table must keep the table from passing.

use fabscope::model::result::{PointStatus, RunStatus};

use crate::{latency, point, read, refuses, time};

const CHECKED: &str = "# OSU MPI Latency Test v7.4\n# Size       Avg Latency(us)        Validation\n\
    1                       0.20              Pass\n";

fn nccl(rows: &str) -> String {
    format!(
        "# Collective test starting: all_reduce_perf\n\
         #  size  count  type  redop  root  time  algbw  busbw #wrong\n{rows}"
    )
}

#[test]
fn wrong_data_that_marks_no_row_fails_every_checked_row() {
    for sign in ["DATA VALIDATION ERROR: osu_latency exited with status 1", "Fail"] {
        let result = read(&format!("{CHECKED}{sign}\n"));
        assert!(
            result.has_wrong_data() && result.points[0].status == PointStatus::Failed,
            "{sign}"
        );
    }
}

#[test]
fn wrong_data_counts_in_a_row_that_is_left_out() {
    assert!(read(&nccl("8 4 half sum -1 10.00 0.00 0.00 9\n")).has_wrong_data());
}

#[test]
fn a_broken_row_or_a_kill_leaves_the_run_incomplete() {
    let split =
        format!("{CHECKED}2  0.[cn01] a warning\n4                       0.20              Pass\n");
    assert_eq!(read(&split).status, RunStatus::Interrupted);
    let killed = format!("{CHECKED}srun: error: cn01: task 1: Killed\n");
    assert_eq!(read(&killed).status, RunStatus::Failed);
}

#[test]
fn runs_that_differ_are_not_pooled_as_launches() {
    let with = |tls: &str| format!("UCX_TLS={tls} mpirun -np 2 osu_latency\n{}", latency(1.0));
    refuses(&(with("rc") + &with("tcp")), "--as-launches", "different settings");
    let allreduce =
        "# OSU MPI Allreduce Latency Test v7.4\n# Size       Avg Latency(us)\n4    1.00\n";
    refuses(&allreduce.repeat(2), "--as-launches", "Give --ranks");
}

#[test]
fn a_wrapper_a_redirection_and_an_exponent_are_read_rightly() {
    let table = "# OSU MPI Allreduce Latency Test v7.4\n# Size       Avg Latency(us)\n4    1.00\n";
    assert_eq!(
        read(&format!("mpirun -n 8 nice -n 10 osu_allreduce\n{table}")).points[0].case.ranks,
        8
    );
    let table = latency(1.0).replace("MPI", "MPI-CUDA");
    let mixed = read(&format!("mpirun -np 2 osu_latency -d cuda H D 2>&1 | tee log\n{table}"));
    assert_eq!(mixed.points[0].case.memory.to_string(), "host:cuda");
    let slow = read(&nccl("8 2 float sum -1 1.2e+07 0.00 0.00 0\n"));
    assert_eq!(time(point(&slow, "allreduce", 8)), 1.2e10);
}
