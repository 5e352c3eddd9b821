//! Each command's time and memory at a large input, and at ten times that.

use std::path::Path;

use fabscope::console::store::json;

use crate::import::TABLES;
use crate::programs::{View, all_on_path, fabscope, peer};
use crate::results::repeated;
use crate::tally::median;

const ONE_ITERATION: &str = "--backend tcp --iterations 1 --set warmup=0 --force --output new.json";

/// `{n}` stands for the count, and `r.json` has that many points.
const COMMANDS: [(&str, usize); 15] = [
    ("run --benchmark pingpong --sizes 1..{n}+1 {once}", 1000),
    ("run --benchmark pingpong --sizes 8 --sweep A={list} {once}", 20),
    ("run --benchmark pingpong --sizes 8 --launches {n} {once}", 20),
    ("run --benchmark pingpong --sizes 8 --set rotate={list} {once}", 500),
    ("run --benchmark pingpong --sizes 1..{n}+1 --dry-run --json", 5000),
    ("run --benchmark bandwidth --sizes 8 --window {list} --dry-run", 2000),
    ("run --benchmark barrier --ranks {n} --hosts cn[1-{n}] --launcher ssh --dry-run", 1000),
    ("show r.json", 2000),
    ("compare r.json r.json", 2000),
    ("export r.json --format csv", 2000),
    ("export r.json --format html --baseline r.json", 2000),
    ("export r.json --format junit", 2000),
    ("export r.json --format markdown", 2000),
    ("export r.json --format osu", 2000),
    ("import log --force --output new.json", 100),
];

/// Seconds and megabytes, of the console and the processes that it waits for.
fn cost(folder: &Path, arguments: &str) -> [f64; 2] {
    let program = env!("CARGO_BIN_EXE_fabscope");
    let start = std::time::Instant::now();
    let mut command = peer(&format!("time -f %M -o kilobytes '{program}' {arguments}"));
    let output = command.current_dir(folder).output().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let kilobytes = std::fs::read_to_string(folder.join("kilobytes")).unwrap();
    [seconds, kilobytes.trim().parse::<f64>().unwrap() / 1e3]
}

pub fn commands(launches: usize) {
    if !all_on_path(&["time"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let usual = fabscope("pt2pt --backend tcp", View::Headless).result;
    for (line, count) in COMMANDS {
        let [small, large] = [count, 10 * count].map(|n| {
            if line.contains("r.json") {
                std::fs::write(folder.path().join("r.json"), json(&repeated(&usual, n))).unwrap();
            } else if line.contains("log") {
                std::fs::write(folder.path().join("log"), TABLES.repeat(n)).unwrap();
            }
            let arguments = line.replace("{n}", &n.to_string()).replace("{once}", ONE_ITERATION);
            let arguments = arguments.replace("{list}", &itertools::join(1..=n, ","));
            let costs = Vec::from_iter((0..launches).map(|_| cost(folder.path(), &arguments)));
            [0, 1].map(|part| median(&Vec::from_iter(costs.iter().map(|cost| cost[part]))))
        });
        println!(
            "= {line}, n = {count}: {:.3} s and {:.0} MB; ten times that: {:.1}x and {:.1}x",
            small[0],
            small[1],
            large[0] / small[0],
            large[1] / small[1]
        );
    }
}
