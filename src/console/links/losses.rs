//! Keeps count of what has failed, and tells a dead host from a dead link.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::links::Edge;

/// A host is out once it has failed with this many partners that work with others.
const WITNESSES: usize = 2;
/// Each costs a stall and a launch, and so many in a row confirm the failures that are left.
const MOST_FAILED_RETRIES: usize = 4;

#[derive(Default)]
pub struct Losses {
    /// The hosts that the scan goes on without, and why.
    pub out: BTreeMap<usize, String>,
    /// By host, the partners it has failed with since it last worked.
    streaks: BTreeMap<usize, BTreeSet<usize>>,
    have_worked: BTreeSet<usize>,
    warned: BTreeSet<usize>,
    /// The pairs that have had their second chance, the lower host first.
    retried: BTreeSet<Edge>,
    /// Since the last that worked.
    retries: usize,
}

impl Losses {
    /// The pair has both figures in both directions. Less proves little: small messages may pass
    /// where large ones stall.
    pub fn worked(&mut self, (from, to): Edge) {
        if self.retried.contains(&(from.min(to), from.max(to))) {
            self.retries = 0;
        }
        for host in [from, to] {
            self.streaks.remove(&host);
            self.have_worked.insert(host);
        }
    }

    pub fn failed(&mut self, (from, to): Edge) {
        for (host, partner) in [(from, to), (to, from)] {
            self.streaks.entry(host).or_default().insert(partner);
        }
    }

    /// The hosts that the failures so far point at, each with the partners that show it.
    pub fn unreachable(&self) -> Vec<(usize, Vec<usize>)> {
        let with_witnesses = self.streaks.iter().map(|(host, partners)| {
            let is_sound = |partner: &usize| {
                let mut others = self.streaks.get(partner).into_iter().flatten();
                self.have_worked.contains(partner)
                    && !self.out.contains_key(partner)
                    && others.all(|other| other == host || self.out.contains_key(other))
            };
            (*host, partners.iter().copied().filter(is_sound).collect_vec())
        });
        with_witnesses
            .filter(|(host, witnesses)| {
                witnesses.len() >= WITNESSES && !self.out.contains_key(host)
            })
            .collect()
    }

    /// For trouble that may not be the host's own. True the second time.
    pub fn is_second_strike(&mut self, host: usize) -> bool {
        !self.warned.insert(host)
    }

    /// The places in `hosts` of the two that are likeliest to get through to each other.
    pub fn opening_pair(&self, hosts: &[usize], has_failed: impl Fn(Edge) -> bool) -> Edge {
        let failures = |place: &usize| self.streaks.get(&hosts[*place]).map_or(0, BTreeSet::len);
        let mut pairs = (0..hosts.len()).sorted_by_key(failures).array_combinations();
        let sound = pairs.find(|[a, b]| !has_failed((hosts[*a], hosts[*b])));
        sound.map_or((0, 1), |[a, b]| (a.min(b), a.max(b)))
    }

    /// True once for each pair, until several in a row have failed again.
    pub fn may_retry(&mut self, (from, to): Edge) -> bool {
        let may =
            self.retries < MOST_FAILED_RETRIES && self.retried.insert((from.min(to), from.max(to)));
        self.retries += usize::from(may);
        may
    }

    pub fn has_lost(&self, (from, to): Edge) -> bool {
        self.out.contains_key(&from) || self.out.contains_key(&to)
    }
}

#[cfg(test)]
mod tests {
    use super::super::rounds;
    use super::*;

    /// Who is out after a scan of 12 hosts, and how many steps had to be given up.
    fn scan(is_cut: impl Fn(Edge) -> bool) -> (Vec<usize>, usize) {
        let (mut losses, mut stalls) = (Losses::default(), 0);
        for mut step in rounds::steps(12, false).step_by(2) {
            step.retain(|edge| !losses.has_lost(*edge));
            stalls += usize::from(step.iter().any(|edge| is_cut(*edge)));
            for edge in step {
                if is_cut(edge) { losses.failed(edge) } else { losses.worked(edge) }
            }
            losses.out.extend(losses.unreachable().iter().map(|(host, _)| (*host, String::new())));
        }
        (losses.out.into_keys().collect(), stalls)
    }

    #[test]
    fn dead_hosts_are_out_within_a_few_rounds_and_their_partners_never() {
        for [first, second] in (0..12).array_combinations() {
            let (out, stalls) = scan(|(a, b)| [a, b].iter().any(|h| [first, second].contains(h)));
            assert!(out == [first, second] && stalls <= 4, "{first}, {second}: {out:?}, {stalls}");
            assert_eq!(scan(|(a, b)| (a.min(b), a.max(b)) == (first, second)), (vec![], 1));
        }
    }

    #[test]
    fn a_launch_soon_opens_between_hosts_that_work() {
        for (ends, dead, most) in [(3, &[0][..], 2), (12, &[0], 1), (12, &[0, 1, 2], 2)] {
            let (mut losses, mut failed) = (Losses::default(), Vec::new());
            let hosts = Vec::from_iter(0..ends);
            loop {
                let (a, b) = losses.opening_pair(&hosts, |edge| failed.contains(&edge));
                if !dead.contains(&a) && !dead.contains(&b) {
                    break;
                }
                losses.failed((a, b));
                failed.extend([(a, b), (b, a)]);
                assert!(failed.len() <= 2 * most, "{dead:?} of {ends}: {failed:?}");
            }
        }
    }

    #[test]
    fn retries_go_on_until_several_in_a_row_fail() {
        let retries = |works: fn(usize) -> bool| {
            let mut losses = Losses::default();
            let retry = |host: &usize| {
                let may = losses.may_retry((*host, 99));
                if may && works(*host) {
                    losses.worked((99, *host));
                }
                assert!(!losses.may_retry((99, *host)));
                may
            };
            (0..40).filter(retry).count()
        };
        assert_eq!([retries(|_| true), retries(|n| n % 4 == 3), retries(|n| n < 7)], [40, 40, 11]);
    }
}
