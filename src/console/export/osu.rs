//! The tables of the OSU Micro-Benchmarks 7.4, for the scripts that read them.
//!
//! A clean run of one case has OSU's lines and no other. All else goes behind a `#`.

use itertools::Itertools;

use super::findings::{Findings, Judged, Tone, case_of, notes};
use crate::console::report::{self, comment, variants};
use crate::model::case::{Case, Memory, MemoryKind, RmaSync, RmaWindow};
use crate::model::catalogue::{Access, AtomicKind, Form, Headline, Pattern, Peers, Shape};
use crate::model::collective::Collective;
use crate::model::element::{Class, Datatype};
use crate::model::result::{Phase, Point, PointStatus};
use crate::model::units::{sizes_text, three_digits};

const SIZE_WIDTH: usize = 10;
const FIELD_WIDTH: usize = 18;

/// A title, and a point's figure under it.
type Column = (&'static str, fn(&Point) -> Option<f64>);

/// OSU prints means, and where several ranks take time, the mean of theirs.
fn mean_us(point: &Point) -> Option<f64> {
    let mean = point.figures.time_ns.as_ref().map(|times| times.mean);
    Some(point.figures.rank_mean_ns.or(mean)? / 1e3)
}

fn megabytes_per_s(point: &Point) -> Option<f64> {
    Some(point.figures.bytes_per_s.or((point.size == 0).then_some(0.0))? / 1e6)
}

fn phase_us(point: &Point, phase: Phase) -> Option<f64> {
    Some(point.figures.phases_ns.as_ref()?.get(&phase)? / 1e3)
}

fn columns(case: &Case) -> Vec<Column> {
    match (case.benchmark.pattern, case.benchmark.headline()) {
        (Pattern::TwoSided(_, Peers::AllPaired), Headline::Rate) => {
            vec![("MB/s", megabytes_per_s), ("Messages/s", |point| point.figures.messages_per_s)]
        }
        (_, Headline::Rate) => vec![("Bandwidth (MB/s)", megabytes_per_s)],
        (Pattern::OneSided(..) | Pattern::Atomic(_), _) => {
            vec![("Latency (us)", |point| Some(mean_us(point)? / f64::from(point.case.depth())))]
        }
        _ if case.benchmark.form == Form::NonBlocking => vec![
            ("Overall(us)", mean_us),
            ("Compute(us)", |point| phase_us(point, Phase::Compute)),
            ("Pure Comm.(us)", |point| phase_us(point, Phase::Pure)),
            ("Overlap(%)", |point| Some(point.figures.overlap? * 100.0)),
        ],
        _ => vec![("Avg Latency(us)", mean_us)],
    }
}

/// With OSU's own irregularities, since scripts match on them.
fn collective_title(collective: Collective, form: Form) -> String {
    use Collective::*;
    let is_non_blocking = form == Form::NonBlocking;
    let capital = |name: &str| name[..1].to_uppercase() + &name[1..].replace('-', "_");
    let name = collective.to_string();
    let name = match (collective, is_non_blocking) {
        (Bcast, true) => return "Non-Blocking Broadcast Latency".into(),
        (Bcast, _) => "Broadcast".into(),
        (Alltoall, true) => "All-to-All".into(),
        (NeighborAlltoallv, false) => "Neighborhood All-to-Allv".into(),
        (Alltoall | Alltoallv | Alltoallw, _) | (NeighborAlltoallw, false) => {
            format!("All-to-All{} Personalized Exchange", name.rsplit("all").next().unwrap_or(""))
        }
        _ => match name.strip_prefix("neighbor-") {
            Some(name) => format!("Neighborhood {}", capital(name)),
            None => capital(&name),
        },
    };
    match form {
        Form::Plain => format!("{name} Latency"),
        Form::NonBlocking => format!("Non-blocking {name} Latency"),
        Form::Persistent => format!("{name} Persistent Latency"),
    }
}

fn title(case: &Case, largest: u64) -> String {
    let cuda = if case.memory == Memory::HOST { "" } else { "-CUDA" };
    let persistent = if case.benchmark.form == Form::Persistent { " Persistent" } else { "" };
    let (call, test) = match case.benchmark.pattern {
        _ if !case.benchmark.peer.as_ref().is_some_and(|peer| peer.starts_with("osu_")) => {
            return format!("# fabscope {}, which OSU does not have", case.benchmark);
        }
        Pattern::TwoSided(shape, peers) => {
            let test = match (shape, peers) {
                (Shape::Latency, Peers::AllPaired) => "Multi Latency",
                (_, Peers::AllPaired) => "Multiple Bandwidth / Message Rate",
                (Shape::Latency, _) if case.threads > Some(1) => "Multi-threaded Latency",
                (Shape::Latency, _) if case.children > Some(0) => "Multi-process Latency",
                (Shape::Latency, _) => "Latency",
                (Shape::Stream, _) => "Bandwidth",
                (Shape::TwoWayStream, _) => "Bi-Directional Bandwidth",
            };
            ("", format!("{test}{persistent}"))
        }
        Pattern::OneSided(shape, access) => {
            let test = match (shape, access) {
                (Shape::Latency, Access::Get) => "latency",
                (Shape::Latency, _) => "Latency",
                (Shape::Stream, _) => "Bandwidth",
                (Shape::TwoWayStream, _) => "Bi-directional Bandwidth",
            };
            (if access == Access::Get { "_Get" } else { "_Put" }, test.into())
        }
        Pattern::Atomic(kind) => {
            let call = match kind {
                AtomicKind::Update => "_Accumulate",
                AtomicKind::Fetch if largest > case.width() => "_Get_accumulate",
                AtomicKind::Fetch => "_Fetch_and_op",
                AtomicKind::Compare => "_Compare_and_swap",
            };
            (call, "latency".into())
        }
        Pattern::Collective(collective) => ("", collective_title(collective, case.benchmark.form)),
        Pattern::Pack { .. } | Pattern::Copy | Pattern::Startup => ("", "Init".into()),
    };
    format!("# OSU MPI{call}{cuda} {test} Test v7.4")
}

fn datatype_line(datatype: Option<Datatype>) -> String {
    let name = datatype.map_or("CHAR".into(), |datatype| {
        let name = datatype.to_string().to_uppercase().replace('-', "_");
        match (datatype, datatype.class()) {
            (Datatype::Int8, _) => "CHAR".into(),
            (Datatype::Int32, _) => "INT".into(),
            (Datatype::Long | Datatype::UnsignedLong, _) => name,
            (_, Class::Signed | Class::Unsigned) => name + "_T",
            (_, Class::Complex) => format!("C_{name}"),
            _ => name,
        }
    });
    format!("# Datatype: MPI_{name}.")
}

fn one_sided_lines(case: &Case) -> [String; 2] {
    let (window, sync) =
        (case.rma_window.map(RmaWindow::mpi_call), case.sync.map(RmaSync::mpi_call));
    [("Window creation", window), ("Synchronization", sync)]
        .map(|(what, how)| format!("# {what}: {}", how.unwrap_or("none")))
}

fn memory_line(Memory(first, second): Memory) -> String {
    let [first, second] = [first, second].map(|kind| match kind {
        MemoryKind::Host | MemoryKind::CudaPinned => "HOST (H)",
        MemoryKind::Cuda => "DEVICE (D)",
        MemoryKind::CudaManaged => "MANAGED (M)",
    });
    format!("# Rank 0 Memory on {first} and Rank 1 Memory on {second}")
}

/// All that comes before the column titles.
fn preamble(case: &Case, largest: u64) -> Vec<String> {
    let title = title(case, largest);
    // An imported reduction may not tell what it computed with.
    let is_known = case.datatype.is_some() || case.op.is_none();
    let datatype = (case.benchmark.has_sizes() && is_known).then(|| datatype_line(case.datatype));
    let mut lines = match case.benchmark.pattern {
        Pattern::Startup => vec![title],
        Pattern::OneSided(..) | Pattern::Atomic(_) => {
            let memory = (case.memory != Memory::HOST).then(|| memory_line(case.memory));
            let lines = [title].into_iter().chain(one_sided_lines(case));
            return lines.chain(datatype).chain(memory).collect();
        }
        Pattern::TwoSided(Shape::Stream, Peers::AllPaired) => {
            vec![
                title,
                format!("# [ pairs: {} ] [ window size: {} ]", case.ranks / 2, case.depth()),
            ]
        }
        _ if case.benchmark.form == Form::NonBlocking => {
            let sum = "# Overall = Coll. Init + Compute + MPI_Test + MPI_Wait";
            vec![String::new(), title, sum.into(), String::new()]
        }
        _ => vec![String::new(), title],
    };
    lines.extend(datatype);
    lines
}

/// Two decimals, but for a figure that they would turn into 0.
fn decimals(figure: f64) -> String {
    if figure > 0.0 && figure < 0.005 { three_digits(figure) } else { format!("{figure:.2}") }
}

/// At least one space parts the cells, however long they are.
fn line(first: String, cells: impl Iterator<Item = String>) -> String {
    cells.fold(first, |line, cell| line + &format!(" {cell:>width$}", width = FIELD_WIDTH - 1))
}

fn titles(case: &Case, columns: &[Column]) -> String {
    let mut titles = columns.iter().map(|column| column.0.to_string());
    match case.benchmark.has_sizes() {
        true => line(format!("{:<SIZE_WIDTH$}", "# Size"), titles),
        false => line(format!("# {}", titles.next().unwrap_or_default()), titles),
    }
}

fn row(point: &Point, columns: &[Column]) -> Option<String> {
    if point.case.benchmark.pattern == Pattern::Startup {
        return startup_row(point);
    }
    let cells: Option<Vec<_>> =
        columns.iter().map(|column| column.1(point).map(decimals)).collect();
    let mut cells = cells?.into_iter();
    Some(match point.case.benchmark.has_sizes() {
        true => line(format!("{:<SIZE_WIDTH$}", point.size), cells),
        false => line(format!("{:>1$}", cells.next()?, "# ".len() + columns[0].0.len()), cells),
    })
}

/// `osu_init` times `MPI_Init` alone, whose extremes over the ranks a result does not keep.
fn startup_row(point: &Point) -> Option<String> {
    let init_ms = phase_us(point, Phase::Init)? / 1e3;
    Some(format!("nprocs: {}, min: - ms, max: - ms, avg: {init_ms:.0} ms", point.case.ranks))
}

fn block(points: &[Judged]) -> Vec<String> {
    let (case, all) = (case_of(points), points.iter().map(|judged| judged.point));
    let columns = columns(case);
    let mut lines = preamble(case, all.clone().map(|point| point.size).max().unwrap_or(0));
    lines.extend((case.benchmark.pattern != Pattern::Startup).then(|| titles(case, &columns)));
    let mut lacking = Vec::new();
    for point in all.filter(|point| point.status == PointStatus::Ok) {
        match row(point, &columns) {
            Some(row) => lines.push(row),
            None => lacking.push(point.size),
        }
    }
    let lacking = (!lacking.is_empty())
        .then(|| format!("no row at {}: a figure of OSU's is unknown", sizes_text(&lacking)));
    let notes = notes(points).into_iter().map(|(_, note)| note).chain(lacking);
    lines.extend(notes.map(|note| comment(&format!("fabscope: {note}"))));
    lines
}

pub fn text(findings: &Findings) -> String {
    let (result, cases) = (findings.result, findings.cases());
    let blocks = cases.iter().flat_map(|(name, points)| {
        let label = (cases.len() > 1).then(|| comment(&format!("fabscope: {name}")));
        label.into_iter().chain(block(points))
    });
    let verdict = (findings.tone != Tone::Good)
        .then(|| format!("{}. {}", findings.headline, report::summary(result)));
    let closing = (variants::lines(&result.best_variants).into_iter())
        .chain(findings.lost_notes())
        .chain(findings.against())
        .chain(result.failures.iter().map(|failure| format!("error: {}", failure.title)))
        .chain(verdict)
        .map(|line| comment(&format!("fabscope: {line}")));
    blocks.chain(closing).join("\n") + "\n"
}
