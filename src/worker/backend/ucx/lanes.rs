//! Reads the transports and devices that UCX chose from its own description of an endpoint.

use itertools::Itertools;

const WITHIN_HOST: [&str; 6] = ["self", "sysv", "posix", "cma", "knem", "xpmem"];
/// `cuda_copy` and its kin stage device memory, beside whichever lane reaches the peer.
const STAGING: &str = "_copy";
/// `cuda_ipc` and its kin reach the peer, with device memory only.
pub const BETWEEN_GPUS: &str = "_ipc/";
/// A lane with no other role carries none of the data.
const UPKEEP: [&str; 2] = ["wireup", "keepalive"];

/// Each lane that may carry data, as `rc_mlx5/mlx5_0:1`, from lines like
/// `#  lane[0]:  2:rc_mlx5/mlx5_0:1.0 md[2]  -> md[2]/ib/sysdev[255] seg 8 rma_bw#0 am wireup`.
pub fn of_endpoint(description: &str) -> Vec<String> {
    let lane = |line: &str| {
        let (own, remote) = line.split_once("lane[")?.1.split_once("->")?;
        let resource = own.split_whitespace().find(|word| word.contains('/'))?;
        let (name, _path) = resource.split_once(':')?.1.rsplit_once('.')?;
        let is_role = |word: &&str| *word != "seg" && word.starts_with(char::is_alphabetic);
        let mut roles = remote.split_whitespace().skip(1).filter(is_role).peekable();
        let is_upkeep = roles.peek().is_some() && roles.all(|role| UPKEEP.contains(&role));
        Some((!is_upkeep).then(|| name.to_string()))
    };
    // With one line that cannot be read, the rest would be only part of the truth.
    let lanes: Option<Vec<_>> =
        description.lines().filter(|line| line.contains("lane[")).map(lane).collect();
    lanes.into_iter().flatten().flatten().unique().collect()
}

/// From lines like `#  resource 1  :  md 1  dev 1  flags -- tcp/lo`.
pub fn of_context(description: &str) -> Vec<String> {
    let resources = description.lines().filter(|line| line.contains(" resource "));
    resources.filter_map(|line| line.rsplit(' ').next()).map(String::from).collect()
}

/// The transport and the device, without its port, of each lane to the peer.
fn to_peer(lanes: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let parts = lanes.iter().filter_map(|lane| lane.split_once('/'));
    let parts = parts.filter(|(name, _)| !name.ends_with(STAGING));
    parts.map(|(name, device)| (name, device.split_once(':').map_or(device, |(device, _)| device)))
}

/// In the words that all backends share: `shm`, `verbs`, `shm+tcp`.
pub fn transport(lanes: &[String], is_efa: impl Fn(&str) -> bool) -> Option<String> {
    let kinds = to_peer(lanes).map(|(name, device)| match name {
        _ if WITHIN_HOST.contains(&name) => "shm",
        _ if is_efa(device) => "efa",
        _ if ["rc_", "dc_", "ud_", "gga_"].iter().any(|start| name.starts_with(start)) => "verbs",
        other => other,
    });
    Some(kinds.sorted().dedup().join("+")).filter(|kinds| !kinds.is_empty())
}

pub fn network_device(lanes: &[String]) -> Option<&str> {
    to_peer(lanes)
        .find(|(name, _)| !WITHIN_HOST.contains(name) && !name.ends_with("_ipc"))
        .map(|(_, device)| device)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lanes(lines: &[&str]) -> Vec<String> {
        let numbered =
            lines.iter().enumerate().map(|(nth, line)| format!("#   lane[{nth}]: {line}"));
        of_endpoint(&format!(
            "# UCP endpoint\n{}\n#  tag_send: 0..<egr/short>",
            numbered.format("\n")
        ))
    }

    fn verdict(lanes: &[String]) -> Option<String> {
        transport(lanes, |device| device.starts_with("rdmap"))
    }

    #[test]
    fn only_lanes_that_may_carry_data_count() {
        let lanes = lanes(&[
            " 2:rc_mlx5/mlx5_0:1.0 md[2]  -> md[2]/ib/sysdev[255] rma_bw#0 am am_bw#0",
            " 2:rc_mlx5/mlx5_0:1.1 md[2]  -> md[2]/ib/sysdev[255] seg 8256 rma_bw#1",
            "11:cuda_copy/cuda.0 md[5]    -> md[5]/cuda_cpy/sysdev[255] rma_bw#2",
            " 1:tcp/eth0.100.0 md[1]      -> md[1]/tcp/sysdev[255] seg 8 keepalive wireup",
        ]);
        assert_eq!(lanes, ["rc_mlx5/mlx5_0:1", "cuda_copy/cuda"]);
        assert_eq!(
            (verdict(&lanes).unwrap(), network_device(&lanes)),
            ("verbs".into(), Some("mlx5_0"))
        );
    }

    #[test]
    fn a_second_transport_for_large_messages_shows() {
        let lanes = lanes(&[
            "2:sysv/memory.0 md[2] -> md[2]/sysv/sysdev[255] am",
            "1:tcp/eth0.100.0 md[1] -> md[1]/tcp/sysdev[255] rma_bw#0 wireup",
        ]);
        assert_eq!(
            (verdict(&lanes).unwrap(), network_device(&lanes)),
            ("shm+tcp".into(), Some("eth0.100"))
        );
        assert_eq!(verdict(&["ud_verbs/rdmap0s6:1".into()]).unwrap(), "efa");
        let over_nvlink = ["cuda_ipc/cuda".into(), "rc_mlx5/mlx5_0:1".into()];
        assert_eq!(
            (verdict(&over_nvlink).unwrap(), network_device(&over_nvlink)),
            ("cuda_ipc+verbs".into(), Some("mlx5_0"))
        );
    }

    #[test]
    fn a_description_that_cannot_be_read_whole_names_no_transport() {
        let lanes = lanes(&["2:sysv/memory.0 md[2] -> md[2]/sysv/sysdev[255] am", "tcp on eth0"]);
        assert_eq!(verdict(&lanes), None);
    }
}
