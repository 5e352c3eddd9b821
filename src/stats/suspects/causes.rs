//! Explains a set of bad pairs by the fewest causes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::links::{Edge, Side, SuspectKind};

/// Two bad pairs may well share a host by chance.
pub const PAIRS_FOR_A_HUB: usize = 3;
/// So many slow hosts in a row are taken to share a switch or a chassis.
const NEIGHBOURS_FOR_A_GROUP: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub kind: SuspectKind,
    /// For a pair, the sender comes first.
    pub hosts: Vec<usize>,
    pub side: Side,
    /// The bad pairs that it explains.
    pub pairs: Vec<Edge>,
}

impl Cause {
    fn node(host: usize, pairs: Vec<Edge>) -> Cause {
        let side = match pairs.iter().map(|(from, _)| *from == host).all_equal_value() {
            Ok(true) => Side::Sending,
            Ok(false) => Side::Receiving,
            Err(_) => Side::Both,
        };
        Cause { kind: SuspectKind::Node, hosts: vec![host], side, pairs }
    }

    pub fn pair((from, to): Edge) -> Cause {
        let (hosts, pairs) = (vec![from, to], vec![(from, to)]);
        Cause { kind: SuspectKind::Pair, hosts, side: Side::Sending, pairs }
    }

    pub fn has_the_hosts_of(&self, other: &Cause) -> bool {
        self.kind == other.kind && self.hosts.iter().sorted().eq(other.hosts.iter().sorted())
    }

    /// Takes in a cause with the same hosts, or for a group, more of them.
    pub fn absorb(&mut self, other: Cause) {
        let is_reverse = self.kind == SuspectKind::Pair && self.hosts != other.hosts;
        if self.side != other.side || is_reverse {
            self.side = Side::Both;
        }
        self.hosts = self.hosts.iter().chain(&other.hosts).copied().unique().collect();
        if self.side == Side::Both {
            self.hosts.sort();
        }
        self.pairs.extend(other.pairs);
    }
}

/// For pairs that need no retest to be called bad.
pub fn fewest(ends: usize, pairs: impl Iterator<Item = (Edge, bool)> + Clone) -> Vec<Cause> {
    let nodes = nodes(ends, pairs.clone(), 0.5, &[]);
    let is_explained =
        |(from, to): &Edge| nodes.iter().any(|n| n.hosts == [*from] || n.hosts == [*to]);
    let (explained, others): (Vec<Edge>, Vec<Edge>) =
        pairs.filter(|(_, is_bad)| *is_bad).map(|(edge, _)| edge).partition(is_explained);
    let with_all_its_pairs = |host: usize| {
        let own = explained.iter().filter(|(from, to)| *from == host || *to == host);
        Cause::node(host, own.copied().collect())
    };
    let mut found =
        nodes.iter().map(|node| node.hosts[0]).unique().map(with_all_its_pairs).collect_vec();
    for cause in among_pairs(others, PAIRS_FOR_A_HUB)
        .into_iter()
        .sorted_by_key(|c| c.hosts.iter().copied().minmax().into_option())
    {
        match found.last_mut().filter(|last| last.has_the_hosts_of(&cause)) {
            Some(reverse) => reverse.absorb(cause),
            None => found.push(cause),
        }
    }
    found
}

/// The hosts for which more than `share` of what they send, or receive, is bad. The host with the
/// greatest share goes first, and its pairs no longer count against its partners.
pub fn nodes(
    ends: usize,
    pairs: impl Iterator<Item = (Edge, bool)>,
    share: f32,
    cleared: &[(usize, Side)],
) -> Vec<Cause> {
    // Each host has a seat as a sender, and one as a receiver.
    let seats = |(from, to): Edge| [2 * from, 2 * to + 1];
    let (mut measured, mut bad) = (vec![0; 2 * ends], vec![Vec::new(); 2 * ends]);
    for (edge, is_bad) in pairs {
        for seat in seats(edge) {
            measured[seat] += 1;
            bad[seat].extend(is_bad.then_some(edge));
        }
    }
    for (host, side) in cleared {
        measured[2 * host + usize::from(*side == Side::Receiving)] = usize::MAX;
    }
    let mut found = Vec::new();
    loop {
        let share_of = |seat: &usize| bad[*seat].len() as f32 / measured[*seat] as f32;
        let worst = (0..2 * ends)
            .filter(|seat| bad[*seat].len() >= 2 && share_of(seat) > share)
            .max_by(|a, b| share_of(a).total_cmp(&share_of(b)));
        let Some(worst) = worst else { return found };
        let pairs = std::mem::take(&mut bad[worst]);
        for edge in &pairs {
            let partner = seats(*edge)[1 - worst % 2];
            bad[partner].retain(|other| other != edge);
            measured[partner] -= 1;
        }
        found.push(Cause::node(worst / 2, pairs));
    }
}

/// For pairs that are few among each host's: a block of hosts with many between them, a host that
/// `for_a_hub` have in common, or else each by itself, in each direction.
pub fn among_pairs(mut pairs: Vec<Edge>, for_a_hub: usize) -> Vec<Cause> {
    let mut found = Vec::new();
    for hosts in blocks(partners(&pairs)) {
        let inside = |(a, b): &mut Edge| hosts.contains(a) && hosts.contains(b);
        let pairs = pairs.extract_if(.., inside).collect();
        let (kind, hosts) = (SuspectKind::Group, Vec::from_iter(hosts));
        found.push(Cause { kind, hosts, side: Side::Both, pairs });
    }
    while let Some((hub, _)) = (partners(&pairs).into_iter())
        .filter(|(_, partners)| partners.len() >= for_a_hub)
        .max_by_key(|(_, partners)| partners.len())
    {
        let own = pairs.extract_if(.., |(from, to)| *from == hub || *to == hub);
        found.push(Cause::node(hub, own.collect()));
    }
    found.extend(pairs.into_iter().map(Cause::pair));
    found
}

type Partners = BTreeMap<usize, BTreeSet<usize>>;

fn partners(pairs: &[Edge]) -> Partners {
    let mut partners = Partners::new();
    for (host, partner) in pairs.iter().flat_map(|(a, b)| [(*a, *b), (*b, *a)]) {
        partners.entry(host).or_default().insert(partner);
    }
    partners
}

/// The connected sets that are left once hosts with few bad pairs are peeled off.
fn blocks(mut partners: Partners) -> Vec<BTreeSet<usize>> {
    let least = partners.values().map(|own| own.len() / 4).fold(PAIRS_FOR_A_HUB, usize::max);
    loop {
        let peeled = partners.extract_if(.., |_, own| own.len() < least).collect_vec();
        if peeled.is_empty() {
            break;
        }
        for (host, own) in peeled {
            for partner in own {
                partners.entry(partner).and_modify(|theirs| _ = theirs.remove(&host));
            }
        }
    }
    let mut blocks = Vec::new();
    while let Some(first) = partners.keys().next() {
        let (mut block, mut open) = (BTreeSet::new(), vec![*first]);
        while let Some(host) = open.pop() {
            block.insert(host);
            open.extend(partners.remove(&host).unwrap_or_default());
        }
        blocks.push(block);
    }
    blocks
}

/// The sets of `nodes`, which are sorted, that make one group: islands, and runs of neighbours.
pub fn groups(nodes: &[usize], islands: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let on = |island: &Vec<usize>| nodes.iter().copied().filter(|n| island.contains(n)).collect();
    let mut groups = islands.iter().map(on).filter(|on: &Vec<_>| on.len() > 1).collect_vec();
    let taken = groups.concat();
    let others = nodes.iter().copied().filter(|node| !taken.contains(node)).collect_vec();
    let runs = others.chunk_by(|a, b| a + 1 == *b);
    groups.extend(runs.filter(|run| run.len() >= NEIGHBOURS_FOR_A_GROUP).map(Vec::from));
    groups
}
