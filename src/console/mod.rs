//! The side that users see. It never opens a fabric library.

pub mod cli;
mod command;
mod launch;
pub mod profile;
mod report;
mod run;
mod store;
pub mod tui;

use std::process::ExitCode;

use self::cli::{Cli, Command};
use self::command::Exit;

pub fn main(cli: Cli) -> ExitCode {
    let outcome = match cli.command {
        Some(Command::Run { profile, flags }) => command::run(profile.as_deref(), &flags),
        Some(_) => command::print(&report::list::text()),
        None => {
            command::run(cli.profile.as_deref(), &cli::RunFlags { headless: true, ..cli.flags })
        }
    };
    let exit = outcome.unwrap_or_else(|error| {
        report::note(&format!("error: {error:#}"));
        Exit::BadInput
    });
    exit.into()
}
