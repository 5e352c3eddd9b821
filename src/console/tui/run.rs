//! A result with running totals, so that no frame has to walk its points or ranks.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use ratatui::style::Style;

use super::look::{BAD, DOUBT, FAINT, GOOD};
use crate::console::launch::command_line;
use crate::console::report::{matrix, table};
use crate::model::event::Event;
use crate::model::result::{
    FailureKind, Point, PointStatus, RunResult, RunStatus, ValidationStatus,
};
use crate::model::setup::Launch;

/// About the most sizes of a case that the curve draws: more than a pane has columns.
const CURVE_STEPS: f64 = 256.0;
const LOG_LINES: usize = 2000;

#[derive(Clone)]
pub struct Run {
    /// Jobs share it. It is copied only if an event comes meanwhile.
    pub result: Arc<RunResult>,
    pub cases: Vec<CaseSummary>,
    /// One for each of `result.launches`.
    pub placements: Vec<Placement>,
    /// What is being started, until it is ready.
    pub launching: Option<String>,
    pub running_case: Option<usize>,
    pub tally: Tally,
    pub wrong_data: bool,
    pub elapsed: Duration,
    pub expected_end: Option<Duration>,
    /// For a run that measures its points more than once: `launch 2 of 6`, and the share done.
    pub stage: Option<String>,
    pub share: Option<f64>,
    pub log: VecDeque<(String, Style)>,
}

/// A case, or a grid of one-point cases that differ only in op and datatype.
#[derive(Clone)]
pub struct CaseSummary {
    pub name: String,
    pub is_grid: bool,
    pub points: Range<usize>,
    pub tally: Tally,
    pub launch: Option<usize>,
    /// The points that the curve draws, by rising size.
    pub plotted: Vec<usize>,
    /// The cases of the same benchmark, with this one, in rising order.
    pub family: Arc<[usize]>,
}

#[derive(Clone)]
pub struct Placement {
    pub ranks: String,
    pub warning: Option<&'static str>,
}

/// Counts of points, but for `checked`, which counts messages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub ok: u64,
    pub partial: u64,
    pub skipped: u64,
    pub failed: u64,
    pub not_run: u64,
    pub wrong: u64,
    /// Fully measured, with no data checked.
    pub unchecked: u64,
    pub checked: u64,
}

impl Tally {
    pub fn of(points: &[Point]) -> Tally {
        let mut tally = Tally::default();
        points.iter().for_each(|point| tally.count(point, 1));
        tally
    }

    fn count(&mut self, point: &Point, sign: i64) {
        let add = |total: &mut u64, amount: u64| {
            *total = total.wrapping_add(amount.wrapping_mul(sign as u64));
        };
        let status = match point.status {
            PointStatus::Ok => &mut self.ok,
            PointStatus::Partial => &mut self.partial,
            PointStatus::Skipped => &mut self.skipped,
            PointStatus::Failed => &mut self.failed,
            PointStatus::NotRun => &mut self.not_run,
        };
        add(status, 1);
        add(&mut self.checked, point.validation.checked);
        match point.validation.status {
            Some(ValidationStatus::Failed) => add(&mut self.wrong, 1),
            Some(ValidationStatus::Passed) => {}
            _ => add(&mut self.unchecked, u64::from(point.status == PointStatus::Ok)),
        }
    }

    pub fn done(&self) -> u64 {
        self.ok + self.skipped + self.failed
    }

    pub fn total(&self) -> u64 {
        self.done() + self.partial + self.not_run
    }

    pub fn measured(&self) -> u64 {
        self.ok + self.partial
    }
}

impl Run {
    pub fn new(result: Arc<RunResult>) -> Run {
        let ranges = table::blocks(&result);
        let benchmark = |case: &usize| result.points[ranges[*case].start].case.benchmark;
        let families = (0..ranges.len()).into_group_map_by(benchmark);
        let families: HashMap<_, Arc<[usize]>> =
            families.into_iter().map(|(benchmark, cases)| (benchmark, cases.into())).collect();
        let cases = ranges.iter().enumerate().map(|(case, range)| {
            let points = &result.points[range.clone()];
            let is_grid = points[0].case_index != points[points.len() - 1].case_index;
            CaseSummary {
                name: name(
                    points.iter().find(|it| !it.by_launch.is_empty()).unwrap_or(&points[0]),
                    is_grid,
                ),
                is_grid,
                points: range.clone(),
                tally: Tally::of(points),
                launch: points.iter().find_map(|point| Some(point.by_launch.first()?.launch)),
                plotted: spread_by_size(&result.points, range.clone()),
                family: families[&benchmark(&case)].clone(),
            }
        });
        let mut run = Run {
            cases: cases.collect(),
            placements: result.launches.iter().map(Placement::of).collect(),
            launching: None,
            running_case: None,
            tally: Tally::of(&result.points),
            wrong_data: result.has_wrong_data(),
            elapsed: Duration::ZERO,
            expected_end: None,
            stage: None,
            share: None,
            log: VecDeque::new(),
            result: result.clone(),
        };
        for launch in &result.launches {
            run.note(launch_note(launch), FAINT);
            launch.output.iter().for_each(|line| run.note(line.clone(), Style::new()));
        }
        result.warnings.iter().for_each(|warning| run.note(format!("! {warning}"), DOUBT));
        result.failures.iter().for_each(|failure| run.note(format!("✗ {}", failure.title), BAD));
        run
    }

    fn note(&mut self, text: String, style: Style) {
        if self.log.len() == LOG_LINES {
            self.log.pop_front();
        }
        self.log.push_back((text, style));
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Measured { point, .. }
            | Event::WrongData { point, .. }
            | Event::Dropped { point, .. } => {
                self.count(*point, -1);
                Arc::make_mut(&mut self.result).apply(event);
                self.count(*point, 1);
            }
            _ => Arc::make_mut(&mut self.result).apply(event),
        }
        match event {
            Event::Launching { backend, ranks } => {
                self.launching = Some(format!("starting {ranks} ranks for {backend}"));
            }
            Event::Queued(text) => self.launching = Some(text.clone()),
            Event::Launched(launch) => {
                self.launching = None;
                self.placements.push(Placement::of(launch));
                self.note(launch_note(launch), FAINT);
            }
            Event::Output(lines) => {
                lines.iter().for_each(|line| self.note(line.clone(), Style::new()))
            }
            Event::Warning(warning) => self.note(format!("! {warning}"), DOUBT),
            Event::Progress { stage, span: [share, _] } => {
                (self.stage, self.share) = (Some(stage.clone()), Some(*share));
                if *share > 0.0 {
                    self.expected_end = Some(self.elapsed.div_f64(*share));
                }
            }
            Event::CaseStarted { points, launch, .. } if !points.is_empty() => {
                let case = self.case_of(points.start);
                let summary = &mut self.cases[case];
                summary.launch = Some(*launch);
                // The launch has chosen the provider by now.
                let keys = &self.result.points[points.start];
                summary.name = name(keys, summary.is_grid);
                self.running_case = Some(case);
            }
            Event::Measured { point, .. } if self.stage.is_some() => {
                self.running_case = Some(self.case_of(*point))
            }
            Event::Measured { last: true, .. } => self.estimate_end(),
            Event::WrongData { .. } => self.wrong_data = true,
            Event::Failure(failure) => {
                self.wrong_data |= failure.kind == FailureKind::WrongData;
                self.note(format!("✗ {}", failure.title), BAD);
            }
            Event::CaseEnded { .. } | Event::Finished(_) => {
                self.running_case = None;
                self.launching = None;
            }
            _ => {}
        }
    }

    fn count(&mut self, point: usize, sign: i64) {
        let case = self.case_of(point);
        self.cases[case].tally.count(&self.result.points[point], sign);
        self.tally.count(&self.result.points[point], sign);
    }

    /// The points of a case take turns, so when one ends the others have had most of their time.
    fn estimate_end(&mut self) {
        let visited = (self.tally.measured() + self.tally.failed).max(1);
        let to_go = self.tally.not_run as f64 + self.tally.partial as f64 / 2.0;
        self.expected_end = Some(self.elapsed.mul_f64(1.0 + to_go / visited as f64));
    }

    /// In whole seconds, so that it changes together with the clock.
    pub fn time_left(&self) -> Option<Duration> {
        let seconds = self.expected_end?.as_secs().checked_sub(self.elapsed.as_secs())?;
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }

    pub fn case_of(&self, point: usize) -> usize {
        self.cases.partition_point(|case| case.points.end <= point)
    }

    pub fn first_point(&self, case: usize) -> &Point {
        &self.result.points[self.cases[case].points.start]
    }
}

impl Placement {
    fn of(launch: &Launch) -> Placement {
        Placement { ranks: launch.placement(), warning: launch.placement_warning() }
    }
}

fn name(point: &Point, is_grid: bool) -> String {
    if is_grid { matrix::common(&point.case).to_string() } else { point.case.to_string() }
}

fn launch_note(launch: &Launch) -> String {
    format!("$ {}", command_line(&launch.command))
}

/// How a run that is not under way here has ended.
pub fn standing(result: &RunResult) -> (&'static str, Style) {
    match result.status {
        _ if result.has_wrong_data() => ("WRONG DATA", BAD),
        RunStatus::Running => ("unfinished", DOUBT),
        RunStatus::Complete if result.has_suspects() => ("SUSPECTS", BAD),
        RunStatus::Complete if result.failures.is_empty() => ("complete", GOOD),
        RunStatus::Complete => ("GATE FAILED", BAD),
        RunStatus::Failed => ("FAILED", BAD),
        RunStatus::Interrupted => ("stopped", DOUBT),
    }
}

/// A size's place on a logarithmic axis. No bytes sit one doubling below one byte.
pub fn octave(size: u64) -> f64 {
    (size as f64).max(0.5).log2()
}

fn spread_by_size(points: &[Point], case: Range<usize>) -> Vec<usize> {
    let mut sorted = case.sorted_by_key(|point| points[*point].size).collect_vec();
    let place = |point: usize| octave(points[point].size);
    let (low, high) = (place(sorted[0]), place(sorted[sorted.len() - 1]));
    if sorted.len() > CURVE_STEPS as usize {
        sorted.dedup_by_key(|point| ((place(*point) - low) / (high - low) * CURVE_STEPS) as u32);
    }
    sorted
}
