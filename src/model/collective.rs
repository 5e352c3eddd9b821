//! The collective operations: what each moves, and how its bandwidth is counted.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::Rank;
use super::names::{named_enum, saved_as_text};

named_enum! {
    pub enum Collective: "collective" {
        Barrier, Bcast, Reduce, Allreduce, ReduceScatter, ReduceScatterBlock, Scan, Exscan,
        Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv, Alltoall, Alltoallv, Alltoallw,
        NeighborAllgather, NeighborAllgatherv, NeighborAlltoall, NeighborAlltoallv, NeighborAlltoallw,
    }
}

impl Collective {
    /// The `v` and `w` forms move the same data as the plain one, as in OSU.
    pub fn plain(self) -> Collective {
        use Collective::*;
        match self {
            Gatherv => Gather,
            Scatterv => Scatter,
            Allgatherv => Allgather,
            Alltoallv | Alltoallw => Alltoall,
            NeighborAllgatherv => NeighborAllgather,
            NeighborAlltoallv | NeighborAlltoallw => NeighborAlltoall,
            other => other,
        }
    }

    pub fn has_root(self) -> bool {
        matches!(self.plain(), Self::Bcast | Self::Reduce | Self::Gather | Self::Scatter)
    }

    pub fn reduces(self) -> bool {
        (Self::Reduce..=Self::Exscan).contains(&self)
    }

    pub fn has_topology(self) -> bool {
        self >= Self::NeighborAllgather
    }

    pub fn can_be_in_place(self) -> bool {
        !matches!(self, Self::Barrier | Self::Bcast) && !self.has_topology()
    }

    /// Whether it is also written over plain messages.
    pub fn has_textbook_form(self) -> bool {
        matches!(
            self,
            Self::Barrier | Self::Bcast | Self::Allreduce | Self::Allgather | Self::Alltoall
        )
    }

    /// The bytes behind nccl-tests' algbw, and its factor for busbw. `size` is OSU's.
    pub fn bus_model(self, size: u64, ranks: u32) -> Option<(f64, f64)> {
        let (size, n) = (size as f64, f64::from(ranks));
        match self.plain() {
            Self::Bcast | Self::Reduce => Some((size, 1.0)),
            Self::Allreduce => Some((size, 2.0 * (n - 1.0) / n)),
            Self::ReduceScatter | Self::ReduceScatterBlock => Some((size, (n - 1.0) / n)),
            Self::Gather | Self::Scatter | Self::Allgather | Self::Alltoall => {
                Some((size * n, (n - 1.0) / n))
            }
            _ => None,
        }
    }
}

/// The elements that `rank` keeps when `count` are scattered. The first ranks take the remainder.
pub fn share_of(count: u64, rank: Rank, ranks: u32) -> Range<u64> {
    let start = |rank: u64| rank * (count / u64::from(ranks)) + rank.min(count % u64::from(ranks));
    start(rank.into())..start(u64::from(rank) + 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Fixed(Rank),
    Rotate,
}

impl FromStr for Root {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        match typed.trim().to_lowercase().as_str() {
            "rotate" => Ok(Root::Rotate),
            rank => rank
                .parse()
                .map(Root::Fixed)
                .map_err(|_| format!("`{typed}` is neither a rank nor `rotate`")),
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Root::Fixed(rank) => write!(f, "{rank}"),
            Root::Rotate => write!(f, "rotate"),
        }
    }
}

saved_as_text!(Root);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_the_vector_as_osu_cuts_it() {
        assert_eq!([0, 1, 2].map(|rank| share_of(8, rank, 3)), [0..3, 3..6, 6..8]);
        assert_eq!([0, 1, 2].map(|rank| share_of(1, rank, 3)), [0..1, 1..1, 1..1]);
    }

    #[test]
    fn bus_bandwidth_follows_nccl_tests() {
        assert_eq!(Collective::Allreduce.bus_model(100, 4), Some((100.0, 1.5)));
        assert_eq!(Collective::Allgatherv.bus_model(100, 4), Some((400.0, 0.75)));
        assert_eq!(Collective::ReduceScatter.bus_model(100, 4), Some((100.0, 0.75)));
    }
}
