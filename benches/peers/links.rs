//! The link map: planted faults on the test cluster, and the console's cost at 1,024 hosts.

use std::convert::Infallible;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fabscope::console::links::heat::Heat;
use fabscope::console::links::summary;
use fabscope::console::store;
use fabscope::model::links::{Edge, LinkMap, Metric};
use fabscope::stats::suspects::costs::Costs;
use fabscope::stats::suspects::{Prober, Question, investigate};
use futures_util::FutureExt;
use itertools::{Itertools, iproduct};
use nix::unistd::Pid;

use crate::programs::peak_memory;
use crate::simulated;
use crate::tally::median;

const FABSCOPE: &str = env!("CARGO_BIN_EXE_fabscope");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/test-cluster");
const HEALTHY_RUNS: usize = 20;
const HOSTS: usize = 1024;

struct Cluster(tempfile::TempDir);

impl Cluster {
    fn up() -> Option<Cluster> {
        let cluster = Cluster(tempfile::tempdir().unwrap());
        cluster.script("up 8").status().unwrap().success().then_some(cluster)
    }

    fn script(&self, line: &str) -> Command {
        let mut script = Command::new(SCRIPT);
        script.env("TEST_CLUSTER_DIR", self.0.path().join("cluster")).args(line.split(' '));
        script
    }

    /// The suspects and the seconds. `BACKEND` chooses another than tcp.
    fn scan(&self) -> (String, f64) {
        let (output, start) = (self.0.path().join("map.json"), Instant::now());
        let backend = std::env::var("BACKEND").unwrap_or("tcp".into());
        let mut scan = self.script("exec");
        scan.args([FABSCOPE, "links", "--hosts", "node[1-8]", "--serial", "--backend", &backend]);
        scan.args(["--set", "launch.bind=none", "--force", "--output"]).arg(&output);
        scan.output().unwrap();
        let seconds = start.elapsed().as_secs_f64();
        (suspects(&saved_map(&output)), seconds)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.script("down").status().unwrap();
    }
}

fn saved_map(path: &Path) -> LinkMap {
    let map = store::open(path).unwrap().links.unwrap();
    assert!(map.findings.judged, "the scan did not finish");
    map
}

fn suspects(map: &LinkMap) -> String {
    map.findings.suspects.iter().map(summary::name).join("; ")
}

pub fn faults(_: usize) {
    let Some(cluster) = Cluster::up() else { return println!("skipped: no test cluster") };
    for fault in ["slow node5", "slow node2 node7", "cut node3"] {
        assert!(cluster.script(fault).status().unwrap().success());
        let (suspects, seconds) = cluster.scan();
        println!("= {fault}: named [{suspects}] in {seconds:.1} s");
        assert!(cluster.script("mend").status().unwrap().success());
    }
}

pub fn healthy(_: usize) {
    let Some(cluster) = Cluster::up() else { return println!("skipped: no test cluster") };
    let runs = (0..HEALTHY_RUNS).map(|_| cluster.scan());
    let runs = runs.inspect(|(suspects, seconds)| println!("{seconds:.1} s [{suspects}]"));
    let (suspects, seconds): (Vec<_>, Vec<_>) = runs.unzip();
    let clean = suspects.iter().filter(|named| named.is_empty()).count();
    println!("= no suspect in {clean} runs of {HEALTHY_RUNS}, of {:.1} s each", median(&seconds));
}

/// The simulated fabric without ranks, which counts the steps of the retests.
struct Instantly(fastrand::Rng, usize);

impl Prober for Instantly {
    type Error = Infallible;

    async fn measure(&mut self, metric: Metric, pairs: &[Edge]) -> Result<Vec<f32>, Infallible> {
        self.1 += 1;
        let cost = |edge: &Edge| metric.cost(simulated::figure(metric, *edge, &mut self.0) as f32);
        Ok(pairs.iter().map(cost).collect())
    }
}

/// A whole scan by the real console, of ranks that make their figures up.
pub fn scale(_: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (output, start) = (folder.path().join("map.json"), Instant::now());
    let mut scan = Command::new(FABSCOPE);
    scan.args(["links", "--backend", "tcp", "--hosts", &format!("sim[0-{}]", HOSTS - 1), "--set"]);
    scan.arg(format!("launch.program={}", std::env::current_exe().unwrap().display()));
    scan.arg("--output").arg(&output).env(simulated::VARIABLE, simulated::A_HOST_EACH);
    let mut console = scan.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (pid, mut bytes, mut cpu) = (Pid::from_raw(console.id() as i32), 0, Duration::ZERO);
    while console.try_wait().unwrap().is_none() {
        bytes = peak_memory(pid).unwrap_or(bytes);
        let used = nix::time::clock_getcpuclockid(pid).and_then(|clock| clock.now());
        cpu = used.map_or(cpu, Duration::from);
        std::thread::sleep(Duration::from_millis(20));
    }
    let (seconds, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let map = saved_map(&output);
    println!(
        "= {HOSTS} simulated hosts: named [{}] in {seconds:.0} s, with {cpu:.0?} of CPU and {} MB; \
         the file has {} MB and opens in {:.1?}",
        suspects(&map),
        bytes / 1_000_000,
        output.metadata().unwrap().len() / 1_000_000,
        start.elapsed(),
    );

    let (mut fabric, start) = (Instantly(fastrand::Rng::with_seed(1), 0), Instant::now());
    for metric in Metric::ALL {
        let figure = |edge| map.pairs.get(edge)?.figure(metric);
        let costs = Costs::new(HOSTS, |edge| figure(edge).map_or(f32::NAN, |it| metric.cost(it)));
        let question = Question {
            metric,
            costs,
            margin: 0.1,
            limit: None,
            parallel: true,
            earlier: Vec::new(),
        };
        investigate(question, &[], &mut fabric).now_or_never().unwrap().unwrap();
    }
    let (analysis, start) = (start.elapsed(), Instant::now());
    let heat = Heat::of(&map, Metric::Bandwidth);
    let blocks =
        iproduct!(0..64, 0..64).map(|(a, b)| heat.worst(heat.block(a, 16), heat.block(b, 16)));
    assert_eq!(blocks.flatten().count(), 64 * 64);
    println!(
        "= analysis {analysis:.0?} with {} steps of retests, shading {:.0?}",
        fabric.1,
        start.elapsed()
    );
}
