//! The buffers of a two-sided workload, with their filling and checking.

use super::{Batch, Finding, Layout, Slots};
use crate::model::protocol::Job;
use crate::model::traffic::Role;
use crate::worker::backend::{Member, Messaging};
use crate::worker::verify::payload::Flow;

/// A checked batch takes its slots in the order iteration, peer, place in the window.
pub struct Mailboxes<'a> {
    job: &'a Job,
    me: Member,
    layout: Layout,
    pub role: Role,
    pub outgoing: Slots,
    pub incoming: Slots,
    /// What the library says arrived, for each receive of a checked batch.
    pub lengths: Vec<usize>,
}

impl<'a> Mailboxes<'a> {
    pub fn new(job: &'a Job, me: Member, layout: Layout) -> Self {
        let (outgoing, incoming, lengths) = Default::default();
        Mailboxes { job, me, layout, role: job.case.role(me), outgoing, incoming, lengths }
    }

    pub fn prepare(&mut self, link: &mut impl Messaging, batch: &Batch) {
        let size = self.job.points[batch.point].size;
        let slots = |peers: &[Member]| match batch.checked_from {
            Some(_) => peers.len() * batch.iterations as usize * batch.window as usize,
            None => 1,
        };
        self.outgoing = Slots::new(self.layout.send, size, slots(&self.role.targets));
        self.incoming = Slots::new(self.layout.recv, size, slots(&self.role.sources));
        self.lengths.clear();
        self.lengths.reserve(slots(&self.role.sources));

        let (memory, mut outgoing, mut incoming) = (link.memory(), self.outgoing, self.incoming);
        for (from, message) in numbered(batch, &self.role.sources) {
            self.flow(batch, from, self.me).poison(message, &mut memory[incoming.take().range()]);
        }
        for (to, message) in numbered(batch, &self.role.targets) {
            self.flow(batch, self.me, to).fill(message, &mut memory[outgoing.take().range()]);
        }
    }

    pub fn check(&mut self, link: &mut impl Messaging, batch: &Batch) -> Result<u64, Finding> {
        let (memory, mut incoming, mut checked) = (link.memory(), self.incoming, 0);
        for (from, message) in numbered(batch, &self.role.sources) {
            let buffer = &memory[incoming.take().range()];
            self.flow(batch, from, self.me)
                .check(message, buffer, self.lengths[checked])
                .map_err(|damage| Finding { from: Some(from), message, damage })?;
            checked += 1;
        }
        Ok(checked as u64)
    }

    fn flow(&self, batch: &Batch, from: Member, to: Member) -> Flow {
        Flow::new(self.job.seed.wrapping_add(self.job.points[batch.point].size), from, to)
    }
}

/// The peer and number of each message of a checked batch, in slot order. None if unchecked.
fn numbered(batch: &Batch, peers: &[Member]) -> impl Iterator<Item = (Member, u64)> {
    let (iterations, window) = (u64::from(batch.iterations), u64::from(batch.window));
    let windows = batch.checked_from.into_iter().flat_map(move |first| {
        (0..iterations).map(move |i| first + i * window..first + (i + 1) * window)
    });
    windows.flat_map(move |numbers| {
        peers.iter().flat_map(move |peer| numbers.clone().map(move |number| (*peer, number)))
    })
}
