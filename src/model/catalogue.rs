//! Every benchmark, as one row. Help, profile checks and the workers all read these rows.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::LazyLock;

use super::names::{choose, saved_as_text};
use super::units::{MIB, doubling};

/// The loop that a benchmark runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// One message there, one back.
    Pingpong,
    /// A window of messages one way, closed by an acknowledgement.
    Stream,
    /// A window of messages each way at once.
    TwoWayStream,
}

/// The figure that users look at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headline {
    Time,
    Rate,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Row {
    pub name: String,
    pub pattern: Pattern,
    /// The OSU program that measures the same thing.
    pub osu: String,
    pub summary: String,
}

impl Row {
    pub fn headline(&self) -> Headline {
        match self.pattern {
            Pattern::Pingpong => Headline::Time,
            Pattern::Stream | Pattern::TwoWayStream => Headline::Rate,
        }
    }

    /// What one `time_ns` sample is.
    pub fn sample_meaning(&self) -> &'static str {
        match self.pattern {
            Pattern::Pingpong => "one-way latency",
            Pattern::Stream | Pattern::TwoWayStream => "time per window",
        }
    }

    pub fn default_sizes(&self) -> Vec<u64> {
        doubling(1, 4 * MIB)
    }
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let row = |name: &str, pattern, osu: &str, summary: &str| Row {
        name: name.into(),
        pattern,
        osu: osu.into(),
        summary: summary.into(),
    };
    vec![
        row("pingpong", Pattern::Pingpong, "osu_latency", "half a round trip between two ranks"),
        row("bandwidth", Pattern::Stream, "osu_bw", "acknowledged windows of messages, one way"),
        row("bibandwidth", Pattern::TwoWayStream, "osu_bibw", "windows of messages, both ways"),
    ]
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Benchmark(&'static Row);

impl Benchmark {
    pub fn all() -> Vec<Benchmark> {
        ROWS.iter().map(Benchmark).collect()
    }
}

impl Deref for Benchmark {
    type Target = Row;

    fn deref(&self) -> &Row {
        self.0
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl FromStr for Benchmark {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let all = Self::all();
        choose("benchmark", typed, &all).map_err(|error| {
            match all.iter().find(|row| row.osu.eq_ignore_ascii_case(typed.trim())) {
                Some(row) => format!("unknown benchmark `{typed}`. Did you mean `{row}`?"),
                None => error,
            }
        })
    }
}

saved_as_text!(Benchmark);
