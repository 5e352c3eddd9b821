//! Fixed plans and events. Only this file builds the model's values.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use crate::console::profile::Profile;
use crate::console::profile::plan::Plan;
use crate::model::case::{Backend, Case};
use crate::model::element::{Datatype, Op};
use crate::model::event::{Event, Waiting};
use crate::model::fault::{Damage, Fault, FaultKind};
use crate::model::result::*;
use crate::model::series::Moment;
use crate::model::setup::{Fabric, Launch, RankInfo};
use crate::model::units::{MIB, doubling};
use crate::stats::histogram::TimeHistogram;

/// Of each case in [`plan`].
pub const SIZES: usize = 18;

pub fn case(benchmark: &str, backend: Backend) -> Case {
    Case::new(benchmark.parse().unwrap(), backend)
}

pub fn plan_of(cases: Vec<(Case, Vec<u64>)>) -> RunResult {
    let points = cases.into_iter().enumerate().flat_map(|(index, (case, sizes))| {
        sizes.into_iter().map(move |size| Point::planned(case.clone(), index, size))
    });
    RunResult { seed: 7, ..RunResult::new("quick".into(), std::time::UNIX_EPOCH, points.collect()) }
}

pub fn planned(plan: &Plan) -> RunResult {
    RunResult { profile: plan.resolved(), points: plan.points(), ..plan_of(Vec::new()) }
}

pub fn plan() -> RunResult {
    let cases = [
        case("pingpong", Backend::Mpi),
        case("pingpong", Backend::Libfabric),
        case("pingpong", Backend::Tcp),
        case("bandwidth", Backend::Mpi),
        Case { window: Some(16), ..case("bandwidth", Backend::Libfabric) },
    ];
    plan_of(cases.map(|case| (case, doubling(8, MIB))).into())
}

pub fn launched(backend: Backend, library: &str, host: &str, pinned: bool) -> Event {
    let rank = |rank| RankInfo {
        rank,
        host: host.into(),
        cpus: vec![2 + rank as usize],
        pinned,
        ..Default::default()
    };
    Event::Launched(Box::new(Launch {
        backend,
        variant: None,
        fabric: Fabric { library: library.into(), transport: "shm".into(), ..Default::default() },
        launcher: "local".into(),
        command: vec!["fabscope".into(), "worker".into()],
        slurm_job: None,
        env: Default::default(),
        clock: Default::default(),
        ranks: vec![rank(0), rank(1)],
        oversubscribed: false,
        output: Vec::new(),
    }))
}

pub fn started(points: std::ops::Range<usize>, launch: usize, provider: Option<&str>) -> Event {
    Event::CaseStarted { points, launch, provider: provider.map(String::from), endpoint: None }
}

/// A peak near `typical_ns` with a long tail.
fn figures(point: &Point, typical_ns: f64, last: bool) -> Figures {
    let samples = if last { 4000 } else { 400 };
    let mut histogram = TimeHistogram::default();
    let sample_ns = |rank: u64| {
        let share = rank as f64 / samples as f64;
        typical_ns * (0.85 + 0.2 * share.sqrt() + 0.002 / (1.0002 - share))
    };
    (0..samples).for_each(|rank| histogram.record((sample_ns(rank) * 1e3) as u64));
    let noisy = point.size == MIB / 4;
    let around = |figure: f64| [0.996, if noisy { 1.034 } else { 1.007 }].map(|by| figure * by);
    let messages_per_s = f64::from(point.case.window.unwrap_or(1)) * 1e9 / typical_ns;
    let bytes_per_s = messages_per_s * point.size as f64;
    Figures {
        iterations: Some(samples),
        time_ns: Some(Times {
            typical: typical_ns,
            ci95: last.then(|| around(typical_ns)),
            mean: typical_ns * 1.02,
            p50: histogram.percentile(0.5),
            p99: histogram.percentile(0.99),
            p999: histogram.percentile(0.999),
            max: Some(sample_ns(samples - 1)),
            ..Default::default()
        }),
        converged: Some(last && !noisy),
        bytes_per_s: Some(bytes_per_s),
        bytes_per_s_ci95: last.then(|| around(bytes_per_s)),
        messages_per_s: Some(messages_per_s),
        histogram: Some(histogram.encode().into()),
        ..Default::default()
    }
}

pub fn measured(plan: &RunResult, at: usize, checked: u64, last: bool) -> Event {
    let point = &plan.points[at];
    let overhead_ns = if point.case.backend == Backend::Mpi { 116.0 } else { 870.0 };
    let window = f64::from(point.case.window.unwrap_or(1));
    let typical_ns = (overhead_ns + point.size as f64 / 17.0) * window;
    let figures = Box::new(figures(point, typical_ns, last));
    Event::Measured { point: at, by_launch: LaunchFigure::of(0, &figures), figures, checked, last }
}

pub fn dropped(point: usize, status: PointStatus, reason: &str) -> Event {
    Event::Dropped { point, status, reason: reason.into() }
}

pub fn wrong_data(point: usize) -> Event {
    Event::WrongData { point, fault: None }
}

pub fn failure(title: &str, detail: &str) -> Event {
    Event::Failure(Failure {
        kind: FailureKind::WrongData,
        title: title.into(),
        detail: detail.into(),
        repeat: Some("fabscope run quick --case pingpong/libfabric --sizes 64KiB --seed 7".into()),
        point: None,
    })
}

pub fn stall(detail: &str) -> Event {
    let [stalled_for, gives_up_in] = [10, 20].map(Duration::from_secs);
    Event::Waiting(Some(Waiting { detail: detail.into(), stalled_for, gives_up_in }))
}

/// The events of [`plan`]: two rounds for each case, with `tcp` skipped.
pub fn whole_run() -> Vec<Event> {
    let plan = plan();
    let mut events = vec![
        launched(Backend::Mpi, "Open MPI v4.1.4", "cn01", true),
        launched(Backend::Libfabric, "libfabric 1.17", "cn01", true),
    ];
    for points in plan.cases() {
        events.push(match plan.points[points.start].case.backend {
            Backend::Mpi => started(points.clone(), 0, None),
            Backend::Libfabric => started(points.clone(), 1, Some("shm")),
            _ => {
                events.extend(points.map(|at| dropped(at, PointStatus::Skipped, "no route")));
                continue;
            }
        });
        for (last, at) in [false, true].into_iter().cartesian_product(points.clone()) {
            events.push(measured(&plan, at, if last { 512 } else { 64 }, last));
        }
        events.push(Event::CaseEnded { points });
    }
    events.push(Event::Finished(RunStatus::Complete));
    events
}

fn after(mut result: RunResult, events: impl IntoIterator<Item = Event>) -> RunResult {
    events.into_iter().for_each(|event| result.apply(&event));
    RunResult { status: RunStatus::Complete, ..result }
}

/// From 8 KiB to 32 KiB its times are `factor` times the usual, under another library.
pub fn launched_six_times(factor: f64) -> RunResult {
    let cases =
        ["pingpong", "bandwidth"].map(|name| (case(name, Backend::Mpi), doubling(1024, MIB)));
    let plan = plan_of(cases.into());
    let library = if factor > 1.0 { "Open MPI v5.0.3" } else { "Open MPI v4.1.4" };
    let launches = (0..6).map(|_| launched(Backend::Mpi, library, "cn01", true));
    let points = (0..plan.points.len()).map(|at| measured(&plan, at, 512, true));
    let mut result = after(plan.clone(), launches.chain(points));
    for point in &mut result.points {
        let factor = if (8192..=32768).contains(&point.size) { factor } else { 1.0 };
        let typical_ns = point.by_launch[0].typical_ns * factor;
        point.figures = Figures {
            interval_from: Some(IntervalFrom::Launches),
            ..figures(point, typical_ns, true)
        };
        let of_launch = |launch| LaunchFigure {
            launch,
            typical_ns: typical_ns * (0.99 + 0.004 * launch as f64),
            ..Default::default()
        };
        point.by_launch = (0..6).map(of_launch).collect();
    }
    result
}

/// MPI above libfabric, and MPI's time steps at 8 KiB.
pub fn layered() -> RunResult {
    let text =
        "[[case]]\nbenchmark = 'pingpong'\nbackend = ['mpi', 'libfabric']\nsizes = '64..64KiB'";
    let plan = planned(&Profile::parse("layers", text).unwrap().plan(&|_| Backend::Mpi).unwrap());
    let points = (0..plan.points.len()).map(|at| measured(&plan, at, 512, true));
    let launch = launched(Backend::Mpi, "Open MPI v4.1.4", "cn01", true);
    let mut result = after(plan.clone(), [launch].into_iter().chain(points));
    for point in result.points.iter_mut().filter(|point| point.case.backend == Backend::Mpi) {
        let added_ns = if point.size < 8192 { 900.0 } else { 4000.0 };
        point.figures = figures(point, point.by_launch[0].typical_ns + added_ns, true);
    }
    result
}

/// A non-blocking one, in which rank 2 is late.
pub fn collective(ranks: u32) -> RunResult {
    let plan =
        plan_of(vec![(Case { ranks, ..case("iallreduce", Backend::Mpi) }, doubling(1024, MIB))]);
    let points = (0..plan.points.len()).map(|at| measured(&plan, at, 512, true));
    let launch = launched(Backend::Mpi, "Open MPI v4.1.4", "cn01", true);
    let mut result = after(plan.clone(), [launch].into_iter().chain(points));
    for point in &mut result.points {
        let overall = point.by_launch[0].typical_ns * 0.9;
        let mean = |rank| {
            RankMean::new(
                rank,
                overall * if rank == 2 { 1.1 } else { 0.8 - f64::from(rank) / 4000.0 },
            )
        };
        let shares =
            [(Phase::Pure, 0.7), (Phase::Post, 0.05), (Phase::Compute, 0.7), (Phase::Wait, 0.25)];
        point.figures.phases_ns =
            Some(shares.map(|(phase, share)| (phase, overall * share)).into());
        point.figures.by_rank =
            RankTimes::new((0..ranks).map(mean).collect(), Some((2, 0.97))).map(Arc::new);
        (point.figures.rank_mean_ns, point.figures.overlap) = (Some(overall), Some(0.57));
    }
    result
}

pub fn atomics() -> RunResult {
    let (types, ops) = (
        [Datatype::Int32, Datatype::Int64, Datatype::Double],
        [Op::Min, Op::Sum, Op::Prod, Op::Band],
    );
    let cases = types.into_iter().cartesian_product(ops).map(|(datatype, op)| {
        (
            Case { datatype: Some(datatype), op: Some(op), ..case("atomic", Backend::Mpi) },
            vec![datatype.width()],
        )
    });
    let plan = plan_of(cases.collect());
    let points = (0..11).map(|at| measured(&plan, at, u64::from(at != 9), true));
    let launch = launched(Backend::Mpi, "Open MPI v4.1.4", "cn01", true);
    let others = [wrong_data(6), dropped(11, PointStatus::Skipped, "band is for integers")];
    after(plan.clone(), [launch].into_iter().chain(points).chain(others))
}

/// The first half of a soak of [`plan`], with a slump at its first point.
pub fn soak() -> Vec<Event> {
    let mut events = vec![
        launched(Backend::Mpi, "Open MPI v4.1.4", "cn01", true),
        started(0..SIZES, 0, None),
        Event::Progress { stage: "soak of 10m: 50% done".into(), span: [0.5; 2] },
        measured(&plan(), 0, 512, false),
    ];
    events.extend((1..=100).map(|sweep| {
        let typical_ns = if (60..66).contains(&sweep) { 310.0 } else { 116.0 };
        let moment = Moment {
            at_s: f64::from(sweep) * 3.0,
            sweeps: 1,
            typical_ns,
            worst_ns: typical_ns,
            max_ns: None,
        };
        Event::Swept { point: 0, moment }
    }));
    events
}

pub fn stale_data(point: usize) -> [Event; 2] {
    let damage = Damage {
        offset: Some(0x3fc0),
        wrong_bytes: Some(64),
        expected: "71 ae 04 c9 3d 82 6b 1f".into(),
        received: "e0 17 b5 c9 88 4c f3 a9".into(),
        kind: FaultKind::Stale { matches: 140 },
    };
    let fault = Fault { rank: 1, host: "cn01".into(), from: Some(0), message: 204, damage };
    let Event::Failure(failure) =
        failure("wrong data: pingpong libfabric/shm at 64 KiB", &fault.to_string())
    else {
        unreachable!()
    };
    [
        Event::WrongData { point, fault: Some(fault) },
        Event::Failure(Failure { point: Some(point), ..failure }),
    ]
}
