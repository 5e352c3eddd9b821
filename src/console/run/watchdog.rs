//! Tells a slow launch from a stuck one. It reads no clock of its own.

use std::time::{Duration, Instant};

use crate::model::Rank;
use crate::model::protocol::Pulse;

/// A batch may take this many times what rank 0 expected before its time counts as a stall.
const SLACK: u32 = 4;

pub struct Watchdog {
    limit: Duration,
    last_progress: Instant,
    last_look: Instant,
    ranks: Vec<Option<(Instant, Pulse)>>,
}

/// How long the launch has been stuck, and on whom.
#[derive(Debug, PartialEq)]
pub struct Stall {
    pub lasted: Duration,
    /// Ranks that joined and no longer answer.
    pub silent: Vec<Rank>,
}

impl Watchdog {
    pub fn new(ranks: u32, limit: Duration, now: Instant) -> Watchdog {
        Watchdog { limit, last_progress: now, last_look: now, ranks: vec![None; ranks as usize] }
    }

    pub fn ping_interval(&self) -> Duration {
        (self.limit / 5).min(Duration::from_secs(1))
    }

    /// Any message but a pulse is progress.
    pub fn heard(&mut self, rank: Rank, pulse: Option<Pulse>, now: Instant) {
        let (heard, last) = self.ranks[rank as usize].get_or_insert((now, Pulse::default()));
        *heard = now;
        if pulse.as_ref().is_none_or(|pulse| pulse.steps != last.steps) {
            self.last_progress = now;
        }
        if let Some(pulse) = pulse {
            *last = pulse;
        }
    }

    /// The point that the ranks were last heard to be in.
    pub fn point(&self) -> Option<usize> {
        let ranks = self.ranks.iter().flatten().filter(|(_, pulse)| pulse.point.is_some());
        ranks.max_by_key(|(heard, _)| *heard)?.1.point
    }

    /// Call it once per ping.
    pub fn look(&mut self, now: Instant) -> Stall {
        // The console itself was suspended, and nobody was asked.
        if now - self.last_look > 3 * self.ping_interval() {
            self.last_progress = now;
            self.ranks.iter_mut().flatten().for_each(|(heard, _)| *heard = now);
        }
        self.last_look = now;
        let joined =
            || (0..).zip(&self.ranks).filter_map(|(rank, state)| Some((rank, state.as_ref()?)));
        let expected = joined().map(|(_, (_, pulse))| pulse.expected).max().unwrap_or_default();
        let silence = joined().map(|(_, (heard, _))| now - *heard).max().unwrap_or_default();
        let is_silent = |heard: Instant| now - heard > self.ping_interval() * 5 / 2;
        Stall {
            lasted: silence.max((now - self.last_progress).saturating_sub(expected * SLACK)),
            silent: joined()
                .filter(|(_, (heard, _))| is_silent(*heard))
                .map(|(rank, _)| rank)
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stall after 40 s in which `pulse` gives each rank's answer for each second.
    fn after_40_s(pulse: impl Fn(Rank, u64) -> Option<Pulse>) -> Stall {
        let start = Instant::now();
        let mut watchdog = Watchdog::new(2, Duration::from_secs(30), start);
        (0..2).for_each(|rank| watchdog.heard(rank, None, start));
        let looks = (1..=40).map(|second| {
            let now = start + Duration::from_secs(second);
            for rank in 0..2 {
                pulse(rank, second).into_iter().for_each(|p| watchdog.heard(rank, Some(p), now));
            }
            watchdog.look(now)
        });
        looks.collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn a_long_batch_is_no_stall_but_an_unexpected_one_is() {
        let pulse =
            |expected| Pulse { steps: 1, point: None, expected: Duration::from_secs(expected) };
        assert_eq!(after_40_s(|_, _| Some(pulse(20))).lasted, Duration::ZERO);
        assert_eq!(
            after_40_s(|_, _| Some(pulse(0))),
            Stall { lasted: Duration::from_secs(39), silent: vec![] }
        );
    }

    #[test]
    fn a_silent_rank_is_named_even_while_the_others_work() {
        let stall =
            after_40_s(|rank, steps| (rank == 0).then(|| Pulse { steps, ..Pulse::default() }));
        assert_eq!(stall, Stall { lasted: Duration::from_secs(40), silent: vec![1] });
    }
}
