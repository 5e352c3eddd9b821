//! Reads, writes and atomics on a peer's exposed memory.
//!
//! Local spans are inside the arena, and stay out of reach until their completion is read.

use std::ffi::c_void;

use anyhow::Result;

use super::super::object::call;
use super::super::sys::{self, fi_datatype, fi_op};
use super::{Endpoint, Route};
use crate::model::Member;
use crate::model::catalogue::AtomicKind;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::Operation;

/// Bytes at a peer.
#[derive(Clone, Copy)]
pub struct Place {
    pub peer: Member,
    pub address: u64,
    pub key: u64,
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub kind: AtomicKind,
    pub datatype: fi_datatype,
    pub op: fi_op,
    /// The logarithm of an element's width.
    pub shift: u32,
}

impl Endpoint {
    #[inline]
    fn local(&mut self, span: Span) -> *mut c_void {
        self.own.arena.address(span).cast()
    }

    #[inline]
    pub fn try_read(&mut self, Place { peer, address, key }: Place, into: Span) -> Result<bool> {
        let (Route { endpoint: ep, address: from }, desc) =
            (self.route(peer), self.descriptor(into));
        // SAFETY: see above.
        self.transmit("fi_read", sys::FI_RMA | sys::FI_READ, |this, _, context| unsafe {
            call!(ep, rma => read(ep, this.local(into), into.len, desc, from, address, key, context))
        })
    }

    #[inline]
    pub fn try_inject_write(
        &mut self,
        place: Place,
        span: Span,
        data: Option<u64>,
    ) -> Result<bool> {
        let (Place { peer, address, key }, start, len) = (place, self.local(span), span.len);
        let Route { endpoint: ep, address: to } = self.route(peer);
        // SAFETY: the span is not read after the call.
        let code = unsafe {
            match data {
                None => call!(ep, rma => inject(ep, start, len, to, address, key)),
                Some(data) => call!(ep, rma => injectdata(ep, start, len, data, to, address, key)),
            }
        };
        self.injected("fi_inject_write", code)
    }

    /// `flags` has the completion level.
    #[inline]
    pub fn try_write(
        &mut self,
        place: Place,
        span: Span,
        data: Option<u64>,
        flags: u64,
    ) -> Result<bool> {
        let (Route { endpoint: ep, address }, mut desc) =
            (self.route(place.peer), self.descriptor(span));
        let local = sys::iovec { iov_base: self.local(span), iov_len: span.len };
        let remote = sys::fi_rma_iov { addr: place.address, len: span.len, key: place.key };
        let flags =
            flags | u64::from(sys::FI_COMPLETION | data.map_or(0, |_| sys::FI_REMOTE_CQ_DATA));
        self.transmit("fi_writemsg", sys::FI_RMA | sys::FI_WRITE, |_, _, context| {
            let message = sys::fi_msg_rma {
                msg_iov: &local,
                desc: &mut desc,
                iov_count: 1,
                addr: address,
                rma_iov: &remote,
                rma_iov_count: 1,
                context,
                data: data.unwrap_or(0),
            };
            // SAFETY: see above. The provider copies the description.
            unsafe { call!(ep, rma => writemsg(ep, &message, flags)) }
        })
    }

    /// The most elements in one call, or `None` if the provider lacks the operation.
    pub fn atomic_limit(&self, Atomic { kind, datatype, op, .. }: Atomic) -> Option<usize> {
        let (ep, mut count) = (self.endpoints[0].as_ptr(), 0);
        // SAFETY: the endpoint is open. One that lacks atomics may have no table for them.
        let code = unsafe {
            match kind {
                _ if (*ep).atomic.is_null() => return None,
                AtomicKind::Update => call!(ep, atomic => writevalid(ep, datatype, op, &mut count)),
                AtomicKind::Fetch => {
                    call!(ep, atomic => readwritevalid(ep, datatype, op, &mut count))
                }
                AtomicKind::Compare => {
                    call!(ep, atomic => compwritevalid(ep, datatype, op, &mut count))
                }
            }
        };
        (code == 0 && count > 0).then_some(count)
    }

    #[inline]
    pub fn try_inject_atomic(&mut self, place: Place, span: Span, atomic: Atomic) -> Result<bool> {
        let (Place { peer, address, key }, Atomic { datatype, op, shift, .. }) = (place, atomic);
        let (Route { endpoint: ep, address: to }, start) = (self.route(peer), self.local(span));
        // SAFETY: the span is not read after the call.
        let code = unsafe {
            call!(ep, atomic => inject(ep, start, span.len >> shift, to, address, key, datatype, op))
        };
        self.injected("fi_inject_atomic", code)
    }

    /// `flags` has the completion level of an update. The others end with the fetched value.
    #[inline]
    pub fn try_atomic(
        &mut self,
        place: Place,
        spans: &Operation,
        atomic: Atomic,
        flags: u64,
    ) -> Result<bool> {
        let (Place { peer, address, key }, Atomic { kind, datatype, op, shift }) = (place, atomic);
        let (Route { endpoint: ep, address: to }, mut desc) =
            (self.route(peer), self.descriptor(spans.local));
        let (len, count) = (spans.local.len, spans.local.len >> shift);
        let [start, compare, fetched] = [spans.local, spans.compare, spans.fetched]
            .map(|span| self.local(Span { len, ..span }));
        // Whether one that fetches counts as a read or as a write is left open.
        let shown = sys::FI_ATOMIC | if kind == AtomicKind::Update { sys::FI_WRITE } else { 0 };
        // SAFETY: see above. The provider copies the description.
        self.transmit("posting an atomic", shown, |_, _, context| unsafe {
            match kind {
                AtomicKind::Update => {
                    let local = sys::fi_ioc { addr: start, count };
                    let remote = sys::fi_rma_ioc { addr: address, count, key };
                    let message = sys::fi_msg_atomic {
                        msg_iov: &local,
                        desc: &mut desc,
                        iov_count: 1,
                        addr: to,
                        rma_iov: &remote,
                        rma_iov_count: 1,
                        datatype,
                        op,
                        context,
                        data: 0,
                    };
                    call!(ep, atomic => writemsg(ep, &message, flags | u64::from(sys::FI_COMPLETION)))
                }
                AtomicKind::Fetch => call!(ep, atomic => readwrite(
                    ep, start, count, desc, fetched, desc, to, address, key, datatype, op, context
                )),
                AtomicKind::Compare => call!(ep, atomic => compwrite(
                    ep, start, count, desc, compare, desc, fetched, desc, to, address, key,
                    datatype, op, context
                )),
            }
        })
    }
}
