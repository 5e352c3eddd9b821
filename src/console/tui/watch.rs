//! One run on the screen, live or saved, and the user's place in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::form::Form;
use super::jobs::comparisons::Compared;
use super::run::Run;
use super::screens::links;
use crate::console::profile::plan::Plan;
use crate::model::comparison::PointChange;
use crate::model::event::{Event, Waiting};
use crate::model::result::{Failure, Point, RunResult, RunStatus};
use crate::stats::histogram::TimeHistogram;

/// Rounds sweep a case's sizes faster than anyone can read, so a followed size stays this long.
const REST: Duration = Duration::from_secs(1);

pub struct Watch {
    pub origin: Origin,
    pub live: Run,
    /// The run as it was when the user froze the view.
    pub frozen: Option<Run>,
    /// A place in the result's points.
    pub selected: usize,
    /// While following, the time in the run before which the selection stays on its size.
    pub follow: Option<Duration>,
    last_measured: Option<usize>,
    pub samples: Option<Samples>,
    /// The name of the chart that the user chose.
    pub chart: Option<&'static str>,
    /// The chart or the log has the whole screen.
    pub zoomed: bool,
    /// While the log is open, how many of its last lines are scrolled out of sight.
    pub log_scroll: Option<usize>,
    pub waiting: Option<Waiting>,
    pub failures_dismissed: usize,
    /// Lines of the open failure's detail that are scrolled out of sight.
    pub failure_scroll: usize,
    pub stopping: bool,
    /// The cases that the user has asked to skip.
    pub skipping: BTreeSet<usize>,
    pub comparisons: Option<Vec<Compared>>,
    pub needs_comparing: bool,
    pub links: links::Place,
}

pub enum Origin {
    /// `form` gives the same run again, and `case_numbers` are its names for the plan's cases.
    Started {
        form: Option<Box<Form>>,
        plan: Box<Plan>,
        case_numbers: Vec<usize>,
    },
    File(PathBuf),
}

/// The selected point's histogram, decoded.
pub struct Samples {
    encoded: Arc<str>,
    /// Nanoseconds and counts, in rising order. Empty if the histogram is damaged.
    pub buckets: Vec<(f64, u64)>,
}

impl Watch {
    fn new(live: Run, origin: Origin) -> Watch {
        Watch {
            origin,
            live,
            frozen: None,
            selected: 0,
            follow: None,
            last_measured: None,
            samples: None,
            chart: None,
            zoomed: false,
            log_scroll: None,
            waiting: None,
            failures_dismissed: 0,
            failure_scroll: 0,
            stopping: false,
            skipping: BTreeSet::new(),
            comparisons: None,
            needs_comparing: true,
            links: links::Place::default(),
        }
    }

    pub fn live(planned: RunResult, origin: Origin, expected: Duration) -> Watch {
        let run = Run { expected_end: Some(expected), ..Run::new(Arc::new(planned)) };
        Watch { follow: Some(Duration::ZERO), ..Watch::new(run, origin) }
    }

    pub fn saved(path: PathBuf, result: Arc<RunResult>) -> Watch {
        Watch::new(Run::new(result), Origin::File(path))
    }

    /// A file can say `running` too, if its console was killed or is another.
    pub fn is_running(&self) -> bool {
        matches!(self.origin, Origin::Started { .. })
            && self.live.result.status == RunStatus::Running
    }

    pub fn name(&self) -> String {
        match &self.origin {
            Origin::File(path) => super::text::file_name(path),
            Origin::Started { .. } => self.live.result.name.clone(),
        }
    }

    /// The file that it was opened from.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Started { .. } => None,
        }
    }

    /// The command that started it from this console.
    pub fn form(&self) -> Option<&Form> {
        match &self.origin {
            Origin::Started { form, .. } => form.as_deref(),
            Origin::File(_) => None,
        }
    }

    pub fn shown(&self) -> &Run {
        self.frozen.as_ref().unwrap_or(&self.live)
    }

    /// `None` only for a result without points.
    pub fn point(&self) -> Option<&Point> {
        self.shown().result.points.get(self.selected)
    }

    pub fn case(&self) -> usize {
        self.live.case_of(self.selected)
    }

    pub fn select(&mut self, point: usize) {
        if point < self.live.result.points.len() {
            (self.selected, self.follow) = (point, None);
        }
    }

    pub fn open_failure(&self) -> Option<&Failure> {
        self.live.result.failures.get(self.failures_dismissed)
    }

    pub fn against_baseline(&self) -> Option<&Compared> {
        self.comparisons.as_ref()?.iter().find(|compared| compared.is_of_baseline)
    }

    /// A point that is still being measured has no verdict yet.
    pub fn change(&self, point: usize) -> Option<&PointChange> {
        let change = self.against_baseline()?.of_point(point)?;
        (change.time.change.is_some() || !self.is_running()).then_some(change)
    }

    /// Returns whether the screen may have changed, as does [`Watch::tick`].
    pub fn apply(&mut self, event: &Event) -> bool {
        self.live.apply(event);
        match event {
            Event::Measured { point, .. } => self.last_measured = Some(*point),
            Event::WrongData { point, .. } => {
                // A frozen view would go on calling the data valid.
                self.frozen = None;
                self.needs_comparing = true;
                if self.follow.is_some() {
                    self.select(*point);
                }
            }
            Event::Map(_) => self.links.is_stale = true,
            Event::Failure(_) => self.frozen = None,
            Event::Waiting(waiting) => {
                self.waiting.clone_from(waiting);
                return true;
            }
            Event::CaseEnded { .. } | Event::LaunchEnded { .. } => self.needs_comparing = true,
            Event::Finished(_) => {
                (self.frozen, self.waiting, self.needs_comparing) = (None, None, true);
                self.catch_up(true);
            }
            _ => {}
        }
        self.frozen.is_none()
    }

    pub fn tick(&mut self, elapsed: Duration) -> bool {
        if !self.is_running() {
            return false;
        }
        let before = (self.shown().elapsed.as_secs(), self.selected);
        self.live.elapsed = elapsed;
        self.catch_up(false);
        before != (self.shown().elapsed.as_secs(), self.selected)
    }

    /// Moves to the point measured last. A case is entered only once it has a figure to show.
    pub fn catch_up(&mut self, at_once: bool) {
        let (Some(latest), None) = (self.last_measured, &self.frozen) else { return };
        let now = self.live.elapsed;
        // A run in stages comes back to each case again and again.
        let is_new_case = self.live.stage.is_none() && self.live.case_of(latest) != self.case();
        if let Some(rests_until) = &mut self.follow
            && latest != self.selected
            && (at_once || is_new_case || now >= *rests_until)
        {
            (self.selected, *rests_until) = (latest, now + REST);
        }
    }

    /// Decodes the selected point's histogram, unless that is the one decoded already.
    pub fn refresh_samples(&mut self) {
        let wanted = self.point().and_then(|point| point.figures.histogram.clone());
        let decoded = self.samples.take();
        self.samples = wanted.map(|encoded| match decoded {
            Some(samples) if Arc::ptr_eq(&samples.encoded, &encoded) => samples,
            _ => {
                let histogram = TimeHistogram::decode(&encoded).unwrap_or_default();
                Samples { buckets: histogram.buckets().collect(), encoded }
            }
        });
    }
}
