//! Counts one launch's sweeps, and adds what they measure to each point's tally.

use std::time::Instant;

use super::Run;
use super::passes::{Pass, Sweeps};
use crate::model::event::Event;
use crate::model::result::{Figures, LaunchFigure, PointStatus};
use crate::model::series::Moment;

pub struct Recorder<'a> {
    run: &'a Run<'a>,
    launch: usize,
    pass: Pass,
    ready_at: Option<Instant>,
    /// The sweeps begun, and those of them that count.
    begun: u32,
    counted: u32,
    counts: bool,
    /// Merging histograms takes a rank's CPU, so it waits for the end of the case.
    unmerged: Vec<(usize, Box<Figures>, u64)>,
}

impl<'a> Recorder<'a> {
    pub fn new(run: &'a Run<'a>, launch: usize, pass: Pass) -> Recorder<'a> {
        Recorder {
            run,
            launch,
            pass,
            ready_at: None,
            begun: 0,
            counted: 0,
            counts: true,
            unmerged: Vec::new(),
        }
    }

    pub fn is_first_sweep(&self) -> bool {
        self.begun == 1
    }

    /// False once the launch has swept its cases often enough. Their points are then done.
    pub fn begin_sweep(&mut self, cases: &[usize]) -> bool {
        let run = self.run;
        let open = Vec::from_iter(cases.iter().flat_map(|case| run.open_points(*case)));
        let has_enough = self.pass.sweeps.are_enough(self.counted, run.started.get().elapsed());
        if open.is_empty() || self.begun > 0 && has_enough {
            open.iter().for_each(|(point, _)| self.publish(*point, true));
            cases.iter().for_each(|case| run.leave_case(*case));
            return false;
        }
        if let Sweeps::Until(_) = self.pass.sweeps {
            run.report_soak();
        }
        self.counts =
            self.pass.sweeps.counts(self.begun, *self.ready_at.get_or_insert_with(Instant::now));
        self.begun += 1;
        self.counted += u32::from(self.counts);
        true
    }

    /// For what a launch yields only once.
    pub fn measured_once(&mut self, case: usize, figures: Figures) {
        for (point, _) in self.run.open_points(case) {
            self.run.tallies.borrow_mut()[point].add(self.launch, &figures, self.precision(point));
            self.publish(point, true);
        }
    }

    pub fn measured(&mut self, point: usize, figures: Box<Figures>, checked: u64, last: bool) {
        let is_fresh = self.run.tallies.borrow()[point].is_fresh();
        match (is_fresh, last) {
            (true, false) => {
                let by_launch = LaunchFigure::of(self.launch, &figures);
                self.run.emit(Event::Measured { point, figures, checked, by_launch, last });
            }
            (true, true) => self.add(point, &figures, checked),
            (false, true) => self.unmerged.push((point, figures, checked)),
            (false, false) => {}
        }
    }

    pub fn flush(&mut self) {
        for (point, figures, checked) in std::mem::take(&mut self.unmerged) {
            self.add(point, &figures, checked);
        }
    }

    fn add(&self, point: usize, figures: &Figures, checked: u64) {
        let (run, is_repeated) = (self.run, self.pass.sweeps != Sweeps::One);
        run.tallies.borrow_mut()[point].checked += checked;
        let is_sound = run.result().points[point].status != PointStatus::Failed;
        if let Some(times) = figures.time_ns.as_ref().filter(|_| is_repeated && is_sound) {
            let at_s = run.started.get().elapsed().as_millis() as f64 / 1000.0;
            let (typical_ns, max_ns) = (times.typical, times.max);
            let moment = Moment { at_s, sweeps: 1, typical_ns, worst_ns: typical_ns, max_ns };
            run.emit(Event::Swept { point, moment });
        }
        if self.counts {
            run.tallies.borrow_mut()[point].add(self.launch, figures, self.precision(point));
            self.publish(point, !is_repeated);
        }
    }

    /// A point that `is_done` has had all that this pass gives it.
    fn publish(&self, point: usize, is_done: bool) {
        let (run, confirming) = (self.run, self.pass.sweeps == Sweeps::Confirming);
        let last = confirming || is_done && self.pass.is_last;
        let event = run.tallies.borrow()[point].event(
            point,
            self.launch,
            self.precision(point),
            confirming,
            last,
        );
        event.into_iter().for_each(|event| run.emit(event));
        if is_done {
            run.due.borrow_mut().remove(&point);
            run.done.set(run.done.get() + 1);
        }
        // Only a later launch needs it, and a large plan has many.
        if is_done && last && run.options.baseline.is_none() {
            run.tallies.borrow_mut()[point] = Default::default();
        }
    }

    fn precision(&self, point: usize) -> f64 {
        self.run.result().points[point].case.precision
    }
}
