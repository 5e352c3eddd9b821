//! A UCP worker: its endpoints, the requests under way, and the wait for them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;
use std::{ptr, slice};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use super::context::{Context, unusable};
use super::library::{Library, printed};
use super::sys::*;
use crate::model::fabric_options::Wait;
use crate::model::protocol::Setup;
use crate::worker::backend::{Member, Wiring};

/// A blocking wait looks up this often, in case a transport has missed a wake-up.
const LONGEST_SLEEP_MS: u8 = 100;

/// What a wait does after a turn in which nothing happened.
#[derive(Clone, Copy)]
enum Rest {
    Never,
    Yield,
    SleepOn(RawFd),
}

/// A call and its other end, for the error.
#[derive(Clone, Copy)]
pub struct Act(pub &'static str, pub Member);

/// Where UCX reports an endpoint that has failed.
type Failure = Cell<Option<(ucp_ep_h, ucs_status_t)>>;

pub struct Worker {
    pub library: &'static Library,
    pub handle: ucp_worker_h,
    pub context: Context,
    addresses: Vec<Vec<u8>>,
    /// By member, and null until its first use.
    endpoints: Vec<ucp_ep_h>,
    /// All requests but the tagged receives.
    requests: Vec<(*mut c_void, Act)>,
    failure: Rc<Failure>,
    peer_errors: bool,
    rest: Rest,
    threads: u32,
}

unsafe extern "C" fn on_failure(failure: *mut c_void, endpoint: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: it is the worker's cell, which outlives every endpoint.
    unsafe { &*failure.cast::<Failure>() }.set(Some((endpoint, status)));
}

impl Worker {
    /// Returns once every member has one.
    pub fn new(context: Context, setup: &Setup, wiring: &Wiring) -> Result<Worker> {
        let (library, mut handle) = (context.library, ptr::null_mut());
        let params = ucp_worker_params_t {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCS_THREAD_MODE_SINGLE,
            ..Default::default()
        };
        // SAFETY: the context is open. The raw pointers keep the worker on this thread.
        let status = unsafe { library.ucp_worker_create(context.handle, &params, &mut handle) };
        library.check("ucp_worker_create", status)?;
        let mut worker = Worker {
            library,
            handle,
            context,
            addresses: Vec::new(),
            endpoints: vec![ptr::null_mut(); wiring.members as usize],
            requests: Vec::new(),
            failure: Rc::default(),
            peer_errors: setup.fabric.peer_errors == Some(true),
            rest: if wiring.yielding { Rest::Yield } else { Rest::Never },
            threads: setup.threads,
        };
        if setup.fabric.wait == Some(Wait::Block) {
            let mut events = -1;
            // SAFETY: the worker is open.
            let status = unsafe { library.ucp_worker_get_efd(handle, &mut events) };
            library.check("ucp_worker_get_efd", status)?;
            worker.rest = Rest::SleepOn(events);
        }
        worker.addresses = (wiring.exchange)(worker.address()?)?;
        Ok(worker)
    }

    fn address(&self) -> Result<Vec<u8>> {
        let (mut address, mut len) = (ptr::null_mut(), 0);
        // SAFETY: on success the address is `len` bytes, until it is released.
        unsafe {
            let status = self.library.ucp_worker_get_address(self.handle, &mut address, &mut len);
            self.library.check("ucp_worker_get_address", status)?;
            let bytes = slice::from_raw_parts(address.cast(), len).to_vec();
            self.library.ucp_worker_release_address(self.handle, address);
            Ok(bytes)
        }
    }

    #[inline]
    pub fn endpoint(&mut self, peer: Member) -> Result<ucp_ep_h> {
        let endpoint = self.endpoints[peer as usize];
        if endpoint.is_null() { self.connect(peer) } else { Ok(endpoint) }
    }

    #[cold]
    fn connect(&mut self, peer: Member) -> Result<ucp_ep_h> {
        let handling = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        let fields =
            UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | if self.peer_errors { handling } else { 0 };
        let failure = Rc::as_ptr(&self.failure).cast_mut().cast();
        let params = ucp_ep_params_t {
            field_mask: fields.into(),
            address: self.addresses[peer as usize].as_ptr().cast(),
            err_mode: UCP_ERR_HANDLING_MODE_PEER,
            err_handler: ucp_err_handler { cb: Some(on_failure), arg: failure },
            ..Default::default()
        };
        let mut endpoint = ptr::null_mut();
        // SAFETY: the address is what a worker of this launch gave.
        let status = unsafe { self.library.ucp_ep_create(self.handle, &params, &mut endpoint) };
        if status == UCS_ERR_UNREACHABLE {
            let lack = format!("no transport to rank {}", peer / self.threads);
            return Err(unusable(self.library, &lack, self.library.error("ucp_ep_create", status)));
        }
        self.check(Act("ucp_ep_create", peer), status)?;
        self.endpoints[peer as usize] = endpoint;
        Ok(endpoint)
    }

    pub fn describe_endpoint(&mut self, peer: Member) -> Result<String> {
        let endpoint = self.endpoint(peer)?;
        // SAFETY: the endpoint and the stream are open.
        printed(|stream| unsafe { self.library.ucp_ep_print_info(endpoint, stream) })
    }

    #[inline]
    pub fn check(&self, act: Act, status: ucs_status_t) -> Result<()> {
        if status == UCS_OK { Ok(()) } else { Err(self.error(act, status)) }
    }

    #[cold]
    fn error(&self, Act(call, peer): Act, status: ucs_status_t) -> anyhow::Error {
        self.library.error(&format!("{call} with rank {}", peer / self.threads), status)
    }

    /// An `_nbx` call answers with null when it is done, with a status, or with a request.
    #[inline(always)]
    pub fn request_in(&self, act: Act, answer: ucs_status_ptr_t) -> Result<Option<*mut c_void>> {
        match answer as isize {
            0 => Ok(None),
            status if (UCS_ERR_LAST.into()..0).contains(&status) => {
                Err(self.error(act, status as ucs_status_t))
            }
            _ => Ok(Some(answer)),
        }
    }

    /// Keeps the request, if there is one, for `complete_all`.
    ///
    /// # Safety
    /// `answer` is fresh from an `_nbx` call on this worker.
    #[inline(always)]
    pub unsafe fn track(&mut self, act: Act, answer: ucs_status_ptr_t) -> Result<()> {
        if let Some(request) = self.request_in(act, answer)? {
            self.requests.push((request, act));
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    #[inline(always)]
    pub fn complete_all(&mut self) -> Result<()> {
        for &(request, act) in &self.requests {
            // SAFETY: a tracked request is freed only by `finish`.
            unsafe {
                self.finish(act, request, || self.library.ucp_request_check_status(request))
            }?;
        }
        self.requests.clear();
        Ok(())
    }

    /// Drives UCX until `status` tells how the request has ended, and frees it.
    ///
    /// # Safety
    /// The request is this worker's, and is not used again.
    #[inline(always)]
    pub unsafe fn finish(
        &self,
        act: Act,
        request: *mut c_void,
        mut status: impl FnMut() -> ucs_status_t,
    ) -> Result<()> {
        let ended = self.wait_for(|| Some(status()).filter(|status| *status != UCS_INPROGRESS))?;
        self.check(act, ended)?;
        // SAFETY: the caller's promise.
        unsafe { self.library.ucp_request_free(request) };
        Ok(())
    }

    #[inline(always)]
    pub fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<T>) -> Result<T> {
        let may_rest = self.peer_errors || !matches!(self.rest, Rest::Never);
        let mut was_idle = false;
        loop {
            // A turn that counts no event may still have completed a request.
            if let Some(outcome) = outcome() {
                return Ok(outcome);
            }
            if was_idle && may_rest {
                self.rest()?;
            }
            was_idle = !self.progress();
        }
    }

    /// Whether anything happened.
    #[inline(always)]
    pub fn progress(&self) -> bool {
        // SAFETY: the worker is open, and what is posted is still in place.
        unsafe { self.library.ucp_worker_progress(self.handle) != 0 }
    }

    #[inline(never)]
    fn rest(&self) -> Result<()> {
        // A receive belongs to no endpoint, and so would never hear of it.
        if let Some((failed, status)) = self.failure.get() {
            let peer = self.endpoints.iter().position(|endpoint| *endpoint == failed);
            let peer = peer.expect("only our endpoints have the handler");
            return Err(self.error(Act("the connection", peer as Member), status));
        }
        match self.rest {
            Rest::Never => {}
            Rest::Yield => std::thread::yield_now(),
            Rest::SleepOn(events) => self.sleep(events)?,
        }
        Ok(())
    }

    fn sleep(&self, events: RawFd) -> Result<()> {
        // SAFETY: the worker is open, and with it its descriptor.
        let (status, events) =
            unsafe { (self.library.ucp_worker_arm(self.handle), BorrowedFd::borrow_raw(events)) };
        if status == UCS_ERR_BUSY {
            // It waits for something that gives no event, which may be a peer on this very core.
            std::thread::yield_now();
            return Ok(());
        }
        self.library.check("ucp_worker_arm", status)?;
        match poll(&mut [PollFd::new(events, PollFlags::POLLIN)], LONGEST_SLEEP_MS) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: nothing uses the worker or its endpoints after this. Closing them one by one
        // would wait for peers that may have left.
        unsafe { self.library.ucp_worker_destroy(self.handle) }
    }
}
