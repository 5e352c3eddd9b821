//! The buffers of a two-sided workload, with their filling and checking.

use super::slots::{Regions, Slots};
use super::{Batch, Checked, Finding};
use crate::model::protocol::Job;
use crate::model::traffic::Role;
use crate::worker::backend::Member;
use crate::worker::backend::capabilities::LOST;
use crate::worker::memory::Bytes;
use crate::worker::verify::guard::Guard;
use crate::worker::verify::payload::Flow;

/// A checked batch takes its slots in the order iteration, peer, place in the window.
pub struct Mailboxes<'a> {
    pub job: &'a Job,
    me: Member,
    regions: Regions,
    /// The timed messages so far.
    turns: usize,
    /// For each byte of a tile, whether it is sent.
    mask: Option<Vec<bool>>,
    pub role: Role,
    pub outgoing: Slots,
    pub incoming: Slots,
    /// What the library says arrived, for each receive of a checked batch.
    pub lengths: Vec<usize>,
}

impl<'a> Mailboxes<'a> {
    pub fn new(job: &'a Job, me: Member, regions: Regions) -> Self {
        let (outgoing, incoming, lengths) = Default::default();
        let (role, mask) = (job.role(me), job.case.layout.as_ref().map(|layout| layout.mask()));
        Mailboxes { job, me, regions, turns: 0, mask, role, outgoing, incoming, lengths }
    }

    pub fn prepare(&mut self, mut memory: Bytes, batch: &Batch) {
        let slots = |first, peers: &[Member]| match batch.checked_from {
            Some(_) => Slots::new(first, batch.size, peers.len() * batch.messages()),
            None => {
                let count = self.job.case.timed_slots(batch.size) as usize;
                Slots::new(first, batch.size, count).after(self.turns * peers.len())
            }
        };
        self.outgoing = slots(self.regions.send, &self.role.targets);
        self.incoming = slots(self.regions.recv, &self.role.sources);
        self.turns += batch.messages();
        self.lengths.clear();
        self.lengths.reserve(self.role.sources.len() * batch.numbers().count());

        let (seed, mut outgoing, mut incoming) =
            (batch.seed(self.job), self.outgoing, self.incoming);
        let guard = Guard::new(seed, self.me, incoming.whole());
        for (from, message) in numbered(batch, &self.role.sources) {
            let slot = incoming.take();
            Flow::new(seed, from, self.me).poison(message, memory.part(slot));
            guard.set(&mut memory, slot);
        }
        for (to, message) in numbered(batch, &self.role.targets) {
            Flow::new(seed, self.me, to).fill(message, memory.part(outgoing.take()));
        }
    }

    pub fn check(&mut self, mut memory: Bytes, batch: &Batch) -> Checked {
        let (seed, mut incoming, mut checked) = (batch.seed(self.job), self.incoming, 0);
        let guard = Guard::new(seed, self.me, incoming.whole());
        for ((from, message), length) in numbered(batch, &self.role.sources).zip(&self.lengths) {
            let slot = incoming.take();
            let (flow, buffer) = (Flow::new(seed, from, self.me), &memory.part(slot));
            let verdict = match &self.mask {
                _ if *length == LOST => continue,
                Some(mask) if *length == buffer.size() => {
                    buffer.read(|bytes| flow.check_with_gaps(message, bytes, mask))
                }
                _ => flow.check(message, buffer, *length),
            };
            let verdict = verdict.and_then(|()| guard.check(&mut memory, slot));
            verdict.map_err(|damage| Finding { from: Some(from), message, damage })?;
            checked += 1;
        }
        Ok(checked)
    }
}

/// The peer and number of each message of a checked batch, in slot order. None if unchecked.
fn numbered(batch: &Batch, peers: &[Member]) -> impl Iterator<Item = (Member, u64)> {
    let window = u64::from(batch.window);
    batch.numbers().step_by(window as usize).flat_map(move |first| {
        peers
            .iter()
            .flat_map(move |peer| (first..first + window).map(move |number| (*peer, number)))
    })
}
