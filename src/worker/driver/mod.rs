//! Runs a job: the group's first member orders each batch, and every member runs it.

mod record;
mod report;
mod schedule;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use self::record::Record;
use self::report::Report;
use self::schedule::{MAX_BATCH, Outcome, Runner};
use super::backend::Member;
use super::backend::capabilities::{BatchNotes, Capabilities, StrayCompletion, Unsupported};
use super::clock::{Clock, Stopwatch};
use super::control::Control;
use super::group::Group;
use super::host;
use super::memory::cuda::Gpu;
use super::workload::saboteur::Saboteur;
use super::workload::{self, Batch, Finding, Tools, Workload};
use crate::model::gpu::Toucher;
use crate::model::protocol::{Job, Up};
use crate::model::result::Phase;

/// What a member keeps from job to job.
pub struct Seat<'a> {
    pub me: Member,
    pub clock: Clock,
    pub control: &'a Control,
    pub oversubscribed: bool,
    pub gpu: Option<Rc<Gpu>>,
}

impl Seat<'_> {
    /// Nothing that was filled or checked on the GPU counts until this has passed.
    fn gpu_status(&self) -> Result<()> {
        self.gpu.as_ref().map_or(Ok(()), |gpu| gpu.status())
    }
}

#[derive(Serialize, Deserialize)]
enum Order {
    Run(Batch),
    /// Send each member's total time for this point.
    Totals(usize),
    End,
}

struct Driver<'a, L> {
    tools: Tools<'a, L>,
    seat: &'a Seat<'a>,
    job: &'a Job,
    workload: Box<dyn Workload<L> + 'a>,
    /// This member's timed picoseconds for each point.
    totals: HashMap<usize, u64>,
    /// Where a kernel touches the buffers, the most that any member pays to launch one.
    kernel_launch: Option<Duration>,
}

pub fn run<L: Capabilities + 'static>(
    link: &mut L,
    seat: &Seat,
    saboteur: Option<&mut Saboteur>,
    job: &Job,
) -> Result<()> {
    let members = job.group();
    let group = Group::new(&members, seat.me);
    let saboteur = saboteur.filter(|saboteur| saboteur.acts_among(&members));
    seat.control.step(group.as_ref().map(|_| job.points[0].id), Duration::ZERO);
    let Some(group) = group else { return Ok(()) };
    let workload = match workload::for_job(link, job, seat.me, seat.gpu.as_ref()) {
        Ok(workload) => workload,
        Err(error) => {
            let Unsupported(reason) = error.downcast()?;
            for point in job.points.iter().filter(|_| group.leads()) {
                seat.control.send(&Up::Skipped { point: point.id, reason: reason.clone() });
            }
            return Ok(());
        }
    };
    let mut kernel_launch = None;
    if job.case.gpu.touch.is_some() {
        let gpu = seat.gpu.as_ref().filter(|_| job.case.toucher_of(seat.me) == Toucher::Gpu);
        kernel_launch = gpu.map(|gpu| gpu.launch_cost()).transpose()?;
        group.reduce(link, &mut kernel_launch, |most, other| *most = other.max(*most))?;
    }
    let watch = Stopwatch::new(seat.clock, MAX_BATCH as usize);
    if let Some([first, second]) = job.pair {
        meet(link, &group, if seat.me == first { second } else { first })?;
    }
    let tools = Tools { link, group, watch, saboteur };
    let mut driver = Driver { tools, seat, job, workload, totals: HashMap::new(), kernel_launch };
    if driver.tools.group.leads() { driver.lead() } else { driver.follow() }?;
    driver.workload.finish(driver.tools.link)
}

/// Connecting, and waiting for the other to wake, must not use up the point's time.
fn meet(link: &mut impl Capabilities, group: &Group, peer: Member) -> Result<()> {
    link.meet(peer)?;
    group.barrier(link)?;
    // Unpinned ranks wake where they last ran. Two of one machine that did so on the same CPU would
    // take turns on it in every retest, and pass for a bad link.
    match group.leads() {
        true => group.tell(link, &host::current_cpu())?,
        false => group.hear::<Option<usize>>(link)?.map_or(Ok(()), host::step_off)?,
    }
    group.barrier(link)
}

impl<L: Capabilities> Driver<'_, L> {
    fn lead(&mut self) -> Result<()> {
        let mut points = Vec::new();
        for (index, point) in self.job.points.iter().enumerate() {
            match self.workload.algorithm(self.tools.link, point.size) {
                Ok(_) => points.push((index, point.size)),
                Err(Unsupported(reason)) => {
                    self.seat.control.send(&Up::Skipped { point: point.id, reason })
                }
            }
        }
        schedule::measure(&self.job.case, &points, self.seat.oversubscribed, self)?;
        self.tools.group.tell(self.tools.link, &Order::End)
    }

    fn follow(&mut self) -> Result<()> {
        loop {
            match self.tools.group.hear(self.tools.link)? {
                Order::Run(batch) => drop(self.execute(&batch)?),
                Order::Totals(point) => drop(self.gather_totals(point)?),
                Order::End => return Ok(()),
            }
        }
    }

    /// Also gives the time that the loop itself took.
    fn execute(&mut self, batch: &Batch) -> Result<(Report, Duration)> {
        let (tools, is_checked) = (&mut self.tools, batch.checked_from.is_some());
        let point = self.job.points[batch.point].id;
        self.seat.control.step(Some(point), batch.expected);
        self.workload.prepare(tools, batch)?;
        self.seat.gpu_status()?;
        tools.watch.clear();
        tools.link.begin_batch(is_checked);
        tools.group.barrier(tools.link)?;
        let start = Instant::now();
        self.workload.run(tools, batch).inspect_err(|error| {
            if let Some(StrayCompletion(damage)) = error.downcast_ref() {
                let (message, damage) = (batch.checked_from.unwrap_or(0), damage.clone());
                self.seat.control.send(&Up::WrongData { point, from: None, message, damage });
            }
        })?;
        let loop_time = start.elapsed();
        self.seat.gpu_status()?;
        let BatchNotes { wrong_completion, mut lost } = tools.link.end_batch();
        if let Some(lost) = &mut lost {
            tools.group.all_reduce(tools.link, lost, |sum, more| *sum += more)?;
        }

        // The wait for a lost datagram says nothing of the fabric's speed.
        let counts = batch.timed && lost.unwrap_or(0) == 0;
        let mut report = if counts { self.timings(batch.point) } else { Report::default() };
        report.lost = lost;
        if is_checked {
            let checked = self.workload.check(&mut self.tools, batch)?;
            self.seat.gpu_status()?;
            let first = batch.checked_from.unwrap_or(0);
            let wrong_completion = wrong_completion.map(|(nth, damage)| Finding {
                from: None,
                message: first + nth,
                damage,
            });
            match checked.and_then(|count| wrong_completion.map_or(Ok(count), Err)) {
                Ok(count) => report.checked = count,
                Err(Finding { from, message, damage }) => {
                    // Straight to the console: the fabric may not survive to carry it.
                    self.seat.control.send(&Up::WrongData { point, from, message, damage });
                    report.faulty = true;
                }
            }
        }
        if is_checked || self.job.case.has_many_clocks() {
            self.tools.group.reduce(self.tools.link, &mut report, Report::merge)?;
        }
        Ok((report, loop_time))
    }

    fn timings(&mut self, point: usize) -> Report {
        let (watch, halving) = (&self.tools.watch, u32::from(self.job.case.takes_turns()));
        let mut report = Report::timed(self.seat.me, watch.picoseconds().map(|lap| lap >> halving));
        report.phases_ps =
            std::array::from_fn(|phase| watch.phase_picoseconds(Phase::VARIANTS[phase]));
        if report.clocks > 0 {
            *self.totals.entry(point).or_default() += report.total_ps;
        }
        report
    }

    fn gather_totals(&mut self, point: usize) -> Result<Vec<(Member, u64)>> {
        let mut totals =
            Vec::from_iter(self.totals.get(&point).map(|total| (self.seat.me, *total)));
        self.tools.group.reduce(self.tools.link, &mut totals, Vec::extend)?;
        Ok(totals)
    }
}

impl<L: Capabilities> Runner for Driver<'_, L> {
    fn run(&mut self, batch: &Batch, record: &mut Record) -> Result<Outcome> {
        let start = Instant::now();
        self.tools.group.tell(self.tools.link, &Order::Run(*batch))?;
        let (report, loop_time) = self.execute(batch)?;
        record.checked += report.checked;
        match report.lost {
            _ if !batch.timed => {}
            Some(lost @ 1..) => record.add_spoiled_batch(batch.iterations, lost),
            _ => record.add_batch(&report),
        }
        Ok(Outcome { loop_time, wall_time: start.elapsed(), faulty: report.faulty })
    }

    fn is_in_a_hurry(&self) -> bool {
        self.job.pair.is_some()
    }

    fn publish(&mut self, index: usize, record: &Record, last: bool) -> Result<()> {
        if self.job.pair.is_some() {
            if last {
                let reading = record.reading(&self.job.case, self.job.points[index].size);
                self.seat.control.send(&Up::PairMeasured(reading));
            }
            return Ok(());
        }
        let mut totals = Vec::new();
        if self.job.case.has_many_clocks() {
            self.tools.group.tell(self.tools.link, &Order::Totals(index))?;
            totals = self.gather_totals(index)?;
        }
        let point = self.job.points[index];
        let mut figures = Box::new(record.figures(&self.job.case, point.size, &totals));
        figures.algorithm = self.workload.algorithm(self.tools.link, point.size)?;
        if let Some(cost) = self.kernel_launch.filter(|_| figures.time_ns.is_some()) {
            let phases = figures.phases_ns.get_or_insert_default();
            phases.insert(Phase::KernelLaunch, cost.as_nanos() as f64);
        }
        self.seat.control.send(&Up::Measured {
            point: point.id,
            figures,
            checked: record.checked,
            last,
        });
        Ok(())
    }
}
