//! Finds the transport of a library that does not tell, by sending and seeing what moves.

use anyhow::Result;
use itertools::Itertools;

use super::arena::Span;
use super::backend::{Member, Messaging, Tag};
use super::control::Control;
use super::sockets;
use crate::model::protocol::Up;
use crate::model::setup::{Fabric, UNKNOWN_TRANSPORT};
use crate::model::units::{KIB, MIB, size_text};
use crate::net::nics::Devices;

/// Sizes and counts. A library may choose another transport for large messages.
const TRIALS: [(u64, u64); 3] = [(256, 8), (16 * KIB, 2), (MIB, 1)];
/// More than a launcher's own talk with a rank during a job.
const TCP_NOISE: u64 = 256 * KIB;

/// What the counters showed while `payload` bytes arrived.
#[derive(Default)]
struct Evidence {
    payload: u64,
    tcp: u64,
    /// Each active RDMA device, with `None` if it has no counter.
    rdma: Vec<(String, Option<u64>)>,
    /// Both ends are on one host, share a mapping, and have no datagram socket to use.
    could_be_shm: bool,
}

impl Evidence {
    fn busiest_device(&self) -> Option<&str> {
        let moved: u64 = self.rdma.iter().filter_map(|(_, bytes)| *bytes).sum();
        let busiest = self.rdma.iter().max_by_key(|(_, bytes)| *bytes)?;
        (moved > 0 && moved + self.tcp >= self.payload).then_some(&busiest.0)
    }

    fn transports(&self, kind_of: impl Fn(&str) -> &'static str) -> Vec<&'static str> {
        if self.tcp >= self.payload {
            return vec!["tcp"];
        }
        let other = match self.busiest_device() {
            // A device counts for the whole host, and within one host that may be another job.
            Some(device) if !self.could_be_shm => kind_of(device),
            None if self.could_be_shm && self.rdma.iter().all(|(_, bytes)| bytes.is_some()) => {
                "shm"
            }
            _ => UNKNOWN_TRANSPORT,
        };
        [other].into_iter().chain((self.tcp > self.payload / 20).then_some("tcp")).collect()
    }
}

/// The two `ends` trade messages and fill in `fabric`. Gives the RDMA device that carried them.
pub fn find(
    link: &mut impl Messaging,
    fabric: &mut Fabric,
    me: Member,
    ends: [Member; 2],
    one_host: bool,
    control: &Control,
) -> Result<Option<String>> {
    let Some(side) = ends.iter().position(|end| *end == me) else { return Ok(None) };
    let (peer, devices) = (ends[1 - side], Devices::of_this_host());
    let rdma = devices.active_rdma();
    let lag = rdma.iter().filter_map(|name| devices.counter_lag(name)).max().unwrap_or_default();
    let rdma_bytes = || {
        std::thread::sleep(lag);
        rdma.iter().map(|name| devices.received_bytes(name)).collect_vec()
    };
    let kind_of = |name: &str| match devices.driver(name).as_deref() {
        Some("efa") => "efa",
        _ => "verbs",
    };
    link.reserve(MIB as usize)?;
    // Connecting is not part of the evidence.
    trade(link, peer, side, 0, 1)?;
    let (mut transports, mut counts, mut device) = (Vec::new(), Vec::new(), None);
    for (size, count) in TRIALS {
        let before = (sockets::tcp_bytes(&sockets::all(control.address)), rdma_bytes());
        trade(link, peer, side, size, count)?;
        let sockets = sockets::all(control.address);
        let moved =
            rdma_bytes().into_iter().zip(before.1).map(|(now, then)| now?.checked_sub(then?));
        let only_tcp = sockets.iter().all(|socket| socket.received.is_some());
        let evidence = Evidence {
            payload: size * count,
            tcp: sockets::tcp_bytes(&sockets).saturating_sub(before.0),
            rdma: rdma.iter().cloned().zip(moved).collect(),
            could_be_shm: one_host && only_tcp && has_shared_mapping(),
        };
        transports.extend(evidence.transports(kind_of));
        device = evidence.busiest_device().map(String::from);
        let on_device = device.as_ref().map(|name| format!(" and the rest on {name}"));
        let (tcp, size) = (evidence.tcp, size_text(size));
        counts.push(format!("{count} x {size}: {tcp} B over TCP{}", on_device.unwrap_or_default()));
    }
    // Neither end may leave the library while the other still needs it to make progress.
    trade(link, peer, side, 0, 1)?;
    if !transports.contains(&UNKNOWN_TRANSPORT) || transports.contains(&"tcp") {
        fabric.transport = transports.iter().sorted().dedup().join("+");
    }
    let place = if one_host { "on one host" } else { "on two hosts" };
    fabric.transport_from =
        Some(format!("byte counters of the first and last rank, {place}: {}", counts.join("; ")));
    Ok(device)
}

/// Nothing is sent to either end before it has come here.
fn trade(
    link: &mut impl Messaging,
    peer: Member,
    side: usize,
    size: u64,
    count: u64,
) -> Result<()> {
    let span = Span { offset: 0, len: size as usize };
    for (sender, span, count) in [(1, Span::default(), 1), (0, span, count), (1, span, count)] {
        (0..count).try_for_each(|_| match sender == side {
            true => link.send(peer, Tag::Group, span),
            false => link.recv(peer, Tag::Group, span),
        })?;
    }
    Ok(())
}

fn has_shared_mapping() -> bool {
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains(" rw-s "))
}

/// Catches TCP on the paths and at the sizes that the trial did not cover.
pub struct TcpWatch<'a> {
    control: &'a Control,
    /// `None` if there is nothing to watch for.
    so_far: Option<u64>,
}

impl TcpWatch<'_> {
    pub fn start(control: &Control, wanted: bool) -> TcpWatch<'_> {
        let so_far = wanted.then(|| sockets::tcp_bytes(&sockets::all(control.address)));
        TcpWatch { control, so_far }
    }

    /// Call it after each job.
    pub fn report(&mut self) {
        let Some(so_far) = &mut self.so_far else { return };
        let now = sockets::tcp_bytes(&sockets::all(self.control.address));
        let bytes = now.saturating_sub(std::mem::replace(so_far, now));
        if bytes > TCP_NOISE {
            self.control.send(&Up::UsedTcp { bytes });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transport_is_named_only_on_evidence() {
        let verdict = |tcp, rdma: &[Option<u64>], could_be_shm| {
            let rdma = rdma.iter().map(|bytes| ("mlx5_0".into(), *bytes)).collect();
            Evidence { payload: 1000, tcp, rdma, could_be_shm }.transports(|_| "verbs").join("+")
        };
        assert_eq!(verdict(1020, &[Some(5000)], true), "tcp");
        assert_eq!(verdict(0, &[Some(0)], true), "shm");
        assert_eq!(verdict(0, &[Some(1100)], false), "verbs");
        assert_eq!(verdict(400, &[Some(700)], false), "verbs+tcp");
        assert_eq!(verdict(0, &[Some(10)], false), "unknown");
        assert_eq!(verdict(0, &[], false), "unknown");
        assert_eq!(verdict(0, &[None], true), "unknown");
        assert_eq!(verdict(0, &[Some(1100)], true), "unknown");
    }
}
