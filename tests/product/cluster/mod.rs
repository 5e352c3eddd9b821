//! Runs from a login host on other hosts, with real Slurm and sshd: see `scripts/test-cluster`.

use std::fs::{metadata, read_to_string};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::support::{Finished, Scene, files_in, program};

/// Ends the test where no cluster can be made. CI must be able to.
macro_rules! cluster {
    () => {
        match $crate::cluster::Cluster::up() {
            Some(cluster) => cluster,
            None => return,
        }
    };
}

mod faults;
mod links;
#[cfg(feature = "mpi")]
mod manual;
mod runs;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/test-cluster");
const TO_CLEAR_UP: Duration = Duration::from_secs(10);
/// The hosts share the machine's cores, so the first rank of each would pin itself to the same one.
const UNPINNED: &str = "--set launch.bind=none";
const ONE_POINT: &str = "--benchmark pingpong --sizes 8 --iterations 20";

struct Cluster {
    scene: Scene,
}

impl Cluster {
    fn up() -> Option<Cluster> {
        // Root of a user namespace owns too few ids for sshd and Slurm.
        let owns_all_ids = read_to_string("/proc/self/uid_map").unwrap().contains("4294967295");
        if !(nix::unistd::geteuid().is_root() && owns_all_ids) {
            assert!(std::env::var_os("CI").is_none(), "CI must run as root, for the test cluster");
            // Past the harness, which hides what a passing test prints.
            std::io::stderr().write_all(b"NOT RUN: the test cluster needs root\n").unwrap();
            return None;
        }
        let cluster = Cluster { scene: Scene::new() };
        cluster.control("up 4");
        Some(cluster)
    }

    /// Gives its stdout.
    fn control(&self, line: &str) -> String {
        let mut script = self.scene.command(SCRIPT);
        script
            .env("TEST_CLUSTER_DIR", self.scene.path("cluster"))
            .args(shell_words::split(line).unwrap());
        let output = script.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What to put before a command line to run it on `host`.
    fn on(&self, host: &str) -> String {
        format!(
            "env 'TEST_CLUSTER_DIR={}' '{SCRIPT}' on {host}",
            self.scene.path("cluster").display()
        )
    }

    fn run(&self, line: &str) -> Finished {
        let done = self.scene.run(&format!("{} {line}", self.on("login")));
        self.assert_no_worker_is_left();
        done
    }

    /// The id and the command line of each process on the cluster's hosts.
    fn processes(&self) -> Vec<(u32, String)> {
        let own = metadata(self.scene.path("cluster")).unwrap();
        let process = |folder: std::path::PathBuf| {
            let seen = metadata(folder.join("root/run/test-cluster")).ok()?;
            ((seen.dev(), seen.ino()) == (own.dev(), own.ino())).then_some(())?;
            let line = read_to_string(folder.join("cmdline")).ok()?.replace('\0', " ");
            Some((folder.file_name()?.to_str()?.parse().ok()?, line))
        };
        files_in("/proc").into_iter().filter_map(process).collect()
    }

    fn assert_no_worker_is_left(&self) {
        self.assert_clears_up(|| {
            let lines = self.processes().into_iter().map(|(_, line)| line);
            lines.filter(|line| line.contains(&program())).collect()
        });
    }

    fn assert_no_job_is_left(&self) {
        self.assert_clears_up(|| self.control("exec squeue --noheader --states=running,pending"));
        self.assert_clears_up(|| self.control("exec squeue --noheader --steps"));
    }

    fn assert_clears_up(&self, left: impl Fn() -> String) {
        let start = Instant::now();
        while !left().is_empty() {
            assert!(start.elapsed() < TO_CLEAR_UP, "still there: {}", left());
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.control("down");
    }
}
