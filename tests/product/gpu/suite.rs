//! What must hold on any GPU.

use fabscope::model::fault::FaultKind;
use fabscope::model::result::{Phase, PointStatus};

use super::{aware_ucx, direct_backends, run_cases, run_line};
use crate::support::Scene;

const SIDES: &str = "memory = ['cuda', 'cuda:host', 'host:cuda', 'cuda-managed:cuda']";
const PAIRS: &str = "benchmark = ['pingpong', 'bandwidth', 'bibandwidth']; window = 5";
const MOVES: &str = "benchmark = ['bcast', 'allgather', 'alltoall']; ranks = 3; root = 'rotate'";
const SUMS: &str = "benchmark = 'allreduce'; ranks = 3; sizes = [4, 20004]";
const REMOTE: &str = "benchmark = ['put-latency', 'put-bandwidth', 'put-bibandwidth', \
                      'get-latency', 'get-bandwidth']; window = 5";

fn on(sides: &str, cases: &[&str]) -> Vec<String> {
    cases.iter().map(|case| format!("{case}; {sides}")).collect()
}

fn all_pass(flags: &str, cases: &[String]) {
    run_cases(flags, &Vec::from_iter(cases.iter().map(String::as_str))).passed();
}

/// Real libraries leave some calls without GPU support. They may fail there, but not in silence.
#[cfg(feature = "mpi")]
fn none_is_wrong(flags: &str, cases: &[&str]) {
    let outcome = run_cases(flags, cases);
    if !super::is_real() {
        return drop(outcome.passed());
    }
    assert!([0, 4].contains(&outcome.done.code), "{}", outcome.done.stderr);
    assert!(!outcome.done.statuses().contains(&PointStatus::NotRun), "{}", outcome.done.stderr);
    for point in outcome.done.result().points.iter().filter(|point| point.reason.is_some()) {
        eprintln!("the library fails {} at {}: {:?}", point.case, point.size, point.reason);
    }
}

#[test]
fn direct_transfers_agree_with_the_host_on_every_library() {
    for backend in direct_backends() {
        all_pass(&backend, &[on(SIDES, &[PAIRS]), on("memory = 'cuda'", &[MOVES, SUMS])].concat());
    }
}

#[test]
fn direct_puts_and_gets_pass() {
    for backend in direct_backends().iter().filter(|flags| !flags.contains("--backend mpi")) {
        all_pass(backend, &on("memory = ['cuda', 'cuda:host', 'host:cuda']", &[REMOTE]));
    }
}

#[cfg(feature = "mpi")]
#[test]
fn mpis_other_messages_and_its_blocking_reduce_pass() {
    let cases = [
        "benchmark = 'reduce'; sizes = 4004; in_place = [false, true]",
        "benchmark = 'bandwidth-persistent'; window = 5",
        "benchmark = 'pingpong'; layout = 'vector:4:3'; sizes = 4000",
        "benchmark = 'pingpong'; threads = 2; sizes = 1003",
    ];
    all_pass(&super::aware_mpi(), &on("memory = 'cuda'", &cases));
}

#[cfg(feature = "mpi")]
#[test]
fn mpis_one_sided_calls_and_non_blocking_reductions_pass_or_say_why_not() {
    let cases = [
        "benchmark = ['put-bandwidth', 'get-latency']; window = 5; sizes = 1003; \
         rma_window = ['create', 'dynamic']; sync = ['flush', 'fence']",
        "benchmark = ['atomic', 'fetch-atomic']; sizes = 8; contended = [false, true]",
        "benchmark = 'iallreduce'; sizes = 4004; in_place = [false, true]",
    ];
    none_is_wrong(&format!("{} --memory cuda", super::aware_mpi()), &cases);
}

#[test]
fn the_gpu_reduces_every_type_with_every_op() {
    let case =
        "benchmark = 'allreduce'; memory = 'cuda'; op = 'all'; datatype = 'all'; sizes = 4104";
    let done = run_cases(&format!("{} --iterations 1", aware_ucx()), &[case]).done.exits(0);
    assert!(done.failed(|point| point.case.to_string()).is_empty());
    // Ten ops on eight integers, and four on float and double.
    assert_eq!(done.statuses().iter().filter(|status| **status == PointStatus::Ok).count(), 88);
}

#[test]
fn staged_and_pinned_memory_work_on_any_backend() {
    let sides = "memory = ['cuda', 'cuda:host', 'cuda-pinned:cuda']; staged = true";
    all_pass("--backend tcp", &on(sides, &[PAIRS, MOVES, SUMS, "benchmark = 'barrier'"]));
    for backend in ["--provider shm", "--backend ucx"] {
        all_pass(backend, &on(sides, &[PAIRS, REMOTE]));
    }
}

#[cfg(feature = "mpi")]
#[test]
fn staging_covers_mpis_forms() {
    let cases = [
        "benchmark = ['bandwidth', 'bibandwidth-persistent']; window = 5",
        "benchmark = 'pingpong'; layout = 'vector:4:3'; sizes = 4000",
        "benchmark = ['put-latency', 'put-bibandwidth', 'get-latency']; window = 5; sizes = 1003; \
         sync = ['flush', 'lock', 'fence', 'pscw']; rma_window = ['create', 'allocate']",
        "benchmark = ['gather', 'scatterv', 'reduce', 'exscan', 'reduce-scatter', 'ialltoall', \
         'neighbor-allgather', 'allreduce-persistent']; in_place = [false, true]; root = 'rotate'; \
         sizes = 4004",
    ];
    all_pass("--backend mpi", &on("memory = 'cuda'; staged = true", &cases));
}

#[test]
fn injected_faults_are_found_in_gpu_memory() {
    let staged = "--backend tcp --set staged=true".to_string();
    let managed = format!("{} --memory cuda-managed", aware_ucx());
    let on_host = format!("{managed} --set touch=host");
    let mut faults = vec![
        (managed, "pingpong", "flip,rank=1,at=2,offset=9", Some(9), FaultKind::Corrupt),
        (on_host, "pingpong", "flip,offset=1003", Some(1003), FaultKind::Corrupt),
        (aware_ucx(), "pingpong", "flip,rank=1,at=2,offset=1002", Some(1002), FaultKind::Corrupt),
        (aware_ucx(), "bandwidth", "stale,rank=1,at=2", Some(0), FaultKind::Stale { matches: 1 }),
        (aware_ucx(), "put-latency", "flip,rank=1,offset=500", Some(500), FaultKind::Corrupt),
        (aware_ucx(), "allreduce", "flip,offset=1003", Some(1000), FaultKind::WrongResult),
        (staged.clone(), "pingpong", "short,at=1", Some(1003), FaultKind::Short { length: 1003 }),
        (staged.clone(), "alltoall", "flip,offset=1500", Some(1500), FaultKind::Corrupt),
        ("--backend tcp".into(), "copy", "flip,offset=17", Some(17), FaultKind::Corrupt),
    ];
    if cfg!(feature = "mpi") {
        let mpi = super::aware_mpi;
        faults.extend([
            (mpi(), "pingpong", "flip,rank=1,at=2,offset=700", Some(700), FaultKind::Corrupt),
            (mpi(), "allreduce", "flip,offset=1003", Some(1000), FaultKind::WrongResult),
        ]);
    }
    for (backend, benchmark, fault, offset, kind) in faults {
        let case = format!("benchmark = '{benchmark}'; memory = 'cuda'; sizes = 1004");
        let done = run_cases(&format!("{backend} --inject {fault}"), &[&case]).done.exits(3);
        assert_eq!(
            (done.fault().damage.offset, done.fault().damage.kind),
            (offset, kind),
            "{fault}"
        );
    }
}

#[test]
fn managed_memory_reports_the_launch_cost_where_a_kernel_touches_it() {
    let case = "benchmark = ['pingpong', 'allgather']; memory = 'cuda-managed'; \
                touch = ['gpu', 'host:gpu', 'host', 'none']; prefetch = [true, false]";
    let done = run_cases(&aware_ucx(), &[case]).passed().done.prints("KernelLaunch(us)");
    for point in &done.result().points {
        let cost = point.figures.phases_ns.iter().find_map(|all| all.get(&Phase::KernelLaunch));
        let has_kernel = point.case.gpu.touch.unwrap().to_string().contains("gpu");
        assert_eq!(cost.is_some(), has_kernel, "{}", point.case);
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_collective_overlaps_with_compute_on_the_host_the_gpu_or_both() {
    let case = "benchmark = 'iallreduce'; compute = ['host', 'gpu', 'both']; test_calls = [0, 2]; \
                sizes = 200000";
    let done = run_cases("--backend mpi", &[case]).passed().done;
    assert_eq!(done.result().points.len(), 6);
    done.result().points.iter().for_each(super::has_overlap_unless_compute_is_too_long);
}

#[test]
fn copy_goes_all_three_ways_unless_told_one() {
    let cases =
        ["benchmark = 'copy'", "benchmark = 'copy'; memory = 'host:cuda-managed'; window = 3"];
    let done = run_cases("--backend tcp --sizes 200000", &cases).passed().done;
    let ways =
        Vec::from_iter(done.result().points.iter().map(|point| point.case.memory.to_string()));
    assert_eq!(ways, ["cuda-pinned:cuda", "cuda:cuda-pinned", "cuda", "host:cuda-managed"]);
    assert!(done.result().points.iter().all(|point| point.figures.bytes_per_s.is_some()));
}

#[test]
fn the_gpu_profile_has_host_direct_and_staged_side_by_side() {
    let flags = format!("gpu {} --sizes 8,64K --set time=1ms --iterations 8", aware_ucx());
    let done = run_line(&Scene::new(), &flags).passed().done;
    let pingpongs = done.result().points.iter().filter(|p| p.case.benchmark.name == "pingpong");
    let details = Vec::from_iter(pingpongs.step_by(2).map(|point| point.case.details().join(" ")));
    assert_eq!(details, ["", "cuda", "cuda staged"]);
    assert!(!done.stderr.contains("is ignored"), "{}", done.stderr);
}

#[test]
fn what_the_gpu_or_the_backend_lacks_is_exit_4_or_a_skip() {
    let lacks = [
        ("--set staged=true --set launch.env.CUDA_VISIBLE_DEVICES=", "no usable CUDA device"),
        ("--set staged=true --set launch.gpus=99", "`gpus` names device 99"),
        ("", "takes host memory only"),
    ];
    for (flags, cause) in lacks {
        let flags = format!("--backend tcp --sizes 8 {flags}");
        let case = "benchmark = 'pingpong'; memory = ['host', 'cuda']";
        let done = run_cases(&flags, &[case]).done.exits(4).says(cause);
        assert_eq!(done.statuses(), [PointStatus::Ok, PointStatus::Failed]);
        run_cases(&format!("{flags} --set optional=true"), &[case]).done.exits(0).prints(cause);
    }
    let huge = "benchmark = 'copy'; memory = 'cuda'; sizes = [8, '1024GiB']";
    run_cases("--backend tcp", &[huge]).done.exits(4).says("its buffers need 2.00 TiB on");
    let done = run_cases("--backend tcp --set optional=true", &[huge]).done.exits(0);
    assert_eq!(done.statuses(), [PointStatus::Ok, PointStatus::Skipped]);
}
