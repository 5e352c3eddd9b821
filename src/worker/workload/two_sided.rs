//! Runs the ping-pong or the stream loop on the link, with persistent requests, staging or injected
//! faults in between where the case asks for them.

use std::rc::Rc;

use anyhow::Result;

use super::children::Children;
use super::handover::Handled;
use super::mailboxes::Mailboxes;
use super::persistent::Replay;
use super::saboteur::Saboteur;
use super::{Batch, Checked, Quarters, Tools, Workload, pingpong, stream};
use crate::model::catalogue::{Form, Shape};
use crate::model::protocol::Job;
use crate::worker::backend::capabilities::Capabilities;
use crate::worker::backend::{Member, Messaging};
use crate::worker::clock::Stopwatch;
use crate::worker::memory::Home;

/// Beyond the numbers of all real ones.
const OTHER_MESSAGES: u64 = 1 << 48;

pub struct TwoSided<'a> {
    mailboxes: Mailboxes<'a>,
    home: Rc<Home>,
    shape: Shape,
    /// With persistent requests, how many the batch has.
    requests: Option<usize>,
    _children: Children,
}

impl<'a> TwoSided<'a> {
    pub fn new(job: &'a Job, me: Member, quarters: Quarters, shape: Shape) -> Result<Self> {
        let is_main_thread = me.is_multiple_of(job.case.threads_per_rank());
        let _children = Children::fork(job.case.children.filter(|_| is_main_thread).unwrap_or(0))?;
        let requests = (job.case.benchmark.form == Form::Persistent).then_some(0);
        let mailboxes = Mailboxes::new(job, me, quarters.regions);
        Ok(TwoSided { mailboxes, home: quarters.home, shape, requests, _children })
    }

    fn run_with(
        &mut self,
        link: &mut impl Messaging,
        saboteur: Option<&mut Saboteur>,
        batch: &Batch,
        watch: &mut Stopwatch,
    ) -> Result<()> {
        if saboteur.is_none() && !self.home.is_handled() {
            return self.run_on(link, batch, watch);
        }
        let (home, receives) = (self.home.clone(), self.mailboxes.job.case.most_posted());
        self.run_on(&mut Handled::new(link, &home, saboteur, receives as usize), batch, watch)
    }

    fn run_on(
        &mut self,
        link: &mut impl Messaging,
        batch: &Batch,
        watch: &mut Stopwatch,
    ) -> Result<()> {
        let mailboxes = &mut self.mailboxes;
        match (self.shape, batch.checked_from) {
            (Shape::Latency, Some(_)) => {
                pingpong::run::<true>(mailboxes, link, batch.iterations, watch)
            }
            (Shape::Latency, None) => {
                pingpong::run::<false>(mailboxes, link, batch.iterations, watch)
            }
            _ => stream::run(mailboxes, link, batch, watch),
        }
    }
}

impl<L: Capabilities> Workload<L> for TwoSided<'_> {
    fn prepare(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        tools.link.set_layout(self.mailboxes.job.case.layout.as_ref(), batch.size as usize)?;
        self.mailboxes.prepare(self.home.view(tools.link.memory()), batch);
        if self.requests.is_some() {
            // Timed iterations all use the same buffers, and so the same requests.
            let iterations = if batch.checked_from.is_some() { batch.iterations } else { 1 };
            let (mut recorder, mut saboteur) =
                (Replay::record(tools.link)?, tools.saboteur.as_deref().cloned());
            self.run_with(
                &mut recorder,
                saboteur.as_mut(),
                &Batch { iterations, ..*batch },
                &mut tools.watch,
            )?;
            let requests = *self.requests.insert(recorder.requests());
            // Timed requests are restarted ones, so the checked ones first carry other data.
            if let Some(first) = batch.checked_from {
                let other = Batch { checked_from: Some(first + OTHER_MESSAGES), ..*batch };
                self.mailboxes.prepare(self.home.view(tools.link.memory()), &other);
                self.run_with(
                    &mut Replay::play(tools.link, requests),
                    None,
                    batch,
                    &mut tools.watch,
                )?;
            }
            // The dry run has passed the saboteur too.
            self.mailboxes.prepare(self.home.view(tools.link.memory()), batch);
        }
        Ok(())
    }

    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        let Tools { link, watch, saboteur, .. } = tools;
        match self.requests {
            Some(count) => self.run_with(
                &mut Replay::play(*link, count),
                saboteur.as_deref_mut(),
                batch,
                watch,
            ),
            None => self.run_with(*link, saboteur.as_deref_mut(), batch, watch),
        }
    }

    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked> {
        Ok(self.mailboxes.check(self.home.view(tools.link.memory()), batch))
    }

    fn finish(self: Box<Self>, link: &mut L) -> Result<()> {
        link.free_requests()?;
        link.set_layout(None, 0)
    }
}
