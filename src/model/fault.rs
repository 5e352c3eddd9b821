//! Wrong data, as the rank that received it describes it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Rank;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub rank: Rank,
    pub host: String,
    /// The sender, where one rank sent all of the data.
    pub from: Option<Rank>,
    /// Counts the checked messages of this point from that sender, from 0.
    pub message: u64,
    #[serde(flatten)]
    pub damage: Damage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// Of the first wrong or missing byte.
    pub offset: u64,
    pub wrong_bytes: u64,
    /// Up to 16 bytes from `offset`, in hex.
    pub expected: String,
    pub received: String,
    #[serde(flatten)]
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum FaultKind {
    Corrupt,
    Short {
        length: u64,
    },
    /// The bytes are as they were before the receive.
    Unwritten,
    /// The bytes belong to an earlier message.
    Stale {
        matches: u64,
    },
    /// The bytes belong to a later message.
    Swapped {
        matches: u64,
    },
    /// The bytes belong at another offset of this message.
    Shifted {
        by: i64,
    },
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Corrupt => write!(f, "corrupt data"),
            Self::Short { length } => write!(f, "short message: only {length} B arrived"),
            Self::Unwritten => write!(f, "lost data: the buffer was not written"),
            Self::Stale { matches } => write!(f, "stale data: the bytes match message {matches}"),
            Self::Swapped { matches } => {
                write!(f, "swapped data: the bytes match message {matches}")
            }
            Self::Shifted { by } => write!(f, "shifted data: the bytes belong {by:+} B from here"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Damage { offset, wrong_bytes, expected, received, kind } = &self.damage;
        write!(f, "rank {} on {}", self.rank, self.host)?;
        if let Some(from) = self.from {
            write!(f, ", from rank {from}")?;
        }
        writeln!(f, ", message {}, offset {offset}: {wrong_bytes} B wrong", self.message)?;
        writeln!(f, "  expected  {expected}")?;
        writeln!(f, "  received  {received}")?;
        write!(f, "  {kind}")
    }
}
