//! Finds out what a member can do with GPU memory, before the first point.
//!
//! Nothing but a crash ends the launch: the console knows which ranks a case needs a GPU on.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::arena::Span;
use super::backend::capabilities::Capabilities;
use super::backend::{Member, Tag};
use super::memory::cuda::{Device, Gpu};
use crate::model::case::MemoryKind;
use crate::model::gpu::GpuReadiness;
use crate::model::protocol::Setup;

const TRIAL_BYTES: usize = 8;

/// `None` if the rank uses no GPU. It comes before the thread opens its link.
pub fn for_this_thread(device: Option<&Result<Arc<Device>>>) -> Option<Result<Gpu, String>> {
    let in_words = |error: &anyhow::Error| format!("{error:#}");
    let device = device?.as_ref().map_err(in_words);
    Some(device.and_then(|device| Gpu::new(device).map_err(|error| in_words(&error))))
}

/// Offers the link a small block of each kind that it is to be handed.
pub fn try_out(
    link: &mut impl Capabilities,
    gpu: Option<Result<Gpu, String>>,
    setup: &Setup,
) -> Result<(Option<Rc<Gpu>>, GpuReadiness)> {
    let mut readiness = GpuReadiness::default();
    let gpu = gpu.transpose().unwrap_or_else(|reason| {
        readiness.missing = Some(reason);
        None
    });
    if let Some(gpu) = &gpu {
        for kind in setup.direct_memory() {
            if let Err(error) = gpu.allocate(kind, 1).and_then(|block| link.attach(Some(block))) {
                readiness.refused.insert(kind, format!("{error:#}"));
            }
            link.attach(None)?;
        }
        readiness.free_bytes = gpu.device().free_bytes()?;
    }
    Ok((gpu.map(Rc::new), readiness))
}

/// One message each way. A library that cannot reach the memory crashes here.
pub fn trade(
    link: &mut impl Capabilities,
    gpu: Option<&Rc<Gpu>>,
    me: Member,
    ends: [(Member, MemoryKind); 2],
) -> Result<()> {
    let Some(side) = ends.iter().position(|(end, _)| *end == me) else { return Ok(()) };
    let ((_, kind), (peer, _)) = (ends[side], ends[1 - side]);
    let mut span = Span { offset: 0, len: TRIAL_BYTES };
    link.reserve(TRIAL_BYTES)?;
    if kind.is_on_gpu() {
        link.attach(Some(gpu.context("the rank has no GPU")?.allocate(kind, TRIAL_BYTES)?))?;
        span.offset = Span::ON_GPU;
    }
    (0..2).try_for_each(|sender| match sender == side {
        true => link.send(peer, Tag::Data, span),
        false => link.recv(peer, Tag::Data, span),
    })
}
