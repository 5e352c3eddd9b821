//! What the readers of one file share: its runs so far, and the lines around their tables.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use anyhow::{Result, ensure};

use super::Hints;
use super::commands::{Command, NAME_PARTS, Waiting, backend_of};
use super::lines::Line;
use super::run::{NO_ROCM, Row, Run};
use super::ucx::ServerNotes;
use crate::model::case::{Backend, Case};
use crate::model::units::MAX_SIZE;

/// The saved result of more would be too large to open.
const MAX_ROWS: usize = 250_000;
const MAX_RUNS: usize = 100_000;
const LONGEST_QUOTE: usize = 300;
/// The most cases that the rows of one table take turns among: the windows of `osu_mbw_mr -V`.
const INTERLEAVED_CASES: usize = 8;

const WRONG_DATA: [&str; 7] = [
    "fabscope: error: wrong data",
    "DATA VALIDATION ERROR",
    "failed validation of",
    "fail data validation",
    "Got invalid buffer",
    "Data check error",
    "content is corrupted",
];
const CRASHES: [&str; 26] = [
    "fabscope: error: a rank",
    "fabscope: error: stalled",
    "oom_kill",
    "oom-kill",
    ": Out Of Memory",
    ": Killed",
    ": Terminated",
    ": Aborted",
    ": Bus error",
    "[error] fabtests:",
    "error while loading shared libraries",
    "Segmentation fault",
    "Process received signal",
    "Caught signal",
    "exited on signal",
    "exited with non-zero status",
    "Exited with exit code",
    "BAD TERMINATION",
    "MPI_ABORT was invoked",
    "An error occurred in MPI_",
    "Fatal error in ",
    " CANCELLED AT ",
    "Test NCCL failure",
    "Test CUDA failure",
    "Failed to run test",
    "(core dumped)",
];

const ALL_RIGHT: &str = "PASSED: All";

/// Most lines of a long log have none of these, which one search tells.
static ANY_SIGN: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let signs = [&WRONG_DATA[..], &CRASHES, &NAME_PARTS, &[ALL_RIGHT]].concat();
    AhoCorasick::new(signs).expect("they are few and short")
});

pub struct Log<'a> {
    pub hints: &'a Hints,
    pub runs: Vec<Run>,
    pub has_table: bool,
    pub commands: Waiting,
    pub ucx_server: ServerNotes,
    /// The place in `runs` of each source's last.
    last_of: HashMap<String, usize>,
    rows: usize,
    /// The line in which a command goes on, and its text so far.
    continued: Option<(usize, String)>,
    /// In the part of a log of `runfabtests.sh` that has what the server printed.
    pub is_servers: bool,
}

fn quote(line: &Line) -> String {
    line.raw.trim().chars().take(LONGEST_QUOTE).collect()
}

impl<'a> Log<'a> {
    pub fn new(hints: &'a Hints) -> Log<'a> {
        Log {
            hints,
            runs: Vec::new(),
            has_table: false,
            commands: Waiting::default(),
            ucx_server: ServerNotes::default(),
            last_of: HashMap::new(),
            rows: 0,
            continued: None,
            is_servers: false,
        }
    }

    /// Gives the new run's place.
    pub fn begin(&mut self, line: &Line, run: Run) -> Result<usize> {
        self.has_table = true;
        self.last_of.insert(line.source.clone(), self.runs.len());
        self.keep(run)
    }

    fn keep(&mut self, run: Run) -> Result<usize> {
        ensure!(
            self.runs.len() < MAX_RUNS,
            "the file is over the limit of {MAX_RUNS} runs. Split it"
        );
        self.runs.push(run);
        Ok(self.runs.len() - 1)
    }

    pub fn add(&mut self, run: usize, case: &Case, row: Row) -> Result<()> {
        self.rows += 1;
        ensure!(self.rows <= MAX_ROWS, "the file is over the limit of {MAX_ROWS} rows. Split it");
        ensure!(row.size <= MAX_SIZE, "{} bytes is no message size", row.size);
        let run = &mut self.runs[run];
        run.is_cut_short = false;
        let mut recent = run.tables.iter_mut().rev().take(INTERLEAVED_CASES);
        match recent.find(|(known, _)| known == case) {
            Some((_, rows)) => rows.push(row),
            None => run.tables.push((case.clone(), vec![row])),
        }
        Ok(())
    }

    /// The line starts as a row of this run, and cannot be read as one.
    pub fn reject(&mut self, run: usize, line: &Line) -> Result<()> {
        self.runs[run].damaged.push(line.number);
        self.runs[run].is_cut_short = true;
        // What broke it is often the report of a failure. `Failed to open` is no verdict.
        let is_verdict = |cell: &str| {
            cell.strip_prefix("Fail").is_some_and(|rest| !rest.starts_with(char::is_lowercase))
        };
        if line.cells().iter().any(|cell| is_verdict(cell)) {
            self.runs[run].wrong_data.get_or_insert_with(|| quote(line));
        }
        self.note(line)
    }

    /// Looks at a line that is no reader's.
    pub fn note(&mut self, line: &Line) -> Result<()> {
        let stands_alone = !self.is_part_of_a_command(line);
        if !line.source.is_empty() {
            self.is_servers = line.source == "server_stdout:";
        }
        if line.source == "rccl-tests:"
            && let Some(run) = self.last_run(line)
        {
            self.runs[run].leave_out(NO_ROCM);
        }
        // Other output can come between a row of OSU's and its verdict. `health: Fail` is none.
        let is_verdict = line.text == "Fail" && self.last_of.contains_key(&line.source);
        if !is_verdict && !line.text.starts_with('|') && !ANY_SIGN.is_match(line.raw) {
            return Ok(());
        }
        let says = |signs: &[&str]| signs.iter().any(|sign| line.raw.contains(sign));
        let quote = || quote(line);
        if is_verdict || says(&WRONG_DATA) {
            let run = self.run_at(line)?;
            self.runs[run].wrong_data.get_or_insert_with(quote);
        } else if says(&CRASHES) {
            if let Some(command) = self.commands.take_unanswered() {
                let backend = backend_of(&command.program).unwrap_or(Backend::Mpi);
                let run = Run::new(line.number, backend, &command.program, "");
                self.begin(line, Run { command, ..run })?;
            }
            if let Some(run) = self.last_run(line).filter(|run| !self.runs[*run].is_over) {
                self.runs[run].crash.get_or_insert_with(quote);
            }
        } else if line.text.starts_with(ALL_RIGHT) {
            if let Some(run) = self.last_run(line) {
                self.runs[run].is_vouched_for = true;
            }
        } else if line.text.starts_with('|') {
            self.ucx_server.take(&line.text);
        } else if stands_alone && let Some(command) = Command::read(&line.text) {
            self.commands.add(command);
        }
        Ok(())
    }

    /// Joins the lines that end in a backslash, and reads the command once it is whole.
    fn is_part_of_a_command(&mut self, line: &Line) -> bool {
        let start = self.continued.take().filter(|(number, _)| *number == line.number);
        match (start.map(|(_, start)| start), line.text.strip_suffix('\\')) {
            (None, None) => return false,
            (start, Some(part)) => {
                self.continued = Some((line.number + 1, start.unwrap_or_default() + " " + part))
            }
            (Some(start), None) => Command::read(&(start + " " + &line.text))
                .into_iter()
                .for_each(|it| self.commands.add(it)),
        }
        true
    }

    /// Any rank may tell of trouble, and so may the launcher.
    fn last_run(&self, line: &Line) -> Option<usize> {
        self.last_of.get(&line.source).copied().or(self.runs.len().checked_sub(1))
    }

    /// Wrong data counts even before the first table.
    fn run_at(&mut self, line: &Line) -> Result<usize> {
        match self.last_run(line) {
            Some(run) => Ok(run),
            None => self.keep(Run::new(line.number, Backend::Mpi, "a run", "")),
        }
    }
}
