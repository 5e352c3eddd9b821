//! Refuses a case whose GPUs, or whose library's support for them, are not there.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::case::Case;
use crate::model::gpu::STAGING_HINT;
use crate::model::protocol::Ready;
use crate::model::setup::RankInfo;
use crate::model::units::memory_text;

/// `ranks` is in rank order.
pub fn missing(case: &Case, ranks: &[Ready]) -> Option<String> {
    let mut members = case.group().into_iter().filter(|member| case.needs_gpu_on(*member));
    members.find_map(|member| {
        let Ready { rank, gpu, .. } = &ranks[(member / case.threads_per_rank()) as usize];
        let kind = case.memory_of(member);
        let refused =
            gpu.refused.get(&kind).filter(|_| case.is_direct()).map(|reason| {
                format!("no direct transfer of {kind} memory: {reason}. {STAGING_HINT}")
            });
        Some(format!("rank {} on {}: {}", rank.rank, rank.host, gpu.missing.clone().or(refused)?))
    })
}

/// Ranks that share a GPU share its memory. Managed memory beyond it can hang the device.
pub fn too_little_memory(case: &Case, size: u64, ranks: &[Ready]) -> Option<String> {
    case.gpu_needs()?;
    let mut devices = BTreeMap::new();
    for member in 0..case.members() {
        let Ready { rank, gpu: state, .. } = &ranks[(member / case.threads_per_rank()) as usize];
        let Some(gpu) = &rank.gpu else { continue };
        let device = (&rank.host, &gpu.pci_address, &gpu.uuid, &gpu.name);
        let (needed, free) = devices.entry(device).or_insert((0, u64::MAX));
        *needed = case.host_and_gpu_bytes(size, member).1.saturating_add(*needed);
        *free = state.free_bytes.min(*free);
    }
    // The driver and the libraries need some too.
    let ((host, address, _, name), (needed, free)) =
        devices.into_iter().find(|(_, (needed, free))| *needed > free - free / 10)?;
    let (needed, free) = (memory_text(needed), memory_text(free));
    Some(format!(
        "its buffers need {needed} on {name} ({address}) of {host}, which has {free} free"
    ))
}

pub fn sharing(ranks: &[RankInfo]) -> Option<String> {
    let with_gpu = ranks.iter().filter_map(|rank| Some((rank, rank.gpu.as_ref()?)));
    let (rank, gpu) = with_gpu.duplicates_by(|(rank, gpu)| (&rank.host, &gpu.uuid)).next()?;
    Some(format!(
        "ranks on {} share GPU {}: they take turns on it, and what they send stays within it",
        rank.host, gpu.pci_address
    ))
}
