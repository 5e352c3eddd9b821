//! A fault made on purpose, to prove that the checks can fail.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Rank;
use super::names::{choose, named_enum};
use super::units::{parse_duration, parse_size};

named_enum! {
    pub enum Harm: "fault" {
        /// Flips one bit of a received message.
        Flip,
        /// Replaces a received message with the one before it.
        Stale,
        /// Sends a message one byte short.
        Short,
        /// Waits before a send.
        Delay,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    pub harm: Harm,
    pub rank: Rank,
    /// It does harm only while it works with this rank.
    pub peer: Option<Rank>,
    /// The first message to harm. It counts the rank's data messages in the launch, from 0.
    pub at: u64,
    /// The distance to each next one.
    pub every: Option<u64>,
    pub offset: u64,
    pub time: Duration,
}

impl Injection {
    pub fn hits(&self, message: u64) -> bool {
        let Some(since) = message.checked_sub(self.at) else { return false };
        self.every.map_or(since == 0, |every| since.is_multiple_of(every))
    }
}

/// Reads `flip,rank=1,at=70,offset=3`.
impl FromStr for Injection {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let mut parts = typed.split(',');
        let mut injection = Injection {
            harm: parts.next().unwrap_or_default().parse()?,
            rank: 0,
            peer: None,
            at: 0,
            every: None,
            offset: 0,
            time: Duration::from_micros(100),
        };
        for part in parts {
            let (key, value) = part.split_once('=').ok_or(format!("`{part}` is not KEY=VALUE"))?;
            let number =
                || value.trim().parse::<u32>().map_err(|_| format!("`{value}` is not a count"));
            match choose("fault key", key, &["rank", "peer", "at", "every", "offset", "time"])? {
                "rank" => injection.rank = number()?,
                "peer" => injection.peer = Some(number()?),
                "at" => injection.at = number()?.into(),
                "every" if number()? == 0 => return Err("`every` is at least 1".into()),
                "every" => injection.every = Some(number()?.into()),
                "offset" => injection.offset = parse_size(value)?,
                _ => injection.time = parse_duration(value)?,
            }
        }
        Ok(injection)
    }
}
