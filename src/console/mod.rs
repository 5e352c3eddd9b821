//! The side that users see. It never opens a fabric library.

pub mod cli;
mod command;
pub mod compare;
mod doctor;
pub mod export;
pub mod import;
mod launch;
pub mod layers;
pub mod links;
pub mod profile;
mod report;
mod request;
mod run;
mod saved;
mod schema;
mod serve;
mod shell;
mod step;
pub mod store;
mod tui;

use std::process::ExitCode;

use self::cli::{Cli, Command};
use self::command::Exit;

pub fn main(cli: Cli) -> ExitCode {
    let outcome = match cli.command {
        Some(Command::Start) => return helper(launch::ssh::start()),
        Some(Command::Relay { capacity }) => return helper(run::relay::main(capacity)),
        Some(Command::Serve { port, bind }) => serve::main(bind, port),
        Some(Command::Doctor { json, hosts, launcher }) => {
            doctor::main(hosts.as_deref(), launcher, json)
        }
        Some(Command::Run { profile, flags }) => command::run(profile.as_deref(), &flags),
        Some(Command::Links(flags)) => links::main(*flags),
        Some(Command::Step { profile, flags }) => step::main(profile.as_deref(), &flags),
        Some(Command::Import(flags)) => saved::import(&flags),
        Some(Command::Console { ascii }) => command::picker(ascii),
        Some(Command::Show { result, json, hints, headless, ascii }) => saved::show(
            &result,
            json,
            &hints,
            (!json && !headless && command::can_draw()).then_some(ascii),
        ),
        Some(Command::Compare(flags)) => saved::compare(&flags),
        Some(Command::Export(flags)) => export::main(&flags),
        Some(Command::Schema { of }) => command::print(&store::json(&schema::of(of))),
        Some(Command::Completions { shell }) => command::print(&shell::completions(shell)),
        Some(Command::Man { folder }) => shell::write_man_pages(&folder).map(|()| Exit::Good),
        Some(Command::List) => command::print(&report::list::text()),
        Some(Command::Worker | Command::Probe { .. } | Command::ProbeGpus) => {
            unreachable!("they are the worker's")
        }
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

fn helper(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome
        .inspect_err(|error| report::note(&format!("fabscope: {error:#}")))
        .unwrap_or(ExitCode::FAILURE)
}
