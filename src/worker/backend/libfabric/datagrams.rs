//! Messages on an unreliable endpoint. Data goes as numbered datagrams, and the rest over sockets.
//!
//! A slow peer is no loss. So a datagram counts as lost only once a later one has come from its
//! sender, and a member that waits sends probes that stand for later ones.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::endpoint::Endpoint;
use super::ring::{Header, Ring};
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::LOST;
use crate::worker::backend::{Member, Messaging, Tag, Wiring, tcp};

/// Between probes, and how long an overtaken datagram is still awaited.
const PATIENCE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Default)]
struct Peer {
    sent: u32,
    /// The receives posted for it so far.
    asked: u32,
    /// How many it is known to have sent.
    heard: u32,
}

struct Awaited {
    from: Member,
    number: u32,
    into: Span,
    nth: usize,
    is_overtaken: bool,
}

fn precedes(earlier: u32, later: u32) -> bool {
    later.wrapping_sub(earlier).cast_signed() > 0
}

pub struct Datagrams {
    /// It also holds the link's memory.
    pub reliable: tcp::Link,
    ring: Ring,
    me: Member,
    yielding: bool,
    peers: Vec<Peer>,
    /// Those that this batch has sent to.
    recipients: Vec<Member>,
    awaited: VecDeque<Awaited>,
    /// Datagrams that no receive has claimed yet, with their slots.
    unclaimed: VecDeque<(usize, Header)>,
    /// Empty if the last receives were reliable ones.
    lengths: Vec<usize>,
    /// In this batch.
    pub lost: u64,
}

impl Datagrams {
    pub fn new(endpoint: &mut Endpoint, wiring: &Wiring, cq_data: bool) -> Result<Datagrams> {
        let ring = Ring::new(endpoint, wiring.me, cq_data)?;
        Ok(Datagrams {
            reliable: tcp::open(wiring)?.0,
            me: wiring.me,
            yielding: wiring.yielding,
            peers: vec![Peer::default(); wiring.members as usize],
            recipients: Vec::new(),
            awaited: VecDeque::with_capacity(ring.depth),
            unclaimed: VecDeque::with_capacity(ring.depth),
            lengths: Vec::with_capacity(ring.depth),
            lost: 0,
            ring,
        })
    }

    /// Half of the ring is for a next window that comes early.
    pub fn limits(&self) -> (usize, usize) {
        (self.ring.longest_body(), self.ring.depth.div_ceil(2))
    }

    pub fn begin_batch(&mut self) {
        self.recipients.clear();
        self.lost = 0;
    }

    #[inline(never)]
    pub fn post_send(
        &mut self,
        endpoint: &mut Endpoint,
        to: Member,
        tag: Tag,
        data: Span,
    ) -> Result<()> {
        if tag != Tag::Data {
            return self.reliable.post_send(to, tag, data);
        }
        let peer = &mut self.peers[to as usize];
        let header = Header { from: self.me, number: peer.sent, is_probe: false };
        peer.sent = peer.sent.wrapping_add(1);
        if !self.recipients.contains(&to) {
            self.recipients.push(to);
        }
        self.ring.send(endpoint, to, header, &self.reliable.memory()[data.range()])
    }

    #[inline(never)]
    pub fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        if self.awaited.is_empty() {
            self.lengths.clear();
        }
        if tag != Tag::Data {
            return self.reliable.post_recv(from, tag, into);
        }
        let (peer, nth) = (&mut self.peers[from as usize], self.lengths.len());
        self.awaited.push_back(Awaited {
            from,
            number: peer.asked,
            into,
            nth,
            is_overtaken: false,
        });
        peer.asked = peer.asked.wrapping_add(1);
        self.lengths.push(LOST);
        Ok(())
    }

    #[inline(never)]
    pub fn wait_all(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        let mut last_look = None;
        loop {
            let is_quiet = self.reliable.advance()?;
            self.collect(endpoint)?;
            let is_done = is_quiet && self.awaited.is_empty() && !endpoint.is_sending();
            if is_done && !endpoint.owes_progress() {
                return Ok(());
            }
            // A socket cannot wake a member that sleeps on the completion queue.
            let sleep_ms = if is_quiet && !is_done { PATIENCE.as_millis() as i32 } else { 0 };
            if endpoint.poll(sleep_ms)? || is_done {
                continue;
            }
            if last_look.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                self.probe_and_give_up(endpoint)?;
                last_look = None;
            }
            if self.yielding {
                std::thread::yield_now();
            }
        }
    }

    fn collect(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        self.unclaimed.extend(std::iter::from_fn(|| self.ring.take(endpoint)));
        for _ in 0..self.unclaimed.len() {
            let (slot, header) = self.unclaimed.pop_front().expect("counted above");
            match self.deliver(endpoint, slot, header) {
                true => self.ring.release(endpoint, slot)?,
                false => self.unclaimed.push_back((slot, header)),
            }
        }
        Ok(())
    }

    /// False if its receive is still to come. One that is late, repeated or foreign is dropped.
    fn deliver(&mut self, endpoint: &mut Endpoint, slot: usize, header: Header) -> bool {
        let Header { from, number, is_probe } = header;
        let Some(peer) = self.peers.get_mut(from as usize) else { return true };
        let sent = number.wrapping_add((!is_probe).into());
        if precedes(peer.heard, sent) {
            peer.heard = sent;
        }
        if is_probe || !precedes(number, peer.asked) {
            return is_probe;
        }
        let place = self.awaited.iter().position(|a| (a.from, a.number) == (from, number));
        if let Some(Awaited { into, nth, .. }) = place.and_then(|place| self.awaited.remove(place))
        {
            let is_exact = endpoint.reports_lengths();
            let body = self.ring.body(endpoint, slot);
            let len = body.len().min(into.len);
            self.reliable.memory()[into.offset..][..len].copy_from_slice(&body[..len]);
            self.lengths[nth] = if is_exact { body.len() } else { len };
        }
        true
    }

    fn probe_and_give_up(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        let before = self.awaited.len();
        self.awaited.retain_mut(|awaited| {
            let is_overtaken = precedes(awaited.number, self.peers[awaited.from as usize].heard);
            !std::mem::replace(&mut awaited.is_overtaken, is_overtaken)
        });
        self.lost += (before - self.awaited.len()) as u64;
        self.recipients.iter().try_for_each(|to| {
            let probe =
                Header { from: self.me, number: self.peers[*to as usize].sent, is_probe: true };
            self.ring.send(endpoint, *to, probe, &[])
        })
    }

    pub fn received_len(&self, nth: usize) -> usize {
        self.lengths.get(nth).copied().unwrap_or_else(|| self.reliable.received_len(nth))
    }
}
