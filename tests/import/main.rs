//! Other tools' output, read by the library and by the program. Nothing here starts a rank.
//!
//! The files in `outputs` with a version in their name, and `osu-wrong-atomic.txt`, are from real
//! runs. The others are made up, in the formats of the tools' print statements.

mod commands;
mod damage;
mod logs;
mod suspicion;
mod tools;

use fabscope::console::import::{self, Hints};
use fabscope::model::result::{Point, RunResult};

const OSU: &str = include_str!("outputs/osu-7.4.txt");
const OLDER_OSU: &str = include_str!("outputs/osu-older.txt");
const WRONG_ATOMIC: &str = include_str!("outputs/osu-wrong-atomic.txt");
const IMB: &str = include_str!("outputs/imb.txt");
const LIBFABRIC: &str = include_str!("outputs/libfabric-1.17.txt");
const UCX: &str = include_str!("outputs/ucx-1.13.txt");
const NCCL: &str = include_str!("outputs/nccl.txt");
const ALL: [&str; 6] = [OSU, OLDER_OSU, IMB, LIBFABRIC, UCX, NCCL];

fn try_read(text: &str, flags: &str) -> Result<RunResult, String> {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        hints: Hints,
    }
    let flags: Flags =
        clap::Parser::parse_from(["import"].into_iter().chain(flags.split_whitespace()));
    import::read("log", text, &flags.hints).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn read(text: &str) -> RunResult {
    try_read(text, "").unwrap()
}

#[track_caller]
fn refuses(text: &str, flags: &str, cause: &str) {
    let error = try_read(text, flags).expect_err("it is refused");
    assert!(error.contains(cause), "{error}");
}

/// The first such point.
#[track_caller]
fn point<'a>(result: &'a RunResult, benchmark: &str, size: u64) -> &'a Point {
    let is_it = |point: &&Point| point.case.benchmark.name == benchmark && point.size == size;
    result.points.iter().find(is_it).expect(benchmark)
}

#[track_caller]
fn time(point: &Point) -> f64 {
    point.figures.time_ns.as_ref().unwrap().typical
}

#[track_caller]
fn near(figure: Option<f64>, expected: f64) {
    assert!((figure.unwrap() / expected - 1.0).abs() < 1e-6, "{figure:?} is not {expected}");
}

/// A table of `osu_latency` with one row.
fn latency(micros: f64) -> String {
    format!("# OSU MPI Latency Test v7.4\n# Size       Avg Latency(us)\n8{micros:27.2}\n")
}
