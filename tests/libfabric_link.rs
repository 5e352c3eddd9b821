//! The libfabric link, over real providers and the strict fake.
//!
//! A process loads one library, and a broken rule aborts it. So each test starts this program
//! again for its members, and holds those processes to a deadline.

mod fake_fabric;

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

fn pingpong_at_every_kind_of_size(provider: Provider) {
    provider.run(2, 1, |peer| {
        let near_inject = provider.inject_sizes.iter().flat_map(|&n| n.saturating_sub(1)..=n + 1);
        for len in [0, 1].into_iter().chain(near_inject).chain([70_001, 2 * MIB]) {
            (0..4).for_each(|number| peer.round_trip(len, len + number));
        }
    });
}

fn windows_up_to_beyond_the_send_queue(provider: Provider) {
    provider.run(2, 1, |peer| {
        let windows = [1, 2, 64, 2 * provider.send_depth + 3];
        for (window, len) in windows.into_iter().flat_map(|window| [(window, 8), (window, 5000)]) {
            peer.link.reserve(window * len).unwrap();
            let numbers: Vec<usize> = (0..window).collect();
            if peer.me == 0 {
                numbers.iter().for_each(|&n| peer.fill(slot(n, len), window + n));
                for &n in &numbers {
                    peer.link.post_send(1, Tag::Data, slot(n, len)).unwrap();
                }
                peer.link.wait_all().unwrap();
                peer.link.recv(1, Tag::Ack, Span::default()).unwrap();
                continue;
            }
            for part in numbers.chunks(peer.max_posted()) {
                for &n in part {
                    peer.link.post_recv(0, Tag::Data, slot(n, len)).unwrap();
                }
                peer.link.wait_all().unwrap();
            }
            numbers.iter().for_each(|&n| peer.check(slot(n, len), 0, window + n));
            peer.link.send(0, Tag::Ack, Span::default()).unwrap();
        }
    });
}

fn both_directions_at_once(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (window, len) in [(64, 16), (peer.max_posted(), 300), (64, 20_000), (3, MIB)] {
            peer.link.reserve(2 * window * len).unwrap();
            (0..window).for_each(|n| peer.fill(slot(n, len), n));
            for n in 0..window {
                peer.link.post_recv(peer.other, Tag::Data, slot(window + n, len)).unwrap();
            }
            for n in 0..window {
                peer.link.post_send(peer.other, Tag::Data, slot(n, len)).unwrap();
            }
            peer.link.wait_all().unwrap();
            (0..window).for_each(|n| peer.check(slot(window + n, len), peer.other, n));
        }
        peer.link.send(peer.other, Tag::Group, Span::default()).unwrap();
        peer.link.recv(peer.other, Tag::Group, Span::default()).unwrap();
    });
}

fn short_messages_keep_their_lengths_in_posting_order(provider: Provider) {
    const ROOM: usize = 300_000;
    let lens = [200_000, 0, 9000, 1, ROOM, 31, 500];
    let message = |n: usize| Span { offset: n * ROOM, len: lens[n] };
    provider.run(2, 1, |peer| {
        peer.link.reserve(lens.len() * ROOM).unwrap();
        if peer.me == 0 {
            (0..lens.len()).for_each(|n| peer.fill(message(n), n));
            (0..lens.len()).for_each(|n| peer.link.post_send(1, Tag::Data, message(n)).unwrap());
            peer.link.wait_all().unwrap();
            peer.link.recv(1, Tag::Ack, Span::default()).unwrap();
        } else {
            (0..lens.len()).for_each(|n| peer.link.post_recv(0, Tag::Data, slot(n, ROOM)).unwrap());
            peer.link.wait_all().unwrap();
            assert_eq!(std::array::from_fn(|n| peer.link.received_len(n)), lens);
            (0..lens.len()).for_each(|n| peer.check(message(n), 0, n));
            peer.link.send(0, Tag::Ack, Span::default()).unwrap();
        }
    });
}

fn a_message_leaves_though_its_sender_goes_quiet(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (number, tag) in [Tag::Data, Tag::Ack, Tag::Group].into_iter().enumerate() {
            if peer.me == 0 {
                peer.fill(slot(0, 8), number);
                peer.link.send(1, tag, slot(0, 8)).unwrap();
            } else {
                peer.link.recv(0, tag, slot(0, 8)).unwrap();
                peer.check(slot(0, 8), 0, number);
            }
            peer.control.barrier();
        }
    });
}

fn each_source_is_told_apart(peer: &mut Peer) {
    let (me, members) = (peer.me, peer.control.members);
    let others = || (0..members).filter(|&member| member != me);
    peer.fill(slot(me as usize, 24), 0);
    for from in others().rev() {
        peer.link.post_recv(from, Tag::Data, slot(from as usize, 24)).unwrap();
    }
    others().for_each(|to| peer.link.post_send(to, Tag::Data, slot(me as usize, 24)).unwrap());
    peer.link.wait_all().unwrap();
    others().for_each(|from| peer.check(slot(from as usize, 24), from, 0));
}

fn three_members_in_one_process(provider: Provider) {
    provider.run(1, 3, each_source_is_told_apart);
}

fn two_members_in_each_of_two_processes(provider: Provider) {
    provider.run(2, 2, each_source_is_told_apart);
}

fn memory_grows_and_a_little_spare_is_kept(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (bytes, at_least) in [(0, 0), (10_000, 10_000), (3 * MIB, 3 * MIB), (64, 3 * MIB)] {
            peer.link.reserve(bytes).unwrap();
            assert!(peer.link.memory().len() >= at_least);
            peer.round_trip(at_least / 2, bytes);
        }
        let error = peer.link.reserve(1 << 60).unwrap_err().to_string();
        assert!(error.contains("cannot allocate"), "{error}");
        peer.round_trip(1000, 1);
    });
}

fn a_message_longer_than_its_receive_is_an_error(provider: Provider) {
    provider.run(2, 1, |peer| {
        if peer.me == 0 {
            return peer.link.send(1, Tag::Data, slot(0, 16)).unwrap();
        }
        let error = peer.link.recv(0, Tag::Data, slot(0, 8)).unwrap_err().to_string();
        assert!(error.contains("failed: Truncation error (libfabric error 265)"), "{error}");
        if provider.library().is_some() {
            assert!(error.ends_with("the provider says: local length error (77)"), "{error}");
        }
    });
}

fn one_receive_too_many_is_refused_and_the_link_still_closes(provider: Provider) {
    provider.run(1, 2, |peer| {
        for _ in 0..peer.max_posted() {
            peer.link.post_recv(peer.other, Tag::Data, slot(0, 8)).unwrap();
        }
        let error = peer.link.post_recv(peer.other, Tag::Data, slot(0, 8)).unwrap_err().to_string();
        assert!(error.contains(&format!("at most {} receives", peer.max_posted())), "{error}");
    });
}

fn the_fabric_is_described(provider: Provider) {
    provider.run(1, 1, |Peer { fabric, .. }| {
        assert!(fabric.library.starts_with("libfabric "), "{fabric:?}");
        assert_eq!(fabric.provider.as_ref().unwrap().split(';').next(), Some(provider.name));
        assert_eq!(fabric.transport, provider.name);
        assert!(fabric.max_message >= Some(2 << 20) && fabric.max_posted >= Some(128));
    });
}

macro_rules! over_each_provider {
    ($($name:ident: $inject_sizes:expr, $send_depth:expr;)*) => {$(
        mod $name {
            pub(super) const PROVIDER: super::Provider = super::Provider {
                name: stringify!($name),
                inject_sizes: &$inject_sizes,
                send_depth: $send_depth,
            };
            over_each_provider!(
                pingpong_at_every_kind_of_size
                windows_up_to_beyond_the_send_queue
                both_directions_at_once
                short_messages_keep_their_lengths_in_posting_order
                a_message_leaves_though_its_sender_goes_quiet
                three_members_in_one_process
                two_members_in_each_of_two_processes
                memory_grows_and_a_little_spare_is_kept
                a_message_longer_than_its_receive_is_an_error
                one_receive_too_many_is_refused_and_the_link_still_closes
                the_fabric_is_described
            );
        }
    )*};
    ($($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(PROVIDER);
        }
    )*};
}

over_each_provider! {
    shm: [4096], 1024;
    tcp: [64, 128], 2048;
    verbs: [192], 16;
    efa: [32], 4;
    cxi: [64], 8;
    gni: [0], 8;
}

#[test]
fn a_message_over_the_limit_is_refused_and_a_longer_receive_is_not() {
    efa::PROVIDER.run(2, 1, |peer| {
        let too_long = slot(0, peer.fabric.max_message.unwrap() as usize + 1);
        peer.link.reserve(too_long.len).unwrap();
        let error = peer.link.send(peer.other, Tag::Data, too_long).unwrap_err().to_string();
        assert_eq!(error, "cannot send 2097153 bytes: provider efa carries at most 2097152");
        peer.link.send(peer.other, Tag::Data, slot(0, 5)).unwrap();
        peer.link.recv(peer.other, Tag::Data, too_long).unwrap();
        assert_eq!(peer.link.received_len(0), 5);
    });
}

#[test]
fn members_that_never_yield_trade_messages() {
    pass_in_copies(2, None, |me| {
        let control = Control::new(me, 2);
        let exchange = &|bytes| Ok(control.exchange(bytes));
        let wiring =
            Wiring { me, members: 2, one_host: true, yielding: false, first_pair: None, exchange };
        let (link, fabric) = libfabric::open(&Request::plain(Some("shm")), &wiring).unwrap();
        let mut peer = Peer { me, other: me ^ 1, link, fabric, control };
        [8, 5000].into_iter().for_each(|len| peer.round_trip(len, len));
        peer.control.barrier();
    });
}

fn why_unavailable(error: anyhow::Error) -> String {
    error.downcast::<Unavailable>().unwrap().0
}

#[test]
fn one_host_defaults_to_shm() {
    pass_in_copies(1, None, |_| {
        let (_link, fabric) = Control::new(0, 1).open(None).unwrap();
        assert_eq!(fabric.provider.as_deref(), Some("shm"));
    });
}

#[test]
fn without_shm_the_default_is_the_first_hardware_provider() {
    pass_in_copies(1, Some(fake_fabric::library().as_ref()), |_| {
        let fabscope::model::protocol::Probe { library, providers, .. } =
            libfabric::probe().unwrap();
        assert_eq!(library, "libfabric 1.17");
        assert_eq!(providers, [&fake_fabric::PERSONALITIES[..], &["iwarp", "usnic"]].concat());
        let (_link, fabric) = Control::new(0, 1).open(None).unwrap();
        assert_eq!(fabric.provider.as_deref(), Some("verbs;ofi_rxm"));
    });
}

#[test]
fn an_unknown_provider_is_unavailable_and_the_usable_ones_are_listed() {
    pass_in_copies(1, Some(fake_fabric::library().as_ref()), |_| {
        for name in ["shm", "warp", "nul\0"] {
            let why = why_unavailable(Control::new(0, 1).open(Some(name)).err().unwrap());
            assert!(why.contains(&format!("no provider {name:?}")), "{why}");
            assert!(why.ends_with("usable providers: verbs, efa, cxi, gni, iwarp, usnic"), "{why}");
        }
    });
}

#[test]
fn members_with_different_providers_say_so() {
    pass_in_copies(2, Some(fake_fabric::library().as_ref()), |me| {
        let names = ["efa", "cxi"];
        let error = Control::new(me, 2).open(Some(names[me as usize])).err().unwrap();
        let expected = format!("member {} opened provider {}", me ^ 1, names[me as usize ^ 1]);
        assert!(format!("{error:#}").contains(&expected), "{error:#}");
    });
}

#[test]
fn a_missing_library_is_unavailable() {
    pass_in_copies(1, Some("/nowhere/libfabric.so".as_ref()), |_| {
        let why = why_unavailable(Control::new(0, 1).open(None).err().unwrap());
        assert!(why.contains("/nowhere/libfabric.so") && why.contains(LIBRARY), "{why}");
        assert_eq!(why_unavailable(libfabric::probe().unwrap_err()), why);
    });
}

#[test]
fn another_kind_of_library_is_unavailable() {
    pass_in_copies(1, Some("libm.so.6".as_ref()), |_| {
        let why = why_unavailable(libfabric::probe().unwrap_err());
        assert!(why.contains("fi_version"), "{why}");
    });
}

fn shm_files_of(pid: u32) -> usize {
    let names = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(&format!("{pid}:"))).count()
}

#[test]
fn killed_ranks_leave_no_shared_memory_file() {
    let ended = run_copies(2, None, |me| {
        let control = Control::new(me, 2);
        let _open = control.open(Some("shm")).unwrap();
        control.barrier();
        raise(Signal::SIGKILL).unwrap();
    });
    for (pid, status) in ended {
        assert_eq!((status.signal(), shm_files_of(pid)), (Some(libc::SIGKILL), 0));
    }
}

#[test]
fn a_rank_that_ends_itself_while_connecting_leaves_no_shared_memory_file() {
    pass_in_copies(1, None, |_| {
        let exchange = &|_| {
            assert_eq!(shm_files_of(process::id()), 1);
            leftovers::remove_all();
            assert_eq!(shm_files_of(process::id()), 0);
            anyhow::bail!("the console is gone")
        };
        let wiring = Wiring {
            me: 0,
            members: 2,
            one_host: true,
            yielding: true,
            first_pair: None,
            exchange,
        };
        let error = libfabric::open(&Request::plain(Some("shm")), &wiring).err().unwrap();
        assert_eq!(error.root_cause().to_string(), "the console is gone");
    });
}

fn run_client(provider: &str, mistake: &str) -> (ExitStatus, String) {
    let mut client = assert_cmd::Command::new(fake_fabric::client());
    client.args([provider, mistake]);
    let output = client.timeout(DEADLINE).output().unwrap();
    (output.status, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_fake_accepts_a_correct_client() {
    for provider in fake_fabric::PERSONALITIES {
        let (status, complaints) = run_client(provider, "none");
        assert!(status.success(), "{provider}: {complaints}");
    }
}

#[test]
fn the_fake_catches_each_broken_rule() {
    let mistakes = [
        ("verbs", "address-unknown closed-in-use endpoint-not-enabled retry-without-progress"),
        ("verbs", "descriptor-missing descriptor-stale descriptor-elsewhere region-lacks-access"),
        ("verbs", "region-bound-unasked region-closed-in-use memory-freed-before-close"),
        ("verbs", "context-missing context-reused inject-too-long"),
        ("efa", "context-touched message-too-long prefix-missing"),
        ("cxi", "region-not-bound region-not-enabled endpoint-closed-before-region"),
        ("cxi", "region-closed-in-use key-reused key-too-wide tag-too-wide"),
        ("gni", "descriptor-missing inject-too-long"),
    ];
    for (provider, rules) in mistakes {
        for rule in rules.split(' ') {
            let (status, complaints) = run_client(provider, rule);
            assert_eq!(complaints, format!("fake fabric violation: {rule}\n"), "{provider}");
            assert_eq!(status.signal(), Some(libc::SIGABRT));
        }
    }
}
