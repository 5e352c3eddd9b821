//! One loop per pattern, generic over the link. The driver runs them a batch at a time.

mod mailboxes;
mod pingpong;
mod stream;

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::arena::Span;
use super::backend::{Member, Messaging};
use super::clock::Stopwatch;
use super::group::GROUP_BYTES;
use crate::model::catalogue::Pattern;
use crate::model::fault::Damage;
use crate::model::protocol::Job;
use crate::model::traffic::{Extent, PAGE, stride};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Its place in the job.
    pub point: usize,
    pub iterations: u32,
    pub window: u32,
    /// Its samples count.
    pub timed: bool,
    /// In a checked batch, the number of its first message.
    pub checked_from: Option<u64>,
    pub expected: Duration,
}

/// A message that failed its check.
pub struct Finding {
    pub from: Option<Member>,
    pub message: u64,
    pub damage: Damage,
}

pub trait Workload<L> {
    /// Points the buffers, and in a checked batch fills them. Not timed.
    fn prepare(&mut self, link: &mut L, batch: &Batch) -> Result<()>;

    /// The timed loop: one lap per iteration.
    fn run(&mut self, link: &mut L, batch: &Batch, watch: &mut Stopwatch) -> Result<()>;

    /// After a checked batch, the number of messages that were right, or the first wrong one.
    fn check(&mut self, link: &mut L, batch: &Batch) -> Result<u64, Finding>;
}

/// Reserves the job's memory and builds its workload.
pub fn for_job<'a, L: Messaging>(
    link: &mut L,
    job: &'a Job,
    me: Member,
) -> Result<Box<dyn Workload<L> + 'a>> {
    let extents = job.points.iter().map(|point| job.case.extent(point.size, me));
    let layout = Layout::new(extents.fold(Extent::default(), Extent::max));
    link.reserve(layout.end)?;
    let mailboxes = mailboxes::Mailboxes::new(job, me, layout);
    Ok(match job.case.benchmark.pattern {
        Pattern::Pingpong => Box::new(pingpong::Pingpong(mailboxes)),
        Pattern::Stream => Box::new(stream::Stream { mailboxes, two_way: false }),
        Pattern::TwoWayStream => Box::new(stream::Stream { mailboxes, two_way: true }),
    })
}

const ACK_OUT: Span = Span { offset: GROUP_BYTES, len: 1 };
const ACK_IN: Span = Span { offset: GROUP_BYTES + 64, len: 1 };

/// Where the buffers start in the link's memory: each on a page of its own, as in OSU.
#[derive(Clone, Copy)]
struct Layout {
    send: usize,
    recv: usize,
    end: usize,
}

impl Layout {
    fn new(extent: Extent) -> Layout {
        let send = GROUP_BYTES + PAGE as usize;
        let recv = send + extent.send.next_multiple_of(PAGE) as usize;
        Layout { send, recv, end: recv + extent.recv as usize }
    }
}

/// Buffers that are used in turn. With one, every message reuses it.
#[derive(Clone, Copy, Default)]
struct Slots {
    first: usize,
    end: usize,
    stride: usize,
    next: Span,
}

impl Slots {
    fn new(first: usize, len: u64, count: usize) -> Slots {
        let stride = stride(len) as usize;
        let next = Span { offset: first, len: len as usize };
        Slots { first, end: first + count * stride, stride, next }
    }

    #[inline(always)]
    fn take(&mut self) -> Span {
        let span = self.next;
        let after = span.offset + self.stride;
        self.next.offset = if after == self.end { self.first } else { after };
        span
    }
}
