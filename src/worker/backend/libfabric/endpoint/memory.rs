//! The endpoint's own memory and the memory that it exposes, registered as `mr_mode` demands.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::super::object::Object;
use super::super::sys::{self, fid_mr};
use super::Endpoint;
use crate::model::footprint::PAGE;
use crate::worker::arena::{Arena, Span, suits};
use crate::worker::backend::capabilities::Exposure;
use crate::worker::memory::cuda;

/// Holds two of the widest element.
const SCRATCH: usize = 64;
const LOCAL_ACCESS: u32 = sys::FI_SEND | sys::FI_RECV | sys::FI_READ | sys::FI_WRITE;
const REMOTE_ACCESS: u32 = sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;

/// The region closes before its memory goes. If the provider refuses that, the memory stays.
pub struct Block {
    region: Option<Object<fid_mr>>,
    pub arena: Arena,
    pub descriptor: *mut c_void,
    /// What the user has. The scratch bytes follow, then any prefixes.
    len: usize,
}

/// What a peer needs to reach exposed memory.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Door {
    pub key: u64,
    pub start: u64,
    /// The offset of some bytes that no workload uses.
    pub scratch: usize,
}

impl Block {
    pub fn unregistered(bytes: usize) -> Result<Block> {
        Ok(Block { region: None, arena: Arena::new(bytes)?, descriptor: null_mut(), len: 0 })
    }

    pub fn deregister(&mut self) {
        self.region.take_if(Object::close);
    }

    pub fn leak(&mut self) {
        std::mem::forget(self.region.take());
        // Without a page to put in its place, ending the process is the only safe way.
        let stand_in = Arena::new(1).expect("one page of memory");
        std::mem::forget(std::mem::replace(&mut self.arena, stand_in));
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.arena.bytes()[..self.len]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.deregister();
        if self.region.is_some() {
            self.leak();
        }
    }
}

impl Endpoint {
    fn allocate(&mut self, bytes: usize, extra: usize, access: Option<u32>) -> Result<Block> {
        let len = bytes.next_multiple_of(PAGE as usize);
        let mut block = Block::unregistered(len + SCRATCH + extra)?;
        block.len = len;
        if let Some(access) = access {
            // SAFETY: here and in a block, the region drops before the arena.
            let region = unsafe { self.domain.register(&mut block.arena, access.into()) }?;
            self.take_region(&mut block, region)?;
        }
        Ok(block)
    }

    /// Whatever `mr_mode` says: only its descriptor tells the provider that memory is a GPU's.
    fn register_on_gpu(&mut self, on_gpu: Arc<cuda::Block>, access: u32) -> Result<Block> {
        let mut block = Block::unregistered(1)?;
        block.arena.attach(Some(on_gpu.clone()));
        // SAFETY: the region drops before the arena, which holds the GPU's block.
        let region = unsafe { self.domain.register_on_gpu(&on_gpu, access.into()) }?;
        self.take_region(&mut block, region).map(|()| block)
    }

    fn take_region(&self, block: &mut Block, region: Object<fid_mr>) -> Result<()> {
        if self.terms.binds_regions {
            region.bind("fi_mr_bind", &self.endpoints[0], 0)?;
            region.enable("fi_mr_enable")?;
        }
        // SAFETY: the region is open.
        block.descriptor = unsafe { (*region.as_ptr()).mem_desc };
        block.region = Some(region);
        Ok(())
    }

    pub fn attach(&mut self, on_gpu: Option<Arc<cuda::Block>>) -> Result<()> {
        assert!(on_gpu.is_none() && self.attached.is_none() || self.is_idle());
        let registered = on_gpu.clone().map(|block| self.register_on_gpu(block, LOCAL_ACCESS));
        self.attached = registered.transpose()?;
        self.own.arena.attach(on_gpu);
        // An injection has no descriptor, so the provider would read the bytes from the host.
        self.inject_below = if self.attached.is_some() { 0 } else { self.inject_from_host_below };
        Ok(())
    }

    #[inline]
    pub(super) fn descriptor(&self, span: Span) -> *mut c_void {
        match span.is_on_gpu() {
            true => self.attached.as_ref().expect("a span lies in the arena").descriptor,
            false => self.own.descriptor,
        }
    }

    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if !suits(self.memory().len(), bytes) {
            let Self { terms, .. } = &self;
            let prefixes = terms.prefix * (terms.recv_depth + terms.send_depth);
            let access = terms.registers_buffers.then_some(LOCAL_ACCESS);
            // Two large blocks might not fit at once, in memory or under the limit on pinned pages.
            for bytes in [1, bytes] {
                self.own = self.allocate(bytes, prefixes, access)?;
            }
        }
        Ok(())
    }

    pub fn memory(&mut self) -> &mut [u8] {
        assert!(self.is_idle(), "the memory is in use by posted operations");
        self.own.bytes()
    }

    /// Part of the memory, while operations are posted on other parts.
    ///
    /// # Safety
    /// No posted operation uses `span`.
    pub unsafe fn idle_part(&mut self, span: Span) -> &mut [u8] {
        // SAFETY: the span is inside the arena, and the caller keeps the fabric out of it.
        unsafe { std::slice::from_raw_parts_mut(self.own.arena.address(span), span.len) }
    }

    /// Registered bytes of the link's own, beyond `memory`.
    pub fn scratch(&self, len: usize) -> Span {
        assert!(len <= SCRATCH);
        Span { offset: self.own.len, len }
    }

    pub fn scratch_word(&mut self) -> &mut [u8; 8] {
        assert!(self.is_idle(), "the memory is in use by posted operations");
        self.own.arena.bytes()[self.own.len..].first_chunk_mut().expect("the scratch bytes")
    }

    /// Each slot has a prefix of its own, since the provider writes to it.
    pub(super) fn prefix_of(&self, slot: usize) -> Span {
        Span { offset: self.own.len + SCRATCH + slot * self.terms.prefix, len: self.terms.prefix }
    }

    pub fn expose(&mut self, Exposure { bytes, on_gpu }: Exposure) -> Result<Door> {
        let is_on_gpu = on_gpu.is_some();
        let block = match on_gpu {
            Some(on_gpu) => self.register_on_gpu(on_gpu, REMOTE_ACCESS)?,
            None => self.allocate(bytes, 0, Some(REMOTE_ACCESS))?,
        };
        let block = self.exposed.insert(block);
        let region = block.region.as_ref().expect("it was just registered");
        // SAFETY: the region is open, and enabled, which some providers need to fix its key.
        let key = unsafe { (*region.as_ptr()).key };
        let first = Span { offset: if is_on_gpu { Span::ON_GPU } else { 0 }, len: 0 };
        let start =
            if self.terms.targets_addresses { block.arena.address(first).addr() } else { 0 };
        Ok(Door { key, start: start as u64, scratch: bytes.next_multiple_of(PAGE as usize) })
    }

    /// Once no peer uses the exposed memory any more.
    pub fn conceal(&mut self) {
        self.exposed = None;
    }

    /// The exposed memory and the link's own, while no peer uses the first.
    pub fn both_memories(&mut self) -> (&mut [u8], &mut [u8]) {
        assert!(self.is_idle(), "the memory is in use by posted operations");
        (self.exposed.as_mut().map(Block::bytes).unwrap_or_default(), self.own.bytes())
    }
}
