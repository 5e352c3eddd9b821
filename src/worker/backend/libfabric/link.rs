//! Two-sided messages: tags, the choice of inject or send, retries and waits.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::collective;
use super::datagrams::Datagrams;
use super::endpoint::{Endpoint, Envelope};
use super::window::Window;
use crate::model::case::Case;
use crate::model::collective::Collective;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{
    BatchNotes, Capabilities, CollectiveOp, Exposure, Remote,
};
use crate::worker::backend::{Member, Messaging, Tag, Wiring};
use crate::worker::memory::cuda::Block;

const KIND_BITS: u32 = 2;
/// A blocking wait looks up this often, in case the provider has missed a wake-up.
const LONGEST_SLEEP_MS: i32 = 100;

/// The source is in the tag, since not every provider can match on it. Only low bits are used:
/// `mem_tag_format` takes bits away from the top.
#[inline]
fn wire_tag(source: Member, tag: Tag) -> u64 {
    u64::from(source) << KIND_BITS | tag as u64
}

pub struct Link {
    pub(super) endpoint: Endpoint,
    pub(super) me: Member,
    yielding: bool,
    /// The receives since the last `wait_all`.
    posted: usize,
    /// With `cq_data`, by member: the data messages sent to it, and the receives posted for it.
    numbers: Option<Box<[[u64; 2]]>>,
    /// The length of the last group message, if it came apart from its completion.
    announced_len: Option<usize>,
    /// On an unreliable endpoint, all messages go through this.
    datagrams: Option<Box<Datagrams>>,
}

impl Link {
    pub(super) fn new(mut endpoint: Endpoint, wiring: &Wiring, cq_data: bool) -> Result<Link> {
        let (terms, &Wiring { me, members, yielding, .. }) = (endpoint.terms(), wiring);
        let needed = KIND_BITS + members.next_power_of_two().ilog2();
        ensure!(
            needed <= terms.tag_bits || !terms.tagged,
            "{members} members need {needed} tag bits, and the provider has {}",
            terms.tag_bits
        );
        let datagrams = (!terms.is_reliable())
            .then(|| Datagrams::new(&mut endpoint, wiring, cq_data).map(Box::new))
            .transpose()?;
        let numbers = cq_data.then(|| vec![[0; 2]; members as usize].into());
        Ok(Link { endpoint, me, yielding, posted: 0, numbers, announced_len: None, datagrams })
    }

    /// The longest message, and the most receives that can be posted at once.
    pub(super) fn limits(&self) -> (usize, usize) {
        let terms = self.endpoint.terms();
        self.datagrams.as_ref().map_or((terms.max_message, terms.recv_depth), |d| d.limits())
    }

    #[inline]
    pub(super) fn progress(&mut self, patience_ms: i32) -> Result<()> {
        if !self.endpoint.poll(patience_ms)? && self.yielding {
            std::thread::yield_now();
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn post(&mut self, attempt: impl Fn(&mut Endpoint) -> Result<bool>) -> Result<()> {
        while !attempt(&mut self.endpoint)? {
            self.progress(0)?;
        }
        Ok(())
    }

    /// Also gives injected operations their turn.
    #[inline(always)]
    pub(super) fn wait_until(&mut self, is_done: impl Fn(&Endpoint) -> bool) -> Result<()> {
        loop {
            match is_done(&self.endpoint) {
                true if !self.endpoint.owes_progress() => return Ok(()),
                is_done => self.progress(if is_done { 0 } else { LONGEST_SLEEP_MS })?,
            }
        }
    }

    #[inline]
    fn envelope(&mut self, peer: Member, tag: Tag, is_incoming: bool) -> Envelope {
        let data = self.numbers.as_mut().filter(|_| tag == Tag::Data).map(|numbers| {
            let number = &mut numbers[peer as usize][usize::from(is_incoming)];
            *number += 1;
            self.endpoint.terms().remote_data(*number)
        });
        Envelope { peer, tag: wire_tag(if is_incoming { peer } else { self.me }, tag), data }
    }

    /// A group message is shorter than its receive. If completions do not tell by how much, its
    /// length goes ahead of it.
    #[inline]
    fn announces(&self, tag: Tag) -> bool {
        tag == Tag::Group && !self.endpoint.reports_lengths() && self.datagrams.is_none()
    }
}

impl Capabilities for Link {
    fn meet(&mut self, peer: Member) -> Result<()> {
        self.datagrams.iter_mut().try_for_each(|datagrams| datagrams.reliable.meet(peer))
    }

    fn attach(&mut self, block: Option<Arc<Block>>) -> Result<()> {
        self.endpoint.attach(block)
    }

    fn collective(
        &mut self,
        case: &Case,
        which: Collective,
    ) -> Result<Option<Box<dyn CollectiveOp<Self>>>> {
        collective::find(self, case, which)
    }

    fn expose(&mut self, case: &Case, exposed: Exposure) -> Result<Box<dyn Remote<Self>>> {
        Ok(Box::new(Window::new(self, case, exposed)?))
    }

    fn begin_batch(&mut self, audit: bool) {
        self.endpoint.audit.begin(audit);
        self.datagrams.iter_mut().for_each(|datagrams| datagrams.begin_batch());
    }

    fn end_batch(&mut self) -> BatchNotes {
        let lost = self.datagrams.as_ref().map(|datagrams| datagrams.lost);
        BatchNotes { wrong_completion: self.endpoint.end_audit(), lost }
    }
}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        match &mut self.datagrams {
            Some(datagrams) => datagrams.reliable.reserve(bytes),
            None => self.endpoint.reserve(bytes),
        }
    }

    fn memory(&mut self) -> &mut [u8] {
        match &mut self.datagrams {
            Some(datagrams) => datagrams.reliable.memory(),
            None => self.endpoint.memory(),
        }
    }

    #[inline]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        if self.announces(tag) {
            *self.endpoint.scratch_word() = (data.len as u64).to_le_bytes();
            self.post_send(to, tag, self.endpoint.scratch(8))?;
        }
        self.post_send(to, tag, data)?;
        self.wait_all()
    }

    #[inline]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        if self.announces(tag) {
            self.post_recv(from, tag, self.endpoint.scratch(8))?;
        }
        self.post_recv(from, tag, into)?;
        self.wait_all()?;
        if self.announces(tag) {
            let len = u64::from_le_bytes(*self.endpoint.scratch_word());
            self.announced_len = Some(into.len.min(len as usize));
        }
        Ok(())
    }

    #[inline]
    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        if let Some(datagrams) = &mut self.datagrams {
            return datagrams.post_send(&mut self.endpoint, to, tag, data);
        }
        let envelope = self.envelope(to, tag, false);
        // Only a completion proves that a message has left a busy provider. Group messages get
        // one: they are not timed, and a member may go quiet after sending one.
        if self.endpoint.can_inject(data.len) && tag != Tag::Group {
            self.post(|endpoint| endpoint.try_inject(envelope, data))
        } else {
            self.post(|endpoint| endpoint.try_send(envelope, data))
        }
    }

    #[inline]
    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        if let Some(datagrams) = &mut self.datagrams {
            return datagrams.post_recv(from, tag, into);
        }
        let (slot, envelope) = (self.posted, self.envelope(from, tag, true));
        self.post(|endpoint| endpoint.try_recv(slot, envelope, into))?;
        self.posted += 1;
        Ok(())
    }

    #[inline]
    fn wait_all(&mut self) -> Result<()> {
        if let Some(datagrams) = &mut self.datagrams {
            return datagrams.wait_all(&mut self.endpoint);
        }
        (self.posted, self.announced_len) = (0, None);
        self.wait_until(Endpoint::is_idle)
    }

    #[inline]
    fn received_len(&self, nth: usize) -> usize {
        match &self.datagrams {
            Some(datagrams) => datagrams.received_len(nth),
            None => self.announced_len.unwrap_or_else(|| self.endpoint.received_len(nth)),
        }
    }
}
