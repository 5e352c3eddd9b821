//! Says which ranks take a GPU, and refuses a case whose GPUs, or whose library's support for them,
//! are not there.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Trouble;
use crate::model::Member;
use crate::model::case::{Backend, Case, MemoryKind};
use crate::model::gpu::{GpuNeeds, STAGING_HINT};
use crate::model::protocol::Ready;
use crate::model::result::FailureKind;
use crate::model::setup::RankInfo;
use crate::model::units::memory_text;

/// `None` for a rank that uses no GPU in any of the cases.
pub fn needs_by_rank<'a>(
    cases: impl Iterator<Item = &'a Case>,
    ranks: u32,
) -> Vec<Option<GpuNeeds>> {
    let mut by_rank = vec![None::<GpuNeeds>; ranks as usize];
    for case in cases.filter(|case| case.gpu_needs().is_some()) {
        for member in case.group().into_iter().filter(|member| case.needs_gpu_on(*member)) {
            let needs =
                by_rank[(member / case.threads_per_rank()) as usize].get_or_insert_default();
            let kind = case.memory_of(member);
            needs.direct.extend((case.is_direct() && kind.is_on_gpu()).then_some(kind));
        }
    }
    by_rank
}

/// MPI answers for its own build only, and is not asked about the buffer itself.
fn rests_on_mpis_word(case: &Case) -> bool {
    case.backend == Backend::Mpi && case.is_direct()
}

/// Two members of different ranks, the first in GPU memory, if only a message can show support.
pub fn trial_ends(case: &Case) -> Option<[(Member, MemoryKind); 2]> {
    let group = rests_on_mpis_word(case).then(|| case.group())?;
    let rank_of = |member: Member| member / case.threads_per_rank();
    let first = *group.iter().find(|member| case.memory_of(**member).is_on_gpu())?;
    let second = *group.iter().rfind(|member| rank_of(**member) != rank_of(first))?;
    Some([first, second].map(|member| (member, case.memory_of(member))))
}

/// A library that fails its trial would fail every point.
pub fn after_trial(trouble: Trouble, library: &str) -> Trouble {
    let Trouble::Failed { kind: FailureKind::Crash | FailureKind::Error, message, .. } = trouble
    else {
        return trouble;
    };
    let cause = format!(
        "no direct transfer of GPU memory: in the first such message, {message}. Most likely \
         {library}, or the UCX or libfabric beneath it, is built without CUDA. {STAGING_HINT}"
    );
    Trouble::failed(FailureKind::Unavailable, cause)
}

pub fn explain_crash(mut trouble: Trouble, case: &Case) -> Trouble {
    if let Trouble::Failed { kind: FailureKind::Crash, message, .. } = &mut trouble
        && rests_on_mpis_word(case)
    {
        *message += &format!(
            ". Most likely MPI, or the UCX or libfabric beneath it, does not take GPU memory in \
             this call. {STAGING_HINT}"
        );
    }
    trouble
}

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
        "ranks on {} share GPU {}: they take turns on it, and a direct transfer between two of \
         its buffers need not leave it",
        rank.host, gpu.pci_address
    ))
}
