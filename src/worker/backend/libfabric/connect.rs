//! Turns an endpoint into a link that reaches every member.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};

use super::endpoint::Endpoint;
use super::link::Link;
use crate::worker::arena::Span;
use crate::worker::backend::{Messaging, Tag, Wiring};
use crate::worker::leftovers;

/// In a larger launch a connection for every pair costs too much, and most would go unused.
const MOST_GREETED: u32 = 32;
const POLL_INTERVAL: Duration = Duration::from_micros(200);

pub fn connect(mut endpoint: Endpoint, wiring: &Wiring, cq_data: bool) -> Result<Link> {
    let is_shm = endpoint.terms().provider == "shm";
    // `shm` names its file when the endpoint is opened, and creates it when it is enabled.
    let own_file = if is_shm { shm_file(&endpoint.name()?) } else { None };
    if is_shm {
        // A rank that is killed cannot remove its file, but those that outlive it can.
        let names = exchange_names(&endpoint, wiring)?;
        names.iter().filter_map(|name| shm_file(name)).for_each(leftovers::register);
    }
    endpoint.enable()?;

    let names = exchange_names(&endpoint, wiring)?;
    endpoint.reach(wiring.me, names)?;
    let is_reliable = endpoint.terms().is_reliable();
    let pools_lazily = endpoint.terms().provider == "tcp;ofi_rxm" && endpoint.terms().tagged;
    let mut link = Link::new(endpoint, wiring, cq_data)?;

    if is_shm || is_reliable && wiring.members <= MOST_GREETED && wiring.first_pair.is_none() {
        greet_all(&mut link, wiring)?;
        if pools_lazily && wiring.members > 1 {
            send_one_unexpected(&mut link, wiring)?;
        }
    }
    // Every peer has sent a message through the file, and so has mapped it. Knowing the address
    // is not enough: newer libraries map a peer at first use.
    if let Some(file) = own_file {
        // Only the name goes. If this fails, closing the endpoint tries again.
        let _ = fs::remove_file(file);
    }
    wait_for_members(&mut link, wiring)?;
    Ok(link)
}

/// The file behind a name such as `fi_shm://4242:1000:0`.
fn shm_file(name: &[u8]) -> Option<PathBuf> {
    let (_, file) = str::from_utf8(name).ok()?.trim_end_matches('\0').split_once("://")?;
    (!file.contains('/')).then(|| Path::new("/dev/shm").join(file))
}

fn exchange_names(endpoint: &Endpoint, wiring: &Wiring) -> Result<Vec<Vec<u8>>> {
    let provider = endpoint.terms().provider.as_str();
    let cards = (wiring.exchange)(postcard::to_stdvec(&(provider, endpoint.name()?))?)?;
    let names = cards.iter().enumerate().map(|(member, card)| {
        let (theirs, name): (&str, Vec<u8>) = postcard::from_bytes(card)?;
        ensure!(
            theirs == provider,
            "member {member} opened provider {theirs}; set `provider` to one that all hosts have"
        );
        Ok(name)
    });
    names.collect()
}

/// Providers connect at the first message, which must not be a timed one.
fn greet_all(link: &mut Link, &Wiring { me, members, .. }: &Wiring) -> Result<()> {
    for distance in 1..members {
        let (to, from) = ((me + distance) % members, (me + members - distance) % members);
        link.post_recv(from, Tag::Group, Span::default())?;
        link.post_send(to, Tag::Group, Span::default())
            .and_then(|()| link.wait_all())
            .with_context(|| format!("cannot connect to member {to} and from member {from}"))?;
    }
    Ok(())
}

/// The first message that finds no receive makes the provider grow a pool, which takes milliseconds.
fn send_one_unexpected(link: &mut Link, &Wiring { me, members, .. }: &Wiring) -> Result<()> {
    let (to, from, empty) = ((me + 1) % members, (me + members - 1) % members, Span::default());
    link.post_recv(from, Tag::Group, empty)?;
    link.post_send(to, Tag::Ack, empty)?;
    link.post_send(to, Tag::Group, empty)?;
    link.wait_all()?;
    link.recv(from, Tag::Ack, empty)
}

/// A slower peer may still need an answer from this provider, and `exchange` blocks. So a second
/// thread has the link meanwhile.
fn wait_for_members(link: &mut Link, wiring: &Wiring) -> Result<()> {
    thread::scope(|scope| {
        let (waiting, wait_over) = mpsc::channel::<()>();
        let poller = thread::Builder::new().spawn_scoped(scope, move || {
            while wait_over.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                link.progress(0)?;
            }
            Ok(())
        })?;
        let exchanged = (wiring.exchange)(Vec::new());
        drop(waiting);
        let polled = poller.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        exchanged.and(polled)
    })
}
