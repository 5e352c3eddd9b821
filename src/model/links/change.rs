//! What has changed from one link map to another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Side, Suspect};
use crate::model::comparison::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MapChange {
    /// Why the two cannot be set side by side. All else is then empty.
    pub incomparable: Option<String>,
    /// All pairs together for each metric, then each host that has changed by itself.
    pub figures: Vec<FigureChange>,
    /// The pairs that only the base has figures for, and the first of them.
    pub missing: usize,
    pub first_missing: Vec<String>,
    /// The suspects that only the new map has, and those that only the base has.
    pub new_suspects: Vec<Suspect>,
    pub former_suspects: Vec<Suspect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FigureChange {
    /// Absent for all pairs together.
    pub host: Option<String>,
    pub side: Side,
    pub metric: Metric,
    /// The medians, in nanoseconds or bytes per second.
    pub base: f32,
    pub new: f32,
    /// Of the time that a pair takes, as the median over the pairs: above 0 is slower.
    pub change: f64,
    pub ci95: Option<[f64; 2]>,
    pub verdict: Verdict,
}

impl MapChange {
    /// One for each thing that was judged.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        (self.figures.iter().map(|figure| figure.verdict))
            .chain(self.new_suspects.iter().map(|_| Verdict::Slower))
            .chain(std::iter::repeat_n(Verdict::Missing, self.missing))
            .chain(self.incomparable.iter().map(|_| Verdict::Incomparable))
    }
}
