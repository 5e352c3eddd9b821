//! libfabric's fabtests, and fi_pingpong.

use anyhow::Result;

use super::commands::{Command, backend_of};
use super::lines::Line;
use super::log::Log;
use super::printed::Printed;
use super::run::{self, NO_EQUAL, Row, Run, asked_benchmark, asked_size, blank_case, named};
use super::{Hints, Reader};
use crate::model::case::{Backend, Case};
use crate::model::catalogue::{Benchmark, Headline};
use crate::model::units::{GIB, KIB, MIB, parse_size};

const TESTS: [&str; 5] =
    ["pingpong", "bandwidth", "put-bandwidth", "get-bandwidth", "writedata-bandwidth"];
/// How a row of `fabtests -m` starts.
const YAML_ROW: &str = "- { xfer_size:";

struct Fabtests {
    run: usize,
    /// `None` for a run that is left out.
    case: Option<Case>,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// `columns` does not count that of the names, which can hold spaces.
    Table {
        columns: usize,
        has_names: bool,
    },
    Yaml,
    /// Another YAML document has begun.
    Ended,
}

pub fn open(line: &Line, log: &mut Log) -> Result<Option<Box<dyn Reader>>> {
    let is_yaml = line.text.starts_with(YAML_ROW);
    if !is_yaml && !line.text.ends_with("Mxfers/sec") {
        return Ok(None);
    }
    let cells = line.cells();
    let titles = cells.strip_prefix(&["name"]).unwrap_or(&cells);
    let is_pingpong = match titles {
        ["bytes", "#sent", "#ack", "total", "time", "MB/sec", "usec/xfer", _] => true,
        ["bytes", "iters", "total", "time", "MB/sec", "usec/xfer", _] => false,
        _ if is_yaml => false,
        _ => return Ok(None),
    };
    let command = log.commands.take(|command| {
        backend_of(&command.program) == Some(Backend::Libfabric)
            && is_pingpong == (command.program == "fi_pingpong")
    });
    let (tool, benchmark) = match is_pingpong {
        true => ("fi_pingpong", Some(named("pingpong"))),
        false => ("fabtests", benchmark(&command, log.hints)?),
    };
    let case = match log.is_servers {
        true => Err("it is the server's copy of the client's table".into()),
        false => benchmark
            .ok_or(NO_EQUAL.into())
            .and_then(|benchmark| case(benchmark, &command, log.hints)),
    };
    let run = Run::new(
        line.number,
        Backend::Libfabric,
        tool,
        if is_pingpong { "" } else { &command.program },
    );
    let run = log.begin(line, Run { command, left_out: case.clone().err(), ..run })?;
    let table = Layout::Table { columns: titles.len(), has_names: titles.len() < cells.len() };
    let layout = if is_yaml { Layout::Yaml } else { table };
    let mut reader = Fabtests { run, case: case.ok(), layout };
    if is_yaml {
        reader.take(line, log)?;
    }
    Ok(Some(Box::new(reader)))
}

/// Its tables look alike, so only the command line can tell.
fn benchmark(command: &Command, hints: &Hints) -> Result<Option<Benchmark>> {
    let name = match (command.program.as_str(), command.value(&["-o"])) {
        ("fi_rma_bw", Some("write")) => "put-bandwidth",
        ("fi_rma_bw", Some("read")) => "get-bandwidth",
        ("fi_rma_bw", Some("writedata")) => "writedata-bandwidth",
        ("fi_rma_bw", _) => return asked_benchmark("fi_rma_bw", &TESTS[2..], hints).map(Some),
        ("", _) => return asked_benchmark("fabtests", &TESTS, hints).map(Some),
        ("fi_msg_bw" | "fi_rdm_bw" | "fi_rdm_tagged_bw", _) => "bandwidth",
        (program, _) if program.ends_with("_pingpong") && !program.contains("rma") => "pingpong",
        _ => return Ok(None),
    };
    Ok(Some(named(name)))
}

fn case(benchmark: Benchmark, command: &Command, hints: &Hints) -> Result<Case, String> {
    let mut case = blank_case(benchmark, Backend::Libfabric, hints);
    // `tcp;ofi_rxm` is fabscope's `tcp`.
    let provider = command.value(&["-p"]).and_then(|provider| provider.split([';', ' ']).next());
    case.provider = provider.filter(|provider| !provider.contains('$')).map(String::from);
    case.fabric.endpoint = command.value(&["-e"]).and_then(|endpoint| endpoint.parse().ok());
    case.fabric.tagged = command.program.contains("tagged").then_some(true);
    if benchmark.headline() == Headline::Rate {
        case.window = command.count(&["-W"]).or(case.window);
    }
    if let Some(device) = command.value(&["-D"]) {
        case.memory = run::memory(device, device)?;
    }
    Ok(case)
}

/// A size as these tools print it: 100,000,000 is `95m`.
fn shortened(size: u64) -> String {
    let units = [(GIB, "g"), (MIB, "m"), (KIB, "k")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| size >= *scale).unwrap_or((1, ""));
    match (size / scale, size % scale * 10 / scale) {
        (whole @ ..10, tenths @ 1..) => format!("{whole}.{tenths}{unit}"),
        (whole, _) => format!("{whole}{unit}"),
    }
}

fn exact_size(cell: &str, row: &Row, command: &Command, hints: &Hints) -> Result<u64> {
    let fits = |size: u64| {
        let columns = row.bytes.zip(row.time);
        shortened(size) == cell
            && columns.is_some_and(|(bytes, time)| bytes.comes_to(time, size as f64))
    };
    let typed = command.value(&["-S"]).and_then(|size| size.parse().ok());
    let why =
        format!("the size `{cell}` is cut short, and the other columns do not fit it as it stands");
    let asked = asked_size(&why, hints, fits);
    let size = typed.filter(|size| fits(*size)).or(asked.as_ref().ok().copied());
    size.or(parse_size(cell).ok().filter(|size| fits(*size))).map_or(asked, Ok)
}

impl Fabtests {
    /// The cells of the size, the count, the rate and the time.
    fn cells<'a>(&self, line: &'a Line) -> Option<[&'a str; 4]> {
        let cells = line.cells();
        let Layout::Table { columns, has_names } = self.layout else {
            let after =
                |key| cells.iter().skip_while(|cell| **cell != key).nth(1)?.strip_suffix(',');
            return Some([
                after("xfer_size:")?,
                after("iterations:")?,
                after("MB/sec:")?,
                after("usec/xfer:")?,
            ]);
        };
        let names = cells.len().checked_sub(columns).filter(|names| has_names || *names == 0)?;
        match cells[names..] {
            [size, count, .., seconds, bytes, time, _] if seconds.ends_with('s') => {
                Some([size, count, bytes, time])
            }
            _ => None,
        }
    }
}

impl Reader for Fabtests {
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool> {
        if self.layout == Layout::Yaml && line.text == "---" {
            self.layout = Layout::Ended;
        }
        let is_row = match self.layout {
            Layout::Table { has_names: true, .. } => self.cells(line).is_some(),
            Layout::Table { .. } => line.is_like_a_row(),
            Layout::Yaml => line.text.starts_with(YAML_ROW),
            Layout::Ended => false,
        };
        let Some(case) = self.case.as_ref().filter(|_| is_row) else { return Ok(is_row) };
        let read = self.cells(line).and_then(|[size, count, bytes, time]| {
            // A count such as `20k` is cut short, and a stream's is not of windows.
            let iterations =
                count.parse().ok().filter(|_| case.benchmark.headline() == Headline::Time);
            let (bytes, time) = (Some(Printed::megabytes(bytes)?), Some(Printed::micros(time)?));
            Printed::read(size.trim_end_matches(['k', 'm', 'g']), 0)?;
            Some((size, Row { iterations, bytes, time, ..Row::default() }))
        });
        let Some((size, row)) = read else {
            log.reject(self.run, line)?;
            return Ok(true);
        };
        let size = size
            .parse()
            .or_else(|_| exact_size(size, &row, &log.runs[self.run].command, log.hints))?;
        log.add(self.run, case, Row { size, ..row })?;
        Ok(true)
    }
}
