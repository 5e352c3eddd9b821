//! Completion counters. A member waits on them, and reads the queue once they have moved.
#![allow(unsafe_code)]

use std::ffi::c_int;

use anyhow::Result;

use super::audit::wrong;
use super::domain::Domain;
use super::object::{Object, call};
use super::sys::fid_cntr;
use crate::model::fault::{CompletionField, Damage};

/// Errors, and completions that a counter has missed, show only in the queue.
const POLLS_BETWEEN_LOOKS: u32 = 1024;

pub struct Counter {
    pub object: Object<fid_cntr>,
    /// The completions that were read from the queue, and the injected operations.
    pub known: u64,
}

impl Counter {
    fn read(&self) -> u64 {
        let counter = self.object.as_ptr();
        // SAFETY: the counter is open.
        unsafe { call!(counter, ops => read(counter)) }
    }
}

pub struct Counters {
    pub sent: Counter,
    pub received: Counter,
    idle_polls: u32,
}

impl Counters {
    pub fn open(domain: &Domain, blocks: bool) -> Result<Counters> {
        let open = || domain.counter(blocks).map(|object| Counter { object, known: 0 });
        Ok(Counters { sent: open()?, received: open()?, idle_polls: 0 })
    }

    /// Whether the queue is worth reading.
    pub fn have_moved(&mut self) -> bool {
        self.idle_polls += 1;
        let moved = |counter: &Counter| counter.read() > counter.known;
        if moved(&self.received) || moved(&self.sent) || self.idle_polls == POLLS_BETWEEN_LOOKS {
            self.idle_polls = 0;
        }
        self.idle_polls == 0
    }

    /// Sleeps until one more send, or else receive, is counted.
    pub fn wait(&self, for_send: bool, timeout_ms: c_int) {
        let Counter { object, known } = if for_send { &self.sent } else { &self.received };
        let counter = object.as_ptr();
        // SAFETY: the counter is open. The queue tells what came of the wait.
        unsafe { call!(counter, ops => wait(counter, known + 1, timeout_ms)) };
    }

    pub fn mismatch(&self) -> Option<Damage> {
        [(&self.sent, "sent"), (&self.received, "received")].into_iter().find_map(
            |(counter, what)| {
                let (known, counted) = (counter.known, counter.read());
                (known != counted)
                    .then(|| wrong(CompletionField::Count, format!("{known} {what}"), counted))
            },
        )
    }
}
