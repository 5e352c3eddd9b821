//! The program, given other tools' files.

use std::fs;

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

use super::*;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Folder {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Folder(folder)
    }

    /// Its stdout and stderr.
    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fabscope"));
        command.current_dir(&self.0).env("XDG_DATA_HOME", self.0.path());
        let output = command.args(arguments.split(' ')).assert().code(code).get_output().clone();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    fn saved(&self, name: &str) -> RunResult {
        fabscope::console::store::open(&self.0.path().join(name)).unwrap()
    }

    #[track_caller]
    fn change(&self, arguments: &str, code: i32) -> Value {
        let comparison = self.run(&format!("compare --json {arguments}"), code).0;
        serde_json::from_str::<Value>(&comparison).unwrap()["points"][0].take()
    }
}

/// Its "45394.37 MB/s" is 47.6 GB/s, which people have read as 45.4.
#[test]
fn ucx_perftests_megabytes_are_converted_exactly() {
    let log = "ucx_perftest -t tag_bw -s $((100<<20)) peer\n\
        |       |              |      overhead (usec)         |  bandwidth (MB/s) | message rate (msg/s) |\n\
        | Stage | # iterations | 50.0%ile | average | overall | average | overall |  average |  overall  |\n\
        Final:     10      0.353  2202.916  2202.916    45394.37   45394.37         454         454\n";
    let folder = Folder::with(&[("log", log), ("table", log.split_once('\n').unwrap().1)]);
    assert!(folder.run("import log -o r.json", 2).1.contains("Give it with --sizes"));
    assert!(
        folder
            .run("import log --sizes 100000000 -o r.json", 2)
            .1
            .contains("Nothing in --sizes fits")
    );
    assert!(folder.run("show table --sizes 100M", 2).1.contains("Give --benchmark"));
    assert!(folder.run("show table --sizes 100M --benchmark pingpong", 2).1.contains("overhead"));
    assert!(folder.run("run --dry-run --baseline log", 2).1.contains("fabscope import"));
    assert!(folder.run("import log --sizes 100MiB -o r.json", 0).0.contains("47599"));
    assert_eq!(
        folder.saved("r.json").points[0].figures.bytes_per_s.map(f64::round),
        Some(47_599_446_917.0)
    );
}

#[test]
fn no_file_is_replaced_unasked() {
    let folder = Folder::with(&[("log", &latency(1.0)), ("kept", "mine")]);
    assert!(folder.run("import log -o kept", 2).1.contains("--force"));
    assert_eq!(fs::read_to_string(folder.0.path().join("kept")).unwrap(), "mine");
    assert!(folder.run("import log -o ./log --force", 2).1.contains("would be lost"));
    folder.run("import log -o kept --force", 0);
    assert_eq!(time(&folder.saved("kept").points[0]), 1000.0);
    assert!(folder.run("import log", 0).1.contains("saved to"));
}

#[test]
fn the_exit_code_tells_of_wrong_data_and_failed_runs() {
    let marked = "# OSU MPI Latency Test v7.4\n# Size Avg Latency(us) Validation\n4 1.00 Pass\n8 1.00 Fail\n";
    let folder = Folder::with(&[
        ("marked", marked),
        ("empty", "# OSU MPI Latency Test v7.4\n"),
        ("prose", "Dear all"),
    ]);
    assert!(folder.run("import marked -o marked.json", 3).0.contains("FAIL"));
    let words = folder
        .saved("marked.json")
        .points
        .iter()
        .map(|point| point.validation.word())
        .collect::<Vec<_>>();
    assert_eq!(words, [Some("pass"), Some("FAIL")]);
    assert!(folder.run("import empty -o empty.json", 4).1.contains("has no figures"));
    assert!(folder.run("import prose -o prose.json", 2).1.contains("holds no table"));
}

#[test]
fn the_table_claims_nothing_unknown() {
    let folder = Folder::with(&[("osu", OLDER_OSU), ("nccl", NCCL)]);
    insta::assert_snapshot!(folder.run("show osu", 0).0 + &folder.run("show nccl", 0).0);
}

#[test]
fn loops_of_runs_get_a_verdict() {
    let runs = |factor: f64| {
        [2.00, 2.02, 1.98, 2.01, 1.99, 2.03].map(|time| latency(time * factor)).concat()
    };
    let folder = Folder::with(&[("before", &runs(1.0)), ("after", &runs(1.2))]);
    assert_eq!(folder.change("before after", 0)["verdict"], "unsure");
    assert_eq!(folder.change("before after --as-launches", 1)["verdict"], "slower");
    assert_eq!(folder.change("before before --as-launches", 0)["verdict"], "same");
}

#[test]
fn an_unknown_window_gives_the_ratio_of_the_rates_and_unknown_ranks_none() {
    let stream =
        |rate| format!("# OSU MPI Bandwidth Test v7.4\n# Size Bandwidth (MB/s)\n8 {rate}.00\n");
    let gather = latency(2.0).replace("MPI Latency", "MPI Gather Latency");
    let folder =
        Folder::with(&[("fast", &stream(150)), ("slow", &stream(100)), ("gather", &gather)]);
    folder.run("import slow --window 64 -o slow.json", 0);
    near(folder.change("fast slow.json", 0)["change"].as_f64(), 0.5);
    near(folder.change("slow.json fast", 0)["change"].as_f64(), -1.0 / 3.0);
    assert_eq!(folder.change("fast slow.json --window 16", 1)["verdict"], "incomparable");
    folder.run("import gather --ranks 4 -o gather.json", 0);
    assert_eq!(folder.change("gather gather.json", 1)["verdict"], "incomparable");
    assert_eq!(folder.change("gather gather.json --ranks 4", 0)["verdict"], "unsure");
}

#[test]
fn each_further_run_is_held_against_the_base_with_its_settings() {
    let with =
        |tls: &str, micros| format!("UCX_TLS={tls} mpirun -np 2 osu_latency\n{}", latency(micros));
    let (both, fallen) = (with("rc", 1.0) + &with("tcp", 20.0), with("rc", 20.0));
    let checked =
        "# OSU MPI Latency Test v7.4\n# Size  Avg Latency(us)  Validation\n8  20.00  Pass\n";
    let folder = Folder::with(&[
        ("base", &both),
        ("twice", &both.repeat(2)),
        ("fallen", &(both.clone() + &fallen)),
        ("checked", &(both.clone() + checked)),
    ]);
    assert!(folder.run("compare base twice", 0).0.contains("# 4 unsure"));
    folder.run("compare base fallen", 1);
    folder.run("compare base checked", 1);
}
