//! Harms data on purpose, for `--inject`.

use std::time::Instant;

use anyhow::Result;

use crate::model::inject::{Harm, Injection};
use crate::worker::arena::Span;
use crate::worker::backend::{Member, Messaging, Tag};

#[derive(Clone)]
pub struct Saboteur {
    injection: Injection,
    sent: u64,
    received: u64,
    posted: Vec<Span>,
    previous: Vec<u8>,
}

impl Saboteur {
    pub fn new(injection: Injection) -> Self {
        Saboteur { injection, sent: 0, received: 0, posted: Vec::new(), previous: Vec::new() }
    }

    pub fn acts_among(&self, members: &[Member]) -> bool {
        self.injection.peer.is_none_or(|peer| members.contains(&peer))
    }

    /// Counts a send or a call, and gives what is left of its data.
    pub fn on_send(&mut self, mut data: Span) -> Span {
        match self.injection.harm {
            Harm::Short if self.injection.hits(self.sent) => data.len = data.len.saturating_sub(1),
            Harm::Delay if self.injection.hits(self.sent) => {
                let start = Instant::now();
                while start.elapsed() < self.injection.time {}
            }
            _ => {}
        }
        self.sent += 1;
        data
    }

    /// Counts a buffer that the library has filled.
    pub fn on_receive(&mut self, bytes: &mut [u8]) {
        let hit = self.injection.hits(self.received);
        self.received += 1;
        match self.injection.harm {
            Harm::Flip if hit && !bytes.is_empty() => {
                bytes[(self.injection.offset as usize).min(bytes.len() - 1)] ^= 1;
            }
            Harm::Stale => {
                let this = bytes.to_vec();
                if hit && self.previous.len() == bytes.len() {
                    bytes.copy_from_slice(&self.previous);
                }
                self.previous = this;
            }
            _ => {}
        }
    }
}

/// A link whose data messages pass the saboteur.
pub struct Faulty<'a, L>(pub &'a mut L, pub &'a mut Saboteur);

impl<L: Messaging> Faulty<'_, L> {
    fn outgoing(&mut self, tag: Tag, data: Span) -> Span {
        if tag == Tag::Data { self.1.on_send(data) } else { data }
    }

    fn arrived(&mut self) {
        for into in std::mem::take(&mut self.1.posted) {
            self.1.on_receive(&mut self.0.memory()[into.range()]);
        }
    }
}

impl<L: Messaging> Messaging for Faulty<'_, L> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.0.reserve(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.0.memory()
    }

    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.outgoing(tag, data);
        self.0.send(to, tag, data)
    }

    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.1.posted.extend((tag == Tag::Data).then_some(into));
        self.0.recv(from, tag, into).map(|()| self.arrived())
    }

    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.outgoing(tag, data);
        self.0.post_send(to, tag, data)
    }

    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.1.posted.extend((tag == Tag::Data).then_some(into));
        self.0.post_recv(from, tag, into)
    }

    fn wait_all(&mut self) -> Result<()> {
        self.0.wait_all().map(|()| self.arrived())
    }

    fn received_len(&self, nth: usize) -> usize {
        self.0.received_len(nth)
    }
}
