//! Harms data on purpose, for `--inject`.

use std::time::Instant;

use crate::model::inject::{Harm, Injection};
use crate::worker::arena::Span;
use crate::worker::backend::Member;
use crate::worker::memory::Bytes;

#[derive(Clone)]
pub struct Saboteur {
    injection: Injection,
    sent: u64,
    received: u64,
    previous: Vec<u8>,
}

impl Saboteur {
    pub fn new(injection: Injection) -> Self {
        Saboteur { injection, sent: 0, received: 0, previous: Vec::new() }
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
    pub fn on_receive(&mut self, buffer: &mut Bytes) {
        let hit = self.injection.hits(self.received);
        self.received += 1;
        match self.injection.harm {
            Harm::Flip if hit && buffer.size() > 0 => {
                let offset = (self.injection.offset as usize).min(buffer.size() - 1);
                buffer.part(Span { offset, len: 1 }).edit(|byte| byte[0] ^= 1);
            }
            Harm::Stale => buffer.edit(|bytes| {
                let this = bytes.to_vec();
                if hit && self.previous.len() == bytes.len() {
                    bytes.copy_from_slice(&self.previous);
                }
                self.previous = this;
            }),
            _ => {}
        }
    }
}
