//! Network interfaces and RDMA devices, as the kernel lists them.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use nix::net::if_::InterfaceFlags;

const INTERFACES: &str = "net";
const RDMA: &str = "infiniband";
const SLINGSHOT: &str = "cxi";

/// The addresses of the interfaces that are up, with their names: fastest first, then IPv4 first.
pub fn addresses() -> Vec<(String, IpAddr)> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let usable = all.filter(|nic| nic.flags.contains(InterfaceFlags::IFF_UP)).filter_map(|nic| {
        let address = nic.address?;
        let v6 = address.as_sockaddr_in6().map(|v6| v6.ip());
        // A link-local address means nothing without the caller's own interface.
        let v6 = v6.filter(|v6| !v6.is_unicast_link_local()).map(IpAddr::V6);
        Some((nic.interface_name, address.as_sockaddr_in().map(|v4| v4.ip().into()).or(v6)?))
    });
    let speed = |name: &str| Devices::of_this_host().bits_per_s(name);
    usable.sorted_by_cached_key(|(name, ip)| (Reverse(speed(name)), ip.is_ipv6())).collect()
}

pub fn interface_with(address: IpAddr) -> Option<String> {
    addresses().into_iter().find(|(_, own)| *own == address.to_canonical()).map(|(name, _)| name)
}

/// A view of `/sys/class`.
pub struct Devices(pub PathBuf);

impl Devices {
    pub fn of_this_host() -> Devices {
        Devices("/sys/class".into())
    }

    pub fn interfaces(&self) -> Vec<String> {
        names_in(&self.0.join(INTERFACES))
    }

    /// The devices that bypass the kernel's network stack, whether or not their link is up.
    pub fn rdma(&self) -> Vec<String> {
        [RDMA, SLINGSHOT].iter().flat_map(|class| names_in(&self.0.join(class))).collect()
    }

    pub fn active_rdma(&self) -> Vec<String> {
        let is_active = |name: &String| self.is_slingshot(name) || self.active_port(name).is_some();
        self.rdma().into_iter().filter(is_active).collect()
    }

    pub fn is_slingshot(&self, name: &str) -> bool {
        self.0.join(SLINGSHOT).join(name).exists()
    }

    /// Its number and its folder.
    pub fn active_port(&self, name: &str) -> Option<(String, PathBuf)> {
        let ports = self.0.join(RDMA).join(name).join("ports");
        let mut all = names_in(&ports).into_iter().map(|port| (port.clone(), ports.join(port)));
        all.find(|(_, port)| {
            text(port.join("state")).is_some_and(|state| state.ends_with("ACTIVE"))
        })
    }

    /// What an RDMA device has received, for all processes of the host.
    pub fn received_bytes(&self, name: &str) -> Option<u64> {
        let (_, port) = self.active_port(name)?;
        let count = |file| text(port.join(file))?.parse::<u64>().ok();
        // InfiniBand counts words of four bytes.
        count("counters/port_rcv_data").map(|words| words * 4).or(count("hw_counters/rx_bytes"))
    }

    /// How long the kernel may go on showing an old count. Only a driver's own counters are cached.
    pub fn counter_lag(&self, name: &str) -> Option<std::time::Duration> {
        let (_, port) = self
            .active_port(name)
            .filter(|(_, port)| !port.join("counters/port_rcv_data").exists())?;
        let milliseconds: u64 = text(port.join("hw_counters/lifespan"))?.parse().ok()?;
        // The kernel counts it in ticks of up to 10 ms.
        Some(std::time::Duration::from_millis(milliseconds + 11))
    }

    pub fn driver(&self, name: &str) -> Option<String> {
        let driver = self.0.join(RDMA).join(name).join("device/driver").read_link().ok()?;
        Some(driver.file_name()?.to_string_lossy().into_owned())
    }

    pub fn numa_node(&self, name: &str) -> Option<u32> {
        let node = |class| text(self.0.join(class).join(name).join("device/numa_node"));
        [INTERFACES, RDMA, SLINGSHOT].into_iter().find_map(node)?.parse().ok()
    }

    /// Of an RDMA device.
    pub fn firmware(&self, name: &str) -> Option<String> {
        text(self.0.join(RDMA).join(name).join("fw_ver"))
    }

    pub fn bits_per_s(&self, name: &str) -> Option<u64> {
        let bits = match self.active_port(name) {
            // "200 Gb/sec (4X HDR)"
            Some((_, port)) => {
                text(port.join("rate"))?.split(' ').next()?.parse::<f64>().ok()? * 1e9
            }
            None => {
                text(self.0.join(INTERFACES).join(name).join("speed"))?.parse::<f64>().ok()? * 1e6
            }
        };
        (bits > 0.0).then_some(bits as u64)
    }
}

fn text(file: PathBuf) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim().into())
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_nodes_and_counters_are_read_and_minus_one_is_unknown() {
        let class = tempfile::tempdir().unwrap();
        for (file, contents) in [
            ("infiniband/mlx5_0/ports/1/state", "1: DOWN"),
            ("infiniband/mlx5_1/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("infiniband/mlx5_1/ports/1/counters/port_rcv_data", "10"),
            ("infiniband/mlx5_1/device/numa_node", "1"),
            ("net/eth0/speed", "-1"),
            ("net/eth0/device/numa_node", "-1"),
            ("net/eth1/speed", "25000"),
        ] {
            let file = class.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{contents}\n")).unwrap();
        }
        let devices = Devices(class.path().into());
        assert_eq!(devices.active_rdma(), ["mlx5_1"]);
        let speeds = ["mlx5_1", "eth0", "eth1"].map(|name| devices.bits_per_s(name));
        assert_eq!(speeds, [Some(200_000_000_000), None, Some(25_000_000_000)]);
        assert_eq!(["mlx5_1", "eth0"].map(|name| devices.numa_node(name)), [Some(1), None]);
        assert_eq!(devices.received_bytes("mlx5_1"), Some(40));
    }
}
