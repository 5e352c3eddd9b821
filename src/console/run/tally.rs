//! What the launches and sweeps of one point add up to.

use crate::model::event::Event;
use crate::model::result::{Figures, IntervalFrom, LaunchFigure};
use crate::stats::pool::Pool;

#[derive(Clone, Default)]
pub struct Tally {
    earlier_launches: Pool,
    /// The launch under way, and its sweeps.
    launch: Option<usize>,
    sweeps: Pool,
    /// Messages, in whole sweeps.
    pub checked: u64,
}

impl Tally {
    /// Until it has a sweep, a rank's figures can be shown as they come.
    pub fn is_fresh(&self) -> bool {
        self.launch.is_none()
    }

    pub fn add(&mut self, launch: usize, sweep: &Figures, precision: f64) {
        if self.launch.replace(launch).is_some_and(|before| before != launch) {
            let sweeps = std::mem::take(&mut self.sweeps);
            self.earlier_launches.add(&sweeps.figures(IntervalFrom::Batches, precision));
        }
        self.sweeps.add(sweep);
    }

    /// The point's figures as they stand, if `launch` has added to them.
    pub fn event(
        &self,
        point: usize,
        launch: usize,
        precision: f64,
        confirming: bool,
        last: bool,
    ) -> Option<Event> {
        self.launch.filter(|latest| *latest == launch)?;
        let own = self.sweeps.figures(IntervalFrom::Batches, precision);
        let mut launches = self.earlier_launches.clone();
        launches.add(&own);
        Some(Event::Measured {
            point,
            figures: Box::new(launches.figures(IntervalFrom::Launches, precision)),
            checked: self.checked,
            by_launch: LaunchFigure::of(launch, &own)
                .map(|figure| LaunchFigure { confirming, ..figure }),
            last,
        })
    }
}
