//! `fabscope links` among the ranks of this host. For real hosts, see `cluster::links`.

use fabscope::model::links::{By, LinkMap, Metric, Pair};
use fabscope::model::result::{PointStatus, RunResult, RunStatus, ValidationStatus};
use nix::sys::signal::Signal;

use crate::support::{Finished, Scene, eventually, run, send};

/// A machine that runs tests is busy, and only gross faults are planted here.
pub const LENIENT: &str = "--serial --margin 70% --set time=2ms --sizes 64KiB";
const DELAY: &str = "every=1,time=5ms";

impl Finished {
    #[track_caller]
    pub fn map(&self) -> &LinkMap {
        self.result().links.as_ref().expect("a map was saved")
    }

    #[track_caller]
    pub fn names(self, suspects: &[&str]) -> Finished {
        let found = self.map().findings.suspects.iter();
        let found = found.map(|s| format!("{} {} {}", s.kind, s.hosts.join(","), s.symptom));
        assert_eq!(Vec::from_iter(found), suspects, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn has_pairs(self, status: PointStatus, count: usize) -> Finished {
        let found = self.map().pairs.iter().filter(|(_, pair)| pair.status == status).count();
        assert_eq!(found, count, "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

fn four_ranks(flags: &str) -> Finished {
    run(&format!("fabscope links --ranks 4 --backend tcp {LENIENT} {flags}"))
}

on_each_backend!(every_pair_is_measured_and_checked_in_both_directions);

fn every_pair_is_measured_and_checked_in_both_directions(backend: &str) {
    let done = run(&format!("fabscope links --ranks 3 {backend} {LENIENT}"));
    let done = done.exits(0).has_pairs(PointStatus::Ok, 6).prints("# no suspect\n");
    for (_, pair) in done.map().pairs.iter() {
        assert!(pair.figure(Metric::Latency).is_some() && pair.figure(Metric::Bandwidth).is_some());
        assert_eq!(pair.validation, Some(ValidationStatus::Passed));
        assert!(pair.histogram.unwrap().samples() > 0);
    }
    assert_eq!(done.result().launches.len(), 1);
}

/// Somebody has a table of slow pairs, and takes the switch for the cause.
#[test]
fn a_delayed_rank_is_named_as_a_node_and_a_delayed_pair_as_a_pair() {
    let node = four_ranks(&format!("--inject delay,rank=2,{DELAY}"));
    node.exits(1).names(&["node rank2 bandwidth"]).prints("suspect node rank2, sending: low");
    let pair = four_ranks(&format!("--inject delay,rank=1,peer=3,{DELAY}"));
    pair.exits(1).names(&["pair rank1,rank3 bandwidth"]).prints("suspect pair rank1 -> rank3:");
}

#[test]
fn two_maps_compare_and_a_new_suspect_fails() {
    let scene = Scene::new();
    let scan = format!("fabscope links --ranks 4 --backend tcp {LENIENT}");
    scene.run(&format!("{scan} -o base.json")).exits(0);
    scene.run(&format!("{scan} -o new.json --inject delay,rank=2,{DELAY}")).exits(1);
    scene.run("fabscope compare base.json base.json").exits(0).prints("# 2 same");
    scene.run("fabscope compare base.json new.json").exits(1).prints("NEW SUSPECT node rank2");
    scene.run("fabscope compare new.json base.json").prints("no longer a suspect: node rank2");
}

#[test]
fn each_export_has_the_map_and_fails_only_the_suspect() {
    let scene = Scene::new();
    let fault = format!("--inject delay,rank=2,{DELAY} -o map.json");
    scene.run(&format!("fabscope links --ranks 4 --backend tcp {LENIENT} {fault}")).exits(1);
    let export = |format| scene.run(&format!("fabscope export map.json --format {format}"));

    let csv = export("csv").exits(0).prints("from,to,outcome,").stdout;
    assert_eq!([",passed,,ok,", "\nrank2,"].map(|text| csv.matches(text).count()), [9, 3]);
    assert!(csv.contains("rank2,rank0,suspect,\"node rank2, sending\",ok,"), "{csv}");

    let junit = export("junit").exits(0).stdout;
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let failures = junit.descendants().filter(|node| node.has_tag_name("failure"));
    let failed = failures.filter_map(|failure| failure.parent()?.attribute("name"));
    let pairs = ["rank2 -> rank0", "rank2 -> rank1", "rank2 -> rank3"];
    assert_eq!(Vec::from_iter(failed), [&["the run as a whole", "rank2"][..], &pairs].concat());

    export("markdown").exits(0).prints("**There are suspects.**").prints("- node rank2, sending");
    let html = export("html").exits(0).prints("<b>node rank2, sending</b>").stdout;
    assert_eq!(html.matches("<rect ").count(), 24);
    assert!(html.matches("<rect class=\"very-slow\"").count() >= 3);
    export("osu").exits(2).says("no OSU table");
    scene.run("fabscope schema result");
    scene.write("schema.json", scene.read("stdout"));
    scene.run("/usr/bin/jsonschema -i map.json schema.json").exits(0);
}

#[test]
fn wrong_data_marks_its_pair_which_keeps_no_figure() {
    let done = four_ranks("--inject flip,rank=1,peer=2,every=1").exits(3);
    let done = done.names(&["pair rank1,rank2 wrong-data"]).has_pairs(PointStatus::Ok, 10);
    let pair = done.map().pairs.get((2, 1)).unwrap();
    assert_eq!((pair.fault.as_ref().unwrap().rank, pair.latency_ns), (1, None));
    done.says("wrong data: rank2 -> rank1").prints("WRONG");
    four_ranks("--inject flip,rank=1,every=1").exits(3).names(&["node rank1 wrong-data"]);
}

#[test]
fn limits_fail_a_map_that_has_no_outlier() {
    let with = |gate| four_ranks(&format!("--set require.{gate}"));
    with("min_bandwidth=1TB/s").exits(1).names(&[]).says("which 12 of 12 pairs miss");
    with("max_time=1ns").exits(1).says("max_time is 0.00100 us");
    with("max_time=1s --set require.min_bandwidth=1KB/s").exits(0);
}

#[test]
fn no_pair_passes_on_a_transport_other_than_the_required_one() {
    let scene = Scene::new();
    let line = format!("fabscope links --ranks 3 --backend tcp {LENIENT} -o map.json");
    let done = scene.run(&format!("{line} --set require.transport=verbs"));
    done.exits(1).says("transport verbs is required");
    let csv = scene.run("fabscope export map.json --format csv").stdout;
    assert_eq!(csv.matches(",requirement-not-met,").count(), 6, "{csv}");
}

#[cfg(feature = "mpi")]
#[test]
fn a_host_that_goes_down_in_the_last_round_is_named_without_its_partner() {
    let scene = Scene::new();
    // Rank 3 meets rank 2 last, and from then on no large message of its gets through.
    let goes_down = scene.preload(
        "#include <fcntl.h>\n#include <unistd.h>
        int MPI_Isend(const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c, MPI_Request *r) {
            int me;
            PMPI_Comm_rank(MPI_COMM_WORLD, &me);
            if (n > 60000 && me == 2 && to == 3) close(creat(\"down\", 0600));
            while (n > 60000 && (me == 3 || to == 3) && !access(\"down\", F_OK)) sleep(1);
            return PMPI_Isend(b, n, t, to, tag, c, r);
        }",
    );
    let line =
        format!("fabscope links --ranks 4 {LENIENT} {goes_down} --set launch.stall_timeout=3s");
    scene.run(&line).exits(1).names(&["node rank3 unreachable"]);
}

#[test]
fn pairs_run_at_once_and_a_quick_scan_has_four_partners() {
    let line =
        "fabscope links --ranks 7 --quick --backend tcp --margin 99% --iterations 2 --sizes 1KiB";
    assert!(!run(line).has_pairs(PointStatus::Ok, 28).map().serial);
}

#[test]
fn one_host_is_mapped_by_core() {
    let done =
        run(&format!("fabscope links --backend tcp --set launch.cpus=0,1 {LENIENT}")).exits(0);
    assert_eq!((done.map().by, done.map().pairs.hosts().join(" ")), (By::Core, "cpu0 cpu1".into()));
    let ranks = &done.result().launches[0].ranks;
    assert_eq!([&ranks[0].cpus[..], &ranks[1].cpus], [[0], [1]]);
    run("fabscope links --backend tcp --by numa --set launch.cpus=0").exits(4).says("only numa0");
}

/// Does the harm once a pair has its figures. Each takes about a tenth of a second.
fn harmed(scene: &Scene, harm: impl FnOnce(&crate::support::Running, &[u32])) -> Finished {
    let running = scene.start(
        "fabscope links --ranks 4 --backend tcp --serial --margin 99% --sizes 8,8 --iterations 12 \
         --set warmup=0 --inject delay,rank=0,every=1,time=4ms --set launch.stall_timeout=2s",
    );
    let has_begun = |map: &LinkMap| map.figures(Metric::Bandwidth).count() > 0;
    let so_far =
        eventually("a pair is saved", || scene.saved().filter(|s| s.links.iter().any(has_begun)));
    harm(&running, &Vec::from_iter(so_far.launches[0].ranks.iter().map(|rank| rank.pid)));
    running.finish()
}

#[test]
fn a_hung_or_killed_rank_is_named_and_the_rest_go_on_in_a_new_launch() {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let done = harmed(&Scene::new(), |_, ranks| send(ranks[2], signal)).exits(1);
        let done = done.prints("suspect node rank2: unreachable");
        let mut others = done.map().pairs.iter().filter(|((from, to), _)| *from != 2 && *to != 2);
        assert!(others.all(|(_, pair)| pair.status == PointStatus::Ok));
        assert_eq!(done.result().launches[1].ranks.len(), 3);
    }
}

#[test]
fn an_interrupted_scan_is_resumed_in_its_own_file() {
    let scene = Scene::new();
    let cut = harmed(&scene, |console, _| console.signal(Signal::SIGINT)).exits(130);
    assert!(!cut.map().findings.judged && cut.stdout.contains("not judged yet"));
    scene.write("cut.json", serde_json::to_string(cut.result()).unwrap());
    scene.run("fabscope links --resume cut.json --window 2").exits(2).says("no flag that changes");
    for flag in ["--set launch.env.UCX_TLS=tcp", "--set launch.nics=lo"] {
        scene
            .run(&format!("fabscope links --resume cut.json {flag}"))
            .exits(2)
            .says("no flag that changes");
    }
    scene.run("fabscope links --resume cut.json");

    let whole = fabscope::console::store::open(&scene.path("cut.json")).unwrap();
    let map = whole.links.unwrap();
    assert_eq!((whole.status, whole.launches.len()), (RunStatus::Complete, 2));
    assert!(map.findings.judged && map.pairs.iter().all(|(_, p)| p.status == PointStatus::Ok));
    let (edge, before) = cut.map().pairs.iter().find(|(_, p)| p.status == PointStatus::Ok).unwrap();
    assert!(map.pairs.get(edge).unwrap().checked >= before.checked);
    scene.run("fabscope show cut.json").exits(0).prints("# fabscope links: 4 ranks, 12 pairs");
}

#[test]
fn a_resume_that_is_refused_keeps_the_suspects() {
    let scene = Scene::new();
    let fault = format!("--inject delay,rank=1,peer=3,{DELAY} -o map.json");
    scene.run(&format!("fabscope links --ranks 4 --backend tcp {LENIENT} {fault}")).exits(1);
    let open = || fabscope::console::store::open(&scene.path("map.json")).unwrap();
    let mut before = open();
    before.links.as_mut().unwrap().pairs.set((0, 2), Pair::failed("cut").into());
    let save = |result: &RunResult| scene.write("map.json", serde_json::to_string(result).unwrap());

    let mut elsewhere = before.clone();
    elsewhere.launches[0].fabric.transport = "verbs".into();
    save(&elsewhere);
    scene.run("fabscope links --resume map.json").exits(4).says("the transport `verbs`");
    let (after, map) = (open(), before.links.as_ref().unwrap());
    let kept = after.links.unwrap();
    assert!(map.findings.suspects.iter().all(|old| kept.findings.suspects.contains(old)));
    assert_eq!((&kept.pairs, after.launches.len()), (&map.pairs, 1));

    let mut parallel = before.clone();
    parallel.links.as_mut().unwrap().serial = false;
    save(&parallel);
    scene.run("fabscope links --resume map.json --serial").exits(2).says("cannot add --serial");

    save(&before);
    scene.run("fabscope links --resume map.json").exits(0);
    assert!(open().links.unwrap().pairs.iter().all(|(_, pair)| pair.status == PointStatus::Ok));
}

#[test]
fn what_a_scan_cannot_do_is_refused_before_any_launch() {
    for (flags, cause) in [
        ("--hosts a,b,c --ranks 2", "one rank on each"),
        ("--hosts a,b --by core", "is of one host"),
        ("--by host", "needs --hosts"),
        ("--hosts 'n[1-3000]'", "limit of 2048"),
        ("--ranks 3 --window 2,4", "one pingpong and one bandwidth"),
        ("--ranks 3 --launches 2", "no variants or `launches`"),
        ("collectives", "one pingpong and one bandwidth"),
        ("--resume nothing.json", "cannot open"),
    ] {
        let done = run(&format!("fabscope links --backend tcp {flags}")).exits(2).says(cause);
        assert!(done.saved.is_none());
    }
    run("fabscope links --backend tcp --hosts 'n[1-512]' --dry-run").exits(0).prints("1022 steps");
}
