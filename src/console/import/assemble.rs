//! Makes one result of a file's runs.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::run::{Check, Row, Run};
use super::{Hints, figures, untold};
use crate::model::case::{Case, Validate};
use crate::model::result::{
    Failure, FailureKind, IntervalFrom, LaunchFigure, Point, PointStatus, RunResult, RunStatus,
    ValidationStatus,
};
use crate::model::setup::{Fabric, IMPORTED, Launch, UNKNOWN_TRANSPORT};
use crate::model::units::size_text;
use crate::stats::pool::Pool;

/// A loop of a thousand runs has the same to say of each.
const WARNINGS_SHOWN: usize = 20;

/// A row, its run's place among the launches, and what its run lets stand of its check.
type Entry<'a> = (&'a Row, usize, Check);

/// The rows of one case. No size is twice in a layer: a repeated run starts the next.
#[derive(Default)]
struct Layers<'a> {
    layers: Vec<Vec<Entry<'a>>>,
    next_for_size: HashMap<u64, usize>,
}

impl<'a> Layers<'a> {
    fn add(&mut self, mut entries: &[Entry<'a>]) {
        while !entries.is_empty() {
            let mut sizes = HashSet::new();
            let sweep = entries.iter().take_while(|(row, ..)| sizes.insert(row.size)).count();
            let taken = sizes.iter().filter_map(|size| self.next_for_size.get(size));
            let layer = taken.copied().max().unwrap_or(0);
            self.next_for_size.extend(sizes.into_iter().map(|size| (size, layer + 1)));
            self.layers.resize_with(self.layers.len().max(layer + 1), Vec::new);
            self.layers[layer].extend(&entries[..sweep]);
            entries = &entries[sweep..];
        }
    }
}

pub fn result(name: &str, runs: Vec<Run>, hints: &Hints) -> Result<RunResult> {
    let mut warnings = runs.iter().flat_map(warnings_of).collect_vec();
    if warnings.len() > WARNINGS_SHOWN {
        let more = warnings.drain(WARNINGS_SHOWN..).count();
        warnings.push(format!("and {more} more like these"));
    }
    let counts = |run: &&Run| {
        run.left_out.is_none()
            || !run.tables.is_empty()
            || run.wrong_data.is_some()
            || run.crash.is_some()
    };
    let runs = runs.iter().filter(counts).collect_vec();
    ensure!(!runs.is_empty(), "it has nothing to import:\n  {}", warnings.join("\n  "));

    let mut points = Vec::new();
    let mut cases = 0;
    for (case, layers) in by_case(&runs) {
        let layers = if hints.as_launches { vec![pooled(&case, layers, &runs)?] } else { layers };
        let is_repeated = layers.len() > 1;
        for (nth, mut entries) in (1..).zip(layers) {
            let case = Case { variant: is_repeated.then(|| format!("run {nth}")), ..case.clone() };
            entries.sort_by_key(|(row, ..)| row.size);
            let by_size = entries.chunk_by(|a, b| a.0.size == b.0.size);
            points.extend(by_size.map(|entries| point(&case, cases, entries)));
            cases += 1;
        }
    }
    warnings.extend(unused(hints, &points));

    let failures = runs.iter().filter_map(|run| failure(run)).collect_vec();
    let status = match failures.is_empty() {
        true if runs.iter().any(|run| run.is_cut_short || !run.damaged.is_empty()) => {
            RunStatus::Interrupted
        }
        true => RunStatus::Complete,
        false => RunStatus::Failed,
    };
    let launches = runs.iter().map(|run| launch(run)).collect();
    let blank = RunResult::new(name.into(), SystemTime::now(), points);
    Ok(RunResult { status, launches, warnings, failures, ..blank })
}

/// Runs are launches of one point only if nothing shows, or hides, a difference between them.
fn pooled<'a>(case: &Case, layers: Vec<Vec<Entry<'a>>>, runs: &[&Run]) -> Result<Vec<Entry<'a>>> {
    let told = layers.iter().flatten().map(|(_, launch, _)| runs[*launch]);
    let told = told.dedup_by(|a, b| a.line == b.line).filter(|run| !run.command.program.is_empty());
    if let Some((first, other)) = told
        .tuple_windows()
        .find(|(a, b)| a.command.fabric_settings() != b.command.fabric_settings())
    {
        bail!(
            "--as-launches: the runs at lines {} and {} have different settings",
            first.line,
            other.line
        );
    }
    ensure!(
        layers.len() == 1 || case.known_ranks().is_some(),
        untold(format!(
            "--as-launches: the runs of {} may differ in their ranks. Give --ranks",
            case.benchmark
        ))
    );
    Ok(layers.concat())
}

fn by_case<'a>(runs: &[&'a Run]) -> Vec<(Case, Vec<Vec<Entry<'a>>>)> {
    let (mut cases, mut places) = (Vec::new(), HashMap::new());
    for (launch, run) in runs.iter().enumerate() {
        let is_unplaced =
            run.wrong_data.is_some() && run.rows().all(|row| row.check != Check::Failed);
        for (case, rows) in &run.tables {
            let is_checked = rows.iter().any(|row| row.check != Check::None);
            let validate = if is_checked { Validate::Sample } else { Validate::Off };
            let case = Case { validate, ..case.clone() };
            let key = serde_json::to_string(&case).expect("a case is plain data");
            let place = *places.entry(key).or_insert_with(|| {
                cases.push((case, Layers::default()));
                cases.len() - 1
            });
            let entry = |row: &'a Row| (row, launch, check(run, row, is_unplaced));
            cases[place].1.add(&rows.iter().map(entry).collect_vec());
        }
    }
    cases.into_iter().map(|(case, layers)| (case, layers.layers)).collect()
}

/// Wrong data that no row owns up to `is_unplaced`: it may be any row's.
fn check(run: &Run, row: &Row, is_unplaced: bool) -> Check {
    match row.check {
        Check::Passed if is_unplaced => Check::Failed,
        Check::Claimed if run.wrong_data.is_some() => Check::Failed,
        Check::Claimed if run.is_vouched_for => Check::Passed,
        check => check,
    }
}

/// `entries` are the launches of one size.
fn point(case: &Case, case_index: usize, entries: &[Entry]) -> Point {
    let size = entries[0].0.size;
    let mut point = Point::planned(case.clone(), case_index, size);
    point.validation.status = None;
    // The tools hand GPU memory to the library, so a staged point is no match for theirs.
    point.case.gpu.staged = case.memory.is_on_gpu().then_some(false);
    if entries.iter().any(|(.., check)| *check == Check::Failed) {
        point.validation.status = Some(ValidationStatus::Failed);
        let reason = Some("the tool found wrong data".into());
        return Point { status: PointStatus::Failed, reason, ..point };
    }
    let mut pool = Pool::default();
    for (row, launch, _) in entries {
        if let Some(figures) = figures::of(case, row) {
            point.by_launch.extend(LaunchFigure::of(*launch, &figures));
            pool.add(&figures);
        }
    }
    if pool.is_empty() {
        let reason = entries[0].0.skipped.as_deref().unwrap_or("the tool rounded its figure to 0");
        return Point { status: PointStatus::Skipped, reason: Some(reason.into()), ..point };
    }
    // An empty message has nothing to check.
    if size > 0 && entries.iter().all(|(.., check)| *check == Check::Passed) {
        point.validation.status = Some(ValidationStatus::Passed);
    }
    let figures = pool.figures(IntervalFrom::Launches, case.precision);
    Point { status: PointStatus::Ok, figures, ..point }
}

fn launch(run: &Run) -> Launch {
    Launch {
        backend: run.backend,
        variant: None,
        fabric: Fabric {
            library: run.tool.clone(),
            provider: run.tables.first().and_then(|(case, _)| case.provider.clone()),
            transport: UNKNOWN_TRANSPORT.into(),
            ..Fabric::default()
        },
        launcher: IMPORTED.into(),
        command: run.command.words(),
        slurm_job: None,
        env: run.command.fabric_settings(),
        clock: None,
        ranks: run.ranks.clone(),
        oversubscribed: false,
        output: run.wrong_data.iter().chain(&run.crash).cloned().collect(),
    }
}

fn failure(run: &Run) -> Option<Failure> {
    let marked = run.rows().find(|row| row.check == Check::Failed);
    let marked =
        marked.map(|row| format!("the row of {} is marked as failed", size_text(row.size)));
    let has_figures = run.rows().any(|row| row.skipped.is_none());
    let (kind, what, detail) = match (marked.or(run.wrong_data.clone()), run.crash.clone()) {
        (Some(detail), _) => (FailureKind::WrongData, "found wrong data", detail),
        (_, Some(line)) if has_figures => (FailureKind::Crash, "failed after its last row", line),
        (_, Some(line)) => (FailureKind::Crash, "failed before its first row", line),
        _ if has_figures => return None,
        _ => (FailureKind::Error, "has no figures", "No whole row follows its heading".into()),
    };
    Some(Failure {
        kind,
        title: format!("{}: the run {what}", run.place()),
        detail,
        point: None,
        repeat: None,
    })
}

fn warnings_of(run: &Run) -> Vec<String> {
    let part = if run.tables.is_empty() { "left out" } else { "partly left out" };
    let left_out = run.left_out.as_ref().map(|why| format!("{part}, since {why}"));
    let damage = match run.damaged[..] {
        [] => run.is_cut_short.then(|| "the run is cut short".into()),
        [line] => Some(format!("line {line} is no whole row, and is left out")),
        [line, ref more @ ..] => {
            Some(format!("line {line} and {} more are no whole rows, and are left out", more.len()))
        }
    };
    left_out.into_iter().chain(damage).map(|what| format!("{}: {what}", run.place())).collect()
}

/// Names each hint that the file contradicts wherever it could apply.
fn unused(hints: &Hints, points: &[Point]) -> Vec<String> {
    fn differs<T: PartialEq>(hint: Option<T>, mut told: impl Iterator<Item = T> + Clone) -> bool {
        hint.is_some_and(|hint| told.clone().next().is_some() && !told.any(|told| told == hint))
    }
    let cases = points.iter().map(|point| &point.case);
    let sizes: HashSet<_> = hints.sizes.iter().flatten().collect();
    let has_size = points.iter().map(|point| sizes.contains(&point.size));
    let flags = [
        ("benchmark", differs(hints.benchmark, cases.clone().map(|case| case.benchmark))),
        ("sizes", differs((!sizes.is_empty()).then_some(true), has_size)),
        ("window", differs(hints.window, cases.clone().filter_map(|case| case.window))),
        ("ranks", differs(hints.ranks, cases.clone().map(|case| case.ranks))),
        ("memory", differs(hints.memory, cases.map(|case| case.memory))),
    ];
    let unused = flags.into_iter().filter(|(_, differs)| *differs);
    unused.map(|(flag, _)| format!("--{flag} is not used: the file says otherwise")).collect()
}
