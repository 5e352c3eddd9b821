//! What each tool's figures mean.

use fabscope::model::case::{Backend, RmaSync, RmaWindow};
use fabscope::model::catalogue::Benchmark;
use fabscope::model::element::Datatype;
use fabscope::model::result::{Phase, PointStatus, RunStatus, ValidationStatus};
use itertools::Itertools;

use super::*;

const PASSED: Option<ValidationStatus> = Some(ValidationStatus::Passed);

#[test]
fn osu_with_each_option() {
    let result = read(OSU);
    assert_eq!(result.status, RunStatus::Complete, "{:?}", result.warnings);
    let pingpong = point(&result, "pingpong", 4);
    let times = pingpong.figures.time_ns.as_ref().unwrap();
    assert_eq!((times.typical, times.p50, times.p99), (1010.6, Some(892.0), Some(1377.5)));
    assert_eq!((times.min, times.ci95, pingpong.validation.status), (None, None, PASSED));
    assert_eq!(result.launches[0].fabric.library, "OSU 7.4");

    let stream = point(&result, "bandwidth", 4);
    assert_eq!((stream.case.window, stream.figures.bytes_per_s), (Some(16), Some(16_905_500.0)));
    near(Some(time(stream)), 16.0 * 4.0 / 16.9055e-3);
    let of = |name: &'static str| {
        result.points.iter().filter(move |p| p.case.benchmark.name == name && p.size == 8)
    };
    let datatypes = of("bandwidth").map(|point| point.case.datatype).collect_vec();
    assert_eq!(datatypes, [None, Some(Datatype::Int32), Some(Datatype::Float)]);
    let narrow = of("message-rate").find(|point| point.case.window == Some(2)).unwrap();
    assert_eq!((narrow.figures.bytes_per_s, of("message-rate").count()), (Some(7_515_600.0), 10));

    let allreduce = point(&result, "allreduce", 8);
    assert_eq!((allreduce.case.ranks, allreduce.case.datatype), (2, Some(Datatype::Int8)));
    let figures = &allreduce.figures;
    assert_eq!(
        (figures.rank_mean_ns, figures.rank_range_ns),
        (Some(1813.7), Some([1157.8, 2469.7]))
    );
    let figures = &point(&result, "iallreduce", 4).figures;
    assert_eq!(
        (figures.overlap, figures.phases_ns.as_ref().unwrap()[&Phase::Pure]),
        (Some(0.530083), 3571.4)
    );
    assert_eq!(
        [time(point(&result, "barrier", 0)), time(point(&result, "ibarrier", 0))],
        [186_855.4, 4270.0]
    );

    let put = &point(&result, "put-latency", 4).case;
    assert_eq!((put.sync, put.rma_window), (Some(RmaSync::Fence), Some(RmaWindow::Create)));
    assert_eq!(point(&result, "atomic", 4).validation.status, PASSED);
    assert_eq!(point(&result, "compare-atomic", 1).validation.status, None);
    assert_eq!(of("pingpong").map(|point| point.case.children).collect_vec(), [None, Some(2)]);
    let left_out = ["Multi-threaded", "Init", "derived datatype"];
    assert_eq!(result.warnings.len(), left_out.len(), "{:?}", result.warnings);
    assert!(result.warnings.iter().zip(left_out).all(|(warning, name)| warning.contains(name)));
}

#[test]
fn older_osu_leaves_unknown_what_it_does_not_print() {
    let result = read(OLDER_OSU);
    let empty = point(&result, "pingpong", 0);
    assert_eq!((time(empty), empty.figures.bytes_per_s), (1410.0, None));
    assert_eq!(empty.case.memory.to_string(), "cuda:host");
    assert_eq!(point(&result, "ibcast", 4).case.datatype, Some(Datatype::Int32));
    assert!(result.points.iter().all(|point| point.validation.status.is_none()));
    let stream = point(&result, "bandwidth", 65536);
    assert_eq!((stream.case.window, stream.figures.bytes_per_s), (None, Some(11_873_450_000.0)));
    assert!(serde_json::to_value(point(&result, "alltoall", 1)).unwrap()["ranks"].is_null());

    let told = try_read(OLDER_OSU, "--ranks 96 --window 64").unwrap();
    assert_eq!(
        [point(&told, "alltoall", 1).case.ranks, point(&told, "pingpong", 1).case.ranks],
        [96, 2]
    );
    near(Some(time(point(&told, "bandwidth", 65536))), 64.0 * time(stream));
}

#[test]
fn osu_titles_name_their_benchmarks() {
    let titles = [
        ("MPI Non-blocking All-to-Allv Personalized Exchange Latency", "ialltoallv"),
        ("MPI Neighborhood All-to-Allv Latency", "neighbor-alltoallv"),
        ("MPI Non-blocking Neighborhood Allgather Latency", "ineighbor-allgather"),
        ("MPI Reduce_scatter_block Latency", "reduce-scatter-block"),
        ("MPI-CUDA Broadcast Persistent Latency", "bcast-persistent"),
        ("MPI Latency Persistent", "pingpong-persistent"),
        ("MPI_Get-CUDA latency", "get-latency"),
        ("NCCL-CUDA Allreduce Latency", "allreduce"),
    ];
    let titled = |title| latency(2.5).replace("MPI Latency", title);
    for (title, name) in titles {
        assert_eq!(
            read(&titled(title)).points[0].case.benchmark,
            name.parse::<Benchmark>().unwrap()
        );
    }
    refuses(&titled("OpenSHMEM Reduce Latency"), "", "no benchmark that measures the same");
    refuses(&titled("MPI-ROCM Latency"), "", "no rocm memory");
    // OSU gives this program the title of another.
    let twin = titled("MPI All-to-Allw Personalized Exchange Latency");
    point(&read(&format!("$ srun -n4 ./osu_neighbor_alltoallw\n{twin}")), "neighbor-alltoallw", 8);
    let untitled = latency(2.5).split_once('\n').unwrap().1.to_string();
    refuses(&untitled, "", "--benchmark");
    refuses(&untitled, "--benchmark bandwidth", "not the columns");
    point(&try_read(&untitled, "--benchmark bcast").unwrap(), "bcast", 8);
}

#[test]
fn a_row_that_says_passed_does_not_outweigh_another_rank() {
    let result = read(WRONG_ATOMIC);
    let atomic = &result.points[0];
    assert!(result.has_wrong_data());
    assert_eq!(
        (atomic.validation.status, &atomic.figures.time_ns),
        (Some(ValidationStatus::Failed), &None)
    );
    let rows_only = WRONG_ATOMIC.lines().filter(|line| line.starts_with(['#', '1'])).join("\n");
    assert_eq!(read(&rows_only).points[0].validation.status, None);
}

#[test]
fn imb_in_each_part() {
    let result = read(IMB);
    assert_eq!(
        (result.status, result.warnings.len()),
        (RunStatus::Complete, 1),
        "{:?}",
        result.warnings
    );
    assert!(result.warnings[0].contains("Sendrecv: left out"));
    let large = point(&result, "pingpong", 1 << 20);
    assert_eq!((time(large), large.figures.bytes_per_s), (81_920.0, Some(12.8e9)));
    // 0.33 has two digits, and the rate five.
    near(Some(time(point(&result, "pingpong", 64))), 64.0 / 0.19632);
    assert_eq!(point(&result, "pingpong", 2 << 20).status, PointStatus::Skipped);

    let both = point(&result, "bibandwidth", 1000);
    assert_eq!(
        (both.case.ranks, both.case.window, both.figures.bytes_per_s),
        (4, Some(32), Some(4e9))
    );
    near(Some(time(both)), 2.0 * 2.0 * 32.0 * 250.0);
    assert_eq!(point(&result, "bibandwidth", 0).figures.messages_per_s, Some(8e6));
    assert_eq!(
        point(&result, "bandwidth", 1 << 20).figures.bytes_per_s,
        Some(6000.0 * 1_048_576.0)
    );

    let scatter = point(&result, "reduce-scatter", 4 * 16);
    assert_eq!(
        (scatter.figures.rank_mean_ns, scatter.case.datatype),
        (Some(2580.0), Some(Datatype::Float))
    );
    point(&read(&IMB.replace("2021.3", "2018 Update 1")), "reduce-scatter", 16);
    let pairs = point(&result, "multi-pingpong", 8);
    assert_eq!(
        (pairs.case.ranks, time(pairs), pairs.figures.rank_range_ns),
        (4, 3000.0, Some([2000.0, 4000.0]))
    );
    assert_eq!(time(point(&result, "barrier", 0)), 1740.0);
    let overlapped = &point(&result, "iallgather", 256).figures;
    assert_eq!((overlapped.overlap, overlapped.rank_mean_ns), (Some(0.5), None));
    assert_eq!(time(point(&result, "put-latency", 4096)), 3200.0);
    let puts = point(&result, "put-bandwidth", 4096);
    assert_eq!((puts.case.window, puts.figures.bytes_per_s), (Some(1000), Some(8e9)));
}

#[test]
fn imb_defects_can_fail_a_point_but_not_pass_it() {
    let table = "# Benchmarking PingPong\n#bytes #repetitions t[usec] Mbytes/sec defects\n8 10 2.00 4.00 0.00\n";
    assert_eq!(read(table).points[0].validation.status, None);
    assert!(read(&table.replace("0.00", "0.25")).has_wrong_data());
    assert_eq!(
        read(&format!("{table}Process 1: Got invalid buffer:\n")).points[0].status,
        PointStatus::Failed
    );
}

#[test]
fn fabtests_takes_its_test_and_its_exact_size_from_the_command() {
    let result = read(LIBFABRIC);
    let stream = point(&result, "bandwidth", 1536);
    assert_eq!((stream.case.path(), time(stream)), ("libfabric/tcp".into(), 1_824_670.0));
    assert_eq!(time(point(&result, "pingpong", 100_000)), 31_498_620.0);
    near(point(&result, "get-bandwidth", 64).figures.bytes_per_s, 64.0 / 269.92e-6);
    near(Some(time(point(&result, "bandwidth", 64))), 3_022_781.25);
    assert_eq!(point(&result, "pingpong", 1 << 20).figures.bytes_per_s, Some(179_610_000.0));

    let table = LIBFABRIC.lines().skip(4).take(2).join("\n");
    refuses(&table, "", "--benchmark");
    refuses(&table, "--benchmark pingpong", "`97k` is cut short");
    refuses(&table, "--benchmark pingpong --sizes 97K", "Nothing in --sizes fits");
    point(&try_read(&table, "--benchmark pingpong --sizes 8,100000").unwrap(), "pingpong", 100_000);
}

#[test]
fn ucx_perftest_in_each_layout() {
    let result = read(UCX);
    assert_eq!(result.status, RunStatus::Complete);
    assert_eq!(time(point(&result, "pingpong", 8)), 727.0);
    let streams = result.points.iter().filter(|point| point.size == 4096);
    let rates = streams.map(|point| point.figures.bytes_per_s.unwrap() / 1_048_576.0);
    assert_eq!(rates.collect_vec(), [28.42, 19.64, 16.59]);
    // Only the box of the loopback run tells its size.
    point(&result, "bandwidth", 8);
    assert!(result.warnings[0].contains("ucp_put_lat: left out"));

    // The old table has no last row of its own, and counts a pingpong's rates by round trips.
    let old = "| # iterations | typical | average | overall | average | overall | average | overall |\n\
               400000 1.240 1.300 1.300 2.93 2.93 384615 384615\n\
               1000000 1.240 1.217 1.250 3.13 3.05 410847 400000\n";
    let result = try_read(old, "--benchmark pingpong --sizes 1..1M").unwrap();
    assert_eq!((result.points.len(), time(point(&result, "pingpong", 8))), (1, 1250.0));
    near(result.points[0].figures.bytes_per_s, 6.4e6);

    let batch = "sizes,iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n\
                 small, 200,1.000,1.000,1.000,976.56,976.56,1000000,1000000\n\
                 large, 200,2.000,2.000,2.000,1953.13,1953.13,500000,500000\n";
    let result = try_read(batch, "--benchmark bandwidth --sizes 4K,1K").unwrap();
    assert_eq!(
        result.points.iter().map(|point| (point.size, time(point))).collect_vec(),
        [(1024, 1000.0), (4096, 2000.0)]
    );
}

#[test]
fn nccl_tests_has_osus_sizes_and_two_results_a_row() {
    let result = read(NCCL);
    assert_eq!((result.status, result.points.len()), (RunStatus::Complete, 6));
    assert_eq!(result.launches[0].fabric.library, "nccl-tests 2.17.6 with NCCL 2.27.3");
    let gather = point(&result, "allgather", 1 << 20);
    assert_eq!(
        (gather.case.backend, gather.case.ranks, gather.case.in_place),
        (Backend::Nccl, 4, Some(false))
    );
    assert_eq!(
        (time(gather), gather.figures.algbw, gather.figures.busbw),
        (131_100.0, Some(32e9), Some(24e9))
    );
    near(point(&result, "allgather", 16).figures.busbw, 0.75 * 64.0 / 16e-6);
    assert_eq!((result.points[3].case.in_place, time(&result.points[3])), (Some(true), 104_900.0));
    assert!(result.points.iter().all(|point| point.validation.status == PASSED));

    let unchecked = read(&NCCL.replace("validation: 1", "validation: 0"));
    assert!(unchecked.points.iter().all(|point| point.validation.status.is_none()));
    let wrong = read(&NCCL.replace("30.00      0", "30.00     12"));
    assert_eq!(
        wrong.points.iter().positions(|point| point.status == PointStatus::Failed).collect_vec(),
        [3]
    );
    assert_eq!(read(&NCCL.replace("0 OK", "2 FAILED")).points[4].status, PointStatus::Failed);
    refuses(
        &NCCL.replace("starting: all_gather", "starting: broadcast"),
        "",
        "busbw is not that of bcast",
    );
    refuses(&NCCL.replace("$ ./build/all_reduce_perf", ""), "", "--benchmark");
    refuses(&NCCL.replace("#  Rank", "#"), "", "--ranks");
}
