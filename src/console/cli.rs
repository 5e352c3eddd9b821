//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::Resettable;
use clap::{Arg, Args, Parser, Subcommand};

use super::import::Hints;
use super::schema::Document;
use crate::model::case::Backend;
use crate::model::links::By;
use crate::model::units::{parse_duration, parse_percent};

const AFTER_HELP: &str = "\
On a terminal, `fabscope` alone opens the console. Or start with `fabscope run quick`.

Exit codes: 0 all is well, 1 a gate failed, 2 bad input, 3 wrong data, 4 could not run or finish.";

/// Measures and verifies HPC interconnects.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
#[command(after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Run this profile headless: a file, or a name from `fabscope list`
    #[arg(long)]
    pub profile: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
}

impl Cli {
    /// With nothing asked for, a terminal gets the console and a pipe gets the help.
    pub fn from_env() -> Cli {
        let flags: Vec<_> = std::env::args_os().skip(1).collect();
        match flags.iter().all(|flag| flag == "--ascii") && super::command::can_draw() {
            true => Cli::parse_from(["fabscope".into(), "console".into()].into_iter().chain(flags)),
            false => Cli::parse(),
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a profile: in the console on a terminal, as a table in a pipe
    Run {
        /// A file, or a name from `fabscope list` [default: quick, or none with --benchmark]
        profile: Option<String>,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Measure every pair of hosts, and name the bad node or link
    Links(Box<LinksFlags>),
    /// Show a saved result, or another tool's output: in the console, or as a table in a pipe
    Show {
        result: PathBuf,
        /// Print a table even on a terminal
        #[arg(long)]
        headless: bool,
        /// Draw the console with ASCII only
        #[arg(long)]
        ascii: bool,
        /// Print the result as JSON in place of the table
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        hints: Hints,
    },
    /// Save the output of OSU, IMB, fabtests, fi_pingpong, ucx_perftest or nccl-tests as a result
    Import(ImportFlags),
    /// Say what got slower or faster, and what differs between the two setups
    Compare(CompareFlags),
    /// Write a result as CSV, an HTML report, JUnit XML, Markdown or OSU's tables
    Export(ExportFlags),
    /// Find the exact size at which one case's time jumps, between the two --sizes
    Step {
        /// A file, or a name from `fabscope list` [default: none, with --benchmark]
        profile: Option<String>,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// Be the other side for `run --connect`, with no launcher
    Serve {
        /// 0 takes any free port
        #[arg(long, default_value_t = super::serve::DEFAULT_PORT)]
        port: u16,
        /// Listen on this address only [default: all, IPv4 and IPv6]
        #[arg(long, value_name = "ADDRESS")]
        bind: Option<IpAddr>,
    },
    /// Show what can run here, and why the rest cannot
    Doctor {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
        /// Examine these hosts too: cn[01-16] or a host file
        #[arg(long)]
        hosts: Option<String>,
        /// How to reach them: auto, ssh or srun
        #[arg(long, value_name = "NAME", default_value = "auto")]
        launcher: super::profile::launch_keys::Launcher,
    },
    /// List the benchmarks, profiles and keys
    List,
    /// Print the JSON Schema of profiles, of results or of `compare --json`
    Schema {
        /// profile, result or comparison
        of: Document,
    },
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages to a folder, such as ~/.local/share/man/man1
    Man { folder: PathBuf },
    /// What `fabscope` alone stands for on a terminal
    #[command(hide = true)]
    Console {
        #[arg(long)]
        ascii: bool,
    },
    /// A rank. `run` starts it
    #[command(hide = true)]
    Worker,
    /// Asks a backend's library what it offers
    #[command(hide = true)]
    Probe { backend: crate::model::case::Backend },
    /// Asks the CUDA driver for its devices
    #[command(hide = true)]
    ProbeGpus,
    /// Starts the ranks of one host. `run` starts it through ssh
    #[command(hide = true)]
    Start,
    /// Holds control links for a console that is short of open files
    #[command(hide = true)]
    Relay { capacity: usize },
}

#[derive(Debug, Args)]
#[command(mut_args = for_a_scan)]
pub struct LinksFlags {
    /// A profile for its [launch] and [defaults], with `require` for an acceptance test
    pub profile: Option<String>,
    /// Let the pairs take turns, so that none can disturb another
    #[arg(long)]
    pub serial: bool,
    /// Give each host four partners only. That finds a bad node, but few bad pairs
    #[arg(long)]
    pub quick: bool,
    /// host; or within one host core, numa or rank [default: host if there are several]
    #[arg(long, value_name = "ROWS")]
    pub by: Option<By>,
    /// Go on with this saved scan, and save to it unless --output is given
    #[arg(long, value_name = "RESULT", conflicts_with_all = ["profile", "quick", "by"])]
    pub resume: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunFlags,
}

fn for_a_scan(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "case" | "baseline" | "duration" | "benchmark" | "launches" | "sweep" => flag.hide(true),
        "margin" => flag
            .requires(Resettable::Reset)
            .help("How much slower than its like a pair may be [default: 10%]"),
        "sizes" => flag.help("For bandwidth; or two, for latency and bandwidth [default: 8,1MiB]"),
        "ranks" => flag.help("Map this many processes of one host"),
        _ => flag,
    }
}

#[derive(Debug, Args)]
pub struct CompareFlags {
    /// The result from before: fabscope's, or another tool's output
    pub base: PathBuf,
    /// The result to judge
    pub new: PathBuf,
    /// A change within this counts as none
    #[arg(long, default_value = "5%", value_parser = parse_percent)]
    pub margin: f64,
    /// Print the comparison as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub pairing: PairingFlags,
    #[command(flatten)]
    pub hints: Hints,
}

#[derive(Debug, Args)]
pub struct PairingFlags {
    /// Set one backend of BASE against another of NEW
    #[arg(long, value_name = "BASE,NEW", value_parser = two_backends)]
    pub backends: Option<[Backend; 2]>,
    /// Set one variant of BASE against another of NEW
    #[arg(long, value_name = "BASE,NEW")]
    pub variants: Option<String>,
    /// Leave out the points that NEW has no equal of
    #[arg(long)]
    pub common: bool,
}

#[derive(Debug, Args)]
pub struct ImportFlags {
    /// The tool's output, or a job's whole log
    pub file: PathBuf,
    /// Save the result here [default: under $XDG_DATA_HOME/fabscope]
    #[arg(long, short, value_name = "RESULT")]
    pub output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    pub force: bool,
    /// Print the result as JSON in place of the table
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub hints: Hints,
}

#[derive(Debug, Args)]
#[command(mut_group("PairingFlags", |flags| flags.requires("baseline")))]
pub struct ExportFlags {
    /// fabscope's, or another tool's output
    pub result: PathBuf,
    /// csv, html, junit, markdown or osu [default: from the output's extension]
    #[arg(long)]
    pub format: Option<super::export::Format>,
    /// Write here [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    pub force: bool,
    /// Compare with this result [default: the verdicts of the run's own --baseline]
    #[arg(long, value_name = "RESULT")]
    pub baseline: Option<PathBuf>,
    /// A change within this counts as none [default: the run's own, or 5%]
    #[arg(long, requires = "baseline", value_parser = parse_percent)]
    pub margin: Option<f64>,
    #[command(flatten)]
    pub pairing: PairingFlags,
    #[command(flatten)]
    pub hints: Hints,
}

fn two_backends(typed: &str) -> Result<[Backend; 2], String> {
    let (base, new) = typed.split_once(',').ok_or("give two names, with a comma between")?;
    Ok([base.parse()?, new.parse()?])
}

#[derive(Debug, Default, Args)]
pub struct RunFlags {
    /// Print a table even on a terminal
    #[arg(long)]
    pub headless: bool,
    /// Print the result as JSON in place of the table
    #[arg(long)]
    pub json: bool,
    /// Draw the console with ASCII only
    #[arg(long)]
    pub ascii: bool,
    /// Save the result here [default: under $XDG_DATA_HOME/fabscope]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    pub force: bool,
    /// Show the points, commands, memory and time, and launch nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Run only these cases: a number from --dry-run, or BENCHMARK[/BACKEND[/PROVIDER]]
    #[arg(long, value_delimiter = ',')]
    pub case: Vec<String>,
    /// Exit 1 if a point of this result is missing now, or slower in launch after launch
    #[arg(long, value_name = "RESULT")]
    pub baseline: Option<PathBuf>,
    /// How much slower than the baseline a point may be [default: 5%]
    #[arg(long, requires = "baseline", value_parser = parse_percent)]
    pub margin: Option<f64>,
    /// Soak: measure over and over for this long, and keep a time series of each point
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Seeds the payloads [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Harm messages on purpose, to see the checks fail: flip,rank=1,at=70
    #[arg(long, value_name = "FAULT")]
    pub inject: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Overrides for the profile (commas make a list)")]
pub struct Overrides {
    /// A name from `fabscope list`
    #[arg(long, value_name = "NAME")]
    benchmark: Vec<String>,
    /// mpi, libfabric, ucx or tcp
    #[arg(long, value_name = "NAME")]
    backend: Vec<String>,
    /// A libfabric provider: shm, tcp, verbs, ...
    #[arg(long, value_name = "NAME")]
    provider: Vec<String>,
    /// 8, 4KiB, 1..4MiB or 1K..8K+1K
    #[arg(long)]
    sizes: Vec<String>,
    /// Messages in flight
    #[arg(long, value_name = "N")]
    window: Vec<String>,
    /// host, cuda, cuda-managed or cuda-pinned; cuda:host for the two sides
    #[arg(long, value_name = "TYPE")]
    memory: Vec<String>,
    /// sample, all or off
    #[arg(long, value_name = "MODE")]
    validate: Vec<String>,
    /// An exact count per point, in place of stopping on precision
    #[arg(long, value_name = "N")]
    iterations: Vec<String>,
    /// Processes to start
    #[arg(long, value_name = "N")]
    ranks: Vec<String>,
    /// cn[01-16], a list, or a host file
    #[arg(long)]
    hosts: Vec<String>,
    /// Run against a `fabscope serve`, whose token is in FABSCOPE_TOKEN
    #[arg(long, value_name = "HOST[:PORT]")]
    connect: Option<String>,
    /// auto, local, mpirun, srun or ssh
    #[arg(long, value_name = "NAME")]
    launcher: Option<String>,
    /// How often to start the ranks. A verdict needs about 6
    #[arg(long, value_name = "N")]
    launches: Option<String>,
    /// Make a variant for each value of an environment variable
    #[arg(long, value_name = "NAME=A,B,C")]
    sweep: Vec<String>,
    /// Any case key, or launch.KEY for any launch key
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// A flag as the profile setting that it stands for.
pub struct Override {
    /// As typed, for messages.
    pub flag: String,
    pub assignment: String,
}

impl Overrides {
    pub fn list(&self) -> Vec<Override> {
        let named = [
            ("benchmark", &self.benchmark[..]),
            ("backend", &self.backend),
            ("provider", &self.provider),
            ("sizes", &self.sizes),
            ("window", &self.window),
            ("memory", &self.memory),
            ("validate", &self.validate),
            ("iterations", &self.iterations),
            ("ranks", &self.ranks),
            ("launch.hosts", &self.hosts),
            ("launch.connect", self.connect.as_slice()),
            ("launch.launcher", self.launcher.as_slice()),
            ("launch.launches", self.launches.as_slice()),
        ];
        let named =
            named.into_iter().filter(|(_, values)| !values.is_empty()).map(|(key, values)| {
                let (name, value) = (key.trim_start_matches("launch."), values.join(","));
                Override { flag: format!("--{name} {value}"), assignment: format!("{key}={value}") }
            });
        let set =
            |text: &String| Override { flag: format!("--set {text}"), assignment: text.clone() };
        let sweep = |text: &String| Override {
            flag: format!("--sweep {text}"),
            assignment: format!("sweep={text}"),
        };
        named.chain(self.set.iter().map(set)).chain(self.sweep.iter().map(sweep)).collect()
    }
}
