//! A link that harms data messages on purpose, for `--inject`.

use std::time::Instant;

use anyhow::Result;

use super::{Member, Messaging, Tag};
use crate::model::inject::{Harm, Injection};
use crate::worker::arena::Span;

pub struct Faulty<L> {
    link: L,
    injection: Injection,
    sent: u64,
    received: u64,
    posted: Vec<Span>,
    previous: Vec<u8>,
}

impl<L: Messaging> Faulty<L> {
    pub fn new(link: L, injection: Injection) -> Self {
        Faulty { link, injection, sent: 0, received: 0, posted: Vec::new(), previous: Vec::new() }
    }

    fn before_send(&mut self, tag: Tag, mut data: Span) -> Span {
        if tag != Tag::Data {
            return data;
        }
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

    fn after_receive(&mut self, into: Span) {
        let bytes = &mut self.link.memory()[into.range()];
        let hit = self.injection.hits(self.received);
        self.received += 1;
        match self.injection.harm {
            Harm::Flip if hit && !bytes.is_empty() => {
                bytes[(self.injection.offset as usize).min(into.len - 1)] ^= 1;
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

impl<L: Messaging> Messaging for Faulty<L> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.link.reserve(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.link.memory()
    }

    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.before_send(tag, data);
        self.link.send(to, tag, data)
    }

    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.link.recv(from, tag, into)?;
        if tag == Tag::Data {
            self.after_receive(into);
        }
        Ok(())
    }

    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.before_send(tag, data);
        self.link.post_send(to, tag, data)
    }

    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        if tag == Tag::Data {
            self.posted.push(into);
        }
        self.link.post_recv(from, tag, into)
    }

    fn wait_all(&mut self) -> Result<()> {
        self.link.wait_all()?;
        std::mem::take(&mut self.posted).into_iter().for_each(|into| self.after_receive(into));
        Ok(())
    }

    fn received_len(&self, nth: usize) -> usize {
        self.link.received_len(nth)
    }
}
