//! The memory that a link sends from and receives into: a block on the host, and maybe one on a GPU.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};

use super::memory::cuda::Block;
use crate::model::units::memory_text;

/// Keeping this much saves most jobs from touching new pages.
const SPARE_BYTES: usize = 32 << 20;

/// Whether `size` is enough for `bytes`, and not so much more that the rest is needed elsewhere.
pub fn suits(size: usize, bytes: usize) -> bool {
    (bytes..=bytes + SPARE_BYTES).contains(&size)
}

/// A place in an [`Arena`]. Workloads hold spans, never references, while the fabric is at work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub offset: usize,
    pub len: usize,
}

impl Span {
    /// The offset at which an arena's GPU block starts.
    pub const ON_GPU: usize = 1 << 62;

    #[inline]
    pub fn is_on_gpu(self) -> bool {
        self.offset >= Span::ON_GPU
    }

    /// Counted from the start of the block that it lies in.
    #[inline]
    pub fn within_block(self) -> Range<usize> {
        Span { offset: self.offset % Span::ON_GPU, ..self }.range()
    }

    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }
}

/// Page-aligned like OSU's buffers, and touched at once so that no timed loop takes a page fault.
pub struct Arena {
    /// Raw, so that taking an address makes no reference to bytes that the fabric is writing.
    host: MmapRaw,
    on_gpu: Option<Arc<Block>>,
}

impl Arena {
    pub fn new(bytes: usize) -> Result<Arena> {
        let map = MmapOptions::new().len(bytes).populate().map_anon();
        let host = map.with_context(|| format!("cannot allocate {}", memory_text(bytes as u64)))?;
        Ok(Arena { host: host.into(), on_gpu: None })
    }

    /// An arena with `len` bytes in the block, or without one on the host, and their span.
    pub fn holding(on_gpu: Option<Arc<Block>>, len: usize) -> Result<(Arena, Span)> {
        let (offset, on_host) = if on_gpu.is_some() { (Span::ON_GPU, 1) } else { (0, len) };
        Ok((Arena { on_gpu, ..Arena::new(on_host)? }, Span { offset, len }))
    }

    /// Makes the arena suit `bytes`. Its contents are lost if it did not.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if !suits(self.size(), bytes) {
            // Freed first, so that the old and the new size need not fit together.
            *self = Arena::new(1)?;
            *self = Arena::new(bytes)?;
        }
        Ok(())
    }

    /// New memory at another address: a library may be slow to forget a range that was unmapped.
    pub fn renew(&mut self, bytes: usize) -> Result<()> {
        *self = Arena::new(bytes)?;
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.host.len()
    }

    #[allow(unsafe_code)]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the map is private and zeroed, and links ask for it only while nothing is posted.
        unsafe { std::slice::from_raw_parts_mut(self.host.as_mut_ptr(), self.host.len()) }
    }

    pub fn attach(&mut self, block: Option<Arc<Block>>) {
        self.on_gpu = block;
    }

    /// The address of `span`, for a library call. Panics if the span leaves the arena.
    #[inline]
    pub fn address(&mut self, span: Span) -> *mut u8 {
        match span.offset <= self.size() && span.len <= self.size() - span.offset {
            true => self.host.as_mut_ptr().wrapping_add(span.offset),
            false => self.gpu_address(span),
        }
    }

    // It takes the place of a failed bounds check, and so costs host memory nothing.
    #[cold]
    fn gpu_address(&self, span: Span) -> *mut u8 {
        let range = span.within_block();
        let block =
            self.on_gpu.as_ref().filter(|block| span.is_on_gpu() && range.end <= block.size());
        block.expect("a span lies in the arena").as_ptr().wrapping_add(range.start)
    }
}
