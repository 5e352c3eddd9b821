//! Shell completions and man pages, made from the command line's own description.

use std::path::Path;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use strum::VariantArray;

use super::cli::Cli;
use super::export::Format;
use super::profile::BUILT_IN;
use super::profile::launch_keys::Launcher;
use super::schema::Document;
use crate::model::case::{Backend, MemoryKind, Validate};
use crate::model::catalogue::Benchmark;
use crate::model::links::By;

pub fn completions(shell: Shell) -> String {
    let cli = Cli::command();
    // The generator would offer hidden commands and flags too.
    let offered = |command: &Command| {
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
        Command::new(command.get_name().to_string())
            .about(command.get_about().cloned().unwrap_or_default())
            .args(flags.map(|flag| for_completion(flag, shell)))
    };
    let commands = cli.get_subcommands().filter(|command| !command.is_hide_set()).map(offered);
    let mut script = Vec::new();
    let mut cli = offered(&cli).version(crate::model::VERSION).subcommands(commands);
    clap_complete::generate(shell, &mut cli, "fabscope", &mut script);
    String::from_utf8(script).expect("it is made of strings")
}

/// The parser takes any text for these, since it accepts lists and other spellings.
fn for_completion(flag: &Arg, shell: Shell) -> Arg {
    fn names(all: &[impl ToString]) -> Vec<String> {
        all.iter().map(ToString::to_string).collect()
    }
    let values = match flag.get_id().as_str() {
        "benchmark" => names(&Benchmark::all()),
        "backend" => names(Backend::VARIANTS),
        "memory" => names(MemoryKind::VARIANTS),
        "validate" => names(Validate::VARIANTS),
        "launcher" => names(Launcher::VARIANTS),
        "format" => names(Format::VARIANTS),
        "by" => names(By::VARIANTS),
        "of" => names(Document::VARIANTS),
        // Only bash goes on to file names when no value matches.
        "profile" if shell == Shell::Bash && flag.is_positional() => {
            BUILT_IN.iter().map(|(name, _)| name.to_string()).collect()
        }
        _ => return flag.clone(),
    };
    flag.clone().value_parser(PossibleValuesParser::new(values))
}

/// Writes `fabscope.1`, and a page for each command.
pub fn write_man_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
