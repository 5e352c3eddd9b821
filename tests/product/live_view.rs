//! The real program in a real terminal.

use fabscope::model::result::RunStatus;

use crate::support::{FABSCOPE, Scene, eventually};

pub struct Terminal<'a>(&'a Scene);

impl Terminal<'_> {
    /// An 80x24 terminal that shows the exit code and whether line editing is back.
    pub fn open<'a>(scene: &'a Scene, arguments: &str) -> Terminal<'a> {
        let line = format!(
            "'{FABSCOPE}' {arguments}; echo exit=$? $(stty -a | grep -o '.icanon'); sleep 600"
        );
        let terminal = Terminal(scene);
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &line]);
        terminal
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
        eventually(&format!("the screen shows `{text}`"), || {
            self.tmux(&["capture-pane", "-p"]).contains(text).then_some(())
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
    terminal.shows("4/4").shows("pass").shows("p99").press(&["q"]);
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
    terminal.shows("wrong data").shows("expected").press(&["C-c"]).shows("exit=3 icanon");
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
