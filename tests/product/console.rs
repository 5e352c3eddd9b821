//! The real program in a real terminal.

use fabscope::model::result::{FailureKind, PointStatus, RunStatus};
use nix::sys::signal::Signal;

use crate::support::{Scene, eventually, program, send};

pub struct Terminal<'a>(&'a Scene);

impl Terminal<'_> {
    /// An 80x24 terminal that shows the exit code and whether line editing is back.
    pub fn open<'a>(scene: &'a Scene, arguments: &str) -> Terminal<'a> {
        let line = format!(
            "'{}' {arguments}; echo exit=$? $(stty -a | grep -o '.icanon'); sleep 600",
            program()
        );
        Terminal::of(scene, &["sh", "-c", &line])
    }

    fn of<'a>(scene: &'a Scene, program: &[&str]) -> Terminal<'a> {
        let terminal = Terminal(scene);
        terminal.tmux(&[&["new-session", "-d", "-x", "80", "-y", "24"], program].concat());
        terminal
    }

    /// The process that the terminal's shell has started.
    fn program(&self) -> u32 {
        let shell = self.tmux(&["display-message", "-p", "#{pane_pid}"]);
        let children =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", shell.trim()));
        children.unwrap().trim().parse().unwrap()
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LC_ALL", "C.UTF-8").env_remove("TMUX").args([
            "-f",
            "/dev/null",
            "-S",
            "tmux.socket",
        ]);
        String::from_utf8(tmux.args(arguments).output().unwrap().stdout).unwrap()
    }

    pub fn press(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }

    pub fn shows(&self, text: &str) -> &Self {
        let mut last = String::new();
        eventually(&format!("the screen shows `{text}`"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen != last {
                println!("waiting for `{text}`:\n{screen}");
            }
            last = screen;
            last.contains(text).then_some(())
        });
        self
    }

    pub fn close(self) {
        self.tmux(&["kill-server"]);
        self.0.assert_nothing_is_left();
    }
}

#[test]
fn a_run_is_shown_and_quitting_prints_the_table() {
    let scene = Scene::new();
    let terminal = Terminal::open(&scene, "run --benchmark pingpong --sizes 8..64");
    terminal.shows("complete").shows("4/4").shows("pass").shows("p99").press(&["q"]);
    terminal.shows("# Size(B)").shows("saved to").shows("exit=0 icanon");
    terminal.close();
    assert_eq!(scene.saved().unwrap().status, RunStatus::Complete);
}

#[test]
fn wrong_data_opens_a_panel() {
    let scene = Scene::new();
    let terminal = Terminal::open(
        &scene,
        "run --benchmark pingpong --backend tcp --sizes 8 --inject flip,every=1",
    );
    terminal
        .shows("wrong data")
        .shows("expected")
        .shows("^^")
        .press(&["C-c"])
        .shows("exit=3 icanon");
    terminal.close();
}

const ENDLESS: &str =
    "run --benchmark pingpong --backend tcp --sizes 8 --set time=1h --set precision=0.000001%";

#[test]
fn ctrl_c_ends_the_run_and_restores_the_terminal() {
    let scene = Scene::new();
    let terminal = Terminal::open(&scene, ENDLESS);
    terminal.shows("p50").shows("cpu").press(&["C-c"]).shows("exit=130 icanon");
    terminal.close();
    assert_eq!(scene.saved().unwrap().status, RunStatus::Interrupted);
}

#[test]
fn a_hang_up_ends_the_run_and_saves_it() {
    let scene = Scene::new();
    let terminal = Terminal::open(&scene, ENDLESS);
    terminal.shows("cpu");
    terminal.close();
    assert_eq!(scene.saved().unwrap().status, RunStatus::Interrupted);
}

#[cfg(feature = "mpi")]
#[test]
fn a_profile_is_picked_edited_saved_run_twice_compared_and_exported() {
    let scene = Scene::new();
    scene.write("lab.toml", "[[case]]\nbenchmark = 'pingpong'\nbackend = 'mpi'\n");
    scene.write("typo.toml", "[[case]]\nbenchmark = 'pingpang'\n").write("Cargo.toml", "[package]");
    let terminal = Terminal::open(&scene, "");
    terminal
        .shows("!typo.toml")
        .press(&["/", "typo", "Enter"])
        .shows("typo.toml:2: unknown benchmark");
    terminal.press(&["/", ".toml", "Enter", "g", "e", "Down", "8..32", "Enter"]);
    terminal.shows("$ fabscope run lab.toml --sizes 8..32").shows("3 points");
    terminal.press(&["w", "mine", "Enter"]).shows("Saved as");
    terminal.press(&["Enter"]).shows("complete").shows("Open MPI").shows("3/3");
    // Or the first run, still on the screen, would pass for the second.
    terminal.press(&["1"]).shows("[1 Profiles]");
    terminal.press(&["e", "Down", "Down", "2", "Enter", "Enter"]);
    terminal.shows("[2 Run]").shows("complete").press(&["3", "b"]).shows("2/2");
    terminal
        .press(&["Enter"])
        .shows("launches 1 → 2")
        .press(&["x", "Enter", "Enter"])
        .shows("Exported to lab.csv");
    let exported = scene.read("lab.csv");
    assert_eq!(exported.lines().filter(|line| line.contains("pingpong")).count(), 3, "{exported}");

    scene.write("lab.csv", "mine");
    terminal.press(&["x", "Enter", "Enter"]).shows("lab.csv exists").press(&["Enter", "q"]);
    terminal.shows("saved to").shows("exit=0 icanon");
    terminal.close();
    assert_eq!(
        (scene.read("lab.csv").as_str(), crate::support::files_in(scene.path("fabscope")).len()),
        ("mine", 2)
    );
    scene.run("fabscope list").prints("  mine");
    assert_eq!(scene.run("fabscope run mine").exits(0).statuses(), [PointStatus::Ok; 3]);
}

/// Its first case never ends by itself.
const STUCK_THEN_QUICK: &str = "
    [defaults]
    backend = 'tcp'
    sizes = 8
    [[case]]
    benchmark = 'pingpong'
    time = '1h'
    precision = '0.000001%'
    optional = true
    [[case]]
    benchmark = 'bandwidth'
";

#[test]
fn a_skipped_case_lets_the_run_go_on_but_passes_no_gate() {
    for (flags, code, failure) in [
        ("", 0, None),
        ("--set require.max_time=1h", 1, Some(FailureKind::Requirement)),
        ("--baseline base.json --margin 100%", 1, Some(FailureKind::Regression)),
    ] {
        let scene = Scene::new();
        scene.write("two.toml", STUCK_THEN_QUICK);
        scene.run("fabscope run two.toml --case 1 --set time=5ms -o base.json").exits(0);
        let terminal = Terminal::open(&scene, &format!("run two.toml {flags}"));
        terminal.shows("cpu").press(&["S"]).shows(if code == 0 {
            "complete"
        } else {
            "GATE FAILED"
        });
        terminal.press(&["q"]).shows(&format!("exit={code} icanon"));
        terminal.close();
        let result = scene.saved().unwrap();
        assert_eq!(result.points[0].reason.as_deref(), Some("skipped by the user"));
        assert_eq!(
            [0, 1].map(|at| result.points[at].status),
            [PointStatus::Skipped, PointStatus::Ok]
        );
        assert_eq!(result.failures.first().map(|failure| failure.kind), failure);
    }
}

#[test]
fn a_run_can_follow_a_stopped_one_and_does_not_hide_it_in_the_exit_code() {
    let scene = Scene::new();
    scene.write("two.toml", STUCK_THEN_QUICK);
    let terminal = Terminal::open(&scene, "run two.toml");
    terminal.shows("cpu").press(&["s"]).shows("stopped").press(&["l", "r", "Enter"]);
    terminal.shows("complete").press(&["q"]).shows("exit=130 icanon");
    terminal.close();
}

#[test]
fn the_log_shows_what_ranks_print_while_they_run_and_defuses_it() {
    let scene = Scene::new();
    let flags = r#"--set "launch.env.LD_PRELOAD=$(printf 'no\033[2Jlib')""#;
    let terminal = Terminal::open(&scene, &format!("{ENDLESS} {flags}"));
    terminal.shows("cpu").press(&["L"]).shows("no?[2Jlib").shows("running");
    terminal.close();
}

#[test]
fn a_saved_result_opens_in_the_console_and_in_a_pipe_there_is_none() {
    let scene = Scene::new();
    scene.run("fabscope").exits(2).says("Usage:");
    scene.run("fabscope run --benchmark pingpong --backend tcp --sizes 8,64 -o a.json").exits(0);
    scene.write("cut.json", &scene.read("a.json")[..400]);
    let terminal = Terminal::open(&scene, "show a.json");
    terminal.shows("p99.9").press(&["Enter"]).shows("osu_latency prints").press(&["q", "5"]);
    terminal.shows("DAMAGED").shows("it is cut off");
    terminal.tmux(&["resize-window", "-x", "70"]);
    terminal
        .shows("this terminal is 70x24")
        .press(&["q"])
        .shows("# Size(B)")
        .shows("exit=0 icanon");
    terminal.close();
    assert_eq!(scene.run("fabscope run a.json --case 1").exits(0).statuses(), [PointStatus::Ok; 2]);
}

#[test]
fn a_signal_ends_an_idle_console_and_restores_the_terminal() {
    let after_a_good_run = ("run --benchmark pingpong --backend tcp --sizes 8", "complete");
    for (arguments, idle) in [("", "points in about"), after_a_good_run] {
        let scene = Scene::new();
        let terminal = Terminal::open(&scene, arguments);
        send(terminal.shows(idle).program(), Signal::SIGTERM);
        terminal.shows("exit=143 icanon");
        terminal.close();
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let scene = Scene::new();
    let terminal = Terminal::of(&scene, &["sh", "-i"]);
    terminal
        .press(&[&format!("'{}'", program()), "Enter"])
        .shows("Overrides")
        .press(&["C-z"])
        .shows("Stopped");
    terminal.press(&["echo is$(stty -a | grep -o '.icanon')", "Enter"]).shows("is icanon");
    terminal.press(&["fg", "Enter"]).shows("Overrides").press(&["q"]);
    terminal.close();
}

#[test]
fn a_stop_from_outside_leaves_the_console_working_after_fg() {
    let scene = Scene::new();
    let terminal = Terminal::of(&scene, &["bash", "--norc", "-i"]);
    let program =
        terminal.press(&[&format!("'{}'", program()), "Enter"]).shows("Overrides").program();
    send(program, Signal::SIGTSTP);
    terminal.shows("Stopped");
    assert_eq!(terminal.tmux(&["display-message", "-p", "#{alternate_on}"]).trim(), "0");
    terminal.press(&["echo is$(stty -a | grep -o '.icanon')", "Enter"]).shows("is icanon");
    terminal.press(&["fg", "Enter"]).shows("Overrides");

    send(program, Signal::SIGSTOP);
    terminal.shows("Stopped").press(&["clear; echo is$?", "Enter"]).shows("is0");
    terminal.press(&["fg", "Enter"]).shows("Overrides").press(&["?"]).shows("Help: Profiles");
    terminal.press(&["C-c"]);
    terminal.close();
}
