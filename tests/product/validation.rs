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

#[cfg(feature = "mpi")]
#[test]
fn a_write_past_the_end_of_a_buffer_is_found() {
    let scene = Scene::new();
    let one_more = scene.preload(
        "int MPI_Recv(void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Status *s) {
            if (n == 1001 || n == 1024) ((char *)b)[n] ^= 1;
            return PMPI_Recv(b, n, t, from, tag, c, s);
        }
        int MPI_Bcast(void *b, int n, MPI_Datatype t, int root, MPI_Comm c) {
            return PMPI_Bcast(b, n == 1001 ? n + 7 : n, t, root, c);
        }",
    );
    for benchmark in ["pingpong", "bcast"] {
        let line = format!("fabscope run --benchmark {benchmark} --sizes 1001,1002 {one_more}");
        let done = scene.run(&line).exits(3).says("past the end of the buffer");
        assert_eq!(done.statuses(), [PointStatus::Failed, PointStatus::Ok]);
        assert!(done.fault().damage.offset >= Some(1001));
    }
    scene.run(&format!("fabscope run --benchmark pingpong --sizes 1K {one_more}")).exits(3);
}

#[test]
fn each_benchmark_reports_its_wrong_data_however_many_came_before() {
    let flags = "--backend tcp --sizes 1..128 --inject flip,rank=1,every=1";
    let done = run(&format!("fabscope run --benchmark pingpong,bandwidth {flags}")).exits(3);
    assert_eq!(done.says("wrong data: bandwidth").result().failures.len(), 6);
}

#[test]
fn a_harm_that_never_came_is_not_left_to_look_like_one_that_was_missed() {
    let line =
        "fabscope run --benchmark pingpong --backend tcp --sizes 8 --inject flip,at=999999999";
    run(line).exits(0).says("may have hit no checked message");
}

/// Faults that leave the right bytes in every receive buffer of a first, simple run.
#[cfg(feature = "mpi")]
#[test]
fn a_late_get_a_spoiled_input_and_a_restart_that_sends_old_data_are_found() {
    let scene = Scene::new();
    let faulty = scene.preload(
        "#include <string.h>
        static char got[64], *wanted;
        int MPI_Get(void *b, int n, MPI_Datatype t, int r, MPI_Aint at, int m, MPI_Datatype u, MPI_Win w) {
            if (wanted) memcpy(wanted, got, 64);
            wanted = b;
            return PMPI_Get(got, n, t, r, at, m, u, w);
        }
        int MPI_Win_unlock(int rank, MPI_Win w) {
            if (wanted) memcpy(wanted, got, 64);
            wanted = 0;
            return PMPI_Win_unlock(rank, w);
        }
        int MPI_Allreduce(const void *in, void *out, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c) {
            int code = PMPI_Allreduce(in, out, n, t, op, c);
            if (n == 16) *(char *)in ^= 1;
            return code;
        }
        static struct { MPI_Request request; const char *data; char first[64]; } sends[4096];
        static int made;
        int MPI_Send_init(const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c, MPI_Request *r) {
            int nth = made++ % 4096, code = PMPI_Send_init(sends[nth].first, n, t, to, tag, c, r);
            sends[nth].request = *r, sends[nth].data = b;
            return code;
        }
        int MPI_Start(MPI_Request *r) {
            for (int nth = 0; nth < 4096; nth++)
                if (sends[nth].request == *r) memcpy(sends[nth].first, sends[nth].data, 64), sends[nth].request = 0;
            return PMPI_Start(r);
        }",
    );
    for (benchmark, kind) in [
        ("get-latency", FaultKind::Late),
        ("allreduce", FaultKind::TouchedInput),
        ("pingpong-persistent", FaultKind::Corrupt),
    ] {
        let line = format!(
            "fabscope run --benchmark {benchmark} --sizes 64 {faulty} {}",
            crate::support::CHECK_ALL
        );
        assert_eq!(scene.run(&line).exits(3).fault().damage.kind, kind);
    }
}
