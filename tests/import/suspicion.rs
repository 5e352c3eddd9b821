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

#[test]
fn a_report_that_broke_into_a_row_counts() {
    let row = format!("{CHECKED}2                       0.20              ");
    assert!(
        read(&format!("{row}FailDATA VALIDATION ERROR: osu_latency exited\n")).has_wrong_data()
    );
    assert!(read(&format!("{row}Fail[cn01:4711] a warning\n")).has_wrong_data());
    let crashed = read(&format!("{row}[cn01:4711] *** Process received signal ***\n"));
    assert_eq!(crashed.status, RunStatus::Failed);
    assert!(!read(&format!("{row}[cn01:4711] Failed to create a queue\n")).has_wrong_data());
}

#[test]
fn another_programs_fail_is_no_wrong_data() {
    assert_eq!(read(&format!("{CHECKED}node_health: Fail\n")).status, RunStatus::Complete);
}

#[test]
fn imbs_defects_count_in_a_table_that_is_left_out() {
    let table = |defects| {
        format!(
            "# Benchmarking Sendrecv\n# #processes = 2\n\
         #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec] Mbytes/sec defects\n\
         4 1000 1.00 1.00 1.00 8.00 {defects}\n{}",
            latency(1.0)
        )
    };
    assert!(read(&table("1.00")).has_wrong_data() && !read(&table("0.00")).has_wrong_data());
}

#[test]
fn the_last_line_of_old_nccl_tests_does_not_vouch_for_an_alltoall_in_place() {
    let result = read(
        "./alltoall_perf -g 2\n# Using devices\n#   Rank  1 Pid 5897 on x0 device 1\n\
         # size count type redop time algbw busbw error time algbw busbw error\n\
         134217728 16777216 float 2000.0 67.11 33.55 0e+00 2000.0 67.11 33.55 1e+00\n\
         # Out of bounds values : 0 OK\n",
    );
    let checks =
        Vec::from_iter(result.points.iter().map(|point| point.validation.status.is_some()));
    assert_eq!(checks, [true, false]);
}

#[test]
fn a_command_goes_on_after_a_backslash() {
    let with =
        |tls: &str| format!("UCX_TLS={tls} \\\n  mpirun -np 2 \\\n  osu_latency\n{}", latency(1.0));
    refuses(&(with("rc") + &with("tcp")), "--as-launches", "different settings");
    assert_eq!(read(&format!("{CHECKED}waiting \\\ncn01: Killed\n")).status, RunStatus::Failed);
}

#[test]
fn a_server_and_its_client_are_one_run() {
    let side = |name| {
        format!(
            "  {name}_cmd: fi_rdm_pingpong -p tcp\n  {name}_stdout: |\n\
         bytes iters total time MB/sec usec/xfer Mxfers/sec\n64 1k 125k 0.02s 6.40 10.00 0.10\n"
        )
    };
    let result = read(&(side("server") + &side("client")));
    assert_eq!((result.launches.len(), result.points.len()), (1, 1));
}

#[test]
fn rccl_is_not_taken_for_nccl() {
    let log = nccl("8 2 float sum -1 10.00 0.00 0.00 0\n")
        .replace("#  size", "rccl-tests: Version 2\n#  size");
    refuses(&log, "", "no ROCm memory");
}
