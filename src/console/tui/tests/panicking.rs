//! A release build aborts on a panic, so only the hook can give the terminal back.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::tcgetattr;

use crate::console::tui::terminal::Terminal;

const IN_TERMINAL: &str = "FABSCOPE_TEST_IN_TERMINAL";

#[test]
fn a_panic_restores_the_terminal_before_its_message() {
    if std::env::var_os(IN_TERMINAL).is_some() {
        let mut terminal = Terminal::open().unwrap();
        terminal.wait(None).unwrap();
        std::mem::forget(terminal);
        panic!("on purpose");
    }
    let pty =
        openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let (modes, end) = (tcgetattr(&pty.slave).unwrap(), || pty.slave.try_clone().unwrap());
    let status = Command::new("setsid")
        .args(["--ctty", "--wait"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .envs([(IN_TERMINAL, "1"), ("RUST_BACKTRACE", "0")])
        .stdin(end())
        .stdout(end())
        .stderr(end())
        .status();
    assert!(!status.unwrap().success());
    assert_eq!(tcgetattr(&pty.slave).unwrap(), modes);

    drop(pty.slave);
    let mut output = String::new();
    // It ends with an error once the other side has closed.
    let _ = File::from(pty.master).read_to_string(&mut output);
    let order = ["\x1b[?1049h", "\x1b[?1049l", "on purpose"].map(|text| output.find(text));
    assert!(order[0].is_some() && order.is_sorted(), "{output:?}");
}
