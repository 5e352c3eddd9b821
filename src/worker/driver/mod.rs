//! Runs a job: the group's first member orders each batch, and every member runs it.

mod record;
mod schedule;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::record::Record;
use self::schedule::{MAX_BATCH, Outcome, Runner};
use super::backend::{Member, Messaging};
use super::clock::{Clock, Stopwatch};
use super::control::Control;
use super::group::Group;
use super::workload::{self, Batch, Finding, Workload};
use crate::model::protocol::{Job, Up};

/// What a member keeps from job to job.
pub struct Seat<'a> {
    pub me: Member,
    pub clock: Clock,
    pub control: &'a Control,
    pub oversubscribed: bool,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Run(Batch),
    End,
}

/// What the members tell the leader after a batch.
#[derive(Default, Serialize, Deserialize)]
struct Report {
    checked: u64,
    faulty: bool,
}

impl Report {
    fn merge(&mut self, other: Report) {
        self.checked += other.checked;
        self.faulty |= other.faulty;
    }
}

struct Driver<'a, L> {
    link: &'a mut L,
    seat: &'a Seat<'a>,
    job: &'a Job,
    group: Group,
    workload: Box<dyn Workload<L> + 'a>,
    watch: Stopwatch,
}

pub fn run<L: Messaging>(link: &mut L, seat: &Seat, job: &Job) -> Result<()> {
    seat.control.step(None, Duration::ZERO);
    let Some(group) = Group::new(&job.case.group(), seat.me) else { return Ok(()) };
    let workload = workload::for_job(link, job, seat.me)?;
    let watch = Stopwatch::new(seat.clock, MAX_BATCH as usize);
    let mut driver = Driver { link, seat, job, group, workload, watch };
    if driver.group.leads() {
        schedule::measure(job, seat.oversubscribed, &mut driver)?;
        return driver.group.tell(driver.link, &Order::End);
    }
    while let Order::Run(batch) = driver.group.hear(driver.link)? {
        driver.execute(&batch)?;
    }
    Ok(())
}

impl<L: Messaging> Driver<'_, L> {
    /// Also gives the time that the loop itself took.
    fn execute(&mut self, batch: &Batch) -> Result<(Report, Duration)> {
        let point = self.job.points[batch.point].id;
        self.seat.control.step(Some(point), batch.expected);
        self.workload.prepare(self.link, batch)?;
        self.watch.clear();
        self.group.barrier(self.link)?;
        let start = Instant::now();
        self.workload.run(self.link, batch, &mut self.watch)?;
        let loop_time = start.elapsed();

        let mut report = Report::default();
        if batch.checked_from.is_some() {
            match self.workload.check(self.link, batch) {
                Ok(checked) => report.checked = checked,
                Err(Finding { from, message, damage }) => {
                    // Straight to the console: the fabric may not survive to carry it.
                    self.seat.control.send(&Up::WrongData { point, from, message, damage });
                    report.faulty = true;
                }
            }
            self.group.reduce(self.link, &mut report, Report::merge)?;
        }
        Ok((report, loop_time))
    }
}

impl<L: Messaging> Runner for Driver<'_, L> {
    fn run(&mut self, batch: &Batch, record: &mut Record) -> Result<Outcome> {
        let start = Instant::now();
        self.group.tell(self.link, &Order::Run(*batch))?;
        let (report, loop_time) = self.execute(batch)?;
        record.checked += report.checked;
        if batch.timed {
            record.add_batch(&self.job.case, self.watch.picoseconds());
        }
        Ok(Outcome { loop_time, wall_time: start.elapsed(), faulty: report.faulty })
    }

    fn publish(&mut self, point: usize, record: &Record, last: bool) -> Result<()> {
        let point = self.job.points[point];
        let figures = Box::new(record.figures(&self.job.case, point.size));
        let checked = record.checked;
        self.seat.control.send(&Up::Measured { point: point.id, figures, checked, last });
        Ok(())
    }
}
