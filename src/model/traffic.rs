//! Who sends to whom in a case, and how much memory that takes.
//!
//! The console refuses a point from these figures, and the ranks allocate by them.

use super::Member;
use super::case::{Case, Validate};
use super::catalogue::Pattern;
use super::units::{KIB, MIB};

pub const PAGE: u64 = 4096;
const CACHE_LINE: u64 = 64;
/// A checked batch fills this much per direction if one iteration needs less. It fits a cache.
const RING_BYTES: u64 = 256 * KIB;
/// A sampled check narrows its window to this, since first touch costs more than the transfer.
const SAMPLE_BYTES: u64 = 8 * MIB;

/// One member's part in a case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub targets: Vec<Member>,
    pub sources: Vec<Member>,
    /// It sends first, and its clock counts.
    pub leads: bool,
}

/// Bytes to send from and to receive into.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub send: u64,
    pub recv: u64,
}

impl Extent {
    pub fn max(self, other: Extent) -> Extent {
        Extent { send: self.send.max(other.send), recv: self.recv.max(other.recv) }
    }

    pub fn total(self) -> u64 {
        self.send.saturating_add(self.recv)
    }
}

/// The largest checked batch: it has a buffer for each of its messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ring {
    pub window: u32,
    pub iterations: u32,
}

/// The distance between buffers for `len` bytes. No two share a cache line.
pub fn stride(len: u64) -> u64 {
    len.max(1).next_multiple_of(if len >= PAGE { PAGE } else { CACHE_LINE })
}

impl Case {
    pub fn members(&self) -> u32 {
        self.ranks
    }

    /// The members that take part, in order. The others sleep.
    pub fn group(&self) -> Vec<Member> {
        vec![0, self.members() - 1]
    }

    pub fn role(&self, member: Member) -> Role {
        let last = self.members() - 1;
        if member != 0 && member != last {
            return Role::default();
        }
        let (peer, leads) = (vec![last - member], member == 0);
        match self.benchmark.pattern {
            Pattern::Stream if leads => Role { targets: peer, sources: vec![], leads },
            Pattern::Stream => Role { targets: vec![], sources: peer, leads },
            _ => Role { targets: peer.clone(), sources: peer, leads },
        }
    }

    /// Messages in flight to one peer.
    pub fn depth(&self) -> u32 {
        self.window.unwrap_or(1)
    }

    /// The most receives that one member posts at once.
    pub fn most_posted(&self) -> u64 {
        self.depth().into()
    }

    /// The messages that one sample covers, over all members.
    pub fn messages_per_sample(&self) -> u64 {
        let ways = if self.benchmark.pattern == Pattern::TwoWayStream { 2 } else { 1 };
        ways * u64::from(self.depth())
    }

    /// The widest window whose messages of `size` add up to at most `bytes`.
    pub fn window_within(&self, size: u64, bytes: u64) -> u32 {
        (bytes / stride(size)).clamp(1, self.depth().into()) as u32
    }

    pub fn ring(&self, size: u64) -> Ring {
        let window = match self.validate {
            Validate::All => self.depth(),
            _ => self.window_within(size, SAMPLE_BYTES),
        };
        let iterations = RING_BYTES / stride(size) / u64::from(window);
        Ring { window, iterations: iterations.max(1) as u32 }
    }

    /// What `member` allocates for this size.
    pub fn extent(&self, size: u64, member: Member) -> Extent {
        let Ring { window, iterations } = self.ring(size);
        let per_peer = match self.validate {
            Validate::Off => stride(size),
            _ => stride(size).saturating_mul(u64::from(window) * u64::from(iterations)),
        };
        let role = self.role(member);
        Extent {
            send: per_peer.saturating_mul(role.targets.len() as u64),
            recv: per_peer.saturating_mul(role.sources.len() as u64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;

    fn bandwidth(validate: Validate) -> Case {
        Case { validate, ..Case::new("bandwidth".parse().unwrap(), Backend::Tcp) }
    }

    #[test]
    fn only_checking_everything_needs_a_buffer_per_message_of_the_window() {
        let sent = |validate| bandwidth(validate).extent(4 * MIB, 0).send;
        assert_eq!(sent(Validate::Off), 4 * MIB);
        assert_eq!(sent(Validate::Sample), SAMPLE_BYTES);
        assert_eq!(sent(Validate::All), 256 * MIB);
    }

    #[test]
    fn ranks_between_the_first_and_the_last_need_nothing() {
        let case = Case { ranks: 3, ..bandwidth(Validate::All) };
        assert_eq!(case.extent(MIB, 1), Extent::default());
        assert_eq!(case.extent(MIB, 2), Extent { send: 0, recv: 64 * MIB });
    }
}
