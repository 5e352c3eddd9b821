//! What a backend offers. A backend holds no benchmark loop.

pub mod capabilities;
pub mod libfabric;
mod loading;
pub mod tcp;
pub mod ucx;

use std::fmt;

use anyhow::Result;

use super::arena::Span;
pub use crate::model::Member;

/// Keeps the kinds of message apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Data = 1,
    Ack = 2,
    /// Orders and reports between batches.
    Group = 3,
}

/// Two-sided messages between members.
///
/// A member receives a peer's messages in the order that the peer sent them, whatever their tags.
/// A receive may be longer than its message, and a message may be empty. Several posted
/// operations may share a span, as in OSU. `send` and `recv` are called only with nothing posted.
///
/// The link owns the memory, because a borrow could end while the fabric still writes.
pub trait Messaging {
    /// Makes the memory at least this long. Its contents may be lost. Panics with anything posted.
    fn reserve(&mut self, bytes: usize) -> Result<()>;

    /// Panics with anything posted.
    fn memory(&mut self) -> &mut [u8];

    /// Returns once `data` may be changed and the message needs no further call to leave.
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()>;

    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()>;

    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()>;

    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()>;

    /// Completes everything that is posted.
    fn wait_all(&mut self) -> Result<()>;

    /// The length that arrived for the `nth` receive, in posting order, of the `recv` or
    /// `wait_all` that has just returned. Any other operation may forget it.
    fn received_len(&self, nth: usize) -> usize;
}

/// What a backend needs to find its peers.
pub struct Wiring<'a> {
    pub me: Member,
    pub members: u32,
    /// All members are on this host, so traffic keeps to shared memory or loopback.
    pub one_host: bool,
    /// Members share cores, so a wait must give up the CPU between polls.
    pub yielding: bool,
    /// Set if members work in chosen pairs, of which some may have no way to each other. Any pair
    /// but this one then connects no sooner than it meets.
    pub first_pair: Option<[Member; 2]>,
    /// Trades this member's bytes for every member's, over the control link. All members call it
    /// equally often, and it returns once all have.
    pub exchange: &'a dyn Fn(Vec<u8>) -> Result<Vec<Vec<u8>>>,
}

/// The error for a library or provider that is not there. An `optional` case is then skipped.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}
