//! Holds a get or a fetch to the completion that was timed.
//!
//! The data is checked only after further calls, which would finish whatever an early completion had
//! left undone. So the end of each buffer is noted the moment that the last epoch returns.

use super::{Batch, Finding};
use crate::model::catalogue::{Access, AtomicKind, Pattern};
use crate::model::fault::{Damage, FaultKind};
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::Operation;
use crate::worker::memory::Bytes;

const NOTED_BYTES: usize = 8;

/// The number of each message, and the place and the bytes of its end.
#[derive(Default)]
pub struct Arrivals(Vec<(u64, Span, Vec<u8>)>);

impl Arrivals {
    pub fn note(pattern: Pattern, batch: &Batch, operations: &[Operation], mut own: Bytes) -> Self {
        let last_window =
            batch.numbers().zip(operations).skip(batch.messages() - batch.window as usize);
        let ends = last_window.filter_map(|(message, operation)| {
            let buffer = match pattern {
                Pattern::OneSided(_, Access::Get) => operation.local,
                Pattern::Atomic(AtomicKind::Fetch | AtomicKind::Compare) => operation.fetched,
                _ => return None,
            };
            let len = buffer.len.min(NOTED_BYTES);
            let end = Span { offset: buffer.range().end - len, len };
            Some((message, end, own.part(end).read(<[u8]>::to_vec)))
        });
        Arrivals(ends.collect())
    }

    /// For data that has passed its check.
    pub fn first_late(&self, mut own: Bytes) -> Option<Finding> {
        self.0.iter().find_map(|(message, end, then)| {
            let now = own.part(*end).read(<[u8]>::to_vec);
            (now != *then).then(|| {
                let damage = Damage::of_value(FaultKind::Late, hex::encode(now), hex::encode(then));
                Finding { from: None, message: *message, damage }
            })
        })
    }
}
