//! The shared memory that MPI or UCX leaves when its launcher is killed, or a rank while it starts.

use std::fs::{DirEntry, File, read_dir, remove_file};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use crate::model::segments::{FOLDER, is_segment};

/// Linux's own, which the libc crate lacks for glibc.
const F_SETSIG: libc::c_int = 10;

/// Removes this user's segments that were made `since` then, and that no process has open or mapped.
pub fn remove_abandoned(since: SystemTime) {
    let is_new_and_ours = |entry: &DirEntry| {
        is_segment(&entry.path())
            && entry.metadata().is_ok_and(|facts| {
                facts.is_file()
                    && facts.uid() == nix::unistd::geteuid().as_raw()
                    && facts.modified().is_ok_and(|time| time >= since)
            })
    };
    for segment in read_dir(FOLDER).into_iter().flatten().flatten().filter(is_new_and_ours) {
        if File::open(segment.path()).is_ok_and(is_unused) {
            // Another run may have removed it just now.
            let _ = remove_file(segment.path());
        }
    }
}

/// The kernel grants a write lease only then, and unlike `/proc` it sees into other containers.
#[allow(unsafe_code)]
fn is_unused(file: File) -> bool {
    // SAFETY: the file is open, and both commands take an integer. A broken lease would send
    // SIGIO, which kills; SIGURG is ignored.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    }
}
