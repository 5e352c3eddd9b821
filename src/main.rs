use std::process::ExitCode;

use fabscope::console::cli::{Cli, Command};
use fabscope::{console, worker};

fn main() -> ExitCode {
    let cli = Cli::from_env();
    match cli.command {
        Some(Command::Worker) => worker::main(),
        Some(Command::Probe { backend }) => worker::print_probe(worker::probe(backend)),
        Some(Command::ProbeGpus) => worker::print_probe(worker::probe_gpus()),
        _ => console::main(cli),
    }
}
