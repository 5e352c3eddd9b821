//! Decides from retests whether a suspect is slow. Each stands between two of healthy pairs, so
//! that a spell in which everything is slow convicts nobody. The noisier the figures are, the
//! slower it must be.

use itertools::{Itertools, iproduct};

use super::costs::median;

const FEWEST_TO_CLEAR: usize = 2;
const FEWEST_TO_CONVICT: usize = 5;
const MOST: usize = 15;
/// How often, of the 240 ways to match a suspect's figure with a control's, it may be no slower.
/// By Mann and Whitney's test, chance gets under this less than once in 50,000 trials.
const MOST_OVERLAPS: usize = 20;

#[derive(Debug, Default)]
pub struct Trial {
    pub suspect: Vec<f32>,
    /// One more than of the suspect.
    pub control: Vec<f32>,
}

fn range(costs: &[f32]) -> (f32, f32) {
    let known = costs.iter().copied().filter(|cost| !cost.is_nan());
    known.minmax().into_option().unwrap_or((f32::NAN, f32::NAN))
}

impl Trial {
    /// `None` asks for another retest. `first` is the figure that raised the suspicion.
    pub fn is_slow(&self, first: f32, margin: f32) -> Option<bool> {
        let ((best, worst), (best_control, worst_control)) =
            (range(&self.suspect), range(&self.control));
        // A disturbance only ever slows, so the best figures are the truest.
        let is_as_fast = best < best_control + margin / 4.0;
        let has_recovered = best < first - margin / 2.0;
        let scatter = (worst - best).max(worst_control - best_control);
        let overlaps = iproduct!(&self.suspect, &self.control)
            .filter(|(suspect, control)| **suspect < **control + margin / 2.0);
        let excess = median(self.suspect.iter().copied()) - median(self.control.iter().copied());
        match self.suspect.len() {
            _ if overlaps.count() > MOST_OVERLAPS => Some(false),
            FEWEST_TO_CLEAR.. if is_as_fast && has_recovered => Some(false),
            FEWEST_TO_CONVICT.. if best - worst_control > margin.max(2.0 * scatter) => Some(true),
            MOST.. => Some(excess > margin),
            _ => None,
        }
    }
}
