//! Persistent requests for any two-sided loop: a dry run makes a request for each data message,
//! and the timed run starts them in the same order.

use anyhow::Result;

use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{Capabilities, Transfer};
use crate::worker::backend::{Member, Messaging, Tag};

pub struct Replay<'a, L> {
    link: &'a mut L,
    /// How many requests there are. `None` while they are being made.
    total: Option<usize>,
    first_posted: usize,
    next: usize,
}

impl<'a, L: Capabilities> Replay<'a, L> {
    pub fn record(link: &'a mut L) -> Result<Self> {
        link.free_requests()?;
        Ok(Replay { link, total: None, first_posted: 0, next: 0 })
    }

    pub fn play(link: &'a mut L, total: usize) -> Self {
        Replay { link, total: Some(total), first_posted: 0, next: 0 }
    }

    pub fn requests(&self) -> usize {
        self.next
    }

    #[inline]
    fn post(&mut self, transfer: Transfer) -> Result<()> {
        self.next += 1;
        if self.total.is_none() { self.link.make_request(transfer) } else { Ok(()) }
    }
}

impl<L: Capabilities> Messaging for Replay<'_, L> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.link.reserve(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.link.memory()
    }

    #[inline]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        match tag {
            Tag::Data => self.post_send(to, tag, data).and_then(|()| self.wait_all()),
            _ => self.total.map_or(Ok(()), |_| self.link.send(to, tag, data)),
        }
    }

    #[inline]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        match tag {
            Tag::Data => self.post_recv(from, tag, into).and_then(|()| self.wait_all()),
            _ => self.total.map_or(Ok(()), |_| self.link.recv(from, tag, into)),
        }
    }

    #[inline]
    fn post_send(&mut self, to: Member, _: Tag, data: Span) -> Result<()> {
        self.post(Transfer::Send { to, data })
    }

    #[inline]
    fn post_recv(&mut self, from: Member, _: Tag, into: Span) -> Result<()> {
        self.post(Transfer::Recv { from, into })
    }

    #[inline]
    fn wait_all(&mut self) -> Result<()> {
        let Some(total) = self.total else { return Ok(()) };
        let posted = self.first_posted..self.next;
        self.next = if self.next == total { 0 } else { self.next };
        self.first_posted = self.next;
        self.link.run_requests(posted)
    }

    fn received_len(&self, nth: usize) -> usize {
        self.total.map_or(0, |_| self.link.received_len(nth))
    }
}
