//! Tells the console of a crash from inside the dying rank. No launcher says reliably which rank
//! died of which signal, and none knows the point.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction, signal};

use crate::model::protocol::Up;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const SIGNALS: [Signal; 5] =
    [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGABRT];
const NO_POINT: usize = usize::MAX;
/// Longer than the console takes to hear all the ranks.
const LONGEST_STAY: Duration = Duration::from_secs(5);

static LINK: OnceLock<TcpStream> = OnceLock::new();
static POINT: AtomicUsize = AtomicUsize::new(NO_POINT);
static REPORTED: AtomicBool = AtomicBool::new(false);
static DISMISSED: AtomicBool = AtomicBool::new(false);
/// The libraries' own handlers, which print a backtrace or remove their files.
static DISPLACED: Mutex<[Option<SigHandler>; 5]> = Mutex::new([None; 5]);

pub fn report_to(link: TcpStream) {
    LINK.get_or_init(|| link);
}

pub fn now_in(point: Option<usize>) {
    POINT.store(point.unwrap_or(NO_POINT), SeqCst);
}

/// Puts this module's handler in front of any other.
pub fn catch() {
    let flags = SaFlags::SA_SIGINFO | SaFlags::SA_ONSTACK;
    let action = SigAction::new(SigHandler::SigAction(on_crash), flags, SigSet::empty());
    let mut displaced = DISPLACED.lock().expect("a panic never returns");
    for (signal, displaced) in SIGNALS.into_iter().zip(displaced.iter_mut()) {
        // SAFETY: `on_crash` does not allocate, waits for no lock, and only sleeps and writes to a socket.
        let before = unsafe { sigaction(signal, &action) }.map(|before| before.handler());
        let is_own = matches!(before, Ok(SigHandler::SigAction(f)) if std::ptr::fn_addr_eq(f, on_crash as Handler));
        if !is_own {
            *displaced = before.ok();
        }
    }
}

extern "C" fn on_crash(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if !REPORTED.swap(true, SeqCst) {
        report(number);
    }
    if number == libc::SIGABRT {
        await_dismissal();
    }
    let Some(place) = SIGNALS.iter().position(|signal| *signal as c_int == number) else { return };
    // Taken, since the library's handler may pass the signal back.
    match DISPLACED.try_lock().ok().and_then(|mut displaced| displaced[place].take()) {
        Some(SigHandler::SigAction(handler)) => handler(number, info, context),
        Some(SigHandler::Handler(handler)) => handler(number),
        _ => {}
    }
    // SAFETY: the default action is always valid.
    let _ = unsafe { signal(SIGNALS[place], SigHandler::SigDfl) };
    let _ = raise(SIGNALS[place]);
}

/// A launcher ends all the ranks when one dies. While this one stays, the console can tell whether
/// another went first and caused the abort.
fn await_dismissal() {
    let start = Instant::now();
    while !DISMISSED.load(SeqCst) && start.elapsed() < LONGEST_STAY {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn dismiss() {
    DISMISSED.store(true, SeqCst);
}

fn report(signal: c_int) {
    let point = Some(POINT.load(SeqCst)).filter(|point| *point != NO_POINT);
    let mut line = std::io::Cursor::new([0; 96]);
    // Another thread may be halfway through a line.
    let written = line.write_all(b"\n").is_ok()
        && serde_json::to_writer(&mut line, &Up::Crashed { signal, point }).is_ok()
        && line.write_all(b"\n").is_ok();
    if let Some(mut link) = LINK.get().filter(|_| written) {
        // With the console gone there is nobody to tell.
        let _ = link.write_all(&line.get_ref()[..line.position() as usize]);
    }
}
