//! Where a workload's buffers lie in the link's memory.

use crate::model::footprint::{Extent, PAGE, stride};
use crate::worker::arena::Span;
use crate::worker::group::GROUP_BYTES;
use crate::worker::verify::guard::GUARD_BYTES;

pub const ACK_OUT: Span = Span { offset: GROUP_BYTES, len: 1 };
pub const ACK_IN: Span = Span { offset: GROUP_BYTES + 64, len: 1 };

/// Each region starts on a page of its own, as OSU's buffers do.
#[derive(Clone, Copy)]
pub struct Regions {
    pub send: usize,
    /// The middle of the send region, for workloads that send two things.
    pub second: usize,
    pub recv: usize,
    pub end: usize,
    /// The length of the exposed memory, which lies elsewhere.
    pub exposed: usize,
}

impl Regions {
    pub fn new(extent: Extent) -> Regions {
        let send = GROUP_BYTES + PAGE as usize;
        let half = extent.send.div_ceil(2).next_multiple_of(PAGE) as usize;
        let recv = send + 2 * half;
        Regions {
            send,
            second: send + half,
            recv,
            end: recv + extent.recv as usize + GUARD_BYTES,
            exposed: extent.exposed as usize,
        }
    }

    /// The same regions in the link's GPU block.
    pub fn on_gpu(self) -> Regions {
        let [send, second, recv, end] =
            [self.send, self.second, self.recv, self.end].map(|offset| Span::ON_GPU + offset);
        Regions { send, second, recv, end, ..self }
    }
}

/// Buffers that are used in turn. With one, every message reuses it.
#[derive(Clone, Copy, Default)]
pub struct Slots {
    first: usize,
    end: usize,
    stride: usize,
    next: Span,
}

impl Slots {
    pub fn new(first: usize, len: u64, count: usize) -> Slots {
        let stride = stride(len) as usize;
        let next = Span { offset: first, len: len as usize };
        Slots { first, end: first + count * stride, stride, next }
    }

    /// Starts after `turns` buffers, so that a rotation goes on where the last batch left it.
    pub fn after(mut self, turns: usize) -> Slots {
        self.next.offset += turns % ((self.end - self.first) / self.stride).max(1) * self.stride;
        self
    }

    /// All of the buffers.
    pub fn whole(&self) -> Span {
        Span { offset: self.first, len: self.end - self.first }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Span {
        let span = self.next;
        let after = span.offset + self.stride;
        self.next.offset = if after == self.end { self.first } else { after };
        span
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_wraps_and_resumes() {
        let mut slots = Slots::new(1000, 8, 3).after(4);
        assert_eq!([(); 4].map(|()| slots.take().offset), [1064, 1128, 1000, 1064]);
    }
}
