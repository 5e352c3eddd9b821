//! nccl-tests.

use anyhow::{Result, ensure};

use super::lines::Line;
use super::log::Log;
use super::printed::Printed;
use super::run::{
    Check, NO_EQUAL, NO_ROCM, Row, Run, asked_benchmark, blank_case, computes, named,
};
use super::{MAX_COUNT, Reader, untold};
use crate::model::case::{Backend, Case, Memory, MemoryKind};
use crate::model::catalogue::Benchmark;
use crate::model::collective::Root;
use crate::model::setup::RankInfo;

const TOOL: &str = "nccl-tests";
/// A program's name without `_perf`, and the benchmark that equals it.
const TESTS: [(&str, Option<&str>); 11] = [
    ("all_reduce", Some("allreduce")),
    ("all_gather", Some("allgather")),
    ("reduce_scatter", Some("reduce-scatter")),
    ("broadcast", Some("bcast")),
    ("reduce", Some("reduce")),
    ("alltoall", Some("alltoall")),
    ("gather", Some("gather")),
    ("scatter", Some("scatter")),
    ("alltoallv", None),
    ("sendrecv", None),
    ("hypercube", None),
];
/// The lines that can begin a run, in the order in which they come.
const HEADINGS: [&str; 5] = [
    "nccl-tests version ",
    "Collective test starting: ",
    "nThread ",
    "Using devices",
    "size count type ",
];
const TITLES: usize = HEADINGS.len() - 1;

fn test_of(program: &str) -> Option<Option<&'static str>> {
    let (name, _) = program.split_once("_perf")?;
    TESTS.iter().find(|(test, _)| *test == name).map(|(_, benchmark)| *benchmark)
}

pub fn is_program(program: &str) -> bool {
    test_of(program).is_some()
}

struct Nccl {
    run: usize,
    /// The last of `HEADINGS` so far.
    heading: Option<usize>,
    has_settings: bool,
    /// With `-c 0` the columns and the last line still say that nothing was wrong.
    checks: bool,
    table: Option<Table>,
}

struct Table {
    case: Case,
    has_root: bool,
    /// Out of place, and then in place.
    halves: usize,
    /// Old versions print the largest error, and judge it only in their last lines.
    counts_wrong: bool,
}

fn heading(comment: &str) -> Option<usize> {
    let found = HEADINGS.iter().position(|heading| comment.starts_with(heading));
    found.filter(|found| *found != TITLES || comment.contains("busbw"))
}

pub fn open(line: &Line, log: &mut Log) -> Result<Option<Box<dyn Reader>>> {
    if line.comment().as_deref().and_then(heading).is_none() {
        return Ok(None);
    }
    let command = log.commands.take(|command| is_program(&command.program));
    let (run, checks) = (
        Run::new(line.number, Backend::Nccl, TOOL, &command.program),
        command.value(&["-c", "--check"]) != Some("0"),
    );
    let run = log.begin(line, Run { command, ..run })?;
    let mut reader = Nccl { run, heading: None, has_settings: false, checks, table: None };
    reader.take(line, log)?;
    Ok(Some(Box::new(reader)))
}

/// 22902 is 2.29.2.
fn library_version(code: &str) -> Option<String> {
    let code =
        code.strip_prefix("nccl-library=")?.parse::<u32>().ok().filter(|code| *code >= 20_000)?;
    Some(format!("NCCL {}.{}.{}", code / 10_000, code / 100 % 100, code % 100))
}

impl Nccl {
    fn benchmark(&self, log: &Log) -> Result<Option<Benchmark>> {
        let tests: Vec<&str> = TESTS.iter().filter_map(|(_, benchmark)| *benchmark).collect();
        match test_of(&log.runs[self.run].test) {
            Some(name) => Ok(name.map(named)),
            None => asked_benchmark(TOOL, &tests, log.hints).map(Some),
        }
    }

    fn begin_table(&mut self, titles: &[&str], log: &mut Log) -> Result<()> {
        let (benchmark, hints) = (self.benchmark(log)?, log.hints);
        let run = &mut log.runs[self.run];
        if run.command.value(&["-a", "--average"]).is_some_and(|average| average != "1") {
            run.leave_out("its times are not the mean over ranks");
        }
        let halves = titles.iter().filter(|title| **title == "time").count();
        let Some(benchmark) = benchmark.filter(|_| halves > 0 && run.left_out.is_none()) else {
            run.leave_out(if halves > 0 { NO_EQUAL } else { "its times are the CPU's" });
            return Ok(());
        };
        let mut case = blank_case(benchmark, Backend::Nccl, hints);
        case.memory = Memory(MemoryKind::Cuda, MemoryKind::Cuda);
        // People shorten the list of ranks. Each row's bus bandwidth checks this count.
        let listed = run.ranks.iter().map(|rank| rank.rank + 1).max();
        case.ranks = hints.ranks.or(listed).unwrap_or(case.ranks);
        let (has_root, counts_wrong) = (titles.contains(&"root"), titles.contains(&"#wrong"));
        self.table = Some(Table { case, has_root, halves: halves.min(2), counts_wrong });
        Ok(())
    }

    fn take_comment(&mut self, comment: &str, log: &mut Log) -> Result<bool> {
        let words: Vec<&str> = comment.split(' ').collect();
        let after = |key| words.iter().skip_while(|word| **word != key).nth(1).copied();
        if let Some(heading) = heading(comment) {
            if Some(heading) <= self.heading {
                return Ok(false);
            }
            self.heading = Some(heading);
        }
        let run = &mut log.runs[self.run];
        match words[..] {
            ["nccl-tests", "version", version, ..] => {
                let library = words.iter().find_map(|word| library_version(word));
                run.tool = format!(
                    "{TOOL} {version}{}",
                    library.map(|name| format!(" with {name}")).unwrap_or_default()
                );
            }
            ["Collective", "test", "starting:", program] => run.test = program.into(),
            ["Collective", "test", "concluded:", _] | ["Using", "devices"] => {}
            ["nThread", ..] => {
                self.has_settings = true;
                self.checks = after("validation:").map_or(self.checks, |checks| checks != "0");
            }
            ["Rank", rank, ..] if self.heading < Some(TITLES) => {
                if after("Group").is_some_and(|group| group != "0") {
                    run.leave_out("its ranks are split into groups that run at once");
                }
                if comment.contains("AMD ") {
                    run.leave_out(NO_ROCM);
                }
                let rank = rank.parse().ok().filter(|rank| *rank < MAX_COUNT);
                let pid = after("Pid").and_then(|pid| pid.parse().ok());
                if let (Some(rank), Some(pid), Some(host)) = (rank, pid, after("on")) {
                    run.ranks.push(RankInfo {
                        rank,
                        pid,
                        host: host.into(),
                        ..RankInfo::default()
                    });
                }
            }
            ["size", "count", "type", ..] => self.begin_table(&words, log)?,
            ["Out", "of", "bounds", "values", ":", _, verdict] => {
                run.is_vouched_for = verdict == "OK";
                run.wrong_data =
                    (verdict == "FAILED").then(|| comment.into()).or(run.wrong_data.take());
                (run.is_over, self.table) = (true, None);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Time, algbw, busbw and the check.
    fn half(&self, table: &Table, cells: &[&str]) -> Option<Row> {
        let check = match cells[3].parse::<f64>() {
            _ if cells[3] == "N/A" => Check::None,
            Ok(wrong) if table.counts_wrong && wrong != 0.0 => Check::Failed,
            Ok(_) if !self.checks => Check::None,
            Ok(_) if table.counts_wrong => Check::Passed,
            Ok(_) => Check::Claimed,
            Err(_) => return None,
        };
        let [time, bytes, bus_bytes] =
            [(0, 3), (1, 9), (2, 9)].map(|(nth, power)| Printed::read(cells[nth], power));
        time.and(bytes).and(bus_bytes)?;
        Some(Row { time, bytes, bus_bytes, check, ..Row::default() })
    }

    /// The size as printed, the case, and a row for each half. An inner error leaves it out.
    fn read(&self, table: &Table, cells: &[&str]) -> Option<(u64, Result<Case, String>, Vec<Row>)> {
        let [size, _, datatype, rest @ ..] = cells else { return None };
        // Where there is no op, some versions leave its cell blank.
        let has_op = rest.first()?.starts_with(char::is_alphabetic);
        let (op, rest) = rest.split_at(has_op.into());
        let (root, rest) = rest.split_at_checked(table.has_root.into())?;
        let halves = rest.get(..4 * table.halves)?.chunks(4).map(|cells| self.half(table, cells));
        let mut case = table.case.clone();
        case.datatype = datatype.parse().ok();
        case.root = root.first().and_then(|root| root.parse().ok()).map(Root::Fixed);
        case.root = case.root.filter(|_| case.benchmark.collective().is_some_and(|c| c.has_root()));
        let op = op.first().filter(|_| computes(case.benchmark));
        case.op = op.and_then(|op| op.parse().ok());
        let case = match op.filter(|_| case.op.is_none() || case.datatype.is_none()) {
            Some(op) => Err(format!("fabscope has no {op} of {datatype}")),
            None => Ok(case),
        };
        Some((size.parse().ok()?, case, halves.collect::<Option<_>>()?))
    }
}

/// OSU's size for what nccl-tests calls `printed`, which for some collectives is all ranks' blocks.
fn size_of(case: &Case, printed: u64, row: &Row) -> Result<u64> {
    let model = |ranks| {
        case.benchmark.collective().and_then(|c| c.bus_model(1, ranks)).unwrap_or((1.0, 1.0))
    };
    let Some(ranks) = case.known_ranks() else {
        ensure!(
            model(2).0 == 1.0,
            untold(format!("this table of {TOOL} does not list its ranks. Give --ranks"))
        );
        return Ok(printed);
    };
    let (blocks, factor) = model(ranks);
    let fits = row
        .bus_bytes
        .zip(row.time)
        .is_some_and(|(bus, time)| bus.comes_to(time, printed as f64 * factor));
    ensure!(
        fits && printed.is_multiple_of(blocks as u64),
        untold(format!(
            "this row's busbw is not that of {} on {ranks} ranks. Give the right --benchmark or --ranks",
            case.benchmark
        ))
    );
    Ok(printed / blocks as u64)
}

impl Reader for Nccl {
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool> {
        if let Some(comment) = line.comment() {
            return self.take_comment(&comment, log);
        }
        let Some(table) = self.table.as_ref().filter(|_| line.is_like_a_row()) else {
            return Ok(false);
        };
        match self.read(table, &line.cells()) {
            // A size below one element for each rank.
            Some((0, ..)) => {}
            Some((size, Ok(mut case), rows)) => {
                for (nth, mut row) in rows.into_iter().enumerate() {
                    // Its last line does not speak for an alltoall in place.
                    if nth == 1 && case.benchmark.name == "alltoall" && row.check == Check::Claimed
                    {
                        row.check = Check::None;
                    }
                    case.in_place = Some(nth == 1).filter(|_| table.halves == 2);
                    log.add(self.run, &case, Row { size: size_of(&case, size, &row)?, ..row })?;
                }
            }
            Some((_, Err(why), rows)) => {
                let run = &mut log.runs[self.run];
                if rows.iter().any(|row| row.check == Check::Failed) {
                    run.wrong_data.get_or_insert_with(|| line.text.to_string());
                }
                run.leave_out(&why);
            }
            None => log.reject(self.run, line)?,
        }
        Ok(true)
    }

    fn finish(&mut self, log: &mut Log) -> Result<()> {
        let run = &mut log.runs[self.run];
        run.is_cut_short |= self.has_settings && !run.is_over;
        Ok(())
    }
}
