//! Tells a slow launch from a stuck one. It reads no clock of its own.

use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::model::Rank;
use crate::model::protocol::Pulse;

/// A batch may take this many times what rank 0 expected before its time counts as a stall.
const SLACK: u32 = 4;
/// A large launch is asked less often, which bounds the console's load.
const TIME_PER_PING: Duration = Duration::from_millis(1);
/// A busy host can hold the console up for less than this.
const LONG_PAUSE: Duration = Duration::from_secs(5);

pub struct Watchdog {
    limit: Duration,
    last_progress: Instant,
    last_look: Instant,
    ranks: Vec<Option<(Instant, Pulse)>>,
    /// How many of the console's questions each rank has answered.
    answers: Vec<u64>,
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
        let (answers, ranks) = (vec![0; ranks as usize], vec![None; ranks as usize]);
        Watchdog { limit, last_progress: now, last_look: now, ranks, answers }
    }

    pub fn ping_interval(&self) -> Duration {
        (self.limit / 5).min(Duration::from_secs(1).max(TIME_PER_PING * self.ranks.len() as u32))
    }

    /// Any message but a pulse is progress.
    pub fn heard(&mut self, rank: Rank, pulse: Option<Pulse>, now: Instant) {
        let (heard, last) = self.ranks[rank as usize].get_or_insert((now, Pulse::default()));
        *heard = now;
        if pulse.as_ref().is_none_or(|pulse| (pulse.jobs, pulse.steps) != (last.jobs, last.steps)) {
            self.last_progress = now;
        }
        if let Some(pulse) = pulse {
            *last = pulse;
        }
    }

    /// The rank has finished a stage: an exchange of addresses, its start or a job.
    pub fn answered(&mut self, rank: Rank) {
        self.answers[rank as usize] += 1;
    }

    pub fn behind(&self) -> Vec<Rank> {
        (0..self.answers.len() as Rank).min_set_by_key(|rank| self.answers[*rank as usize])
    }

    /// The point of the rank that has come farthest.
    pub fn point(&self) -> Option<usize> {
        let pulses = self.ranks.iter().flatten().map(|(_, pulse)| pulse);
        pulses.max_by_key(|pulse| (pulse.jobs, pulse.steps))?.point
    }

    /// The ranks that the others wait for, and how that shows. `None` if all look alike.
    pub fn awaited(&self) -> Option<(Vec<Rank>, &'static str)> {
        let ranks =
            (0..).zip(&self.ranks).filter_map(|(rank, state)| Some((rank, &state.as_ref()?.1)));
        let last = ranks.min_set_by_key(|(rank, pulse): &(Rank, _)| {
            (self.answers[*rank as usize], pulse.steps)
        });
        let asleep =
            last.iter().filter(|(_, pulse)| pulse.asleep).map(|(rank, _)| *rank).collect_vec();
        if !asleep.is_empty() && asleep.len() < last.len() {
            return Some((asleep, "blocked, and using no CPU"));
        }
        let behind = last.iter().map(|(rank, _)| *rank).collect_vec();
        (behind.len() < self.ranks.len()).then_some((behind, "not as far on as they are"))
    }

    /// How long the console itself has stood still since its last look, if that was long.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        Some(now - self.last_look).filter(|gap| *gap > LONG_PAUSE.max(3 * self.ping_interval()))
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
            lasted: silence
                .max((now - self.last_progress).saturating_sub(expected.saturating_mul(SLACK))),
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
        let pulse = |expected| Pulse {
            steps: 1,
            expected: Duration::from_secs(expected),
            ..Pulse::default()
        };
        assert_eq!(after_40_s(|_, _| Some(pulse(20))).lasted, Duration::ZERO);
        assert_eq!(
            after_40_s(|_, _| Some(pulse(0))),
            Stall { lasted: Duration::from_secs(39), silent: vec![] }
        );
    }

    #[test]
    fn the_awaited_rank_is_the_one_behind_or_asleep_and_never_one_that_is_done() {
        let awaited = |ranks: [(bool, u64, bool); 3]| {
            let mut watchdog = Watchdog::new(3, Duration::from_secs(30), Instant::now());
            for (rank, (done, steps, asleep)) in (0..).zip(ranks) {
                watchdog.heard(
                    rank,
                    Some(Pulse { steps, asleep, ..Pulse::default() }),
                    Instant::now(),
                );
                if done {
                    watchdog.answered(rank);
                }
            }
            watchdog.awaited().map(|(ranks, _)| ranks)
        };
        assert_eq!(awaited([(false, 9, false), (true, 1, true), (false, 8, false)]), Some(vec![2]));
        assert_eq!(awaited([(false, 9, true), (true, 1, true), (false, 9, false)]), Some(vec![0]));
        assert_eq!(awaited([(false, 9, false); 3]), None);
    }

    #[test]
    fn only_a_long_gap_between_looks_is_a_pause() {
        let start = Instant::now();
        let watchdog = Watchdog::new(2, Duration::from_secs(1), start);
        let pauses = [2, 60].map(|seconds| watchdog.pause(start + Duration::from_secs(seconds)));
        assert_eq!(pauses, [None, Some(Duration::from_secs(60))]);
    }

    #[test]
    fn a_silent_rank_is_named_even_while_the_others_work() {
        let stall =
            after_40_s(|rank, steps| (rank == 0).then(|| Pulse { steps, ..Pulse::default() }));
        assert_eq!(stall, Stall { lasted: Duration::from_secs(40), silent: vec![1] });
    }
}
