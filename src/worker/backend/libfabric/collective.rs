//! Chooses between the provider's own collective and the textbook algorithm.

use anyhow::Result;

use super::endpoint::CollectiveCall;
use super::link::Link;
use super::{codes, sys};
use crate::model::case::Case;
use crate::model::collective::Collective;
use crate::model::fabric_options::{CollectivesBy, EndpointType};
use crate::worker::backend::Messaging;
use crate::worker::backend::capabilities::{Call, CollectiveOp, unsupported};

struct ProviderCollective {
    name: &'static str,
    call: CollectiveCall,
    width: usize,
    /// How many blocks of the point's size `count` covers.
    blocks: usize,
    most_elements: usize,
}

pub fn find(
    link: &mut Link,
    case: &Case,
    which: Collective,
) -> Result<Option<Box<dyn CollectiveOp<Link>>>> {
    if link.endpoint.terms().endpoint == Some(EndpointType::Dgram) {
        return unsupported("a collective needs a reliable endpoint");
    }
    let (code, name) = match which {
        Collective::Barrier => (sys::FI_BARRIER, "fi_barrier"),
        Collective::Bcast => (sys::FI_BROADCAST, "fi_broadcast"),
        Collective::Allreduce => (sys::FI_ALLREDUCE, "fi_allreduce"),
        Collective::Allgather => (sys::FI_ALLGATHER, "fi_allgather"),
        Collective::Alltoall => (sys::FI_ALLTOALL, "fi_alltoall"),
        other => unreachable!("{other} is refused before any launch"),
    };
    let untyped = if which == Collective::Barrier { sys::FI_VOID } else { sys::FI_UINT8 };
    let (datatype, op) =
        (case.datatype.map_or(untyped, codes::datatype), case.op.map_or(sys::FI_NOOP, codes::op));
    let call = CollectiveCall { which: code, datatype, op, count: 0 };
    let Some(most_elements) = link.endpoint.collective_limit(call) else {
        if case.fabric.collectives != Some(CollectivesBy::Provider) {
            return Ok(None);
        }
        let with_counters = if link.endpoint.has_counters() { " with counters" } else { "" };
        let provider = &link.endpoint.terms().provider;
        return unsupported(format!(
            "provider {provider} has no {name} for this case{with_counters}"
        ));
    };
    link.endpoint.join()?;
    let blocks = if which == Collective::Alltoall { case.ranks as usize } else { 1 };
    let width = case.width() as usize;
    Ok(Some(Box::new(ProviderCollective { name, call, width, blocks, most_elements })))
}

impl CollectiveOp<Link> for ProviderCollective {
    fn algorithm(&self) -> String {
        self.name.into()
    }

    fn largest(&self) -> u64 {
        (self.most_elements / self.blocks).saturating_mul(self.width) as u64
    }

    fn prepare(&mut self, _: &mut Link, size: usize, _: &[Call]) -> Result<()> {
        self.call.count = size / self.width * self.blocks;
        Ok(())
    }

    fn run(&mut self, link: &mut Link, buffers: Call) -> Result<()> {
        link.post(|endpoint| endpoint.try_collective(self.call, buffers))?;
        link.wait_all()
    }
}
