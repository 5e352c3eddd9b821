//! How long `fabscope import` takes, on one table and on a job's log of 100 MB.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::tally::median;

pub const TABLES: &str = include_str!("../../tests/import/outputs/osu-7.4.txt");
const NOISE: &str =
    "cn0412:48211:48290 [3] NCCL INFO Channel 07/0 : 11[3] -> 19[3] [send] via NET/IB/3/GDRDMA\n";

pub fn time(launches: usize) {
    let folder = tempfile::tempdir().unwrap();
    let noisy = (TABLES.to_string() + &NOISE.repeat(1_000_000 / NOISE.len())).repeat(100);
    for (name, log) in [("one job", TABLES), ("100 jobs, with 1 MB of noise each", &noisy)] {
        std::fs::write(folder.path().join("log"), log).unwrap();
        let milliseconds = |_| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_fabscope"));
            command
                .args(["import", "log", "--force", "--output", "result.json"])
                .current_dir(&folder);
            let start = Instant::now();
            assert!(
                command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success()
            );
            start.elapsed().as_secs_f64() * 1e3
        };
        println!(
            "= {name}: {:.0} ms",
            median(&(0..launches).map(milliseconds).collect::<Vec<_>>())
        );
    }
}
