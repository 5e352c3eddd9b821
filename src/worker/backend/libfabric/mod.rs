//! The libfabric backend: tagged messages on a reliable datagram endpoint. See docs/libfabric.md.

mod completions;
mod connect;
mod domain;
mod endpoint;
mod in_flight;
mod info;
mod library;
mod link;
mod object;
mod provider;
mod sys;

use anyhow::{Context, Result};

use self::endpoint::Endpoint;
use self::library::Library;
pub use self::link::Link;
use super::Wiring;
use crate::model::setup::Fabric;

/// Opens this member's own domain and endpoint, and returns once every member has.
///
/// Members in one process must all have finished with their links before any drops its own:
/// under `shm` they share one mapping of each endpoint, which closing it removes.
pub fn open(provider: Option<&str>, wiring: &Wiring) -> Result<(Link, Fabric)> {
    let library = Library::get()?;
    let offer = provider::choose(library, provider, wiring.one_host)?;
    let terms = offer.terms();
    let link = Endpoint::open(offer, wiring.members as usize)
        .and_then(|endpoint| connect::connect(endpoint, wiring))
        .with_context(|| format!("{}, provider {}", library.name(), terms.provider))?;
    let fabric = Fabric {
        library: library.name(),
        transport: provider::transport(&terms.provider).into(),
        transport_from: Some("fi_getinfo".into()),
        provider: Some(terms.provider),
        thread_level: None,
        max_message: Some(terms.max_message as u64),
        max_posted: Some(terms.recv_depth as u64),
    };
    Ok((link, fabric))
}

/// The library with its version, and the core providers that [`open`] can use, best first.
pub fn probe() -> Result<(String, Vec<String>)> {
    let library = Library::get()?;
    Ok((library.name(), provider::usable(library)?))
}
