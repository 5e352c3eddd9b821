//! What only the stand-in can show: the calls that were made, and a driver that fails.

use fabscope::model::fault::FaultKind;
use fabscope::model::result::{PointStatus, ValidationStatus};

use super::{Outcome, aware_ucx, run_cases, stand_in_folder};
use crate::support::{Scene, fake, run};

const PINGPONG: &str = "benchmark = 'pingpong'; memory = 'cuda'; sizes = 200000";
const STAGED: &str = "--backend tcp --set staged=true";
/// Four messages each way.
const MOVED: u64 = 4 * 200_000;

fn with_fault(flags: &str, fault: &str) -> Outcome {
    run_cases(&format!("{flags} --set launch.env.FAKE_CUDA_FAULT={fault}"), &[PINGPONG])
}

fn counted<const N: usize>(outcome: &Outcome, names: [&str; N]) -> Vec<[u64; N]> {
    outcome.counts.iter().map(|rank| names.map(|name| rank[name])).collect()
}

#[test]
fn a_direct_run_copies_nothing_and_a_staged_one_each_message_once_through_pinned_memory() {
    let names = ["to_host", "to_device", "pageable", "fill", "check"];
    let direct = run_cases(&aware_ucx(), &[PINGPONG]).passed();
    assert_eq!(counted(&direct, names), [[0, 0, 0, 8, 4]; 2]);
    let staged = run_cases(STAGED, &[PINGPONG]).passed();
    assert_eq!(counted(&staged, names), [[MOVED, MOVED, 0, 8, 4]; 2]);
    let pinned = run_cases("--backend tcp --memory cuda-pinned:host", &[PINGPONG]).passed();
    assert!(matches!(counted(&pinned, ["pinned", "fill"])[..], [[(400_000..), 0]]));
}

#[test]
fn a_staged_collective_copies_what_its_rank_gives_and_gets() {
    let case = "benchmark = 'bcast'; memory = 'cuda'; sizes = 200000; validate = 'off'";
    let outcome = run_cases(STAGED, &[case]);
    assert_eq!(counted(&outcome, ["to_host", "to_device"])[1], [0, MOVED]);
    assert_eq!(counted(&outcome, ["to_host", "to_device"])[0], [MOVED, 0]);
}

#[test]
fn each_side_touches_and_prefetches_managed_memory_as_told() {
    let names = ["touch", "prefetched_to_gpu", "prefetched_to_host", "check"];
    let counts = |keys: &str| {
        let case = format!("benchmark = 'pingpong'; memory = 'cuda-managed'; {keys}");
        counted(&run_cases(&aware_ucx(), &[&case]).passed(), names)
    };
    assert_eq!(counts("touch = 'gpu:host'; sizes = 200000"), [[8, 8, 0, 4], [0, 0, 8, 0]]);
    assert_eq!(counts("touch = 'none:gpu'; sizes = '128KiB'"), [[0, 0, 0, 4], [8, 0, 0, 4]]);
    assert_eq!(counts("prefetch = false; sizes = 200000"), [[8, 0, 0, 4]; 2]);
}

#[test]
fn ranks_take_the_visible_devices_in_turn_or_as_named() {
    let chosen = |flags: &str| {
        let flags = format!("{STAGED} --ranks 3 --set launch.env.FAKE_CUDA_DEVICES=4 {flags}");
        let case = "benchmark = 'bcast'; memory = 'cuda'; sizes = 8";
        let done = run_cases(&flags, &[case]).passed().done;
        let gpus = done.result().launches[0].ranks.iter().map(|rank| rank.gpu.clone().unwrap());
        let gpus = Vec::from_iter(gpus.map(|gpu| format!("{} {}", gpu.name, gpu.pci_address)));
        (gpus, done.stderr.contains("share GPU"))
    };
    let devices =
        |numbers: [u8; 3]| numbers.map(|n| format!("Stand-in {n} 0000:a{n}:00.0")).to_vec();
    assert_eq!(chosen(""), (devices([0, 1, 2]), false));
    assert_eq!(chosen("--set launch.env.CUDA_VISIBLE_DEVICES=3,1"), (devices([3, 1, 3]), true));
    assert_eq!(chosen("--set launch.gpus=2,0,3"), (devices([2, 0, 3]), false));
}

#[test]
fn ranks_that_share_a_gpu_share_its_memory() {
    let case = "benchmark = 'pingpong'; memory = 'cuda-managed'; sizes = '8MiB'; iterations = 1";
    let flags = format!("{STAGED} --set launch.env.FAKE_CUDA_BYTES={}", 30 << 20);
    run_cases(&flags, &[case]).passed();
    let shared = run_cases(&format!("{flags} --set launch.gpus=1"), &[case]).done;
    shared.exits(4).says("need 32.0 MiB on Stand-in 1 (0000:a1:00.0)");
}

#[test]
fn a_library_without_support_is_refused_before_the_first_send() {
    let mut libraries = vec![
        ("--backend ucx".to_string(), "built without CUDA"),
        ("--provider shm".into(), "fi_mr_regattr"),
        ("--provider sockets".into(), "in GPU memory (FI_HMEM)"),
        ("--provider tcp".into(), "`staged = true`"),
        (format!("{} --set launch.env.FAKE_CUDA_FAULT=undetected", aware_ucx()), "for host memory"),
    ];
    libraries.extend(cfg!(feature = "mpi").then(|| ("--backend mpi".into(), "is not CUDA-aware")));
    for (flags, cause) in libraries {
        let done = run_cases(&flags, &[PINGPONG]).done.exits(4).says(cause).says("cannot run");
        assert_eq!(done.statuses(), [PointStatus::Failed]);
    }
}

/// It also shows that the stand-in's device memory is out of the host's reach.
#[cfg(feature = "mpi")]
#[test]
fn the_user_can_overrule_mpi_and_a_crash_is_then_a_result() {
    let assume = "--set launch.assume_cuda_aware=true";
    with_fault(&format!("{} {assume}", super::aware_mpi()), "modest-mpi").passed();
    let flags = format!("--backend mpi --sizes 8,16 {assume}");
    let done = run_cases(&format!("{flags} --memory cuda,host:cuda"), &[PINGPONG]).done;
    let done = done.exits(4).says("crashed with SIGSEGV").says("built without CUDA");
    assert_eq!((done.result().launches.len(), done.result().failures.len()), (1, 1));
    assert_eq!(done.says("`staged = true`").statuses(), [PointStatus::Failed; 4]);
    let optional = format!("{flags} --memory host,cuda --set optional=true");
    let done = run_cases(&optional, &[PINGPONG]).done.exits(0);
    assert_eq!(done.statuses()[1..3], [PointStatus::Ok, PointStatus::Skipped]);
}

#[cfg(feature = "mpi")]
#[test]
fn a_crash_in_one_call_names_its_likely_cause_and_the_run_goes_on() {
    let cases = ["benchmark = ['gather', 'bcast']; memory = 'cuda'; sizes = 8"];
    let done = run_cases(&super::aware_mpi(), &cases).done.exits(4);
    let done = done.says("does not take GPU memory in this call").says("`staged = true`");
    assert_eq!(done.statuses(), [PointStatus::Failed, PointStatus::Ok]);
}

#[test]
fn a_rank_in_host_memory_takes_no_gpu() {
    for backend in super::direct_backends() {
        let flags = format!("{backend} --memory host:cuda --set launch.gpus=0");
        let Outcome { done, counts } = run_cases(&flags, &[PINGPONG]).passed();
        assert!(done.result().launches[0].ranks[0].gpu.is_none() && counts.len() == 1);
        assert!(!done.stderr.contains("share GPU"), "{}", done.stderr);
    }
}

/// A sleep is never short, so load cannot fail this.
#[test]
fn the_two_copies_of_a_staged_get_do_not_overlap() {
    let case = "benchmark = 'get-latency'; memory = 'cuda'; staged = true; sizes = 8; \
                validate = 'off'; iterations = 8";
    let flags = "--provider shm --set launch.env.FAKE_CUDA_FAULT=slow-copy";
    let done = run_cases(flags, &[case]).done.exits(0);
    // Each copy takes 20 ms. The target may start its first before the origin's clock.
    let mean = done.result().points[0].figures.time_ns.as_ref().unwrap().mean;
    assert!(mean > 30e6, "{mean}");
}

#[test]
fn memory_that_a_library_keeps_pinned_is_not_taken_for_all_pinned() {
    let cases =
        ["benchmark = ['pingpong', 'bandwidth']; memory = 'cuda'; staged = true; window = 2"];
    let fault = "--backend ucx --set launch.env.FAKE_CUDA_FAULT";
    let outcome = run_cases(&format!("{fault}=kept-pinned"), &cases).passed();
    assert_eq!(counted(&outcome, ["pageable"]), [[0]; 2]);
    with_fault(STAGED, "all-pinned").done.exits(4).says("cannot pin");
}

#[test]
fn libfabrics_copies_of_managed_memory_are_made_synchronous() {
    let outcome =
        run_cases(&format!("{} --memory cuda-managed", fake("efa")), &[PINGPONG]).passed();
    assert!(matches!(counted(&outcome, ["made_synchronous"])[..], [[(1..)], [(1..)]]));
}

#[cfg(feature = "mpi")]
#[test]
fn tests_run_beside_one_kernel_and_a_launch_longer_than_the_collective_gives_no_overlap() {
    let run = |keys: &str, flags: &str| {
        let case = format!("benchmark = 'iallreduce'; compute = 'gpu'; sizes = 4; {keys}");
        run_cases(&format!("--backend mpi {flags}"), &[&case]).passed()
    };
    let slow = run("test_calls = 0", "--set launch.env.FAKE_CUDA_FAULT=slow-launch");
    super::has_overlap_unless_compute_is_too_long(&slow.done.result().points[0]);
    assert_eq!(counted(&run("test_calls = 50", ""), ["spin"]), counted(&slow, ["spin"]));
}

#[test]
fn a_failing_driver_is_exit_4_and_never_a_verdict() {
    let faults = [
        ("bad-ptx", "cuModuleLoadData failed with CUDA_ERROR_INVALID_PTX"),
        ("illegal-address", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("skipped-check", "ended without a verdict"),
    ];
    for (fault, cause) in faults {
        let done = with_fault(STAGED, fault).done.exits(4).says(cause);
        let point = &done.result().points[0];
        assert_eq!(point.status, PointStatus::Failed);
        assert_ne!(point.validation.status, Some(ValidationStatus::Failed));
    }
    with_fault(&format!("{STAGED} --sizes 4M"), "full").done.exits(4).says("cannot allocate");
    let managed = format!("{STAGED} --memory cuda-managed");
    with_fault(&managed, "no-paging").done.exits(4).says("cannot share managed memory");
}

#[test]
fn a_copy_that_is_lost_and_data_that_comes_late_are_wrong_data() {
    for fault in ["lost-download", "lost-upload", "late-data"] {
        let done = with_fault(STAGED, fault).done.exits(3);
        assert_eq!(done.fault().damage.kind, FaultKind::Unwritten, "{fault}");
    }
}

#[test]
fn gpu_memory_obeys_each_libfabric_personality() {
    let cases = [
        "benchmark = ['pingpong', 'bibandwidth', 'allreduce']; window = 5; sizes = [4, 20000]",
        "benchmark = ['put-bandwidth', 'put-bibandwidth', 'writedata-bandwidth']; window = 5; \
         completion = ['delivery', 'local']; sizes = [4, 20000]",
        "benchmark = ['atomic', 'compare-atomic']; completion = 'local'; sizes = 16",
        "benchmark = ['put-bibandwidth', 'writedata-bandwidth', 'get-latency']; staged = true; \
         window = 5; sizes = 20000",
    ];
    for provider in ["verbs", "cxi", "iwarp"] {
        run_cases(&format!("{} --memory cuda,host:cuda", fake(provider)), &cases).passed();
    }
}

#[test]
fn what_makes_no_sense_in_gpu_memory_is_skipped_with_its_reason() {
    let cases = [
        ("'copy'; memory = 'host'", "needs GPU memory at one end"),
        ("'pack'; backend = 'mpi'; memory = 'cuda'", "host memory only"),
        ("'atomic'; backend = 'ucx'; memory = 'cuda'", "UCX's atomics"),
        ("'atomic'; backend = 'ucx'; memory = 'cuda'; staged = true", "would not be atomic"),
        ("'pingpong'; backend = 'ucx'; memory = 'cuda'; tagged = false", "active messages"),
        ("'put-latency'; backend = 'mpi'; memory = 'cuda'; rma_window = 'allocate'", "host memory"),
        (
            "'put-latency'; provider = 'shm'; memory = 'cuda'; staged = true; completion = 'local'",
            "target",
        ),
        ("'pingpong'; provider = 'shm'; memory = 'cuda'; inject_size = 8", "injection"),
    ];
    let keys = cases.map(|(keys, _)| format!("sizes = 8; benchmark = {keys}"));
    let done = run_cases("", &keys.each_ref().map(String::as_str)).done.exits(4);
    for (point, (_, reason)) in itertools::zip_eq(&done.result().points, cases) {
        assert!(point.reason.as_ref().unwrap().contains(reason), "{:?}", point.reason);
    }
}

#[test]
fn doctor_lists_the_devices_and_a_run_names_a_missing_driver() {
    let folder = stand_in_folder().display();
    run(&format!("env 'LD_LIBRARY_PATH={folder}' fabscope doctor"))
        .prints("CUDA 12.4: Stand-in 0 (0000:a0:00.0), Stand-in 1");
    // On a host with a driver, the cause is that no device is visible.
    let done =
        run("env CUDA_VISIBLE_DEVICES= fabscope run --benchmark copy --backend tcp").exits(4);
    assert!(["no CUDA driver", "no usable CUDA device"].iter().any(|it| done.stderr.contains(it)));
}

#[test]
fn the_stand_in_itself_catches_each_mistake() {
    let (scene, folder) = (Scene::new(), stand_in_folder().display());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_cuda/misuse.c");
    scene
        .run(&format!("cc -o misuse '{source}' '{folder}/libcuda.so' '-Wl,-rpath,{folder}'"))
        .exits(0);
    let making = |mistake| scene.run(&format!("'{}' {mistake}", scene.path("misuse").display()));
    making("none").exits(0);
    making("host-read").exits(-libc::SIGSEGV);
    for rule in [
        "no-current-context",
        "out-of-bounds",
        "handed-over-with-work-queued",
        "freed-wrongly",
        "leak",
    ] {
        making(rule).exits(-libc::SIGABRT).says(rule);
    }
}
