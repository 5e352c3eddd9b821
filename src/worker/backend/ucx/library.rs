//! Loads UCX, once, and puts its answers into words.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::OnceLock;
use std::{io, ptr};

use anyhow::{Result, anyhow, ensure};

use super::sys::{UCS_OK, Ucp, ucs_status_t};
use crate::model::protocol::UCX_VARIABLE;
use crate::worker::backend::Unavailable;
use crate::worker::backend::loading::{keeping_signal_handlers, library_file, text};

const DEFAULT_FILE: &str = "libucp.so.0";

pub struct Library(Ucp);

impl Deref for Library {
    type Target = Ucp;

    fn deref(&self) -> &Ucp {
        &self.0
    }
}

impl Library {
    /// The library is never unloaded: it has patched the process's `munmap`.
    pub fn get() -> Result<&'static Library> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || {
            // SAFETY: the file is the user's UCX, whose functions keep their types within ABI 0.
            let ucp = unsafe { Ucp::new(library_file(UCX_VARIABLE, DEFAULT_FILE)) };
            ucp.map(Library).map_err(|error| anyhow!(error).root_cause().to_string())
        };
        LOADED.get_or_init(|| keeping_signal_handlers(load)).as_ref().map_err(|cause| {
            let advice = format!("install UCX, or set {UCX_VARIABLE} to its {DEFAULT_FILE}");
            Unavailable(format!("cannot load UCX: {cause}; {advice}")).into()
        })
    }

    /// `UCX 1.13.1`
    pub fn name(&self) -> String {
        // SAFETY: it returns a constant string.
        format!("UCX {}", unsafe { text(self.ucp_get_version_string()) })
    }

    pub fn check(&self, call: &str, status: ucs_status_t) -> Result<()> {
        if status == UCS_OK { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    pub fn error(&self, call: &str, status: ucs_status_t) -> anyhow::Error {
        // SAFETY: it takes any number and returns a string.
        let words = unsafe { text(self.ucs_status_string(status)) };
        anyhow!("{call}: {words} (UCX status {status})")
    }
}

/// What `print` writes to the stream that it is lent. UCX tells some things in no other way.
pub fn printed(print: impl FnOnce(*mut libc::FILE)) -> Result<String> {
    let (mut buffer, mut len) = (ptr::null_mut(), 0);
    // SAFETY: `buffer` and `len` outlive the stream. Closing it leaves a string that is ours to free.
    unsafe {
        let stream = libc::open_memstream(&raw mut buffer, &raw mut len);
        ensure!(!stream.is_null(), io::Error::last_os_error());
        print(stream);
        libc::fclose(stream);
        let all = text(buffer);
        libc::free(buffer.cast());
        Ok(all)
    }
}
