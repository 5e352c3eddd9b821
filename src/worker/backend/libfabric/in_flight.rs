//! Gives each posted operation a context of its own, and takes it back on completion.

use std::cell::UnsafeCell;
use std::ffi::c_void;

use anyhow::{Result, anyhow};

use super::sys::fi_context2;

/// Receives take the first slots, in posting order, so that a slot's number finds its length.
/// Sends take any free slot after them, since completions come in any order.
pub struct InFlight {
    /// The provider writes to a context while its operation is pending. They never move.
    contexts: Box<[UnsafeCell<fi_context2>]>,
    is_pending: Box<[bool]>,
    received_lens: Box<[usize]>,
    free_sends: Vec<usize>,
    next_recv: usize,
    pending: usize,
}

impl InFlight {
    pub fn new(recv_depth: usize, send_depth: usize) -> InFlight {
        let slots = recv_depth + send_depth;
        InFlight {
            contexts: (0..slots).map(|_| UnsafeCell::default()).collect(),
            is_pending: vec![false; slots].into(),
            received_lens: vec![0; recv_depth].into(),
            free_sends: (recv_depth..slots).rev().collect(),
            next_recv: 0,
            pending: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pending == 0
    }

    /// The context for the next send, unless the send queue is full.
    #[inline]
    pub fn send_context(&self) -> Option<*mut c_void> {
        self.free_sends.last().map(|&slot| self.contexts[slot].get().cast())
    }

    /// The context for the next receive, unless the window fills the receive queue.
    #[inline]
    pub fn recv_context(&self) -> Option<*mut c_void> {
        let has_room = self.next_recv < self.received_lens.len();
        has_room.then(|| self.contexts[self.next_recv].get().cast())
    }

    #[inline]
    pub fn send_posted(&mut self) {
        let slot = self.free_sends.pop().expect("the send had a context");
        self.occupy(slot);
    }

    #[inline]
    pub fn recv_posted(&mut self) {
        self.occupy(self.next_recv);
        self.next_recv += 1;
    }

    #[inline]
    fn occupy(&mut self, slot: usize) {
        self.is_pending[slot] = true;
        self.pending += 1;
    }

    #[inline]
    pub fn complete(&mut self, context: *mut c_void, len: usize) -> Result<()> {
        let offset = context.addr().wrapping_sub(self.contexts.as_ptr().addr());
        let slot = offset / size_of::<fi_context2>();
        match self.is_pending.get_mut(slot) {
            Some(is_pending @ true) => *is_pending = false,
            _ => return Err(stray(context)),
        }
        match self.received_lens.get_mut(slot) {
            Some(received) => *received = len,
            None => self.free_sends.push(slot),
        }
        self.pending -= 1;
        Ok(())
    }

    /// Numbers the next receive 0 again.
    #[inline]
    pub fn close_window(&mut self) {
        assert!(self.is_empty());
        self.next_recv = 0;
    }

    #[inline]
    pub fn received_len(&self, nth: usize) -> usize {
        self.received_lens[nth]
    }
}

#[cold]
fn stray(context: *mut c_void) -> anyhow::Error {
    anyhow!("the provider completed an operation that is not posted (context {context:p})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_or_unknown_completion_is_an_error() {
        let mut in_flight = InFlight::new(1, 1);
        let context = in_flight.send_context().unwrap();
        in_flight.send_posted();
        assert!(in_flight.complete(std::ptr::null_mut(), 0).is_err());
        assert!(in_flight.complete(context, 0).is_ok());
        assert!(in_flight.complete(context, 0).is_err());
    }
}
