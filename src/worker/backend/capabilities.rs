//! What a link may offer besides messages. Each method is one call into the library.

use std::fmt;
use std::iter::{Cycle, Take};
use std::ops::Range;
use std::slice::Chunks;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Member, Messaging};
use crate::model::case::Case;
use crate::model::collective::Collective;
use crate::model::fault::Damage;
use crate::model::layout::Layout;
use crate::worker::arena::Span;
use crate::worker::clock::Stopwatch;
use crate::worker::memory::cuda::Block;

/// The library cannot do this, and every member finds the same. The points are skipped.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

pub fn unsupported<T>(reason: impl Into<String>) -> Result<T> {
    Err(Unsupported(reason.into()).into())
}

/// A completion that belongs to no operation. The one that it stood for would never end.
#[derive(Debug)]
pub struct StrayCompletion(pub Damage);

impl fmt::Display for StrayCompletion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Damage { kind, expected, received, .. } = &self.0;
        write!(f, "{kind}: expected {expected}, received {received}")
    }
}

impl std::error::Error for StrayCompletion {}

/// What `received_len` gives for a datagram that never came.
pub const LOST: usize = usize::MAX;

/// Whatever is built here is built after `reserve` and dropped before the next one.
pub trait Capabilities: Messaging + Sized {
    /// Both members of a chosen pair call it before each job. See `Wiring::first_pair`.
    fn meet(&mut self, _peer: Member) -> Result<()> {
        Ok(())
    }

    /// `reserve`, for memory that is to be pinned for the GPU. UCX pins the host buffers that it is
    /// given until they are unmapped, so a link that may run on it maps new memory, elsewhere.
    fn reserve_unpinned(&mut self, bytes: usize) -> Result<()> {
        self.reserve(bytes)
    }

    /// Makes spans from [`Span::ON_GPU`] on reach `block`, in place of any earlier one. An error
    /// says why the library does not take such memory. It comes after `reserve`, and sends nothing.
    fn attach(&mut self, block: Option<Arc<Block>>) -> Result<()> {
        ensure!(block.is_none(), "this backend takes host memory only");
        Ok(())
    }

    /// The library's own `collective` over all members, in the case's form and with its type, op
    /// and topology. `None` leaves it to a textbook algorithm over messages.
    fn collective(
        &mut self,
        _: &Case,
        _: Collective,
    ) -> Result<Option<Box<dyn CollectiveOp<Self>>>> {
        Ok(None)
    }

    /// Exposes memory to the other members of `case.group()`.
    /// They all call it together, and may use `Tag::Group` messages to trade keys.
    fn expose(&mut self, _: &Case, _: Exposure) -> Result<Box<dyn Remote<Self>>> {
        unsupported("the backend has no one-sided operations")
    }

    fn packer(&mut self, _: &Case) -> Result<Box<dyn Packer<Self>>> {
        unsupported("the backend has no datatype engine")
    }

    /// From now on, data messages are spans of `size` bytes of which only the layout's blocks
    /// travel. `received_len` still counts the whole span, less what is missing.
    fn set_layout(&mut self, layout: Option<&Layout>, _size: usize) -> Result<()> {
        layout.map_or(Ok(()), |_| unsupported("the backend has no derived datatypes"))
    }

    /// Makes the next persistent data request. They are numbered from 0.
    fn make_request(&mut self, _: Transfer) -> Result<()> {
        unsupported("the backend has no persistent requests")
    }

    /// Starts these requests and completes them. Receives come first, for `received_len`.
    fn run_requests(&mut self, _: Range<usize>) -> Result<()> {
        unsupported("the backend has no persistent requests")
    }

    fn free_requests(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called before each batch's loop: whether its completions are to be checked.
    fn begin_batch(&mut self, _audit: bool) {}

    /// Called after it.
    fn end_batch(&mut self) -> BatchNotes {
        BatchNotes::default()
    }
}

/// What a member exposes to one-sided access.
pub struct Exposure {
    /// It may be 0.
    pub bytes: usize,
    /// In place of fresh host memory. After the last page of `bytes` it has a spare one.
    pub on_gpu: Option<Arc<Block>>,
}

#[derive(Debug, Default)]
pub struct BatchNotes {
    /// The first wrong completion, with its place among the batch's completions.
    pub wrong_completion: Option<(u64, Damage)>,
    /// On an unreliable endpoint, the data messages that this member waited for in vain.
    pub lost: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Send { to: Member, data: Span },
    Recv { from: Member, into: Span },
}

/// One call's buffers, as long as `Case::call_lengths` says. A broadcast uses only `recv`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call {
    pub root: Member,
    pub send: Span,
    pub recv: Span,
}

pub trait CollectiveOp<L> {
    /// For the result: `MPI_Allreduce`, `recursive doubling`.
    fn algorithm(&self) -> String;

    /// The largest size that it takes.
    fn largest(&self) -> u64 {
        u64::MAX
    }

    /// Before each batch. A persistent form gets the calls that it will be given, in turn.
    fn prepare(&mut self, link: &mut L, size: usize, calls: &[Call]) -> Result<()>;

    /// A non-blocking form only starts here. The others also complete.
    fn run(&mut self, link: &mut L, call: Call) -> Result<()>;

    fn test(&mut self, _: &mut L) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self, _: &mut L) -> Result<()> {
        Ok(())
    }
}

/// A member's part in one window of one-sided operations.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    /// Whose memory it accesses. For a contended counter, that may be its own.
    pub target: Option<Member>,
    /// Who accesses its memory.
    pub origin: Option<Member>,
    /// The operations in the window.
    pub window: u32,
    /// The bytes of each.
    pub size: usize,
    /// It is the second turn of a ping-pong, right after the first has closed.
    pub is_reply: bool,
}

/// One operation: the case says which. Atomics work on `local.len` bytes of its datatype.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operation {
    /// The data of a put, the buffer of a get, or an atomic's operands.
    pub local: Span,
    /// Within the target's exposed memory.
    pub offset: usize,
    pub compare: Span,
    pub fetched: Span,
}

impl Operation {
    /// The bytes at the target.
    pub fn remote(&self) -> Span {
        Span { offset: self.offset, ..self.local }
    }
}

/// Exposed memory, and the case's operation on the other members'.
///
/// Every member of the group opens and closes each epoch, whatever its part. A target with
/// nothing to do then waits in a receive, which must keep the library making progress.
pub trait Remote<L> {
    /// The call that does the work at this size, for the result, or why there is none.
    fn call_for(&mut self, link: &mut L, size: usize) -> Result<String, Unsupported>;

    /// Lends the host part of this member's exposed memory and of the link's own, between batches.
    fn inspect(&mut self, link: &mut L, look: &mut dyn FnMut(&mut [u8], &mut [u8])) -> Result<()>;

    /// Lends the link's own host memory after the last epoch, with no call into the library.
    fn glance<'a>(&self, link: &'a mut L) -> &'a mut [u8]
    where
        L: Messaging,
    {
        link.memory()
    }

    /// Around a batch, untimed. After `end`, every operation has reached its target.
    fn begin(&mut self, link: &mut L, target: Option<Member>) -> Result<()>;

    fn end(&mut self, link: &mut L, target: Option<Member>) -> Result<()>;

    /// Opens the epoch, issues `operations` to its target and closes it. On return the operations
    /// are complete at the case's level, which by default is at the target.
    fn epoch(&mut self, link: &mut L, epoch: Epoch, operations: &[Operation]) -> Result<()>;

    /// Runs and times an epoch for each of `windows`. No link overrides it: it is here so that each
    /// gets a copy with no indirect call, which costs a sixth of a small get within a host.
    fn time_epochs(
        &mut self,
        link: &mut L,
        epoch: Epoch,
        windows: Take<Cycle<Chunks<Operation>>>,
        watch: &mut Stopwatch,
    ) -> Result<()> {
        watch.start();
        for operations in windows {
            self.epoch(link, epoch, operations)?;
            watch.lap();
        }
        Ok(())
    }

    /// Called by the whole group together, once the job is over.
    fn close(self: Box<Self>, link: &mut L) -> Result<()>;
}

pub trait Packer<L> {
    /// Readies the datatype for `size` bytes in memory. Gives the packed size that the library states.
    fn prepare(&mut self, size: usize) -> Result<usize>;

    /// Each gives the position that it reached in `packed`.
    fn pack(&mut self, link: &mut L, data: Span, packed: Span) -> Result<usize>;

    fn unpack(&mut self, link: &mut L, packed: Span, data: Span) -> Result<usize>;
}
