//! What loading any fabric library at run time takes.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsString, c_char};
use std::{env, mem, ptr};

/// The file that `variable` names, or else the usual one.
pub fn library_file(variable: &str, usual: &str) -> OsString {
    env::var_os(variable).filter(|file| !file.is_empty()).unwrap_or_else(|| usual.into())
}

/// # Safety
/// `string` is null or ends with a NUL.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// UCX, and the PSM libraries that libfabric may link, take these signals as they load. Their
/// handlers hide the cause of death, outlive a hang-up, or write files into the working directory.
pub fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGSEGV, SIGTERM};
    let saved = [SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGSEGV, SIGTERM].map(|signal| {
        // SAFETY: zeros are a valid `sigaction`, and a null action changes nothing.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            (signal, action)
        }
    });
    let loaded = load();
    for (signal, action) in saved {
        // SAFETY: this is the action that the process had a moment ago.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    loaded
}
