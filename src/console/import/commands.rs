//! The command lines that a log shows before its tables.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::count;
use crate::model::case::Backend;
use crate::model::setup::{is_fabric_setting, is_secret};

const LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "srun", "aprun", "prterun"];
/// Every program's name has one of these.
pub const NAME_PARTS: [&str; 3] = ["osu_", "fi_", "_perf"];
/// Beyond this many, the lines are some other text that names the tools.
const MOST_WAITING: usize = 64;

/// A word or flag that it lacks is unknown, not at its default: the line may be a mere heading.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    /// Without its folder.
    pub program: String,
    /// The words before the program and after it. A server and its client give one pair each.
    lines: Vec<[Vec<String>; 2]>,
    /// It is a shell loop, so it stands for every run up to the next command.
    repeats: bool,
}

/// That of a peer's program.
pub fn backend_of(program: &str) -> Option<Backend> {
    let ends = |ends: [&str; 2]| ends.iter().any(|end| program.ends_with(end));
    match program {
        _ if !program.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => None,
        "ucx_perftest" => Some(Backend::Ucx),
        _ if program.starts_with("osu_") => Some(Backend::Mpi),
        _ if program.starts_with("fi_") && ends(["_bw", "pingpong"]) => Some(Backend::Libfabric),
        _ => super::nccl::is_program(program).then_some(Backend::Nccl),
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word).trim_end_matches(';')
}

/// What follows the last of these flags: `-n 4`, `-n4` or `--ntasks=4`.
fn value_in<'a>(words: &'a [String], flags: &[&str]) -> Option<&'a str> {
    let value_at = |(at, word): (usize, &'a String)| {
        flags.iter().find_map(|flag| match word.strip_prefix(flag)? {
            "" => words.get(at + 1).map(String::as_str),
            joined if flag.len() == 2 && !joined.starts_with(char::is_alphabetic) => Some(joined),
            joined => joined.strip_prefix('='),
        })
    };
    words.iter().enumerate().rev().find_map(value_at)
}

impl Command {
    pub fn read(text: &str) -> Option<Command> {
        let is_program = |word: &str| backend_of(file_name(word)).is_some();
        // A root prompt would make a comment of it all.
        let text = Some(text).filter(|text| text.split_whitespace().any(is_program))?;
        let words = shell_words::split(&text.replace("# ", " ").replace(';', " ; ")).ok()?;
        let is_break = |word: &String| {
            ["&", "&&", ";", "|", "||", "|&"].contains(&word.as_str())
                || word.trim_start_matches(['1', '2', '&']).starts_with('>')
        };
        let calls = words.split(is_break).filter_map(|call| {
            let at = call.iter().position(|word| is_program(word))?;
            Some((file_name(&call[at]), [call[..at].to_vec(), call[at + 1..].to_vec()]))
        });
        let (programs, lines): (Vec<_>, _) = calls.unzip();
        let program = programs.into_iter().all_equal_value().ok()?.into();
        Some(Command { program, lines, repeats: words.iter().any(|word| word == "do") })
    }

    /// The value of a flag of the program, if all its lines agree.
    pub fn value(&self, flags: &[&str]) -> Option<&str> {
        self.lines.iter().map(|[_, own]| value_in(own, flags)).all_equal_value().ok()?
    }

    /// Whether any line has the flag, with whatever value.
    pub fn has(&self, flags: &[&str]) -> bool {
        self.lines.iter().flat_map(|[_, own]| own).any(|word| flags.contains(&word.as_str()))
    }

    pub fn count(&self, flags: &[&str]) -> Option<u32> {
        count(self.value(flags)?)
    }

    /// The launcher's count of ranks.
    pub fn ranks(&self) -> Option<u32> {
        let is_launcher =
            |word: &String| LAUNCHERS.iter().any(|name| file_name(word).starts_with(name));
        let of_line = |[before, own]: &[Vec<String>; 2]| {
            // After a colon, more ranks follow.
            let is_whole = !before.iter().chain(own).any(|word| word == ":");
            let launch = &before[before.iter().position(is_launcher).filter(|_| is_whole)?..];
            // A later `-n` may be a wrapper's, such as nice's.
            let flags = ["-np", "--np", "-n", "--ntasks"];
            count((2..=launch.len()).find_map(|end| value_in(&launch[..end], &flags))?)
        };
        self.lines.iter().map(of_line).all_equal_value().ok()?
    }

    pub fn arguments(&self) -> &[String] {
        self.lines.last().map_or(&[], |[_, own]| own)
    }

    /// The program and its arguments. What precedes them can hold secrets.
    pub fn words(&self) -> Vec<String> {
        let program = Some(&self.program).filter(|program| !program.is_empty());
        program.into_iter().chain(self.arguments()).cloned().collect()
    }

    pub fn fabric_settings(&self) -> BTreeMap<String, String> {
        let before = self.lines.last().into_iter().flat_map(|[before, _]| before);
        let settings = before.filter_map(|word| word.split_once('='));
        let settings = settings.filter(|(name, _)| is_fabric_setting(name) && !is_secret(name));
        settings.map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn has_flags(&self) -> bool {
        self.lines.iter().flatten().flatten().any(|word| word.starts_with('-'))
    }
}

/// The commands since the last table.
#[derive(Default)]
pub struct Waiting {
    commands: Vec<Command>,
    /// They are loops that a table has followed.
    are_answered: bool,
}

impl Waiting {
    pub fn add(&mut self, command: Command) {
        if std::mem::take(&mut self.are_answered) {
            self.commands.clear();
        }
        if self.commands.len() < MOST_WAITING && !self.commands.contains(&command) {
            self.commands.push(command);
        }
    }

    /// The last command, if no table has followed it and it is more than a mention.
    pub fn take_unanswered(&mut self) -> Option<Command> {
        let last =
            self.commands.last().filter(|last| !self.are_answered && last.has_flags())?.clone();
        self.commands.clear();
        Some(last)
    }

    /// What the commands that `fit` a table agree on. A script that is listed before all its
    /// tables thus tells nothing false of the first.
    pub fn take(&mut self, fit: impl Fn(&Command) -> bool) -> Command {
        let mut fitting =
            self.commands.iter().filter(|command| fit(command)).cloned().collect_vec();
        self.commands.retain(|command| command.repeats);
        self.are_answered = true;
        if fitting.iter().any(Command::has_flags) {
            fitting.retain(Command::has_flags);
        }
        let Ok(program) = fitting.iter().map(|command| command.program.clone()).all_equal_value()
        else {
            return Command::default();
        };
        let lines = fitting.into_iter().flat_map(|command| command.lines).collect();
        Command { program, lines, repeats: false }
    }
}
