//! An endpoint, with the memory and the contexts that its operations use. No call here waits.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use anyhow::{Result, anyhow, ensure};

use super::completions::{CompletionQueue, TRY_AGAIN};
use super::domain::Domain;
use super::in_flight::InFlight;
use super::info::{Info, Terms};
use super::object::{Object, call};
use super::sys::{self, fi_addr_t, fid_av, fid_ep, fid_mr};
use crate::worker::arena::{Arena, Span};

const ANY_SOURCE: fi_addr_t = !0;
const LONGEST_NAME: usize = 512;
const SMALLEST_ARENA: usize = 4096;
const SEND_AND_RECV: u64 = (sys::FI_SEND | sys::FI_RECV) as u64;

/// Each `try_` call returns false if the provider has no room until it is polled.
///
/// Fields drop in the order written, which is the order that libfabric needs.
pub struct Endpoint {
    endpoint: Object<fid_ep>,
    region: Option<Object<fid_mr>>,
    addresses: Object<fid_av>,
    queue: CompletionQueue,
    domain: Domain,
    arena: ManuallyDrop<Arena>,
    in_flight: ManuallyDrop<InFlight>,
    descriptor: *mut c_void,
    terms: Terms,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any one thread at a time use a domain and its objects. The
// endpoint owns them all, and is not `Sync`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// Opens it, not yet enabled.
    pub fn open(offer: Info, members: usize) -> Result<Endpoint> {
        let terms = offer.terms();
        let arena = Arena::new(SMALLEST_ARENA)?;
        let domain = Domain::open(offer)?;
        let queue = CompletionQueue::open(&domain, terms.recv_depth + terms.send_depth)?;
        let addresses = domain.address_vector(members)?;
        let endpoint = domain.endpoint()?;
        endpoint.bind("fi_ep_bind", &addresses, 0)?;
        endpoint.bind("fi_ep_bind", &queue.object, SEND_AND_RECV)?;
        Ok(Endpoint {
            endpoint,
            region: None,
            addresses,
            queue,
            domain,
            arena: ManuallyDrop::new(arena),
            in_flight: ManuallyDrop::new(InFlight::new(terms.recv_depth, terms.send_depth)),
            descriptor: null_mut(),
            terms,
        })
    }

    pub fn enable(&mut self) -> Result<()> {
        self.endpoint.enable("fi_enable")?;
        self.replace_arena(SMALLEST_ARENA)
    }

    #[inline]
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        let (endpoint, mut name, mut len) =
            (self.endpoint.as_ptr(), vec![0; LONGEST_NAME], LONGEST_NAME);
        // SAFETY: the endpoint is open, and `name` has `len` bytes.
        let code = unsafe {
            call!(endpoint, cm => getname(endpoint.cast(), name.as_mut_ptr().cast(), &mut len))
        };
        self.domain.library().check("fi_getname", code)?;
        name.truncate(len);
        Ok(name)
    }

    pub fn insert_peer(&mut self, mut name: Vec<u8>) -> Result<fi_addr_t> {
        // The call takes no length, so a name in another format must not end early.
        name.resize(LONGEST_NAME + 1, 0);
        let (table, mut address) = (self.addresses.as_ptr(), ANY_SOURCE);
        // SAFETY: the table is open, and `name` is longer than any that `fi_getname` gave.
        let inserted = unsafe {
            call!(table, ops => insert(table, name.as_ptr().cast(), 1, &mut address, 0, null_mut()))
        };
        self.domain.library().check("fi_av_insert", inserted)?;
        ensure!(inserted == 1, "fi_av_insert: the provider refused the address");
        Ok(address)
    }

    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.memory().len() {
            // Two large arenas might not fit at once, in memory or under the limit on pinned pages.
            self.replace_arena(SMALLEST_ARENA)?;
            self.replace_arena(bytes)?;
        }
        Ok(())
    }

    fn replace_arena(&mut self, bytes: usize) -> Result<()> {
        let mut arena = Arena::new(bytes)?;
        if self.terms.registers_buffers {
            // SAFETY: a region drops before its arena: here on an error, below, and in `drop`.
            let region = unsafe { self.domain.register(&mut arena, SEND_AND_RECV) }?;
            if self.terms.binds_regions {
                region.bind("fi_mr_bind", &self.endpoint, 0)?;
                region.enable("fi_mr_enable")?;
            }
            // SAFETY: the region is open.
            self.descriptor = unsafe { (*region.as_ptr()).mem_desc };
            self.region = Some(region);
        }
        *self.arena = arena;
        Ok(())
    }

    pub fn memory(&mut self) -> &mut [u8] {
        assert!(self.is_idle(), "the memory is in use by posted operations");
        self.arena.bytes()
    }

    /// The provider copies the data at once, and reports no completion.
    #[inline]
    pub fn try_inject(&mut self, to: fi_addr_t, tag: u64, data: Span) -> Result<bool> {
        let (endpoint, start) = (self.endpoint.as_ptr(), self.arena.address(data).cast());
        // SAFETY: the span is inside the arena, and is not read after the call.
        let code = unsafe { call!(endpoint, tagged => inject(endpoint, start, data.len, to, tag)) };
        self.accepted("fi_tinject", code)
    }

    #[inline]
    pub fn try_send(&mut self, to: fi_addr_t, tag: u64, data: Span) -> Result<bool> {
        if data.len > self.terms.max_message {
            return Err(self.too_long(data.len));
        }
        let Some(context) = self.in_flight.send_context() else { return Ok(false) };
        let (endpoint, start) = (self.endpoint.as_ptr(), self.arena.address(data).cast());
        let (len, desc) = (data.len, self.descriptor);
        // SAFETY: the span is inside the arena. It and the context stay in place and out of
        // reach until `poll` reads the completion or `drop` closes the endpoint.
        let code = unsafe {
            call!(endpoint, tagged => send(endpoint, start, len, desc, to, tag, context))
        };
        if code == 0 {
            self.in_flight.send_posted();
        }
        self.accepted("fi_tsend", code)
    }

    #[inline]
    pub fn try_recv(&mut self, tag: u64, into: Span) -> Result<bool> {
        let Some(context) = self.in_flight.recv_context() else { return Err(self.too_many()) };
        let (endpoint, start) = (self.endpoint.as_ptr(), self.arena.address(into).cast());
        let (len, desc) = (into.len.min(self.terms.max_message), self.descriptor);
        // SAFETY: as in `try_send`.
        let code = unsafe {
            call!(endpoint, tagged => recv(endpoint, start, len, desc, ANY_SOURCE, tag, 0, context))
        };
        if code == 0 {
            self.in_flight.recv_posted();
        }
        self.accepted("fi_trecv", code)
    }

    /// Drives the provider, and tells whether anything completed.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        let entries = self.queue.read()?;
        for entry in entries {
            self.in_flight.complete(entry.op_context, entry.len)?;
        }
        Ok(!entries.is_empty())
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    #[inline]
    pub fn close_window(&mut self) {
        self.in_flight.close_window();
    }

    #[inline]
    pub fn received_len(&self, nth: usize) -> usize {
        self.in_flight.received_len(nth)
    }

    #[inline]
    fn accepted(&self, call: &str, code: isize) -> Result<bool> {
        match code {
            0 => Ok(true),
            TRY_AGAIN => Ok(false),
            _ => Err(self.domain.library().error(call, code)),
        }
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

impl Drop for Endpoint {
    fn drop(&mut self) {
        // cxi does not close an endpoint while a region is bound to it. Any other region closes
        // after the endpoint, whose unfinished operations may still use it.
        if self.terms.binds_regions
            && let Some(region) = &mut self.region
        {
            region.close();
        }
        // If it stays open the fabric may still write, so the memory is leaked.
        if self.endpoint.close() {
            self.region = None;
            // SAFETY: nothing refers to either any more, and they are not used again.
            unsafe {
                ManuallyDrop::drop(&mut self.arena);
                ManuallyDrop::drop(&mut self.in_flight);
            }
        }
    }
}
