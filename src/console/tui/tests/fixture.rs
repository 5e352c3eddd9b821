//! Fixed plans and events. Only this file builds the model's values.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use itertools::Itertools;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;

use crate::console::tui::look::Look;
use crate::console::tui::state::State;
use crate::console::tui::update::{Effect, Input, update};
use crate::console::tui::view::view;
use crate::model::case::{Backend, Case};
use crate::model::event::{Event, Waiting};
use crate::model::result::*;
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
        command: Vec::new(),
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

/// A state, driven as `watch` drives it.
pub struct Viewer {
    pub state: State,
    pub now: Duration,
}

impl Viewer {
    pub fn of(plan: RunResult) -> Viewer {
        Viewer { state: State::new(plan, Look { ascii: false, colour: true }), now: Duration::ZERO }
    }

    /// Has seen [`whole_run`] until `point` was finished.
    pub fn after(point: usize) -> Viewer {
        let mut viewer = Viewer::of(plan());
        for event in whole_run() {
            viewer.send([event]);
            if viewer.state.live.result.points[point].is_finished() {
                break;
            }
        }
        viewer.tick(Duration::from_secs(1));
        viewer
    }

    pub fn finished() -> Viewer {
        let mut viewer = Viewer::after(5 * SIZES - 1);
        viewer.send([Event::Finished(RunStatus::Complete)]);
        viewer
    }

    /// Sends the events within one tick.
    pub fn send(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Effect> {
        let mut effects =
            events.into_iter().flat_map(|e| update(&mut self.state, Input::Run(e))).collect_vec();
        effects.extend(self.tick(Duration::from_millis(200)));
        effects
    }

    pub fn tick(&mut self, time: Duration) -> Vec<Effect> {
        self.now += time;
        update(&mut self.state, Input::Tick(self.now))
    }

    /// Types the keys, and returns their effects other than drawing.
    pub fn press(&mut self, keys: &str) -> Vec<Effect> {
        let key = |typed| match typed {
            '\n' => KeyCode::Enter.into(),
            '\x1b' => KeyCode::Esc.into(),
            '\x03' => KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL),
            '\x1a' => KeyEvent::new(KeyCode::Char('z'), KeyModifiers::CONTROL),
            _ => KeyCode::Char(typed).into(),
        };
        let effects =
            keys.chars().flat_map(|typed| update(&mut self.state, Input::Key(key(typed))));
        effects.filter(|effect| *effect != Effect::Redraw).collect()
    }

    pub fn buffer(&self, width: u16, height: u16) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view(&self.state, frame)).unwrap().buffer.clone()
    }

    pub fn screen(&self, width: u16, height: u16) -> String {
        let buffer = self.buffer(width, height);
        let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).join("").trim_end().to_string();
        (0..height).map(line).join("\n")
    }
}
