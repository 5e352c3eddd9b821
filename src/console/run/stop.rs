//! Requests to end a run or one of its cases: signals, and keys in the console.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::watch;

#[derive(Default)]
pub struct Stop {
    requests: watch::Sender<u32>,
    /// The cases to skip, until the supervisor takes them.
    skips: watch::Sender<BTreeSet<usize>>,
    signal: AtomicI32,
    pub signalled: AtomicBool,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Stop {
    pub fn on_signals() -> std::io::Result<Arc<Stop>> {
        let stop = Arc::new(Stop::default());
        // Under nohup, a hang-up must not end the run.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
        let handle = stop.clone();
        std::thread::spawn(move || {
            for signal in &mut signals {
                handle.signal.store(signal, Ordering::SeqCst);
                handle.signalled.store(true, Ordering::SeqCst);
                // A hang-up often comes twice, and is not impatience.
                if signal != SIGHUP || !handle.is_requested() {
                    handle.request();
                }
                handle.listener.get().inspect(|listener| listener());
            }
        });
        Ok(stop)
    }

    /// For the one thread that sleeps until something happens.
    pub fn on_signal(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// The first request ends the ranks in good order. The second kills them.
    pub fn request(&self) {
        self.requests.send_modify(|requests| *requests += 1);
    }

    /// Forgets what keys asked of the run before. A signal stands.
    pub fn rearm(&self) {
        self.skips.send_replace(BTreeSet::new());
        self.requests.send_modify(|requests| {
            if !self.signalled.load(Ordering::SeqCst) {
                *requests = 0;
            }
        });
    }

    pub fn skip(&self, cases: impl IntoIterator<Item = usize>) {
        self.skips.send_modify(|skips| skips.extend(cases));
    }

    pub fn take_skips(&self) -> BTreeSet<usize> {
        self.skips.send_replace(BTreeSet::new())
    }

    pub async fn skip_requested(&self, case: Option<usize>) {
        let is_named = |skips: &BTreeSet<usize>| case.is_some_and(|case| skips.contains(&case));
        let _ = self.skips.subscribe().wait_for(is_named).await;
    }

    pub fn is_requested(&self) -> bool {
        *self.requests.borrow() > 0
    }

    pub async fn requested(&self, times: u32) {
        // The sender is this very struct, so it cannot be gone.
        let _ = self.requests.subscribe().wait_for(|requests| *requests >= times).await;
    }

    /// A key counts as Ctrl-C.
    pub fn signal(&self) -> i32 {
        Some(self.signal.load(Ordering::SeqCst)).filter(|signal| *signal != 0).unwrap_or(SIGINT)
    }
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
