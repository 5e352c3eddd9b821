//! One thread's use of the GPU: a stream, and the first error on it.

use std::cell::{Cell, RefCell};
use std::ffi::{c_uint, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::sys::{self, CUstream};

use super::kernels::{GpuBytes, Kernel, TABLE_BYTES};
use super::{Block, Device, HostMemory, Pinned, call};
use crate::model::case::MemoryKind;
use crate::worker::arena::Span;
use crate::worker::memory::Bytes;

const THREADS_PER_BLOCK: u64 = 256;
/// Several times what a multiprocessor holds at once, so that a last, partial wave costs little.
const BLOCKS_PER_PROCESSOR: u64 = 32;
const LAUNCHES_TIMED: usize = 101;

/// Bytes on the host or on the GPU. The driver tells which by the address.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub(super) start: u64,
    pub(super) len: usize,
    memory: PhantomData<&'a ()>,
}

impl Address<'_> {
    /// # Safety
    /// The bytes stay allocated, and Rust keeps out of them, until a copy that uses them is over.
    pub(super) unsafe fn new(start: *const u8, len: usize) -> Self {
        Address { start: start.expose_provenance() as u64, len, memory: PhantomData }
    }
}

/// Where the check kernel leaves its verdict. It is host memory that the GPU can write.
#[repr(C)]
#[derive(Default)]
pub(super) struct Verdict {
    pub is_wrong: u64,
    pub signature: u64,
}

/// Work is queued, and is over after `wait`. The first error is kept for `wait` or `status`, so
/// that the checks need not tell a GPU from the host.
pub struct Gpu {
    pub(super) device: Arc<Device>,
    /// A blocking stream, so that its work follows a library's copies on the default stream.
    pub(super) stream: CUstream,
    processors: u64,
    pub(super) table: Block,
    pub(super) verdict: *mut Verdict,
    pub(super) checks: Cell<u64>,
    is_busy: Cell<bool>,
    error: RefCell<Option<Error>>,
}

impl Gpu {
    /// Makes `device` the calling thread's.
    pub fn new(device: &Arc<Device>) -> Result<Gpu> {
        device.bind()?;
        let mut gpu = Gpu {
            device: device.clone(),
            stream: null_mut(),
            processors: device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            table: Block::new(device, MemoryKind::Cuda, TABLE_BYTES)?,
            verdict: null_mut(),
            checks: Cell::new(0),
            is_busy: Cell::new(false),
            error: RefCell::new(None),
        };
        // SAFETY: the context is current. With unified addressing, which every 64-bit platform has,
        // mapped memory has the same address on the GPU.
        unsafe {
            let (verdict, size) = ((&raw mut gpu.verdict).cast(), size_of::<Verdict>());
            call!(cuMemHostAlloc(verdict, size, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            call!(cuStreamCreate(&mut gpu.stream, 0))?;
        }
        Ok(gpu)
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Zeroed, so that no timed loop is the first to use a managed page.
    pub fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Arc<Block>> {
        let block = Block::new(&self.device, kind, bytes)?;
        self.bytes_of(&block).zero();
        self.status().map(|()| Arc::new(block))
    }

    /// # Safety
    /// `host` stays mapped while the result exists.
    pub unsafe fn pin(
        &self,
        host: &mut [u8],
        part: Range<usize>,
        what: HostMemory,
    ) -> Result<Pinned> {
        // SAFETY: the caller's promise.
        unsafe { Pinned::new(&self.device, host, part, what) }
    }

    pub fn bytes_of<'a>(&'a self, block: &'a Block) -> GpuBytes<'a> {
        // SAFETY: the block is borrowed, and Rust has no reference into it.
        GpuBytes::new(self, unsafe { Address::new(block.as_ptr(), block.size()) }, block.kind())
    }

    pub(super) fn keep(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.error.borrow_mut().get_or_insert(error);
        }
    }

    pub(super) fn queue(&self, outcome: Result<()>) {
        self.is_busy.set(true);
        self.keep(outcome);
    }

    /// Waits, and leaves any error for `status`.
    pub fn finish(&self) {
        if self.is_busy.replace(false) {
            // SAFETY: the stream is open.
            self.keep(unsafe { call!(cuStreamSynchronize(self.stream)) });
        }
    }

    /// The first error since it was last asked.
    pub fn status(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn wait(&self) -> Result<()> {
        self.finish();
        self.status()
    }

    pub(super) fn queue_copy(&self, to: Address, from: Address) {
        assert_eq!(to.len, from.len);
        if to.len > 0 {
            // SAFETY: each address vouches for its bytes.
            self.queue(unsafe { call!(cuMemcpyAsync(to.start, from.start, to.len, self.stream)) });
        }
    }

    /// Queues a copy for each span, and waits for them all.
    pub fn copy(
        &self,
        to: &mut Bytes,
        from: &mut Bytes,
        spans: impl Iterator<Item = Span>,
    ) -> Result<()> {
        let address = |bytes: Bytes<'_>| match bytes {
            // SAFETY: both ends stay borrowed until the copies are over.
            Bytes::Host(bytes) => unsafe { Address::new(bytes.as_mut_ptr(), bytes.len()) },
            Bytes::Gpu { bytes, .. } => {
                let Address { start, len, .. } = bytes.address();
                Address { start, len, memory: PhantomData }
            }
        };
        for span in spans {
            self.queue_copy(address(to.part(span)), address(from.part(span)));
        }
        self.wait()
    }

    /// Starts a thread for each of `items`, up to enough to keep the GPU full.
    ///
    /// # Safety
    /// `arguments` are the kernel's, and the memory that they name is there until it has run.
    pub(super) unsafe fn launch<const N: usize>(
        &self,
        kernel: Kernel,
        items: usize,
        mut arguments: [u64; N],
    ) {
        let most = self.processors * BLOCKS_PER_PROCESSOR;
        let blocks = (items as u64).div_ceil(THREADS_PER_BLOCK).clamp(1, most) as c_uint;
        let (function, threads) = (self.device.function(kernel), THREADS_PER_BLOCK as c_uint);
        let mut pointers = arguments.each_mut().map(|it| std::ptr::from_mut(it).cast::<c_void>());
        let (stream, arguments) = (self.stream, pointers.as_mut_ptr());
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        self.queue(unsafe {
            call!(cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut()
            ))
        });
    }

    /// Keeps one block on each multiprocessor busy, which leaves room for a library's kernels.
    pub fn queue_spin(&self, steps: u64) {
        let threads = (self.processors * THREADS_PER_BLOCK) as usize;
        // SAFETY: the table is there, and the kernel never stores.
        unsafe { self.launch(Kernel::Spin, threads, [steps, self.table.start]) }
    }

    /// The median time to launch a kernel that does nothing, and to wait for it.
    pub fn launch_cost(&self) -> Result<Duration> {
        let mut times = [(); LAUNCHES_TIMED].map(|()| {
            let start = Instant::now();
            // SAFETY: as above.
            unsafe { self.launch(Kernel::Spin, 1, [0, self.table.start]) };
            self.finish();
            start.elapsed()
        });
        times.sort();
        self.status().map(|()| times[LAUNCHES_TIMED / 2])
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.finish();
        // SAFETY: `new` made both, and nothing is queued.
        unsafe {
            if !self.stream.is_null() {
                sys::cuStreamDestroy_v2(self.stream);
            }
            if !self.verdict.is_null() {
                sys::cuMemFreeHost(self.verdict.cast());
            }
        }
    }
}
