//! Two-sided messages: tags, the choice of inject or send, retries and waits.

use anyhow::{Result, ensure};

use super::endpoint::Endpoint;
use super::sys::fi_addr_t;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::Capabilities;
use crate::worker::backend::{Member, Messaging, Tag};

const KIND_BITS: u32 = 2;

/// The source is in the tag, since not every provider can match on it. Only low bits are used:
/// `mem_tag_format` takes bits away from the top.
#[inline]
fn wire_tag(source: Member, tag: Tag) -> u64 {
    u64::from(source) << KIND_BITS | tag as u64
}

pub struct Link {
    endpoint: Endpoint,
    /// By member.
    peers: Box<[fi_addr_t]>,
    me: Member,
    yielding: bool,
    /// An injected message may be waiting in the provider for its next turn to run.
    owes_progress: bool,
}

impl Link {
    pub(super) fn new(
        endpoint: Endpoint,
        peers: Box<[fi_addr_t]>,
        me: Member,
        yielding: bool,
    ) -> Result<Link> {
        let (terms, members) = (endpoint.terms(), peers.len());
        let needed = KIND_BITS + members.next_power_of_two().ilog2();
        ensure!(
            needed <= terms.tag_bits,
            "{members} members need {needed} tag bits, and the provider has {}",
            terms.tag_bits
        );
        Ok(Link { endpoint, peers, me, yielding, owes_progress: false })
    }

    #[inline]
    pub(super) fn progress(&mut self) -> Result<()> {
        // A read that returns entries may not have run the provider. An empty one has.
        if !self.endpoint.poll()? {
            self.owes_progress = false;
            if self.yielding {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    #[inline]
    fn post(&mut self, attempt: impl Fn(&mut Endpoint) -> Result<bool>) -> Result<()> {
        while !attempt(&mut self.endpoint)? {
            self.progress()?;
        }
        Ok(())
    }
}

impl Capabilities for Link {}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.endpoint.reserve(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.endpoint.memory()
    }

    #[inline]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        self.post_send(to, tag, data)?;
        self.wait_all()
    }

    #[inline]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.post_recv(from, tag, into)?;
        self.wait_all()
    }

    #[inline]
    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let (to, wire_tag) = (self.peers[to as usize], wire_tag(self.me, tag));
        // Only a completion proves that a message has left a busy provider. Group messages get
        // one: they are not timed, and a member may go quiet after sending one.
        if data.len <= self.endpoint.terms().inject_size && tag != Tag::Group {
            self.post(|endpoint| endpoint.try_inject(to, wire_tag, data))?;
            self.owes_progress = true;
            Ok(())
        } else {
            self.post(|endpoint| endpoint.try_send(to, wire_tag, data))
        }
    }

    #[inline]
    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.post(|endpoint| endpoint.try_recv(wire_tag(from, tag), into))
    }

    #[inline]
    fn wait_all(&mut self) -> Result<()> {
        while !self.endpoint.is_idle() || self.owes_progress {
            self.progress()?;
        }
        self.endpoint.close_window();
        Ok(())
    }

    #[inline]
    fn received_len(&self, nth: usize) -> usize {
        self.endpoint.received_len(nth)
    }
}
