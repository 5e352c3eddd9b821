//! GPU memory. `suite` and `kernels` run on any driver: scripts/test-gpu gives them a real one.
//! Without it they get the stand-in of tests/fake_cuda, which `stand_in` also makes misbehave.

mod kernels;
mod stand_in;
mod suite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fabscope::model::result::{PointStatus, ValidationStatus};

use crate::support::{Finished, Scene, fake};

const DEFAULTS: &str = r#"
[defaults]
validate = "all"
iterations = 4
warmup = 0
sizes = [1, 1003, 200000]
"#;

/// Whether the driver and the libraries are whatever the environment has.
fn is_real() -> bool {
    std::env::var_os("FABSCOPE_TEST_GPU").is_some()
}

fn stand_in_folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-cuda");
        let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_cuda/build"));
        assert!(build.arg(&folder).status().unwrap().success());
        folder
    });
    &FOLDER
}

/// The flag that sets `variable` to a file of the stand-in, if that is in use.
fn stand_in_file(variable: &str, name: &str) -> String {
    if is_real() {
        return String::new();
    }
    format!("--set 'launch.env.{variable}={}'", stand_in_folder().join(name).display())
}

fn aware_mpi() -> String {
    format!("--backend mpi {}", stand_in_file("LD_PRELOAD", "aware-mpi.so"))
}

fn aware_ucx() -> String {
    format!("--backend ucx {}", stand_in_file("FABSCOPE_UCX", "aware-ucx.so"))
}

/// The flags of each library that takes GPU memory. Few builds of libfabric do.
fn direct_backends() -> Vec<String> {
    let libfabric = match is_real() {
        true => {
            std::env::var("FABSCOPE_TEST_PROVIDER").ok().map(|name| format!("--provider {name}"))
        }
        false => Some(fake("efa")),
    };
    let mpi = cfg!(feature = "mpi").then(aware_mpi);
    [mpi, Some(aware_ucx()), libfabric].into_iter().flatten().collect()
}

/// What the stand-in counted in one rank.
type Counts = BTreeMap<String, u64>;

struct Outcome {
    done: Finished,
    /// Of the ranks that cleaned up, by device.
    counts: Vec<Counts>,
}

fn run_line(scene: &Scene, arguments: &str) -> Outcome {
    let (driver, log) = (stand_in_file("LD_LIBRARY_PATH", ""), scene.path("cuda.log"));
    let logging = format!("--set 'launch.env.FAKE_CUDA_LOG={}'", log.display());
    let done = scene.run(&format!("fabscope run {driver} {logging} {arguments}"));
    let count = |pair: &str| pair.split_once('=').map(|(k, v)| (k.into(), v.parse().unwrap()));
    let lines = std::fs::read_to_string(log).unwrap_or_default();
    let mut counts: Vec<Counts> =
        lines.lines().map(|line| line.split(' ').filter_map(count).collect()).collect();
    counts.sort_by_key(|rank| rank["device"]);
    Outcome { done, counts }
}

/// Runs one case for each line, whose keys are separated by semicolons.
fn run_cases(flags: &str, cases: &[&str]) -> Outcome {
    let cases = cases.iter().map(|keys| format!("[[case]]\n{}\n", keys.replace("; ", "\n")));
    let scene = Scene::new();
    scene.write("cases.toml", DEFAULTS.to_string() + &String::from_iter(cases));
    run_line(&scene, &format!("cases.toml {flags}"))
}

impl Outcome {
    /// Every point has passed its check, and the stand-in has seen every rank free all it took.
    #[track_caller]
    fn passed(self) -> Outcome {
        let Outcome { done, counts } = self;
        let done = done.exits(0);
        for point in &done.result().points {
            let state = (point.status, point.validation.status);
            let passed = (PointStatus::Ok, Some(ValidationStatus::Passed));
            assert_eq!(state, passed, "{} at {}: {:?}", point.case, point.size, point.reason);
        }
        let ranks = done.result().launches.iter().flat_map(|launch| &launch.ranks);
        let with_gpu = ranks.filter(|rank| rank.gpu.is_some()).count();
        assert!(is_real() || counts.len() == with_gpu, "{counts:?}\n{}", done.stderr);
        assert!(!done.stderr.contains("after the last point"), "{}", done.stderr);
        Outcome { done, counts }
    }
}

#[cfg(feature = "mpi")]
#[track_caller]
fn has_overlap_unless_compute_is_too_long(point: &fabscope::model::result::Point) {
    use fabscope::model::gpu::ComputeOn;
    use fabscope::model::result::Phase;

    let phases = point.figures.phases_ns.as_ref().unwrap();
    let is_fair = point.case.computes_on() == ComputeOn::Host
        || phases[&Phase::Compute] <= 2.0 * phases[&Phase::Pure];
    assert_eq!(point.figures.overlap.is_some(), is_fair, "{}: {phases:?}", point.case);
}
