//! Finds a library that writes past the end of a receive buffer.
//!
//! The guard is the padding up to the next buffer. Where a length needs none, only the last buffer
//! of a batch has a guard.

use super::payload::Flow;
use crate::model::Member;
use crate::model::fault::{Damage, FaultKind};
use crate::model::footprint::stride;
use crate::worker::arena::Span;
use crate::worker::memory::Bytes;

pub const GUARD_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Guard {
    /// Each member's bytes are its own, so that a copy of a peer's padding shows.
    bytes: Flow,
    end_of_all: usize,
}

impl Guard {
    /// The memory goes on for [`GUARD_BYTES`] after `all` the buffers.
    pub fn new(seed: u64, me: Member, all: Span) -> Guard {
        Guard { bytes: Flow::new(!seed, me, me), end_of_all: all.range().end }
    }

    pub fn set(self, memory: &mut Bytes, buffer: Span) {
        if let Some(guard) = self.after(memory, buffer) {
            self.bytes.fill(0, guard);
        }
    }

    pub fn check(self, memory: &mut Bytes, buffer: Span) -> Result<(), Damage> {
        let Some(guard) = self.after(memory, buffer).map(Bytes::Host) else { return Ok(()) };
        self.bytes.check(0, &guard, guard.size()).map_err(|damage| Damage {
            offset: damage.offset.map(|offset| offset + buffer.len as u64),
            kind: FaultKind::Overrun,
            ..damage
        })
    }

    /// Only where the library writes host memory: on a GPU, each guard would cost two kernels.
    fn after<'a>(self, memory: &'a mut Bytes, buffer: Span) -> Option<&'a mut [u8]> {
        let (offset, next) =
            (buffer.range().end, buffer.offset + stride(buffer.len as u64) as usize);
        let len =
            if next == self.end_of_all { GUARD_BYTES } else { GUARD_BYTES.min(next - offset) };
        match memory.part(Span { offset, len }) {
            Bytes::Host(guard) => Some(guard),
            Bytes::Gpu { stage, .. } => stage,
        }
        .filter(|guard| !guard.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_byte_past_the_end_breaks_the_guard() {
        for (len, buffers) in [(0, 2), (1, 2), (63, 2), (64, 1), (65, 2), (4096, 1), (4097, 2)] {
            let buffer = Span { offset: 64, len };
            let guard =
                Guard::new(7, 1, Span { len: buffers * stride(len as u64) as usize, ..buffer });
            let after = |changed: usize| {
                let mut memory = vec![0; 1 << 15];
                guard.set(&mut (&mut memory).into(), buffer);
                memory[changed] ^= 1;
                let verdict = guard.check(&mut (&mut memory).into(), buffer);
                verdict.map_err(|damage| (damage.kind, damage.offset))
            };
            assert_eq!(after(63 + len), Ok(()));
            assert_eq!(after(64 + len), Err((FaultKind::Overrun, Some(len as u64))));
        }
    }
}
