//! The completion queue. Reading it is also what drives a provider with manual progress.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::mem::MaybeUninit;

use anyhow::{Result, anyhow};

use super::domain::Domain;
use super::library::{Library, text};
use super::object::{Object, call};
use super::sys::{self, fi_cq_tagged_entry, fid_cq};

pub const TRY_AGAIN: isize = -(sys::FI_EAGAIN as isize);
const ERROR_QUEUED: isize = -(sys::FI_EAVAIL as isize);

/// The usual window, in one read.
const BATCH: usize = 64;

pub struct CompletionQueue {
    library: &'static Library,
    pub object: Object<fid_cq>,
    entries: [MaybeUninit<fi_cq_tagged_entry>; BATCH],
}

impl CompletionQueue {
    pub fn open(domain: &Domain, size: usize) -> Result<CompletionQueue> {
        let object = domain.completion_queue(size, sys::FI_CQ_FORMAT_TAGGED)?;
        let entries = [MaybeUninit::zeroed(); BATCH];
        Ok(CompletionQueue { library: domain.library(), object, entries })
    }

    #[inline]
    pub fn read(&mut self) -> Result<&[fi_cq_tagged_entry]> {
        let (queue, entries) = (self.object.as_ptr(), self.entries.as_mut_ptr());
        // SAFETY: the queue is open, and `entries` has room for a batch in its format.
        match unsafe { call!(queue, ops => read(queue, entries.cast(), BATCH)) } {
            TRY_AGAIN => Ok(&[]),
            code @ ..0 => Err(self.failure(code)),
            // SAFETY: the provider has written this many, at most a batch.
            count => Ok(unsafe { std::slice::from_raw_parts(entries.cast(), count as usize) }),
        }
    }

    #[cold]
    fn failure(&self, code: isize) -> anyhow::Error {
        if code != ERROR_QUEUED {
            return self.library.error("fi_cq_read", code);
        }
        let queue = self.object.as_ptr();
        let mut entry = sys::fi_cq_err_entry::default();
        // SAFETY: the queue is open. With `err_data_size` 0, the provider lends its own details.
        let code = unsafe { call!(queue, ops => readerr(queue, &mut entry, 0)) };
        if code < 0 {
            return self.library.error("fi_cq_readerr", code);
        }
        let mut buffer = [0 as c_char; 256];
        let (start, room) = (buffer.as_mut_ptr(), buffer.len() - 1);
        // SAFETY: the details last until the next read, and the buffer keeps its final NUL.
        let details = unsafe {
            text(
                call!(queue, ops => strerror(queue, entry.prov_errno, entry.err_data, start, room)),
            )
        };
        let operation = match entry.flags {
            flags if flags & u64::from(sys::FI_RECV) != 0 => "a receive failed",
            flags if flags & u64::from(sys::FI_SEND) != 0 => "a send failed",
            _ => "an operation failed",
        };
        let error = self.library.error(operation, entry.err as isize);
        match entry.prov_errno {
            0 => error,
            number => anyhow!("{error}; the provider says: {details} ({number})"),
        }
    }
}
