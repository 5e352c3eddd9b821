//! What each buffer must hold, and the description of one that does not.

pub mod atomic;
pub mod collective;
pub mod counter;
pub mod guard;
pub mod packing;
pub mod payload;
mod reduction;
mod value;

use itertools::Itertools;

use self::value::Value;
use crate::model::element::Datatype;
use crate::model::fault::{Damage, FaultKind};
use crate::worker::memory::Bytes;
use crate::worker::memory::filling::{AS_IS, Filling};

const SHOWN_BYTES: usize = 16;

/// Describes the difference, if there is one. `explain` gets the first wrong offset.
pub fn damage(
    expected: &[u8],
    received: &[u8],
    explain: impl FnOnce(usize) -> FaultKind,
) -> Option<Damage> {
    let mut wrong = (0..expected.len()).filter(|at| received.get(*at) != Some(&expected[*at]));
    let offset = wrong.next()?;
    let shown =
        |bytes: &[u8]| hex(&bytes[offset.min(bytes.len())..bytes.len().min(offset + SHOWN_BYTES)]);
    Some(Damage {
        offset: Some(offset as u64),
        wrong_bytes: Some(1 + wrong.count() as u64),
        expected: shown(expected),
        received: shown(received),
        kind: explain(offset),
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).join(" ")
}

/// Values repeat after this many elements, so that a large buffer is filled and checked by copying
/// and comparing. A prime, so that data which is off by a power of two still fails.
const PERIOD: u64 = 251;

/// The bytes of up to one period of elements, for a buffer of `len` bytes.
fn period(
    datatype: Datatype,
    elements: u64,
    first: u64,
    len: usize,
    value: impl Fn(u64) -> Value,
) -> Vec<u8> {
    let width = datatype.width() as usize;
    let mut bytes = vec![0; len.min(elements as usize * width)];
    for (index, element) in (first..).zip(bytes.chunks_mut(width)) {
        value(index % elements).store(datatype, element);
    }
    bytes
}

fn repeat(period: &[u8], buffer: &mut [u8]) {
    Filling::Repeated(period).write(buffer, AS_IS);
}

fn inverted(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}

fn check_repeated(
    datatype: Datatype,
    period: &[u8],
    buffer: &Bytes,
    kind: FaultKind,
) -> Result<(), Damage> {
    // Other bytes may still be the same values: padding, or a zero's sign.
    buffer.check(Filling::Repeated(period), |buffer| {
        let is_right = |piece: &[u8]| value::compare(datatype, &period[..piece.len()], piece, kind);
        if buffer.chunks(period.len().max(1)).all(|piece| is_right(piece).is_ok()) {
            return Ok(());
        }
        let mut expected = vec![0; buffer.len()];
        repeat(period, &mut expected);
        value::compare(datatype, &expected, buffer, kind)
    })
}
