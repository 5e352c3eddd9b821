//! The words that console and workers share. No I/O.

pub mod case;
pub mod catalogue;
pub mod collective;
pub mod comparison;
pub mod element;
pub mod event;
pub mod fabric_options;
pub mod fault;
pub mod footprint;
pub mod gpu;
pub mod inject;
pub mod job;
pub mod layout;
pub mod links;
pub mod names;
pub mod protocol;
pub mod refusal;
pub mod result;
pub mod segments;
pub mod series;
pub mod setup;
pub mod topology;
pub mod traffic;
pub mod units;

/// A process of a launch, counted from 0.
pub type Rank = u32;

/// One measuring thread of a launch. With one thread per rank, this is the rank.
pub type Member = u32;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
