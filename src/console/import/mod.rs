//! Reads the text output of other tools as a result.

mod assemble;
mod commands;
mod fabtests;
mod figures;
mod imb;
mod lines;
mod log;
mod nccl;
mod osu;
mod printed;
mod run;
mod ucx;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::lines::Line;
use self::log::Log;
use crate::model::case::Memory;
use crate::model::catalogue::Benchmark;
use crate::model::result::RunResult;
use crate::model::units::parse_sizes;

/// Of ranks, or of messages in a window.
const MAX_COUNT: u32 = 10_000_000;

type Sizes = Vec<u64>;

/// What a user says where the file does not. The file's own word goes first.
#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "For another tool's output, where it does not tell")]
pub struct Hints {
    /// What was measured: a name from `fabscope list`
    #[arg(long, value_name = "NAME")]
    pub benchmark: Option<Benchmark>,
    /// The message size, or a list or range that holds each run's
    #[arg(long, value_delimiter = ',', value_parser = parse_sizes)]
    pub sizes: Vec<Sizes>,
    /// Messages in flight
    #[arg(long, value_name = "N", value_parser = typed_count)]
    pub window: Option<u32>,
    /// The ranks of a collective, or of a test of many pairs
    #[arg(long, value_name = "N", value_parser = typed_count)]
    pub ranks: Option<u32>,
    /// host, cuda or cuda-managed [default: host]
    #[arg(long, value_name = "TYPE")]
    pub memory: Option<Memory>,
    /// Take repeated runs of a test as its launches, which gives intervals
    #[arg(long)]
    pub as_launches: bool,
}

/// The error for what a file does not tell. It names the hint to give.
#[derive(Debug)]
pub struct Untold(String);

impl fmt::Display for Untold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Untold {}

fn untold(message: impl Into<String>) -> anyhow::Error {
    Untold(message.into()).into()
}

fn count(cell: &str) -> Option<u32> {
    cell.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count))
}

fn typed_count(typed: &str) -> Result<u32, String> {
    count(typed).ok_or_else(|| format!("give a whole number from 1 to {MAX_COUNT}"))
}

/// Follows the output of one tool from one source.
trait Reader {
    /// Whether the line was its own.
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool>;

    fn finish(&mut self, _log: &mut Log) -> Result<()> {
        Ok(())
    }
}

/// Gives a reader if the line begins its tool's output.
type Opener = fn(&Line, &mut Log) -> Result<Option<Box<dyn Reader>>>;

const OPENERS: [Opener; 5] = [osu::open, imb::open, fabtests::open, ucx::open, nccl::open];

pub fn read(name: &str, text: &str, hints: &Hints) -> Result<RunResult> {
    let (text, mut log) = (lines::plain(text), Log::new(hints));
    // Under pdsh, the runs of many hosts are interleaved.
    let mut readers = BTreeMap::new();
    for line in lines::of(&text).filter(|line| !line.text.is_empty()) {
        route(&line, &mut readers, &mut log).with_context(|| format!("line {}", line.number))?;
    }
    readers.values_mut().try_for_each(|reader| reader.finish(&mut log))?;
    ensure!(
        log.has_table,
        "it is not a fabscope result, and holds no table of OSU, IMB, fabtests, fi_pingpong, \
         ucx_perftest or nccl-tests with its column titles"
    );
    assemble::result(name, log.runs, hints)
}

fn route(
    line: &Line,
    readers: &mut BTreeMap<String, Box<dyn Reader>>,
    log: &mut Log,
) -> Result<()> {
    if let Some(reader) = readers.get_mut(&line.source)
        && reader.take(line, log)?
    {
        return Ok(());
    }
    for open in OPENERS {
        if let Some(reader) = open(line, log)? {
            let earlier = readers.insert(line.source.clone(), reader);
            return earlier.map_or(Ok(()), |mut earlier| earlier.finish(log));
        }
    }
    log.note(line)
}
