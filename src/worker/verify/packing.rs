//! What packing must produce, and unpacking restore. external32 is modelled from the standard:
//! big-endian, no padding, a `long` in 4 bytes and a `long double` as IEEE quad.

use super::payload::mix;
use super::value::{Dice, Value, compare, exact_limit, fields, quad_bits};
use super::{PERIOD, damage, inverted, repeat};
use crate::model::element::Datatype;
use crate::model::fault::{Damage, FaultKind};
use crate::model::layout::Layout;

pub struct Sizes {
    /// What the library said beforehand.
    pub stated: usize,
    pub written: usize,
    pub read: usize,
}

pub struct PackModel {
    datatype: Datatype,
    /// For each element of a tile, whether it is packed.
    mask: Vec<bool>,
    external: bool,
}

/// One period of elements, in memory and in external32.
struct Elements {
    native: Vec<u8>,
    external: Vec<u8>,
}

fn external32(scalar: Datatype, value: Value) -> Vec<u8> {
    match (scalar, value) {
        (Datatype::Float, Value::Floating(number, _)) => (number as f32).to_be_bytes().into(),
        (Datatype::Double, Value::Floating(number, _)) => number.to_be_bytes().into(),
        (_, Value::Floating(number, _)) => quad_bits(number).to_be_bytes().into(),
        (Datatype::Long | Datatype::UnsignedLong, _) => value.bits().to_be_bytes()[12..].into(),
        _ => value.bits().to_be_bytes()[16 - scalar.width() as usize..].into(),
    }
}

impl PackModel {
    pub fn new(datatype: Datatype, layout: &Layout, external: bool) -> PackModel {
        PackModel { datatype, mask: layout.mask(), external }
    }

    fn width(&self) -> usize {
        self.datatype.width() as usize
    }

    fn elements(&self, seed: u64, message: u64, len: usize) -> Elements {
        let (mut dice, fields) = (Dice(mix(seed) ^ mix(message)), fields(self.datatype));
        let (mut native, mut external) =
            (vec![0; len.min(PERIOD as usize * self.width())], Vec::new());
        for element in native.chunks_mut(self.width()) {
            for (scalar, offset) in &fields {
                let is_long = matches!(scalar, Datatype::Long | Datatype::UnsignedLong);
                let value = dice
                    .value(*scalar, exact_limit(if is_long { Datatype::Int32 } else { *scalar }));
                value.store(*scalar, &mut element[*offset..][..scalar.width() as usize]);
                external.extend(external32(*scalar, value));
            }
        }
        Elements { native, external }
    }

    /// The packed form of a buffer of `len` bytes.
    fn packed(&self, elements: &Elements, len: usize) -> Vec<u8> {
        let width = elements.external.len() / (elements.native.len() / self.width()).max(1);
        let all = elements.external.chunks(width.max(1)).cycle().take(len / self.width());
        all.zip(self.mask.iter().cycle())
            .filter(|(_, sent)| **sent)
            .flat_map(|(bytes, _)| bytes)
            .copied()
            .collect()
    }

    pub fn fill(&self, seed: u64, message: u64, [data, packed, again]: [&mut [u8]; 3]) {
        let elements = self.elements(seed, message, data.len());
        repeat(&elements.native, data);
        repeat(&inverted(&elements.native), again);
        if self.external {
            let poison = inverted(&self.packed(&elements, data.len()));
            packed[..poison.len()].copy_from_slice(&poison);
        }
    }

    pub fn check(
        &self,
        seed: u64,
        message: u64,
        packed: &[u8],
        again: &[u8],
        sizes: Sizes,
    ) -> Result<(), Damage> {
        let (elements, Sizes { stated, written, read }) =
            (self.elements(seed, message, again.len()), sizes);
        let wrong_size = |expected: String| {
            let found = format!("{stated} B stated, {written} B packed, {read} B unpacked");
            Err(Damage::of_value(FaultKind::WrongPackedSize, expected, found))
        };
        if self.external {
            let expected = self.packed(&elements, again.len());
            damage(&expected, &packed[..expected.len()], |_| FaultKind::WrongEncoding)
                .map_or(Ok(()), Err)?;
            if [stated, written, read] != [expected.len(); 3] {
                return wrong_size(format!("{} B", expected.len()));
            }
        } else if written > stated || read != written {
            // The plain format is the library's own, and its stated size only an upper bound.
            return wrong_size("as much unpacked as packed, and no more than stated".into());
        }
        self.check_round_trip(&elements, again)
    }

    fn check_round_trip(&self, elements: &Elements, again: &[u8]) -> Result<(), Damage> {
        let mut expected = vec![0; again.len()];
        repeat(&elements.native, &mut expected);
        let all = expected.chunks_mut(self.width()).zip(self.mask.iter().cycle());
        all.filter(|(_, sent)| !**sent).flat_map(|(gap, _)| gap).for_each(|byte| *byte = !*byte);
        compare(self.datatype, &expected, again, FaultKind::WrongRoundTrip).map_err(|damage| {
            let element = damage.offset.unwrap_or(0) as usize / self.width();
            let kind = if self.mask[element % self.mask.len()] {
                damage.kind
            } else {
                FaultKind::TouchedGap
            };
            Damage { kind, ..damage }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Packs every other `int16` by hand, and lets `spoil` at the packed and the unpacked bytes.
    fn verdict(stated: usize, spoil: fn(&mut [u8], &mut [u8])) -> Result<(), FaultKind> {
        let model = PackModel::new(Datatype::Int16, &"vector:2:1".parse().unwrap(), true);
        let [mut data, mut packed, mut again] = [[0; 8]; 3];
        model.fill(1, 0, [&mut data, &mut packed, &mut again]);
        packed[..4].copy_from_slice(&[data[1], data[0], data[5], data[4]]);
        [0, 1, 4, 5].into_iter().for_each(|at| again[at] = data[at]);
        spoil(&mut packed, &mut again);
        model
            .check(1, 0, &packed, &again, Sizes { stated, written: 4, read: 4 })
            .map_err(|damage| damage.kind)
    }

    #[test]
    fn each_check_can_fail() {
        assert_eq!(verdict(4, |_, _| {}), Ok(()));
        assert_eq!(verdict(4, |packed, _| packed.swap(2, 3)), Err(FaultKind::WrongEncoding));
        assert_eq!(verdict(8, |_, _| {}), Err(FaultKind::WrongPackedSize));
        assert_eq!(verdict(4, |_, again| again[4] ^= 1), Err(FaultKind::WrongRoundTrip));
        assert_eq!(verdict(4, |_, again| again[3] ^= 1), Err(FaultKind::TouchedGap));
    }
}
