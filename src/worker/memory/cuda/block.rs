//! Memory on the GPU, and host memory that is pinned for it.

use std::ffi::c_uint;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
use cudarc::driver::sys::{self, CUmemAttach_flags, CUresult};

use super::{Address, Device, call, check};
use crate::model::case::MemoryKind;
use crate::model::units::memory_text;
use crate::worker::backend::Unavailable;

/// The driver packs smaller allocations into one such page, which CUDA IPC then shares whole.
const GPU_PAGE: usize = 2 << 20;

/// Never from the stream-ordered pool, which the libraries' CUDA IPC cannot share.
pub struct Block {
    device: Arc<Device>,
    kind: MemoryKind,
    pub(super) start: u64,
    size: usize,
}

impl Block {
    pub(super) fn new(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Block> {
        let (mut start, size) = (0, bytes.max(1).next_multiple_of(GPU_PAGE));
        let name = &device.info.name;
        let allocated = if kind == MemoryKind::CudaManaged {
            // Otherwise the host faults on managed memory whenever any kernel runs.
            ensure!(
                device.attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
                Unavailable(format!("{name} cannot share managed memory with the host on demand"))
            );
            let everywhere = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as c_uint;
            // SAFETY: the caller's `Gpu` has made the context current.
            unsafe { call!(cuMemAllocManaged(&mut start, size, everywhere)) }
        } else {
            // SAFETY: as above.
            unsafe { call!(cuMemAlloc_v2(&mut start, size)) }
        };
        allocated
            .with_context(|| format!("cannot allocate {} on {name}", memory_text(size as u64)))?;
        Ok(Block { device: device.clone(), kind, start, size })
    }

    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// For a library. The host cannot read it.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start as usize)
    }

    pub fn ordinal(&self) -> u32 {
        self.device.info.ordinal
    }

    /// From now on, a library's `cudaMemcpy` to or from it is over when the call returns.
    pub fn make_copies_synchronous(&self) -> Result<()> {
        let on: c_uint = 1;
        let (value, which) = ((&raw const on).cast(), CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
        // SAFETY: the attribute is a flag of that type, and the block is allocated.
        unsafe { call!(cuPointerSetAttribute(value, which, self.start)) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.device.bind().is_ok() {
            // SAFETY: whoever gave its address to a library holds the block while that may use it.
            unsafe { sys::cuMemFree_v2(self.start) };
        }
    }
}

/// The driver says "already registered" of any overlap, so only the memory's past tells whether all
/// of it is.
#[derive(Clone, Copy, PartialEq)]
pub enum HostMemory {
    Unused,
    /// The library has just mapped it, and has locked all of it or none.
    Window,
}

/// Part of some host memory, locked so that the GPU copies it by DMA.
pub struct Pinned {
    /// The context must outlive the lock.
    _device: Arc<Device>,
    host: *mut u8,
    part: Range<usize>,
    /// A CUDA-aware library may have locked a window already.
    is_own: bool,
}

impl Pinned {
    /// # Safety
    /// `host` stays mapped while this exists.
    pub(super) unsafe fn new(
        device: &Arc<Device>,
        host: &mut [u8],
        part: Range<usize>,
        what: HostMemory,
    ) -> Result<Pinned> {
        let (len, start) = (part.len(), host[part.clone()].as_mut_ptr());
        // SAFETY: the caller's promise.
        let code = unsafe { sys::cuMemHostRegister_v2(start.cast(), len, 0) };
        let is_own = what == HostMemory::Unused
            || code != CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
        if is_own {
            check("cuMemHostRegister", code)
                .with_context(|| format!("cannot pin {}", memory_text(len as u64)))?;
        }
        Ok(Pinned { _device: device.clone(), host: host.as_mut_ptr(), part, is_own })
    }

    /// `range` counts from the start of the host memory, and lies in the pinned part.
    pub fn address_of(&self, range: Range<usize>) -> Address<'_> {
        assert!(self.part.start <= range.start && range.end <= self.part.end);
        // SAFETY: those bytes are mapped while `self` exists.
        unsafe { Address::new(self.host.wrapping_add(range.start), range.len()) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.is_own {
            // SAFETY: `new` locked the memory at this address, and it is still mapped.
            unsafe { sys::cuMemHostUnregister(self.host.wrapping_add(self.part.start).cast()) };
        }
    }
}
