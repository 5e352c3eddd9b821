//! Where figures go along one side of a chart, and which of them get a label.

use crate::model::units::{size_text, three_digits};

const MOST_TICKS: f64 = 6.0;
/// Figures that span more than this factor get a logarithmic axis.
const WIDEST_LINEAR: f64 = 12.0;

pub struct Axis {
    scale: fn(f64) -> f64,
    /// Scaled.
    ends: [f64; 2],
    pub ticks: Vec<(f64, String)>,
    pub title: String,
}

fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    let values = values.filter(|value| value.is_finite()).map(|value| [value; 2]);
    values.reduce(|[low, high], [value, _]| [low.min(value), high.max(value)])
}

/// `0.25`, `300`, `20k`
fn short(value: f64) -> String {
    let (scale, prefix) = match value.abs() {
        1e9.. => (1e9, "G"),
        1e6.. => (1e6, "M"),
        1e4.. => (1e3, "k"),
        _ => (1.0, ""),
    };
    // Adding zero takes the sign off a rounded -0.
    format!("{}{prefix}", (value / scale * 1e6).round() / 1e6 + 0.0)
}

impl Axis {
    /// From 0 at its start to 1 at its end.
    pub fn fraction(&self, value: f64) -> f64 {
        let [low, high] = self.ends;
        let fraction = ((self.scale)(value) - low) / (high - low);
        if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) }
    }

    pub fn linear(title: &str, values: impl Iterator<Item = f64>) -> Option<Axis> {
        let [low, high] = extremes(values)?;
        let span = (high - low).max(high.abs() * 0.02).max(1e-5);
        let decade = 10f64.powf((span / MOST_TICKS).log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0, 20.0].map(|factor| factor * decade);
        let step = steps.into_iter().find(|step| span / step < MOST_TICKS - 1.0)?;
        let first = (low / step).floor();
        let count = ((high / step).ceil() - first).max(1.0);
        let ticks = (0..=count as u8).map(|nth| (first + f64::from(nth)) * step);
        Some(Axis {
            scale: |value| value,
            ends: [first * step, (first + count) * step],
            ticks: ticks.map(|tick| (tick, short(tick))).collect(),
            title: title.into(),
        })
    }

    pub fn logarithmic(title: &str, values: impl Iterator<Item = f64>) -> Option<Axis> {
        let [low, high] = extremes(values.filter(|value| *value > 0.0))?.map(f64::log10);
        let margin = ((high - low) * 0.04).max(0.02);
        let ends = [low - margin, high + margin];
        let factors: &[f64] = match high - low {
            ..0.5 => &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0],
            ..1.8 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let stride = ((high - low) / MOST_TICKS).ceil().max(1.0) as usize;
        let decades = (ends[0].floor() as i32..=ends[1].ceil() as i32).step_by(stride);
        let ticks = decades.flat_map(|power| factors.iter().map(move |it| it * 10f64.powi(power)));
        let ticks = ticks.filter(|tick| (ends[0]..=ends[1]).contains(&tick.log10()));
        let mut ticks: Vec<_> = ticks.map(|tick| (tick, short(tick))).collect();
        if ticks.is_empty() {
            ticks.push((10f64.powf(low), three_digits(10f64.powf(low))));
        }
        Some(Axis { scale: f64::log10, ends, ticks, title: title.into() })
    }

    /// Linear from zero, unless that would flatten the small figures.
    pub fn fitting(title: &str, values: impl Iterator<Item = f64> + Clone) -> Option<Axis> {
        match extremes(values.clone().filter(|value| *value > 0.0))? {
            [low, high] if high / low > WIDEST_LINEAR => Axis::logarithmic(title, values),
            _ => Axis::linear(title, values.chain([0.0])),
        }
    }

    /// Each doubling is one step, and 0 B is one step before 1 B.
    pub fn of_sizes(sizes: impl Iterator<Item = u64>) -> Option<Axis> {
        let scale: fn(f64) -> f64 = |size| size.max(0.5).log2();
        let [smallest, largest] = extremes(sizes.map(|size| size as f64))?;
        let [low, high] = [smallest, largest].map(scale);
        let stride = ((high - low) / MOST_TICKS).ceil().max(1.0) as usize;
        let powers = (low.ceil().max(0.0) as i32..=high.floor() as i32).step_by(stride);
        let mut ticks: Vec<f64> = powers.map(|power| 2f64.powi(power)).collect();
        if ticks.len() < 2 {
            ticks = vec![smallest, largest];
            ticks.dedup();
        }
        let margin = if high > low { (high - low) * 0.03 } else { 1.0 };
        Some(Axis {
            scale,
            ends: [low - margin, high + margin],
            ticks: ticks.into_iter().map(|size| (size, size_text(size as u64))).collect(),
            title: "message size".into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ticks_are_round() {
        let labels = |axis: Option<Axis>| axis.unwrap().ticks.into_iter().map(|it| it.1).join("|");
        assert_eq!(labels(Axis::fitting("", [0.11, 0.29].into_iter())), "0|0.1|0.2|0.3");
        assert_eq!(labels(Axis::fitting("", [8.0, 2e4].into_iter())), "10|100|1000|10k");
        assert_eq!(labels(Axis::of_sizes([0, 4096].into_iter())), "1 B|8 B|64 B|512 B|4 KiB");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn an_axis_keeps_figures_in_order_and_labels_apart(powers in prop::collection::vec(-3.0..9.0f64, 1..4)) {
            let values = powers.iter().map(|power| 10f64.powf(*power)).sorted_by(f64::total_cmp);
            for axis in [Axis::fitting("", values.clone()), Axis::logarithmic("", values.clone())] {
                let axis = axis.unwrap();
                prop_assert!(values.clone().map(|it| axis.fraction(it)).is_sorted_by(|a, b| a < b));
                prop_assert!((1..=8).contains(&axis.ticks.len()));
                prop_assert!(axis.ticks.iter().map(|tick| &tick.1).all_unique());
            }
        }
    }
}
