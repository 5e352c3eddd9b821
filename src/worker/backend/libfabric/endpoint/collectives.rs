//! The provider's collectives, over one group of all members.

use std::ptr::null_mut;

use anyhow::Result;

use super::super::events::Event;
use super::super::object::{Object, call};
use super::super::sys::{self, fi_addr_t, fi_collective_op, fi_datatype, fi_op, fid_av_set};
use super::Endpoint;
use crate::model::fabric_options::Needs;
use crate::worker::backend::capabilities::Call;

/// `fi_collective_addr`
#[repr(C)]
struct GroupAddress {
    set: *const fid_av_set,
    parent: fi_addr_t,
}

#[derive(Clone, Copy)]
pub struct CollectiveCall {
    pub which: fi_collective_op,
    pub datatype: fi_datatype,
    pub op: fi_op,
    pub count: usize,
}

impl Endpoint {
    /// The most elements in one call, or `None` if the provider lacks it.
    pub fn collective_limit(&self, call: CollectiveCall) -> Option<usize> {
        if self.domain.offer().query.needs != Needs::Collectives {
            return None;
        }
        let attr = self.domain.query_collective(call.which, call.datatype, call.op)?;
        // rxm gives a count only for reductions.
        let most = Some(attr.datatype_attr.count).filter(|count| *count > 0);
        (attr.max_members >= self.routes.len()).then_some(most.unwrap_or(usize::MAX))
    }

    /// All members call it together. They join only once.
    pub fn join(&mut self) -> Result<()> {
        let Some(table) = self.addresses.as_ref().filter(|_| self.group.is_none()) else {
            return Ok(());
        };
        let (library, table, ep) =
            (self.domain.library(), table.as_ptr(), self.endpoints[0].as_ptr());
        let (count, flags) = (self.routes.len(), sys::FI_COLLECTIVE.into());
        let mut attr = sys::fi_av_set_attr {
            count,
            start_addr: self.routes[0].address,
            end_addr: self.routes[count - 1].address,
            stride: 1,
            ..Default::default()
        };
        // SAFETY: the table and the endpoint are open. The group drops first, then the set.
        unsafe {
            let open = |out| call!(table, ops => av_set(table, &mut attr, out, null_mut()));
            let set = self.everyone.insert(Object::open(library, "fi_av_set", open)?).as_ptr();
            let mut group = GroupAddress { set, parent: 0 };
            library.check("fi_av_set_addr", call!(set, ops => addr(set, &mut group.parent)))?;
            let group = (&raw const group).cast();
            let join = |out| call!(ep, cm => join(ep, group, flags, out, null_mut()));
            self.group = Some(Object::open(library, "fi_join_collective", join)?);
        }
        while !matches!(self.next_event()?, Event::Joined) {}
        Ok(())
    }

    /// The buffers are as long as the collective needs for `count` elements.
    pub fn try_collective(&mut self, call: CollectiveCall, buffers: Call) -> Result<bool> {
        let CollectiveCall { which, datatype, op, count } = call;
        let (ep, root) = (self.endpoints[0].as_ptr(), self.route(buffers.root).address);
        let (group, desc) = (self.group.as_ref().expect("joined").as_ptr(), self.own.descriptor);
        let [send, recv] =
            [buffers.send, buffers.recv].map(|span| self.own.arena.address(span).cast());
        // SAFETY: the spans are inside the arena, and out of reach until the completion is read.
        self.transmit("posting a collective", 0, |_, _, context| unsafe {
            let all = (*group).fi_addr;
            match which {
                sys::FI_BARRIER => call!(ep, collective => barrier(ep, all, context)),
                sys::FI_BROADCAST => call!(ep, collective => broadcast(
                    ep, recv, count, desc, all, root, datatype, 0, context
                )),
                sys::FI_ALLREDUCE => call!(ep, collective => allreduce(
                    ep, send, count, desc, recv, desc, all, datatype, op, 0, context
                )),
                sys::FI_ALLGATHER => call!(ep, collective => allgather(
                    ep, send, count, desc, recv, desc, all, datatype, 0, context
                )),
                _ => call!(ep, collective => alltoall(
                    ep, send, count, desc, recv, desc, all, datatype, 0, context
                )),
            }
        })
    }
}
