//! A member's own fabric and domain, on which its other objects are opened.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use anyhow::Result;

use super::info::Info;
use super::library::Library;
use super::object::{Object, call};
use super::sys::{self, fid_av, fid_cq, fid_domain, fid_ep, fid_fabric, fid_mr};
use crate::worker::arena::Arena;

/// Its owner drops what was opened on it first. Fields drop in the order written.
pub struct Domain {
    domain: Object<fid_domain>,
    _fabric: Object<fid_fabric>,
    info: Info,
    last_key: u64,
}

impl Domain {
    pub fn open(info: Info) -> Result<Domain> {
        let (library, offer) = (info.library, info.as_ptr());
        // SAFETY: `offer` came from `fi_getinfo`, and the domain drops before the fabric.
        unsafe {
            let fabric = Object::open(library, "fi_fabric", |out| {
                (library.fabric)((*offer).fabric_attr, out, null_mut())
            })?;
            let parent = fabric.as_ptr();
            let open = |out| call!(parent, ops => domain(parent, offer, out, null_mut()));
            let domain = Object::open(library, "fi_domain", open)?;
            Ok(Domain { domain, _fabric: fabric, info, last_key: 0 })
        }
    }

    pub fn library(&self) -> &'static Library {
        self.info.library
    }

    pub fn endpoint(&self) -> Result<Object<fid_ep>> {
        let (domain, offer) = (self.domain.as_ptr(), self.info.as_ptr());
        // SAFETY: the domain is open, and was opened from this offer.
        unsafe {
            let open = |out| call!(domain, ops => endpoint(domain, offer, out, null_mut()));
            Object::open(self.library(), "fi_endpoint", open)
        }
    }

    pub fn address_vector(&self, count: usize) -> Result<Object<fid_av>> {
        let domain = self.domain.as_ptr();
        // SAFETY: the domain is open, and `self` owns the offer.
        unsafe {
            let type_ = (*(*self.info.as_ptr()).domain_attr).av_type;
            let mut attr = sys::fi_av_attr { type_, count, ..Default::default() };
            let open = |out| call!(domain, ops => av_open(domain, &mut attr, out, null_mut()));
            Object::open(self.library(), "fi_av_open", open)
        }
    }

    /// A queue that is only polled.
    pub fn completion_queue(
        &self,
        size: usize,
        format: sys::fi_cq_format,
    ) -> Result<Object<fid_cq>> {
        let domain = self.domain.as_ptr();
        let mut attr =
            sys::fi_cq_attr { size, format, wait_obj: sys::FI_WAIT_NONE, ..Default::default() };
        // SAFETY: the domain is open.
        unsafe {
            let open = |out| call!(domain, ops => cq_open(domain, &mut attr, out, null_mut()));
            Object::open(self.library(), "fi_cq_open", open)
        }
    }

    /// # Safety
    /// The region is dropped before the arena.
    pub unsafe fn register(&mut self, arena: &mut Arena, access: u64) -> Result<Object<fid_mr>> {
        // Small and unique suits every provider. Under `FI_MR_PROV_KEY` the request is ignored.
        self.last_key += 1;
        let (domain, fid, key) = (self.domain.as_ptr(), self.domain.fid(), self.last_key);
        let (start, len) = (arena.bytes().as_mut_ptr().cast(), arena.size());
        // SAFETY: the domain is open, and the caller keeps the bytes mapped.
        unsafe {
            Object::open(
                self.library(),
                "fi_mr_reg",
                |out| call!(domain, mr => reg(fid, start, len, access, 0, key, 0, out, null_mut())),
            )
        }
    }
}
