//! A histogram small enough to keep for each of a million pairs.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use crate::model::names::saved_as_text;

const BINS: usize = 20;

/// The bins span the shortest to the longest time, each the same factor wider than the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sketch {
    pub min_ns: f32,
    pub max_ns: f32,
    counts: [u32; BINS],
}

impl Sketch {
    /// `buckets` are (nanoseconds, count), in rising order.
    pub fn of(buckets: &[(f64, u64)]) -> Option<Sketch> {
        let whole = |bucket: &(f64, u64)| bucket.0.round().max(1.0) as f32;
        let (min_ns, max_ns) = (whole(buckets.first()?), whole(buckets.last()?));
        let mut counts = [0u32; BINS];
        for bucket in buckets {
            // With a single time this is NaN, which becomes the first bin.
            let share = (whole(bucket) / min_ns).ln() / (max_ns / min_ns).ln();
            let count = &mut counts[((share * BINS as f32) as usize).min(BINS - 1)];
            *count = count.saturating_add(bucket.1.try_into().unwrap_or(u32::MAX));
        }
        Some(Sketch { min_ns, max_ns, counts })
    }

    /// Each bin's bounds in nanoseconds, and its count.
    pub fn bins(&self) -> impl Iterator<Item = ([f64; 2], u32)> {
        let (min, max) = (f64::from(self.min_ns), f64::from(self.max_ns));
        let bound = move |bin: usize| min * (max / min).powf(bin as f64 / BINS as f64);
        (0..).zip(self.counts).map(move |(bin, count)| ([bound(bin), bound(bin + 1)], count))
    }

    pub fn samples(&self) -> u64 {
        self.counts.iter().copied().map(u64::from).sum()
    }
}

/// `1080..14200:3,500,20,,,1`, with nothing for a count of 0.
impl fmt::Display for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = self.counts.iter().format_with(",", |count, write| match count {
            0 => Ok(()),
            _ => write(count),
        });
        write!(f, "{}..{}:{counts}", self.min_ns, self.max_ns)
    }
}

impl FromStr for Sketch {
    type Err = String;

    fn from_str(text: &str) -> Result<Sketch, String> {
        let read = || {
            let (range, counts) = text.split_once(':')?;
            let (min, max) = range.split_once("..")?;
            let (min_ns, max_ns): (f32, f32) = (min.parse().ok()?, max.parse().ok()?);
            let count = |text: &str| if text.is_empty() { Some(0) } else { text.parse().ok() };
            let counts = counts.split(',').map(count).collect::<Option<Vec<_>>>()?;
            let is_sound = 1.0 <= min_ns && min_ns <= max_ns && max_ns.is_finite();
            is_sound.then_some(Sketch { min_ns, max_ns, counts: counts.try_into().ok()? })
        };
        read().ok_or_else(|| "a pair's histogram is damaged".into())
    }
}

saved_as_text!(Sketch);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sample_lands_in_a_bin_around_it_and_survives_saving() {
        for buckets in [&[(1080.2, 3), (1500.0, 70_000), (9e9, 1)][..], &[(95.0, 4)]] {
            let sketch: Sketch = Sketch::of(buckets).unwrap().to_string().parse().unwrap();
            assert_eq!(sketch.samples(), buckets.iter().map(|bucket| bucket.1).sum::<u64>());
            for (ns, count) in buckets {
                let mut bins = sketch.bins();
                assert!(bins.any(|([low, high], held)| {
                    (low * 0.999..=high * 1.001).contains(ns) && u64::from(held) >= *count
                }));
            }
        }
        assert!(
            ["", "1..2:3", "0..inf:,,,,,,,,,,,,,,,,,,,"]
                .iter()
                .all(|t| Sketch::from_str(t).is_err())
        );
    }
}
