//! The words that console and workers share. No I/O.

pub mod case;
pub mod catalogue;
pub mod event;
pub mod fault;
pub mod inject;
pub mod names;
pub mod protocol;
pub mod result;
pub mod setup;
pub mod traffic;
pub mod units;

/// A process of a launch, counted from 0.
pub type Rank = u32;

/// One measuring thread of a launch. With one thread per rank, this is the rank.
pub type Member = u32;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
