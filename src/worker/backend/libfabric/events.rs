//! The event queue, which reports connections and the joining of a collective group.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use anyhow::Result;

use super::completions::{ERROR_QUEUED, TRY_AGAIN};
use super::domain::Domain;
use super::info::Info;
use super::library::Library;
use super::object::{Object, call};
use super::sys::{self, fi_info, fid, fid_eq};
use crate::model::Member;

/// `fi_eq_cm_entry` with room for its data, which some providers pad.
#[repr(C)]
struct Entry {
    fid: *mut fid,
    info: *mut fi_info,
    member: Member,
    padding: [u8; 252],
}

pub enum Event {
    /// The member that the caller says it is, and the terms on which to accept it.
    Request(Member, Info),
    Connected,
    Joined,
}

pub struct EventQueue {
    library: &'static Library,
    pub object: Object<fid_eq>,
}

impl EventQueue {
    pub fn open(domain: &Domain, size: usize) -> Result<EventQueue> {
        Ok(EventQueue { library: domain.library(), object: domain.event_queue(size)? })
    }

    pub fn read(&self, offer: &Info) -> Result<Option<Event>> {
        let (queue, mut kind, null) = (self.object.as_ptr(), 0, std::ptr::null_mut());
        let mut entry = Entry { fid: null, info: null.cast(), member: !0, padding: [0; _] };
        let (start, room) = ((&raw mut entry).cast(), size_of::<Entry>());
        // SAFETY: the queue is open, and `entry` has `room` bytes.
        match unsafe { call!(queue, ops => read(queue, &mut kind, start, room, 0)) } {
            TRY_AGAIN => Ok(None),
            ERROR_QUEUED => {
                let mut error = sys::fi_eq_err_entry::default();
                // SAFETY: the queue is open.
                unsafe { call!(queue, ops => readerr(queue, &mut error, 0)) };
                Err(self.library.error("connecting or joining failed", error.err as isize))
            }
            code @ ..0 => Err(self.library.error("fi_eq_read", code)),
            _ => Ok(match kind {
                sys::FI_CONNREQ => NonNull::new(entry.info)
                    // SAFETY: a request's `fi_info` is the reader's to free.
                    .map(|raw| Event::Request(entry.member, unsafe { offer.sibling(raw) })),
                sys::FI_CONNECTED => Some(Event::Connected),
                sys::FI_JOIN_COMPLETE => Some(Event::Joined),
                _ => None,
            }),
        }
    }
}
