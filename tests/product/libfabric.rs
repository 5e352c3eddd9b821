//! libfabric's one-sided operations, options, completions and collectives.

use fabscope::model::fabric_options::EndpointType;
use fabscope::model::fault::{CompletionField, FaultKind};
use fabscope::model::result::{Point, PointStatus, ValidationStatus};

use crate::support::{Finished, Scene, fake};

const DEFAULTS: &str = r#"
[defaults]
backend = "libfabric"
validate = "all"
iterations = 4
warmup = 0
window = 24
sizes = [1, 20000]
"#;

/// Runs one case for each line, whose keys are separated by semicolons.
fn run_cases(flags: &str, cases: &[&str]) -> Finished {
    let cases = cases.iter().map(|keys| format!("[[case]]\n{}\n", keys.replace("; ", "\n")));
    let scene = Scene::new();
    scene.write("cases.toml", DEFAULTS.to_string() + &String::from_iter(cases));
    scene.run(&format!("fabscope run cases.toml {flags}"))
}

fn has_passed(point: &Point) -> bool {
    point.status == PointStatus::Ok && point.validation.status == Some(ValidationStatus::Passed)
}

#[track_caller]
fn all_pass(flags: &str, cases: &[&str]) -> Finished {
    let done = run_cases(flags, cases).exits(0);
    for point in &done.result().points {
        assert!(has_passed(point), "{} at {}: {:?}", point.case, point.size, point.reason);
    }
    done
}

fn faulty(provider: &str, fault: &str) -> String {
    format!("{} --set launch.env.FAKE_FABRIC_FAULT={fault}", fake(provider))
}

fn fault_kinds(done: &Finished) -> Vec<Option<FaultKind>> {
    let first = |point: &Point| point.validation.faults.first().map(|fault| fault.damage.kind);
    done.result().points.iter().map(first).collect()
}

const ONE_SIDED: [&str; 4] = [
    "benchmark = ['put-latency', 'put-bandwidth', 'put-bibandwidth']; completion = ['delivery', 'local']",
    "benchmark = ['get-latency', 'get-bandwidth']",
    "benchmark = 'atomic'; completion = 'local'; contended = [false, true]; sizes = 8",
    "benchmark = 'fetch-atomic'; contended = [false, true]; sizes = 8",
];
const WRITEDATA: &str = "benchmark = 'writedata-bandwidth'; completion = ['delivery', 'local']";

#[test]
fn one_sided_operations_pass_on_shm_and_tcp() {
    let wider_than_the_queue = "benchmark = 'put-bandwidth'; window = 3000; sizes = 8";
    all_pass("--provider shm", &[&ONE_SIDED[..], &[WRITEDATA, wider_than_the_queue]].concat());
    all_pass("--provider tcp", &[&ONE_SIDED[..], &[wider_than_the_queue]].concat());
    all_pass("--provider tcp --set endpoint=msg", &ONE_SIDED[..2]);
}

#[test]
fn one_sided_operations_obey_each_personality() {
    let more = [
        WRITEDATA,
        "benchmark = 'put-bandwidth'; completion = 'transmit'",
        "benchmark = 'atomic'; contended = true; ranks = 3; sizes = 8",
    ];
    for provider in ["verbs", "efa", "cxi", "gni", "iwarp"] {
        all_pass(&fake(provider), &[&ONE_SIDED[..], &more].concat());
    }
}

#[test]
fn every_atomic_passes_or_is_skipped_as_the_provider_says() {
    let matrix = "benchmark = ['atomic', 'fetch-atomic', 'compare-atomic']; op = 'all'; \
                  datatype = 'all'; window = 1; iterations = 12; sizes = 32";
    // Every pair that has a meaning, but for the two 8-bit and the two 16-bit types: 32 B of those
    // are more elements than the fake takes.
    let narrow = matrix.replace("sizes = 32", "sizes = 8");
    let runs = [
        ("--provider shm".into(), matrix, 301),
        ("--provider tcp".into(), matrix, 301),
        (fake("cxi"), matrix, 294),
        (fake("efa"), &narrow, 301),
    ];
    for (flags, case, count) in runs {
        let done = run_cases(&flags, &[case]).exits(0);
        let (passed, rest): (Vec<_>, Vec<_>) =
            done.result().points.iter().partition(|p| has_passed(p));
        assert!(passed.len() >= count, "{flags}: {}", passed.len());
        assert!(rest.iter().all(|point| point.status == PointStatus::Skipped), "{flags}");
    }
}

#[test]
fn wrong_values_and_lost_updates_are_found() {
    let faults = [
        ("target", "benchmark = 'put-bandwidth'", FaultKind::Corrupt),
        ("fetched", "benchmark = 'get-bandwidth'", FaultKind::Corrupt),
        ("target", "benchmark = 'atomic'", FaultKind::WrongTarget),
        ("fetched", "benchmark = 'compare-atomic'", FaultKind::WrongFetch),
        ("lost-update", "benchmark = 'atomic'; contended = true", FaultKind::LostUpdate),
    ];
    for (fault, case, kind) in faults {
        let done = run_cases(&faulty("verbs", fault), &[&format!("{case}; sizes = 8")]).exits(3);
        assert_eq!(fault_kinds(&done), [Some(kind)], "{fault}");
    }
}

#[test]
fn each_wrong_completion_field_is_named() {
    use CompletionField::*;
    let faults = [
        (Context, "benchmark = ['bandwidth', 'get-latency', 'writedata-bandwidth']"),
        (Flags, "benchmark = ['pingpong', 'put-latency', 'writedata-bandwidth']"),
        (Length, "benchmark = ['pingpong', 'writedata-bandwidth']"),
        (Tag, "benchmark = 'bandwidth'"),
        (Data, "benchmark = ['bandwidth', 'writedata-bandwidth']; cq_data = true"),
        (Count, "benchmark = 'pingpong'; counters = true"),
    ];
    for (field, case) in faults {
        // The fake lies only about transfers of 100 bytes.
        let flags = faulty("efa", &field.to_string());
        let done = run_cases(&flags, &[&format!("{case}; sizes = 100")]).exits(3);
        let kinds = fault_kinds(&done);
        assert!(
            kinds.iter().all(|kind| *kind == Some(FaultKind::Completion { field })),
            "{field}: {kinds:?}"
        );
        done.says(&format!("wrong completion field: {field}"));
    }
}

#[test]
fn a_field_that_the_format_lacks_is_not_checked() {
    all_pass(&faulty("efa", "tag"), &["benchmark = 'pingpong'; cq_format = 'data'; sizes = 100"]);
}

#[test]
fn the_writedata_entry_of_tcp_in_1_17_is_found() {
    let done = run_cases("--provider tcp", &["benchmark = 'writedata-bandwidth'; sizes = 8"]);
    let is_faulty = done.library() == "libfabric 1.17";
    let fault = FaultKind::Completion { field: CompletionField::Flags };
    assert_eq!(fault_kinds(&done), [is_faulty.then_some(fault)]);
}

#[test]
fn each_option_passes() {
    let messages = "benchmark = ['pingpong', 'bandwidth', 'bibandwidth']; sizes = [0, 8, 20000]";
    let options = [
        "tagged = false; cq_data = true; cq_format = 'data'",
        "cq_format = 'msg'; counters = true; inject_size = 8",
    ];
    let mut cases = options.map(|keys| format!("{messages}; {keys}")).to_vec();
    cases.push(
        messages.replace("[0, ", "[") + "; cq_format = 'context'; inject_size = 0; wait = 'block'",
    );
    cases.push("benchmark = 'put-bandwidth'; counters = true; wait = 'block'".into());
    let cases: Vec<&str> = cases.iter().map(String::as_str).collect();
    for flags in
        ["--provider shm".into(), "--provider tcp".into(), fake("efa") + " --set prefix=true"]
    {
        // On tcp, libfabric 2.6 gives a plain message to a receive from another rank.
        if all_pass(&flags, &cases).library() != "libfabric 2.6" || flags != "--provider tcp" {
            all_pass(&flags, &["benchmark = 'fan-in'; tagged = false; ranks = 3"]);
        }
    }
}

#[test]
fn an_empty_message_of_unknown_length_is_not_called_checked() {
    let case =
        "benchmark = 'pingpong'; sizes = 0; cq_format = 'context'; inject_size = 0; wait = 'block'";
    let done = run_cases("--provider shm", &[case]).exits(0);
    let point = &done.result().points[0];
    assert!(point.status == PointStatus::Ok && !has_passed(point) && point.validation.checked == 0);
}

#[test]
fn a_provider_with_one_endpoint_type_just_works() {
    let cases = [
        "benchmark = ['pingpong', 'bandwidth', 'bibandwidth']; sizes = [0, 8, 1400]",
        "benchmark = 'fan-in'; ranks = 3; window = 8; sizes = 1400",
    ];
    for (provider, endpoint) in [("iwarp", EndpointType::Msg), ("usnic", EndpointType::Dgram)] {
        let done = all_pass(&fake(provider), &cases);
        assert_eq!(done.result().launches[0].fabric.endpoint, Some(endpoint));
        assert_eq!(done.result().points[0].case.fabric.endpoint, Some(endpoint));
    }
    all_pass("--provider tcp --set endpoint=msg", &cases);
    all_pass("--provider udp --set endpoint=dgram", &cases);
}

#[test]
fn lost_datagrams_are_counted_and_neither_timed_nor_faults() {
    let case = "benchmark = ['pingpong', 'bandwidth']; window = 4; iterations = 60; sizes = 64";
    let done = all_pass(&faulty("usnic", "loss"), &[case]);
    for Point { figures, .. } in &done.result().points {
        assert!(figures.lost > Some(0) && figures.iterations < Some(60), "{figures:?}");
    }
    let sound = all_pass(&fake("usnic"), &[case]);
    assert!(sound.result().points.iter().all(|point| point.figures.lost == Some(0)));
}

#[test]
fn what_a_provider_lacks_is_skipped_with_the_reason() {
    let lacks = [
        ("benchmark = 'pingpong'; endpoint = 'rdm'", "has no rdm endpoint for messages"),
        ("benchmark = 'pingpong'; tagged = true", "tagged true"),
        ("benchmark = 'pingpong'; prefix = true", "prefix true"),
        ("benchmark = 'pingpong'; inject_size = 65", "inject_size 65"),
        ("benchmark = 'pingpong'; counters = true", "no such counters"),
        ("benchmark = 'put-latency'; inject_size = 8", "`completion = local`"),
        ("benchmark = 'barrier'; collectives = 'provider'", "endpoint for collectives"),
    ];
    let cases = [&lacks.map(|(case, _)| case)[..], &["benchmark = 'pingpong'"]].concat();
    let done = run_cases(&(fake("iwarp") + " --sizes 8"), &cases).exits(0);
    for (point, (_, reason)) in done.result().points.iter().zip(lacks) {
        assert_eq!(point.status, PointStatus::Skipped);
        assert!(point.reason.as_ref().unwrap().contains(reason), "{:?}", point.reason);
    }
}

#[test]
fn collectives_are_the_providers_where_it_has_them() {
    let cases = [
        "benchmark = ['barrier', 'bcast', 'allreduce', 'allgather', 'alltoall']; sizes = 96; ranks = [2, 3]",
        "benchmark = 'allreduce'; sizes = '1MiB'",
        "benchmark = 'barrier'; collectives = 'messages'",
    ];
    let own = |done: Finished| -> Vec<String> {
        let names =
            done.result().points.iter().map(|point| point.figures.algorithm.as_ref().unwrap());
        names.filter(|name| name.starts_with("fi_")).map(|name| name.to_string()).collect()
    };
    let twice =
        ["fi_barrier", "fi_broadcast", "fi_allreduce", "fi_allgather"].map(|name| [name; 2]);
    assert_eq!(own(all_pass("--provider tcp", &cases)), twice.as_flattened());
    let by_default = all_pass("", &cases[..1]);
    assert_eq!(by_default.result().points[0].case.provider.as_deref(), Some("shm"));
    assert!(own(by_default).is_empty());
}
