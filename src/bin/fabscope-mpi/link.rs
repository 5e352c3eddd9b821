//! Two-sided messages over MPI, with the calls that OSU makes.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use fabscope::model::case::Case;
use fabscope::model::collective::Collective;
use fabscope::model::layout::Layout;
use fabscope::worker::arena::{Arena, Span};
use fabscope::worker::backend::capabilities::{
    Capabilities, CollectiveOp, Exposure, Packer, Remote, Transfer,
};
use fabscope::worker::backend::{Member, Messaging, Tag, Wiring};
use fabscope::worker::memory::cuda::Block;

use crate::collective::MpiCollective;
use crate::datatype::Derived;
use crate::packer::MpiPacker;
use crate::rma_window::MpiWindow;
use crate::sys::{self, MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, call, made};

/// Each thread of a rank sends with its own block of this many tags.
const TAGS_PER_THREAD: c_int = 8;

/// How MPI addresses a member.
#[derive(Clone, Copy)]
struct Address {
    rank: c_int,
    inbox: MPI_Comm,
    first_tag: c_int,
}

/// The arguments that every send and receive takes.
#[derive(Clone, Copy)]
struct Envelope {
    buffer: *mut c_void,
    count: c_int,
    datatype: MPI_Datatype,
    peer: c_int,
    tag: c_int,
    comm: MPI_Comm,
}

pub struct Link {
    me: Address,
    members: Vec<Address>,
    char_type: MPI_Datatype,
    /// The type of data messages, if they have gaps.
    derived: Option<Derived>,
    /// Leaked if the link is dropped while MPI may still write to it.
    arena: ManuallyDrop<Arena>,
    sends: Vec<MPI_Request>,
    receives: Vec<MPI_Request>,
    persistent: Vec<MPI_Request>,
    statuses: Vec<MPI_Status>,
    /// A non-blocking collective or an epoch is using the arena.
    pub is_lent: bool,
    /// Why MPI must not be handed GPU memory.
    not_cuda_aware: Option<String>,
}

impl Link {
    /// `inboxes` has a communicator for each thread of a rank.
    pub fn new(
        wiring: &Wiring,
        inboxes: &[MPI_Comm],
        not_cuda_aware: Option<String>,
    ) -> Result<Link> {
        let address = |member: usize| Address {
            rank: (member / inboxes.len()) as c_int,
            inbox: inboxes[member % inboxes.len()],
            first_tag: (member % inboxes.len()) as c_int * TAGS_PER_THREAD,
        };
        Ok(Link {
            me: address(wiring.me as usize),
            members: (0..wiring.members as usize).map(address).collect(),
            char_type: sys::named_datatype("bytes"),
            derived: None,
            persistent: Vec::new(),
            is_lent: false,
            not_cuda_aware,
            arena: ManuallyDrop::new(Arena::new(1)?),
            sends: Vec::new(),
            receives: Vec::new(),
            statuses: vec![empty_status()],
        })
    }

    fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty() && !self.is_lent
    }

    pub fn rank(&self) -> c_int {
        self.me.rank
    }

    #[inline(always)]
    pub fn address(&mut self, span: Span) -> *mut c_void {
        self.arena.address(span).cast()
    }

    #[inline(always)]
    fn envelope(
        &mut self,
        from: Address,
        to: Address,
        peer: c_int,
        tag: Tag,
        span: Span,
    ) -> Result<Envelope> {
        let (datatype, count) = match &self.derived {
            Some(derived) if tag == Tag::Data => derived.for_span(span),
            _ => (self.char_type, sys::count(span.len)?),
        };
        Ok(Envelope {
            buffer: self.address(span),
            count,
            datatype,
            peer,
            tag: from.first_tag + tag as c_int,
            comm: to.inbox,
        })
    }

    #[inline(always)]
    fn outgoing(&mut self, to: Member, tag: Tag, data: Span) -> Result<Envelope> {
        let to = self.members[to as usize];
        self.envelope(self.me, to, to.rank, tag, data)
    }

    #[inline(always)]
    fn incoming(&mut self, from: Member, tag: Tag, into: Span) -> Result<Envelope> {
        let from = self.members[from as usize];
        self.envelope(from, self.me, from.rank, tag, into)
    }
}

fn empty_status() -> MPI_Status {
    // SAFETY: a status holds only integers.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

/// Waits for `requests` and leaves their statuses at the start of `statuses`.
#[inline(always)]
fn wait(requests: &mut [MPI_Request], statuses: &mut Vec<MPI_Status>) -> Result<()> {
    if statuses.len() < requests.len() {
        statuses.resize(requests.len(), empty_status());
    }
    let (count, first, statuses) =
        (requests.len() as c_int, requests.as_mut_ptr(), statuses.as_mut_ptr());
    // SAFETY: the requests are live, and there is a status for each.
    unsafe { if count == 0 { Ok(()) } else { call!(MPI_Waitall(count, first, statuses)) } }
}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        assert!(self.is_idle() && self.persistent.is_empty());
        self.arena.resize(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        assert!(self.is_idle());
        self.arena.bytes()
    }

    #[inline(always)]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let Envelope { buffer, count, datatype, peer, tag, comm } = self.outgoing(to, tag, data)?;
        // SAFETY: the buffer lies in the arena, and the call is over when it returns.
        unsafe { call!(MPI_Send(buffer, count, datatype, peer, tag, comm)) }
    }

    #[inline(always)]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        let Envelope { buffer, count, datatype, peer, tag, comm } =
            self.incoming(from, tag, into)?;
        let status = self.statuses.as_mut_ptr();
        // SAFETY: as for `send`, and `statuses` is never empty.
        unsafe { call!(MPI_Recv(buffer, count, datatype, peer, tag, comm, status)) }
    }

    #[inline(always)]
    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let Envelope { buffer, count, datatype, peer, tag, comm } = self.outgoing(to, tag, data)?;
        // SAFETY: while `sends` holds the request, the arena is neither lent, moved nor freed.
        let request = made(|request| unsafe {
            call!(MPI_Isend(buffer, count, datatype, peer, tag, comm, request))
        })?;
        self.sends.push(request);
        Ok(())
    }

    #[inline(always)]
    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        let Envelope { buffer, count, datatype, peer, tag, comm } =
            self.incoming(from, tag, into)?;
        // SAFETY: while `receives` holds the request, the arena is neither lent, moved nor freed.
        let request = made(|request| unsafe {
            call!(MPI_Irecv(buffer, count, datatype, peer, tag, comm, request))
        })?;
        self.receives.push(request);
        Ok(())
    }

    #[inline(always)]
    fn wait_all(&mut self) -> Result<()> {
        wait(&mut self.sends, &mut self.statuses)?;
        wait(&mut self.receives, &mut self.statuses)?;
        self.sends.clear();
        self.receives.clear();
        Ok(())
    }

    fn received_len(&self, nth: usize) -> usize {
        let mut count = 0;
        // SAFETY: this only reads the status.
        unsafe { sys::MPI_Get_count(&self.statuses[nth], self.char_type, &mut count) };
        let is_data = self.statuses[nth].MPI_TAG % TAGS_PER_THREAD == Tag::Data as c_int;
        count as usize + self.derived.as_ref().filter(|_| is_data).map_or(0, Derived::gap_bytes)
    }
}

impl Capabilities for Link {
    fn reserve_unpinned(&mut self, bytes: usize) -> Result<()> {
        assert!(self.is_idle() && self.persistent.is_empty());
        self.arena.renew(bytes)
    }

    fn attach(&mut self, block: Option<Arc<Block>>) -> Result<()> {
        assert!(self.is_idle() && self.persistent.is_empty());
        if let Some(reason) = self.not_cuda_aware.as_ref().filter(|_| block.is_some()) {
            bail!("{reason}");
        }
        self.arena.attach(block);
        Ok(())
    }

    fn collective(
        &mut self,
        case: &Case,
        which: Collective,
    ) -> Result<Option<Box<dyn CollectiveOp<Self>>>> {
        Ok(Some(Box::new(MpiCollective::new(case, which, self.rank())?)))
    }

    fn expose(&mut self, case: &Case, exposed: Exposure) -> Result<Box<dyn Remote<Self>>> {
        Ok(Box::new(MpiWindow::new(case, exposed, self.rank())?))
    }

    fn packer(&mut self, case: &Case) -> Result<Box<dyn Packer<Self>>> {
        Ok(Box::new(MpiPacker::new(case)))
    }

    fn set_layout(&mut self, layout: Option<&Layout>, size: usize) -> Result<()> {
        if layout.map(|_| size) != self.derived.as_ref().map(Derived::size) {
            self.derived = layout.map(|layout| Derived::new(layout, None, size)).transpose()?;
        }
        Ok(())
    }

    fn make_request(&mut self, transfer: Transfer) -> Result<()> {
        let Envelope { buffer, count, datatype, peer, tag, comm } = match transfer {
            Transfer::Send { to, data } => self.outgoing(to, Tag::Data, data)?,
            Transfer::Recv { from, into } => self.incoming(from, Tag::Data, into)?,
        };
        // SAFETY: the arena stays in place while `persistent` holds the request, and MPI uses the
        // buffer only within `run_requests`.
        let request = made(|request| unsafe {
            match transfer {
                Transfer::Send { .. } => {
                    call!(MPI_Send_init(buffer, count, datatype, peer, tag, comm, request))
                }
                Transfer::Recv { .. } => {
                    call!(MPI_Recv_init(buffer, count, datatype, peer, tag, comm, request))
                }
            }
        })?;
        self.persistent.push(request);
        Ok(())
    }

    #[inline]
    fn run_requests(&mut self, which: Range<usize>) -> Result<()> {
        let requests = &mut self.persistent[which];
        // One by one: `MPI_Startall` may take any order, and then so would the messages.
        // SAFETY: the requests are live and inactive, and are completed before this returns.
        requests.iter_mut().try_for_each(|request| unsafe { call!(MPI_Start(request)) })?;
        wait(requests, &mut self.statuses)
    }

    fn free_requests(&mut self) -> Result<()> {
        // SAFETY: the requests are inactive, and are not used again.
        self.persistent
            .drain(..)
            .try_for_each(|mut request| unsafe { call!(MPI_Request_free(&mut request)) })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_idle() {
            // SAFETY: nothing is posted, and the arena is not used again.
            unsafe { ManuallyDrop::drop(&mut self.arena) };
        }
    }
}
