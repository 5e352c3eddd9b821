//! Refuses a point with its reason before any rank allocates or sends for it.

use std::collections::BTreeMap;

use crate::model::Member;
use crate::model::case::{Case, Validate};
use crate::model::protocol::Ready;
use crate::model::setup::Fabric;
use crate::model::units::{memory_text, size_text};

/// Why the backend cannot carry the point.
pub fn beyond_backend(case: &Case, size: u64, fabric: &Fabric) -> Option<String> {
    let path = case.path();
    if let Some(most) = fabric.max_message.filter(|most| size > *most) {
        return Some(format!("{path} carries at most {} in a message", size_text(most)));
    }
    let most = fabric.max_posted.filter(|most| case.most_posted() > *most)?;
    Some(format!("{path} holds at most {most} posted receives, not {}", case.most_posted()))
}

/// The members on each host, and the memory that they have between them.
pub struct Hosts(BTreeMap<String, (Vec<Member>, u64)>);

impl Hosts {
    /// `ranks` is in rank order.
    pub fn new(ranks: &[Ready], threads: u32) -> Hosts {
        let mut hosts = BTreeMap::new();
        for Ready { rank, host_memory, .. } in ranks {
            let (members, free) = hosts.entry(rank.host.clone()).or_insert((Vec::new(), u64::MAX));
            members.extend(rank.rank * threads..(rank.rank + 1) * threads);
            *free = host_memory.unwrap_or(u64::MAX).min(*free);
        }
        Hosts(hosts)
    }

    pub fn too_little_memory(&self, case: &Case, size: u64) -> Option<String> {
        self.0.iter().find_map(|(host, (members, free))| {
            let needed = with_scratch(
                case,
                size,
                members.iter().map(|member| case.host_and_gpu_bytes(size, *member).0),
            );
            let hint = match case.validate == Validate::All && case.depth() > 1 {
                true => ". Lower `window`: checking all needs a buffer for each message in flight",
                false => "",
            };
            // The libraries and the system need some too.
            (needed > free - free / 10).then(|| {
                let (needed, free) = (memory_text(needed), memory_text(*free));
                format!(
                    "its buffers need {needed} on {host}, which has {free} of memory free{hint}"
                )
            })
        })
    }
}

pub fn buffer_bytes(case: &Case, size: u64, members: impl Iterator<Item = Member>) -> u64 {
    with_scratch(case, size, members.map(|member| case.extent(size, member).total()))
}

fn with_scratch(case: &Case, size: u64, by_member: impl Iterator<Item = u64>) -> u64 {
    // A check with gaps builds the whole expected buffer, and for packing its packed form too.
    let scratch = if case.layout.is_some() && case.is_checked() { 2 * size } else { 0 };
    let buffers = by_member.filter(|bytes| *bytes > 0);
    buffers.map(|bytes| bytes.saturating_add(scratch)).fold(0, u64::saturating_add)
}
