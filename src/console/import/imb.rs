//! The Intel MPI Benchmarks: IMB-MPI1, -NBC, -RMA and -EXT.

use anyhow::Result;

use super::lines::{Line, starts_with_digit};
use super::log::Log;
use super::printed::{Printed, RowEnds};
use super::run::{Check, NO_EQUAL, Row, Run, UNTITLED, blank_case, computes, mpi_datatype, named};
use super::{Hints, Reader, count};
use crate::model::case::{Backend, Case, Pairing, RmaSync};
use crate::model::catalogue::{AtomicKind, Benchmark, Form, Pattern, Shape};
use crate::model::collective::Collective;
use crate::model::element::Op;
use crate::model::result::Phase;

/// From this version on, the size of a reduce-scatter is one rank's block.
const BLOCK_SIZES_SINCE: u32 = 2019;
const REFUSALS: [&str; 3] = ["time-out", "out-of-mem", "int-overflow"];

#[derive(Default)]
struct Imb {
    /// `None` for a table without the program's heading.
    version: Option<String>,
    /// The words of the heading, which repeats the command line.
    heading: Vec<String>,
    run: Option<usize>,
    section: Section,
    table: Option<Table>,
    /// Whether the rows end in their defects. Those count even in a table that is left out.
    has_defects: bool,
}

/// What stands between `Benchmarking` and the column titles.
#[derive(Default)]
struct Section {
    name: String,
    processes: Option<u32>,
    groups: Option<u32>,
    /// One-sided: whether all repetitions are completed together.
    is_aggregate: Option<bool>,
    has_titles: bool,
}

struct Table {
    case: Case,
    titles: Vec<String>,
    ends: RowEnds,
    /// OSU's size over IMB's.
    size_factor: u64,
    /// `-multi 1` has a row for each group. These are of the size under way.
    of_groups: Vec<Row>,
}

fn is_banner(comment: &str) -> bool {
    comment.starts_with("Intel") && comment.contains("MPI Benchmark")
}

pub fn open(line: &Line, log: &mut Log) -> Result<Option<Box<dyn Reader>>> {
    let Some(comment) = line.comment() else { return Ok(None) };
    let mut reader = Imb::default();
    if is_banner(&comment) {
        let title = comment.split(',').next().unwrap_or_default();
        let version = title.find(|c: char| c.is_ascii_digit()).map(|at| &title[at..]);
        reader.version = Some(version.unwrap_or_default().into());
        reader.begin(line, "", log)?;
    } else if !comment.starts_with("Benchmarking ") || !reader.take(line, log)? {
        return Ok(None);
    }
    Ok(Some(Box::new(reader)))
}

impl Section {
    fn benchmark(&self, titles: &[String]) -> Option<(Benchmark, Option<RmaSync>)> {
        let (name, is_pair) = (self.name.as_str(), self.processes.is_none_or(|count| count == 2));
        if let Some(name) = name.strip_prefix("Multi-") {
            return (name == "PingPong" && is_pair).then(|| (named("multi-pingpong"), None));
        }
        let flush = Some(RmaSync::Flush);
        let (name, sync) = match (name, self.is_aggregate) {
            ("PingPong" | "PingPongSpecificSource", _) if is_pair => ("pingpong", None),
            ("Uniband", _) => (if is_pair { "bandwidth" } else { "message-rate" }, None),
            ("Biband", _) => ("bibandwidth", None),
            (_, None) => {
                let benchmark: Benchmark = name.parse().ok()?;
                return benchmark.collective().map(|_| (benchmark, None));
            }
            // IMB-EXT's Accumulate is of all ranks, and has other columns.
            _ if !titles.iter().any(|title| title == "t[usec]") => return None,
            ("Unidir_put", Some(false)) => ("put-latency", flush),
            ("Unidir_get", Some(false)) => ("get-latency", flush),
            ("Put_local", Some(false)) => ("put-latency", Some(RmaSync::FlushLocal)),
            ("Get_local", Some(false)) => ("get-latency", Some(RmaSync::FlushLocal)),
            ("Unidir_put", _) => ("put-bandwidth", flush),
            ("Unidir_get", _) => ("get-bandwidth", flush),
            ("Unidir_Put", Some(true)) => ("put-bandwidth", Some(RmaSync::Fence)),
            ("Unidir_Get", Some(true)) => ("get-bandwidth", Some(RmaSync::Fence)),
            ("Accumulate", _) => ("atomic", flush),
            ("Get_accumulate" | "Fetch_and_op", _) => ("fetch-atomic", flush),
            ("Compare_and_swap", _) => ("compare-atomic", flush),
            _ => return None,
        };
        Some((named(name), sync))
    }
}

impl Imb {
    fn begin(&mut self, line: &Line, name: &str, log: &mut Log) -> Result<()> {
        (self.section, self.table) = (Section { name: name.into(), ..Section::default() }, None);
        match self.run.map(|run| &mut log.runs[run]).filter(|run| run.test.is_empty()) {
            // The heading began a run, so that a crash before the first table is a failure.
            Some(run) => (run.line, run.test) = (line.number, name.into()),
            None => {
                let tool = format!("IMB {}", self.version.as_deref().unwrap_or_default());
                log.commands.take(|_| false);
                self.run = Some(
                    log.begin(line, Run::new(line.number, Backend::Mpi, tool.trim_end(), name))?,
                );
            }
        }
        Ok(())
    }

    /// The word of the heading that follows these.
    fn told(&self, words: &[&str]) -> Option<&str> {
        let found =
            self.heading.windows(words.len() + 1).find(|found| found[..words.len()] == *words);
        Some(found?.last()?)
    }

    fn case(&self, titles: &[String], hints: &Hints) -> Result<Case, String> {
        let (benchmark, sync) = self.section.benchmark(titles).ok_or(NO_EQUAL)?;
        let mut case = Case { sync, ..blank_case(benchmark, Backend::Mpi, hints) };
        let ranks = self.section.processes.filter(|_| sync.is_none());
        case.ranks = ranks
            .map_or(case.ranks, |ranks| ranks.saturating_mul(self.section.groups.unwrap_or(1)));
        if let Pattern::TwoSided(Shape::Stream | Shape::TwoWayStream, _) = benchmark.pattern {
            case.window = self.told(&["-window_size"]).and_then(count).or(case.window);
            // This keeps it apart from fabscope's `bibandwidth`, where the ranks between sleep.
            case.pairing = (case.ranks > 2).then_some(Pairing::Block);
        }
        if benchmark.pattern == Pattern::Atomic(AtomicKind::Compare) {
            case.op = Some(Op::Cswap);
        } else if computes(benchmark) {
            case.op =
                self.told(&["MPI_Op", ":"]).and_then(|op| op.strip_prefix("MPI_")?.parse().ok());
            let datatype = self.told(&["reductions", ":"]);
            case.datatype = datatype.map_or(Ok(None), |name| mpi_datatype(name, true))?;
        }
        let on_device =
            self.told(&["-mem_alloc_type"]).is_some_and(|kind| !["cpu", "host"].contains(&kind));
        match on_device && hints.memory.is_none() {
            true => Err("it does not say whose device its memory is on: give --memory".into()),
            false => Ok(case),
        }
    }

    fn size_factor(&self, case: &Case) -> Result<u64, String> {
        use Collective::{ReduceScatter, ReduceScatterBlock};
        let year =
            self.version.as_deref().and_then(|version| count(version.split(['.', ' ']).next()?));
        let is_block = match (case.benchmark.collective(), year) {
            (Some(ReduceScatterBlock), _) | (Some(ReduceScatter), Some(BLOCK_SIZES_SINCE..)) => {
                true
            }
            (Some(ReduceScatter), year) if year.is_none() || case.benchmark.form != Form::Plain => {
                return Err("it does not say whether a size is one rank's block or all".into());
            }
            _ => false,
        };
        let ranks = case.known_ranks().ok_or("it does not tell its ranks: give --ranks");
        Ok(if is_block { ranks?.into() } else { 1 })
    }

    fn table(&self, line: &Line, hints: &Hints) -> Result<Table, String> {
        let titles: Vec<String> = line.cells().into_iter().map(String::from).collect();
        let case = self.case(&titles, hints)?;
        let ends =
            RowEnds::new(line, titles.len(), titles.last().is_some_and(|last| last != "Msg/sec"));
        Ok(Table {
            size_factor: self.size_factor(&case)?,
            case,
            titles,
            ends,
            of_groups: Vec::new(),
        })
    }

    fn take_comment(&mut self, line: &Line, comment: &str, log: &mut Log) -> Result<bool> {
        let words: Vec<&str> = comment.split(' ').collect();
        match words[..] {
            ["Benchmarking", name] => self.begin(line, name, log)?,
            ["#processes", "=", processes, ..] | ["(", "#processes", "=", processes, ..] => {
                self.section.processes = count(processes.trim_end_matches(';'));
            }
            ["(", groups, "groups", "of", processes, ..] => {
                (self.section.groups, self.section.processes) = (count(groups), count(processes));
            }
            ["MODE:", "AGGREGATE"] => self.section.is_aggregate = Some(true),
            ["MODE:", "NON-AGGREGATE"] => self.section.is_aggregate = Some(false),
            ["All", "processes", "entering", "MPI_Finalize"] => {
                self.table = None;
                self.run.take().into_iter().for_each(|run| log.runs[run].is_over = true);
            }
            _ => {
                if self.section.name.is_empty() && !is_banner(comment) {
                    self.heading.extend(words.into_iter().map(String::from));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Table {
    fn row(&mut self, line: &Line, cells: &[&str]) -> Option<Row> {
        let cell =
            |title: &str| cells.get(self.titles.iter().position(|own| own == title)?).copied();
        let size: u64 = cell("#bytes").map_or(Some(0), |size| size.parse().ok())?;
        let mut row = Row { size: size.checked_mul(self.size_factor)?, ..Row::default() };
        if let Some(refusal) = refusal(line) {
            return Some(Row { skipped: Some(format!("IMB says {refusal}")), ..row });
        }
        let is_number = |cell: &&str| Printed::read(cell, 0).is_some();
        if !cells.iter().all(is_number) || !self.ends.is_whole(line, cells) {
            return None;
        }
        let micros = |title| Printed::micros(cell(title)?);
        row.time = micros("t[usec]").or(micros("t_avg[usec]")).or(micros("t_ovrl[usec]"));
        row.iterations = cell("#repetitions")?.parse().ok();
        row.is_slowest_rank = cell("t_avg[usec]").is_none();
        row.rank_range = ["t_min[usec]", "t_max[usec]"].map(|title| micros(title)?.known());
        row.overlap = cell("overlap[%]").and_then(|cell| Some(Printed::read(cell, -2)?.value));
        let phases = [(Phase::Pure, "t_pure[usec]"), (Phase::Compute, "t_CPU[usec]")].into_iter();
        row.phases =
            phases.filter_map(|(phase, title)| Some((phase, micros(title)?.known()?))).collect();
        // A checking build has been seen to print 0.00 beside its report of a wrong buffer.
        row.check = match cell("defects").and_then(|cell| Printed::read(cell, 0)) {
            Some(defects) if defects.value > 0.0 => Check::Failed,
            Some(_) => Check::Claimed,
            None => Check::None,
        };
        row.messages =
            cell("Msg/sec").filter(|_| row.time.is_none()).and_then(|cell| Printed::read(cell, 0));

        // With several groups it is the slowest pair's, and not the sum.
        let Some(rate) =
            cell("Mbytes/sec").filter(|_| self.case.benchmark.name != "multi-pingpong")
        else {
            return Some(row);
        };
        // Old versions mean 2^20 bytes. Where the other column cannot tell, that one gives the rate.
        let fits = |bytes: &Printed| match (row.time, row.messages) {
            (Some(time), _) => bytes.comes_to(time, size as f64),
            (_, messages) => messages.is_some_and(|messages| bytes.is_of(messages, size)),
        };
        match [Printed::megabytes(rate), Printed::mebibytes(rate)].map(|bytes| bytes.filter(fits)) {
            [None, None] if row.time.is_none() => None,
            [decimal, binary] => Some(Row { bytes: decimal.xor(binary), ..row }),
        }
    }

    /// The row of all groups, once each has had its own.
    fn join_group(&mut self, row: Row, groups: u32) -> Option<Row> {
        self.of_groups.retain(|earlier| earlier.size == row.size);
        self.of_groups.push(row);
        if self.of_groups.len() < groups as usize {
            return None;
        }
        let rows = std::mem::take(&mut self.of_groups);
        let times: Vec<Printed> = rows.iter().filter_map(|row| row.time).collect();
        let values = || times.iter().map(|time| time.value);
        let mut mean = times.first().copied().filter(|_| times.len() == rows.len());
        mean.iter_mut().for_each(|mean| mean.value = values().sum::<f64>() / f64::from(groups));
        let failed = rows.iter().find(|row| row.check == Check::Failed);
        let rank_range = [values().reduce(f64::min), values().reduce(f64::max)];
        Some(Row {
            time: mean,
            rank_range,
            is_slowest_rank: false,
            ..failed.unwrap_or(&rows[0]).clone()
        })
    }
}

fn refusal(line: &Line) -> Option<&'static str> {
    REFUSALS.into_iter().find(|word| starts_with_digit(&line.text) && line.text.contains(word))
}

impl Reader for Imb {
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool> {
        let is_titles = line.text.contains("#repetitions");
        if let Some(comment) = line.comment().filter(|_| !is_titles) {
            return self.take_comment(line, &comment, log);
        }
        let Some(run) = self.run else { return Ok(false) };
        if is_titles {
            let table = match std::mem::replace(&mut self.section.has_titles, true) {
                true => Err(UNTITLED.into()),
                false => self.table(line, log.hints),
            };
            self.has_defects = line.text.ends_with("defects");
            self.table = table.inspect_err(|why| log.runs[run].leave_out(why)).ok();
            return Ok(true);
        }
        let is_row = line.is_like_a_row() || refusal(line).is_some();
        let defects = || Printed::read(line.cells().last()?, 0)?.known();
        if is_row && self.table.is_none() && self.has_defects && defects().is_some() {
            log.runs[run].wrong_data.get_or_insert_with(|| line.text.to_string());
        }
        let Some(table) = self.table.as_mut().filter(|_| is_row) else { return Ok(false) };
        let Some(mut row) = table.row(line, &line.cells()) else {
            log.reject(run, line)?;
            return Ok(true);
        };
        if self.section.is_aggregate == Some(true) && row.skipped.is_none() {
            // All repetitions are one window.
            table.case.window = row.iterations.take().and_then(|count| count.try_into().ok());
        } else if let Pattern::Atomic(_) = table.case.benchmark.pattern {
            table.case.window = Some(1);
        }
        let row = match self.section.groups.filter(|_| table.titles[0] == "Group") {
            Some(groups) => table.join_group(row, groups),
            None => Some(row),
        };
        row.map_or(Ok(()), |row| log.add(run, &table.case, row))?;
        Ok(true)
    }

    fn finish(&mut self, log: &mut Log) -> Result<()> {
        if let Some(run) = self.run.filter(|_| self.version.is_some()) {
            log.runs[run].is_cut_short = true;
        }
        Ok(())
    }
}
