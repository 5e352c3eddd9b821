//! Every sample of a point, in picoseconds, to three digits.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::ZlibDecoder;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};

const PS_PER_NS: f64 = 1000.0;
/// Far below any clock's tick. Each halving would add a thousand counters.
const FINEST_PS: u64 = 64;
/// A cookie and a length, before the deflated bytes.
const OUTER_HEADER: usize = 8;
/// Of a histogram, inflated. One with every bucket in use has half as many.
const MOST_BYTES: u64 = 1 << 20;
/// A percentile needs this many samples above it.
const SAMPLES_BEYOND: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct TimeHistogram(Histogram<u64>);

impl Default for TimeHistogram {
    fn default() -> Self {
        let mut counts = Histogram::new_with_bounds(FINEST_PS, 2 * FINEST_PS, 3)
            .expect("the bounds are constants in range");
        counts.auto(true);
        TimeHistogram(counts)
    }
}

impl TimeHistogram {
    pub fn record(&mut self, picoseconds: u64) {
        self.0.record(picoseconds).expect("the histogram grows as needed");
    }

    pub fn add(&mut self, other: &TimeHistogram) {
        self.0.auto(true);
        self.0.add(&other.0).expect("the histogram grows as needed");
    }

    pub fn samples(&self) -> u64 {
        self.0.len()
    }

    /// In nanoseconds, or `None` with too few samples beyond it.
    pub fn percentile(&self, quantile: f64) -> Option<f64> {
        let beyond = self.samples() as f64 * (1.0 - quantile);
        (beyond + 1e-9 >= SAMPLES_BEYOND)
            .then(|| self.middle_ns(self.0.value_at_quantile(quantile)))
    }

    /// Each occupied bucket as (nanoseconds, count), in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.0.iter_recorded().map(|b| (self.middle_ns(b.value_iterated_to()), b.count_at_value()))
    }

    fn middle_ns(&self, picoseconds: u64) -> f64 {
        self.0.median_equivalent(picoseconds) as f64 / PS_PER_NS
    }

    /// HdrHistogram's V2 format, deflated, in base64.
    pub fn encode(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.0, &mut bytes).expect("writes to memory");
        BASE64_STANDARD.encode(bytes)
    }

    pub fn decode(text: &str) -> Result<TimeHistogram> {
        let bytes = BASE64_STANDARD.decode(text).context("the histogram is not base64")?;
        // The library would allocate whatever length the header states, so it gets a checked copy.
        let (deflated, mut plain) = (bytes.get(OUTER_HEADER..).unwrap_or_default(), Vec::new());
        ZlibDecoder::new(deflated)
            .take(MOST_BYTES)
            .read_to_end(&mut plain)
            .context("the histogram is damaged")?;
        let stated =
            plain.get(4..).and_then(<[u8]>::first_chunk).map(|len| u32::from_be_bytes(*len));
        ensure!(stated.is_some_and(|len| len as usize <= plain.len()), "the histogram is damaged");
        let counts = Deserializer::new().deserialize(&mut plain.as_slice());
        Ok(TimeHistogram(counts.context("the histogram is damaged")?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(samples: impl IntoIterator<Item = u64>) -> TimeHistogram {
        let mut histogram = TimeHistogram::default();
        samples.into_iter().for_each(|sample| histogram.record(sample));
        histogram
    }

    #[test]
    fn a_percentile_needs_samples_beyond_it() {
        assert_eq!(of(0..299).percentile(0.99), None);
        assert!(of(0..300).percentile(0.99).is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 64, ..Default::default() })]

        #[test]
        fn the_median_survives_saving_to_three_digits(
            mut samples in prop::collection::vec(50_000..50_000_000_000u64, 7..200),
        ) {
            let text = of(samples.clone()).encode();
            prop_assert!(text.starts_with("HISTF"));
            let histogram = TimeHistogram::decode(&text).unwrap();
            samples.sort();
            let exact = samples[samples.len().div_ceil(2) - 1] as f64 / PS_PER_NS;
            prop_assert!((histogram.percentile(0.5).unwrap() / exact - 1.0).abs() < 0.001);
            prop_assert_eq!(histogram.buckets().map(|b| b.1).sum::<u64>(), samples.len() as u64);
        }
    }
}
