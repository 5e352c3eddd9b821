//! Everything that a frame is drawn from.

use std::sync::Arc;
use std::time::Duration;

use super::look::Look;
use super::run::Run;
use crate::model::event::Waiting;
use crate::model::result::{Failure, Point, RunResult, RunStatus};
use crate::stats::histogram::TimeHistogram;

pub struct State {
    pub look: Look,
    pub live: Run,
    /// The run as it was when the user froze the view.
    pub frozen: Option<Run>,
    /// A place in the result's points.
    pub selected: usize,
    pub follow: Option<Follow>,
    pub last_measured: Option<usize>,
    pub samples: Option<Samples>,
    /// The chart to show where only one fits.
    pub chart: Chart,
    pub dialog: Option<Dialog>,
    pub waiting: Option<Waiting>,
    pub failures_dismissed: usize,
    /// Lines of the open failure's detail that are scrolled out of sight.
    pub failure_scroll: usize,
    pub stopping: bool,
    /// Whether the view closes as soon as the run has finished.
    pub leaving: bool,
}

#[derive(Default)]
pub struct Follow {
    /// The time in the run before which the selection stays on its size.
    pub rests_until: Duration,
}

/// The selected point's histogram, decoded.
pub struct Samples {
    encoded: Arc<str>,
    /// Nanoseconds and counts, in rising order. Empty if the histogram is damaged.
    pub buckets: Vec<(f64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chart {
    Histogram,
    Curve,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialog {
    Help,
    ConfirmQuit,
}

impl State {
    pub fn new(planned: RunResult, look: Look) -> State {
        State {
            look,
            live: Run::new(planned),
            frozen: None,
            selected: 0,
            follow: Some(Follow::default()),
            last_measured: None,
            samples: None,
            chart: Chart::Histogram,
            dialog: None,
            waiting: None,
            failures_dismissed: 0,
            failure_scroll: 0,
            stopping: false,
            leaving: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.live.result.status == RunStatus::Running
    }

    pub fn shown(&self) -> &Run {
        self.frozen.as_ref().unwrap_or(&self.live)
    }

    /// `None` only for a plan without points.
    pub fn point(&self) -> Option<&Point> {
        self.shown().result.points.get(self.selected)
    }

    pub fn case(&self) -> usize {
        self.live.case_of(self.selected)
    }

    pub fn open_failure(&self) -> Option<&Failure> {
        self.live.result.failures.get(self.failures_dismissed)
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
