//! Gives each posted operation a context of its own, and takes it back on completion.

use std::cell::UnsafeCell;
use std::ffi::c_void;

use anyhow::Result;

use super::audit::{Expected, wrong};
use super::sys::fi_context2;
use crate::model::fault::CompletionField;
use crate::worker::backend::capabilities::StrayCompletion;

/// Receives take the first slots, by their number, so that it finds their length. Whatever is
/// transmitted takes any free slot after them, since completions come in any order.
pub struct InFlight {
    /// The provider writes to a context while its operation is pending. They never move.
    contexts: Box<[UnsafeCell<fi_context2>]>,
    is_pending: Box<[bool]>,
    expected: Box<[Expected]>,
    received_lens: Box<[usize]>,
    free_sends: Vec<usize>,
    pub recvs: usize,
    pub sends: usize,
}

impl InFlight {
    pub fn new(recv_depth: usize, send_depth: usize) -> InFlight {
        let slots = recv_depth + send_depth;
        InFlight {
            contexts: (0..slots).map(|_| UnsafeCell::default()).collect(),
            is_pending: vec![false; slots].into(),
            expected: vec![Expected::default(); slots].into(),
            received_lens: vec![0; recv_depth].into(),
            free_sends: (recv_depth..slots).rev().collect(),
            recvs: 0,
            sends: 0,
        }
    }

    /// The slot for the next send, unless the send queue is full.
    #[inline]
    pub fn send_slot(&self) -> Option<usize> {
        self.free_sends.last().copied()
    }

    #[inline]
    pub fn context(&self, slot: usize) -> *mut c_void {
        assert!(!self.is_pending[slot]);
        self.contexts[slot].get().cast()
    }

    #[inline]
    pub fn send_posted(&mut self, flags: u32) {
        let slot = self.free_sends.pop().expect("the send had a slot");
        (self.is_pending[slot], self.expected[slot].flags) = (true, flags);
        self.sends += 1;
    }

    #[inline]
    pub fn recv_posted(&mut self, slot: usize, expected: Expected) {
        (self.is_pending[slot], self.expected[slot]) = (true, expected);
        self.recvs += 1;
    }

    /// `len` is `usize::MAX` if the entry has none: the buffer then counts as full.
    #[inline]
    pub fn complete(&mut self, context: *mut c_void, len: usize) -> Result<&Expected> {
        let offset = context.addr().wrapping_sub(self.contexts.as_ptr().addr());
        let slot = offset / size_of::<fi_context2>();
        match self.is_pending.get_mut(slot) {
            Some(is_pending @ true) if offset.is_multiple_of(size_of::<fi_context2>()) => {
                *is_pending = false
            }
            _ => return Err(stray(context)),
        }
        let expected = &self.expected[slot];
        if let Some(received) = self.received_lens.get_mut(slot) {
            *received = len.min(expected.room);
            self.recvs -= 1;
        } else {
            self.free_sends.push(slot);
            self.sends -= 1;
        }
        Ok(expected)
    }

    #[inline]
    pub fn is_pending(&self, slot: usize) -> bool {
        self.is_pending[slot]
    }

    #[inline]
    pub fn received_len(&self, slot: usize) -> usize {
        self.received_lens[slot]
    }
}

#[cold]
fn stray(context: *mut c_void) -> anyhow::Error {
    let expected = "that of a posted operation";
    StrayCompletion(wrong(CompletionField::Context, expected, format!("{context:p}"))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_or_unknown_completion_is_an_error() {
        let mut in_flight = InFlight::new(1, 1);
        let context = in_flight.context(in_flight.send_slot().unwrap());
        in_flight.send_posted(0);
        assert!(in_flight.complete(std::ptr::null_mut(), 0).is_err());
        assert!(in_flight.complete(context.wrapping_byte_add(1), 0).is_err());
        assert!(in_flight.complete(context, 0).is_ok());
        assert!(in_flight.complete(context, 0).is_err());
    }
}
