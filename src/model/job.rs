//! Who plays which part in a job. A job for a chosen pair is a case of two ranks, in other seats.

use super::Member;
use super::footprint::Extent;
use super::protocol::Job;
use super::traffic::Role;

impl Job {
    /// The members that take part, in order. The others sleep.
    pub fn group(&self) -> Vec<Member> {
        self.pair.map_or_else(|| self.case.group(), Vec::from)
    }

    /// The member's number in the case.
    pub fn seat(&self, member: Member) -> Member {
        self.pair.map_or(member, |[_, second]| (member == second).into())
    }

    pub fn role(&self, member: Member) -> Role {
        let mut role = self.case.role(self.seat(member));
        if let Some(pair) = self.pair {
            let peers = role.targets.iter_mut().chain(&mut role.sources);
            peers.for_each(|seat| *seat = pair[*seat as usize]);
        }
        role
    }

    /// What `member` allocates for all the points.
    pub fn extent(&self, member: Member) -> Extent {
        let extents = self.points.iter().map(|p| self.case.extent(p.size, self.seat(member)));
        extents.fold(Extent::default(), Extent::max)
    }
}
