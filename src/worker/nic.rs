//! Choosing a rank's NIC, and finding the one that it really uses.

use anyhow::Result;
use itertools::Itertools;

use super::backend::Unavailable;
use super::control::Control;
use super::sockets;
use crate::model::protocol::{Setup, TCP_INTERFACE_VARIABLE};
use crate::model::setup::{Fabric, Nic, UNKNOWN_TRANSPORT};
use crate::net::nics::{Devices, interface_with};

pub fn check(name: &str) -> Result<()> {
    let devices = Devices::of_this_host();
    let mut known = [devices.interfaces(), devices.active_rdma()].concat();
    known.extend(crate::net::nics::addresses().into_iter().map(|(name, _)| name));
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    let known = known.iter().unique().join(", ");
    Err(Unavailable(format!("`nics` names {name}, but this host has: {known}")).into())
}

/// The settings that hold each library to this NIC.
pub fn variables(name: &str) -> Vec<(&'static str, String)> {
    let devices = Devices::of_this_host();
    let (for_ucx, others): (_, &[&str]) = match devices.active_port(name) {
        Some((port, _)) => (
            format!("{name}:{port}"),
            &["FI_VERBS_DEVICE_NAME", "FI_EFA_IFACE", "OMPI_MCA_btl_openib_if_include"],
        ),
        None if devices.is_slingshot(name) => return vec![("FI_CXI_DEVICE_NAME", name.into())],
        None => (
            name.into(),
            &[
                TCP_INTERFACE_VARIABLE,
                "FI_TCP_IFACE",
                "FI_NET_IFACE",
                "FI_SOCKETS_IFACE",
                "FI_UDP_IFACE",
                "OMPI_MCA_btl_tcp_if_include",
            ],
        ),
    };
    let others = others.iter().map(|variable| (*variable, name.into()));
    others.chain([("UCX_NET_DEVICES", for_ucx)]).collect()
}

/// `counted` is the RDMA device whose counters moved with the rank's messages.
pub fn in_use(
    fabric: &Fabric,
    counted: Option<String>,
    setup: &Setup,
    control: &Control,
    rank_node: Option<u32>,
) -> Option<Nic> {
    let devices = Devices::of_this_host();
    let rdma = devices.active_rdma();
    let (name, from) = if !fabric.lanes.is_empty() {
        (fabric.domain.clone()?, "the first network lane of UCX's endpoint")
    } else if fabric.uses_tcp() {
        let connected = sockets::all(control.address).into_iter();
        let connected = connected.filter(|socket| !socket.local.is_unspecified());
        let busiest = connected.max_by_key(|socket| socket.received)?;
        (interface_with(busiest.local)?, "the address of its busiest socket")
    } else if ["shm", "udp", UNKNOWN_TRANSPORT].contains(&fabric.transport.as_str()) {
        return None;
    } else if let Some(device) = counted {
        (device, "the device's counters")
    } else if let Some(domain) = &fabric.domain {
        // `mlx5_0-dgram`, `rdmap16s27-rdm`, `cxi0`.
        (domain.split('-').next()?.into(), "libfabric's domain")
    } else if let Some(chosen) = setup.nic.clone().filter(|chosen| rdma.contains(chosen)) {
        (chosen, "asked for in `nics`, and not checked")
    } else {
        (rdma.into_iter().exactly_one().ok()?, "the only active RDMA device")
    };
    let numa_node = devices.numa_node(&name);
    Some(Nic {
        name_from: from.into(),
        numa_node,
        near: numa_node.zip(rank_node).map(|(nic, rank)| nic == rank),
        link_bits_per_s: devices.bits_per_s(&name),
        firmware: devices.firmware(&name),
        name,
    })
}
