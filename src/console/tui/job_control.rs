//! Signals that stop and continue the console from outside.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use signal_hook::consts::{SIGCONT, SIGTSTP};

/// SIGTSTP is caught only while the console has the terminal. Otherwise it keeps its usual
/// action: SIGSTOP in its place would also stop a job that has no shell to continue it.
pub struct JobControl {
    usual: SigAction,
    caught: SigAction,
    must_stop: Arc<AtomicBool>,
    was_continued: Arc<AtomicBool>,
}

fn set_action(action: &SigAction) -> SigAction {
    // SAFETY: the action is the default, or one that this very call has returned.
    unsafe { sigaction(Signal::SIGTSTP, action) }.expect("SIGTSTP can be caught")
}

impl JobControl {
    /// Either signal writes to `bell`.
    pub fn new(bell: &UnixStream) -> io::Result<JobControl> {
        let usual =
            set_action(&SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty()));
        let (must_stop, was_continued) = (Arc::default(), Arc::default());
        for (signal, flag) in [(SIGTSTP, &must_stop), (SIGCONT, &was_continued)] {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(JobControl { caught: set_action(&usual), usual, must_stop, was_continued })
    }

    pub fn catch(&self) {
        self.was_continued.store(false, Ordering::SeqCst);
        set_action(&self.caught);
    }

    pub fn release(&self) {
        set_action(&self.usual);
    }

    pub fn must_stop(&self) -> bool {
        self.must_stop.swap(false, Ordering::SeqCst)
    }

    pub fn was_continued(&self) -> bool {
        self.was_continued.swap(false, Ordering::SeqCst)
    }
}
