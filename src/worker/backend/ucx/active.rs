//! Data as active messages. UCX neither matches nor orders them, so a header numbers each one.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use anyhow::Result;

use super::link::with_flags;
use super::sys::*;
use super::worker::{Act, Worker};
use crate::worker::backend::{Member, Wiring};

const HANDLER_ID: u32 = 1;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Header {
    source: Member,
    /// Counts the messages from the source to this member, and wraps.
    number: u32,
}

/// A message that UCX holds for us.
struct Arrival {
    header: Header,
    /// Its bytes, or for a rendezvous the means to fetch them.
    data: *mut c_void,
    len: usize,
    is_rendezvous: bool,
}

struct Receive {
    number: u32,
    address: *mut u8,
    capacity: usize,
    nth: usize,
}

#[derive(Default)]
struct Peer {
    sent: u32,
    posted: u32,
    receives: VecDeque<Receive>,
}

type Arrivals = RefCell<Vec<Arrival>>;

pub struct ActiveMessages {
    me: Member,
    peers: Vec<Peer>,
    /// The receives that have no message yet.
    unmatched: usize,
    arrivals: Rc<Arrivals>,
    /// One for each send under way. UCX reads a header in place, so none may move.
    #[allow(clippy::vec_box)]
    headers: Vec<Box<Header>>,
    headers_in_use: usize,
}

unsafe extern "C" fn on_arrival(
    arrivals: *mut c_void,
    header: *const c_void,
    header_len: usize,
    data: *mut c_void,
    len: usize,
    param: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    assert_eq!(header_len, size_of::<Header>(), "an active message has lost its header");
    // SAFETY: `arrivals` outlives the worker, and UCX lends the rest for this call.
    unsafe {
        let is_rendezvous = (*param).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
        let arrival =
            Arrival { header: ptr::read_unaligned(header.cast()), data, len, is_rendezvous };
        (*arrivals.cast::<Arrivals>()).borrow_mut().push(arrival);
    }
    UCS_INPROGRESS
}

impl ActiveMessages {
    /// It must outlive the worker.
    pub fn new(worker: &Worker, wiring: &Wiring) -> Result<ActiveMessages> {
        let arrivals = Rc::<Arrivals>::default();
        let fields = UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        let handler = ucp_am_handler_param_t {
            field_mask: fields.into(),
            id: HANDLER_ID,
            flags: UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
            cb: Some(on_arrival),
            arg: Rc::as_ptr(&arrivals).cast_mut().cast(),
        };
        // SAFETY: the worker is open, and calls the handler only from its own thread.
        let status =
            unsafe { worker.library.ucp_worker_set_am_recv_handler(worker.handle, &handler) };
        worker.library.check("ucp_worker_set_am_recv_handler", status)?;
        Ok(ActiveMessages {
            me: wiring.me,
            peers: (0..wiring.members).map(|_| Peer::default()).collect(),
            unmatched: 0,
            arrivals,
            headers: Vec::new(),
            headers_in_use: 0,
        })
    }

    /// # Safety
    /// The bytes stay in place until the worker has completed its requests.
    pub unsafe fn post_send(
        &mut self,
        worker: &mut Worker,
        to: Member,
        address: *const u8,
        len: usize,
        params: &ucp_request_param_t,
    ) -> Result<()> {
        if worker.is_idle() {
            self.headers_in_use = 0;
        }
        if self.headers_in_use == self.headers.len() {
            self.headers.push(Box::default());
        }
        let (header, peer) =
            (&mut *self.headers[self.headers_in_use], &mut self.peers[to as usize]);
        *header = Header { source: self.me, number: peer.sent };
        peer.sent = peer.sent.wrapping_add(1);
        self.headers_in_use += 1;
        let (endpoint, header) = (worker.endpoint(to)?, ptr::from_ref(header).cast());
        // SAFETY: the header is not reused before the worker is idle. The rest is the caller's promise.
        unsafe {
            let (library, header_len) = (worker.library, size_of::<Header>());
            let answer = library.ucp_am_send_nbx(
                endpoint,
                HANDLER_ID,
                header,
                header_len,
                address.cast(),
                len,
                params,
            );
            worker.track(Act("ucp_am_send_nbx", to), answer)
        }
    }

    /// # Safety
    /// The bytes stay in place until `receive_all` has returned and the worker has completed its requests.
    pub unsafe fn post_recv(
        &mut self,
        from: Member,
        address: *mut u8,
        capacity: usize,
        nth: usize,
    ) {
        let peer = &mut self.peers[from as usize];
        peer.receives.push_back(Receive { number: peer.posted, address, capacity, nth });
        peer.posted = peer.posted.wrapping_add(1);
        self.unmatched += 1;
    }

    /// Waits until each receive has its message. A large one is then still on its way, as a
    /// request of the worker.
    pub fn receive_all(&mut self, worker: &mut Worker, lengths: &mut [usize]) -> Result<()> {
        // Those that came before their receives stay at the front.
        let mut early = 0;
        while self.unmatched > 0 {
            worker.wait_for(|| (self.arrivals.borrow().len() > early).then_some(()))?;
            let mut outcome = Ok(());
            // No call in here makes progress, so the handler does not run meanwhile.
            let mut arrivals = self.arrivals.borrow_mut();
            arrivals.retain(|arrival| {
                let Header { source, number } = arrival.header;
                let receives = &mut self.peers[source as usize].receives;
                let place = receives.iter().position(|receive| receive.number == number);
                let Some(receive) = place.and_then(|place| receives.remove(place)) else {
                    return true;
                };
                lengths[receive.nth] = arrival.len;
                self.unmatched -= 1;
                if let Err(error) = deliver(worker, arrival, &receive) {
                    outcome = Err(error);
                }
                false
            });
            outcome?;
            early = arrivals.len();
        }
        Ok(())
    }
}

fn deliver(worker: &mut Worker, arrival: &Arrival, receive: &Receive) -> Result<()> {
    let &Arrival { header, data, len, is_rendezvous } = arrival;
    let (act, library) = (Act("ucp_am_recv_data_nbx", header.source), worker.library);
    worker.check(act, if len > receive.capacity { UCS_ERR_MESSAGE_TRUNCATED } else { UCS_OK })?;
    // SAFETY: the message fits the receive, whose bytes are in place. UCX has held `data` until now.
    unsafe {
        if is_rendezvous {
            let address = receive.address.cast();
            let answer =
                library.ucp_am_recv_data_nbx(worker.handle, data, address, len, &with_flags(0));
            return worker.track(act, answer);
        }
        // Releases differ in whether `ucp_am_recv_data_nbx` frees an eager message.
        ptr::copy_nonoverlapping(data.cast(), receive.address, len);
        library.ucp_am_data_release(worker.handle, data);
    }
    Ok(())
}
