use fabscope::model::fault::FaultKind;
use fabscope::model::result::{PointStatus, ValidationStatus};

use crate::support::{Scene, run};

on_each_backend!(one_bad_message_is_found_under_all, a_steady_fault_is_found_under_sample);

fn one_bad_message_is_found_under_all(backend: &str) {
    // Benchmark, size, fault, the rank that finds it, and its message: first, inner and last
    // places of a window of 8, in the warm-up and in the very last iteration.
    let faults = [
        ("pingpong", 1, "flip,rank=0", 0, 0, 0, FaultKind::Corrupt),
        ("pingpong", 300_000, "stale,rank=1", 1, 21, 0, FaultKind::Stale { matches: 20 }),
        ("pingpong", 1, "short,rank=1", 0, 7, 0, FaultKind::Short { length: 0 }),
        ("bandwidth", 70_000, "flip,rank=1,offset=69999", 1, 175, 69_999, FaultKind::Corrupt),
        ("bandwidth", 1, "stale,rank=1", 1, 16, 0, FaultKind::Corrupt),
        ("bandwidth", 70_000, "short,rank=0", 1, 35, 69_999, FaultKind::Short { length: 69_999 }),
        ("bibandwidth", 4096, "flip,rank=0,offset=1234", 0, 44, 1234, FaultKind::Corrupt),
        ("bibandwidth", 64, "stale,rank=0", 0, 63, 0, FaultKind::Stale { matches: 62 }),
        ("bibandwidth", 64, "short,rank=1", 0, 8, 63, FaultKind::Short { length: 63 }),
    ];
    for (benchmark, size, harm, rank, message, offset, kind) in faults {
        let case =
            format!("--benchmark {benchmark} {backend} --sizes {size} --window 8 --validate all");
        let line = format!(
            "fabscope run {case} --iterations 20 --set warmup=2 --seed 1 --inject {harm},at={message}"
        );
        let done =
            run(&line).exits(3).says(&format!("message {message}, offset {offset}")).prints("FAIL");
        let point = &done.result().points[0];
        let [fault] = &point.validation.faults[..] else { panic!("one fault: {line}") };
        assert_eq!(
            (fault.rank, fault.from, fault.message),
            (rank, Some(1 - rank), message),
            "{line}"
        );
        assert_eq!(fault.damage.kind, kind, "{line}");
        assert_eq!((point.status, &point.figures.time_ns), (PointStatus::Failed, &None));
    }
}

fn a_steady_fault_is_found_under_sample(backend: &str) {
    let flags =
        "--benchmark pingpong,bandwidth,bibandwidth --sizes 1,1M --inject flip,rank=1,every=1";
    let done = run(&format!("fabscope run {backend} {flags}")).exits(3);
    let mut statuses = done.result().points.iter().map(|point| point.validation.status);
    assert!(statuses.all(|status| status == Some(ValidationStatus::Failed)));
}

#[test]
fn unchecked_data_never_reads_pass() {
    let flags = "--benchmark pingpong --backend tcp --sizes 8 --validate off --inject flip,every=1";
    let done = run(&format!("fabscope run {flags}")).exits(0).says("no data was checked");
    assert_eq!(done.result().points[0].validation.status, Some(ValidationStatus::Off));
    assert!(!done.stdout.contains("pass"));
}

#[test]
fn a_fault_spares_the_other_points_and_its_command_repeats_it() {
    let scene = Scene::new();
    let flags = "--benchmark bandwidth --backend tcp --window 4 --validate all --set launch.env.A=b --set 'launch.args=-x y'";
    let first = scene
        .run(&format!("fabscope run {flags} --sizes 100,200 --inject flip,rank=1,at=2"))
        .exits(3);
    let statuses: Vec<_> = first.result().points.iter().map(|point| point.status).collect();
    assert_eq!(statuses, [PointStatus::Failed, PointStatus::Ok]);
    let again = scene.run(first.result().failures[0].repeat.as_ref().unwrap()).exits(3);
    assert_eq!(
        again.result().points[0].validation.faults,
        first.result().points[0].validation.faults
    );
    assert_eq!(again.result().profile["launch"], first.result().profile["launch"]);
}

#[test]
fn wrong_data_outranks_a_missing_backend() {
    let flags =
        "--benchmark pingpong --backend tcp --sizes 8 --memory host,cuda --inject flip,every=1";
    run(&format!("fabscope run {flags}")).exits(3);
}

#[test]
fn the_verify_profile_passes_on_a_sound_fabric() {
    let done = run("fabscope run verify --set time=1ms").exits(0);
    assert!(done.result().points.iter().any(|point| point.validation.checked > 0));
}
