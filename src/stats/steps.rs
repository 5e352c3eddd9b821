//! Finds where a curve of time over size jumps, as it does where a library changes protocol.
//!
//! Under one protocol, time is a fixed cost plus a cost per byte: a straight line that does not
//! fall. Two lines that meet are a bend. Two that miss each other are a step.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::intervals::median;

/// Between distant sizes, lines must miss by this share of the time, beyond the intervals.
const LEAST_STEP: f64 = 0.10;
/// Between close sizes little rests on the lines, so less will do.
const LEAST_CLOSE_STEP: f64 = 0.05;
/// A step needs this many sizes on each side: one at the edge, and two to bear it out.
pub const SIZES_PER_SIDE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub size: u64,
    pub time: f64,
    pub ci95: [f64; 2],
}

/// The two neighbouring sizes between which the time jumps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub before: Sample,
    pub after: Sample,
    /// The jump without what the extra bytes cost, as a share of the time without it. Negative is a drop.
    pub change: f64,
}

/// The lowest, the likely and the highest time at `size` of a line through two samples.
fn extend(near: Sample, far: Sample, size: u64) -> [f64; 3] {
    let reach = size.abs_diff(near.size) as f64 / near.size.abs_diff(far.size) as f64;
    let at = |near_time: f64, far_time: f64| {
        let onward = (near_time - far_time) * reach;
        near_time + if size > near.size { onward.max(0.0) } else { onward.min(0.0) }
    };
    [at(near.ci95[0], far.ci95[1]), at(near.time, far.time), at(near.ci95[1], far.ci95[0])]
}

/// `curve` is in order of size, with no size twice.
pub fn find(curve: &[Sample]) -> Vec<Step> {
    curve.array_windows().filter_map(step_in_the_middle).collect()
}

/// For the curves of several launches. One launch can be slower than the next throughout, so their
/// pooled intervals would hide a step. Instead it must recur: in more than half, and in two at least.
pub fn find_in_most(curves: &[Vec<Sample>]) -> Vec<Step> {
    let place = |step: &Step| (step.before.size, step.after.size, step.change > 0.0);
    let alike = curves.iter().flat_map(|curve| find(curve)).into_group_map_by(place).into_values();
    let recurring =
        alike.filter(|steps| steps.len() > (curves.len() / 2).max(1)).map(|mut steps| {
            steps.sort_by(|a, b| a.change.total_cmp(&b.change));
            steps[steps.len() / 2]
        });
    recurring.sorted_by_key(place).collect()
}

fn step_in_the_middle(&[a, b, before, after, c, d]: &[Sample; 2 * SIZES_PER_SIDE]) -> Option<Step> {
    let (onward, back) = (extend(before, b, after.size), extend(after, c, before.size));
    // How far the right line lies above the left one at each end of the gap, as a share of it.
    let miss = |left: f64, right: f64| right / left - 1.0;
    let least = miss(onward[2], after.ci95[0]).min(miss(before.ci95[1], back[0]));
    let most = miss(onward[0], after.ci95[1]).max(miss(before.ci95[0], back[2]));
    // One stray sample makes a miss too, so each end must miss again when its neighbours stand in.
    let again =
        [miss(onward[1], extend(c, d, after.size)[1]), miss(extend(b, a, before.size)[1], back[1])];
    let change = miss(onward[1], after.time).midpoint(miss(before.time, back[1]));
    let enough = LEAST_STEP.max(change.abs() / 3.0);
    let rises = least > LEAST_STEP && again.iter().all(|miss| *miss > enough);
    let drops = most < -LEAST_STEP && again.iter().all(|miss| *miss < -enough);
    (rises || drops).then_some(Step { before, after, change })
}

/// The largest step between `sizes`, in a curve so short that one cost per byte fits all of it.
pub fn largest_within(curve: &[Sample], sizes: RangeInclusive<u64>) -> Option<Step> {
    let slopes = curve.array_windows().map(|[a, b]| (b.time - a.time) / (b.size - a.size) as f64);
    let slope = middle(slopes)?.max(0.0);
    let level = |side: &[Sample]| middle(side.iter().map(|s| s.time - slope * s.size as f64));
    let step_at = |place: usize| {
        let (before, after) = (curve[place - 1], curve[place]);
        let bytes = slope * (after.size - before.size) as f64;
        let lasting = level(&curve[place..curve.len().min(place + SIZES_PER_SIDE)])?
            - level(&curve[place.saturating_sub(SIZES_PER_SIDE)..place])?;
        let rise = lasting.min(after.ci95[0] - before.ci95[1] - bytes);
        let drop = lasting.max(after.ci95[1] - before.ci95[0] - bytes);
        let (certain, change) = (rise.max(-drop), (after.time - before.time - bytes) / before.time);
        let is_inside = sizes.contains(&before.size) && sizes.contains(&after.size);
        (is_inside && certain > LEAST_CLOSE_STEP * before.time)
            .then_some((certain, Step { before, after, change }))
    };
    (1..curve.len()).filter_map(step_at).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, step)| step)
}

fn middle(values: impl Iterator<Item = f64>) -> Option<f64> {
    Some(median(values.collect())?.value)
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..Default::default()
        }
    }

    /// With an interval of 2%.
    pub fn sample(size: u64, time: f64) -> Sample {
        Sample { size, time, ci95: [time * 0.98, time * 1.02] }
    }

    const SIZES: usize = 36;

    fn curve(noise: &[f64], time: impl Fn(f64) -> f64) -> Vec<Sample> {
        let sizes = (3..).flat_map(|power| [2 << power, 3 << power]);
        sizes.zip(noise).map(|(size, noise)| sample(size, time(size as f64) * noise)).collect()
    }

    fn gaps(curve: &[Sample]) -> Vec<(u64, u64)> {
        find(curve).iter().map(|step| (step.before.size, step.after.size)).collect()
    }

    fn noise(most: f64) -> impl Strategy<Value = Vec<f64>> {
        prop::collection::vec(1.0 - most..1.0 + most, SIZES)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn noise_beyond_the_intervals_a_bend_and_a_stray_size_are_no_steps(
            noise in noise(0.03),
            fixed in 50.0..5000.0,
            bend in 1e3..1e6f64,
            steeper in -0.05..0.3,
            stray in (0..SIZES, 0.3..4.0),
        ) {
            let bent = |size: f64| fixed + 0.1 * size + steeper * (size - bend).max(0.0);
            prop_assert_eq!(gaps(&curve(&noise, bent)), []);
            let mut noise: Vec<f64> = noise.iter().map(|factor| factor.sqrt()).collect();
            noise[stray.0] *= stray.1;
            prop_assert_eq!(gaps(&curve(&noise, |size| fixed + 0.1 * size)), []);
        }

        #[test]
        fn a_switch_of_protocol_is_found_once_and_in_its_place(
            noise in noise(0.015),
            switch in 40.0..200_000.0,
            factor in prop_oneof![0.3..0.6, 2.0..4.0],
        ) {
            let eager = |size: f64| 200.0 + 0.1 * size;
            let rendezvous = |size: f64| eager(switch) * factor + 0.02 * (size - switch);
            let found = find(&curve(&noise, |size| if size < switch { eager(size) } else { rendezvous(size) }));
            let [step] = found[..] else { panic!("{found:?}") };
            prop_assert!((step.before.size as f64..=step.after.size as f64).contains(&switch));
            prop_assert_eq!(step.change > 0.0, factor > 1.0);
        }
    }

    #[test]
    fn over_several_launches_a_step_must_recur() {
        let launch =
            |speed: f64, jump| curve(&[speed; 8], |size| if size < 64.0 { 1.0 } else { jump });
        let changes =
            |launches: &[_]| find_in_most(launches).iter().map(|step| step.change).collect_vec();
        assert_eq!(changes(&[launch(100.0, 1.5), launch(300.0, 1.5), launch(100.0, 1.0)]), [0.5]);
        assert_eq!(
            changes(&[launch(100.0, 1.5), launch(300.0, 1.0), launch(100.0, 0.5)]),
            [0.0; 0]
        );
    }

    #[test]
    fn a_jump_within_the_intervals_is_no_step() {
        let mut curve = curve(&[1.0; 8], |size| if size < 64.0 { 100.0 } else { 140.0 });
        assert_eq!(gaps(&curve), [(48, 64)]);
        assert!((find(&curve)[0].change - 0.4).abs() < 1e-9);
        curve[4].ci95[0] = 105.0;
        assert_eq!(gaps(&curve), []);
    }
}
