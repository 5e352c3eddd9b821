//! One element of any datatype, and what each op does to it.
//!
//! Floating values are always whole numbers that their type holds exactly, so an `f64` can stand
//! for any of them and the order of a reduction cannot matter.

use std::cmp::Ordering;
use std::fmt;

use super::damage;
use super::payload::mix;
use crate::model::element::{Class, Datatype, Op};
use crate::model::fault::{Damage, FaultKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Signed(i128),
    Unsigned(u128),
    /// Real and imaginary part.
    Floating(f64, f64),
}

/// A stream of random bits.
pub struct Dice(pub u64);

impl Dice {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    pub fn flip(&mut self) -> bool {
        self.bits() & 1 == 1
    }

    /// From 1 to `most`.
    pub fn up_to(&mut self, most: u128) -> u128 {
        match u64::try_from(most) {
            Ok(most) => (self.bits() % most + 1).into(),
            Err(_) => (u128::from(self.bits()) << 64 | u128::from(self.bits())) % most + 1,
        }
    }

    /// Not zero, of either sign where the type has one, and with no part beyond `most`.
    pub fn value(&mut self, datatype: Datatype, most: u128) -> Value {
        let [real, imaginary] = [(); 2].map(|()| (self.up_to(most), self.flip()));
        Value::from_parts(datatype, real, imaginary)
    }
}

/// The largest whole number below which the type holds them all.
pub fn exact_limit(datatype: Datatype) -> u128 {
    match (datatype.class(), datatype.part()) {
        (Class::Signed, _) => u128::MAX >> (129 - 8 * datatype.width()),
        (Class::Unsigned, _) => u128::MAX >> (128 - 8 * datatype.width()),
        (_, Datatype::Float) => 1 << f32::MANTISSA_DIGITS,
        _ => 1 << f64::MANTISSA_DIGITS,
    }
}

impl Value {
    /// Each part is a magnitude and whether it is negative. What the type lacks is left out.
    pub fn from_parts(datatype: Datatype, real: (u128, bool), imaginary: (u128, bool)) -> Value {
        let float =
            |(size, negative): (u128, bool)| if negative { -(size as f64) } else { size as f64 };
        match datatype.class() {
            Class::Signed => Value::Signed(if real.1 { -(real.0 as i128) } else { real.0 as i128 }),
            Class::Unsigned => Value::Unsigned(real.0),
            Class::Complex => Value::Floating(float(real), float(imaginary)),
            Class::Real | Class::Struct => Value::Floating(float(real), 0.0),
        }
    }

    pub fn whole(datatype: Datatype, number: u128) -> Value {
        Value::from_parts(datatype, (number, false), (0, false))
    }

    /// The integer with these low bits.
    pub fn from_bits(datatype: Datatype, bits: u128) -> Value {
        let unused = 128 - 8 * datatype.width();
        match datatype.class() {
            Class::Signed => Value::Signed((bits << unused) as i128 >> unused),
            _ => Value::Unsigned(bits << unused >> unused),
        }
    }

    pub fn bits(self) -> u128 {
        match self {
            Value::Signed(number) => number as u128,
            Value::Unsigned(number) => number,
            Value::Floating(..) => unreachable!("bitwise ops are defined on integers only"),
        }
    }

    fn is_true(self) -> bool {
        ![Value::Signed(0), Value::Unsigned(0), Value::Floating(0.0, 0.0)].contains(&self)
    }

    pub fn order(self, other: Value) -> Ordering {
        match (self, other) {
            (Value::Signed(a), Value::Signed(b)) => a.cmp(&b),
            (Value::Floating(a, _), Value::Floating(b, _)) => a.total_cmp(&b),
            (a, b) => a.bits().cmp(&b.bits()),
        }
    }

    /// What is left at the target `self`. Comparisons read "`compare` OP target", as in libfabric.
    pub fn apply(self, datatype: Datatype, op: Op, operand: Value, compare: Value) -> Value {
        let bits = |bits| Value::from_bits(datatype, bits);
        let truth = |holds: bool| Value::whole(datatype, holds.into());
        let swap_if = |holds| if holds { operand } else { self };
        match (op, self, operand) {
            (Op::Sum, Value::Floating(a, b), Value::Floating(c, d)) => {
                Value::Floating(a + c, b + d)
            }
            (Op::Prod, Value::Floating(a, b), Value::Floating(c, d)) => {
                Value::Floating(a * c - b * d, a * d + b * c)
            }
            (Op::Sum, ..) => bits(self.bits().wrapping_add(operand.bits())),
            (Op::Prod, ..) => bits(self.bits().wrapping_mul(operand.bits())),
            (Op::Min, ..) => swap_if(operand.order(self).is_lt()),
            (Op::Max, ..) => swap_if(operand.order(self).is_gt()),
            (Op::Lor, ..) => truth(self.is_true() || operand.is_true()),
            (Op::Land, ..) => truth(self.is_true() && operand.is_true()),
            (Op::Lxor, ..) => truth(self.is_true() != operand.is_true()),
            (Op::Bor, ..) => bits(self.bits() | operand.bits()),
            (Op::Band, ..) => bits(self.bits() & operand.bits()),
            (Op::Bxor, ..) => bits(self.bits() ^ operand.bits()),
            (Op::Read, ..) => self,
            (Op::Write, ..) => operand,
            (Op::Cswap, ..) => swap_if(compare == self),
            (Op::CswapNe, ..) => swap_if(compare != self),
            (Op::CswapLe, ..) => swap_if(compare.order(self).is_le()),
            (Op::CswapLt, ..) => swap_if(compare.order(self).is_lt()),
            (Op::CswapGe, ..) => swap_if(compare.order(self).is_ge()),
            (Op::CswapGt, ..) => swap_if(compare.order(self).is_gt()),
            (Op::Mswap, ..) => {
                bits(operand.bits() & compare.bits() | self.bits() & !compare.bits())
            }
        }
    }

    /// Writes one element as this machine stores it.
    pub fn store(self, datatype: Datatype, element: &mut [u8]) {
        let Value::Floating(real, imaginary) = self else {
            return element.copy_from_slice(&self.bits().to_le_bytes()[..element.len()]);
        };
        let part = datatype.part();
        for (bytes, number) in element.chunks_mut(part.width() as usize).zip([real, imaginary]) {
            let bits = match part {
                Datatype::Float => (number as f32).to_bits().into(),
                Datatype::Double => number.to_bits().into(),
                _ if HAS_X87 => x87_bits(number),
                _ => quad_bits(number),
            };
            bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
        }
    }

    /// Reads one back. A `long double` is rounded, so this is for showing, not for comparing.
    pub fn load(datatype: Datatype, element: &[u8]) -> Value {
        if datatype.is_integer() {
            return Value::from_bits(datatype, little_endian(element));
        }
        let part = datatype.part();
        let mut parts =
            element.chunks(part.width() as usize).map(little_endian).map(|bits| match part {
                Datatype::Float => f32::from_bits(bits as u32).into(),
                Datatype::Double => f64::from_bits(bits as u64),
                _ if HAS_X87 => extended((bits >> 64) as u16, bits as u64),
                _ => extended((bits >> 112) as u16, 1 << 63 | (bits >> 49) as u64),
            });
        Value::Floating(parts.next().unwrap_or(0.0), parts.next().unwrap_or(0.0))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Signed(number) => write!(f, "{number}"),
            Value::Unsigned(number) => write!(f, "{number}"),
            Value::Floating(real, 0.0) => write!(f, "{real:?}"),
            Value::Floating(real, imaginary) => write!(f, "{real:?}{imaginary:+?}i"),
        }
    }
}

/// On x86-64 a `long double` has 80 bits and 6 bytes of padding. Elsewhere it is IEEE quad.
const HAS_X87: bool = cfg!(target_arch = "x86_64");

fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}

/// Sign with 15-bit exponent, and the 52 bits of fraction, of zero or a normal number.
fn widened(number: f64) -> (u128, u128) {
    let bits = u128::from(number.to_bits());
    let exponent = if number == 0.0 { 0 } else { (bits >> 52 & 0x7ff) + 16383 - 1023 };
    (bits >> 63 << 15 | exponent, bits & ((1 << 52) - 1))
}

fn x87_bits(number: f64) -> u128 {
    let (top, fraction) = widened(number);
    top << 64 | u128::from(number != 0.0) << 63 | fraction << 11
}

pub fn quad_bits(number: f64) -> u128 {
    let (top, fraction) = widened(number);
    top << 112 | fraction << 60
}

fn extended(top: u16, significand: u64) -> f64 {
    let size = significand as f64 * 2f64.powi(i32::from(top & 0x7fff) - 16383 - 63);
    if top >> 15 == 1 { -size } else { size }
}

/// The scalars of an element, with their offsets.
pub fn fields(datatype: Datatype) -> Vec<(Datatype, usize)> {
    match datatype.class() {
        Class::Struct => vec![(Datatype::Int32, 0), (Datatype::Double, 8)],
        Class::Complex => {
            vec![(datatype.part(), 0), (datatype.part(), datatype.width() as usize / 2)]
        }
        _ => vec![(datatype, 0)],
    }
}

/// Compares runs of elements bit by bit, but for padding and the sign of a floating zero.
pub fn compare(
    datatype: Datatype,
    expected: &[u8],
    received: &[u8],
    kind: FaultKind,
) -> Result<(), Damage> {
    if expected == received {
        return Ok(());
    }
    let (width, fields) = (datatype.width() as usize, fields(datatype));
    let same = |a: &[u8], b: &[u8]| {
        fields.iter().all(|(scalar, offset)| {
            let len = if *scalar == Datatype::LongDouble && HAS_X87 {
                10
            } else {
                scalar.width() as usize
            };
            let [a, b] = [a, b].map(|element| little_endian(&element[*offset..offset + len]));
            a == b || !scalar.is_integer() && (a | b) == 1 << (8 * len - 1)
        })
    };
    let mut wrong = expected
        .chunks(width)
        .zip(received.chunks(width))
        .enumerate()
        .filter(|(_, (a, b))| !same(a, b));
    let Some((index, (wanted, got))) = wrong.next() else { return Ok(()) };
    let first = damage(wanted, got, |_| kind).expect("they differ");
    let show = |bytes: &[u8]| match datatype.class() {
        Class::Struct => super::hex(bytes),
        _ => format!("{} ({})", super::hex(bytes), Value::load(datatype, bytes)),
    };
    Err(Damage {
        offset: Some((index * width) as u64),
        wrong_bytes: first.wrong_bytes.map(|bytes| bytes + (wrong.count() * width) as u64),
        expected: show(wanted),
        received: show(got),
        kind,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stored(datatype: Datatype, value: Value) -> Vec<u8> {
        let mut element = vec![0; datatype.width() as usize];
        value.store(datatype, &mut element);
        element
    }

    #[test]
    fn wide_floats_have_the_bits_that_the_standards_give() {
        assert_eq!(quad_bits(-2.5), 0xc000_4000 << 96);
        assert_eq!(x87_bits(1.0), 0x3fff_8000_0000_0000_0000);
        assert_eq!((x87_bits(0.0), quad_bits(0.0)), (0, 0));
    }

    #[test]
    fn padding_and_the_sign_of_zero_do_not_count_but_the_last_bit_does() {
        let datatype = Datatype::LongDoubleComplex;
        let expected = stored(datatype, Value::Floating(3.0, 0.0));
        let mut received = stored(datatype, Value::Floating(3.0, -0.0));
        received[15] ^= u8::from(HAS_X87);
        assert_eq!(compare(datatype, &expected, &received, FaultKind::Corrupt), Ok(()));
        received[0] ^= 1;
        assert!(compare(datatype, &expected, &received, FaultKind::Corrupt).is_err());
        assert!(compare(Datatype::Int8, &[0], &[0x80], FaultKind::Corrupt).is_err());
    }

    macro_rules! as_rust_does_it {
        ($($test:ident: $type:ty, $datatype:ident;)*) => {proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]
            $(
            #[test]
            fn $test(t in prop_oneof![Just(0), any::<$type>()], a: $type, c in any::<Option<$type>>()) {
                let c = c.unwrap_or(t);
                let swap_if = |holds| if holds { a } else { t };
                let expected: [$type; 19] = [
                    t.min(a), t.max(a), t.wrapping_add(a), t.wrapping_mul(a), (t != 0 || a != 0).into(),
                    (t != 0 && a != 0).into(), t | a, t & a, ((t != 0) != (a != 0)).into(), t ^ a, t, a,
                    swap_if(c == t), swap_if(c != t), swap_if(c <= t), swap_if(c < t), swap_if(c >= t),
                    swap_if(c > t), a & c | t & !c,
                ];
                let datatype = Datatype::$datatype;
                let [t, a, c] = [t, a, c].map(|number| Value::load(datatype, &number.to_le_bytes()));
                for (op, expected) in <Op as strum::VariantArray>::VARIANTS.iter().zip(expected) {
                    prop_assert_eq!(stored(datatype, t.apply(datatype, *op, a, c)), expected.to_le_bytes(), "{}", op);
                }
            }
            )*
        }};
    }

    as_rust_does_it! {
        int8_ops_are_rusts: i8, Int8;
        uint16_ops_are_rusts: u16, Uint16;
        int32_ops_are_rusts: i32, Int32;
        uint64_ops_are_rusts: u64, Uint64;
        int128_ops_are_rusts: i128, Int128;
        uint128_ops_are_rusts: u128, Uint128;
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn float_ops_are_rusts(t in -2000..2000i16, a in -2000..2000i16) {
            let (t, a) = (f32::from(t), f32::from(a));
            let [target, operand] = [t, a].map(|number| Value::load(Datatype::Float, &number.to_le_bytes()));
            for (op, expected) in [(Op::Min, t.min(a)), (Op::Max, t.max(a)), (Op::Sum, t + a), (Op::Prod, t * a)] {
                prop_assert_eq!(target.apply(Datatype::Float, op, operand, target), Value::Floating(expected.into(), 0.0));
            }
        }

        #[test]
        fn every_type_reads_back_what_it_stored(seed: u64) {
            for datatype in Datatype::arithmetic() {
                let value = Dice(seed).value(*datatype, exact_limit(*datatype));
                prop_assert_eq!(Value::load(*datatype, &stored(*datatype, value)), value);
            }
        }
    }
}
