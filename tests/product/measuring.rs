use fabscope::model::result::{PointStatus, RunStatus, ValidationStatus};
use fabscope::stats::histogram::TimeHistogram;

use crate::support::{Scene, fake, run};

const ALL_THREE: &str = "--benchmark pingpong,bandwidth,bibandwidth";

on_each_backend!(
    every_benchmark_gives_figures_that_agree_with_each_other,
    a_delay_on_every_50th_send_moves_p99_and_leaves_p50,
    a_size_times_window_beyond_memory_gets_a_reason,
    two_of_three_ranks_take_part,
);

fn every_benchmark_gives_figures_that_agree_with_each_other(backend: &str) {
    let done = run(&format!("fabscope run {ALL_THREE} {backend} --sizes 0,1,4097,300K")).exits(0);
    let result = done.result();
    assert_eq!(
        (result.status, result.points.len(), result.launches.len()),
        (RunStatus::Complete, 12, 1)
    );
    for point in &result.points {
        let (figures, times) = (&point.figures, point.figures.time_ns.as_ref().unwrap());
        assert_eq!(point.status, PointStatus::Ok);
        assert_eq!(point.validation.status, Some(ValidationStatus::Passed));
        assert!(point.validation.checked > 0 && figures.rounds >= Some(3));
        let [low, high] = times.ci95.unwrap();
        let rising = [1.0, times.min.unwrap(), low, times.typical, high, times.max.unwrap()];
        assert!(rising.is_sorted(), "{rising:?}");
        let histogram = TimeHistogram::decode(figures.histogram.as_ref().unwrap()).unwrap();
        assert_eq!(Some(histogram.samples()), figures.iterations);
        let messages = match point.case.benchmark.name.as_str() {
            "pingpong" => 1.0,
            "bandwidth" => 64.0,
            _ => 128.0,
        };
        let rate = messages * point.size as f64 / times.mean * 1e9;
        assert!((figures.bytes_per_s.unwrap_or(0.0) - rate).abs() <= rate * 1e-9);
    }
    let [first, second] = &result.launches[0].ranks[..] else { panic!("two ranks") };
    assert!(first.pinned && second.pinned && first.cpus != second.cpus);
    assert_eq!(done.stdout.lines().filter(|line| !line.starts_with('#')).count(), 12);
}

fn a_delay_on_every_50th_send_moves_p99_and_leaves_p50(backend: &str) {
    let flags = "--benchmark pingpong --sizes 8 --iterations 1000 --validate off --set warmup=0";
    let done =
        run(&format!("fabscope run {flags} {backend} --inject delay,every=50,time=20ms")).exits(0);
    let times = done.result().points[0].figures.time_ns.clone().unwrap();
    // Half of the delay lands in the one-way time.
    assert!(times.p99 > Some(9.9e6) && times.p50 < Some(5e6), "{times:?}");
    assert!(times.mean > 0.2e6);
}

fn a_size_times_window_beyond_memory_gets_a_reason(backend: &str) {
    let flags = "--benchmark bandwidth --sizes 8,1G --window 250 --validate all --iterations 2";
    let scene = Scene::new();
    let done = scene.run(&format!("fabscope run {flags} {backend}")).exits(4).says("need 500 GiB");
    let statuses: Vec<_> = done.result().points.iter().map(|point| point.status).collect();
    assert_eq!(statuses, [PointStatus::Ok, PointStatus::Failed]);
}

fn two_of_three_ranks_take_part(backend: &str) {
    let flags =
        "--benchmark pingpong --sizes 8 --ranks 3 --validate all --iterations 5 --set warmup=0";
    let done = run(&format!("fabscope run {flags} {backend} --inject flip,rank=2,at=4")).exits(3);
    let fault = &done.result().points[0].validation.faults[0];
    assert_eq!((fault.rank, fault.from, done.result().launches[0].ranks.len()), (2, Some(0), 3));
}

#[test]
fn fixed_counts_are_exact() {
    let flags =
        "--backend tcp --sizes 64 --window 3 --validate all --iterations 101 --set warmup=7";
    let done = run(&format!("fabscope run {ALL_THREE} {flags}")).exits(0);
    let counts: Vec<_> = (done.result().points.iter())
        .map(|point| (point.figures.iterations.unwrap(), point.validation.checked))
        .collect();
    assert_eq!(counts, [(101, 108 * 2), (101, 108 * 3), (101, 108 * 6)]);
}

#[test]
fn the_clock_waits_for_a_slow_receiver() {
    // The sender's writes fit the socket, so only the acknowledgement can make it wait.
    let flags = "--benchmark bibandwidth --backend tcp --sizes 8 --window 1 --iterations 6";
    let done =
        run(&format!("fabscope run {flags} --inject delay,rank=1,every=1,time=5ms")).exits(0);
    assert!(done.result().points[0].figures.time_ns.as_ref().unwrap().max > Some(5e6));
}

#[test]
fn the_strict_providers_accept_every_benchmark() {
    for provider in ["verbs", "efa", "cxi"] {
        let flags = format!("{} --sizes 0,1,64,65,4097,64K --window 8", fake(provider));
        let done = run(&format!("fabscope run {ALL_THREE} {flags} --validate all,sample")).exits(0);
        assert!(done.result().points.iter().all(|point| point.status == PointStatus::Ok));
        assert_eq!(done.result().launches[0].fabric.transport, provider);
    }
}

#[test]
fn a_size_that_the_provider_cannot_carry_is_skipped_with_the_limit() {
    let line = |sizes| format!("fabscope run --benchmark pingpong {} --sizes {sizes}", fake("efa"));
    let done =
        run(&line("8,512G")).exits(0).prints("skipped at 512GiB: libfabric/efa carries at most");
    assert_eq!(done.result().points[1].status, PointStatus::Skipped);
    run(&line("512G")).exits(4).says("every point was skipped");
}

#[test]
fn what_is_missing_fails_unless_it_is_optional() {
    let missing = [
        ("--provider nonesuch", "shm"),
        ("--backend libfabric --set launch.env.FABSCOPE_LIBFABRIC=absent.so", "absent.so"),
        ("--backend mpi --set launch.mpi_worker=absent", "`mpi_worker` names absent"),
    ];
    for (flags, cause) in missing {
        run(&format!("fabscope run --benchmark pingpong --sizes 8 {flags}")).exits(4).says(cause);
    }
    let flags = "--backend tcp --memory host,cuda:host --set optional=true";
    run(&format!("fabscope run --benchmark pingpong --sizes 8 {flags}"))
        .exits(0)
        .prints("skipped at 8");
}

#[test]
fn ranks_on_one_core_are_flagged() {
    let done = run("taskset -c 0 fabscope run --benchmark pingpong --backend tcp --sizes 8");
    assert!(done.exits(0).prints("more ranks than cores").result().launches[0].oversubscribed);
    let done =
        run("fabscope run --benchmark pingpong --backend tcp --sizes 8 --set launch.bind=none");
    done.exits(0).says("not pinned");
}

#[test]
fn settings_reach_the_ranks_and_secrets_stay_out_of_the_result() {
    let env = "--set launch.env.FI_TCP_X=a,b --set launch.env.UCX_API_TOKEN=hunter2";
    let done =
        run(&format!("fabscope run --benchmark pingpong --backend tcp --sizes 8 --json {env}"))
            .exits(0);
    assert_eq!(done.result().launches[0].env["FI_TCP_X"], "a,b");
    assert!(!done.stdout.contains("hunter2"));
    assert_eq!(done.result(), &serde_json::from_str(&done.stdout).unwrap());
}

#[test]
fn the_console_links_to_no_fabric_library() {
    let done = run("ldd fabscope").exits(0).prints("libc.so");
    assert!(!["mpi", "fabric", "ucp"].iter().any(|name| done.stdout.contains(name)));
}

#[cfg(feature = "mpi")]
mod mpi {
    use super::*;
    use crate::support::mpich;

    #[test]
    fn quick_measures_every_backend_and_lists_them_in_order() {
        let done = run("fabscope --profile quick --sizes 8").exits(0);
        let headings = done.stdout.lines().filter_map(|line| line.strip_prefix("# fabscope "));
        let cases: Vec<_> = headings.map(|line| line.split(':').next().unwrap()).collect();
        assert_eq!(
            cases[..5],
            [
                "pingpong mpi",
                "pingpong libfabric/shm",
                "pingpong ucx",
                "pingpong tcp",
                "bandwidth mpi"
            ]
        );
        assert!(done.result().points.iter().all(|point| point.status == PointStatus::Ok));
        assert_eq!(done.result().launches.len(), 4);
    }

    #[test]
    fn mpi_is_the_default_at_the_lowest_thread_level() {
        let level = |flags: &str| {
            let done =
                run(&format!("fabscope run --benchmark pingpong --sizes 8 {flags}")).exits(0);
            done.result().launches[0].fabric.thread_level.clone().unwrap()
        };
        assert_eq!(level(""), "single");
        assert_eq!(level("--set launch.thread_level=multiple"), "multiple");
    }

    #[test]
    fn the_other_mpis_launcher_is_refused() {
        let mpich = mpich();
        for (backend, program) in [("--backend mpi", "mpirun.mpich"), (&mpich, "mpirun.openmpi")] {
            let line = format!(
                "fabscope run --benchmark pingpong {backend} --set launch.program={program}"
            );
            let done = run(&line).exits(4);
            // MPICH 5 gives up by itself.
            let is_newer = done.stderr.contains("MPICH 5");
            let done =
                done.says(if is_newer { "unsupported PMI version" } else { "wrong world size" });
            assert!(done.result().points.iter().all(|point| point.status == PointStatus::NotRun));
        }
    }

    #[test]
    fn mpirun_starts_the_other_backends_too() {
        for program in ["mpirun.openmpi", "mpirun.mpich"] {
            let flags = format!(
                "--backend tcp,libfabric,ucx --launcher mpirun --set launch.program={program}"
            );
            let done =
                run(&format!("fabscope run --benchmark pingpong --sizes 8 {flags}")).exits(0);
            assert!(
                done.result().launches.iter().all(|launch| launch.command[0].ends_with(program))
            );
        }
    }

    #[test]
    fn a_launcher_that_fails_is_quoted() {
        let line =
            "fabscope run --benchmark pingpong --backend mpi --set launch.args=--no-such-option";
        run(line).exits(4).says("the launch ended").says("--no-such-option");
    }

    #[test]
    fn a_count_past_2_to_the_31_is_skipped() {
        run("fabscope run --benchmark pingpong --backend mpi --sizes 8,2G")
            .exits(0)
            .prints("skipped at 2GiB: MPI's counts");
    }
}
