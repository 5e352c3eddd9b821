//! The memory that a point takes. The console refuses by these figures, and the ranks allocate
//! by them.

use super::Member;
use super::case::{Backend, Buffers, Case, Validate};
use super::catalogue::{Form, Pattern};
use super::collective::{Collective, Root, share_of};
use super::units::{KIB, MIB};

pub const PAGE: u64 = 4096;
const CACHE_LINE: u64 = 64;
/// A checked batch fills this much per direction if one iteration needs less. It fits a cache.
const RING_BYTES: u64 = 256 * KIB;
/// A sampled check narrows its window to this, since first touch costs more than the transfer.
const SAMPLE_BYTES: u64 = 8 * MIB;
/// Each buffer of a persistent collective needs a request, which all ranks make together.
const PERSISTENT_CALLS: u64 = 16;

/// Bytes to send from, to receive into, and to expose to one-sided access.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub send: u64,
    pub recv: u64,
    pub exposed: u64,
}

impl Extent {
    pub fn max(self, other: Extent) -> Extent {
        Extent {
            send: self.send.max(other.send),
            recv: self.recv.max(other.recv),
            exposed: self.exposed.max(other.exposed),
        }
    }

    pub fn total(self) -> u64 {
        self.send.saturating_add(self.recv).saturating_add(self.exposed)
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
    /// The most blocks of `size` in one buffer of a collective.
    pub fn most_blocks(&self, collective: Collective) -> u64 {
        match collective.plain() {
            Collective::Gather
            | Collective::Scatter
            | Collective::Allgather
            | Collective::Alltoall => self.ranks.into(),
            _ => self.topology.as_ref().map_or(1, |topology| topology.degree()),
        }
    }

    /// The lengths of `member`'s send and receive buffer in one call of a collective.
    pub fn call_lengths(&self, collective: Collective, size: u64, member: Member) -> (u64, u64) {
        let all = size.saturating_mul(self.most_blocks(collective));
        let at_root =
            if self.root.is_some_and(|root| root != Root::Rotate && root != Root::Fixed(member)) {
                size
            } else {
                all
            };
        let share = share_of(size / self.width(), member, self.ranks).count() as u64 * self.width();
        match collective.plain() {
            Collective::Gather => (size, at_root),
            Collective::Scatter => (at_root, size),
            Collective::Allgather | Collective::NeighborAllgather => (size, all),
            Collective::ReduceScatter | Collective::ReduceScatterBlock
                if self.in_place != Some(true) =>
            {
                (size, share)
            }
            // Over plain messages, the second half takes what a partner sends.
            Collective::Allreduce if self.backend != Backend::Mpi => (size, 2 * size),
            _ => (all, all),
        }
    }

    /// The bytes that the busiest member moves for each place of the window.
    pub fn bytes_per_message(&self, size: u64) -> u64 {
        let blocks = self.benchmark.collective().map_or(self.fan(), |c| self.most_blocks(c));
        stride(size).saturating_mul(blocks)
    }

    /// The widest window whose messages of `size` add up to at most `bytes`.
    pub fn window_within(&self, size: u64, bytes: u64) -> u32 {
        (bytes / self.bytes_per_message(size)).clamp(1, self.depth().into()) as u32
    }

    /// An overlap measurement makes each call twice: alone, then beside compute.
    pub fn calls_per_iteration(&self) -> u64 {
        if self.benchmark.form == Form::NonBlocking { 2 } else { 1 }
    }

    pub fn ring(&self, size: u64) -> Ring {
        let window = match self.validate {
            Validate::All => self.depth(),
            _ => self.window_within(size, SAMPLE_BYTES),
        };
        let iterations = RING_BYTES / self.bytes_per_message(size) / u64::from(window);
        let most = match (self.benchmark.collective(), self.benchmark.form) {
            (Some(_), Form::Persistent) => PERSISTENT_CALLS,
            _ => u64::MAX,
        };
        Ring { window, iterations: iterations.clamp(1, most) as u32 }
    }

    /// How many buffers of `len` bytes a timed batch uses in turn.
    pub fn timed_slots(&self, len: u64) -> u64 {
        match self.benchmark.pattern {
            Pattern::OneSided(..) | Pattern::Atomic(_) if self.buffers != Some(Buffers::Shared) => {
                self.depth().into()
            }
            _ => (self.rotate.unwrap_or(0) / stride(len)).max(1),
        }
    }

    /// What `member` allocates for this size.
    pub fn extent(&self, size: u64, member: Member) -> Extent {
        let Ring { window, iterations } = self.ring(size);
        let checked = match self.is_checked() {
            true => u64::from(window) * u64::from(iterations) * self.calls_per_iteration(),
            false => 0,
        };
        let region = |len: u64, peers: usize| match peers as u64 {
            0 => 0,
            peers => stride(len).saturating_mul((checked * peers).max(self.timed_slots(len))),
        };
        let role = self.role(member);
        let (outgoing, incoming) =
            (region(size, role.targets.len()), region(size, role.sources.len()));
        match self.benchmark.pattern {
            Pattern::TwoSided(..) => Extent { send: outgoing, recv: incoming, exposed: 0 },
            Pattern::OneSided(..) => Extent { send: outgoing, recv: 0, exposed: incoming },
            // An operand and a value to compare go out, and the old value comes back.
            Pattern::Atomic(_) => {
                Extent { send: outgoing.saturating_mul(2), recv: outgoing, exposed: incoming }
            }
            Pattern::Collective(collective) => {
                let (send, recv) = self.call_lengths(collective, size, member);
                Extent { send: region(send, 1), recv: region(recv, 1), exposed: 0 }
            }
            // The data, its packed form and the data again.
            Pattern::Pack { .. } if role.leads => {
                Extent { send: 2 * region(size, 1), recv: region(size, 1), exposed: 0 }
            }
            Pattern::Copy if role.leads => {
                Extent { send: region(size, 1), recv: region(size, 1), exposed: 0 }
            }
            Pattern::Pack { .. } | Pattern::Copy | Pattern::Startup => Extent::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(benchmark: &str, validate: Validate) -> Case {
        Case { validate, ..Case::new(benchmark.parse().unwrap(), Backend::Mpi) }
    }

    #[test]
    fn only_checking_everything_needs_a_buffer_per_message_of_the_window() {
        let sent = |validate| case("bandwidth", validate).extent(4 * MIB, 0).send;
        assert_eq!(
            [Validate::Off, Validate::Sample, Validate::All].map(sent),
            [4 * MIB, SAMPLE_BYTES, 256 * MIB]
        );
    }

    #[test]
    fn ranks_between_the_first_and_the_last_need_nothing() {
        let case = Case { ranks: 3, ..case("bandwidth", Validate::All) };
        assert_eq!(case.extent(MIB, 1), Extent::default());
        assert_eq!(case.extent(MIB, 2), Extent { recv: 64 * MIB, ..Extent::default() });
    }

    #[test]
    fn only_a_root_holds_every_block() {
        let fixed = Case { ranks: 100, ..case("gather", Validate::Sample) };
        assert_eq!([0, 1].map(|rank| fixed.extent(MIB, rank).recv), [100 * MIB, MIB]);
        assert_eq!(Case { root: Some(Root::Rotate), ..fixed }.extent(MIB, 1).recv, 100 * MIB);
    }
}
