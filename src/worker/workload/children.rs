//! Idle forked children beside a rank, as in `osu_latency_mp`. They share its pages copy-on-write,
//! which some fabrics handle badly.
#![allow(unsafe_code)]

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, pause};

pub struct Children(Vec<Pid>);

impl Children {
    pub fn fork(count: u32) -> Result<Children> {
        let (mut children, parent) = (Children(Vec::new()), getpid());
        for _ in 0..count {
            // SAFETY: the child makes only system calls, as it must in a process with threads.
            match unsafe { fork() }.context("cannot fork a child")? {
                ForkResult::Parent { child } => children.0.push(child),
                ForkResult::Child => {
                    // It holds the rank's control link open, so it must not outlive the rank.
                    while nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).is_ok()
                        && getppid() == parent
                    {
                        pause();
                    }
                    // SAFETY: `_exit` may be called at any time.
                    unsafe { libc::_exit(0) }
                }
            }
        }
        Ok(children)
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        for child in &self.0 {
            // It fails only if the child is gone already.
            let _ =
                kill(*child, Signal::SIGKILL).and_then(|()| nix::sys::wait::waitpid(*child, None));
        }
    }
}
