//! Chooses a provider and an interface among the library's offers.

use std::env;

use anyhow::Result;
use itertools::Itertools;

use super::info::{Info, Terms};
use super::library::Library;
use super::request::{Hmem, Query, Request};
use crate::model::gpu::STAGING_HINT;
use crate::worker::backend::capabilities::unsupported;
use crate::worker::backend::{Unavailable, Wiring};

/// Best first. Any other provider is taken for hardware, and goes before them all.
const SOFTWARE: [&str; 6] = ["shm", "tcp", "net", "sockets", "udp", "sm2"];
const OVER_IP: [&str; 4] = ["tcp", "net", "sockets", "udp"];
const HOST_ONLY: [&str; 2] = ["shm", "sm2"];

/// The provider under the utility layers: `tcp` of `tcp;ofi_rxm`.
pub fn core(provider: &str) -> &str {
    provider.split_once(';').map_or(provider, |(core, _)| core)
}

pub fn transport(provider: &str) -> &str {
    match core(provider) {
        "net" | "sockets" => "tcp",
        other => other,
    }
}

/// The core providers that this backend can use, best first.
pub fn usable(library: &'static Library) -> Result<Vec<String>> {
    let mut terms = Vec::new();
    for query in any_messages() {
        terms.extend(Info::offers(library, None, query)?.iter().map(Info::terms));
    }
    Ok(ranked(&terms))
}

fn any_messages() -> Vec<Query> {
    Request::plain(None).queries(2, false)
}

/// The placement alone picks the provider, so that cases which differ in a key stay comparable.
pub fn choose(library: &'static Library, request: &Request, wiring: &Wiring) -> Result<Info> {
    let (wanted, one_host) = (request.provider.as_deref(), wiring.one_host);
    let find = |name: Option<&str>, queries: Vec<Query>| -> Result<Option<Info>> {
        for query in queries {
            let mut offers = Info::offers(library, name, query)?;
            let terms = offers.iter().map(Info::terms).collect_vec();
            if let Some(index) = best(&terms, one_host, user_chose_interface) {
                return Ok(Some(offers.swap_remove(index)));
            }
        }
        Ok(None)
    };
    let mut found = find(wanted.or(one_host.then_some("shm")), any_messages())?;
    if found.is_none() && wanted.is_none() && one_host {
        found = find(None, any_messages())?;
    }
    let Some(Terms { provider, .. }) = found.as_ref().map(Info::terms) else {
        return Err(Unavailable(refusal(library, wanted, one_host, &usable(library)?)).into());
    };
    // Asked for an order of writes, `shm` gives up its direct copy.
    let queries = request.queries(wiring.members, core(&provider) == "shm");
    let name = wanted.unwrap_or(core(&provider));
    match find(Some(name), queries)? {
        Some(offer) => Ok(offer),
        None if request.hmem == Hmem::Needed => {
            let lack = format!("provider {name} has no {}", request.describe());
            Err(Unavailable(format!("{lack}. {STAGING_HINT}")).into())
        }
        None => unsupported(format!("provider {name} has no {}", request.describe())),
    }
}

fn refusal(library: &Library, wanted: Option<&str>, one_host: bool, usable: &[String]) -> String {
    let named = wanted.map(|name| format!(" {name:?}")).unwrap_or_default();
    let reach = if one_host { "within this host" } else { "between hosts" };
    let usable = if usable.is_empty() { "none".into() } else { usable.join(", ") };
    let lack = format!("no provider{named} for messages {reach}");
    format!("{} has {lack}; usable providers: {usable}", library.name())
}

fn user_chose_interface(core: &str) -> bool {
    env::var_os(format!("FI_{}_IFACE", core.to_uppercase())).is_some_and(|name| !name.is_empty())
}

fn rank(offer: &Terms) -> Option<usize> {
    SOFTWARE.iter().position(|&name| name == core(&offer.provider))
}

fn ranked(offers: &[Terms]) -> Vec<String> {
    let by_rank = offers.iter().sorted_by_key(|offer| rank(offer));
    by_rank.map(|offer| core(&offer.provider)).unique().map(String::from).collect()
}

/// Among equals the library's order holds. It lists an interface that the user chose first.
fn best(offers: &[Terms], one_host: bool, user_chose: impl Fn(&str) -> bool) -> Option<usize> {
    let reaches_peers = |offer: &Terms| match core(&offer.provider) {
        core if OVER_IP.contains(&core) => offer.on_loopback == one_host || user_chose(core),
        core => one_host || !HOST_ONLY.contains(&core),
    };
    offers.iter().positions(reaches_peers).min_by_key(|&index| rank(&offers[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offers(providers: &[(&str, bool)]) -> Vec<Terms> {
        let offer = |&(name, on_loopback): &(&str, bool)| Terms {
            provider: name.into(),
            on_loopback,
            ..Terms::default()
        };
        providers.iter().map(offer).collect()
    }

    #[test]
    fn hardware_ranks_first_and_no_name_repeats() {
        let names = ["udp;ofi_rxd", "sockets", "tcp;ofi_rxm", "efa", "shm", "tcp", "verbs;ofi_rxm"];
        let ranked = ranked(&offers(&names.map(|name| (name, false))));
        assert_eq!(ranked, ["efa", "verbs", "shm", "tcp", "sockets", "udp"]);
    }

    #[test]
    fn between_hosts_the_best_network_wins() {
        let names = ["shm", "sockets", "udp;ofi_rxd", "tcp;ofi_rxm", "verbs;ofi_rxm"];
        let offers = offers(&names.map(|name| (name, false)));
        assert_eq!(best(&offers, false, |_| false), Some(4));
        assert_eq!(best(&offers[..4], false, |_| false), Some(3));
        assert_eq!(best(&offers[..1], false, |_| false), None);
    }

    #[test]
    fn one_host_keeps_to_loopback_unless_the_user_chose_an_interface() {
        let offers = offers(&[("tcp", false), ("tcp", true)]);
        assert_eq!(best(&offers, true, |_| false), Some(1));
        assert_eq!(best(&offers, true, |core| core == "tcp"), Some(0));
        assert_eq!(best(&offers[..1], true, |_| false), None);
        assert_eq!(best(&offers[1..], false, |_| false), None);
    }

    #[test]
    fn providers_over_tcp_share_a_transport() {
        let names = ["tcp;ofi_rxm", "net", "sockets", "udp;ofi_rxd", "shm"];
        assert_eq!(names.map(transport), ["tcp", "tcp", "tcp", "udp", "shm"]);
    }
}
