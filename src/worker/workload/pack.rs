//! The datatype engine alone: a lap packs a buffer and unpacks it again.

use anyhow::Result;

use super::slots::{Regions, Slots};
use super::{Batch, Checked, Finding, Tools, Workload};
use crate::model::protocol::Job;
use crate::model::result::Phase;
use crate::worker::backend::capabilities::{Capabilities, Packer};
use crate::worker::verify::packing::{PackModel, Sizes};

pub struct Pack<'a, L> {
    job: &'a Job,
    regions: Regions,
    packer: Box<dyn Packer<L>>,
    model: PackModel,
    /// The data, its packed form, and the data again.
    slots: [Slots; 3],
    stated_size: usize,
    /// Where packing and unpacking ended, for each iteration of a checked batch.
    positions: Vec<(usize, usize)>,
}

impl<'a, L: Capabilities> Pack<'a, L> {
    pub fn new(link: &mut L, job: &'a Job, regions: Regions, external: bool) -> Result<Self> {
        let (datatype, layout) =
            job.case.datatype.zip(job.case.layout.as_ref()).expect("packing has both");
        let (packer, model) = (link.packer(&job.case)?, PackModel::new(datatype, layout, external));
        Ok(Pack {
            job,
            regions,
            packer,
            model,
            slots: Default::default(),
            stated_size: 0,
            positions: Vec::new(),
        })
    }
}

impl<L: Capabilities> Workload<L> for Pack<'_, L> {
    fn prepare(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let count = batch.numbers().count().max(1);
        let Regions { send, second, recv, .. } = self.regions;
        self.slots = [send, second, recv].map(|first| Slots::new(first, batch.size, count));
        self.stated_size = self.packer.prepare(batch.size as usize)?;
        self.positions.clear();
        self.positions.reserve(count);
        let mut slots = self.slots;
        for message in batch.numbers() {
            let buffers = tools
                .link
                .memory()
                .get_disjoint_mut(slots.each_mut().map(|slots| slots.take().range()))?;
            self.model.fill(batch.seed(self.job), message, buffers);
        }
        Ok(())
    }

    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let mut slots = self.slots;
        for _ in 0..batch.iterations {
            let [data, packed, again] = slots.each_mut().map(Slots::take);
            tools.watch.start();
            let written = self.packer.pack(tools.link, data, packed)?;
            tools.watch.split(Phase::Pack);
            let read = self.packer.unpack(tools.link, packed, again)?;
            tools.watch.stop_with(Phase::Unpack);
            self.positions.extend(batch.checked_from.map(|_| (written, read)));
        }
        Ok(())
    }

    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked> {
        let mut slots = self.slots;
        for (message, &(written, read)) in batch.numbers().zip(&self.positions) {
            let [_, packed, again] = tools
                .link
                .memory()
                .get_disjoint_mut(slots.each_mut().map(|slots| slots.take().range()))?;
            if let Some(saboteur) = &mut tools.saboteur {
                saboteur.on_receive(&mut packed.into());
                saboteur.on_receive(&mut again.into());
            }
            let sizes = Sizes { stated: self.stated_size, written, read };
            if let Err(damage) =
                self.model.check(batch.seed(self.job), message, packed, again, sizes)
            {
                return Ok(Err(Finding { from: None, message, damage }));
            }
        }
        Ok(Ok(self.positions.len() as u64))
    }
}
