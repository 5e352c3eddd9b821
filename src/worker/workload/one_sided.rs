//! Windows of puts, gets or atomics. A lap is one epoch, or both turns of a ping-pong.

use std::rc::Rc;

use anyhow::Result;

use super::arrivals::Arrivals;
use super::handover::StagedEpochs;
use super::remote_data::RemoteData;
use super::slots::{ACK_IN, ACK_OUT, Regions, Slots};
use super::{Batch, Checked, Quarters, Tools, Workload};
use crate::model::case::RmaSync;
use crate::model::catalogue::{Access, Pattern};
use crate::model::footprint::PAGE;
use crate::model::protocol::Job;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{
    Capabilities, Epoch, Exposure, Operation, Remote, Unsupported,
};
use crate::worker::backend::{Member, Tag};
use crate::worker::memory::cuda::HostMemory;
use crate::worker::memory::{Home, Placement};

pub struct OneSided<'a, L> {
    job: &'a Job,
    regions: Regions,
    own: Rc<Home>,
    /// It is dropped before the memory that it pins.
    exposed: Home,
    remote: Box<dyn Remote<L>>,
    data: RemoteData<'a>,
    /// Those of every iteration if the batch is checked, else those of one.
    operations: Vec<Operation>,
    arrivals: Arrivals,
}

impl<'a, L: Capabilities> OneSided<'a, L> {
    pub fn new(link: &mut L, job: &'a Job, me: Member, quarters: Quarters) -> Result<Self> {
        let Quarters { regions, home: own, gpu } = quarters;
        let (bytes, page) = (regions.exposed, PAGE as usize);
        let placement = Placement::of(&job.case, me);
        let mut exposed = Home::new(placement, gpu, bytes.next_multiple_of(page) + page)?;
        let mut remote =
            link.expose(&job.case, Exposure { bytes, on_gpu: exposed.direct_block() })?;
        if placement.is_pinned() {
            let mut pinned = Ok(());
            remote.inspect(link, &mut |host, _| {
                pinned = exposed.pin(host, 0..bytes, HostMemory::Window)
            })?;
            pinned?;
        }
        Ok(OneSided {
            job,
            regions,
            own,
            exposed,
            remote,
            data: RemoteData::new(job, me),
            operations: Vec::new(),
            arrivals: Arrivals::default(),
        })
    }

    fn run_epochs(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let (case, role) = (&self.job.case, &self.data.role);
        let (target, origin) = (role.targets.first().copied(), role.sources.first().copied());
        let is_active = matches!(case.sync, Some(RmaSync::Fence | RmaSync::Pscw))
            || matches!(case.benchmark.pattern, Pattern::OneSided(_, Access::WriteData));
        let staged = case.is_staged().then(|| StagedEpochs {
            own: &self.own,
            exposed: &self.exposed,
            is_get: matches!(case.benchmark.pattern, Pattern::OneSided(_, Access::Get)),
            is_active,
        });
        let is_active = is_active || staged.is_some();
        if target.is_none() && !is_active {
            return Ok(());
        }
        let whole = Epoch {
            target,
            origin,
            window: batch.window,
            size: batch.size as usize,
            is_reply: false,
        };
        let (mine, theirs) = (Epoch { origin: None, ..whole }, Epoch { target: None, ..whole });
        let epochs = match (case.takes_turns(), role.leads) {
            (false, _) => vec![whole],
            (true, true) => vec![mine, Epoch { is_reply: true, ..theirs }],
            (true, false) => vec![theirs, Epoch { is_reply: true, ..mine }],
        };
        // With nothing else to tie the two directions together, one clock would cover only one.
        let partner = origin.filter(|_| !is_active && !case.is_contended());
        let windows =
            self.operations.chunks(batch.window as usize).cycle().take(batch.iterations as usize);

        let Tools { link, watch, saboteur, .. } = tools;
        self.remote.begin(link, target)?;
        let is_bare = partner.is_none() && staged.is_none() && saboteur.is_none();
        if is_bare && role.leads && target.is_some() && !case.takes_turns() {
            self.remote.time_epochs(link, whole, windows, watch)?;
            return self.end_epochs(link, batch, target);
        }
        watch.start();
        for operations in windows {
            // On a connection, a message with no receive can hold up the operations behind it.
            if let Some(partner) = partner {
                link.post_recv(partner, Tag::Ack, ACK_IN)?;
            }
            for epoch in &epochs {
                let issued = if epoch.target.is_some() { operations } else { &[] };
                let mut run = |link: &mut L| self.remote.epoch(link, *epoch, issued);
                match &staged {
                    Some(staged) => staged.around(*link, *epoch, operations, run)?,
                    None => run(link)?,
                }
            }
            if let Some(partner) = partner {
                link.post_send(partner, Tag::Ack, ACK_OUT)?;
                link.wait_all()?;
            }
            if let Some(saboteur) = saboteur {
                saboteur.on_send(Span::default());
            }
            if role.leads {
                watch.lap();
            }
        }
        self.end_epochs(link, batch, target)
    }

    fn end_epochs(&mut self, link: &mut L, batch: &Batch, target: Option<Member>) -> Result<()> {
        if batch.checked_from.is_some() && target.is_some() {
            let (pattern, own) = (self.job.case.benchmark.pattern, self.remote.glance(link));
            self.arrivals = Arrivals::note(pattern, batch, &self.operations, self.own.view(own));
        }
        self.remote.end(link, target)
    }
}

impl<L: Capabilities> Workload<L> for OneSided<'_, L> {
    fn algorithm(&mut self, link: &mut L, size: u64) -> Result<Option<String>, Unsupported> {
        self.remote.call_for(link, size as usize).map(Some)
    }

    fn prepare(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let case = &self.job.case;
        let (count, slots) = match batch.checked_from {
            Some(_) => (batch.messages(), batch.messages()),
            None => (batch.window as usize, case.timed_slots(batch.size) as usize),
        };
        let [mut local, mut compare, mut fetched] =
            [self.regions.send, self.regions.second, self.regions.recv]
                .map(|first| Slots::new(first, batch.size, slots));
        let mut remote = Slots::new(0, batch.size, if case.is_contended() { 1 } else { slots });
        let is_atomic = matches!(case.benchmark.pattern, Pattern::Atomic(_));
        let if_atomic = |span| if is_atomic { span } else { Span::default() };
        let operation = |_| Operation {
            local: local.take(),
            offset: remote.take().offset,
            compare: if_atomic(compare.take()),
            fetched: if_atomic(fetched.take()),
        };
        self.operations = (0..count).map(operation).collect();

        let (data, operations) = (&mut self.data, &self.operations);
        if data.needs_filling(batch) {
            self.remote.inspect(tools.link, &mut |exposed, own| {
                data.fill(batch, operations, self.exposed.view(exposed), self.own.view(own))
            })?;
        }
        Ok(())
    }

    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        self.run_epochs(tools, batch)?;
        // A passive target waits here, and only then is its memory its own again. It listens
        // first, since on a connection its word could hold up the origin's operations.
        if tools.group.leads() {
            tools.group.tell(tools.link, &())
        } else {
            tools.group.hear(tools.link)
        }?;
        tools.group.barrier(tools.link)
    }

    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked> {
        let (Tools { link, saboteur, group, .. }, mut checked) = (tools, Ok(0));
        let (data, operations) = (&mut self.data, &self.operations);
        self.remote.inspect(link, &mut |exposed, own| {
            let (exposed, own) = (self.exposed.view(exposed), self.own.view(own));
            checked = data.check(batch, operations, exposed, own, saboteur.as_deref_mut());
        })?;
        let repeated = data.find_repeated_fetch(group, *link, batch)?;
        // An injected fault changes the bytes after they were noted.
        let late =
            self.arrivals.first_late(self.own.view(link.memory())).filter(|_| saboteur.is_none());
        Ok(checked.and_then(|count| repeated.or(late).map_or(Ok(count), Err)))
    }

    fn finish(self: Box<Self>, link: &mut L) -> Result<()> {
        drop(self.exposed);
        self.remote.close(link)
    }
}
