//! How often the `regression` gate is wrong on this machine, and how long it takes.

use std::path::Path;
use std::time::Instant;

use fabscope::console::store;
use fabscope::model::comparison::Verdict;
use fabscope::model::result::RunResult;

use crate::programs::peer;
use crate::tally::median;

const SLOWDOWN: f64 = 1.15;

fn regression(folder: &Path, baseline: Option<&RunResult>) -> (RunResult, f64) {
    let mut command = peer(env!("CARGO_BIN_EXE_fabscope"));
    command.current_dir(folder).args(["run", "regression", "--force", "--output", "new.json"]);
    if let Some(baseline) = baseline {
        std::fs::write(folder.join("base.json"), store::json(baseline)).unwrap();
        command.args(["--baseline", "base.json"]);
    }
    let start = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.code() <= Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    (store::open(&folder.join("new.json")).unwrap(), start.elapsed().as_secs_f64())
}

/// Each run is gated on the one before, in which one point is made to look faster than it was.
/// That point must be caught, and any other that fails is a false alarm.
pub fn error_rates(runs: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (mut baseline, unguarded) = regression(folder.path(), None);
    let (mut caught, mut alarms, mut seconds) = (0, 0, Vec::new());
    for run in 0..runs {
        let slowed = run * 5 % baseline.points.len();
        for point in &mut baseline.points {
            point.by_launch.retain(|figure| !figure.confirming);
        }
        baseline.points[slowed].by_launch.iter_mut().for_each(|it| it.typical_ns /= SLOWDOWN);
        let (result, time) = regression(folder.path(), Some(&baseline));
        let points = result.comparison.as_ref().unwrap().points.iter();
        let failed = points.filter(|point| point.time.verdict == Verdict::Slower);
        let failed = Vec::from_iter(failed.map(|point| point.base_point));
        println!("point {slowed} slowed; failed: {failed:?}; {time:.1} s");
        caught += usize::from(failed.contains(&slowed));
        alarms += usize::from(failed.iter().any(|point| *point != slowed));
        seconds.push(time);
        baseline = result;
    }
    println!("= caught in {caught} of {runs} runs; a false alarm in {alarms}");
    println!(
        "= {unguarded:.1} s with nothing to confirm, {:.1} s with a slowdown",
        median(&seconds)
    );
}
