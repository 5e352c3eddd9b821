//! Closes in on the exact size of a step. Each round sweeps the whole of what is left in one
//! launch, since launches differ from each other by more than many steps are high.

use std::fmt;
use std::ops::RangeInclusive;

use crate::model::units::micros;
use crate::stats::steps::{self, SIZES_PER_SIDE, Sample, Step};

/// A round leaves one of this many parts.
const PARTS: u64 = 16;
/// A disturbance can hide a step for a round.
const TRIES: u32 = 3;

#[derive(Debug, PartialEq)]
pub enum Found {
    /// No size lies between its two.
    Exact(Step),
    /// Between these sizes no jump stands out from the slope and the noise.
    NoStep(RangeInclusive<u64>),
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Found::Exact(Step { before, after, change }) => {
                let [from, to] = [before, after].map(|sample| micros(sample.time));
                let (last, first, percent) = (before.size, after.size, change * 100.0);
                write!(
                    f,
                    "the step is at {first} B: {to} us, against {from} us at {last} B ({percent:+.0}%)"
                )
            }
            Found::NoStep(range) => {
                let (first, last) = (range.start(), range.end());
                write!(
                    f,
                    "no step from {first} B to {last} B: any change there is gradual, or within the noise"
                )
            }
        }
    }
}

/// Both ends of `range` are multiples of `grain`, and so is every size that `measure` gets.
pub fn search<E>(
    whole: RangeInclusive<u64>,
    grain: u64,
    mut measure: impl FnMut(&RangeInclusive<u64>, Vec<u64>) -> Result<Vec<Sample>, E>,
) -> Result<Found, E> {
    let (mut parts, mut seen_once, mut misses) = (Vec::new(), Vec::new(), 0);
    while misses < TRIES {
        let range = parts.last().unwrap_or(&whole);
        let step = steps::largest_within(&measure(range, sizes(range, grain))?, range.clone());
        match step.map(|step| (step, step.before.size..=step.after.size)) {
            // One disturbed size beside the step would move it, so two launches must agree.
            Some((step, part)) if part.end() - part.start() == grain => {
                if seen_once.contains(&part) {
                    return Ok(Found::Exact(step));
                }
                misses += u32::from(!seen_once.is_empty());
                seen_once.push(part);
            }
            // A size with no interval widens a part, at worst to the whole.
            Some((_, part)) if part != *range => parts.push(part),
            // The round before may have chosen the wrong part.
            _ => {
                parts.pop();
                misses += 1;
            }
        }
    }
    Ok(Found::NoStep(whole))
}

/// The borders of the parts, and enough beyond each end to bear out a step in the outer ones.
pub fn sizes(range: &RangeInclusive<u64>, grain: u64) -> Vec<u64> {
    let (first, last) = (*range.start(), *range.end());
    let stride = (last - first).div_ceil(PARTS * grain) * grain;
    let beyond = (1..SIZES_PER_SIDE as u64).map(|nth| nth * stride);
    let below =
        beyond.clone().rev().filter_map(|by| first.checked_sub(by)).filter(|size| *size > 0);
    let within = (first..last).step_by(stride as usize).chain([last]);
    below.chain(within).chain(beyond.map(|by| last + by)).collect()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use proptest::prelude::*;

    use super::*;
    use crate::stats::steps::tests::{sample, seeded};

    /// Each launch has a speed of its own, noise of 1.5%, and now and then a size that is far too slow.
    fn outcome(
        range: RangeInclusive<u64>,
        grain: u64,
        seed: u64,
        time: impl Fn(u64) -> f64,
    ) -> (Found, u64) {
        let mut rounds = 0;
        let Ok(outcome) = search(range, grain, |_, sizes| {
            rounds += 1;
            let random = |salt: u64| {
                u64::from(crc32fast::hash(format!("{seed} {rounds} {salt}").as_bytes()) >> 8)
            };
            let (speed, stray) =
                (1.0 + (random(1 << 40) % 20) as f64 / 10.0, random(1 << 41) % 200);
            let measure = |(nth, size): (u64, u64)| {
                assert!(size.is_multiple_of(grain));
                let noise = 0.985 + (random(size) % 31) as f64 / 1000.0;
                sample(size, time(size) * speed * noise * if nth == stray { 3.0 } else { 1.0 })
            };
            Ok::<_, Infallible>((0..).zip(sizes).map(measure).collect())
        });
        (outcome, rounds)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_first_size_of_the_new_protocol_is_found(
            seed: u64,
            switch in 2049..=3072u64,
            grain in prop::sample::select(vec![1, 4, 64]),
            factor in prop_oneof![0.5..0.8, 1.25..3.0],
        ) {
            let time = |size| (300.0 + 0.1 * size as f64) * if size < switch * grain { 1.0 } else { factor };
            let (found, rounds) = outcome(2048 * grain..=3072 * grain, grain, seed, time);
            let Found::Exact(step) = found else { panic!("{found:?}") };
            prop_assert_eq!(step.after.size, switch * grain);
            prop_assert!(rounds <= 8);
        }

        #[test]
        fn a_slope_however_steep_is_no_step(seed: u64, per_byte in 0.0..10.0) {
            let (found, _) = outcome(1024..=2048, 1, seed, |size| 300.0 + per_byte * size as f64);
            prop_assert!(matches!(found, Found::NoStep(_)), "{found:?}");
        }
    }

    #[test]
    fn the_smallest_ranges_have_sizes_in_order() {
        assert_eq!(sizes(&(0..=1), 1), [0, 1, 2, 3]);
        assert_eq!(sizes(&(8..=12), 4), [4, 8, 12, 16, 20]);
    }
}
