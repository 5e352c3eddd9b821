//! The one stream that the live view, the table and the saved file all read.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::case::Backend;
use super::comparison::{BestVariant, Comparison};
use super::fabric_options::EndpointType;
use super::fault::Fault;
use super::links::MapEvent;
use super::result::{
    Failure, Figures, IntervalFrom, LaunchFigure, PointStatus, RunResult, RunStatus,
    ValidationStatus,
};
use super::series::{Moment, Series};
use super::setup::Launch;

/// `point` is a place in `RunResult::points`, and `launch` one in `RunResult::launches`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The run waits for the scheduler. The text says for what, and for how long so far.
    Queued(String),
    /// How far a run is that measures its points more than once.
    Progress {
        /// `launch 2 of 6`
        stage: String,
        /// The share of the run, 0 to 1, when this stage begins and when it ends.
        span: [f64; 2],
    },
    /// Ranks are being started.
    Launching {
        backend: Backend,
        ranks: u32,
    },
    /// They are ready. This is the next entry of `RunResult::launches`.
    Launched(Box<Launch>),
    /// `provider` and `endpoint` are those in use, also where the profile left the choice open.
    CaseStarted {
        points: Range<usize>,
        launch: usize,
        provider: Option<String>,
        endpoint: Option<EndpointType>,
    },
    /// Replaces the point's figures, and those of `by_launch`'s launch. Partial until `last`.
    Measured {
        point: usize,
        /// These two cover all launches so far.
        figures: Box<Figures>,
        checked: u64,
        by_launch: Option<LaunchFigure>,
        last: bool,
    },
    /// One more sweep of a point that is measured over and over.
    Swept {
        point: usize,
        moment: Moment,
    },
    WrongData {
        point: usize,
        fault: Option<Fault>,
    },
    /// The point ends without a full measurement.
    Dropped {
        point: usize,
        status: PointStatus,
        reason: String,
    },
    /// No more events will come for these points.
    CaseEnded {
        points: Range<usize>,
    },
    /// The launch's traffic showed more than was known at its start.
    TransportSeen {
        launch: usize,
        transport: String,
        from: String,
    },
    /// What the launcher and the ranks have printed since the last such event.
    Output(Vec<String>),
    LaunchEnded {
        launch: usize,
        output: Vec<String>,
    },
    /// No progress for a while. `None` once there is progress again.
    Waiting(Option<Waiting>),
    Map(MapEvent),
    Compared(Box<Comparison>),
    BestVariants(Vec<BestVariant>),
    Warning(String),
    Failure(Failure),
    /// Always the last event.
    Finished(RunStatus),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// Which ranks are where, in any number of lines.
    pub detail: String,
    pub stalled_for: Duration,
    pub gives_up_in: Duration,
}

impl RunResult {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Launched(launch) => self.launches.push((**launch).clone()),
            Event::CaseStarted { points, provider, endpoint, .. } => {
                for point in &mut self.points[points.clone()] {
                    point.case.provider.clone_from(provider);
                    point.case.fabric.endpoint = *endpoint;
                }
            }
            Event::Measured { point, figures, checked, by_launch, last } => {
                self.measured(*point, figures, *checked, by_launch.as_ref(), *last);
            }
            Event::Swept { point, moment } => self.points[*point].series.push(*moment),
            Event::Map(event) => self.links.iter_mut().for_each(|map| map.apply(event)),
            Event::Compared(comparison) => self.comparison = Some((**comparison).clone()),
            Event::BestVariants(best) => self.best_variants.clone_from(best),
            Event::WrongData { point, fault } => {
                let point = &mut self.points[*point];
                point.status = PointStatus::Failed;
                point.reason = Some("wrong data".into());
                // A broken path can be the fastest, so its times must not stand.
                point.figures = Figures::default();
                point.by_launch.clear();
                point.series = Series::default();
                point.validation.status = Some(ValidationStatus::Failed);
                point.validation.faults.extend(fault.clone());
            }
            Event::Dropped { point, status, reason } => {
                let point = &mut self.points[*point];
                // A point is `ok` already while further launches confirm it.
                if !point.is_finished()
                    || (point.status, *status) == (PointStatus::Ok, PointStatus::Failed)
                {
                    point.status = *status;
                    point.reason = Some(reason.clone());
                }
            }
            Event::TransportSeen { launch, transport, from } => {
                let fabric = &mut self.launches[*launch].fabric;
                (fabric.transport, fabric.transport_from) = (transport.clone(), Some(from.clone()));
            }
            Event::Queued(_) | Event::Progress { .. } | Event::Output(_) => {}
            Event::LaunchEnded { launch, output } => {
                self.launches[*launch].output.clone_from(output)
            }
            Event::Warning(warning) => self.warnings.push(warning.clone()),
            Event::Failure(failure) => self.failures.push(failure.clone()),
            Event::Finished(status) => self.status = *status,
            Event::Launching { .. } | Event::CaseEnded { .. } | Event::Waiting(_) => {}
        }
    }

    fn measured(
        &mut self,
        point: usize,
        figures: &Figures,
        checked: u64,
        by_launch: Option<&LaunchFigure>,
        last: bool,
    ) {
        let point = &mut self.points[point];
        point.validation.checked = checked;
        // Faults come from any rank, in any order with rank 0's figures. They always win.
        if point.status == PointStatus::Failed {
            return;
        }
        if checked > 0 {
            point.validation.status = Some(ValidationStatus::Passed);
        }
        point.status = if last { PointStatus::Ok } else { PointStatus::Partial };
        point.figures = figures.clone();
        if let Some(figure) = by_launch {
            // What a launch left half measured when it went down is not in the figures.
            let is_merged = figures.interval_from == Some(IntervalFrom::Launches);
            point.by_launch.retain(|earlier| is_merged && earlier.launch != figure.launch);
            point.by_launch.push(figure.clone());
        }
    }
}
