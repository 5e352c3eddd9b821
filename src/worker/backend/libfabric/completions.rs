//! The completion queue. Reading it is also what drives a provider with manual progress.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use anyhow::{Result, anyhow};

use super::codes;
use super::domain::Domain;
use super::library::Library;
use super::object::{Object, call};
use super::sys::{self, fi_cq_tagged_entry, fid_cq};
use crate::model::fabric_options::CqFormat;
use crate::worker::backend::loading::text;

pub const TRY_AGAIN: isize = -(sys::FI_EAGAIN as isize);
pub const ERROR_QUEUED: isize = -(sys::FI_EAVAIL as isize);
const TIMED_OUT: isize = -(libc::ETIMEDOUT as isize);
const INTERRUPTED: isize = -(libc::EINTR as isize);

/// The usual window, in one read.
const BATCH: usize = 64;

pub struct CompletionQueue {
    library: &'static Library,
    pub object: Object<fid_cq>,
    pub format: CqFormat,
    entries: [fi_cq_tagged_entry; BATCH],
}

impl CompletionQueue {
    pub fn open(
        domain: &Domain,
        size: usize,
        format: CqFormat,
        blocks: bool,
    ) -> Result<CompletionQueue> {
        let object = domain.completion_queue(size, codes::format(format).0, blocks)?;
        let entries = [fi_cq_tagged_entry::default(); BATCH];
        Ok(CompletionQueue { library: domain.library(), object, format, entries })
    }

    /// Only a queue that blocks takes a timeout other than 0.
    #[inline]
    pub fn read(&mut self, timeout_ms: c_int) -> Result<&[fi_cq_tagged_entry]> {
        let (queue, entries) = (self.object.as_ptr(), self.entries.as_mut_ptr().cast());
        // SAFETY: the queue is open, and `entries` has room for a batch in the widest format.
        let code = unsafe {
            match timeout_ms {
                0 => call!(queue, ops => read(queue, entries, BATCH)),
                _ => {
                    call!(queue, ops => sread(queue, entries, BATCH, std::ptr::null(), timeout_ms))
                }
            }
        };
        match code {
            TRY_AGAIN => Ok(&[]),
            TIMED_OUT | INTERRUPTED if timeout_ms > 0 => Ok(&[]),
            ..0 => Err(self.failure(code)),
            count => {
                if self.format != CqFormat::Tagged {
                    self.widen(count as usize);
                }
                Ok(&self.entries[..count as usize])
            }
        }
    }

    /// Spreads narrower entries out, the last first. A missing `len` becomes `usize::MAX`.
    fn widen(&mut self, count: usize) {
        let width = codes::format(self.format).1;
        for nth in (0..count.min(BATCH)).rev() {
            let mut entry = fi_cq_tagged_entry { len: usize::MAX, ..Default::default() };
            // SAFETY: the narrow entry lies within `entries`, and is the start of a wide one.
            unsafe {
                let narrow = self.entries.as_ptr().cast::<u8>().add(nth * width);
                narrow.copy_to_nonoverlapping((&raw mut entry).cast(), width);
            }
            self.entries[nth] = entry;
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
