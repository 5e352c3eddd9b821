//! The libfabric link, over real providers and the strict fake.
//!
//! A process loads one library, and a broken rule aborts it. So each test starts this program
//! again for its members, and holds those processes to a deadline.

mod fake;
#[path = "../fake_fabric/mod.rs"]
mod fake_fabric;
mod messages;
mod opening;

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, panic, process, thread};

use fabscope::model::setup::Fabric;
use fabscope::worker::arena::Span;
use fabscope::worker::backend::libfabric::{self, Link, Request};
use fabscope::worker::backend::{Member, Messaging, Tag, Unavailable, Wiring};
use fabscope::worker::leftovers;
use nix::sys::signal::{Signal, raise};

const DEADLINE: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;
const LIBRARY: &str = "FABSCOPE_LIBFABRIC";
const MEETING_PLACE: &str = "LINK_TEST_DIRECTORY";
const PROCESS_NUMBER: &str = "LINK_TEST_PROCESS";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `body` in copies of the current test. Returns their ids and how they ended.
fn run_copies(count: u32, library: Option<&OsStr>, body: impl Fn(u32)) -> Vec<(u32, ExitStatus)> {
    if let Ok(number) = env::var(PROCESS_NUMBER) {
        // A member that fails must not leave the others waiting until the deadline.
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            print(panic);
            leftovers::remove_all();
            process::exit(101);
        }));
        body(number.parse().unwrap());
        fs::write(meeting_place().join(format!("ran-{number}")), "").unwrap();
        process::exit(0);
    }
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let start = |number: u32| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
        command.env(MEETING_PLACE, directory.path()).env(PROCESS_NUMBER, number.to_string());
        command.envs(library.map(|file| (LIBRARY, file))).stdout(Stdio::null());
        Running(command.spawn().unwrap())
    };
    let copies: Vec<Running> = (0..count).map(start).collect();
    let finish = |(number, mut copy): (usize, Running)| {
        let status = wait_for("a member to end", || copy.0.try_wait().unwrap());
        assert_eq!(status.success(), directory.path().join(format!("ran-{number}")).exists());
        (copy.0.id(), status)
    };
    copies.into_iter().enumerate().map(finish).collect()
}

fn pass_in_copies(count: u32, library: Option<&OsStr>, body: impl Fn(u32)) {
    for (_, status) in run_copies(count, library, body) {
        assert!(status.success(), "a member ended with {status}");
    }
}

fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

fn meeting_place() -> PathBuf {
    env::var_os(MEETING_PLACE).unwrap().into()
}

/// Stands in for the control link, with a file for each member and round.
struct Control {
    me: Member,
    members: u32,
    round: Cell<u32>,
}

impl Control {
    fn new(me: Member, members: u32) -> Control {
        Control { me, members, round: Cell::new(0) }
    }

    fn exchange(&self, bytes: Vec<u8>) -> Vec<Vec<u8>> {
        let round = self.round.replace(self.round.get() + 1);
        let file = |member| meeting_place().join(format!("{round}-{member}"));
        let draft = file(self.me).with_extension("draft");
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, file(self.me)).unwrap();
        (0..self.members).map(|member| wait_for("a peer", || fs::read(file(member)).ok())).collect()
    }

    fn barrier(&self) {
        self.exchange(Vec::new());
    }

    fn open(&self, provider: Option<&str>) -> anyhow::Result<(Link, Fabric)> {
        let exchange = &|bytes| Ok(self.exchange(bytes));
        let Control { me, members, .. } = *self;
        libfabric::open(
            &Request::plain(provider),
            &Wiring { me, members, one_host: true, yielding: true, first_pair: None, exchange },
        )
    }
}

#[derive(Clone, Copy)]
struct Provider {
    name: &'static str,
    /// Those of libfabric 1.17 and 2, where they differ.
    inject_sizes: &'static [usize],
    send_depth: usize,
}

impl Provider {
    fn library(self) -> Option<PathBuf> {
        fake_fabric::PERSONALITIES.contains(&self.name).then(fake_fabric::library)
    }

    fn run(self, processes: u32, threads: u32, body: impl Fn(&mut Peer) + Sync) {
        let member = |me| {
            let control = Control::new(me, processes * threads);
            let (link, fabric) = control.open(Some(self.name)).unwrap();
            let mut peer = Peer { me, other: me ^ 1, link, fabric, control };
            body(&mut peer);
            peer.control.barrier();
        };
        pass_in_copies(processes, self.library().as_deref().map(Path::as_os_str), |process| {
            thread::scope(|scope| {
                for me in process * threads..(process + 1) * threads {
                    scope.spawn(move || member(me));
                }
            })
        });
    }
}

struct Peer {
    me: Member,
    other: Member,
    link: Link,
    fabric: Fabric,
    control: Control,
}

fn payload(sender: Member, number: usize, len: usize) -> impl Iterator<Item = u8> {
    let seed = (sender as usize * 100_003 + number) * 7919;
    (seed..seed + len).map(|n| ((n as u32).wrapping_mul(0x9e37_79b1) >> 24) as u8)
}

/// The `nth` of equal spans that lie end to end.
fn slot(nth: usize, len: usize) -> Span {
    Span { offset: nth * len, len }
}

impl Peer {
    fn fill(&mut self, span: Span, number: usize) {
        let bytes: Vec<u8> = payload(self.me, number, span.len).collect();
        self.link.memory()[span.range()].copy_from_slice(&bytes);
    }

    fn check(&mut self, span: Span, sender: Member, number: usize) {
        let received = self.link.memory()[span.range()].iter().copied();
        assert!(received.eq(payload(sender, number, span.len)), "message {number} in {span:?}");
    }

    fn round_trip(&mut self, len: usize, number: usize) {
        let (out, back) = (slot(0, len), slot(1, len));
        self.link.reserve(2 * len).unwrap();
        for sender in [0, 1] {
            if sender == self.me {
                self.fill(out, number);
                self.link.send(self.other, Tag::Data, out).unwrap();
                self.link.memory()[out.range()].fill(0);
            } else {
                self.link.recv(sender, Tag::Data, back).unwrap();
                assert_eq!(self.link.received_len(0), len);
                self.check(back, sender, number);
            }
        }
    }

    fn max_posted(&self) -> usize {
        self.fabric.max_posted.unwrap() as usize
    }
}
