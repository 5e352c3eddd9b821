//! Several launches, variants and soaks.

#[cfg(feature = "mpi")]
use fabscope::model::comparison::Verdict;
use fabscope::model::result::{IntervalFrom, PointStatus, RunResult};
use fabscope::stats::histogram::TimeHistogram;
use fabscope::stats::intervals::median;
use itertools::Itertools;
use nix::sys::signal::Signal;

use crate::support::{CHECK_ALL, Scene, eventually, run};

const PINGPONG: &str = "fabscope run --benchmark pingpong --backend tcp";

fn variants_launched(result: &RunResult) -> String {
    result.launches.iter().map(|launch| launch.variant.as_deref().unwrap_or("-")).join(" ")
}

#[test]
fn launches_pool_their_samples_and_each_keeps_its_figure() {
    let done = run(&format!("{PINGPONG} --sizes 8,64 --launches 6 {CHECK_ALL}")).exits(0);
    let done = done.prints("6 launches").says("launch 6 of 6");
    let pids = done.result().launches.iter().map(|launch| launch.ranks[0].pid);
    assert_eq!(pids.unique().count(), 6);
    for point in &done.result().points {
        let (figures, times) = (&point.figures, point.figures.time_ns.as_ref().unwrap());
        assert!(point.by_launch.iter().map(|figure| figure.launch).eq(0..6));
        let expected = median(point.by_launch.iter().map(|it| it.typical_ns).collect()).unwrap();
        assert_eq!((times.typical, times.ci95), (expected.value, expected.ci95));
        assert_eq!(
            (point.status, figures.interval_from),
            (PointStatus::Ok, Some(IntervalFrom::Launches))
        );
        let samples = TimeHistogram::decode(figures.histogram.as_ref().unwrap()).unwrap().samples();
        assert_eq!((figures.iterations, samples, point.validation.checked), (Some(24), 24, 48));
    }
}

#[test]
fn startup_gets_a_sample_from_each_launch() {
    let done = run("fabscope run --benchmark startup --backend tcp --launches 3").exits(0);
    let figures = &done.result().points[0].figures;
    assert_eq!(figures.iterations, Some(3));
    assert!(figures.time_ns.as_ref().unwrap().ci95.is_some());
}

#[test]
fn wrong_data_in_one_launch_fails_the_point_for_good_and_the_rest_go_on() {
    let done =
        run(&format!("{PINGPONG} --sizes 8,64 --launches 3 {CHECK_ALL} --inject flip,rank=1,at=5"));
    // Once one point has failed, the other's four messages are too few to reach the fault.
    let done = done.exits(3);
    let (failed, sound): (Vec<_>, Vec<_>) =
        done.result().points.iter().partition(|point| point.status == PointStatus::Failed);
    assert!(failed[0].by_launch.is_empty() && failed[0].figures.time_ns.is_none());
    assert_eq!((sound[0].status, sound[0].by_launch.len()), (PointStatus::Ok, 3));
}

#[test]
fn an_optional_fabric_that_goes_away_between_launches_fails_the_run() {
    let scene = Scene::new();
    std::os::unix::fs::symlink(crate::fake_fabric::library(), scene.path("fabric.so")).unwrap();
    let fabric = format!(
        "--provider efa --set launch.env.FABSCOPE_LIBFABRIC={}",
        scene.path("fabric.so").display()
    );
    let running = scene.start(&format!(
        "fabscope run --benchmark pingpong --sizes 8 {fabric} --set optional=true --launches 400"
    ));
    eventually("a launch is saved", || scene.saved().filter(|it| it.points[0].by_launch.len() > 1));
    std::fs::remove_file(scene.path("fabric.so")).unwrap();
    let done = running.finish().exits(4).says("it ran in an earlier launch");
    assert_eq!(done.statuses(), [PointStatus::Failed]);
}

#[test]
fn a_run_stopped_between_launches_is_partial_and_keeps_what_it_has() {
    let scene = Scene::new();
    let running = scene.start(&format!("{PINGPONG} --sizes 8 --launches 400"));
    eventually("two launches are saved", || {
        scene.saved().filter(|it| it.points[0].by_launch.len() > 1)
    });
    running.signal(Signal::SIGINT);
    let done = running.finish().exits(130);
    assert_eq!(done.statuses(), [PointStatus::Partial]);
    assert!(done.result().points[0].by_launch.len() > 1);
}

#[test]
fn variants_alternate_with_their_own_settings_and_the_saved_profile_runs_again() {
    let profile = r#"
        launch = { launches = 2, env = { FI_SHARED = "both", FI_OWN = "launch" } }
        variant = [{ name = "a" }, { name = "b", ranks = 3, env = { FI_OWN = "b" } }]
        defaults = { backend = "tcp", sizes = 8, iterations = 2 }
        case = [{ benchmark = "pingpong" }, { benchmark = "bandwidth", variant = "b" }]
    "#;
    let scene = Scene::new();
    let done = scene
        .write("p.toml", profile)
        .run("fabscope run p.toml --set launch.env.FI_SHARED=flag")
        .exits(0);
    let result = done.result();
    assert_eq!(variants_launched(result), "a b a b");
    let setups = result.launches[..2]
        .iter()
        .map(|it| (it.ranks.len(), &*it.env["FI_OWN"], &*it.env["FI_SHARED"]));
    assert_eq!(setups.collect_vec(), [(2, "launch", "flag"), (3, "b", "flag")]);
    let cases =
        |result: &RunResult| result.points.iter().map(|point| point.case.clone()).collect_vec();
    assert_eq!(cases(result).len(), 3);
    scene.write("again.toml", toml::to_string(&result.profile).unwrap());
    let again = scene.run("fabscope run again.toml").exits(0);
    assert_eq!((cases(again.result()), &again.result().profile), (cases(result), &result.profile));
}

#[test]
fn a_bad_variant_or_sweep_is_refused_before_any_launch() {
    let scene = Scene::new();
    for (variants, cause) in [
        ("[{ bind = 'none' }]", "has no `name`"),
        ("[{ name = 'a' }, { name = 'a' }]", "two variants are named `a`"),
        ("[{ name = 'a', bnid = 'none' }]", "Did you mean `bind`?"),
        ("[{ name = 'a', launches = 0 }]", "from 1 to 400"),
    ] {
        scene.write("p.toml", format!("variant = {variants}\n[[case]]\nbenchmark = 'pingpong'"));
        scene.run("fabscope run p.toml").exits(2).says("p.toml:1").says(cause);
    }
    for (flags, cause) in [
        ("--sweep A", "expected NAME=A,B,C"),
        ("--sweep A=1", "two values"),
        ("--sweep A=1,2 --sweep A=3,4", "A is swept already"),
        ("--sweep A=1,1", "two variants are named `A=1`"),
        ("--sweep API_TOKEN=x,y", "named like a secret"),
        ("--sweep A=1,2 --set variant=A=3", "unknown variant"),
    ] {
        assert!(scene.run(&format!("{PINGPONG} {flags}")).exits(2).says(cause).saved.is_none());
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_sweep_names_the_best_value_with_its_interval() {
    let sweep = r#"--sweep 'OMPI_MCA_btl=["self,tcp", "self,vader"]'"#;
    let over_tcp = crate::support::OPEN_MPI_OVER_TCP;
    let done = run(&format!("fabscope run --benchmark pingpong {over_tcp} --sizes 8 {sweep}"));
    let done = done.exits(0).prints("8: OMPI_MCA_btl=self,vader wins");
    let transports = done.result().launches.iter().map(|launch| &launch.fabric.transport).join(" ");
    assert_eq!(transports, ["tcp shm"; 6].join(" "));
    let best = &done.result().best_variants[0];
    assert!(best.verdict == Verdict::Faster && best.ci95.is_some());
}

#[cfg(feature = "mpi")]
#[test]
fn a_value_that_mpi_cannot_start_with_fails_its_variant_alone() {
    let sweep = "--sweep OMPI_MCA_pml=none-such,ob1 --launches 2";
    let done = run(&format!("fabscope run --benchmark pingpong --backend mpi --sizes 8 {sweep}"));
    let done = done.exits(4).says("OMPI_MCA_pml=none-such");
    assert_eq!(done.statuses(), [PointStatus::NotRun, PointStatus::Ok]);
}

#[test]
fn a_soak_stays_in_one_launch_and_keeps_a_bounded_series() {
    let done = run(&format!("{PINGPONG} --sizes 8 --duration 2s {CHECK_ALL}"))
        .exits(0)
        .prints(" sweeps; the slowest");
    let point = &done.result().points[0];
    let moments = point.series.moments();
    let sweeps = point.series.sweeps();
    assert_eq!((done.result().launches.len(), point.status), (1, PointStatus::Ok));
    assert!(sweeps > 1 && moments.len() <= 256 && moments.is_sorted_by_key(|moment| moment.at_s));
    assert_eq!(
        (point.figures.iterations, point.validation.checked),
        (Some(4 * sweeps), 8 * sweeps)
    );
    assert!(done.stderr.lines().count() < 30, "{}", done.stderr);
}

#[test]
fn a_soak_finds_late_wrong_data_and_ends_when_no_point_is_left() {
    run(&format!("{PINGPONG} --sizes 8 --duration 1h {CHECK_ALL} --inject flip,rank=1,at=41"))
        .exits(3);
}
