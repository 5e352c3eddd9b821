//! The kernels against the host's own filling, at every alignment.

use fabscope::model::case::MemoryKind;
use fabscope::model::gpu::GpuChoice;
use fabscope::worker::memory::cuda::{Device, Gpu};
use fabscope::worker::memory::filling::{AS_IS, Filling, INVERTED};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::support::Scene;

/// More than one turn of the stand-in's grid.
const LONGEST: usize = 300_000;
const MARGIN: usize = 48;

#[test]
#[allow(unsafe_code)]
fn the_gpu_fills_and_checks_exactly_the_bytes_that_the_host_does() {
    let _turn = Scene::new();
    // SAFETY: the stand-in has no initialisers. Once loaded, it is found by its name.
    let _driver = (!super::is_real()).then(|| unsafe {
        libloading::Library::new(super::stand_in_folder().join("libcuda.so")).unwrap()
    });
    let gpu = Gpu::new(&Device::open(GpuChoice::default()).unwrap()).unwrap();
    let block = gpu.allocate(MemoryKind::Cuda, LONGEST + MARGIN).unwrap();

    let lengths = prop_oneof![4 => 1..70usize, 4 => 70..5000usize, 1 => 5000..LONGEST];
    let periods = prop::collection::vec(any::<u8>(), 0..300);
    let inputs = (0..32usize, lengths, any::<(u64, bool, prop::sample::Index)>(), periods);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(9),
        cases: 600,
        failure_persistence: None,
        ..Default::default()
    };
    let outcome =
        TestRunner::new(config).run(&inputs, |(skew, len, (first, counts, at), period)| {
            let filling = match counts || period.is_empty() {
                true => Filling::Counting(first),
                false => Filling::Repeated(&period),
            };
            let around = gpu.bytes_of(&block).part(0..len + MARGIN);
            let (bytes, mut expected) = (around.part(skew..skew + len), vec![0; len + MARGIN]);
            around.zero();
            for mask in [INVERTED, AS_IS] {
                bytes.write(filling, mask);
                filling.write(&mut expected[skew..skew + len], mask);
                prop_assert!(around.download() == expected);
                prop_assert_eq!(bytes.holds(filling), mask == AS_IS);
            }
            for offset in [0, at.index(len), len - 1] {
                let (byte, right) = (bytes.part(offset..offset + 1), expected[skew + offset]);
                byte.upload(&[right ^ 1 << (first % 8)]);
                prop_assert!(!bytes.holds(filling), "a flip at {}", offset);
                byte.upload(&[right]);
            }
            Ok(())
        });
    gpu.status().unwrap();
    outcome.unwrap();
}
