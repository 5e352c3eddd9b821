//! A case's puts, gets or atomics, and the flush that proves their delivery.
#![allow(unsafe_code)]

use anyhow::Result;

use super::link::{Link, with_flags};
use super::memory::{Exposed, Target};
use super::sys::*;
use super::worker::Act;
use crate::model::case::Case;
use crate::model::catalogue::{Access, AtomicKind, Pattern};
use crate::model::element::Op;
use crate::model::fabric_options::Completion;
use crate::worker::backend::capabilities::{Epoch, Exposure, Operation, Remote, Unsupported};
use crate::worker::backend::{Member, Messaging};
use crate::worker::group::Group;

/// `ucp_dt_make_contig` is a macro.
const DATATYPE_SHIFT: u32 = 3;

#[derive(Clone, Copy)]
enum Action {
    Put,
    Get,
    Atomic(AtomicKind, ucp_atomic_op_t),
}

impl Action {
    fn of(case: &Case) -> Action {
        let kind = match case.benchmark.pattern {
            Pattern::Atomic(kind) => kind,
            Pattern::OneSided(_, Access::Get) => return Action::Get,
            _ => return Action::Put,
        };
        let op = match case.op {
            Some(Op::Sum) => UCP_ATOMIC_OP_ADD,
            Some(Op::Band) => UCP_ATOMIC_OP_AND,
            Some(Op::Bor) => UCP_ATOMIC_OP_OR,
            Some(Op::Bxor) => UCP_ATOMIC_OP_XOR,
            Some(Op::Write) => UCP_ATOMIC_OP_SWAP,
            Some(Op::Cswap) => UCP_ATOMIC_OP_CSWAP,
            other => unreachable!("the console refuses {other:?}"),
        };
        Action::Atomic(kind, op)
    }

    fn call(self) -> &'static str {
        match self {
            Action::Put => "ucp_put_nbx",
            Action::Get => "ucp_get_nbx",
            Action::Atomic(..) => "ucp_atomic_op_nbx",
        }
    }
}

pub struct Window {
    action: Action,
    /// Only writes have one. A fetched value is its own proof.
    level: Option<Completion>,
    params: ucp_request_param_t,
    flush_params: ucp_request_param_t,
    exposed: Option<Exposed>,
    target: Option<Target>,
}

impl Window {
    pub fn new(link: &mut Link, case: &Case, exposure: Exposure) -> Result<Window> {
        let kind = case.rma_window.expect("a one-sided case has one");
        let exposed =
            (exposure.bytes > 0).then(|| Exposed::new(&link.worker, exposure, kind)).transpose()?;
        let own = exposed.as_ref().map(|exposed| exposed.door(&link.worker)).transpose()?;
        let mut doors = Vec::from_iter(own.map(|door| (link.me, door)));
        let group = Group::new(&case.group(), link.me).expect("only its members expose");
        group.all_reduce(link, &mut doors, Vec::extend)?;
        let role = case.role(link.me);
        let door = doors.iter().find(|(owner, _)| role.targets.contains(owner));
        let target = door.map(|(owner, door)| Target::new(&mut link.worker, *owner, door));
        let target = target.transpose()?;
        // Unpacking a key may attach the memory, which must still be there.
        group.barrier(link)?;

        let action = Action::of(case);
        let mut params = with_flags(if case.depth() > 1 { UCP_OP_ATTR_FLAG_MULTI_SEND } else { 0 });
        if let Action::Atomic(kind, _) = action {
            params.datatype = case.width() << DATATYPE_SHIFT;
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            if kind != AtomicKind::Update {
                params.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            } else if case.fabric.completion == Some(Completion::Local) {
                // Or an update that is merely queued is reported as complete.
                params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
            }
        }
        let (level, flush_params) = (case.fabric.completion, with_flags(0));
        Ok(Window { action, level, params, flush_params, exposed, target })
    }

    #[inline(always)]
    fn issue_all(
        &mut self,
        action: Action,
        link: &mut Link,
        operations: &[Operation],
    ) -> Result<()> {
        let Some(target @ &Target { peer, endpoint, key, .. }) = self.target.as_ref() else {
            return Ok(());
        };
        let (Link { worker, arena, .. }, params) = (link, &mut self.params);
        let ucp = worker.library;
        for operation in operations {
            let (local, len) = (arena.address(operation.local), operation.local.len);
            let remote = target.address(operation.offset, len);
            // SAFETY: all spans lie in the arena, which stays in place until the epoch has closed.
            unsafe {
                let answer = match action {
                    Action::Put => {
                        ucp.ucp_put_nbx(endpoint, local.cast(), len, remote, key, params)
                    }
                    Action::Get => {
                        ucp.ucp_get_nbx(endpoint, local.cast(), len, remote, key, params)
                    }
                    Action::Atomic(kind, op) => {
                        let (mut operand, fetched) = (local, arena.address(operation.fetched));
                        // A compare-swap takes its new value from where it leaves the old one.
                        if kind == AtomicKind::Compare {
                            fetched.copy_from(local, operation.fetched.len.min(len));
                            operand = arena.address(operation.compare);
                        }
                        params.reply_buffer = fetched.cast();
                        ucp.ucp_atomic_op_nbx(endpoint, op, operand.cast(), 1, remote, key, params)
                    }
                };
                worker.track(Act(action.call(), peer), answer)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn start_flush(&self, link: &mut Link) -> Result<()> {
        let Some(Target { peer, endpoint, .. }) = self.target else { return Ok(()) };
        // SAFETY: the endpoint is the worker's.
        unsafe {
            let answer = link.worker.library.ucp_ep_flush_nbx(endpoint, &self.flush_params);
            link.worker.track(Act("ucp_ep_flush_nbx", peer), answer)
        }
    }
}

impl Remote<Link> for Window {
    fn call_for(&mut self, _: &mut Link, size: usize) -> Result<String, Unsupported> {
        match (size, self.action.call()) {
            (0, call) => Err(Unsupported(format!("at 0 B, {call} returns without sending"))),
            (_, call) if self.level == Some(Completion::Delivery) => {
                Ok(format!("{call} and ucp_ep_flush_nbx"))
            }
            (_, call) => Ok(call.into()),
        }
    }

    fn inspect(
        &mut self,
        link: &mut Link,
        look: &mut dyn FnMut(&mut [u8], &mut [u8]),
    ) -> Result<()> {
        look(self.exposed.as_mut().map_or(&mut [], Exposed::bytes), link.memory());
        Ok(())
    }

    fn begin(&mut self, _: &mut Link, _: Option<Member>) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, link: &mut Link, _: Option<Member>) -> Result<()> {
        if self.level == Some(Completion::Local) {
            self.start_flush(link)?;
        }
        link.worker.complete_all()
    }

    #[inline(always)]
    fn epoch(&mut self, link: &mut Link, _: Epoch, operations: &[Operation]) -> Result<()> {
        // Each gets a loop of its own: within a host, a small put is a few nanoseconds.
        match self.action {
            Action::Put => self.issue_all(Action::Put, link, operations),
            Action::Get => self.issue_all(Action::Get, link, operations),
            atomic => self.issue_all(atomic, link, operations),
        }?;
        if self.level == Some(Completion::Delivery) {
            self.start_flush(link)?;
        }
        link.worker.complete_all()
    }

    fn close(self: Box<Self>, link: &mut Link) -> Result<()> {
        self.target.into_iter().for_each(|target| target.close(&link.worker));
        self.exposed.map_or(Ok(()), |exposed| exposed.close(&link.worker))
    }
}
