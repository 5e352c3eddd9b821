//! The manual's first run and recipes, and the example jobs, as they are written.

use super::Cluster;
use crate::manual::{Block, blocks, wrap_fabscope};

/// What differs from exit 0 here: there is no RDMA and no GPU, and the hosts share their cores.
const OTHER_EXITS: [(&str, &[i32]); 9] = [
    ("examples/acceptance", &[1]),
    ("transport=verbs", &[1]),
    ("--memory cuda", &[4]),
    ("run gpu", &[4]),
    ("fabscope links", &[0, 1]),
    ("fabscope step", &[0, 1]),
    ("--baseline", &[0, 1]),
    ("every later night", &[0, 1]),
    ("run mine.toml", &[0, 1]),
];

impl Cluster {
    fn shell(&self, line: &str) -> crate::support::Finished {
        let line = line.replace("cn[01-16]", "node[1-4]").replace("cn[01-02]", "node[1-2]");
        self.scene.write("line.sh", format!("PATH=$PWD/bin:$PATH\n{line}\n"));
        self.run("sh line.sh")
    }

    fn follow(&self, page: &str) {
        wrap_fabscope(&self.scene, "--set launch.bind=none --set launch.launches=2");
        self.scene.run(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/examples' .")).exits(0);
        for block in blocks(page) {
            match block {
                Block::File { name, text } => drop(self.scene.write(&name, text)),
                Block::Command(line) => {
                    let other = OTHER_EXITS.iter().find(|(sign, _)| line.contains(sign));
                    let (done, allowed) = (self.shell(&line), other.map_or(&[0][..], |it| it.1));
                    assert!(allowed.contains(&done.code), "{line}: {}\n{}", done.code, done.stderr);
                }
            }
        }
    }
}

#[test]
fn the_first_run_works_as_written() {
    let cluster = cluster!();
    cluster.follow(include_str!("../../../docs/first-run.md"));
    assert!(cluster.scene.read("first.html").contains("pingpong"));
}

#[test]
fn the_recipes_and_their_jobs_work_as_written() {
    let cluster = cluster!();
    cluster.follow(include_str!("../../../docs/recipes.md"));
    let scene = &cluster.scene;
    assert!(scene.read("acceptance-1.html").contains("verbs"));
    assert!(scene.read("ticket.md").contains("Open MPI"));
    assert!(scene.read("results/report.md").contains("baseline.json"));

    let lenient = "--serial --margin 99% --window 2 --set require.transport=tcp \
        --set require.max_time=1s --set require.min_bandwidth=1B/s";
    cluster
        .shell(&format!("sbatch --wait --nodes=2 examples/acceptance.sbatch {lenient}"))
        .exits(0);

    // The baseline has points that this run lacks.
    cluster.shell("examples/nightly.sh --hosts 'cn[01-02]' --sizes 8").exits(1);
    assert!(scene.read("results/junit.xml").contains("<failure"));
}
