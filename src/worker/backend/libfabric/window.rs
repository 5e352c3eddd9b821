//! Exposed memory, and a case's puts, gets or atomics on it.

use anyhow::Result;

use super::codes::{self, FI_FENCE};
use super::endpoint::{Atomic, Door, Place};
use super::link::Link;
use crate::model::case::Case;
use crate::model::catalogue::{Access, AtomicKind, Pattern};
use crate::model::fabric_options::Completion;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{
    Epoch, Exposure, Operation, Remote, Unsupported, unsupported,
};
use crate::worker::backend::{Member, Messaging, Tag};
use crate::worker::group::Group;

#[derive(Clone, Copy)]
enum Action {
    Read,
    Write,
    WriteData,
    Atomic(Atomic),
}

pub struct Window {
    action: Action,
    level: Option<Completion>,
    /// Only a local completion can do without an entry in the queue.
    may_inject: bool,
    most_elements: usize,
    /// That of this member's target.
    door: Door,
    origin: Option<Member>,
    /// Numbers the writedata of the job, at both ends.
    writes: u64,
}

impl Window {
    pub fn new(link: &mut Link, case: &Case, exposed: Exposure) -> Result<Window> {
        let (action, most_elements) = action(link, case)?;
        let level = case.fabric.completion;
        let may_inject = level == Some(Completion::Local);
        if !may_inject && case.fabric.inject_size.is_some_and(|size| size > 0) {
            return unsupported(
                "only writes and updates with `completion = local` can be injected",
            );
        }
        if matches!(action, Action::WriteData) && link.endpoint.terms().data_takes_receive {
            let most = link.endpoint.terms().recv_depth;
            if case.depth() as usize > most {
                return unsupported(format!("each writedata takes one of at most {most} receives"));
            } else if link.endpoint.has_counters() {
                return unsupported(
                    "it is left open whether a receive that writedata takes is counted",
                );
            }
        }

        let own = (exposed.bytes > 0).then(|| link.endpoint.expose(exposed)).transpose()?;
        let mut doors = Vec::from_iter(own.map(|door| (link.me, door)));
        let group = Group::new(&case.group(), link.me).expect("only its members expose");
        group.all_reduce(link, &mut doors, Vec::extend)?;
        let role = case.role(link.me);
        let door = doors.iter().find(|(owner, _)| role.targets.contains(owner));
        Ok(Window {
            action,
            level,
            may_inject,
            most_elements,
            door: door.map(|(_, door)| *door).unwrap_or_default(),
            origin: role.sources.first().copied().filter(|origin| *origin != link.me),
            writes: 0,
        })
    }

    #[inline(always)]
    fn issue(
        &mut self,
        link: &mut Link,
        action: Action,
        peer: Member,
        operation: &Operation,
        flags: u64,
    ) -> Result<()> {
        let address = self.door.start + operation.offset as u64;
        let (place, local) = (Place { peer, address, key: self.door.key }, operation.local);
        let injects = flags == 0 && self.may_inject && link.endpoint.can_inject(local.len);
        let data = matches!(action, Action::WriteData).then(|| self.next_data(link));
        link.post(|endpoint| match action {
            Action::Read => endpoint.try_read(place, local),
            Action::Atomic(atomic) if injects => endpoint.try_inject_atomic(place, local, atomic),
            Action::Atomic(atomic) => endpoint.try_atomic(place, operation, atomic, flags),
            _ if injects => endpoint.try_inject_write(place, local, data),
            _ => endpoint.try_write(place, local, data, flags),
        })
    }

    fn next_data(&mut self, link: &Link) -> u64 {
        self.writes += 1;
        link.endpoint.terms().remote_data(self.writes)
    }

    fn await_writedata(&mut self, link: &mut Link, origin: Member, epoch: Epoch) -> Result<()> {
        let window = epoch.window as usize;
        let receives = if link.endpoint.terms().data_takes_receive { window } else { 0 };
        for slot in 0..receives {
            link.post(|endpoint| endpoint.try_recv_arrival(slot, origin))?;
        }
        link.wait_until(|endpoint| endpoint.arrivals >= Some(window))?;
        link.endpoint.arrivals = link.endpoint.arrivals.map(|arrivals| arrivals - window);
        if link.endpoint.audit.is_on {
            let due = (0..window).map(|_| self.next_data(link)).collect();
            link.endpoint.audit.check_arrivals(due, epoch.size);
        } else {
            self.writes += window as u64;
        }
        link.send(origin, Tag::Ack, Span::default())
    }

    /// One more operation, on bytes that nobody reads. It cannot overtake the others, so its
    /// delivery proves theirs.
    fn flush(&mut self, link: &mut Link, target: Member) -> Result<()> {
        let (action, len) = match self.action {
            // A fetched value is proof that rests on no flag.
            Action::Atomic(update) => {
                let fetch = Atomic { kind: AtomicKind::Fetch, ..update };
                let can_fetch =
                    !link.endpoint.terms().fences && link.endpoint.atomic_limit(fetch).is_some();
                (Action::Atomic(if can_fetch { fetch } else { update }), 1 << update.shift)
            }
            action => (action, 1),
        };
        let (local, offset) = (link.endpoint.scratch(len), self.door.scratch);
        let fetched = Span { offset: local.offset + len, len };
        let fence = if link.endpoint.terms().fences { FI_FENCE } else { 0 };
        let flags = codes::completion(Some(Completion::Delivery)) | fence;
        // Both ways, neither side may send its next message while the other still flushes.
        self.origin
            .iter()
            .try_for_each(|origin| link.post_recv(*origin, Tag::Ack, Span::default()))?;
        self.issue(
            link,
            action,
            target,
            &Operation { local, offset, fetched, ..Operation::default() },
            flags,
        )?;
        link.wait_until(|endpoint| !endpoint.is_sending())?;
        self.origin
            .iter()
            .try_for_each(|origin| link.post_send(*origin, Tag::Ack, Span::default()))?;
        link.wait_all()
    }
}

/// With the most elements in one call.
fn action(link: &Link, case: &Case) -> Result<(Action, usize)> {
    let kind = match case.benchmark.pattern {
        Pattern::Atomic(kind) => kind,
        Pattern::OneSided(_, Access::Get) => return Ok((Action::Read, usize::MAX)),
        Pattern::OneSided(_, Access::WriteData) => return Ok((Action::WriteData, usize::MAX)),
        _ => return Ok((Action::Write, usize::MAX)),
    };
    let (datatype, op) = case.datatype.zip(case.op).expect("an atomic has both");
    let shift = datatype.width().ilog2();
    let atomic = Atomic { kind, datatype: codes::datatype(datatype), op: codes::op(op), shift };
    match link.endpoint.atomic_limit(atomic) {
        Some(most) => Ok((Action::Atomic(atomic), most)),
        None => {
            let provider = &link.endpoint.terms().provider;
            unsupported(format!("provider {provider} has no {} {op} on {datatype}", case.benchmark))
        }
    }
}

impl Remote<Link> for Window {
    fn call_for(&mut self, link: &mut Link, size: usize) -> Result<String, Unsupported> {
        let injects = self.may_inject && link.endpoint.can_inject(size);
        let call = match self.action {
            Action::Atomic(atomic) if size >> atomic.shift > self.most_elements => {
                let (provider, most) = (&link.endpoint.terms().provider, self.most_elements);
                return Err(Unsupported(format!(
                    "provider {provider} takes at most {most} elements"
                )));
            }
            Action::Read => "fi_read",
            Action::Write if injects => "fi_inject_write",
            Action::WriteData if injects => "fi_inject_writedata",
            Action::Write | Action::WriteData => "fi_writemsg",
            Action::Atomic(Atomic { kind, .. }) => match kind {
                AtomicKind::Update if injects => "fi_inject_atomic",
                AtomicKind::Update => "fi_atomicmsg",
                AtomicKind::Fetch => "fi_fetch_atomic",
                AtomicKind::Compare => "fi_compare_atomic",
            },
        };
        Ok(call.into())
    }

    fn inspect(
        &mut self,
        link: &mut Link,
        look: &mut dyn FnMut(&mut [u8], &mut [u8]),
    ) -> Result<()> {
        let (exposed, own) = link.endpoint.both_memories();
        look(exposed, own);
        Ok(())
    }

    fn begin(&mut self, link: &mut Link, target: Option<Member>) -> Result<()> {
        // A write that overtook the barrier would find its target unready, and take its receive.
        match (self.action, self.origin, target) {
            (Action::WriteData, Some(origin), _) => {
                link.endpoint.arrivals = Some(0);
                link.send(origin, Tag::Ack, Span::default())
            }
            (Action::WriteData, _, Some(target)) => link.recv(target, Tag::Ack, Span::default()),
            _ => Ok(()),
        }
    }

    fn end(&mut self, link: &mut Link, target: Option<Member>) -> Result<()> {
        link.endpoint.arrivals = None;
        match (self.action, self.level, target) {
            (Action::WriteData, ..) => Ok(()),
            (_, Some(Completion::Local | Completion::Transmit), Some(target)) => {
                self.flush(link, target)
            }
            _ => Ok(()),
        }
    }

    fn epoch(&mut self, link: &mut Link, epoch: Epoch, operations: &[Operation]) -> Result<()> {
        let has_data = matches!(self.action, Action::WriteData);
        let Some(target) = epoch.target else {
            let origin = epoch.origin.filter(|_| has_data);
            return origin.map_or(Ok(()), |origin| self.await_writedata(link, origin, epoch));
        };
        if has_data {
            link.post_recv(target, Tag::Ack, Span::default())?;
        }
        let flags = codes::completion(self.level);
        operations
            .iter()
            .try_for_each(|operation| self.issue(link, self.action, target, operation, flags))?;
        if has_data { link.wait_all() } else { link.wait_until(|endpoint| !endpoint.is_sending()) }
    }

    fn close(self: Box<Self>, link: &mut Link) -> Result<()> {
        link.endpoint.conceal();
        Ok(())
    }
}
