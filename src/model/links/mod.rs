//! The link map: a figure for each pair of hosts, and who is to blame for the bad ones.

mod change;
mod pairs;
mod sketch;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::change::{FigureChange, MapChange};
pub use self::pairs::{Edge, MAX_HOSTS, Pair, Pairs};
pub use self::sketch::Sketch;
use super::case::Case;
use super::names::named_enum;
use super::units::three_digits;

named_enum! {
    pub enum Metric: "metric" { Bandwidth, Latency }
}

named_enum! {
    /// What the rows and columns of a map stand for.
    pub enum By: "kind of map" { Host, Core, Numa, Rank }
}

named_enum! {
    pub enum SuspectKind: "suspect" { Node, Group, Pair }
}

named_enum! {
    /// Of a pair, `sending` means from its first host to its second.
    pub enum Side: "side" { Sending, Receiving, Both }
}

named_enum! {
    pub enum Symptom: "symptom" { WrongData, Unreachable, Bandwidth, Latency }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LinkMap {
    pub by: By,
    /// The pairs took turns.
    pub serial: bool,
    /// Each host had a few partners only.
    pub quick: bool,
    /// A pair that is slower than its like by this fraction is an outlier.
    pub margin: f64,
    pub latency: Probe,
    pub bandwidth: Probe,
    #[serde(flatten)]
    pub findings: Findings,
    pub pairs: Pairs,
}

/// What each pair runs for one metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PairProbe")]
pub struct Probe {
    #[serde(flatten)]
    pub case: Case,
    pub size: u64,
    /// From `require`: the longest time in nanoseconds, or the fewest bytes per second.
    pub limit: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Whether the outliers have been retested. Until then, `suspects` says nothing of speed.
    pub judged: bool,
    pub suspects: Vec<Suspect>,
    /// The suspects' hosts, as Slurm's `--exclude` takes them.
    pub exclude: Option<String>,
    /// Where near pairs are faster than far ones. That is no fault.
    pub levels: Vec<Level>,
    /// The usual bandwidth beside other pairs and alone, if it gains by being alone.
    pub congestion: Option<Congestion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub kind: SuspectKind,
    pub hosts: Vec<String>,
    pub side: Side,
    pub symptom: Symptom,
    /// The evidence, in words.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Level {
    pub metric: Metric,
    /// A host list for each. Empty if too few pairs were measured to tell.
    pub groups: Vec<String>,
    pub within: f32,
    pub between: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Congestion {
    pub together_bytes_per_s: f32,
    pub alone_bytes_per_s: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MapEvent {
    /// The hosts are known now, or the provider is.
    Planned(Box<LinkMap>),
    /// Replaces these pairs.
    Measured(Vec<(Edge, Arc<Pair>)>),
    Found(Findings),
}

/// What the rank that leads a pair reports of one metric.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub typical_ns: Option<f64>,
    pub bytes_per_s: Option<f64>,
    pub checked: u64,
    pub lossy: bool,
    pub histogram: Option<Sketch>,
}

impl Metric {
    /// Bandwidth is judged first: it can tell sending from receiving.
    pub const ALL: [Metric; 2] = [Metric::Bandwidth, Metric::Latency];
    /// Puts a second's bytes on the scale of nanoseconds, so that costs are positive.
    const BYTES: f32 = 1e15;

    /// The logarithm of the time that this figure stands for.
    pub fn cost(self, figure: f32) -> f32 {
        if self == Metric::Latency { figure.ln() } else { (Self::BYTES / figure).ln() }
    }

    pub fn figure(self, cost: f32) -> f32 {
        if self == Metric::Latency { cost.exp() } else { Self::BYTES / cost.exp() }
    }

    /// The share of bandwidth that is missing, or of time that is added.
    pub fn worse_by(self, figure: f32, usual: f32) -> f32 {
        if self == Metric::Latency { figure / usual - 1.0 } else { 1.0 - figure / usual }
    }

    /// `1.08 us`, `24.1 GB/s`
    pub fn text(self, figure: f32) -> String {
        let (scale, unit) = self.unit(figure);
        format!("{} {unit}", three_digits(f64::from(figure) / scale))
    }

    /// The one that suits this figure, and what to divide by.
    pub fn unit(self, figure: f32) -> (f64, &'static str) {
        match self {
            Metric::Latency => (1e3, "us"),
            Metric::Bandwidth if figure < 1e9 => (1e6, "MB/s"),
            Metric::Bandwidth => (1e9, "GB/s"),
        }
    }
}

impl Suspect {
    pub fn covers(&self, from: &String, to: &String) -> bool {
        let has = |host| self.hosts.contains(host);
        match (self.kind, self.side) {
            (SuspectKind::Pair, Side::Both) => has(from) && has(to),
            (SuspectKind::Pair, _) => self.hosts.iter().eq([from, to]),
            (_, Side::Sending) => has(from),
            (_, Side::Receiving) => has(to),
            (_, Side::Both) => has(from) || has(to),
        }
    }
}

impl LinkMap {
    pub fn apply(&mut self, event: &MapEvent) {
        match event {
            MapEvent::Planned(map) => self.clone_from(map),
            MapEvent::Measured(pairs) => {
                pairs.iter().for_each(|(edge, pair)| self.pairs.set(*edge, pair.clone()));
            }
            MapEvent::Found(findings) => self.findings.clone_from(findings),
        }
    }

    pub fn probe(&self, metric: Metric) -> &Probe {
        if metric == Metric::Latency { &self.latency } else { &self.bandwidth }
    }

    pub fn figures(&self, metric: Metric) -> impl Iterator<Item = (Edge, f32)> {
        self.pairs.iter().filter_map(move |(edge, pair)| Some((edge, pair.figure(metric)?)))
    }

    /// Of two in the middle, the better.
    pub fn median(&self, metric: Metric) -> Option<f32> {
        let mut figures = Vec::from_iter(self.figures(metric).map(|(_, figure)| figure));
        let middle = (figures.len().checked_sub(1)? + usize::from(metric == Metric::Bandwidth)) / 2;
        Some(*figures.select_nth_unstable_by(middle, f32::total_cmp).1)
    }

    /// Whether this figure is outside `require`.
    pub fn misses_limit(&self, metric: Metric, figure: f32) -> bool {
        self.probe(metric).limit.is_some_and(|limit| metric.worse_by(figure, limit as f32) > 0.0)
    }

    pub fn suspect_of(&self, (from, to): Edge) -> Option<&Suspect> {
        let hosts = self.pairs.hosts();
        self.findings.suspects.iter().find(|suspect| suspect.covers(&hosts[from], &hosts[to]))
    }
}
