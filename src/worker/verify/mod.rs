//! What each buffer must hold, and the description of one that does not.

pub mod payload;

use itertools::Itertools;

use crate::model::fault::{Damage, FaultKind};

const SHOWN_BYTES: usize = 16;

/// Describes the difference, if there is one. `explain` gets the first wrong offset.
pub fn damage(
    expected: &[u8],
    received: &[u8],
    explain: impl FnOnce(usize) -> FaultKind,
) -> Option<Damage> {
    let mut wrong = (0..expected.len()).filter(|at| received.get(*at) != Some(&expected[*at]));
    let offset = wrong.next()?;
    let hex = |bytes: &[u8]| {
        bytes.iter().skip(offset).take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")).join(" ")
    };
    Some(Damage {
        offset: offset as u64,
        wrong_bytes: 1 + wrong.count() as u64,
        expected: hex(expected),
        received: hex(received),
        kind: explain(offset),
    })
}
