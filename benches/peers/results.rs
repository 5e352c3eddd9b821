//! How long the commands that read a result take, from start to exit.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use fabscope::console::export::Format;
use fabscope::console::store::json;
use fabscope::model::result::{Point, RunResult};
use strum::VariantArray;

use crate::programs::{View, fabscope};
use crate::tally::median;

const USUAL: &str =
    "--benchmark pingpong,bandwidth,bibandwidth --backend mpi,libfabric,tcp --launches 3";
const MANY_POINTS: usize = 10_000;

pub fn enlarged(usual: &RunResult) -> RunResult {
    repeated(usual, MANY_POINTS)
}

/// The same points over and over, each time as another variant.
pub fn repeated(usual: &RunResult, points: usize) -> RunResult {
    let cases = usual.cases().len();
    let copies = (0..).flat_map(|copy| {
        usual.points.iter().map(move |point| {
            let mut point = Point { case_index: point.case_index + copy * cases, ..point.clone() };
            point.case.variant = Some(format!("copy-{copy}"));
            point
        })
    });
    RunResult { points: copies.take(points).collect(), ..usual.clone() }
}

fn milliseconds(folder: &Path, arguments: &str) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabscope"));
    command.current_dir(folder).args(arguments.split(' ')).stderr(Stdio::null());
    command.stdout(File::create(folder.join("stdout")).unwrap());
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "fabscope {arguments}");
    start.elapsed().as_secs_f64() * 1e3
}

pub fn commands(launches: usize) {
    let (folder, usual) = (tempfile::tempdir().unwrap(), fabscope(USUAL, View::Headless).result);
    let exports = Format::VARIANTS.iter().map(|format| format!("export r.json --format {format}"));
    let against = "export r.json --format html --baseline r.json";
    let others = ["show r.json", "compare r.json r.json", against].map(String::from);
    let commands: Vec<String> = others.into_iter().chain(exports).collect();
    for result in [&usual, &enlarged(&usual)] {
        let text = json(result);
        std::fs::write(folder.path().join("r.json"), &text).unwrap();
        println!("\n{} points, {:.1} MB", result.points.len(), text.len() as f64 / 1e6);
        for arguments in &commands {
            let times =
                Vec::from_iter((0..launches).map(|_| milliseconds(folder.path(), arguments)));
            let written = folder.path().join("stdout").metadata().unwrap().len() as f64;
            println!("= {arguments}: {:.1} ms, writes {:.2} MB", median(&times), written / 1e6);
        }
    }
}
