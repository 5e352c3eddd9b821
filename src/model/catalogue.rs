//! Every benchmark, as one row. Help, profile checks and the workers all read these rows.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::LazyLock;

use strum::VariantArray;

use super::collective::Collective;
use super::element::Op;
use super::names::{choose, saved_as_text};

/// The loop that a benchmark runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    TwoSided(Shape, Peers),
    Collective(Collective),
    OneSided(Shape, Access),
    Atomic(AtomicKind),
    Pack {
        external: bool,
    },
    /// Between a host and its GPU, or within the GPU.
    Copy,
    Startup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// One message at a time.
    Latency,
    /// A window of messages one way.
    Stream,
    /// A window of messages each way at once.
    TwoWayStream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peers {
    /// The first rank and the last.
    OnePair,
    AllPaired,
    FanIn,
    FanOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Put,
    Get,
    /// A put that also leaves a completion at the target.
    WriteData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicKind {
    Update,
    Fetch,
    Compare,
}

impl AtomicKind {
    pub fn takes(self, op: Op) -> bool {
        match self {
            AtomicKind::Update => !op.is_comparison() && op != Op::Read,
            AtomicKind::Fetch => !op.is_comparison(),
            AtomicKind::Compare => op.is_comparison(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Plain,
    NonBlocking,
    Persistent,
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
    pub form: Form,
    /// The OSU or fabtests program that measures the same thing.
    pub peer: Option<String>,
    pub summary: String,
}

impl Row {
    pub fn shape(&self) -> Option<Shape> {
        match self.pattern {
            Pattern::TwoSided(shape, _) | Pattern::OneSided(shape, _) => Some(shape),
            _ => None,
        }
    }

    pub fn collective(&self) -> Option<Collective> {
        match self.pattern {
            Pattern::Collective(collective) => Some(collective),
            _ => None,
        }
    }

    pub fn headline(&self) -> Headline {
        match self.shape() {
            Some(Shape::Stream | Shape::TwoWayStream) => Headline::Rate,
            _ if self.pattern == Pattern::Copy => Headline::Rate,
            _ => Headline::Time,
        }
    }

    /// What one `time_ns` sample is.
    pub fn sample_meaning(&self) -> &'static str {
        match self.pattern {
            Pattern::TwoSided(Shape::Latency, _) => "one-way latency",
            Pattern::OneSided(Shape::Latency, _) => "time per operation",
            Pattern::TwoSided(..) | Pattern::OneSided(..) | Pattern::Atomic(_) => "time per window",
            Pattern::Collective(_) if self.form == Form::NonBlocking => "overall time",
            Pattern::Collective(_) => "slowest rank's time",
            Pattern::Pack { .. } => "pack and unpack",
            Pattern::Copy => "time per window",
            Pattern::Startup => "launch and init",
        }
    }

    /// False for what moves no data, and so has the one size 0.
    pub fn has_sizes(&self) -> bool {
        !matches!(self.pattern, Pattern::Startup | Pattern::Collective(Collective::Barrier))
    }
}

/// Name, pattern, peer and summary.
type Entry = (&'static str, Pattern, &'static str, &'static str);

#[rustfmt::skip]
const PAIRS: [Entry; 3] = {
    use {Pattern::TwoSided, Peers::*, Shape::*};
    [
        ("pingpong", TwoSided(Latency, OnePair), "osu_latency", "half a round trip between two ranks"),
        ("bandwidth", TwoSided(Stream, OnePair), "osu_bw", "acknowledged windows of messages, one way"),
        ("bibandwidth", TwoSided(TwoWayStream, OnePair), "osu_bibw", "windows of messages, both ways"),
    ]
};

#[rustfmt::skip]
const OTHERS: [Entry; 17] = {
    use {Access::*, AtomicKind::*, Pattern::*, Peers::*, Shape::*};
    [
        ("multi-pingpong", TwoSided(Latency, AllPaired), "osu_multi_lat", "pingpong on all pairs at once"),
        ("message-rate", TwoSided(Stream, AllPaired), "osu_mbw_mr", "bandwidth on all pairs at once"),
        ("fan-in", TwoSided(Stream, FanIn), "osu_bw_fan_in", "every other rank streams to rank 0"),
        ("fan-out", TwoSided(Stream, FanOut), "osu_bw_fan_out", "rank 0 streams to every other rank"),
        ("put-latency", OneSided(Latency, Put), "osu_put_latency", "one put, to remote completion"),
        ("put-bandwidth", OneSided(Stream, Put), "osu_put_bw", "windows of puts"),
        ("put-bibandwidth", OneSided(TwoWayStream, Put), "osu_put_bibw", "windows of puts, both ways"),
        ("get-latency", OneSided(Latency, Get), "osu_get_latency", "one get"),
        ("get-bandwidth", OneSided(Stream, Get), "osu_get_bw", "windows of gets"),
        ("writedata-bandwidth", OneSided(Stream, WriteData), "fi_rma_bw", "puts with remote completion data"),
        ("atomic", Atomic(Update), "osu_acc_latency", "atomic updates"),
        ("fetch-atomic", Atomic(Fetch), "osu_fop_latency", "atomic updates that return the old value"),
        ("compare-atomic", Atomic(Compare), "osu_cas_latency", "conditional swaps"),
        ("pack", Pack { external: false }, "", "MPI_Pack and MPI_Unpack"),
        ("pack-external", Pack { external: true }, "", "the same, to and from external32"),
        ("copy", Copy, "", "copies to, from and within a GPU: the ceiling for its memory"),
        ("startup", Startup, "osu_init", "time to launch and initialise, per rank"),
    ]
};

fn plain((name, pattern, peer, summary): Entry) -> Row {
    let peer = Some(peer.to_string()).filter(|peer| !peer.is_empty());
    Row { name: name.into(), pattern, form: Form::Plain, peer, summary: summary.into() }
}

fn persistent_pair(entry: Entry) -> Row {
    let Row { name, pattern, peer, .. } = plain(entry);
    let (summary, peer) =
        (format!("{name} with persistent requests"), peer.map(|peer| peer + "_persistent"));
    Row { name: name + "-persistent", pattern, form: Form::Persistent, peer, summary }
}

fn collective(form: Form, collective: Collective) -> Row {
    let (name, call, remark) = match form {
        Form::Plain => (collective.to_string(), collective.to_string(), ""),
        Form::NonBlocking => {
            (format!("i{collective}"), format!("i{collective}"), ", overlapped with compute")
        }
        Form::Persistent => (
            format!("{collective}-persistent"),
            format!("{collective}-init"),
            ", started and awaited",
        ),
    };
    let osu_lacks_it = matches!(collective, Collective::Scan | Collective::Exscan)
        || form == Form::Persistent
            && (collective.has_topology() || collective == Collective::ReduceScatterBlock);
    let peer = (!osu_lacks_it).then(|| format!("osu_{}", name.replace('-', "_")));
    let summary =
        format!("MPI_{}{}{remark}", call[..1].to_uppercase(), call[1..].replace('-', "_"));
    Row { name, pattern: Pattern::Collective(collective), form, peer, summary }
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let forms = [Form::Plain, Form::NonBlocking, Form::Persistent].into_iter();
    let collectives =
        forms.flat_map(|form| Collective::VARIANTS.iter().map(move |c| collective(form, *c)));
    let pairs = PAIRS.map(plain).into_iter().chain(PAIRS.map(persistent_pair));
    pairs.chain(OTHERS.map(plain)).chain(collectives).collect()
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
        // A saved result has a name for each point, so the exact one must be quick.
        if let Some(row) = ROWS.iter().find(|row| row.name == typed) {
            return Ok(Benchmark(row));
        }
        let all = Self::all();
        let is_peer = |row: &&Benchmark| {
            row.peer.as_ref().is_some_and(|peer| peer.eq_ignore_ascii_case(typed.trim()))
        };
        choose("benchmark", typed, &all).map_err(|error| match all.iter().find(is_peer) {
            Some(row) => format!("unknown benchmark `{typed}`. Did you mean `{row}`?"),
            None => error,
        })
    }
}

saved_as_text!(Benchmark);
