//! Intervals from batch means. Single samples are not independent, so they give none.

use super::intervals::{Estimate, median, student_975};

/// The fewest values whose range holds their median 95 times in 100.
pub const MIN_BATCHES: usize = 6;
/// Neighbours merge at this count, so memory does not grow with a point's length.
const MAX_BATCHES: usize = 512;

#[derive(Clone, Copy, Debug, Default)]
struct Batch {
    total_ns: f64,
    iterations: f64,
    /// How many recorded batches were merged into this one.
    merged: u64,
}

impl Batch {
    fn join(self, other: Batch) -> Batch {
        Batch {
            total_ns: self.total_ns + other.total_ns,
            iterations: self.iterations + other.iterations,
            merged: self.merged + other.merged,
        }
    }

    fn mean(&self) -> f64 {
        self.total_ns / self.iterations
    }
}

#[derive(Clone, Debug, Default)]
pub struct BatchMeans {
    batches: Vec<Batch>,
    doublings: u32,
}

impl BatchMeans {
    pub fn record(&mut self, total_ns: f64, iterations: u64) {
        let batch = Batch { total_ns, iterations: iterations as f64, merged: 1 };
        if let Some(last) = self.batches.last_mut().filter(|b| b.merged < 1 << self.doublings) {
            *last = last.join(batch);
            return;
        }
        if self.batches.len() == MAX_BATCHES {
            self.batches = self.batches.chunks(2).map(|pair| pair[0].join(pair[1])).collect();
            self.doublings += 1;
        }
        self.batches.push(batch);
    }

    pub fn count(&self) -> usize {
        self.batches.len()
    }

    /// The median of the batch means.
    pub fn typical(&self) -> Option<Estimate> {
        median(self.batches.iter().map(Batch::mean).collect())
    }

    /// Total time over total iterations, with Student's interval for that ratio.
    pub fn mean(&self) -> Option<Estimate> {
        let all = self.batches.iter().copied().reduce(Batch::join)?;
        let value = all.mean();
        let count = self.count() as f64;
        let ci95 = (self.count() >= MIN_BATCHES).then(|| {
            let residuals =
                self.batches.iter().map(|b| (b.total_ns - value * b.iterations).powi(2));
            let error = (residuals.sum::<f64>() * count / (count - 1.0)).sqrt() / all.iterations;
            // On a log scale, so that one stall cannot push the lower end below zero.
            let factor = (student_975(self.count() - 1) * error / value).exp();
            [value / factor, value * factor]
        });
        Some(Estimate { value, ci95 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    fn of(means: impl IntoIterator<Item = f64>) -> BatchMeans {
        let mut batches = BatchMeans::default();
        means.into_iter().for_each(|mean| batches.record(mean * 10.0, 10));
        batches
    }

    #[test]
    fn a_stall_moves_the_mean_and_not_the_typical_time() {
        let batches = of([10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 910.0]);
        assert_eq!(batches.typical(), Some(Estimate { value: 10.0, ci95: Some([10.0, 10.0]) }));
        let mean = batches.mean().unwrap();
        assert_eq!(mean.value, 110.0);
        assert!(mean.ci95.unwrap()[0] > 0.0);
    }

    #[test]
    fn memory_is_bounded_and_totals_are_kept() {
        let batches = of((0..100_000).map(f64::from));
        assert!((MAX_BATCHES / 2..=MAX_BATCHES).contains(&batches.count()));
        assert_eq!(batches.mean().unwrap().value, 49_999.5);
    }

    #[test]
    fn both_intervals_hold_the_truth_19_times_in_20() {
        let mut runner = TestRunner::deterministic();
        // 100 plus an exponential with mean 10: skewed, like timings.
        let timing = (0.0..1.0f64).prop_map(|u| 100.0 - 10.0 * (1.0 - u).ln());
        let (true_median, true_mean) = (100.0 + 10.0 * 2f64.ln(), 110.0);
        let holds = |estimate: Option<Estimate>, truth: f64| {
            let [low, high] = estimate.unwrap().ci95.unwrap();
            usize::from((low..=high).contains(&truth))
        };
        let (mut medians, mut means) = (0, 0);
        for _ in 0..1000 {
            let draw = prop::collection::vec(timing.clone(), 30).new_tree(&mut runner).unwrap();
            let batches = of(draw.current());
            medians += holds(batches.typical(), true_median);
            means += holds(batches.mean(), true_mean);
        }
        assert!((935..=980).contains(&medians), "{medians}");
        assert!((905..=970).contains(&means), "{means}");
    }
}
