//! The driver's own copies, with no fabric: a lap queues a window of them and waits.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::slots::Slots;
use super::{Batch, Checked, Finding, Tools, Workload};
use crate::model::case::MemoryKind;
use crate::model::footprint::Extent;
use crate::model::protocol::Job;
use crate::worker::arena::Arena;
use crate::worker::memory::cuda::{Gpu, HostMemory};
use crate::worker::memory::{Bytes, Home, Placement};
use crate::worker::verify::payload::Flow;

/// The source or the destination. The home is dropped before the memory that it pins.
struct End {
    home: Home,
    host: Arena,
    slots: Slots,
}

impl End {
    fn new(kind: MemoryKind, gpu: &Rc<Gpu>, bytes: u64) -> Result<End> {
        let mut host = Arena::new(if kind.is_on_gpu() { 1 } else { bytes as usize })?;
        let mut home = Home::new(Placement::plain(kind), Some(gpu), bytes as usize)?;
        home.pin(host.bytes(), 0..bytes as usize, HostMemory::Unused)?;
        Ok(End { home, host, slots: Slots::default() })
    }

    fn open(&mut self) -> (Bytes<'_>, Slots) {
        (self.home.view(self.host.bytes()), self.slots)
    }
}

pub struct Copies<'a> {
    job: &'a Job,
    gpu: Rc<Gpu>,
    from: End,
    to: End,
    /// The timed copies so far.
    turns: usize,
}

impl<'a> Copies<'a> {
    pub fn new(job: &'a Job, extent: Extent, gpu: Option<&Rc<Gpu>>) -> Result<Self> {
        let gpu = gpu.context("the rank has no GPU")?.clone();
        let from = End::new(job.case.memory.0, &gpu, extent.send)?;
        let to = End::new(job.case.memory.1, &gpu, extent.recv)?;
        Ok(Copies { job, gpu, from, to, turns: 0 })
    }

    fn flow(&self, batch: &Batch) -> Flow {
        Flow::new(batch.seed(self.job), 0, 0)
    }
}

impl<L> Workload<L> for Copies<'_> {
    fn prepare(&mut self, _: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let timed = self.job.case.timed_slots(batch.size) as usize;
        let flow = self.flow(batch);
        let slots = match batch.checked_from {
            Some(_) => Slots::new(0, batch.size, batch.messages()),
            None => Slots::new(0, batch.size, timed).after(self.turns),
        };
        (self.from.slots, self.to.slots) = (slots, slots);
        self.turns += batch.messages();
        let ((mut from, mut slots), (mut to, _)) = (self.from.open(), self.to.open());
        for message in batch.numbers() {
            let span = slots.take();
            flow.fill(message, from.part(span));
            flow.poison(message, to.part(span));
        }
        Ok(())
    }

    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let ((mut from, mut slots), (mut to, _)) = (self.from.open(), self.to.open());
        tools.watch.start();
        for _ in 0..batch.iterations {
            self.gpu.copy(&mut to, &mut from, (0..batch.window).map(|_| slots.take()))?;
            tools.watch.lap();
        }
        Ok(())
    }

    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked> {
        let (flow, (mut to, mut slots)) = (self.flow(batch), self.to.open());
        for message in batch.numbers() {
            let mut buffer = to.part(slots.take());
            tools.saboteur.iter_mut().for_each(|saboteur| saboteur.on_receive(&mut buffer));
            if let Err(damage) = flow.check(message, &buffer, buffer.size()) {
                return Ok(Err(Finding { from: None, message, damage }));
            }
        }
        Ok(Ok(batch.messages() as u64))
    }
}
