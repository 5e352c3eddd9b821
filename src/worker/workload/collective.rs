//! A collective, timed call by call on every rank, with an untimed barrier between calls.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::compute::Compute;
use super::handover::CallBuffers;
use super::saboteur::Saboteur;
use super::slots::{Regions, Slots};
use super::textbook::Textbook;
use super::{Batch, Checked, Finding, Quarters, Tools, Workload};
use crate::model::case::{Barrier, Case};
use crate::model::catalogue::Form;
use crate::model::collective::{Collective, Root};
use crate::model::fabric_options::CollectivesBy;
use crate::model::fault::{Damage, FaultKind};
use crate::model::protocol::Job;
use crate::model::result::Phase;
use crate::model::units::size_text;
use crate::worker::arena::Span;
use crate::worker::backend::Member;
use crate::worker::backend::capabilities::{Call, Capabilities, CollectiveOp, Unsupported};
use crate::worker::memory::Home;
use crate::worker::verify::collective::CollectiveModel;
use crate::worker::verify::guard::Guard;

/// How long the last rank stays out of a barrier that is being checked.
const LEAST_LATENESS: Duration = Duration::from_micros(200);
const MOST_LATENESS: Duration = Duration::from_millis(50);
const PROBES_PER_BATCH: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Calls {
    outgoing: Slots,
    incoming: Slots,
    root: Member,
    /// The rank count if the root rotates.
    roots: Option<u32>,
}

impl Iterator for Calls {
    type Item = Call;

    #[inline(always)]
    fn next(&mut self) -> Option<Call> {
        let call = Call { root: self.root, send: self.outgoing.take(), recv: self.incoming.take() };
        self.root = self.roots.map_or(self.root, |roots| (self.root + 1) % roots);
        Some(call)
    }
}

pub struct Collectives<'a, L> {
    job: &'a Job,
    me: Member,
    regions: Regions,
    home: Rc<Home>,
    /// If the buffers are staged or touched around each call.
    handled: Option<CallBuffers>,
    which: Collective,
    op: Box<dyn CollectiveOp<L>>,
    /// The largest size of the library's own, and what takes its turn as `op` beyond that.
    largest: u64,
    spare: Option<Box<dyn CollectiveOp<L>>>,
    is_swapped: bool,
    between: Option<Box<dyn CollectiveOp<L>>>,
    model: CollectiveModel<'a>,
    calls: Calls,
    /// The timed calls so far.
    turns: usize,
    /// The timed buffers that hold zeros: other values could overflow, and NaNs can be slow.
    zeroed: [Span; 2],
    compute: Option<Compute>,
}

impl<'a, L: Capabilities + 'static> Collectives<'a, L> {
    pub fn new(
        link: &mut L,
        job: &'a Job,
        me: Member,
        Quarters { regions, home, gpu }: Quarters,
        which: Collective,
    ) -> Result<Self> {
        let case = &job.case;
        let textbook = |which| {
            Box::new(Textbook::new(case, which, me, home.clone())) as Box<dyn CollectiveOp<L>>
        };
        let op = link.collective(case, which)?.unwrap_or_else(|| textbook(which));
        let between = match case.barrier {
            None => None,
            Some(Barrier::Messages) => Some(textbook(Collective::Barrier)),
            Some(Barrier::Library) => {
                let plain = Case {
                    ranks: case.ranks,
                    ..Case::new("barrier".parse().expect("a row"), case.backend)
                };
                let missing = || Unsupported(format!("{} has no barrier of its own", case.path()));
                Some(link.collective(&plain, Collective::Barrier)?.ok_or_else(missing)?)
            }
        };
        let overlaps = case.benchmark.form == Form::NonBlocking;
        let compute = overlaps.then(|| Compute::calibrate(case.computes_on(), gpu)).transpose()?;
        let (model, calls, zeroed) =
            (CollectiveModel::new(case, which, me), Calls::default(), Default::default());
        Ok(Collectives {
            job,
            me,
            regions,
            which,
            largest: op.largest(),
            spare: (case.fabric.collectives == Some(CollectivesBy::Auto)).then(|| textbook(which)),
            is_swapped: false,
            op,
            between,
            model,
            calls,
            turns: 0,
            zeroed,
            compute,
            handled: None,
            home,
        })
    }

    fn choose_op(&mut self, size: u64) -> Result<(), Unsupported> {
        if (size > self.largest) != self.is_swapped {
            let Some(spare) = &mut self.spare else {
                let (call, largest) = (self.op.algorithm(), size_text(self.largest));
                return Err(Unsupported(format!("{call} takes at most {largest}")));
            };
            std::mem::swap(&mut self.op, spare);
            self.is_swapped = !self.is_swapped;
        }
        Ok(())
    }

    /// The number of each call of a checked batch.
    fn numbers(&self, batch: &Batch) -> std::ops::Range<u64> {
        let (each, numbers) = (self.job.case.calls_per_iteration(), batch.numbers());
        numbers.start * each..numbers.end * each
    }

    fn sync(&mut self, link: &mut L) -> Result<()> {
        self.between.as_mut().map_or(Ok(()), |barrier| barrier.run(link, Call::default()))
    }

    #[inline(always)]
    fn start(&mut self, link: &mut L, call: Call) -> Result<()> {
        if let Some(buffers) = &self.handled {
            self.home.before_send([buffers.given(call)])?;
        }
        self.op.run(link, call)
    }

    /// Once the library is done with the call.
    #[inline(always)]
    fn take_back(&self, call: Call) -> Result<()> {
        self.handled
            .as_ref()
            .map_or(Ok(()), |buffers| self.home.after_receive([buffers.received(call)]))
    }

    fn run_blocking(&mut self, tools: &mut Tools<L>, iterations: u32) -> Result<()> {
        self.sync(tools.link)?;
        for call in self.calls.take(iterations as usize) {
            tools.watch.start();
            self.start(tools.link, call)?;
            self.take_back(call)?;
            linger(&mut tools.saboteur);
            tools.watch.stop();
            self.sync(tools.link)?;
        }
        Ok(())
    }

    /// First the collective alone, then beside as much compute as that took on this rank.
    fn run_overlapped(&mut self, tools: &mut Tools<L>, iterations: u32) -> Result<()> {
        let (Tools { link, watch, saboteur, .. }, mut calls) = (tools, self.calls);
        self.sync(link)?;
        for call in calls.by_ref().take(iterations as usize) {
            watch.start();
            self.start(link, call)?;
            self.op.wait(link)?;
            self.take_back(call)?;
            watch.split(Phase::Pure);
            self.sync(link)?;
        }
        let tests = self.job.case.test_calls.unwrap_or(0);
        let pure = watch.phase_picoseconds(Phase::Pure) / u64::from(iterations);
        let work = self.compute.as_ref().expect("calibrated").lasting(pure, tests);
        for call in calls.take(iterations as usize) {
            watch.start();
            self.start(link, call)?;
            watch.split(Phase::Post);
            work.launch();
            for _ in 0..tests.max(1) {
                work.run_piece();
                watch.split(Phase::Compute);
                if tests > 0 {
                    self.op.test(link)?;
                    watch.split(Phase::Test);
                }
            }
            if work.join()? {
                watch.split(Phase::Compute);
            }
            self.op.wait(link)?;
            self.take_back(call)?;
            linger(saboteur);
            watch.stop_with(Phase::Wait);
            self.sync(link)?;
        }
        Ok(())
    }

    /// How long a late rank must stay away for that to stand out from the group's own barrier.
    fn agree_on_lateness(tools: &mut Tools<L>) -> Result<Duration> {
        let Tools { link, group, .. } = tools;
        group.barrier(*link)?;
        let start = Instant::now();
        group.barrier(*link)?;
        let mut lateness = (start.elapsed() * 4).clamp(LEAST_LATENESS, MOST_LATENESS);
        group.all_reduce(*link, &mut lateness, |longest, other| *longest = other.max(*longest))?;
        Ok(lateness)
    }

    /// A barrier moves no data, but it can be held to its promise without a common clock: the late
    /// rank starts waiting only after all have read their own, so none may leave sooner than that.
    fn check_barrier(
        &mut self,
        tools: &mut Tools<L>,
        numbers: std::ops::Range<u64>,
    ) -> Result<Checked> {
        let (ranks, lateness) = (self.job.case.ranks, Self::agree_on_lateness(tools)?);
        let mut checked = Ok(0);
        for message in numbers.take(ranks.min(PROBES_PER_BATCH) as usize) {
            let late_rank = (self.job.seed.wrapping_add(message) % u64::from(ranks)) as Member;
            let start = Instant::now();
            tools.group.barrier(tools.link)?;
            let all_have_started = Instant::now();
            while self.me == late_rank && all_have_started.elapsed() < lateness {}
            self.op.run(tools.link, self.calls.next().expect("calls never end"))?;
            self.op.wait(tools.link)?;
            let waited = start.elapsed();
            checked = checked.and_then(|count| {
                // The margin is for clocks that run at different rates.
                if waited >= lateness.mul_f64(0.99) {
                    return Ok(count + 1);
                }
                let (least, waited) =
                    (format!("a wait of {lateness:?} or more"), format!("{waited:?}"));
                let damage = Damage::of_value(FaultKind::EarlyExit { late_rank }, least, waited);
                Err(Finding { from: None, message, damage })
            });
        }
        Ok(checked)
    }
}

/// An injected delay comes at the end of the call, where it makes this rank the last.
#[inline(always)]
fn linger(saboteur: &mut Option<&mut Saboteur>) {
    if let Some(saboteur) = saboteur {
        saboteur.on_send(Span::default());
    }
}

impl<L: Capabilities + 'static> Workload<L> for Collectives<'_, L> {
    fn algorithm(&mut self, _: &mut L, size: u64) -> Result<Option<String>, Unsupported> {
        self.choose_op(size)?;
        Ok(Some(self.op.algorithm()))
    }

    fn prepare(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        self.choose_op(batch.size)?;
        let (case, numbers) = (&self.job.case, self.numbers(batch));
        let (send_len, recv_len) = case.call_lengths(self.which, batch.size, self.me);
        let slots = |first, len| match batch.checked_from {
            Some(_) => Slots::new(first, len, numbers.clone().count()),
            None => Slots::new(first, len, case.timed_slots(len) as usize).after(self.turns),
        };
        let is_persistent = case.benchmark.form == Form::Persistent;
        // A persistent collective keeps its requests from one timed batch to the next.
        let turn =
            batch.checked_from.map_or(if is_persistent { 0 } else { self.turns as u64 }, |_| {
                self.job.seed.wrapping_add(numbers.start)
            });
        let (root, roots) = match case.root {
            Some(Root::Fixed(root)) => (root, None),
            Some(Root::Rotate) => ((turn % u64::from(case.ranks)) as Member, Some(case.ranks)),
            None => (0, None),
        };
        let (outgoing, incoming) =
            (slots(self.regions.send, send_len), slots(self.regions.recv, recv_len));
        self.calls = Calls { outgoing, incoming, root, roots };
        self.turns += batch.messages() * case.calls_per_iteration() as usize;

        self.handled =
            self.home.is_handled().then(|| CallBuffers::new(&self.model, batch.size, self.me));

        let memory = &mut self.home.view(tools.link.memory());
        for (message, call) in numbers.clone().zip(self.calls) {
            self.model.fill(memory, batch.seed(self.job), batch.size, message, call);
            Guard::new(batch.seed(self.job), self.me, incoming.whole()).set(memory, call.recv);
            self.zeroed = Default::default();
        }
        for (slots, zeroed) in [outgoing, incoming].iter().zip(&mut self.zeroed) {
            if numbers.is_empty() && self.which.reduces() && slots.whole().len > zeroed.len {
                *zeroed = slots.whole();
                memory.part(*zeroed).zero();
            }
        }
        let cycle = if numbers.is_empty() { roots.unwrap_or(1) as usize } else { numbers.count() };
        let calls: Vec<Call> = self.calls.take(if is_persistent { cycle } else { 0 }).collect();
        self.op.prepare(tools.link, batch.size as usize, &calls)
    }

    fn run(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<()> {
        match self.compute {
            Some(_) => self.run_overlapped(tools, batch.iterations),
            None => self.run_blocking(tools, batch.iterations),
        }
    }

    fn check(&mut self, tools: &mut Tools<L>, batch: &Batch) -> Result<Checked> {
        if self.which == Collective::Barrier {
            return self.check_barrier(tools, batch.numbers());
        }
        let (memory, mut checked) = (&mut self.home.view(tools.link.memory()), 0);
        for (message, call) in self.numbers(batch).zip(self.calls) {
            if let Some(saboteur) = &mut tools.saboteur {
                saboteur.on_receive(&mut memory.part(call.recv));
            }
            let seed = batch.seed(self.job);
            let blocks = self.model.check(memory, seed, batch.size, message, call);
            let guard = Guard::new(seed, self.me, self.calls.incoming.whole());
            match (blocks, guard.check(memory, call.recv)) {
                (Ok(blocks), Ok(())) => checked += blocks,
                (Err((from, damage)), _) => return Ok(Err(Finding { from, message, damage })),
                (_, Err(damage)) => return Ok(Err(Finding { from: None, message, damage })),
            }
        }
        Ok(Ok(checked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;
    use crate::model::footprint::Extent;
    use crate::worker::backend::tcp::tests::on_members;
    use crate::worker::clock::{Calibration, Stopwatch};
    use crate::worker::group::Group;
    use crate::worker::memory::Placement;

    struct NoBarrier;

    impl<L> CollectiveOp<L> for NoBarrier {
        fn algorithm(&self) -> String {
            "none".into()
        }

        fn prepare(&mut self, _: &mut L, _: usize, _: &[Call]) -> Result<()> {
            Ok(())
        }

        fn run(&mut self, _: &mut L, _: Call) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_barrier_that_holds_nobody_is_found() {
        let job = Job {
            pair: None,
            case: Case::new("barrier".parse().unwrap(), Backend::Tcp),
            seed: 0,
            points: vec![],
        };
        let early_exits = std::sync::atomic::AtomicU32::new(0);
        on_members(2, |me, link| {
            let (placement, regions) =
                (Placement::of(&job.case, me), Regions::new(Extent::default()));
            let quarters = Quarters::new(link, placement, regions, None).unwrap();
            let mut barrier =
                Collectives::new(link, &job, me, quarters, Collective::Barrier).unwrap();
            let (group, watch) = (
                Group::new(&[0, 1], me).unwrap(),
                Stopwatch::new(Calibration::start().finish(), 0),
            );
            let mut tools = Tools { link, group, watch, saboteur: None };
            assert!((0..10).all(|message| {
                barrier.check_barrier(&mut tools, message..message + 2).unwrap().is_ok()
            }));
            barrier.op = Box::new(NoBarrier);
            // A rank that the system delays looks patient, so there are many tries.
            let found = (0..50).filter(|message| {
                barrier.check_barrier(&mut tools, *message..message + 2).unwrap().is_err()
            });
            early_exits.fetch_add(found.count() as u32, std::sync::atomic::Ordering::Relaxed);
        });
        assert!(early_exits.into_inner() > 0);
    }
}
