//! What is particular to UCX. The tests of every backend run on it too.

use fabscope::model::fault::FaultKind;
use fabscope::model::result::{Point, PointStatus};
use itertools::Itertools;

use crate::support::{CHECK_ALL, Finished, UCX_SHM, UCX_TCP, run, set_of};

const ONE_POINT: &str = "fabscope run --benchmark pingpong --sizes 8";

#[track_caller]
fn all_pass(line: &str) -> Finished {
    let done = run(line).exits(0);
    assert_eq!(done.failed(|point| point.case.to_string()), set_of(""), "{line}");
    assert_eq!(done.result().warnings.iter().find(|text| text.contains("last point")), None);
    done
}

#[test]
fn tagged_and_active_messages_pass_at_each_protocol_with_each_wait() {
    let cases = "--benchmark pingpong,bandwidth,bibandwidth --sizes 0,1,93,8257,20554,300K";
    let keys = "--window 1,70 --set tagged=true,false --set wait=poll,block";
    for backend in [UCX_SHM, UCX_TCP] {
        let done = all_pass(&format!("fabscope run {backend} {cases} {keys} {CHECK_ALL}"));
        assert!(done.statuses().iter().all(|status| *status == PointStatus::Ok));
        assert!(done.result().launches.iter().all(|launch| launch.output.is_empty()));
    }
}

#[test]
fn active_messages_keep_their_senders_apart_and_their_faults_are_found() {
    let flags = format!("{UCX_SHM} --set tagged=false --window 4 {CHECK_ALL}");
    all_pass(&format!("fabscope run --benchmark fan-in,fan-out --ranks 3 --sizes 8,64K {flags}"));
    for size in [100, 100_000] {
        let line = format!("fabscope run --benchmark bandwidth --sizes {size} {flags}");
        let done = run(&format!("{line} --inject short,rank=0,at=5")).exits(3);
        let fault = done.fault();
        assert_eq!((fault.message, fault.damage.kind), (5, FaultKind::Short { length: size - 1 }));
    }
}

#[test]
fn puts_and_gets_pass_on_each_kind_of_memory_and_completion() {
    let benchmarks = "put-latency,get-latency,put-bandwidth,get-bandwidth,put-bibandwidth";
    let keys = "--set rma_window=allocate,create --set completion=delivery,local --window 5";
    for backend in [UCX_SHM, UCX_TCP] {
        let line = format!("fabscope run {backend} --benchmark {benchmarks} {keys} {CHECK_ALL}");
        let done = all_pass(&format!("{line} --sizes 0,1,4097,300K"))
            .prints("ucp_put_nbx and ucp_ep_flush_nbx")
            .prints("skipped at 0: at 0 B, ucp_get_nbx returns without sending");
        let mut points = done.result().points.iter();
        assert!(points.all(|point| (point.status == PointStatus::Ok) == (point.size > 0)));
    }
}

#[test]
fn exactly_the_atomics_that_ucx_has_run_and_only_debians_broken_ones_fail() {
    let matrix = "--benchmark atomic,fetch-atomic,compare-atomic --set op=all --set datatype=all";
    let name = |point: &Point| format!("{}/{}", point.case.benchmark, point.case.op.unwrap());
    // Debian 12's build for x86-64 drops the operand of these on shared memory: see docs/ucx.md.
    let broken = "fetch-atomic/band fetch-atomic/bor fetch-atomic/bxor";
    let sound = "atomic/sum atomic/band atomic/bor atomic/bxor fetch-atomic/sum fetch-atomic/write \
        compare-atomic/cswap";
    for backend in [UCX_SHM, UCX_TCP] {
        let done = run(&format!("fabscope run {backend} {matrix} --window 3 {CHECK_ALL}"));
        let is_debians = done.library() == "UCX 1.13.1";
        let fails = is_debians && backend == UCX_SHM && cfg!(target_arch = "x86_64");
        assert_eq!(done.failed(name), set_of(if fails { broken } else { "" }));
        let ran = done.result().points.iter().filter(|point| point.status != PointStatus::Skipped);
        let ran = ran.map(name).collect_vec();
        assert_eq!((set_of(&ran.join(" ")), ran.len()), (set_of(&format!("{sound} {broken}")), 40));
        let contended = "--benchmark atomic,fetch-atomic --set contended=true --ranks 3";
        all_pass(&format!("fabscope run {backend} {contended} --window 3 {CHECK_ALL}"));
    }
}

#[test]
fn each_one_sided_check_can_fail() {
    let faults = [
        ("put-bandwidth --sizes 100", "flip,rank=1,at=9", FaultKind::Corrupt),
        ("get-bandwidth --sizes 100", "stale,rank=0,at=5", FaultKind::Stale { matches: 4 }),
        ("atomic", "flip,rank=1,at=2", FaultKind::WrongTarget),
        ("compare-atomic", "flip,rank=0,at=1", FaultKind::WrongFetch),
    ];
    for (case, harm, kind) in faults {
        let flags = format!("{UCX_SHM} --window 4 {CHECK_ALL} --inject {harm}");
        let done = run(&format!("fabscope run --benchmark {case} {flags}")).exits(3);
        assert_eq!(done.fault().damage.kind, kind, "{case}");
    }
}

#[test]
fn the_lanes_that_ucx_chose_are_recorded_and_gate_the_run() {
    let needs_shm = format!("{ONE_POINT} --set require.transport=shm");
    let done = run(&format!("{needs_shm} {UCX_SHM} --set launch.env.UCX_TLS=posix")).exits(0);
    assert_eq!(done.prints("transport shm (posix/memory)").result().launches[0].ranks[0].nic, None);

    let done = run(&format!("{needs_shm} {UCX_TCP}")).exits(1).says("but it is tcp");
    let launch = &done.result().launches[0];
    assert_eq!(launch.fabric.lanes, ["tcp/lo"]);
    assert_eq!(launch.ranks[1].nic.as_ref().unwrap().name, "lo");

    // Shared memory cannot tell that a peer has failed, so UCX turns to TCP for small messages.
    run(&format!("{needs_shm} {UCX_SHM} --set peer_errors=true")).exits(1).says("tcp/lo");
}

#[test]
fn a_missing_library_or_transport_is_exit_4_with_the_cause() {
    let missing = [
        ("FABSCOPE_UCX=absent.so", "cannot load UCX: absent.so"),
        ("FABSCOPE_UCX=libm.so.6", "undefined symbol"),
        ("UCX_TLS=nonesuch", "no usable transport with UCX_TLS=nonesuch"),
        ("UCX_TLS=nonesuch", "tcp/lo"),
        ("UCX_TLS=self", "with UCX_TLS=self: ucp_ep_create"),
        ("UCX_RNDV_THRESH=soon", "a setting that it cannot read"),
    ];
    for (setting, cause) in missing {
        run(&format!("env {setting} {ONE_POINT} {UCX_SHM}")).exits(4).says(cause);
    }
    let optional =
        format!("env UCX_TLS=nonesuch {ONE_POINT} --backend ucx,tcp --set optional=true");
    assert_eq!(run(&optional).exits(0).statuses(), [PointStatus::Skipped, PointStatus::Ok]);
}

#[test]
fn it_is_the_default_where_mpi_and_libfabric_are_missing() {
    let without = format!("env FABSCOPE_LIBFABRIC=absent.so {ONE_POINT} --launcher local");
    run(&without).exits(0).prints("# fabscope pingpong ucx");
    run(&format!("env FABSCOPE_UCX=absent.so {without}"))
        .exits(0)
        .prints("# fabscope pingpong tcp");
}
