//! The OSU Micro-Benchmarks.

mod columns;
mod title;

use anyhow::{Result, ensure};

use strum::VariantArray;

use self::columns::Column;
use self::title::Title;
use super::commands::Command;
use super::lines::Line;
use super::log::Log;
use super::printed::{Printed, RowEnds};
use super::run::{
    self, NO_EQUAL, Row, Run, UNTITLED, blank_case, computes, is_one_pair, mpi_datatype,
};
use super::{Hints, Reader, count, untold};
use crate::model::case::{Backend, Case, RmaSync, RmaWindow};
use crate::model::catalogue::{AtomicKind, Benchmark, Headline, Pattern};
use crate::model::collective::Collective;
use crate::model::element::Op;

const FORKS: &str = "Number of forked processes in ";

#[derive(Default)]
struct Osu {
    run: Option<usize>,
    /// `None` while the run is left out.
    case: Option<Case>,
    table: Option<Table>,
    /// `osu_latency_mp` tells them for each side, before its title.
    forks: Vec<u32>,
    /// In the second table of `osu_mbw_mr -V`, which is the first in another unit.
    is_in_profile: bool,
    /// The lines that have named one. A line that comes again is of another run.
    datatypes: Vec<String>,
}

struct Table {
    layout: Layout,
    ends: RowEnds,
    last_size: Option<u64>,
    /// Whether that row was set in columns, as OSU prints them.
    was_padded: bool,
}

enum Layout {
    Titled(Vec<Column>),
    /// `osu_mbw_mr -V`: a column of MB/s for each window.
    Windows(Vec<u32>),
}

pub fn open(line: &Line, log: &mut Log) -> Result<Option<Box<dyn Reader>>> {
    let Some(comment) = line.comment() else { return Ok(None) };
    let mut reader = Osu::default();
    if !comment.starts_with("OSU ") && !comment.starts_with(FORKS) {
        // Its title was cut away.
        if !comment.starts_with("Size ") || columns::of(&comment).is_err() {
            return Ok(None);
        }
        let benchmark = log.hints.benchmark.ok_or_else(|| {
            untold("this table of OSU has no title that says which test it is. Give --benchmark")
        })?;
        reader.run = Some(log.begin(line, Run::new(line.number, Backend::Mpi, "OSU", ""))?);
        reader.case = Some(usual_case(benchmark, Backend::Mpi, log.hints));
    }
    Ok(reader.take(line, log)?.then(|| Box::new(reader) as _))
}

/// The keys that no option of OSU changes.
fn usual_case(benchmark: Benchmark, backend: Backend, hints: &Hints) -> Case {
    let blank = blank_case(benchmark, backend, hints);
    match benchmark.pattern {
        Pattern::Atomic(AtomicKind::Compare) => {
            Case { window: Some(1), op: Some(Op::Cswap), ..blank }
        }
        Pattern::Atomic(_) => Case { window: Some(1), op: Some(Op::Sum), ..blank },
        _ => Case { op: computes(benchmark).then_some(Op::Sum), ..blank },
    }
}

fn titled_case(title: &Title, command: &Command, hints: &Hints) -> Result<Case, String> {
    let told = |benchmark: &&Benchmark| benchmark.peer.as_ref() == Some(&command.program);
    let benchmark = (title.benchmarks.iter().find(told))
        .or_else(|| title.benchmarks.iter().find(|benchmark| Some(**benchmark) == hints.benchmark))
        .or(title.benchmarks.first());
    let mut case = usual_case(*benchmark.ok_or(NO_EQUAL)?, title.backend, hints);
    if !is_one_pair(case.benchmark) {
        case.ranks = command.ranks().unwrap_or(case.ranks);
    }
    if case.benchmark.headline() == Headline::Rate {
        case.window = command.count(&["-W", "--window-size"]).or(case.window);
    }
    if case.benchmark.collective().is_some_and(Collective::can_be_in_place) {
        case.in_place = command.has(&["-l", "--in-place"]).then_some(true);
    }
    let managed = command.value(&["-d", "--accelerator"]).filter(|device| *device == "managed");
    if let Some(device) = managed.or(title.device.as_deref()) {
        // Newer versions tell the two sides nowhere but on the command line.
        let sides = command.arguments().last_chunk().and_then(|[a, b]| run::memory(a, b).ok());
        case.memory = sides.or(hints.memory).map_or_else(|| run::memory(device, device), Ok)?;
    }
    Ok(case)
}

/// Applies a line between the title and the rows. False for any other comment.
fn set_key(case: &mut Case, comment: &str) -> Result<bool, String> {
    let words: Vec<&str> = comment.split(' ').collect();
    match words[..] {
        ["Datatype:", name] => {
            case.datatype = mpi_datatype(name.trim_end_matches('.'), computes(case.benchmark))?;
        }
        ["[", "pairs:", pairs, "]", "[", "window", "size:", window, "]"] => {
            case.ranks = count(pairs).map_or(case.ranks, |pairs| 2 * pairs);
            case.window = count(window);
        }
        ["Window", "creation:", call] => {
            case.rma_window = RmaWindow::VARIANTS.iter().copied().find(|it| it.mpi_call() == call);
        }
        ["Synchronization:", call] => {
            case.sync = RmaSync::VARIANTS.iter().copied().find(|it| it.mpi_call() == call);
        }
        ["Send", "Buffer", "on", first, _, "and", .., "on", second, _]
        | ["Rank", "0", "Memory", "on", first, _, "and", .., "on", second, _] => {
            case.memory = run::memory(first, second)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

impl Osu {
    fn begin(&mut self, line: &Line, title: Title, log: &mut Log) -> Result<()> {
        let command = log.commands.take(|command| title.can_be_of(&command.program));
        let case = titled_case(&title, &command, log.hints);
        let run = Run::new(line.number, title.backend, &title.tool, &title.test);
        let run = log.begin(line, Run { command, left_out: case.clone().err(), ..run })?;
        (self.run, self.case) = (Some(run), case.ok());
        Ok(())
    }

    fn leave_out(&mut self, run: usize, why: &str, log: &mut Log) {
        log.runs[run].leave_out(why);
        (self.case, self.table) = (None, None);
    }

    fn take_comment(&mut self, line: &Line, comment: &str, log: &mut Log) -> Result<bool> {
        let awaits_forks = |run: &Run| run.test.contains("Multi-process") && run.tables.is_empty();
        let awaits_forks = self.run.is_none_or(|run| awaits_forks(&log.runs[run]));
        if let Some(forks) = comment.strip_prefix(FORKS).filter(|_| awaits_forks) {
            self.forks.extend(forks.rsplit(' ').next().and_then(count));
            return Ok(true);
        }
        let Some(run) = self.run else {
            return Title::read(comment)
                .map_or(Ok(false), |title| self.begin(line, title, log).map(|()| true));
        };
        let is_titles =
            ["Size ", "Avg Latency", "Overall("].iter().any(|start| comment.starts_with(start));
        let Some(case) = &mut self.case else { return Ok(is_titles) };
        let windows: Option<Vec<u32>> = comment.split(' ').map(count).collect();
        let is_repeated = self.datatypes.iter().any(|earlier| earlier == comment);
        let has_rows = self.table.as_ref().is_some_and(|table| table.last_size.is_some());
        let layout = match set_key(case, comment) {
            Ok(true) if is_repeated => Err(UNTITLED.into()),
            Ok(true) => {
                if comment.starts_with("Datatype:") {
                    self.datatypes.push(comment.into());
                }
                // Some versions have one line of titles for all datatypes.
                self.table.iter_mut().for_each(|table| table.last_size = None);
                self.is_in_profile = false;
                return Ok(true);
            }
            Err(why) => Err(why),
            _ if is_titles && has_rows => Err(UNTITLED.into()),
            _ if is_titles => columns::of(comment).map(Layout::Titled),
            _ if comment == "Message Rate Profile" => {
                (self.table, self.is_in_profile) = (None, true);
                return Ok(true);
            }
            _ => match windows.filter(|_| case.benchmark.name == "message-rate") {
                Some(_) if self.is_in_profile => return Ok(true),
                Some(windows) => Ok(Layout::Windows(windows)),
                None => return Ok(false),
            },
        };
        match (layout, &self.forks[..]) {
            (Err(why), _) => self.leave_out(run, &why, log),
            (_, [sender, receiver]) if sender != receiver => self.leave_out(run, NO_EQUAL, log),
            (Ok(layout), forks) => {
                case.children = forks.first().copied();
                self.table = Some(Table::new(line, layout, case)?);
            }
        }
        Ok(true)
    }
}

impl Table {
    fn new(titles: &Line, layout: Layout, case: &Case) -> Result<Table> {
        let is_stream = case.benchmark.headline() == Headline::Rate;
        ensure!(
            !is_stream || case.known_ranks().is_some(),
            untold(format!(
                "this table of OSU does not say how many ranks ran {}. Give --ranks",
                case.benchmark
            ))
        );
        let ends = match &layout {
            Layout::Windows(windows) => RowEnds::new(titles, windows.len() + 1, true),
            Layout::Titled(columns) => {
                let main = if is_stream { Column::Bytes } else { Column::Time };
                ensure!(
                    columns.contains(&main)
                        && columns.contains(&Column::Size) == case.benchmark.has_sizes(),
                    "these are not the columns of OSU's {}",
                    case.benchmark
                );
                RowEnds::new(
                    titles,
                    columns.len(),
                    columns.last().is_some_and(Column::has_decimals),
                )
            }
        };
        Ok(Table { layout, ends, last_size: None, was_padded: false })
    }

    /// With the window of each, where the table has several.
    fn rows(&mut self, line: &Line) -> Option<Vec<(Option<u32>, Row)>> {
        let cells = line.cells();
        let rows = match &self.layout {
            Layout::Titled(columns) => vec![(None, columns::row(columns, &cells)?)],
            Layout::Windows(windows) => {
                let size = cells[0].parse().ok()?;
                let row = |(window, cell): (&u32, &&str)| {
                    Some((
                        Some(*window),
                        Row { size, bytes: Some(Printed::megabytes(cell)?), ..Row::default() },
                    ))
                };
                windows.iter().zip(&cells[1..]).map(row).collect::<Option<_>>()?
            }
        };
        let (size, is_padded) = (rows.first()?.1.size, line.text.contains("  "));
        if self.is_other_text(size, is_padded) || !self.ends.is_whole(line, &cells) {
            return None;
        }
        (self.last_size, self.was_padded) = (Some(size), is_padded);
        Some(rows)
    }

    /// Sizes only grow. They double, unless rows were taken out or typed by hand.
    fn is_other_text(&self, size: u64, is_padded: bool) -> bool {
        self.last_size.is_some_and(|last| {
            let doubles =
                size.is_multiple_of(last.max(1)) && (size / last.max(1)).is_power_of_two();
            size <= last || !doubles && self.was_padded && !is_padded
        })
    }
}

impl Reader for Osu {
    fn take(&mut self, line: &Line, log: &mut Log) -> Result<bool> {
        if let Some(comment) = line.comment() {
            return self.take_comment(line, &comment, log);
        }
        let (Some(run), Some(case), Some(table)) = (self.run, &mut self.case, &mut self.table)
        else {
            return Ok(false);
        };
        if !line.is_like_a_row() {
            return Ok(false);
        }
        let Some(rows) = table.rows(line) else {
            log.reject(run, line)?;
            return Ok(true);
        };
        for (window, row) in rows {
            case.window = window.or(case.window);
            log.add(run, case, row)?;
        }
        if !case.benchmark.has_sizes() {
            (self.case, self.table) = (None, None);
        }
        Ok(true)
    }
}
