//! Memory that other members may access, and the key to another's.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::{ptr, slice};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::sys::*;
use super::worker::{Act, Worker};
use crate::model::case::{MemoryKind, RmaWindow};
use crate::worker::arena::{Arena, Span};
use crate::worker::backend::Member;
use crate::worker::backend::capabilities::Exposure;
use crate::worker::memory::cuda::Block;

/// What an origin needs to reach exposed memory.
#[derive(Serialize, Deserialize)]
pub struct Door {
    start: u64,
    len: usize,
    packed_key: Vec<u8>,
}

pub struct Exposed {
    handle: ucp_mem_h,
    start: *mut u8,
    len: usize,
    /// What UCX takes the memory for.
    memory_type: ucs_memory_type_t,
    is_on_gpu: bool,
    /// The memory, unless UCX allocated it. After an error it stays, since a peer may still write.
    own: ManuallyDrop<Option<(Arena, Span)>>,
}

/// Every operation finds out the type of its buffer by itself, and a wrong guess is a crash.
pub fn check_support(worker: &Worker, block: &Arc<Block>) -> Result<()> {
    let (library, kind) = (worker.library.name(), block.kind());
    let wanted = match kind {
        MemoryKind::CudaManaged => UCS_MEMORY_TYPE_CUDA_MANAGED,
        _ => UCS_MEMORY_TYPE_CUDA,
    };
    ensure!(
        worker.context.memory_types()? & 1 << wanted != 0,
        "{library} lacks that memory type: it is built without CUDA, or UCX_TLS leaves out cuda_copy"
    );
    let exposure = Exposure { bytes: block.size(), on_gpu: Some(block.clone()) };
    let mapped = Exposed::new(worker, exposure, RmaWindow::Create)?;
    let is_recognised = mapped.memory_type != UCS_MEMORY_TYPE_HOST;
    mapped.close(worker)?;
    ensure!(is_recognised, "{library} takes it for host memory: try UCX_MEMTYPE_CACHE=n");
    Ok(())
}

impl Exposed {
    /// Within a host, only what UCX allocates itself can be reached without the target's help.
    pub fn new(worker: &Worker, exposure: Exposure, kind: RmaWindow) -> Result<Exposed> {
        let (len, is_on_gpu) = (exposure.bytes, exposure.on_gpu.is_some());
        let own = (kind != RmaWindow::Allocate).then(|| Arena::holding(exposure.on_gpu, len));
        let mut own = ManuallyDrop::new(own.transpose()?);
        let fields = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
            | UCP_MEM_MAP_PARAM_FIELD_LENGTH
            | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
        let params = ucp_mem_map_params_t {
            field_mask: fields.into(),
            address: own.as_mut().map_or(ptr::null_mut(), |(own, all)| own.address(*all).cast()),
            length: len,
            flags: if own.is_some() { 0 } else { UCP_MEM_MAP_ALLOCATE },
            ..Default::default()
        };
        let wanted = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_MEM_TYPE;
        let mut mapped = ucp_mem_attr_t { field_mask: wanted.into(), ..Default::default() };
        let (library, mut handle) = (worker.library, ptr::null_mut());
        // SAFETY: the context is open, and our own memory lives as long as the mapping.
        unsafe {
            library.check(
                "ucp_mem_map",
                library.ucp_mem_map(worker.context.handle, &params, &mut handle),
            )?;
            library.check("ucp_mem_query", library.ucp_mem_query(handle, &mut mapped))?;
        }
        // A registration may begin before the memory that was asked for.
        let start = if own.is_some() { params.address } else { mapped.address }.cast::<u8>();
        if own.is_none() {
            // SAFETY: UCX has allocated this much. Touching it keeps page faults out of timed loops.
            unsafe { start.write_bytes(0, len) };
        }
        Ok(Exposed { handle, start, len, memory_type: mapped.mem_type, is_on_gpu, own })
    }

    pub fn door(&self, worker: &Worker) -> Result<Door> {
        let (library, mut key, mut len) = (worker.library, ptr::null_mut(), 0);
        // SAFETY: on success the key is `len` bytes, until it is released.
        unsafe {
            let status =
                library.ucp_rkey_pack(worker.context.handle, self.handle, &mut key, &mut len);
            library.check("ucp_rkey_pack", status)?;
            let packed_key = slice::from_raw_parts(key.cast(), len).to_vec();
            library.ucp_rkey_buffer_release(key);
            Ok(Door { start: self.start as u64, len: self.len, packed_key })
        }
    }

    /// For use between batches, when no operation is under way. None if they are on the GPU.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it is mapped and initialised until `close`.
        unsafe { slice::from_raw_parts_mut(self.start, if self.is_on_gpu { 0 } else { self.len }) }
    }

    pub fn close(self, worker: &Worker) -> Result<()> {
        // SAFETY: every operation on it has ended.
        let status = unsafe { worker.library.ucp_mem_unmap(worker.context.handle, self.handle) };
        worker.library.check("ucp_mem_unmap", status)?;
        drop(ManuallyDrop::into_inner(self.own));
        Ok(())
    }
}

/// Another member's exposed memory.
pub struct Target {
    pub peer: Member,
    pub endpoint: ucp_ep_h,
    pub key: ucp_rkey_h,
    start: u64,
    len: usize,
}

impl Target {
    pub fn new(worker: &mut Worker, peer: Member, door: &Door) -> Result<Target> {
        let (endpoint, mut key) = (worker.endpoint(peer)?, ptr::null_mut());
        // SAFETY: the key is what the endpoint's other end has packed.
        let status = unsafe {
            worker.library.ucp_ep_rkey_unpack(endpoint, door.packed_key.as_ptr().cast(), &mut key)
        };
        worker.check(Act("ucp_ep_rkey_unpack", peer), status)?;
        Ok(Target { peer, endpoint, key, start: door.start, len: door.len })
    }

    /// Panics if the bytes leave the memory: within a host, UCX would access them all the same.
    #[inline(always)]
    pub fn address(&self, offset: usize, len: usize) -> u64 {
        assert!(offset + len <= self.len);
        self.start + offset as u64
    }

    pub fn close(self, worker: &Worker) {
        // SAFETY: every operation with the key has ended.
        unsafe { worker.library.ucp_rkey_destroy(self.key) }
    }
}
