//! What happens to a buffer on its way to the library and back, inside the timed span: staging,
//! touching managed pages, and injected faults. The loops are the same with or without it.

use anyhow::Result;

use super::saboteur::Saboteur;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{Call, Epoch, Operation};
use crate::worker::backend::{Member, Messaging, Tag};
use crate::worker::memory::Home;
use crate::worker::verify::collective::CollectiveModel;

/// A link whose data messages are handled.
pub struct Handled<'a, L> {
    link: &'a mut L,
    home: &'a Home,
    saboteur: Option<&'a mut Saboteur>,
    posted: Vec<Span>,
}

impl<'a, L: Messaging> Handled<'a, L> {
    pub fn new(
        link: &'a mut L,
        home: &'a Home,
        saboteur: Option<&'a mut Saboteur>,
        most_posted: usize,
    ) -> Self {
        Handled { link, home, saboteur, posted: Vec::with_capacity(most_posted) }
    }

    fn outgoing(&mut self, tag: Tag, data: Span) -> Result<Span> {
        if tag != Tag::Data {
            return Ok(data);
        }
        self.home.before_send([data])?;
        Ok(self.saboteur.as_mut().map_or(data, |saboteur| saboteur.on_send(data)))
    }

    fn arrived(&mut self) -> Result<()> {
        self.home.after_receive(self.posted.iter().copied())?;
        if let Some(saboteur) = &mut self.saboteur {
            for into in &self.posted {
                saboteur.on_receive(&mut self.home.view(self.link.memory()).part(*into));
            }
        }
        self.posted.clear();
        Ok(())
    }
}

impl<L: Messaging> Messaging for Handled<'_, L> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.link.reserve(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.link.memory()
    }

    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.outgoing(tag, data)?;
        self.link.send(to, tag, data)
    }

    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.posted.extend((tag == Tag::Data).then_some(into));
        self.link.recv(from, tag, into).and_then(|()| self.arrived())
    }

    fn post_send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        let data = self.outgoing(tag, data)?;
        self.link.post_send(to, tag, data)
    }

    fn post_recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.posted.extend((tag == Tag::Data).then_some(into));
        self.link.post_recv(from, tag, into)
    }

    fn wait_all(&mut self) -> Result<()> {
        self.link.wait_all().and_then(|()| self.arrived())
    }

    fn received_len(&self, nth: usize) -> usize {
        self.link.received_len(nth)
    }
}

/// The parts of a collective's buffers that a rank gives and gets, worked out before the timed loop.
pub struct CallBuffers {
    me: Member,
    /// For another root and for this rank as the root, in a call whose receive buffer is at `RECV`.
    extents: [[Span; 2]; 2],
}

impl CallBuffers {
    const RECV: usize = 1 << 60;

    pub fn new(model: &CollectiveModel, size: u64, me: Member) -> CallBuffers {
        let (send, recv) = (Span::default(), Span { offset: Self::RECV, len: 0 });
        let extents = [me ^ 1, me].map(|root| model.extents(size, Call { root, send, recv }));
        CallBuffers { me, extents }
    }

    pub fn given(&self, call: Call) -> Span {
        self.within(call, 0)
    }

    pub fn received(&self, call: Call) -> Span {
        self.within(call, 1)
    }

    fn within(&self, call: Call, which: usize) -> Span {
        let span = self.extents[usize::from(call.root == self.me)][which];
        let buffer = if span.offset < Self::RECV { call.send } else { call.recv };
        Span { offset: buffer.offset + span.offset % Self::RECV, ..span }
    }
}

/// Staged puts and gets. Only the target can copy between its GPU and the memory that it exposes,
/// so the two tell each other when, as an application would have to.
pub struct StagedEpochs<'a> {
    pub own: &'a Home,
    pub exposed: &'a Home,
    pub is_get: bool,
    /// The library has a part for the target in each epoch.
    pub is_active: bool,
}

impl StagedEpochs<'_> {
    /// `operations` are the window's, at either end. `run` is the epoch itself.
    pub fn around<L: Messaging>(
        &self,
        link: &mut L,
        Epoch { target, origin, .. }: Epoch,
        operations: &[Operation],
        run: impl FnOnce(&mut L) -> Result<()>,
    ) -> Result<()> {
        let local = target.iter().flat_map(|_| operations).map(|operation| operation.local);
        let remote = origin.iter().flat_map(|_| operations).map(Operation::remote);
        if self.is_get {
            self.exposed.before_send(remote.clone())?;
            signal(link, origin, target)?;
        } else {
            self.own.before_send(local.clone())?;
        }
        // On a connection, a message with no receive can hold up the operations behind it.
        let early = origin.filter(|_| target.is_some());
        early.iter().try_for_each(|from| link.post_recv(*from, Tag::Ack, Span::default()))?;
        if target.is_some() || self.is_active {
            run(link)?;
        }
        if self.is_get {
            // Before the signal, or the target's next copy would run beside this one.
            self.own.after_receive(local)?;
        }
        signal(link, target, origin.filter(|_| early.is_none()))?;
        if !self.is_get {
            self.exposed.after_receive(remote)?;
            signal(link, origin, target)?;
        }
        Ok(())
    }
}

fn signal(link: &mut impl Messaging, to: Option<Member>, from: Option<Member>) -> Result<()> {
    from.iter().try_for_each(|from| link.post_recv(*from, Tag::Ack, Span::default()))?;
    to.iter().try_for_each(|to| link.post_send(*to, Tag::Ack, Span::default()))?;
    link.wait_all()
}
