//! Sends and receives: tagged or plain, with or without remote data and a prefix.
//!
//! A posted span and its context stay in place and out of reach until `poll` reads the completion
//! or the endpoint closes. Each call below rests on that.

use std::ffi::c_void;

use anyhow::{Result, anyhow};

use super::super::audit::{ARRIVAL, Expected};
use super::super::codes::ANY_ADDRESS;
use super::super::info::Terms;
use super::super::object::call;
use super::super::sys::{self, fi_msg, fi_msg_tagged, iovec};
use super::{Endpoint, Route};
use crate::model::Member;
use crate::worker::arena::Span;

/// What goes with a message. A plain endpoint leaves the tag out.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub peer: Member,
    pub tag: u64,
    pub data: Option<u64>,
}

impl Endpoint {
    /// A plain message needs no `FI_MSG`: its direction already tells what it is.
    #[inline]
    fn message_flags(&self, direction: u32) -> u32 {
        direction | if self.terms.tagged { sys::FI_TAGGED } else { 0 }
    }

    /// The provider copies the bytes at once, and reports no completion.
    #[inline]
    pub fn try_inject(
        &mut self,
        Envelope { peer, tag, data }: Envelope,
        span: Span,
    ) -> Result<bool> {
        let Route { endpoint: ep, address: to } = self.route(peer);
        let (mut start, len) = (self.own.arena.address(span), self.terms.prefix + span.len);
        if self.terms.prefix > 0 {
            let body = &mut self.staging[self.terms.prefix..len];
            // SAFETY: the span is inside the arena, and as long as `body`.
            unsafe { body.as_mut_ptr().copy_from_nonoverlapping(start, span.len) };
            start = self.staging.as_mut_ptr();
        }
        let start = start.cast();
        // SAFETY: `start` has `len` bytes, which are not read after the call.
        let code = unsafe {
            match (self.terms.tagged, data) {
                (true, None) => call!(ep, tagged => inject(ep, start, len, to, tag)),
                (true, Some(data)) => {
                    call!(ep, tagged => injectdata(ep, start, len, data, to, tag))
                }
                (false, None) => call!(ep, msg => inject(ep, start, len, to)),
                (false, Some(data)) => call!(ep, msg => injectdata(ep, start, len, data, to)),
            }
        };
        self.injected("injecting a message", code)
    }

    #[inline]
    pub fn try_send(&mut self, envelope: Envelope, span: Span) -> Result<bool> {
        if span.len > self.terms.max_message {
            return Err(self.too_long(span.len));
        }
        let (Envelope { peer, tag, data }, len) = (envelope, span.len);
        let route @ Route { endpoint: ep, address: to } = self.route(peer);
        self.transmit("posting a send", self.message_flags(sys::FI_SEND), |this, slot, context| {
            let (start, desc) = (this.own.arena.address(span).cast(), this.descriptor(span));
            // SAFETY: the span is inside the arena.
            unsafe {
                match (this.terms.tagged, data) {
                    _ if this.terms.prefix > 0 => this.post_prefixed(
                        this.message_flags(sys::FI_SEND),
                        route,
                        envelope,
                        span,
                        slot,
                    ),
                    (true, None) => {
                        call!(ep, tagged => send(ep, start, len, desc, to, tag, context))
                    }
                    (true, Some(data)) => {
                        call!(ep, tagged => senddata(ep, start, len, desc, data, to, tag, context))
                    }
                    (false, None) => call!(ep, msg => send(ep, start, len, desc, to, context)),
                    (false, Some(data)) => {
                        call!(ep, msg => senddata(ep, start, len, desc, data, to, context))
                    }
                }
            }
        })
    }

    /// `slot` is the receive's number, and `envelope` what its completion must show.
    #[inline]
    pub fn try_recv(&mut self, slot: usize, envelope: Envelope, into: Span) -> Result<bool> {
        let with_data = if envelope.data.is_some() { sys::FI_REMOTE_CQ_DATA } else { 0 };
        self.receive(slot, self.message_flags(sys::FI_RECV) | with_data, envelope, into)
    }

    /// The receive that a writedata uses up under `FI_RX_CQ_DATA`.
    pub fn try_recv_arrival(&mut self, slot: usize, peer: Member) -> Result<bool> {
        self.receive(slot, ARRIVAL, Envelope { peer, tag: 0, data: None }, Span::default())
    }

    #[inline(always)]
    fn receive(&mut self, slot: usize, flags: u32, envelope: Envelope, into: Span) -> Result<bool> {
        if slot >= self.terms.recv_depth {
            return Err(self.too_many());
        }
        let (tag, len) = (envelope.tag, into.len.min(self.terms.max_message));
        let Route { endpoint: ep, address } = self.route(envelope.peer);
        let from = if self.terms.directed { address } else { ANY_ADDRESS };
        let (start, desc) = (self.own.arena.address(into).cast(), self.descriptor(into));
        let context = self.in_flight.context(slot);
        // SAFETY: the span is inside the arena.
        let code = unsafe {
            if self.terms.prefix > 0 {
                let route = Route { endpoint: ep, address: from };
                self.post_prefixed(flags, route, envelope, Span { len, ..into }, slot)
            } else if flags & sys::FI_TAGGED != 0 {
                call!(ep, tagged => recv(ep, start, len, desc, from, tag, 0, context))
            } else {
                call!(ep, msg => recv(ep, start, len, desc, from, context))
            }
        };
        if code == 0 {
            let (room, data) = (self.terms.prefix + len, envelope.data.unwrap_or(0));
            self.in_flight.recv_posted(slot, Expected { flags, room, tag, data });
        }
        self.accepted("posting a receive", code)
    }

    /// The bytes before a span belong to another message, so the prefix is a buffer of its own.
    #[cold]
    fn post_prefixed(
        &mut self,
        kind: u32,
        route: Route,
        envelope: Envelope,
        span: Span,
        slot: usize,
    ) -> isize {
        let parts = [self.prefix_of(slot), span].map(|part| iovec {
            iov_base: self.own.arena.address(part).cast::<c_void>(),
            iov_len: part.len,
        });
        let mut descriptors = [self.own.descriptor; 2];
        let (msg_iov, desc, iov_count) = (parts.as_ptr(), descriptors.as_mut_ptr(), parts.len());
        let (Route { endpoint: ep, address: addr }, context) =
            (route, self.in_flight.context(slot));
        let (tag, data) = (envelope.tag, envelope.data.unwrap_or(0));
        let plain = fi_msg { msg_iov, desc, iov_count, addr, context, data };
        let tagged =
            fi_msg_tagged { msg_iov, desc, iov_count, addr, tag, ignore: 0, context, data };
        let flags = envelope.data.map_or(0, |_| sys::FI_REMOTE_CQ_DATA.into());
        // SAFETY: both parts are inside the arena, and the provider copies their description.
        unsafe {
            match (kind & sys::FI_SEND != 0, kind & sys::FI_TAGGED != 0) {
                (true, true) => call!(ep, tagged => sendmsg(ep, &tagged, flags)),
                (true, false) => call!(ep, msg => sendmsg(ep, &plain, flags)),
                (false, true) => call!(ep, tagged => recvmsg(ep, &tagged, 0)),
                (false, false) => call!(ep, msg => recvmsg(ep, &plain, 0)),
            }
        }
    }

    #[inline]
    pub fn has_received(&self, slot: usize) -> bool {
        !self.in_flight.is_pending(slot)
    }

    #[inline]
    pub fn received_len(&self, slot: usize) -> usize {
        self.in_flight.received_len(slot).saturating_sub(self.terms.prefix)
    }

    #[cold]
    fn too_long(&self, len: usize) -> anyhow::Error {
        let Terms { provider, max_message, .. } = &self.terms;
        anyhow!("cannot send {len} bytes: provider {provider} carries at most {max_message}")
    }

    #[cold]
    fn too_many(&self) -> anyhow::Error {
        let Terms { provider, recv_depth, .. } = &self.terms;
        anyhow!(
            "provider {provider} takes at most {recv_depth} receives at once; narrow the window"
        )
    }
}
