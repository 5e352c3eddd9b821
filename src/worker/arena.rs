//! The one block of memory that a link sends from and receives into.

use std::ops::Range;

use anyhow::{Context, Result};
use memmap2::{MmapMut, MmapOptions};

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
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }
}

/// Page-aligned like OSU's buffers, and touched at once so that no timed loop takes a page fault.
pub struct Arena(MmapMut);

impl Arena {
    pub fn new(bytes: usize) -> Result<Arena> {
        let map = MmapOptions::new().len(bytes).populate().map_anon();
        Ok(Arena(map.with_context(|| format!("cannot allocate {}", memory_text(bytes as u64)))?))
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

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }

    /// The address of `span`, for a library call. Panics if the span leaves the arena.
    #[inline]
    pub fn address(&mut self, span: Span) -> *mut u8 {
        assert!(span.offset <= self.size() && span.len <= self.size() - span.offset);
        self.0.as_mut_ptr().wrapping_add(span.offset)
    }
}
