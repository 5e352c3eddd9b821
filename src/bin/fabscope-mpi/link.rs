//! Two-sided messages over MPI, with the calls that OSU makes.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};

use anyhow::{Context, Result};
use fabscope::worker::arena::{Arena, Span};
use fabscope::worker::backend::{Member, Messaging, Tag, Wiring};

use crate::sys::{self, MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, call};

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
    peer: c_int,
    tag: c_int,
    comm: MPI_Comm,
}

pub struct Link {
    me: Address,
    members: Vec<Address>,
    char_type: MPI_Datatype,
    /// Leaked if the link is dropped while MPI may still write to it.
    arena: ManuallyDrop<Arena>,
    sends: Vec<MPI_Request>,
    receives: Vec<MPI_Request>,
    statuses: Vec<MPI_Status>,
}

impl Link {
    /// `inboxes` has a communicator for each thread of a rank.
    pub fn new(wiring: &Wiring, inboxes: &[MPI_Comm]) -> Result<Link> {
        let address = |member: usize| Address {
            rank: (member / inboxes.len()) as c_int,
            inbox: inboxes[member % inboxes.len()],
            first_tag: (member % inboxes.len()) as c_int * TAGS_PER_THREAD,
        };
        Ok(Link {
            me: address(wiring.me as usize),
            members: (0..wiring.members as usize).map(address).collect(),
            char_type: sys::fabscope_char(),
            arena: ManuallyDrop::new(Arena::new(1)?),
            sends: Vec::new(),
            receives: Vec::new(),
            statuses: vec![empty_status()],
        })
    }

    fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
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
        Ok(Envelope {
            buffer: self.arena.address(span).cast(),
            count: span.len.try_into().context("the message is too long for MPI's counts")?,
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
fn wait(requests: &mut Vec<MPI_Request>, statuses: &mut Vec<MPI_Status>) -> Result<()> {
    if requests.is_empty() {
        return Ok(());
    }
    if statuses.len() < requests.len() {
        statuses.resize(requests.len(), empty_status());
    }
    let count = requests.len() as c_int;
    // SAFETY: the requests are live, and there is a status for each.
    unsafe { call!(MPI_Waitall(count, requests.as_mut_ptr(), statuses.as_mut_ptr()))? };
    requests.clear();
    Ok(())
}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        assert!(self.is_idle());
        self.arena.grow(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        assert!(self.is_idle());
        self.arena.bytes()
    }

    #[inline(always)]
    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let Envelope { buffer, count, peer, tag, comm } = self.outgoing(to, tag, data)?;
        // SAFETY: the buffer lies in the arena, and the call is over when it returns.
        unsafe { call!(MPI_Send(buffer, count, self.char_type, peer, tag, comm)) }
    }

    #[inline(always)]
    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        let Envelope { buffer, count, peer, tag, comm } = self.incoming(from, tag, into)?;
        let status = self.statuses.as_mut_ptr();
        // SAFETY: as for `send`, and `statuses` is never empty.
        unsafe { call!(MPI_Recv(buffer, count, self.char_type, peer, tag, comm, status)) }
    }

    #[inline(always)]
    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let Envelope { buffer, count, peer, tag, comm } = self.outgoing(to, tag, data)?;
        let mut request = MaybeUninit::uninit();
        // SAFETY: while `sends` holds the request, the arena is neither lent, moved nor freed.
        unsafe {
            call!(MPI_Isend(buffer, count, self.char_type, peer, tag, comm, request.as_mut_ptr()))?;
            self.sends.push(request.assume_init());
        }
        Ok(())
    }

    #[inline(always)]
    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        let Envelope { buffer, count, peer, tag, comm } = self.incoming(from, tag, into)?;
        let mut request = MaybeUninit::uninit();
        // SAFETY: while `receives` holds the request, the arena is neither lent, moved nor freed.
        unsafe {
            call!(MPI_Irecv(buffer, count, self.char_type, peer, tag, comm, request.as_mut_ptr()))?;
            self.receives.push(request.assume_init());
        }
        Ok(())
    }

    #[inline(always)]
    fn wait_all(&mut self) -> Result<()> {
        wait(&mut self.sends, &mut self.statuses)?;
        wait(&mut self.receives, &mut self.statuses)
    }

    fn received_len(&self, nth: usize) -> usize {
        let mut count = 0;
        // SAFETY: this only reads the status.
        unsafe { sys::MPI_Get_count(&self.statuses[nth], self.char_type, &mut count) };
        count as usize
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
