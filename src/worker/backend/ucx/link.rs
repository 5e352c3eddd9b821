//! Two-sided messages: tagged, or with the data as active messages.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use anyhow::Result;

use super::active::ActiveMessages;
use super::memory::check_support;
use super::sys::*;
use super::window::Window;
use super::worker::{Act, Worker};
use crate::model::case::Case;
use crate::model::protocol::Setup;
use crate::worker::arena::{Arena, Span};
use crate::worker::backend::capabilities::{Capabilities, Exposure, Remote};
use crate::worker::backend::{Member, Messaging, Tag, Wiring};
use crate::worker::memory::cuda::Block;

const RECV: &str = "ucp_tag_recv_nbx";

/// A receive names no endpoint, so the source is in the tag.
#[inline]
fn wire_tag(source: Member, tag: Tag) -> ucp_tag_t {
    u64::from(source) << 2 | tag as u64
}

/// The parameters of a call on contiguous bytes, with no callback.
pub fn with_flags(op_attr_mask: ucp_op_attr_t) -> ucp_request_param_t {
    ucp_request_param_t { op_attr_mask, ..Default::default() }
}

/// A tagged receive under way.
struct Receive {
    request: *mut c_void,
    from: Member,
    /// Its place in `lengths`.
    nth: usize,
}

pub struct Link {
    /// Before the memory and the handler's state, so that it is destroyed first.
    pub(super) worker: Worker,
    pub(super) arena: Arena,
    pub(super) me: Member,
    /// With `tagged = false`, data goes through this.
    active: Option<ActiveMessages>,
    receives: Vec<Receive>,
    /// The receives since the last `wait_all`.
    posted: usize,
    lengths: Vec<usize>,
    lone_send: ucp_request_param_t,
    /// Tells UCX to choose its protocol for rate, as ucx_perftest does in a stream.
    streamed_send: ucp_request_param_t,
    /// UCX 1.13 tells the length of a message that was waiting only through a request.
    any_receive: ucp_request_param_t,
}

impl Link {
    pub(super) fn new(worker: Worker, setup: &Setup, wiring: &Wiring) -> Result<Link> {
        let active = (setup.fabric.tagged == Some(false))
            .then(|| ActiveMessages::new(&worker, wiring))
            .transpose()?;
        Ok(Link {
            worker,
            arena: Arena::new(1)?,
            me: wiring.me,
            active,
            receives: Vec::new(),
            posted: 0,
            lengths: vec![0],
            lone_send: with_flags(0),
            streamed_send: with_flags(UCP_OP_ATTR_FLAG_MULTI_SEND),
            any_receive: with_flags(UCP_OP_ATTR_FLAG_NO_IMM_CMPL),
        })
    }

    fn assert_idle(&self) {
        assert!(self.posted == 0 && self.worker.is_idle(), "the memory is in use");
    }

    #[inline(always)]
    fn start_send(&mut self, to: Member, tag: Tag, data: Span, is_lone: bool) -> Result<()> {
        let params = if is_lone { &self.lone_send } else { &self.streamed_send };
        let (worker, address) = (&mut self.worker, self.arena.address(data));
        if let Some(active) = self.active.as_mut().filter(|_| tag == Tag::Data) {
            // SAFETY: the arena stays in place until `wait_all`.
            return unsafe { active.post_send(worker, to, address, data.len, params) };
        }
        let (endpoint, tag) = (worker.endpoint(to)?, wire_tag(self.me, tag));
        // SAFETY: the arena stays in place, and is lent to nobody, until the request has ended.
        unsafe {
            let answer =
                worker.library.ucp_tag_send_nbx(endpoint, address.cast(), data.len, tag, params);
            worker.track(Act("ucp_tag_send_nbx", to), answer)
        }
    }

    #[inline(always)]
    fn start_recv(&mut self, from: Member, tag: Tag, into: Span, nth: usize) -> Result<Receive> {
        let (worker, address) = (&self.worker, self.arena.address(into).cast());
        let (tag, params) = (wire_tag(from, tag), &self.any_receive);
        // SAFETY: as for a send.
        let answer = unsafe {
            worker.library.ucp_tag_recv_nbx(worker.handle, address, into.len, tag, !0, params)
        };
        let request = worker.request_in(Act(RECV, from), answer)?;
        Ok(Receive { request: request.expect("a request was asked for"), from, nth })
    }
}

/// Gives the length that arrived.
///
/// # Safety
/// The receive is the worker's, and is finished only once.
#[inline(always)]
unsafe fn finish_recv(worker: &Worker, &Receive { request, from, .. }: &Receive) -> Result<usize> {
    let mut info = ucp_tag_recv_info::default();
    // SAFETY: the caller's promise.
    unsafe {
        let status = || worker.library.ucp_tag_recv_request_test(request, &mut info);
        worker.finish(Act(RECV, from), request, status)?;
    }
    Ok(info.length)
}

impl Capabilities for Link {
    fn reserve_unpinned(&mut self, bytes: usize) -> Result<()> {
        self.assert_idle();
        self.arena.renew(bytes)
    }

    fn attach(&mut self, block: Option<Arc<Block>>) -> Result<()> {
        self.assert_idle();
        block.iter().try_for_each(|block| check_support(&self.worker, block))?;
        self.arena.attach(block);
        Ok(())
    }

    fn expose(&mut self, case: &Case, exposure: Exposure) -> Result<Box<dyn Remote<Self>>> {
        Ok(Box::new(Window::new(self, case, exposure)?))
    }
}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.assert_idle();
        self.arena.resize(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.assert_idle();
        self.arena.bytes()
    }

    #[inline(always)]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        self.start_send(to, tag, data, true)?;
        self.worker.complete_all()
    }

    #[inline(always)]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        if self.active.is_some() {
            self.post_recv(from, tag, into)?;
            return self.wait_all();
        }
        let receive = self.start_recv(from, tag, into, 0)?;
        // SAFETY: it was started just now, and is kept nowhere.
        self.lengths[0] = unsafe { finish_recv(&self.worker, &receive) }?;
        Ok(())
    }

    #[inline(always)]
    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        self.start_send(to, tag, data, false)?;
        // Sends that UCX has queued leave only during progress. The receiver would idle until then.
        if !self.worker.is_idle() {
            self.worker.progress();
        }
        Ok(())
    }

    #[inline(always)]
    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        let nth = self.posted;
        self.posted += 1;
        if let Some(active) = self.active.as_mut().filter(|_| tag == Tag::Data) {
            // SAFETY: the arena stays in place until `wait_all`.
            unsafe { active.post_recv(from, self.arena.address(into), into.len, nth) };
        } else {
            let receive = self.start_recv(from, tag, into, nth)?;
            self.receives.push(receive);
        }
        Ok(())
    }

    #[inline]
    fn wait_all(&mut self) -> Result<()> {
        if self.lengths.len() < self.posted {
            self.lengths.resize(self.posted, 0);
        }
        // First, since only this fetches a large active message, and its sender waits for that.
        if let Some(active) = &mut self.active {
            active.receive_all(&mut self.worker, &mut self.lengths)?;
        }
        for receive in self.receives.drain(..) {
            // SAFETY: it has just left the list.
            self.lengths[receive.nth] = unsafe { finish_recv(&self.worker, &receive) }?;
        }
        self.worker.complete_all()?;
        self.posted = 0;
        Ok(())
    }

    #[inline]
    fn received_len(&self, nth: usize) -> usize {
        self.lengths[nth]
    }
}
