//! One loop per pattern, generic over the link. The driver runs them a batch at a time.

mod arrivals;
mod children;
mod collective;
mod compute;
mod copy;
mod handover;
mod mailboxes;
mod one_sided;
mod pack;
mod persistent;
mod pingpong;
mod remote_data;
pub mod saboteur;
mod slots;
mod stream;
mod textbook;
mod two_sided;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use self::saboteur::Saboteur;
use self::slots::Regions;
use super::backend::Member;
use super::backend::capabilities::{Capabilities, Unsupported};
use super::clock::Stopwatch;
use super::group::Group;
use super::memory::cuda::{Gpu, HostMemory};
use super::memory::{Home, Placement};
use crate::model::catalogue::Pattern;
use crate::model::fault::Damage;
use crate::model::protocol::Job;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Its place in the job.
    pub point: usize,
    pub size: u64,
    pub iterations: u32,
    pub window: u32,
    /// Its samples count.
    pub timed: bool,
    /// In a checked batch, the number of its first message.
    pub checked_from: Option<u64>,
    pub expected: Duration,
}

impl Batch {
    /// To each peer.
    fn messages(&self) -> usize {
        self.iterations as usize * self.window as usize
    }

    /// The numbers of those messages. None if the batch is not checked.
    fn numbers(&self) -> std::ops::Range<u64> {
        self.checked_from.map_or(0..0, |first| first..first + self.messages() as u64)
    }

    /// Payloads differ from size to size.
    fn seed(&self, job: &Job) -> u64 {
        job.seed.wrapping_add(self.size)
    }
}

/// A message that failed its check.
pub struct Finding {
    pub from: Option<Member>,
    pub message: u64,
    pub damage: Damage,
}

/// The number of messages that were right, or the first wrong one.
pub type Checked = Result<u64, Finding>;

/// What a workload works with.
pub struct Tools<'a, L> {
    pub link: &'a mut L,
    pub group: Group,
    pub watch: Stopwatch,
    pub saboteur: Option<&'a mut Saboteur>,
}

pub trait Workload<L> {
    /// How the library does this size, if that is worth saying, or why it cannot.
    fn algorithm(&mut self, _: &mut L, _size: u64) -> Result<Option<String>, Unsupported> {
        Ok(None)
    }

    /// Points the buffers, and in a checked batch fills them. Not timed.
    fn prepare(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()>;

    /// The timed loop: on each member whose clock counts, one lap per iteration.
    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()>;

    /// After a checked batch.
    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked>;

    fn finish(self: Box<Self>, _: &mut L) -> Result<()> {
        Ok(())
    }
}

/// A member's buffers for a job, and its GPU if it has one.
pub struct Quarters<'a> {
    regions: Regions,
    home: Rc<Home>,
    gpu: Option<&'a Rc<Gpu>>,
}

impl<'a> Quarters<'a> {
    fn new(
        link: &mut impl Capabilities,
        placement: Placement,
        regions: Regions,
        gpu: Option<&'a Rc<Gpu>>,
    ) -> Result<Self> {
        if placement.is_pinned() {
            link.reserve_unpinned(regions.end)?;
        } else {
            // The group's messages and the acknowledgements stay on the host.
            link.reserve(if placement.is_direct() { regions.send } else { regions.end })?;
        }
        let mut home = Home::new(placement, gpu, regions.end)?;
        home.pin(link.memory(), regions.send..regions.end, HostMemory::Unused)?;
        link.attach(home.direct_block())?;
        let regions = if placement.is_direct() { regions.on_gpu() } else { regions };
        Ok(Quarters { regions, home: Rc::new(home), gpu })
    }
}

/// Reserves the job's memory and builds its workload.
pub fn for_job<'a, L: Capabilities + 'static>(
    link: &mut L,
    job: &'a Job,
    me: Member,
    gpu: Option<&Rc<Gpu>>,
) -> Result<Box<dyn Workload<L> + 'a>> {
    let extent = job.extent(me);
    let placement = Placement::of(&job.case, job.seat(me));
    let mut quarters = || Quarters::new(link, placement, Regions::new(extent), gpu);
    Ok(match job.case.benchmark.pattern {
        Pattern::TwoSided(shape, _) => {
            Box::new(two_sided::TwoSided::new(job, me, quarters()?, shape)?)
        }
        Pattern::Collective(which) => {
            let quarters = quarters()?;
            Box::new(collective::Collectives::new(link, job, me, quarters, which)?)
        }
        Pattern::OneSided(..) | Pattern::Atomic(_) => {
            let quarters = quarters()?;
            Box::new(one_sided::OneSided::new(link, job, me, quarters)?)
        }
        Pattern::Pack { external } => {
            let regions = quarters()?.regions;
            Box::new(pack::Pack::new(link, job, regions, external)?)
        }
        Pattern::Copy => Box::new(copy::Copies::new(job, extent, gpu)?),
        Pattern::Startup => bail!("the console measures startup itself"),
    })
}
