//! Files that a library would leave behind if the rank ended abruptly.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::model::segments::is_segment;

static FILES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Has `file` removed when the rank ends itself.
pub fn register(file: PathBuf) {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).push(file);
}

/// The files that this process has open or mapped.
pub fn files_in_use() -> Vec<PathBuf> {
    // In this order, since a file is closed only after it is mapped.
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let mut files = Vec::from_iter(open.flat_map(|entry| entry.path().read_link()));
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    files.extend(maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())));
    files
}

/// So that a library that is starting there makes no file after the others have been removed.
/// The process must end next.
#[allow(unsafe_code)]
pub fn stop_the_main_thread() {
    static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: libc::c_int) {
        HAS_STOPPED.store(true, SeqCst);
        loop {
            nix::unistd::pause();
        }
    }
    let main = nix::unistd::getpid();
    if nix::unistd::gettid() == main {
        return;
    }
    // SAFETY: the handler makes only system calls. The alarm ends the process if the stopped
    // thread holds a lock that this one needs.
    unsafe {
        libc::alarm(2);
        libc::signal(libc::SIGUSR2, stop as *const () as libc::sighandler_t);
        libc::syscall(libc::SYS_tgkill, main.as_raw(), main.as_raw(), libc::SIGUSR2);
    }
    for _ in (0..100).take_while(|_| !HAS_STOPPED.load(SeqCst)) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Also the segments of a library that is still starting, or whose launcher is gone.
pub fn remove_all() {
    let segments = files_in_use().into_iter().filter(|file| is_segment(file));
    for file in FILES.lock().unwrap_or_else(PoisonError::into_inner).drain(..).chain(segments) {
        // The library may have removed it already.
        let _ = std::fs::remove_file(file);
    }
}
