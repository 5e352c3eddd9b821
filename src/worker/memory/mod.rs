//! Where a job's buffers live, and what is done to them around a transfer. See docs/gpu.md.
//!
//! The link's host memory is always there. Pinning locks it in place, staging mirrors it on the GPU
//! at the same offsets, and a direct transfer attaches a GPU block, which spans reach from
//! [`Span::ON_GPU`] on.
#![allow(unsafe_code)]

mod bytes;
pub mod cuda;
pub mod filling;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};

pub use self::bytes::Bytes;
use self::cuda::{Block, Gpu, GpuBytes, HostMemory, Pinned};
use super::arena::Span;
use crate::model::Member;
use crate::model::case::{Case, MemoryKind};
use crate::model::gpu::Toucher;

/// Above this, managed pages are moved in one request and not fault by fault. It is OSU's limit.
const PREFETCH_ABOVE: usize = 128 << 10;

/// How one member keeps its buffers in a case.
#[derive(Clone, Copy)]
pub struct Placement {
    kind: MemoryKind,
    is_staged: bool,
    toucher: Toucher,
    prefetches: bool,
}

impl Placement {
    pub fn of(case: &Case, member: Member) -> Placement {
        // A barrier has no buffers, and so asks nothing of the library.
        let kind =
            if case.benchmark.has_sizes() { case.memory_of(member) } else { MemoryKind::Host };
        Placement {
            kind,
            is_staged: case.is_staged() && kind.is_on_gpu(),
            toucher: case.toucher_of(member),
            prefetches: case.gpu.prefetch == Some(true),
        }
    }

    pub fn plain(kind: MemoryKind) -> Placement {
        Placement { kind, is_staged: false, toucher: Toucher::None, prefetches: false }
    }

    /// Whether the library gets pinned host memory.
    pub fn is_pinned(self) -> bool {
        self.is_staged || self.kind == MemoryKind::CudaPinned
    }

    /// Whether the library gets GPU addresses.
    pub fn is_direct(self) -> bool {
        self.kind.is_on_gpu() && !self.is_staged
    }
}

/// The memory behind one range of offsets: a member's own buffers, or those that it exposes.
pub struct Home {
    placement: Placement,
    /// `None` for plain host memory.
    gpu: Option<Rc<Gpu>>,
    block: Option<Arc<Block>>,
    pinned: Option<Pinned>,
}

impl Home {
    pub fn new(placement: Placement, gpu: Option<&Rc<Gpu>>, bytes: usize) -> Result<Home> {
        let gpu = match placement.kind {
            MemoryKind::Host => None,
            _ => Some(gpu.context("the rank has no GPU")?.clone()),
        };
        let block = gpu.as_ref().filter(|_| placement.kind.is_on_gpu());
        let block = block.map(|gpu| gpu.allocate(placement.kind, bytes)).transpose()?;
        Ok(Home { placement, gpu, block, pinned: None })
    }

    /// Locks the `buffers` part of `host` in place, if the placement asks for that. Like all that a
    /// job builds on a link, the home must be dropped before that memory is.
    pub fn pin(&mut self, host: &mut [u8], buffers: Range<usize>, what: HostMemory) -> Result<()> {
        let pins = self.placement.is_pinned() && !buffers.is_empty();
        if let Some(gpu) = self.gpu.as_ref().filter(|_| pins) {
            // SAFETY: see above.
            self.pinned = Some(unsafe { gpu.pin(host, buffers, what) }?);
        }
        Ok(())
    }

    /// What the library is to be given in place of host memory.
    pub fn direct_block(&self) -> Option<Arc<Block>> {
        self.block.clone().filter(|_| self.placement.is_direct())
    }

    fn on_gpu(&self) -> Option<GpuBytes<'_>> {
        Some(self.gpu.as_ref()?.bytes_of(self.block.as_ref()?))
    }

    /// The buffers as the application has them. `host` is the link's memory for these offsets.
    #[inline]
    pub fn view<'a>(&'a self, host: &'a mut [u8]) -> Bytes<'a> {
        let Placement { toucher, is_staged, .. } = self.placement;
        match self.on_gpu() {
            None => Bytes::Host(host),
            // A kernel would draw the pages away from where the case keeps them.
            Some(bytes) if toucher == Toucher::Host && !is_staged => {
                // SAFETY: the link has lent `host`, so it is idle and there is no other view.
                Bytes::Host(unsafe { bytes.managed_on_host() })
            }
            Some(bytes) => Bytes::Gpu { bytes, stage: is_staged.then_some(host) },
        }
    }

    /// The buffers as the library has them, if those are on the GPU.
    pub fn direct_bytes(&self) -> Option<GpuBytes<'_>> {
        self.on_gpu().filter(|_| self.placement.is_direct())
    }

    /// Whether `before_send` and `after_receive` have anything to do.
    pub fn is_handled(&self) -> bool {
        self.placement.is_staged || self.placement.toucher != Toucher::None
    }

    /// Makes these buffers ready for the library to read.
    pub fn before_send(&self, spans: impl IntoIterator<Item = Span>) -> Result<()> {
        self.handle(spans, |bytes, range| {
            self.touch(bytes);
            self.stage().inspect(|stage| bytes.queue_copy_to(stage.address_of(range)));
        })
    }

    /// Takes back buffers that the library has written.
    pub fn after_receive(&self, spans: impl IntoIterator<Item = Span>) -> Result<()> {
        self.handle(spans, |bytes, range| {
            self.stage().inspect(|stage| bytes.queue_copy_from(stage.address_of(range)));
            self.touch(bytes);
        })
    }

    fn stage(&self) -> Option<&Pinned> {
        self.pinned.as_ref().filter(|_| self.placement.is_staged)
    }

    fn handle(
        &self,
        spans: impl IntoIterator<Item = Span>,
        queue: impl Fn(GpuBytes, Range<usize>),
    ) -> Result<()> {
        let Some(all) = self.on_gpu().filter(|_| self.is_handled()) else { return Ok(()) };
        for span in spans.into_iter().filter(|span| span.len > 0) {
            queue(all.part(span.within_block()), span.within_block());
        }
        all.gpu().wait()
    }

    fn touch(&self, bytes: GpuBytes) {
        let Placement { toucher, prefetches, .. } = self.placement;
        if toucher != Toucher::None && prefetches && bytes.size() > PREFETCH_ABOVE {
            bytes.queue_prefetch(toucher);
        }
        match toucher {
            Toucher::Gpu => bytes.queue_touch(),
            Toucher::Host => bytes.touch_from_host(),
            Toucher::None => {}
        }
    }
}
