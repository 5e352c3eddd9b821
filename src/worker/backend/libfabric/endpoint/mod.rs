//! A member's endpoint, with the memory and the contexts that its operations use.
//!
//! Each `try_` call returns false if the provider has no room until it is polled.
#![allow(unsafe_code)]

mod collectives;
mod memory;
mod messages;
mod one_sided;
mod peers;

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use self::collectives::CollectiveCall;
use self::memory::Block;
pub use self::memory::Door;
pub use self::messages::Envelope;
pub use self::one_sided::{Atomic, Place};
use super::audit::{ARRIVAL, Audit, Expected};
use super::completions::{CompletionQueue, TRY_AGAIN};
use super::counters::Counters;
use super::domain::Domain;
use super::events::EventQueue;
use super::in_flight::InFlight;
use super::info::{Info, Terms};
use super::object::Object;
use super::sys::{self, fi_addr_t, fid_av, fid_av_set, fid_ep, fid_mc, fid_pep};
use crate::model::fabric_options::{CqFormat, EndpointType, FabricOptions, Needs, Wait};
use crate::model::fault::Damage;

/// A counter may lag behind the queue, and behind an injected message, by this much.
const COUNTER_LAG: Duration = Duration::from_millis(500);

/// How to reach one member.
#[derive(Clone, Copy)]
struct Route {
    endpoint: *mut fid_ep,
    address: fi_addr_t,
}

/// Fields drop in the order written, which is the order that libfabric needs.
pub struct Endpoint {
    group: Option<Object<fid_mc>>,
    /// One, or with `msg` endpoints one for each connection.
    endpoints: Vec<Object<fid_ep>>,
    listener: Option<Object<fid_pep>>,
    own: Block,
    /// The region of the GPU block in `own`'s arena.
    attached: Option<Block>,
    exposed: Option<Block>,
    everyone: Option<Object<fid_av_set>>,
    addresses: Option<Object<fid_av>>,
    counters: Option<Counters>,
    queue: CompletionQueue,
    events: Option<EventQueue>,
    domain: Domain,
    in_flight: ManuallyDrop<InFlight>,
    /// By member.
    routes: Vec<Route>,
    terms: Terms,
    /// Anything shorter may be injected.
    inject_below: usize,
    inject_from_host_below: usize,
    /// Where an injected message is joined to its prefix.
    staging: Vec<u8>,
    /// An injected operation may be waiting in the provider for its next turn to run.
    owes_progress: bool,
    blocks: bool,
    pub audit: Audit,
    /// On the target of writedata, how many have arrived that no window has claimed yet.
    pub arrivals: Option<usize>,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any one thread at a time use a domain and its objects. The
// endpoint owns them all, and is not `Sync`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// Opens it, not yet enabled.
    pub fn open(offer: Info, options: &FabricOptions, members: usize) -> Result<Endpoint> {
        let terms = offer.terms();
        let (format, blocks) =
            (options.cq_format.unwrap_or(CqFormat::Tagged), options.wait == Some(Wait::Block));
        let is_connected = terms.endpoint == Some(EndpointType::Msg);
        let has_events = is_connected || offer.query.needs == Needs::Collectives;
        let domain = Domain::open(offer)?;
        let depth = terms.recv_depth + terms.send_depth;
        let counts = options.counters == Some(true);
        let inject_below = match options.inject_size {
            Some(0) => 0,
            Some(size) => terms.inject_size.min(size as usize) + 1,
            None => terms.inject_size + 1,
        };
        let mut endpoint = Endpoint {
            group: None,
            endpoints: Vec::new(),
            listener: None,
            own: Block::unregistered(1)?,
            attached: None,
            exposed: None,
            everyone: None,
            addresses: (!is_connected).then(|| domain.address_vector(members)).transpose()?,
            counters: counts.then(|| Counters::open(&domain, blocks)).transpose()?,
            queue: CompletionQueue::open(&domain, depth, format, blocks && !counts)?,
            events: has_events.then(|| EventQueue::open(&domain, 2 * members + 8)).transpose()?,
            audit: Audit::new(format, domain.library().is_version_1()),
            domain,
            in_flight: ManuallyDrop::new(InFlight::new(terms.recv_depth, terms.send_depth)),
            routes: Vec::new(),
            inject_below,
            inject_from_host_below: inject_below,
            staging: vec![0; if terms.prefix > 0 { terms.prefix + terms.inject_size } else { 0 }],
            terms,
            owes_progress: false,
            blocks,
            arrivals: None,
        };
        endpoint.open_own(is_connected)?;
        Ok(endpoint)
    }

    #[inline]
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    #[inline]
    pub fn can_inject(&self, len: usize) -> bool {
        len < self.inject_below
    }

    pub fn has_counters(&self) -> bool {
        self.counters.is_some()
    }

    #[inline]
    pub fn reports_lengths(&self) -> bool {
        self.queue.format != CqFormat::Context
    }

    /// Drives the provider, and tells whether anything completed. With `wait = block`, it sleeps
    /// for up to `patience_ms` first.
    #[inline]
    pub fn poll(&mut self, patience_ms: c_int) -> Result<bool> {
        let mut timeout_ms = if self.blocks { patience_ms } else { 0 };
        // No counter moves for a write that arrives.
        if let Some(counters) = &mut self.counters
            && let sleep_ms = std::mem::take(&mut timeout_ms)
            && self.arrivals.is_none()
            && !counters.have_moved()
        {
            self.owes_progress = false;
            if sleep_ms == 0 {
                return Ok(false);
            }
            counters.wait(self.in_flight.sends > 0, sleep_ms);
        }
        let entries = self.queue.read(timeout_ms)?;
        for entry in entries {
            let is_posted = !entry.op_context.is_null()
                || self.arrivals.is_none()
                || entry.flags & u64::from(sys::FI_SEND | sys::FI_RECV) != 0;
            let expected = match is_posted {
                true => self.in_flight.complete(entry.op_context, entry.len)?,
                false => &Expected { flags: ARRIVAL, room: 0, tag: 0, data: 0 },
            };
            match (&mut self.arrivals, &mut self.counters) {
                (Some(arrivals), _) if expected.flags == ARRIVAL => *arrivals += 1,
                (_, Some(counters)) if expected.flags & sys::FI_RECV != 0 => {
                    counters.received.known += 1
                }
                (_, Some(counters)) => counters.sent.known += 1,
                _ => {}
            }
            if self.audit.is_on {
                self.audit.check(entry, expected);
            }
        }
        // A read that returns entries may not have run the provider. An empty one has.
        self.owes_progress &= !entries.is_empty();
        Ok(!entries.is_empty())
    }

    #[inline]
    pub fn is_sending(&self) -> bool {
        self.in_flight.sends > 0
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.in_flight.sends + self.in_flight.recvs == 0
    }

    #[inline]
    pub fn owes_progress(&self) -> bool {
        self.owes_progress
    }

    /// The batch's first wrong completion.
    pub fn end_audit(&mut self) -> Option<(u64, Damage)> {
        let start = Instant::now();
        while self.audit.is_on
            && let Some(damage) = self.counters.as_ref().and_then(Counters::mismatch)
        {
            if start.elapsed() > COUNTER_LAG || self.poll(0).is_err() {
                self.audit.report(damage);
                break;
            }
        }
        self.audit.end()
    }

    /// Posts to the send queue. `post` gets the slot and its context, and the completion must
    /// show `flags`.
    #[inline(always)]
    fn transmit(
        &mut self,
        call: &str,
        flags: u32,
        post: impl FnOnce(&mut Self, usize, *mut c_void) -> isize,
    ) -> Result<bool> {
        let Some(slot) = self.in_flight.send_slot() else { return Ok(false) };
        let code = post(self, slot, self.in_flight.context(slot));
        if code == 0 {
            self.in_flight.send_posted(flags);
        }
        self.accepted(call, code)
    }

    #[inline]
    fn injected(&mut self, call: &str, code: isize) -> Result<bool> {
        if code == 0 {
            self.owes_progress = true;
            self.counters.iter_mut().for_each(|counters| counters.sent.known += 1);
        }
        self.accepted(call, code)
    }

    #[inline]
    fn accepted(&self, call: &str, code: isize) -> Result<bool> {
        match code {
            0 => Ok(true),
            TRY_AGAIN => Ok(false),
            _ => Err(self.domain.library().error(call, code)),
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.group = None;
        let others = self.exposed.iter_mut().chain(&mut self.attached);
        let mut blocks: Vec<_> = others.chain([&mut self.own]).collect();
        // cxi does not close an endpoint while a region is bound to it. Any other region closes
        // after the endpoint, whose unfinished operations may still use it.
        if self.terms.binds_regions {
            blocks.iter_mut().for_each(|block| block.deregister());
        }
        if self.endpoints.iter_mut().all(Object::close) {
            // SAFETY: the provider no longer has the contexts, and they are not used again.
            unsafe { ManuallyDrop::drop(&mut self.in_flight) }
        } else {
            // The fabric may still write.
            blocks.into_iter().for_each(Block::leak);
        }
    }
}
