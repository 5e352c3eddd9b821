//! Who takes part in a case, who sends to whom, and what one sample covers.

use super::case::{Case, Pairing, RmaSync};
use super::catalogue::{Pattern, Peers, Shape};
use super::{Member, Rank};

/// One member's part in a case. For one-sided work, its targets are whose memory it accesses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub targets: Vec<Member>,
    pub sources: Vec<Member>,
    /// It goes first, and its clock counts.
    pub leads: bool,
}

impl Case {
    pub fn threads_per_rank(&self) -> u32 {
        self.threads.unwrap_or(1)
    }

    pub fn members(&self) -> u32 {
        self.ranks * self.threads_per_rank()
    }

    pub fn is_contended(&self) -> bool {
        self.contended == Some(true)
    }

    /// Whether rank 0 works alone, and sends nothing.
    pub fn is_local(&self) -> bool {
        matches!(self.benchmark.pattern, Pattern::Pack { .. } | Pattern::Copy)
    }

    /// The members that take part, in order. The others sleep.
    pub fn group(&self) -> Vec<Member> {
        let (threads, members) = (self.threads_per_rank(), self.members());
        match self.benchmark.pattern {
            _ if self.is_local() => vec![0],
            _ if self.is_one_pair() => (0..threads).chain(members - threads..members).collect(),
            _ => (0..members).collect(),
        }
    }

    fn is_one_pair(&self) -> bool {
        match self.benchmark.pattern {
            Pattern::TwoSided(_, peers) => peers == Peers::OnePair,
            Pattern::OneSided(..) | Pattern::Atomic(_) => !self.is_contended(),
            _ => false,
        }
    }

    /// OSU measures one-sided latency under fence and PSCW as a ping-pong.
    pub fn takes_turns(&self) -> bool {
        match self.benchmark.pattern {
            Pattern::TwoSided(shape, _) => shape == Shape::Latency,
            _ => {
                let is_single =
                    self.benchmark.shape().map_or(self.depth() == 1, |s| s == Shape::Latency);
                is_single
                    && !self.is_contended()
                    && matches!(self.sync, Some(RmaSync::Fence | RmaSync::Pscw))
            }
        }
    }

    /// A thread talks to the thread of the same number in each of its rank's peers.
    pub fn role(&self, member: Member) -> Role {
        let threads = self.threads_per_rank();
        let (peers, leads) = self.peers_of(member / threads);
        let peers: Vec<Member> =
            peers.iter().map(|rank| rank * threads + member % threads).collect();
        if self.is_contended() {
            return Role {
                targets: vec![0],
                sources: Vec::from_iter((member == 0).then_some(0)),
                leads,
            };
        }
        let both_ways = self.takes_turns() || self.benchmark.shape() == Some(Shape::TwoWayStream);
        let only_if = |condition| if condition { peers.clone() } else { Vec::new() };
        Role { targets: only_if(leads || both_ways), sources: only_if(!leads || both_ways), leads }
    }

    fn peers_of(&self, rank: Rank) -> (Vec<Rank>, bool) {
        let (last, half) = (self.ranks - 1, self.ranks / 2);
        match self.benchmark.pattern {
            _ if self.is_one_pair() && (rank == 0 || rank == last) => {
                (vec![last - rank], rank == 0)
            }
            _ if self.is_one_pair() => (vec![], false),
            Pattern::TwoSided(_, Peers::AllPaired) if self.pairing == Some(Pairing::Cyclic) => {
                (vec![rank ^ 1], rank.is_multiple_of(2))
            }
            Pattern::TwoSided(_, Peers::AllPaired) => {
                (vec![(rank + half) % self.ranks], rank < half)
            }
            Pattern::TwoSided(_, fan) if rank == 0 => ((1..=last).collect(), fan == Peers::FanOut),
            Pattern::TwoSided(_, fan) => (vec![0], fan == Peers::FanIn),
            _ if self.is_local() => (vec![], rank == 0),
            _ => (vec![], true),
        }
    }

    /// Whether any clock but the first member's counts.
    pub fn has_many_clocks(&self) -> bool {
        !self.is_local() && (!self.is_one_pair() || self.threads_per_rank() > 1)
    }

    /// Messages in flight to one peer.
    pub fn depth(&self) -> u32 {
        self.window.unwrap_or(1)
    }

    /// The most peers that one member has.
    pub fn fan(&self) -> u64 {
        match self.benchmark.pattern {
            Pattern::TwoSided(_, Peers::FanIn | Peers::FanOut) => u64::from(self.ranks - 1),
            _ => 1,
        }
    }

    /// The most receives that one member posts at once.
    pub fn most_posted(&self) -> u64 {
        match self.benchmark.pattern {
            Pattern::TwoSided(_, Peers::FanIn) => self.fan() * u64::from(self.depth()),
            Pattern::TwoSided(..) => self.depth().into(),
            _ => 1,
        }
    }

    /// The messages that one sample covers between one pair of members.
    pub fn messages_per_pair(&self) -> u64 {
        let ways = if self.benchmark.shape() == Some(Shape::TwoWayStream) { 2 } else { 1 };
        ways * u64::from(self.depth())
    }

    /// The messages that one sample covers over all members, where messages are what is counted.
    pub fn messages_per_sample(&self) -> Option<u64> {
        let pairs = match self.benchmark.pattern {
            Pattern::Collective(_) | Pattern::Startup => return None,
            Pattern::TwoSided(_, Peers::AllPaired) => u64::from(self.ranks / 2),
            // IMB's two-way stream of all pairs.
            _ if self.pairing.is_some() => u64::from(self.ranks / 2),
            _ if self.is_contended() => self.ranks.into(),
            _ => self.fan(),
        };
        Some(pairs * u64::from(self.threads_per_rank()) * self.messages_per_pair())
    }

    /// The bytes that a message of this size carries, without the gaps of its layout.
    pub fn payload(&self, size: u64) -> u64 {
        self.layout.as_ref().map_or(size, |layout| layout.sent_of(size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;
    use crate::model::catalogue::Benchmark;

    #[test]
    fn every_flow_has_both_ends_and_the_rate_counts_each_once() {
        let two_sided =
            Benchmark::all().into_iter().filter(|b| matches!(b.pattern, Pattern::TwoSided(..)));
        for (benchmark, ranks, threads, pairing) in
            itertools::iproduct!(two_sided, [2, 6], [1, 3], [Pairing::Block, Pairing::Cyclic])
        {
            let usual = Case::new(benchmark, Backend::Mpi);
            let (threads, pairing) = (Some(threads), usual.pairing.map(|_| pairing));
            let case = Case { ranks, threads, pairing, ..usual };
            let mut pairs = 0;
            for member in case.group() {
                let role = case.role(member);
                assert!(
                    role.targets.iter().all(|to| case.role(*to).sources.contains(&member)),
                    "{case}"
                );
                pairs += if role.leads { role.targets.len() as u64 } else { 0 };
            }
            assert_eq!(
                case.messages_per_sample(),
                Some(pairs * case.messages_per_pair()),
                "{case}"
            );
        }
    }
}
