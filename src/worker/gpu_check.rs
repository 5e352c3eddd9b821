//! Finds out what a member can do with GPU memory, before any of it is sent.
//!
//! Nothing that is found ends the launch: the console knows which ranks a case needs a GPU on.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::backend::capabilities::Capabilities;
use super::memory::cuda::{Device, Gpu};
use crate::model::gpu::GpuReadiness;
use crate::model::protocol::Setup;

/// `None` if the launch uses no GPU. It comes before the thread opens its link.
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
