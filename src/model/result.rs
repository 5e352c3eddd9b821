//! The result of a run, as it is saved. Times are nanoseconds, sizes bytes, rates per second.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::case::{Case, Validate};
use super::comparison::{BestVariant, Comparison};
use super::fault::Fault;
use super::links::LinkMap;
use super::names::named_enum;
use super::series::Series;
use super::setup::Launch;
use super::{Rank, VERSION};

pub const FORMAT: u32 = 1;

named_enum! {
    pub enum RunStatus: "run status" { Running, Complete, Failed, Interrupted }
}

named_enum! {
    pub enum PointStatus: "point status" { Ok, Partial, Skipped, Failed, NotRun }
}

named_enum! {
    pub enum ValidationStatus: "validation status" { Passed, Failed, Unsupported, Off }
}

named_enum! {
    pub enum IntervalFrom: "interval source" { Batches, Launches }
}

named_enum! {
    pub enum FailureKind: "failure" {
        WrongData, Unavailable, Unsupported, Launch, Error, Crash, RankLost, Stall, Requirement,
        Regression,
    }
}

impl FailureKind {
    /// A gate fails a run that did all its work.
    pub fn is_gate(self) -> bool {
        matches!(self, FailureKind::Requirement | FailureKind::Regression)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    pub format: u32,
    pub version: String,
    pub started: String,
    pub seed: u64,
    /// The run's `--inject`, as typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inject: Option<String>,
    /// The run's `--duration`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_s: Option<f64>,
    pub status: RunStatus,
    /// The profile's name or path, as given.
    pub name: String,
    /// The profile as resolved, with one `case` entry per case.
    pub profile: serde_json::Value,
    pub launches: Vec<Launch>,
    pub points: Vec<Point>,
    pub warnings: Vec<String>,
    pub failures: Vec<Failure>,
    /// The gate's verdicts, for a run with a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub best_variants: Vec<BestVariant>,
    /// From `fabscope links`, which has no `points`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<LinkMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    #[serde(flatten)]
    pub case: Case,
    /// Its case's place in `profile.case`. The points of a case follow each other.
    #[serde(rename = "case")]
    pub case_index: usize,
    pub size: u64,
    pub status: PointStatus,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
    pub by_launch: Vec<LaunchFigure>,
    pub validation: Validation,
    /// Its time over the course of a soak, or of the launches that confirm a suspect.
    #[serde(default, skip_serializing_if = "Series::is_empty")]
    pub series: Series,
}

/// All `None` until a point has been measured, and again once its data is found wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub iterations: Option<u64>,
    pub batches: Option<u64>,
    pub rounds: Option<u32>,
    pub time_ns: Option<Times>,
    pub interval_from: Option<IntervalFrom>,
    pub converged: Option<bool>,
    pub bytes_per_s: Option<f64>,
    pub bytes_per_s_ci95: Option<[f64; 2]>,
    pub messages_per_s: Option<f64>,
    /// Datagrams that never arrived.
    pub lost: Option<u64>,
    /// Where several ranks take time: the mean of their means, as OSU prints it.
    pub rank_mean_ns: Option<f64>,
    pub by_rank: Option<Arc<RankTimes>>,
    /// The fastest and the slowest rank's mean, from a tool that does not name the ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_range_ns: Option<[f64; 2]>,
    /// Collectives, as nccl-tests defines them, over the slowest rank's mean time.
    pub algbw: Option<f64>,
    pub busbw: Option<f64>,
    /// Non-blocking collectives: 0 to 1.
    pub overlap: Option<f64>,
    /// The parts of an iteration, as means over ranks.
    pub phases_ns: Option<BTreeMap<Phase, f64>>,
    /// The library call or textbook algorithm that did the work, where there is a choice.
    pub algorithm: Option<String>,
    /// Every sample in picoseconds: HdrHistogram V2, deflate, base64.
    pub histogram: Option<Arc<str>>,
}

impl Figures {
    /// The fastest and the slowest rank's mean.
    pub fn rank_range(&self) -> Option<[f64; 2]> {
        let named =
            self.by_rank.as_ref().map(|ranks| [ranks.fastest.mean_ns, ranks.slowest.mean_ns]);
        named.or(self.rank_range_ns)
    }
}

named_enum! {
    pub enum Phase: "phase" { Pure, Post, Compute, Test, Wait, Pack, Unpack, Launch, Init, KernelLaunch }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RankTimes {
    /// One for each thread that takes time. In a pair, that is the side which sends first.
    /// A large collective keeps only its fastest and slowest ranks.
    pub means: Vec<RankMean>,
    pub fastest: RankMean,
    pub slowest: RankMean,
    /// The rank whose time was the longest in the most iterations.
    pub most_often_last: Rank,
    /// The share of the iterations in which it was.
    pub last_share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RankMean {
    pub rank: Rank,
    pub mean_ns: f64,
    /// These three are for pairs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_per_s: Option<f64>,
}

impl RankMean {
    pub fn new(rank: Rank, mean_ns: f64) -> RankMean {
        RankMean { rank, mean_ns, peer: None, bytes_per_s: None, messages_per_s: None }
    }
}

impl RankTimes {
    /// Without a count of who was `last` and how often, it is the slowest rank, always.
    pub fn new(means: Vec<RankMean>, last: Option<(Rank, f64)>) -> Option<RankTimes> {
        let by_time = |a: &&RankMean, b: &&RankMean| a.mean_ns.total_cmp(&b.mean_ns);
        let (fastest, slowest) = (*means.iter().min_by(by_time)?, *means.iter().max_by(by_time)?);
        let (most_often_last, last_share) = last.unwrap_or((slowest.rank, 1.0));
        Some(RankTimes { means, fastest, slowest, most_often_last, last_share })
    }
}

/// A percentile or interval with too few samples behind it is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Times {
    /// The median of the batch means, and with several launches the median of theirs.
    pub typical: f64,
    pub ci95: Option<[f64; 2]>,
    pub mean: f64,
    pub min: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

impl Times {
    /// The farther end of the interval, as a fraction of `typical`.
    pub fn relative_ci(&self) -> Option<f64> {
        self.ci95.map(|interval| reach(self.typical, interval))
    }
}

/// How far an interval reaches from its figure, as a fraction of that figure.
pub fn reach(figure: f64, [low, high]: [f64; 2]) -> f64 {
    (figure - low).max(high - figure) / figure
}

/// What one launch measured of a point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LaunchFigure {
    /// Its place in `launches`.
    pub launch: usize,
    pub typical_ns: f64,
    pub iterations: Option<u64>,
    pub p99_ns: Option<f64>,
    pub rank_mean_ns: Option<f64>,
    pub bytes_per_s: Option<f64>,
    /// The launch was made to confirm that the point is slower than its baseline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirming: bool,
}

impl LaunchFigure {
    pub fn of(launch: usize, figures: &Figures) -> Option<LaunchFigure> {
        let times = figures.time_ns.as_ref()?;
        Some(LaunchFigure {
            launch,
            typical_ns: times.typical,
            iterations: figures.iterations,
            p99_ns: times.p99,
            rank_mean_ns: figures.rank_mean_ns,
            bytes_per_s: figures.bytes_per_s,
            confirming: false,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// `None` while nothing has been checked.
    pub status: Option<ValidationStatus>,
    /// Messages, over all ranks.
    pub checked: u64,
    pub faults: Vec<Fault>,
}

impl Validation {
    /// `pass`, `FAIL`, `n/a` or `off`.
    pub fn word(&self) -> Option<&'static str> {
        self.status.map(|status| match status {
            ValidationStatus::Passed => "pass",
            ValidationStatus::Failed => "FAIL",
            ValidationStatus::Unsupported => "n/a",
            ValidationStatus::Off => "off",
        })
    }
}

/// Something that went wrong, in words that the screen and stderr both show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    /// One line: what failed, and in which point.
    pub title: String,
    /// Any number of lines.
    pub detail: String,
    /// A command that runs the failed point again.
    pub repeat: Option<String>,
    /// That point's place in `points`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<usize>,
}

impl Point {
    pub fn planned(case: Case, case_index: usize, size: u64) -> Point {
        let status = match case.validate {
            Validate::Off => Some(ValidationStatus::Off),
            _ => (!case.is_checked_at(size)).then_some(ValidationStatus::Unsupported),
        };
        Point {
            case,
            case_index,
            size,
            status: PointStatus::NotRun,
            reason: None,
            figures: Figures::default(),
            by_launch: Vec::new(),
            validation: Validation { status, checked: 0, faults: Vec::new() },
            series: Series::default(),
        }
    }

    /// Whether the run has nothing more to do for this point.
    pub fn is_finished(&self) -> bool {
        matches!(self.status, PointStatus::Ok | PointStatus::Skipped | PointStatus::Failed)
    }
}

impl RunResult {
    /// A result that has begun at `started` and has no launch yet.
    pub fn new(name: String, started: SystemTime, points: Vec<Point>) -> RunResult {
        RunResult {
            format: FORMAT,
            version: VERSION.into(),
            started: humantime::format_rfc3339_seconds(started).to_string(),
            seed: 0,
            inject: None,
            duration_s: None,
            status: RunStatus::Running,
            name,
            profile: serde_json::Value::Null,
            launches: Vec::new(),
            points,
            warnings: Vec::new(),
            failures: Vec::new(),
            comparison: None,
            best_variants: Vec::new(),
            links: None,
        }
    }

    /// The places in `points` of each case, in order.
    pub fn cases(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        let cases = self.points.chunk_by(|a, b| a.case_index == b.case_index);
        cases
            .map(|points| {
                end += points.len();
                end - points.len()..end
            })
            .collect()
    }

    /// The launch that measured any of these points.
    pub fn launch_of(&self, points: &[Point]) -> Option<&Launch> {
        let figure = points.iter().find_map(|point| point.by_launch.first())?;
        self.launches.get(figure.launch)
    }

    /// Those of the launches that measured these points. A fabric may fall back in only some.
    pub fn transports_of(&self, points: &[Point]) -> Vec<&str> {
        let launches = points.iter().flat_map(|point| &point.by_launch);
        let launches = launches.filter_map(|figure| self.launches.get(figure.launch));
        launches.map(|launch| launch.fabric.transport.as_str()).unique().collect()
    }

    pub fn has_suspects(&self) -> bool {
        self.links.as_ref().is_some_and(|map| !map.findings.suspects.is_empty())
    }

    /// Whether another tool measured it.
    pub fn is_imported(&self) -> bool {
        self.launches.first().is_some_and(Launch::is_imported)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.failures.iter().any(|failure| failure.kind == FailureKind::WrongData)
    }
}
