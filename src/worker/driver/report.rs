//! What the members tell the leader after a batch. Merging keeps it the size of one member's.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::model::Member;
use crate::model::result::Phase;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub checked: u64,
    pub faulty: bool,
    /// Over all members already.
    pub lost: Option<u64>,
    /// For each iteration, the longest time in picoseconds and whose it was.
    pub slowest: Vec<(u64, Member)>,
    /// The members whose clocks count, and their sums.
    pub clocks: u64,
    pub total_ps: u64,
    pub phases_ps: [u64; Phase::VARIANTS.len()],
}

impl Report {
    pub fn timed(me: Member, samples_ps: impl Iterator<Item = u64>) -> Report {
        let slowest: Vec<_> = samples_ps.map(|sample| (sample, me)).collect();
        let total_ps = slowest.iter().map(|(sample, _)| sample).sum();
        Report { clocks: (!slowest.is_empty()).into(), total_ps, slowest, ..Report::default() }
    }

    pub fn merge(&mut self, other: Report) {
        self.checked += other.checked;
        self.faulty |= other.faulty;
        self.clocks += other.clocks;
        self.total_ps += other.total_ps;
        self.phases_ps.iter_mut().zip(other.phases_ps).for_each(|(sum, more)| *sum += more);
        self.slowest.resize(self.slowest.len().max(other.slowest.len()), (0, 0));
        for (mine, theirs) in self.slowest.iter_mut().zip(other.slowest) {
            *mine = theirs.max(*mine);
        }
    }
}
