//! Wrong data, as the rank that received it describes it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Rank;
use super::names::named_enum;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Damage {
    /// Of the first wrong or missing byte.
    pub offset: Option<u64>,
    pub wrong_bytes: Option<u64>,
    /// Up to 16 bytes from `offset` in hex, with the value if they are a number.
    pub expected: String,
    pub received: String,
    #[serde(flatten)]
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// A byte between the blocks of a derived datatype changed.
    TouchedGap,
    /// A byte after the end of the receive buffer changed.
    Overrun,
    /// A collective changed its send buffer.
    TouchedInput,
    /// The bytes were right, but came only after the get or the fetch had completed.
    Late,
    /// An element of a reduction's result.
    WrongResult,
    /// An element that an atomic operation left at its target.
    WrongTarget,
    /// An element that an atomic operation returned.
    WrongFetch,
    /// A contended counter does not show every update.
    LostUpdate,
    /// Two updates of a contended counter fetched the same value.
    RepeatedFetch,
    /// The rank left a barrier before the last rank had entered it.
    EarlyExit {
        late_rank: Rank,
    },
    /// The packed bytes are not the standard's external32.
    WrongEncoding,
    /// The library's packed size, or the position after packing.
    WrongPackedSize,
    /// Unpacking did not give back what was packed.
    WrongRoundTrip,
    Completion {
        field: CompletionField,
    },
}

named_enum! {
    pub enum CompletionField: "completion field" { Context, Flags, Length, Tag, Data, Count }
}

impl Damage {
    /// For what is one value and not a run of bytes.
    pub fn of_value(
        kind: FaultKind,
        expected: impl fmt::Display,
        received: impl fmt::Display,
    ) -> Damage {
        let (expected, received) = (expected.to_string(), received.to_string());
        Damage { offset: None, wrong_bytes: None, expected, received, kind }
    }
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
            Self::Overrun => write!(f, "overrun: bytes past the end of the buffer were written"),
            Self::TouchedInput => write!(f, "the call changed its send buffer"),
            Self::Late => write!(f, "late data: it came only after the operation had completed"),
            Self::TouchedGap => write!(f, "a gap between the datatype's blocks was written"),
            Self::WrongResult => write!(f, "wrong result of the reduction"),
            Self::WrongTarget => write!(f, "wrong value at the target"),
            Self::WrongFetch => write!(f, "wrong fetched value"),
            Self::LostUpdate => write!(f, "the counter does not show every update"),
            Self::RepeatedFetch => write!(f, "two updates fetched the same value"),
            Self::EarlyExit { late_rank } => {
                write!(f, "it left the barrier before rank {late_rank} had entered")
            }
            Self::WrongEncoding => write!(f, "the packed bytes are not external32"),
            Self::WrongPackedSize => write!(f, "wrong packed size"),
            Self::WrongRoundTrip => write!(f, "unpacking did not restore the data"),
            Self::Completion { field } => write!(f, "wrong completion field: {field}"),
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
        write!(f, ", message {}", self.message)?;
        if let (Some(offset), Some(wrong_bytes)) = (offset, wrong_bytes) {
            write!(f, ", offset {offset}: {wrong_bytes} B wrong")?;
        }
        writeln!(f, "\n  expected  {expected}")?;
        writeln!(f, "  received  {received}")?;
        write!(f, "  {kind}")
    }
}
