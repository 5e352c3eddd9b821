//! One-sided operations: a window of each kind, under each sync mode, with OSU's calls.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use anyhow::Result;
use fabscope::model::case::{Case, RmaSync, RmaWindow};
use fabscope::model::catalogue::{Access, AtomicKind, Pattern};
use fabscope::model::footprint::PAGE;
use fabscope::worker::arena::{Arena, Span};
use fabscope::worker::backend::capabilities::{Epoch, Exposure, Operation, Remote, Unsupported};
use fabscope::worker::backend::{Member, Messaging};

use crate::link::Link;
use crate::sys::{self, MPI_Aint, MPI_Comm, MPI_Datatype, MPI_Group, MPI_Op, MPI_Win, call, made};

const SHARED: c_int = sys::MPI_LOCK_SHARED as c_int;
const EXCLUSIVE: c_int = sys::MPI_LOCK_EXCLUSIVE as c_int;

pub struct MpiWindow {
    pattern: Pattern,
    sync: RmaSync,
    datatype: MPI_Datatype,
    width: usize,
    op: MPI_Op,
    /// Only the members that take part, since the others sleep.
    comm: MPI_Comm,
    size: c_int,
    me: c_int,
    others: MPI_Group,
    window: MPI_Win,
    /// Where the exposed bytes start in each member's window.
    starts: Vec<MPI_Aint>,
    /// Empty if they are on the GPU.
    exposed: *mut [u8],
    /// Unless MPI allocated the memory. Leaked if the window is never closed.
    arena: ManuallyDrop<Option<(Arena, Span)>>,
    is_dynamic: bool,
}

impl MpiWindow {
    pub fn new(
        case: &Case,
        Exposure { bytes, on_gpu }: Exposure,
        rank: c_int,
    ) -> Result<MpiWindow> {
        let members: Vec<c_int> = case.group().iter().map(|member| *member as c_int).collect();
        let me = members.iter().position(|member| *member == rank).expect("in the group") as c_int;
        let (kind, info, size) = (
            case.rma_window.expect("MPI's default"),
            sys::fabscope_no_info(),
            members.len() as c_int,
        );
        // Whole pages: MPICH 4.0 misplaces the windows that follow one of an odd length.
        let (len, page) = ((bytes as u64).max(1).next_multiple_of(PAGE) as MPI_Aint, PAGE as usize);
        let bytes = if on_gpu.is_some() { 0 } else { bytes };
        let arena = (kind != RmaWindow::Allocate).then(|| Arena::holding(on_gpu, len as usize));
        let mut arena = ManuallyDrop::new(arena.transpose()?);
        let mut base = arena.as_mut().map_or(std::ptr::null_mut(), |(own, all)| own.address(*all));
        // SAFETY: all members make these calls together, and the memory outlives the window.
        unsafe {
            let mut everyone = made(|group| call!(MPI_Comm_group(sys::world(), group)))?;
            let mut group =
                made(|group| call!(MPI_Group_incl(everyone, size, members.as_ptr(), group)))?;
            let others = made(|others| call!(MPI_Group_excl(group, 1, &me, others)))?;
            let comm = made(|comm| call!(MPI_Comm_create_group(sys::world(), group, 0, comm)))?;
            call!(MPI_Group_free(&mut everyone)).and(call!(MPI_Group_free(&mut group)))?;
            call!(fabscope_return_errors(comm))?;
            let window = made(|window| match kind {
                RmaWindow::Create => call!(MPI_Win_create(base.cast(), len, 1, info, comm, window)),
                RmaWindow::Allocate => call!(MPI_Win_allocate(
                    len + page as MPI_Aint,
                    1,
                    info,
                    comm,
                    (&raw mut base).cast(),
                    window
                )),
                RmaWindow::Dynamic => call!(MPI_Win_create_dynamic(info, comm, window)),
            })?;
            call!(fabscope_return_window_errors(window))?;
            let padding = if arena.is_some() { 0 } else { base.align_offset(page) };
            let mut start = padding as MPI_Aint;
            if kind == RmaWindow::Dynamic {
                call!(MPI_Win_attach(window, base.cast(), len))?;
                call!(MPI_Get_address(base.cast(), &mut start))?;
            }
            // Touched now, so that no timed operation takes a page fault.
            base.add(padding).write_bytes(0, bytes);
            let (mut starts, address) = (vec![0; members.len()], sys::named_datatype("address"));
            call!(MPI_Allgather(
                (&raw const start).cast(),
                1,
                address,
                starts.as_mut_ptr().cast(),
                1,
                address,
                comm
            ))?;
            Ok(MpiWindow {
                pattern: case.benchmark.pattern,
                sync: case.sync.expect("MPI's default"),
                datatype: sys::named_datatype(case.datatype_name()),
                width: case.width() as usize,
                op: sys::named_op(case.op.map(|op| op.to_string()).unwrap_or_default()),
                comm,
                size,
                me,
                others,
                window,
                starts,
                exposed: std::ptr::slice_from_raw_parts_mut(base.add(padding), bytes),
                arena,
                is_dynamic: kind == RmaWindow::Dynamic,
            })
        }
    }

    /// The group is all ranks, or the first and the last.
    fn rank_of(&self, member: Member) -> c_int {
        (member as c_int).min(self.size - 1)
    }

    fn holds_a_lock_throughout(&self) -> bool {
        matches!(self.sync, RmaSync::Flush | RmaSync::FlushLocal)
    }

    /// # Safety
    /// Within an epoch, which is closed before the link lends its memory again.
    #[inline(always)]
    unsafe fn issue(&self, link: &mut Link, to: c_int, operations: &[Operation]) -> Result<()> {
        let Self { datatype: ty, op, window, .. } = *self;
        let Some(first) = operations.first() else { return Ok(()) };
        let (start, n) =
            (self.starts[to as usize], sys::count(first.local.len >> self.width.trailing_zeros())?);
        operations.iter().try_for_each(|operation| {
            let (local, at) = (link.address(operation.local), start + operation.offset as MPI_Aint);
            let mut address = |span| -> *mut c_void { link.address(span) };
            // SAFETY: the local spans lie in the arena and are equally long.
            unsafe {
                match self.pattern {
                    Pattern::OneSided(_, Access::Get) => {
                        call!(MPI_Get(local, n, ty, to, at, n, ty, window))
                    }
                    Pattern::Atomic(AtomicKind::Update) => {
                        call!(MPI_Accumulate(local, n, ty, to, at, n, ty, op, window))
                    }
                    Pattern::Atomic(AtomicKind::Fetch) if n == 1 => {
                        call!(MPI_Fetch_and_op(
                            local,
                            address(operation.fetched),
                            ty,
                            to,
                            at,
                            op,
                            window
                        ))
                    }
                    Pattern::Atomic(AtomicKind::Fetch) => {
                        call!(MPI_Get_accumulate(
                            local,
                            n,
                            ty,
                            address(operation.fetched),
                            n,
                            ty,
                            to,
                            at,
                            n,
                            ty,
                            op,
                            window
                        ))
                    }
                    Pattern::Atomic(AtomicKind::Compare) => {
                        let (compare, fetched) =
                            (address(operation.compare), address(operation.fetched));
                        call!(MPI_Compare_and_swap(local, compare, fetched, ty, to, at, window))
                    }
                    _ => call!(MPI_Put(local, n, ty, to, at, n, ty, window)),
                }
            }
        })
    }
}

impl Remote<Link> for MpiWindow {
    fn call_for(&mut self, _: &mut Link, size: usize) -> Result<String, Unsupported> {
        Ok(match self.pattern {
            Pattern::OneSided(_, Access::Get) => "MPI_Get",
            Pattern::Atomic(AtomicKind::Update) => "MPI_Accumulate",
            Pattern::Atomic(AtomicKind::Fetch) if size == self.width => "MPI_Fetch_and_op",
            Pattern::Atomic(AtomicKind::Fetch) => "MPI_Get_accumulate",
            Pattern::Atomic(AtomicKind::Compare) => "MPI_Compare_and_swap",
            _ => "MPI_Put",
        }
        .into())
    }

    fn inspect(
        &mut self,
        link: &mut Link,
        look: &mut dyn FnMut(&mut [u8], &mut [u8]),
    ) -> Result<()> {
        // Fence and PSCW bring a window's private copy up to date themselves. Here a lock does.
        let is_passive = !matches!(self.sync, RmaSync::Fence | RmaSync::Pscw);
        // SAFETY: between batches no member accesses the window.
        unsafe {
            if is_passive {
                call!(MPI_Win_lock(EXCLUSIVE, self.me, 0, self.window))?;
            }
            look(&mut *self.exposed, link.memory());
            if is_passive { call!(MPI_Win_unlock(self.me, self.window)) } else { Ok(()) }
        }
    }

    fn glance<'a>(&self, link: &'a mut Link) -> &'a mut [u8] {
        // Every operation of the epoch is complete at this end.
        link.is_lent = false;
        link.memory()
    }

    fn begin(&mut self, link: &mut Link, target: Option<Member>) -> Result<()> {
        link.is_lent = true;
        match target.filter(|_| self.holds_a_lock_throughout()) {
            // SAFETY: the window is open.
            Some(target) => unsafe {
                call!(MPI_Win_lock(SHARED, self.rank_of(target), 0, self.window))
            },
            None => Ok(()),
        }
    }

    fn end(&mut self, link: &mut Link, target: Option<Member>) -> Result<()> {
        if let Some(target) = target.filter(|_| self.holds_a_lock_throughout()) {
            // SAFETY: `begin` took this lock.
            unsafe { call!(MPI_Win_unlock(self.rank_of(target), self.window))? };
        }
        link.is_lent = false;
        Ok(())
    }

    fn epoch(&mut self, link: &mut Link, epoch: Epoch, operations: &[Operation]) -> Result<()> {
        let (window, to) = (self.window, self.rank_of(epoch.target.unwrap_or(0)));
        // SAFETY: each arm opens and closes its epoch, and `begin` has marked the arena as lent.
        unsafe {
            match self.sync {
                RmaSync::Flush => {
                    self.issue(link, to, operations).and_then(|()| call!(MPI_Win_flush(to, window)))
                }
                RmaSync::FlushLocal => self
                    .issue(link, to, operations)
                    .and_then(|()| call!(MPI_Win_flush_local(to, window))),
                RmaSync::Lock => {
                    let kind = if matches!(
                        self.pattern,
                        Pattern::Atomic(AtomicKind::Fetch | AtomicKind::Compare)
                    ) {
                        EXCLUSIVE
                    } else {
                        SHARED
                    };
                    call!(MPI_Win_lock(kind, to, 0, window))?;
                    self.issue(link, to, operations)?;
                    call!(MPI_Win_unlock(to, window))
                }
                RmaSync::LockAll => {
                    call!(MPI_Win_lock_all(0, window))?;
                    self.issue(link, to, operations)?;
                    call!(MPI_Win_unlock_all(window))
                }
                RmaSync::Fence => {
                    if !epoch.is_reply {
                        call!(MPI_Win_fence(0, window))?;
                    }
                    self.issue(link, to, operations)?;
                    call!(MPI_Win_fence(0, window))
                }
                RmaSync::Pscw => {
                    if epoch.origin.is_some() {
                        call!(MPI_Win_post(self.others, 0, window))?;
                    }
                    if epoch.target.is_some() {
                        call!(MPI_Win_start(self.others, 0, window))?;
                        self.issue(link, to, operations)?;
                        call!(MPI_Win_complete(window))?;
                    }
                    if epoch.origin.is_some() { call!(MPI_Win_wait(window)) } else { Ok(()) }
                }
            }
        }
    }

    fn close(mut self: Box<Self>, _: &mut Link) -> Result<()> {
        // SAFETY: no epoch is open, and the memory is freed only after the window.
        unsafe {
            if self.is_dynamic {
                call!(MPI_Win_detach(self.window, self.exposed.cast()))?;
            }
            call!(MPI_Win_free(&mut self.window))?;
            ManuallyDrop::drop(&mut self.arena);
            call!(MPI_Group_free(&mut self.others))?;
            call!(MPI_Comm_free(&mut self.comm))
        }
    }
}
