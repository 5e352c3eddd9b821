//! The libfabric backend. See docs/libfabric.md.

mod audit;
mod codes;
mod collective;
mod completions;
mod connect;
mod counters;
mod datagrams;
mod domain;
mod endpoint;
mod events;
mod in_flight;
mod info;
mod library;
mod link;
mod object;
mod provider;
mod request;
mod ring;
mod sys;
mod window;

use anyhow::{Context, Result};

use self::endpoint::Endpoint;
use self::library::Library;
pub use self::link::Link;
pub use self::request::{Hmem, Request};
use super::Wiring;
use crate::model::protocol::Probe;
use crate::model::setup::Fabric;

/// Opens this member's own domain and endpoint, and returns once every member has.
///
/// Members in one process must all have finished with their links before any drops its own:
/// under `shm` they share one mapping of each endpoint, which closing it removes.
pub fn open(request: &Request, wiring: &Wiring) -> Result<(Link, Fabric)> {
    let library = Library::get()?;
    let offer = provider::choose(library, request, wiring)?;
    let terms = offer.terms();
    let link = Endpoint::open(offer, &request.options, wiring.members as usize)
        .and_then(|endpoint| {
            connect::connect(endpoint, wiring, request.options.cq_data == Some(true))
        })
        .with_context(|| format!("{}, provider {}", library.name(), terms.provider))?;
    let (max_message, max_posted) = link.limits();
    let fabric = Fabric {
        library: library.name(),
        transport: provider::transport(&terms.provider).into(),
        transport_from: Some("fi_getinfo".into()),
        provider: Some(terms.provider),
        endpoint: terms.endpoint,
        domain: Some(terms.domain).filter(|name| !name.is_empty()),
        lanes: Vec::new(),
        thread_level: None,
        max_message: Some(max_message as u64),
        max_posted: Some(max_posted as u64),
    };
    Ok((link, fabric))
}

/// The library with its version, and the core providers that [`open`] can use, best first.
pub fn probe() -> Result<Probe> {
    let library = Library::get()?;
    Ok(Probe { library: library.name(), providers: provider::usable(library)?, mpi_bin: None })
}
