//! A point's time over the course of a long run, in bounded memory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Neighbours merge at this count.
const MOST_MOMENTS: usize = 256;

/// One sweep of a point, or several in a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    /// When the first of them ended, in seconds from the run's start.
    pub at_s: f64,
    pub sweeps: u64,
    /// The mean of the sweeps' typical times.
    pub typical_ns: f64,
    /// The highest of them, so that merging does not hide a short slump.
    pub worst_ns: f64,
    /// The longest single iteration.
    pub max_ns: Option<f64>,
}

impl Moment {
    fn join(self, later: Moment) -> Moment {
        let sweeps = self.sweeps + later.sweeps;
        let total = |moment: Moment| moment.typical_ns * moment.sweeps as f64;
        Moment {
            at_s: self.at_s,
            sweeps,
            typical_ns: (total(self) + total(later)) / sweeps as f64,
            worst_ns: self.worst_ns.max(later.worst_ns),
            max_ns: self.max_ns.into_iter().chain(later.max_ns).reduce(f64::max),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series(Vec<Moment>);

impl Series {
    pub fn moments(&self) -> &[Moment] {
        &self.0
    }

    pub fn sweeps(&self) -> u64 {
        self.0.iter().fold(0, |sum, moment| sum.saturating_add(moment.sweeps))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, moment: Moment) {
        if self.0.len() >= MOST_MOMENTS && self.last_is_full() {
            let joined = |pair: &[Moment]| pair.iter().copied().reduce(Moment::join);
            self.0 = self.0.chunks(2).filter_map(joined).collect();
        }
        match (self.last_is_full(), self.0.last_mut()) {
            (false, Some(last)) => *last = last.join(moment),
            _ => self.0.push(moment),
        }
    }

    fn last_is_full(&self) -> bool {
        self.0.last().map(|last| last.sweeps) >= self.0.first().map(|first| first.sweeps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_stays_short_and_even_and_keeps_its_worst_sweep() {
        let mut series = Series::default();
        for sweep in 0..100_000 {
            let time = if sweep == 70_001 { 900.0 } else { 100.0 };
            let at_s = f64::from(sweep);
            series.push(Moment { at_s, sweeps: 1, typical_ns: time, worst_ns: time, max_ns: None });
        }
        let (last, full) = series.moments().split_last().unwrap();
        assert!((MOST_MOMENTS / 2..MOST_MOMENTS).contains(&full.len()));
        assert!(full.iter().all(|moment| moment.sweeps == 512));
        assert_eq!(full.len() as u64 * 512 + last.sweeps, 100_000);
        let slump = full.iter().find(|moment| moment.worst_ns == 900.0).unwrap();
        assert!((slump.at_s..slump.at_s + 512.0).contains(&70_001.0));
    }
}
