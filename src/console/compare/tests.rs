use std::collections::BTreeSet;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use fastrand::Rng;

use super::gate::Baseline;
use super::*;
use crate::model::case::{Case, Validate};
use crate::model::comparison::Verdict;
use crate::model::element::Op;
use crate::model::result::{Failure, FailureKind, Figures, LaunchFigure, Times, ValidationStatus};
use crate::model::setup::{Fabric, Launch, RankInfo};
use crate::stats::change::judge;

const STEADY: [f64; 6] = [100.0, 101.0, 99.0, 100.5, 99.5, 100.0];

fn case(benchmark: &str) -> Case {
    Case::new(benchmark.parse().unwrap(), Backend::Mpi)
}

fn launch() -> Launch {
    Launch {
        backend: Backend::Mpi,
        variant: None,
        fabric: Fabric { library: "MPICH".into(), transport: "shm".into(), ..Fabric::default() },
        launcher: "mpirun".into(),
        command: Vec::new(),
        slurm_job: None,
        env: Default::default(),
        clock: None,
        ranks: vec![RankInfo {
            host: "a".into(),
            cpus: vec![1],
            pinned: true,
            ..Default::default()
        }],
        oversubscribed: false,
        output: Vec::new(),
    }
}

fn figure(typical_ns: f64) -> LaunchFigure {
    LaunchFigure { typical_ns, p99_ns: Some(2.0 * typical_ns), ..LaunchFigure::default() }
}

/// Each point is a case, a size, and the factor on its times.
fn result(points: &[(&Case, u64, f64)]) -> RunResult {
    let point = |(index, (case, size, factor)): (usize, &(&Case, u64, f64))| Point {
        status: PointStatus::Ok,
        by_launch: STEADY.map(|time| figure(time * factor)).into(),
        ..Point::planned((*case).clone(), index, *size)
    };
    let points = points.iter().enumerate().map(point).collect();
    RunResult { launches: vec![launch()], ..RunResult::new("test".into(), UNIX_EPOCH, points) }
}

fn with(base: &RunResult, new: &RunResult, options: &Options) -> Comparison {
    compare(Side { name: "a", result: base }, Side { name: "b", result: new }, options).unwrap()
}

fn verdicts(comparison: &Comparison) -> Vec<Verdict> {
    comparison.points.iter().map(|point| point.time.verdict).collect()
}

/// The verdict and reason for a point of each case, with equal times.
fn one_against(base: Case, new: Case) -> (Verdict, String) {
    let [base, new] = [base, new].map(|case| result(&[(&case, 8, 1.0)]));
    let point = with(&base, &new, &Options::default()).points.remove(0);
    (point.time.verdict, point.reason.unwrap_or_default())
}

#[test]
fn points_are_paired_in_any_order_and_only_the_bases_must_be_there() {
    let (latency, rate) = (case("pingpong"), case("bandwidth"));
    let base = result(&[(&latency, 8, 1.0), (&latency, 16, 1.0), (&rate, 8, 1.0)]);
    let new = result(&[(&rate, 8, 1.3), (&rate, 32, 1.0), (&latency, 8, 0.7)]);
    let comparison = with(&base, &new, &Options::default());
    assert_eq!(verdicts(&comparison), [Verdict::Faster, Verdict::Missing, Verdict::Slower]);
    assert_eq!(
        comparison.summary(),
        "1 slower, 1 faster, 1 missing, 1 with a slower tail, 1 new and not judged"
    );
    let common = with(&base, &new, &Options { common: true, ..Options::default() });
    assert_eq!(verdicts(&common), [Verdict::Faster, Verdict::Slower]);
}

#[test]
fn other_work_is_incomparable_with_the_reason() {
    let usual = case("bandwidth");
    for (other, reason) in [
        (case("pingpong"), "benchmark bandwidth against pingpong"),
        (Case { window: Some(16), ..usual.clone() }, "window 64 against 16"),
        (Case { ranks: 4, ..usual.clone() }, "ranks 2 against 4"),
        (Case { memory: "cuda".parse().unwrap(), ..usual.clone() }, "memory host against cuda"),
        (Case { validate: Validate::All, ..usual.clone() }, "messages checked not all"),
        (Case { layout: "vector:4:2".parse().ok(), ..usual.clone() }, "layout none against vector"),
        (Case::new(usual.benchmark, Backend::Tcp), "--backends mpi,tcp"),
    ] {
        let (verdict, why) = one_against(usual.clone(), other);
        assert!(verdict == Verdict::Incomparable && why.contains(reason), "{verdict}: {why}");
    }
}

#[test]
fn another_method_or_provider_is_compared_and_listed() {
    let on = |provider: &str| Case {
        provider: Some(provider.into()),
        ..Case::new("pingpong".parse().unwrap(), Backend::Libfabric)
    };
    let fallback = Case { precision: 0.01, validate: Validate::Off, ..on("tcp") };
    let comparison = with(
        &result(&[(&on("verbs"), 8, 1.0)]),
        &result(&[(&fallback, 8, 9.0)]),
        &Options::default(),
    );
    assert_eq!(verdicts(&comparison), [Verdict::Slower]);
    let listed = Vec::from_iter(comparison.differences.iter().map(|difference| &difference.what));
    assert_eq!(listed, ["precision", "provider", "validate"]);
    // A provider that both sides have is never taken for one that is gone.
    let both = result(&[(&on("verbs"), 8, 1.0), (&on("tcp"), 8, 9.0)]);
    let comparison = with(&both, &result(&[(&fallback, 8, 9.0)]), &Options::default());
    assert_eq!(verdicts(&comparison), [Verdict::Missing, Verdict::Same]);
}

#[test]
fn two_backends_of_one_result_are_compared_on_request() {
    let (mpi, tcp) = (case("allreduce"), Case::new(case("allreduce").benchmark, Backend::Tcp));
    let both = result(&[(&mpi, 8, 1.0), (&tcp, 8, 20.0)]);
    let options = Options { backends: Some([Backend::Tcp, Backend::Mpi]), ..Options::default() };
    assert_eq!(verdicts(&with(&both, &both, &options)), [Verdict::Faster]);
}

#[test]
fn a_variant_is_held_against_one_of_another_name_only_on_request() {
    let named = |name: &str| Case { variant: Some(name.into()), ..case("pingpong") };
    let (base, new) = (result(&[(&named("X=a,b"), 8, 1.0)]), result(&[(&named("X=c,d"), 8, 1.0)]));
    assert_eq!(verdicts(&with(&base, &new, &Options::default())), [Verdict::Incomparable]);
    let variants = variants::two("X=a,b,X=c,d", &base).ok();
    assert_eq!(
        verdicts(&with(&base, &new, &Options { variants, ..Options::default() })),
        [Verdict::Same]
    );
}

#[test]
fn every_variant_is_held_against_a_base_that_has_none() {
    let plain = case("pingpong");
    let [a, b] = ["a", "b"].map(|name| Case { variant: Some(name.into()), ..plain.clone() });
    let new = result(&[(&a, 8, 1.0), (&b, 8, 2.0), (&b, 16, 2.0)]);
    let comparison = with(&result(&[(&plain, 8, 1.0)]), &new, &Options::default());
    assert_eq!(
        comparison.summary(),
        "1 slower, 1 same, 1 with a slower tail, 1 new and not judged"
    );
    assert_eq!([&comparison.points[0].case, &comparison.points[1].case], [&a, &b]);
}

#[test]
fn what_only_one_side_set_is_a_difference() {
    let counted = Case { fixed_iterations: Some(9), ..case("pingpong") };
    let new = RunResult { inject: Some("delay".into()), ..result(&[(&counted, 8, 1.0)]) };
    let found =
        with(&result(&[(&case("pingpong"), 8, 1.0)]), &new, &Options::default()).differences;
    let found = Vec::from_iter(found.iter().map(ToString::to_string));
    assert_eq!(found, ["--inject (mpi): (none) -> delay", "fixed_iterations (mpi): (none) -> 9"]);
}

#[test]
fn a_side_that_began_to_lose_datagrams_is_not_the_same() {
    let base = result(&[(&case("bandwidth"), 8, 1.0)]);
    let mut new = base.clone();
    new.points[0].figures.lost = Some(3);
    assert_eq!(verdicts(&with(&base, &new, &Options::default())), [Verdict::Unsure]);
    assert_eq!(verdicts(&with(&new, &new, &Options::default())), [Verdict::Same]);
}

#[test]
fn a_lone_launch_is_grossly_slower_only_if_its_own_interval_is() {
    let base = result(&[(&case("pingpong"), 8, 1.0)]);
    for (low, verdict) in [(1300.0, Verdict::Slower), (105.0, Verdict::Unsure)] {
        let mut new = base.clone();
        let ci95 = Some([low, 9000.0]);
        new.points[0].figures.time_ns = Some(Times { typical: 1400.0, ci95, ..Times::default() });
        new.points[0].by_launch = vec![figure(1400.0)];
        assert_eq!(verdicts(&with(&base, &new, &Options::default())), [verdict]);
    }
}

#[test]
fn a_variant_with_wrong_data_at_one_size_wins_at_none() {
    let [a, b] = ["a", "b"].map(|name| Case { variant: Some(name.into()), ..case("pingpong") });
    let mut result = result(&[(&a, 8, 1.0), (&b, 8, 0.5), (&a, 16, 1.0), (&b, 16, 0.5)]);
    assert_eq!(variants::best(&result)[0].best, "b");
    result.points[1].validation.status = Some(ValidationStatus::Failed);
    assert_eq!(variants::best(&result), []);
}

#[test]
fn wrong_data_in_a_point_that_only_the_new_side_has_fails_the_comparison() {
    let case = case("pingpong");
    let mut new = result(&[(&case, 8, 1.0), (&case, 16, 1.0)]);
    new.points[1].status = PointStatus::Failed;
    let (kind, title) = (FailureKind::WrongData, "wrong data".into());
    new.failures.push(Failure { kind, title, detail: String::new(), repeat: None, point: Some(1) });
    let comparison = with(&result(&[(&case, 8, 1.0)]), &new, &Options::default());
    assert!(
        comparison.fails() && comparison.summary() == "1 same, the new run FAILED (wrong data)"
    );
}

#[test]
fn the_gate_fails_an_unconfirmed_suspect_and_is_lenient_on_one_lucky_launch() {
    let case = case("pingpong");
    let mut baseline =
        Baseline { name: String::new(), result: result(&[(&case, 8, 1.0)]), margin: 0.05 };
    let slower = result(&[(&case, 8, 1.15)]);
    assert_eq!(verdicts(&baseline.verdicts(&slower).unwrap()), [Verdict::Missing]);
    baseline.result.points[0].by_launch.truncate(1);
    assert_eq!(verdicts(&baseline.verdicts(&slower).unwrap()), [Verdict::Unsure]);
    assert_eq!(baseline.suspects(&result(&[(&case, 8, 1.25)])), [[0]]);
}

#[test]
fn a_point_that_did_not_finish_on_either_side_fails() {
    let sound = result(&[(&case("pingpong"), 8, 1.0)]);
    for status in
        [PointStatus::Failed, PointStatus::Partial, PointStatus::NotRun, PointStatus::Skipped]
    {
        let mut broken = sound.clone();
        broken.points[0].status = status;
        assert_eq!(verdicts(&with(&sound, &broken, &Options::default())), [Verdict::Missing]);
        let [base, new] = [&broken, &sound].map(|result| Side { name: "", result });
        assert!(compare(base, new, &Options::default()).map_or(true, |outcome| outcome.fails()));
    }
}

#[test]
fn an_imported_collective_is_held_against_the_mean_over_ranks() {
    let mut ours = result(&[(&case("allreduce"), 8, 2.0)]);
    let mut theirs = result(&[(&Case { datatype: None, ..case("allreduce") }, 8, 1.0)]);
    theirs.launches[0].launcher = crate::model::setup::IMPORTED.into();
    for point in [&mut ours.points[0], &mut theirs.points[0]] {
        point.figures = Figures { rank_mean_ns: Some(100.0), ..Figures::default() };
        point.by_launch.iter_mut().zip(STEADY).for_each(|(it, mean)| it.rank_mean_ns = Some(mean));
    }
    assert_eq!(verdicts(&with(&theirs, &ours, &Options::default())), [Verdict::Same]);
}

#[test]
fn what_differs_between_the_setups_is_named() {
    let base = result(&[(&case("pingpong"), 8, 1.0)]);
    let mut new = base.clone();
    assert_eq!(with(&base, &new, &Options::default()).differences, []);
    let launch = &mut new.launches[0];
    (launch.fabric.library, launch.fabric.transport) = ("Open MPI".into(), "tcp".into());
    launch.ranks[0] =
        RankInfo { host: "b".into(), kernel: Some("6.1".into()), ..RankInfo::default() };
    launch.env.insert("UCX_TLS".into(), "tcp".into());
    let differences = with(&base, &new, &Options::default()).differences;
    assert_eq!(
        Vec::from_iter(differences.iter().map(ToString::to_string)),
        [
            "binding (mpi): cpu 1 -> unpinned",
            "hosts (mpi): a -> b",
            "library (mpi): MPICH -> Open MPI",
            "transport (mpi): shm -> tcp",
            "UCX_TLS (mpi): (none) -> tcp",
        ]
    );
}

#[test]
fn each_range_of_sizes_gets_its_best_variant() {
    let [old, new] =
        ["old", "new"].map(|name| Case { variant: Some(name.into()), ..case("pingpong") });
    let factors = [(8, 1.0), (16, 1.0), (32, 0.5), (64, 0.7), (128, 0.95), (256, 2.0)];
    let points = factors.map(|(size, factor)| [(&old, size, 1.0), (&new, size, factor)]).concat();
    let best = variants::best(&result(&points));
    let ranges =
        Vec::from_iter(best.iter().map(|it| (&it.sizes[..], it.best.as_str(), it.verdict)));
    assert_eq!(
        ranges,
        [
            (&[8, 16][..], "old", Verdict::Same),
            (&[32, 64], "new", Verdict::Faster),
            (&[128], "old", Verdict::Unsure),
            (&[256], "old", Verdict::Slower),
        ]
    );
    let [low, high] = best[1].ci95.unwrap();
    assert!(low < -0.5 && (-0.3..-0.25).contains(&high));
}

/// Noise as a shared virtual machine has it: spells in which all is 2.4 times slower, single slow
/// launches, rare fast ones, a drift of the floor, and a skewed scatter for each point.
struct Machine {
    random: Rng,
    in_a_spell: bool,
    phase: f64,
    slowdown: f64,
}

impl Machine {
    fn new(seed: u64) -> Machine {
        let mut random = Rng::with_seed(seed);
        Machine {
            in_a_spell: random.f64() < 0.15,
            phase: random.f64() * 7.0,
            slowdown: 1.0,
            random,
        }
    }

    fn launch(
        &mut self,
        result: &mut RunResult,
        points: &[usize],
        slowed: &Range<usize>,
        confirming: bool,
    ) {
        self.in_a_spell ^= self.random.f64() < if self.in_a_spell { 0.2 } else { 0.035 };
        self.phase += 0.1;
        let spell = if self.in_a_spell { 2.4 } else { 1.0 };
        let luck = match self.random.f64() {
            ..0.2 => 1.2,
            0.9.. => 0.8,
            _ => 1.0,
        };
        let launch_number = result.launches.len();
        result.launches.push(launch());
        let common = 100.0 * spell * luck * (1.0 + 0.015 * self.phase.sin());
        for &point in points {
            let scatter = 1.0 - 0.025 * (1.0 - self.random.f64()).ln();
            let time = common * scatter * if slowed.contains(&point) { self.slowdown } else { 1.0 };
            let figure = LaunchFigure {
                launch: launch_number,
                typical_ns: time,
                confirming,
                ..LaunchFigure::default()
            };
            result.points[point].by_launch.push(figure);
        }
    }

    fn run(&mut self, size_count: usize, slowed: &Range<usize>) -> RunResult {
        let case = case("pingpong");
        let mut run =
            result(&Vec::from_iter((0..size_count as u64).map(|size| (&case, size, 1.0))));
        run.points
            .iter_mut()
            .for_each(|point| (point.case_index, point.by_launch) = (0, Vec::new()));
        let all = Vec::from_iter(0..size_count);
        (0..12).for_each(|_| self.launch(&mut run, &all, slowed, false));
        run
    }
}

/// The sizes that the gate fails, with a baseline from another day.
fn gate(seed: u64, size_count: usize, slowed: &Range<usize>, slowdown: f64) -> Vec<u64> {
    let result = Machine::new(seed + 1_000_000).run(size_count, &(0..0));
    let baseline = Baseline { name: String::new(), result, margin: DEFAULT_MARGIN };
    let mut machine = Machine { slowdown, ..Machine::new(seed) };
    let mut run = machine.run(size_count, slowed);
    while let suspects @ [_, ..] = &baseline.suspects(&run)[..] {
        machine.launch(
            &mut run,
            &Vec::from_iter(BTreeSet::from_iter(suspects.concat())),
            slowed,
            true,
        );
    }
    let points = baseline.verdicts(&run).unwrap().points.into_iter();
    points.filter(|point| point.time.verdict.fails()).map(|point| point.size).collect()
}

#[test]
fn with_nothing_changed_the_gate_fails_at_most_one_run_in_20_even_on_hundreds_of_points() {
    let alarms = (0..200).filter(|seed| !gate(*seed, 300, &(0..0), 1.0).is_empty()).count();
    assert!(alarms <= 10, "{alarms} in 200");
}

#[test]
fn the_gate_catches_15_percent_at_one_size_19_times_in_20() {
    let caught = (0..200).filter(|seed| gate(*seed, 21, &(7..8), 1.15).contains(&7)).count();
    assert!(caught >= 190, "{caught} in 200");
}

#[test]
fn sizes_that_got_faster_bring_no_suspicion_on_their_neighbours() {
    let alarms = (0..100).filter(|seed| !gate(*seed, 7, &(4..7), 0.7).is_empty()).count();
    assert!(alarms <= 5, "{alarms} in 100");
}

#[test]
fn a_loss_at_every_size_does_not_pass_for_one_of_the_machines_slow_states() {
    for slowdown in [1.5, 2.4] {
        let caught =
            (0..100).filter(|seed| !gate(*seed, 21, &(0..21), slowdown).is_empty()).count();
        assert!(caught >= 90, "{caught} in 100 at {slowdown}");
    }
}

#[test]
fn a_grid_is_compared_across_backends_though_one_has_many_more_cells() {
    let cell = |backend, count| Case {
        threads: Some(count),
        ..Case::new("atomic".parse().unwrap(), backend)
    };
    let last = |backend| Case { op: Some(Op::Bxor), ..cell(backend, 1) };
    let (base, new) = (last(Backend::Mpi), last(Backend::Ucx));
    let others = Vec::from_iter((2..100).map(|count| cell(Backend::Ucx, count)));
    let points = Vec::from_iter(others.iter().chain([&new]).map(|case| (case, 8, 1.0)));
    let options = Options { backends: Some([Backend::Mpi, Backend::Ucx]), ..Options::default() };
    assert_eq!(
        verdicts(&with(&result(&[(&base, 8, 1.0)]), &result(&points), &options)),
        [Verdict::Same]
    );
}

#[test]
fn an_interval_from_launches_holds_the_true_change_19_times_in_20() {
    for launches in [3, 4, 6, 25] {
        let mut random = Rng::with_seed(launches);
        let mut side = |factor: f64| {
            let time = |_| {
                factor * if random.f64() < 0.2 { 2.4 } else { 1.0 } * (1.0 + 0.1 * random.f64())
            };
            Vec::from_iter((0..launches).map(time))
        };
        let holds = |_: &u32| {
            let [low, high] = judge(side(1.0), side(1.3), 0.05, 4.0).unwrap().ci95.unwrap();
            (low..=high).contains(&0.3)
        };
        let held = (0..1000).filter(holds).count();
        assert!(held >= 940, "{held} in 1000 with {launches} launches");
    }
}
