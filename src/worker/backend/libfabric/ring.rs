//! The buffers that datagrams pass through. Its receives stay posted, since a lost datagram
//! never completes one and not every provider can cancel it.
#![allow(unsafe_code)]

use std::collections::VecDeque;

use anyhow::Result;

use super::endpoint::{Endpoint, Envelope};
use crate::model::Member;
use crate::model::footprint::stride;
use crate::worker::arena::Span;

const HEADER: usize = 8;
/// Above any MTU.
const LONGEST: usize = 16 << 10;
const DEEPEST: usize = 512;
const IS_PROBE: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub struct Header {
    pub from: Member,
    /// Counts the sender's datagrams to this member, and wraps. A probe has the next one's.
    pub number: u32,
    pub is_probe: bool,
}

/// `depth` buffers to receive into, then as many to send from.
pub struct Ring {
    pub depth: usize,
    room: usize,
    envelope: Envelope,
    /// In posting order, which is the order in which they fill.
    posted: VecDeque<usize>,
    /// The send buffers that may be in use.
    sending: usize,
}

impl Ring {
    pub fn new(endpoint: &mut Endpoint, me: Member, cq_data: bool) -> Result<Ring> {
        let terms = endpoint.terms();
        let (depth, room) = (terms.recv_depth.min(DEEPEST), terms.max_message.min(LONGEST));
        // Which datagram a receive will get is unknown, so all carry the same.
        let envelope = Envelope { peer: me, tag: 1, data: cq_data.then(|| terms.remote_data(1)) };
        let mut ring = Ring { depth, room, envelope, posted: VecDeque::new(), sending: 0 };
        endpoint.reserve(ring.buffer(2 * depth, 0).offset)?;
        (0..depth).try_for_each(|slot| ring.release(endpoint, slot))?;
        Ok(ring)
    }

    pub fn longest_body(&self) -> usize {
        self.room.saturating_sub(HEADER)
    }

    fn buffer(&self, nth: usize, len: usize) -> Span {
        Span { offset: nth * stride(self.room as u64) as usize, len }
    }

    pub fn send(
        &mut self,
        endpoint: &mut Endpoint,
        to: Member,
        header: Header,
        body: &[u8],
    ) -> Result<()> {
        anyhow::ensure!(body.len() <= self.longest_body(), "{} bytes are no datagram", body.len());
        while self.sending == self.depth && endpoint.is_sending() {
            endpoint.poll(0)?;
        }
        self.sending = if endpoint.is_sending() { self.sending + 1 } else { 1 };
        let span = self.buffer(self.depth + self.sending - 1, HEADER + body.len());
        // SAFETY: a send buffer is used again only once every send has completed.
        let bytes = unsafe { endpoint.idle_part(span) };
        let from = header.from | if header.is_probe { IS_PROBE } else { 0 };
        bytes[..HEADER].copy_from_slice([from, header.number].map(u32::to_le_bytes).as_flattened());
        bytes[HEADER..].copy_from_slice(body);
        let envelope = Envelope { peer: to, ..self.envelope };
        let post =
            if endpoint.can_inject(span.len) { Endpoint::try_inject } else { Endpoint::try_send };
        while !post(endpoint, envelope, span)? {
            endpoint.poll(0)?;
        }
        Ok(())
    }

    /// The next slot that has filled. It is the caller's until `release`.
    pub fn take(&mut self, endpoint: &mut Endpoint) -> Option<(usize, Header)> {
        let slot = self.posted.pop_front_if(|slot| endpoint.has_received(*slot))?;
        let (words, _) = self.filled(endpoint, slot, HEADER).as_chunks();
        let [from, number] = [words[0], words[1]].map(u32::from_le_bytes);
        Some((slot, Header { from: from & !IS_PROBE, number, is_probe: from & IS_PROBE != 0 }))
    }

    pub fn body<'a>(&self, endpoint: &'a mut Endpoint, slot: usize) -> &'a [u8] {
        let len = endpoint.received_len(slot).max(HEADER);
        &self.filled(endpoint, slot, len)[HEADER..]
    }

    fn filled<'a>(&self, endpoint: &'a mut Endpoint, slot: usize, len: usize) -> &'a [u8] {
        assert!(endpoint.has_received(slot));
        // SAFETY: only the receive of this slot uses its buffer, and that has completed.
        unsafe { endpoint.idle_part(self.buffer(slot, len)) }
    }

    pub fn release(&mut self, endpoint: &mut Endpoint, slot: usize) -> Result<()> {
        while !endpoint.try_recv(slot, self.envelope, self.buffer(slot, self.room))? {
            endpoint.poll(0)?;
        }
        self.posted.push_back(slot);
        Ok(())
    }
}
