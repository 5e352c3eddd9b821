//! The UCX backend, on UCP. See docs/ucx.md.

mod active;
mod context;
mod lanes;
mod library;
mod link;
mod memory;
mod sys;
mod window;
mod worker;

use anyhow::Result;
use itertools::Itertools;

use self::context::Context;
use self::library::Library;
pub use self::link::Link;
use self::worker::Worker;
use super::{Member, Messaging, Tag, Wiring};
use crate::model::protocol::{Probe, Setup};
use crate::model::setup::{Fabric, UNKNOWN_TRANSPORT};
use crate::net::nics::Devices;
use crate::worker::arena::Span;

/// Opens this member's own context and worker. Endpoints are made at their first use.
pub fn open(setup: &Setup, wiring: &Wiring) -> Result<(Link, Fabric)> {
    let library = Library::get()?;
    let context = Context::new(library, context::features(setup), Some(wiring))?;
    let mut link = Link::new(Worker::new(context, setup, wiring)?, setup, wiring)?;
    // The first member's opposite is the last, which is the path of every two-rank benchmark.
    let opposite = match wiring.first_pair {
        Some([a, b]) if [a, b].contains(&wiring.me) => a + b - wiring.me,
        Some(_) => wiring.me,
        None => wiring.members - 1 - wiring.me,
    };
    let mut lanes = if opposite == wiring.me { Vec::new() } else { lanes_to(&mut link, opposite)? };
    lanes.retain(|lane| {
        setup.direct_memory().next().is_some() || !lane.contains(lanes::BETWEEN_GPUS)
    });
    let is_efa = |device: &str| Devices::of_this_host().driver(device).as_deref() == Some("efa");
    let transport = lanes::transport(&lanes, is_efa);
    let fabric = Fabric {
        library: library.name(),
        transport_from: transport.as_ref().map(|_| {
            format!(
                "the lanes of UCX's endpoint from the first rank to the last: {}",
                lanes.join(", ")
            )
        }),
        transport: transport.unwrap_or(UNKNOWN_TRANSPORT.into()),
        domain: lanes::network_device(&lanes).map(String::from),
        lanes,
        ..Fabric::default()
    };
    Ok((link, fabric))
}

/// Connecting may change an endpoint's lanes, so they are read after a message each way.
fn lanes_to(link: &mut Link, peer: Member) -> Result<Vec<String>> {
    link.post_recv(peer, Tag::Group, Span::default())?;
    link.post_send(peer, Tag::Group, Span::default())?;
    link.wait_all()?;
    Ok(lanes::of_endpoint(&link.worker.describe_endpoint(peer)?))
}

/// The library with its version, and the transports that the environment leaves it.
pub fn probe() -> Result<Probe> {
    let library = Library::get()?;
    let resources = Context::new(library, sys::UCP_FEATURE_TAG, None)?.resources()?;
    let transports = resources.iter().filter_map(|resource| resource.split('/').next());
    let providers = transports.unique().map(String::from).collect();
    Ok(Probe { library: library.name(), providers, mpi_bin: None })
}
