//! ucx_perftest. Its "MB" are 2^20 bytes, and the client's table tells neither test nor size.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::commands::Command;
use super::lines::Line;
use super::log::Log;
use super::printed::{Printed, finest};
use super::run::{self, NO_EQUAL, Row, Run, asked_benchmark, asked_size, blank_case, named};
use super::{Hints, Reader, count};
use crate::model::case::{Backend, Case};
use crate::model::catalogue::{Benchmark, Pattern, Shape};
use crate::model::element::{Datatype, Op};
use crate::model::units::parse_size;

const TOOL: &str = "ucx_perftest";
/// It counts only where the columns fit it.
const DEFAULT_SIZE: u64 = 8;
/// The name for `-t`, how the server describes it, and the benchmark.
const TESTS: [(&str, &str, &str); 9] = [
    ("tag_lat", "tag match latency", "pingpong"),
    ("tag_bw", "tag match bandwidth", "bandwidth"),
    ("ucp_am_lat", "am latency", "pingpong"),
    ("ucp_am_bw", "am bandwidth", "bandwidth"),
    ("ucp_put_bw", "put bandwidth", "put-bandwidth"),
    ("ucp_get", "get latency", "get-latency"),
    ("ucp_fadd", "atomic fetch-and-add", "fetch-atomic"),
    ("ucp_swap", "atomic swap", "fetch-atomic"),
    ("ucp_cswap", "atomic compare-and-swap", "compare-atomic"),
];
const BENCHMARKS: [&str; 7] = [
    "pingpong",
    "bandwidth",
    "put-bandwidth",
    "get-latency",
    "get-bandwidth",
    "fetch-atomic",
    "compare-atomic",
];

/// The box in which the server describes a test, and the line above the column titles.
#[derive(Default)]
pub struct ServerNotes {
    facts: BTreeMap<String, String>,
    says_overhead: bool,
    /// The last table had no box before its figures, so the next box is of that table.
    is_late: bool,
    is_ignored: bool,
}

impl ServerNotes {
    pub fn take(&mut self, text: &str) {
        if text.contains("(usec)") {
            self.says_overhead = text.contains("overhead");
        } else if let Some((name, value)) = text.trim_matches(['|', ' ']).split_once(':') {
            if name == "API" {
                self.facts.clear();
                self.is_ignored = std::mem::take(&mut self.is_late);
            }
            if !self.is_ignored && name.len() <= "Message size".len() {
                self.facts.insert(name.into(), value.trim().into());
            }
        }
    }

    fn hand_over(&mut self) -> BTreeMap<String, String> {
        self.is_late = self.facts.is_empty();
        std::mem::take(&mut self.facts)
    }
}

struct Ucx {
    run: usize,
    is_csv: bool,
    says_overhead: bool,
    has_median: bool,
    is_batch: bool,
    /// The server's box, as it was at the first row.
    server: Option<BTreeMap<String, String>>,
    /// A row that is the last of its test unless another of the same name follows.
    waiting: Option<Figures>,
}

struct Figures {
    line: usize,
    /// From a batch file.
    name: String,
    iterations: u64,
    median: Option<f64>,
    time: Printed,
    bytes: Printed,
    messages: Printed,
}

pub fn open(line: &Line, log: &mut Log) -> Result<Option<Box<dyn Reader>>> {
    let is_csv = line.text.ends_with("overall_lat,avg_bw,overall_bw,avg_mr,overall_mr");
    let is_boxed = line.text.starts_with('|') && line.text.contains("# iterations");
    if !is_csv && !is_boxed {
        return Ok(None);
    }
    // A server needs no arguments.
    let command =
        log.commands.take(|command| command.program == TOOL && command.has(&["-t", "-b"]));
    let says_overhead = std::mem::take(&mut log.ucx_server.says_overhead) && !is_csv;
    let run = Run::new(line.number, Backend::Ucx, TOOL, command.value(&["-t"]).unwrap_or_default());
    let run = log.begin(line, Run { command, ..run })?;
    let has_median = ["typical", "50.0"].iter().any(|title| line.text.contains(title));
    Ok(Some(Box::new(Ucx {
        run,
        is_csv,
        says_overhead,
        has_median,
        is_batch: false,
        server: None,
        waiting: None,
    })))
}

/// What the command line or the server says of one test.
struct Told<'a> {
    command: &'a Command,
    server: BTreeMap<String, String>,
}

impl Told<'_> {
    fn value(&self, flag: &str, fact: &str) -> Option<&str> {
        let typed = self.command.value(&[flag]).filter(|value| !value.contains('$'));
        typed.or(self.server.get(fact).map(String::as_str))
    }

    /// The name for `-t`, where it is known, and the benchmark, where there is an equal.
    fn test(&self, hints: &Hints) -> Result<Option<(&'static str, Benchmark)>> {
        let Some(told) = self.value("-t", "Test") else {
            return Ok(Some(("", asked_benchmark(TOOL, &BENCHMARKS, hints)?)));
        };
        // The transport layer's tests have the same descriptions.
        let is_ucp = self.server.get("API").is_some_and(|api| api == "protocol layer");
        let is_it = |(name, about, _): &&(&str, &str, &str)| {
            told == *name || is_ucp && told.trim_start_matches("UCP ").starts_with(about)
        };
        Ok(TESTS.iter().find(is_it).map(|(name, _, benchmark)| (*name, named(benchmark))))
    }

    fn case(&self, test: &str, benchmark: Benchmark, hints: &Hints) -> Result<Case, String> {
        let window = self.value("-O", "Window size").and_then(count);
        let is_windowed_get =
            test == "ucp_get" && window.or(hints.window).is_some_and(|window| window > 1);
        let benchmark = if is_windowed_get { named("get-bandwidth") } else { benchmark };
        let mut case = blank_case(benchmark, Backend::Ucx, hints);
        if benchmark.shape() != Some(Shape::Latency) {
            case.window = window.or(case.window);
        }
        case.fabric.tagged = test.starts_with("ucp_am").then_some(false);
        case.op = match test {
            "ucp_fadd" => Some(Op::Sum),
            "ucp_swap" => Some(Op::Write),
            "ucp_cswap" => Some(Op::Cswap),
            _ => None,
        };
        if let Some(first) = self.value("-m", "Send memory") {
            let second = self.server.get("Recv memory").map_or(first, String::as_str);
            let (first, second) = first.split_once(',').unwrap_or((first, second));
            case.memory = run::memory(first, second)?;
        }
        Ok(case)
    }

    fn size(&self, figures: &Figures, is_pingpong: bool, hints: &Hints) -> Result<u64> {
        let Figures { time, bytes, messages, .. } = *figures;
        // Old versions count a pingpong's rates by round trips.
        let fits = |size| {
            bytes.is_of(messages, size) && (is_pingpong || bytes.comes_to(time, size as f64))
        };
        // The parts of a scattered message add up.
        let told = self.value("-s", "Message size");
        let told = told.and_then(|parts| parts.split(',').map(|part| parse_size(part).ok()).sum());
        let default = self
            .command
            .has(&["-t"])
            .then_some(DEFAULT_SIZE)
            .filter(|_| !self.command.has(&["-s"]));
        if let Some(size) = told.or(default).filter(|size| fits(*size)) {
            return Ok(size);
        }
        let gap = finest([Some(messages.inverse(1.0)), Some(time).filter(|_| !is_pingpong)]);
        let about = bytes.value * gap.map_or(time.value, |gap| gap.value) / 1e9;
        let why =
            format!("{TOOL} does not print its message size, which was about {about:.0} bytes");
        asked_size(&why, hints, fits)
    }
}

impl Ucx {
    fn figures(&self, line: &Line, name: String, numbers: &[String]) -> Option<Figures> {
        // "average" covers only the last second or so.
        let [iterations, median, _, time, _, bytes, _, messages] = numbers else { return None };
        let (time, messages) = (Printed::micros(time)?, Printed::read(messages, 0)?);
        // This fails where the last number is half written.
        [1.0, 0.5].iter().find(|sent| messages.comes_to(time, **sent))?;
        let median = Printed::micros(median)?.known().filter(|_| self.has_median);
        let (iterations, bytes) = (iterations.parse().ok()?, Printed::mebibytes(bytes)?);
        Some(Figures { line: line.number, name, iterations, median, time, bytes, messages })
    }

    fn conclude(&mut self, log: &mut Log) -> Result<()> {
        let Some(figures) = self.waiting.take() else { return Ok(()) };
        self.add(&figures, log).with_context(|| format!("the row in line {}", figures.line))
    }

    fn add(&self, figures: &Figures, log: &mut Log) -> Result<()> {
        let run = &mut log.runs[self.run];
        let command = run.command.clone();
        let asked = command.value(&["-n"]).and_then(|count| count.parse::<u64>().ok());
        // A report from the middle of a test looks just like the last.
        let is_cut_short = run.damaged.last() > Some(&figures.line)
            || !self.is_batch && asked > Some(figures.iterations);
        run.is_cut_short = is_cut_short;
        let told = Told { command: &command, server: self.server.clone().unwrap_or_default() };
        let test = told.test(log.hints)?.ok_or(NO_EQUAL.into());
        let mut case =
            match test.and_then(|(test, benchmark)| told.case(test, benchmark, log.hints)) {
                Ok(case) => case,
                Err(why) => {
                    log.runs[self.run].leave_out(&why);
                    return Ok(());
                }
            };
        let is_pingpong = matches!(case.benchmark.pattern, Pattern::TwoSided(Shape::Latency, _));
        ensure!(
            !(is_pingpong && self.says_overhead && !self.is_batch && figures.name.is_empty()),
            "it shows \"overhead\", so it is of a stream and no pingpong"
        );
        let size = told.size(figures, is_pingpong, log.hints)?;
        let mut row = Row { size, time: Some(figures.time), ..Row::default() };
        if case.benchmark.shape() == Some(Shape::Latency) {
            (row.iterations, row.percentiles[0]) = (Some(figures.iterations), figures.median);
        }
        if figures.messages.comes_to(figures.time, 1.0) {
            (row.bytes, row.messages) = (Some(figures.bytes), Some(figures.messages));
        }
        if let Pattern::Atomic(_) = case.benchmark.pattern {
            case.datatype = Some(if size == 4 { Datatype::Uint32 } else { Datatype::Uint64 });
        }
        log.add(self.run, &case, row)?;
        log.runs[self.run].is_cut_short = is_cut_short;
        Ok(())
    }
}

impl Reader for Ucx {
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool> {
        if let Some(rule) = line.text.strip_prefix('+').filter(|rule| rule.ends_with("-+")) {
            // A batch file's next test has its name in the rule.
            if !rule.starts_with('-') {
                self.conclude(log)?;
                self.is_batch = true;
            }
            return Ok(true);
        }
        if line.text.contains("[thread ") {
            log.runs[self.run].is_cut_short = true;
            return Ok(true);
        }
        let is_final = line.text.starts_with("Final:");
        if !is_final && !line.text.ends_with(|c: char| c.is_ascii_digit()) {
            return Ok(false);
        }
        let text = line.text.trim_start_matches("Final:");
        let cells: Vec<String> = match self.is_csv {
            true => text.split(',').map(|cell| cell.trim().into()).collect(),
            // `-N` groups the digits.
            false => text.split_whitespace().map(|cell| cell.replace(',', "")).collect(),
        };
        let numbers =
            cells.iter().rev().take_while(|cell| Printed::read(cell, 0).is_some()).count();
        let (name, numbers) = cells.split_at(cells.len() - numbers.min(8));
        // `-I` adds words after the figures.
        let numbers = if is_final { &cells[..cells.len().min(8)] } else { numbers };
        let is_row = is_final || numbers.len() == 8 || name.is_empty() && numbers.len() > 1;
        if !is_row {
            return Ok(false);
        }
        let name = if is_final { String::new() } else { name.join("/") };
        match self.figures(line, name, numbers) {
            Some(figures) => {
                self.server.get_or_insert_with(|| log.ucx_server.hand_over());
                if self.waiting.as_ref().is_some_and(|waiting| waiting.name != figures.name) {
                    self.conclude(log)?;
                }
                self.waiting = None;
                match is_final {
                    true => self.add(&figures, log)?,
                    false => self.waiting = Some(figures),
                }
            }
            // Of several threads, only the sums are printed.
            None if is_final
                && line.is_ended
                && numbers.len() == 4
                && !numbers[3].contains('.') =>
            {
                log.runs[self.run].leave_out("fabscope has no equal of its threads");
            }
            None => log.reject(self.run, line)?,
        }
        Ok(true)
    }

    fn finish(&mut self, log: &mut Log) -> Result<()> {
        self.conclude(log)
    }
}
