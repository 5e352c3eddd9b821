//! The answer to "did it get slower?", as it is printed and saved.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::catalogue::Headline;
use super::links::MapChange;
use super::names::named_enum;

pub const DEFAULT_MARGIN: f64 = 0.05;

named_enum! {
    pub enum Verdict: "verdict" { Slower, Faster, Same, Unsure, Missing, Incomparable }
}

impl Verdict {
    pub fn fails(self) -> bool {
        matches!(self, Verdict::Slower | Verdict::Missing | Verdict::Incomparable)
    }

    /// As the screen and the table show it: what fails is in capitals.
    pub fn word(self) -> String {
        if self.fails() { self.to_string().to_uppercase() } else { self.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// What the two sides are called.
    pub base: String,
    pub new: String,
    /// A change within this fraction counts as none.
    pub margin: f64,
    /// One for each point of the base, in its order, but for those that it skipped. Then one for each
    /// further variant or run of such a point that the new side has.
    pub points: Vec<PointChange>,
    /// How many points only the new side has measured.
    pub added: usize,
    /// How many points of the base `--common` has left out.
    #[serde(default)]
    pub left_out: usize,
    /// What went wrong in the new side's run, in whichever point. It fails the comparison.
    pub new_failure: Option<String>,
    pub differences: Vec<Difference>,
    /// For two link maps, which have no `points`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<MapChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PointChange {
    /// As the base has it.
    #[serde(flatten)]
    pub case: Case,
    pub size: u64,
    /// Its places in the two results' `points`.
    pub base_point: usize,
    pub new_point: Option<usize>,
    /// Of the typical time.
    #[serde(flatten)]
    pub time: Change,
    /// Of the 99th percentile. It fails no gate.
    pub tail: Option<Change>,
    /// Why it has this verdict, where the interval does not say.
    pub reason: Option<String>,
}

impl PointChange {
    /// For a bandwidth: the bytes per second that a window in this time comes to.
    pub fn rate(&self, nanoseconds: f64) -> Option<f64> {
        self.case.known_ranks().filter(|_| self.case.benchmark.headline() == Headline::Rate)?;
        let bytes = self.case.messages_per_sample()? as f64 * self.case.payload(self.size) as f64;
        Some(bytes / nanoseconds * 1e9)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub verdict: Verdict,
    pub base_ns: Option<f64>,
    pub new_ns: Option<f64>,
    /// `new_ns / base_ns - 1`: above 0 is slower.
    pub change: Option<f64>,
    /// Absent with too few launches to know their noise.
    pub ci95: Option<[f64; 2]>,
    /// The launches behind each side.
    pub launches: [usize; 2],
}

impl Change {
    /// For a point with nothing to set side by side.
    pub fn absent(verdict: Verdict) -> Change {
        Change { verdict, base_ns: None, new_ns: None, change: None, ci95: None, launches: [0; 2] }
    }

    /// `+42.9%`
    pub fn text(&self) -> Option<String> {
        self.change.map(signed_percent)
    }

    /// `+38.1%..+47.8%`
    pub fn interval_text(&self) -> Option<String> {
        self.ci95.map(|ends| ends.map(signed_percent).join(".."))
    }
}

pub fn signed_percent(fraction: f64) -> String {
    let decimals = usize::from(fraction.abs() < 10.0);
    format!("{:+.decimals$}%", fraction * 100.0)
}

/// Something in the setup that is not the same on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// `library`, `transport`, `hosts`, `binding`, a variable's name, a key's name, ...
    pub what: String,
    /// The backend and provider of the points that it concerns.
    pub of: String,
    pub base: Option<String>,
    pub new: Option<String>,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [base, new] = [&self.base, &self.new].map(|value| value.as_deref().unwrap_or("(none)"));
        write!(f, "{} ({}): {base} -> {new}", self.what, self.of)
    }
}

impl Comparison {
    pub fn fails(&self) -> bool {
        self.new_failure.is_some() || self.verdicts().any(Verdict::fails)
    }

    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        let of_points = self.points.iter().map(|point| point.time.verdict);
        of_points.chain(self.links.iter().flat_map(MapChange::verdicts))
    }

    /// `3 slower, 1 faster, 11 same`
    pub fn summary(&self) -> String {
        let counts = self.verdicts().counts();
        let verdicts = counts.iter().sorted().map(|(verdict, count)| format!("{count} {verdict}"));
        let tails = self.points.iter().filter_map(|point| point.tail);
        let tails = tails.filter(|tail| tail.verdict == Verdict::Slower).count();
        let tails = (tails > 0).then(|| format!("{tails} with a slower tail"));
        let added = (self.added > 0).then(|| format!("{} new and not judged", self.added));
        let left_out = (self.left_out > 0).then(|| format!("{} left out", self.left_out));
        let failed = self.new_failure.as_ref().map(|title| format!("the new run FAILED ({title})"));
        verdicts.chain(tails).chain(added).chain(left_out).chain(failed).join(", ")
    }
}

/// The variant to choose for a run of sizes of one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BestVariant {
    /// The case, with no variant.
    #[serde(flatten)]
    pub case: Case,
    pub sizes: Vec<u64>,
    /// The first variant, unless another is surely faster.
    pub best: String,
    /// `faster`: it beats the first variant. For the first itself, `slower`: all others are
    /// slower; `same`: none is faster by the margin; `unsure`: one may be.
    pub verdict: Verdict,
    /// What `change` and `ci95` set against the first variant: the best, or else the closest
    /// rival at each size.
    pub rivals: Vec<String>,
    /// The lowest and the highest change over these sizes.
    pub change: [f64; 2],
    /// Spans the intervals of all these sizes.
    pub ci95: Option<[f64; 2]>,
}
