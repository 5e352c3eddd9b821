//! What the buffers of a one-sided batch hold before it, and must hold after it.

use anyhow::Result;

use super::saboteur::Saboteur;
use super::{Batch, Checked, Finding};
use crate::model::catalogue::{Access, AtomicKind, Pattern};
use crate::model::fault::Damage;
use crate::model::protocol::Job;
use crate::model::traffic::Role;
use crate::worker::backend::capabilities::Operation;
use crate::worker::backend::{Member, Messaging};
use crate::worker::group::Group;
use crate::worker::memory::Bytes;
use crate::worker::verify::atomic::{Atomics, Part};
use crate::worker::verify::counter::{Counter, Tickets};
use crate::worker::verify::payload::Flow;

pub struct RemoteData<'a> {
    job: &'a Job,
    me: Member,
    pub role: Role,
    /// The size and window for which the timed atomics' buffers hold zeros, which cannot overflow.
    zeroed_for: Option<(u64, u32)>,
    tickets: Tickets,
}

impl<'a> RemoteData<'a> {
    pub fn new(job: &'a Job, me: Member) -> Self {
        RemoteData {
            job,
            me,
            role: job.case.role(me),
            zeroed_for: None,
            tickets: Tickets::default(),
        }
    }

    fn pattern(&self) -> Pattern {
        self.job.case.benchmark.pattern
    }

    fn atomics(&self, batch: &Batch, origin: Member) -> Atomics {
        let (datatype, op) =
            self.job.case.datatype.zip(self.job.case.op).expect("an atomic has both");
        Atomics::new(datatype, op, batch.seed(self.job), origin)
    }

    fn counter(&self, batch: &Batch) -> Counter {
        let updates = batch.messages() as u64 * u64::from(self.job.case.ranks);
        Counter::new(
            self.job.case.datatype.expect("an atomic has one"),
            batch.numbers().start,
            updates,
        )
    }

    pub fn needs_filling(&self, batch: &Batch) -> bool {
        let is_atomic = matches!(self.pattern(), Pattern::Atomic(_));
        batch.checked_from.is_some()
            || is_atomic && self.zeroed_for != Some((batch.size, batch.window))
    }

    pub fn fill(
        &mut self,
        batch: &Batch,
        operations: &[Operation],
        mut exposed: Bytes,
        mut own: Bytes,
    ) {
        let (target, origin) =
            (self.role.targets.first().copied(), self.role.sources.first().copied());
        self.zeroed_for = batch.checked_from.is_none().then_some((batch.size, batch.window));
        for (nth, operation) in (0..).zip(operations) {
            let message = batch.checked_from.map(|first| first + nth);
            if let Some(origin) = origin {
                self.fill_target(batch, message, origin, exposed.part(operation.remote()));
            }
            if let Some(target) = target {
                self.fill_origin(batch, message, target, operation, &mut own);
            }
        }
    }

    fn fill_target(&self, batch: &Batch, message: Option<u64>, origin: Member, mut bytes: Bytes) {
        let (Some(message), seed) = (message, batch.seed(self.job)) else { return bytes.zero() };
        match self.pattern() {
            Pattern::OneSided(_, Access::Get) => {
                Flow::new(seed, self.me, origin).fill(message, bytes)
            }
            Pattern::OneSided(..) => Flow::new(seed, origin, self.me).poison(message, bytes),
            _ if self.job.case.is_contended() => {
                bytes.edit(|bytes| self.counter(batch).fill_start(bytes))
            }
            _ => self.atomics(batch, origin).fill(Part::Target, message, bytes),
        }
    }

    fn fill_origin(
        &self,
        batch: &Batch,
        message: Option<u64>,
        target: Member,
        operation: &Operation,
        own: &mut Bytes,
    ) {
        let Operation { local, compare, fetched, .. } = operation;
        let (Some(message), seed) = (message, batch.seed(self.job)) else {
            return [local, compare].iter().for_each(|span| own.part(**span).zero());
        };
        match self.pattern() {
            Pattern::OneSided(_, Access::Get) => {
                Flow::new(seed, target, self.me).poison(message, own.part(*local))
            }
            Pattern::OneSided(..) => {
                Flow::new(seed, self.me, target).fill(message, own.part(*local))
            }
            _ if self.job.case.is_contended() => {
                own.part(*local).edit(|bytes| self.counter(batch).fill_step(bytes));
                own.part(*fetched).edit(|bytes| bytes.fill(0xff));
            }
            _ => {
                let parts =
                    [(Part::Operand, local), (Part::Compare, compare), (Part::Unfetched, fetched)];
                for (part, span) in parts {
                    self.atomics(batch, self.me).fill(part, message, own.part(*span));
                }
            }
        }
    }

    pub fn check(
        &mut self,
        batch: &Batch,
        operations: &[Operation],
        mut exposed: Bytes,
        mut own: Bytes,
        mut saboteur: Option<&mut Saboteur>,
    ) -> Checked {
        let (seed, me, contended) = (batch.seed(self.job), self.me, self.job.case.is_contended());
        let (mut checked, mut tickets) = (0, Tickets::default());
        let mut judge =
            |from,
             message,
             mut bytes: Bytes,
             check: &mut dyn FnMut(&Bytes) -> Result<(), Damage>| {
                saboteur.iter_mut().for_each(|saboteur| saboteur.on_receive(&mut bytes));
                checked += 1;
                check(&bytes).map_err(|damage| Finding {
                    from: Some(from).filter(|_| !contended),
                    message,
                    damage,
                })
            };
        for (message, operation) in batch.numbers().zip(operations) {
            if let Some(&origin) = self.role.sources.first() {
                let mut judge = |check: &mut dyn FnMut(&Bytes) -> _| {
                    judge(origin, message, exposed.part(operation.remote()), check)
                };
                match self.pattern() {
                    Pattern::OneSided(_, Access::Get) => {}
                    Pattern::OneSided(..) => judge(&mut |got| {
                        Flow::new(seed, origin, me).check(message, got, got.size())
                    })?,
                    _ if contended && message > batch.numbers().start => {}
                    _ if contended => {
                        judge(&mut |got| got.read(|got| self.counter(batch).check_end(got)))?
                    }
                    _ => judge(&mut |got| {
                        self.atomics(batch, origin).check(Part::Result, message, got)
                    })?,
                }
            }
            if let Some(&target) = self.role.targets.first() {
                let Operation { local, fetched, .. } = *operation;
                match self.pattern() {
                    Pattern::OneSided(_, Access::Get) => {
                        judge(target, message, own.part(local), &mut |got| {
                            Flow::new(seed, target, me).check(message, got, got.size())
                        })?;
                    }
                    Pattern::OneSided(..) | Pattern::Atomic(AtomicKind::Update) => {}
                    _ if contended => {
                        judge(target, message, own.part(fetched), &mut |got| {
                            got.read(|got| self.counter(batch).take(got, &mut tickets))
                        })?;
                    }
                    _ => judge(target, message, own.part(fetched), &mut |got| {
                        self.atomics(batch, me).check(Part::Target, message, got)
                    })?,
                }
            }
        }
        self.tickets = tickets;
        Ok(checked)
    }

    /// After `check`, on every member: whether two updates of a contended counter saw the same value.
    pub fn find_repeated_fetch(
        &mut self,
        group: &Group,
        link: &mut impl Messaging,
        batch: &Batch,
    ) -> Result<Option<Finding>> {
        if !self.job.case.is_contended() {
            return Ok(None);
        }
        let mut tickets = std::mem::take(&mut self.tickets);
        group.reduce(link, &mut tickets, Tickets::merge)?;
        let damage = self.counter(batch).repeat(&tickets).filter(|_| group.leads());
        Ok(damage.map(|damage| Finding { from: None, message: batch.numbers().start, damage }))
    }
}
