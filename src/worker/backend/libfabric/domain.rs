//! A member's own fabric and domain, on which its other objects are opened.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;

use anyhow::Result;

use super::codes::FI_HMEM_DEVICE_ONLY;
use super::info::Info;
use super::library::Library;
use super::object::{Object, call};
use super::sys::{
    self, fid_av, fid_cntr, fid_cq, fid_domain, fid_ep, fid_eq, fid_fabric, fid_mr, fid_pep,
};
use crate::model::case::MemoryKind;
use crate::worker::arena::Arena;
use crate::worker::backend::capabilities::unsupported;
use crate::worker::memory::cuda::Block;

fn wait_object(blocks: bool) -> sys::fi_wait_obj {
    if blocks { sys::FI_WAIT_UNSPEC } else { sys::FI_WAIT_NONE }
}

/// Its owner drops what was opened on it first. Fields drop in the order written.
pub struct Domain {
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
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
            Ok(Domain { domain, fabric, info, last_key: 0 })
        }
    }

    pub fn library(&self) -> &'static Library {
        self.info.library
    }

    pub fn offer(&self) -> &Info {
        &self.info
    }

    /// `offer` is the domain's own, or that of a connection request.
    pub fn endpoint(&self, offer: &Info) -> Result<Object<fid_ep>> {
        let (domain, offer) = (self.domain.as_ptr(), offer.as_ptr());
        // SAFETY: the domain is open, and the offer is for its provider.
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

    pub fn passive_endpoint(&self) -> Result<Object<fid_pep>> {
        let (fabric, offer) = (self.fabric.as_ptr(), self.info.as_ptr());
        // SAFETY: the fabric is open, and was opened from this offer.
        unsafe {
            let open = |out| call!(fabric, ops => passive_ep(fabric, offer, out, null_mut()));
            Object::open(self.library(), "fi_passive_ep", open)
        }
    }

    pub fn event_queue(&self, size: usize) -> Result<Object<fid_eq>> {
        let fabric = self.fabric.as_ptr();
        let mut attr = sys::fi_eq_attr { size, wait_obj: wait_object(true), ..Default::default() };
        // SAFETY: the fabric is open.
        unsafe {
            let open = |out| call!(fabric, ops => eq_open(fabric, &mut attr, out, null_mut()));
            Object::open(self.library(), "fi_eq_open", open)
        }
    }

    pub fn completion_queue(
        &self,
        size: usize,
        format: sys::fi_cq_format,
        blocks: bool,
    ) -> Result<Object<fid_cq>> {
        let (domain, wait_obj) = (self.domain.as_ptr(), wait_object(blocks));
        let mut attr = sys::fi_cq_attr { size, format, wait_obj, ..Default::default() };
        // SAFETY: the domain is open.
        unsafe {
            let open = |out| call!(domain, ops => cq_open(domain, &mut attr, out, null_mut()));
            self.open_optional(
                "fi_cq_open",
                "completion queue for this `cq_format` and `wait`",
                open,
            )
        }
    }

    pub fn counter(&self, blocks: bool) -> Result<Object<fid_cntr>> {
        let domain = self.domain.as_ptr();
        let mut attr = sys::fi_cntr_attr { wait_obj: wait_object(blocks), ..Default::default() };
        // SAFETY: the domain is open.
        unsafe {
            let open = |out| call!(domain, ops => cntr_open(domain, &mut attr, out, null_mut()));
            self.open_optional("fi_cntr_open", "such counters", open)
        }
    }

    /// For what `fi_getinfo` cannot be asked about: a provider that lacks it says so only here.
    ///
    /// # Safety
    /// As for [`Object::open`].
    unsafe fn open_optional<T>(
        &self,
        call: &str,
        what: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Object<T>> {
        let mut code = 0;
        // SAFETY: the caller's promise.
        let object = unsafe {
            Object::open(self.library(), call, |out| {
                code = open(out);
                code
            })
        };
        match -code {
            libc::ENOSYS | libc::EOPNOTSUPP => unsupported(format!("it has no {what}")),
            _ => object,
        }
    }

    pub fn query_collective(
        &self,
        which: sys::fi_collective_op,
        datatype: sys::fi_datatype,
        op: sys::fi_op,
    ) -> Option<sys::fi_collective_attr> {
        let domain = self.domain.as_ptr();
        let mut attr = sys::fi_collective_attr { op, datatype, ..Default::default() };
        // SAFETY: the domain is open, and its provider has granted `FI_COLLECTIVE`.
        let code = unsafe { call!(domain, ops => query_collective(domain, which, &mut attr, 0)) };
        (code == 0).then_some(attr)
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

    /// # Safety
    /// The region is dropped before the block.
    pub unsafe fn register_on_gpu(&mut self, block: &Block, access: u64) -> Result<Object<fid_mr>> {
        /// Later libraries have more fields, and some providers read them at any API version.
        #[repr(C)]
        struct Padded(sys::fi_mr_attr, [u64; 8]);

        self.last_key += 1;
        // Providers take a `cudaMemcpy` that has returned for one that is over.
        block.make_copies_synchronous()?;
        let bytes = sys::iovec { iov_base: block.as_ptr().cast(), iov_len: block.size() };
        let mut attr = Padded(sys::fi_mr_attr::default(), [0; 8]);
        (attr.0.mr_iov, attr.0.iov_count, attr.0.access) = (&bytes, 1, access);
        (attr.0.requested_key, attr.0.iface) = (self.last_key, sys::FI_HMEM_CUDA);
        attr.0.device.cuda = block.ordinal() as c_int;
        // Without this flag, `shm` does not use CUDA IPC.
        let flags = if block.kind() == MemoryKind::Cuda { FI_HMEM_DEVICE_ONLY } else { 0 };
        let (domain, fid, attr) =
            (self.domain.as_ptr(), self.domain.fid(), (&raw const attr).cast());
        // SAFETY: the domain is open, and the caller keeps the block allocated.
        unsafe {
            let register = |out| call!(domain, mr => regattr(fid, attr, flags, out));
            Object::open(self.library(), "fi_mr_regattr", register)
        }
    }
}
