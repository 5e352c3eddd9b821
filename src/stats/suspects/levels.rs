//! What each pair should measure, on a fabric whose near pairs are faster than its far ones.
//!
//! The hosts are clustered into a tree. Branches that join at about the same cost form a tier.
//! A tier is a level of the fabric, unless it only ties a few hosts to all the rest.

use std::ops::Range;

use itertools::Itertools;

use super::costs::{Costs, median};
use crate::model::links::Edge;

/// With fewer of its pairs measured, a map does not show who is near whom.
const DENSE: f32 = 0.8;
/// A pair can be fast by luck, so it takes this many hosts to show what the others should reach.
const HOSTS_FOR_A_MEASURE: usize = 3;
/// More hops do not double a pair's time.
pub const BEYOND_HOPS: f32 = std::f32::consts::LN_2;

pub struct Levels {
    pub expected: Costs,
    pub is_dense: bool,
    /// Hosts that are fast with each other, and stand apart from the rest.
    pub islands: Vec<Vec<usize>>,
    /// The widest level, if there is more than one.
    pub top: Option<Level>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Level {
    /// Empty if too few pairs were measured to tell.
    pub groups: Vec<Vec<usize>>,
    pub within: f32,
    pub between: f32,
}

struct Branch {
    /// Its hosts' places in `Tree::order`.
    hosts: Range<usize>,
    halves: Option<[usize; 2]>,
    /// The median between the halves.
    cost: f32,
}

struct Tree {
    order: Vec<usize>,
    /// The root is the last.
    branches: Vec<Branch>,
}

impl Levels {
    /// An island is expected to be as fast as the rest if it is slower by more than `island_step`.
    pub fn fit(costs: &Costs, margin: f32, island_step: f32) -> Levels {
        let (usual, mut is_measured, mut known) = (costs.median(), vec![false; costs.ends], 0);
        for ((from, to), _) in costs.known() {
            (is_measured[from], is_measured[to], known) = (true, true, known + 1);
        }
        let hosts = is_measured.into_iter().positions(|is| is).collect_vec();
        let pairs = hosts.len() * hosts.len().saturating_sub(1);
        let mut levels = Levels {
            expected: Costs::new(costs.ends, |_| usual),
            is_dense: known as f32 >= DENSE * pairs as f32,
            islands: Vec::new(),
            top: None,
        };
        if levels.is_dense && hosts.len() > 2 {
            let tree = Tree::grow(costs, &hosts, usual);
            levels.settle(&tree, tree.branches.len() - 1, margin, island_step);
        }
        levels
    }

    /// Fills in the pairs under `top`, and gives what its farthest should measure.
    fn settle(&mut self, tree: &Tree, top: usize, margin: f32, island_step: f32) -> f32 {
        let (joins, parts) = tree.tier(top, tree.branches[top].cost - margin);
        if joins.is_empty() {
            return f32::NAN;
        }
        let own = tree.usual_cost(&joins);
        let mut parts = Vec::from_iter(
            parts
                .iter()
                .map(|part| (tree.hosts(*part), self.settle(tree, *part, margin, island_step))),
        );
        parts.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.1.total_cmp(&b.1)));
        let ((largest, inside), size) = (parts[0], tree.hosts(top).len());
        let islands = parts[1..].iter().filter(|(_, cost)| *cost <= inside + margin).collect_vec();
        let on_islands: usize = islands.iter().map(|(hosts, _)| hosts.len()).sum();
        let is_most = 2 * largest.len() > size;
        let sizes = parts.iter().map(|(hosts, _)| hosts.len());
        let in_sets: usize = sizes.filter(|size| *size >= HOSTS_FOR_A_MEASURE).sum();
        // A host that is fast with nobody is no level, however many there are like it.
        let holds_loners = 4 * in_sets >= size && own - inside > island_step;
        let is_held = |hosts: &[usize]| holds_loners && hosts.len() == 1;
        let stands_out = match on_islands {
            0 => is_most || holds_loners || own - inside > BEYOND_HOPS,
            _ => is_most && 4 * on_islands <= size && own - inside > island_step,
        };
        let sorted = |hosts: &[usize]| hosts.iter().copied().sorted().collect_vec();
        let within = median(parts.iter().map(|(_, cost)| *cost));
        if stands_out {
            self.islands.extend(islands.iter().map(|(hosts, _)| sorted(hosts)));
        } else if 2 * (largest.len() + on_islands) >= tree.order.len() && own - within > margin {
            let groups = parts.iter().filter(|(hosts, _)| !is_held(hosts));
            let groups = groups.map(|(hosts, _)| sorted(hosts)).sorted().collect();
            self.top = Some(Level { groups, within, between: own });
        }
        let level = if stands_out { inside } else { own };
        for edge in joins.iter().flat_map(|join| tree.across(*join)) {
            self.expected[edge] = level;
        }
        // A pair cannot be its own measure: it may have been lucky.
        for (a, b) in parts.iter().filter_map(|(hosts, _)| hosts.iter().copied().collect_tuple()) {
            (self.expected[(a, b)], self.expected[(b, a)]) = (level, level);
        }
        for loner in parts.iter().filter(|(hosts, _)| is_held(hosts)).map(|(hosts, _)| hosts[0]) {
            for other in tree.hosts(top).iter().copied() {
                (self.expected[(loner, other)], self.expected[(other, loner)]) = (inside, inside);
            }
        }
        level
    }
}

impl Tree {
    fn grow(costs: &Costs, hosts: &[usize], usual: f32) -> Tree {
        let known = |edge| Some(costs[edge]).filter(|cost| !cost.is_nan()).unwrap_or(usual);
        let mut distances = Vec::new();
        for (place, a) in hosts.iter().enumerate() {
            distances.extend(hosts[place + 1..].iter().map(|b| known((*a, *b)) + known((*b, *a))));
        }
        let joined = kodama::linkage(&mut distances, hosts.len(), kodama::Method::Average);
        let leaves = hosts.iter().map(|_| (1, None));
        let joins = joined.steps().iter().map(|s| (s.size, Some([s.cluster1, s.cluster2])));
        let branch = |(size, halves)| Branch { hosts: 0..size, halves, cost: f32::NAN };
        let branches = leaves.chain(joins).map(branch).collect();
        let mut tree = Tree { order: hosts.to_vec(), branches };
        for index in (0..tree.branches.len()).rev() {
            let mut start = tree.branches[index].hosts.start;
            let Some(halves) = tree.branches[index].halves else {
                tree.order[start] = hosts[index];
                continue;
            };
            for half in halves {
                let places = &mut tree.branches[half].hosts;
                *places = start..start + places.len();
                start = places.end;
            }
        }
        for join in hosts.len()..tree.branches.len() {
            // The clustering's own mean would let one slow pair pass for a level.
            tree.branches[join].cost = median(tree.across(join).map(known));
        }
        tree
    }

    fn hosts(&self, branch: usize) -> &[usize] {
        &self.order[self.branches[branch].hosts.clone()]
    }

    fn halves(&self, join: usize) -> [&[usize]; 2] {
        self.branches[join].halves.expect("a join has halves").map(|half| self.hosts(half))
    }

    fn across(&self, join: usize) -> impl Iterator<Item = Edge> {
        let [left, right] = self.halves(join);
        left.iter().cartesian_product(right).flat_map(|(a, b)| [(*a, *b), (*b, *a)])
    }

    /// The joins from `top` down that cost at least `floor`, and the branches below them.
    fn tier(&self, top: usize, floor: f32) -> (Vec<usize>, Vec<usize>) {
        let (mut joins, mut parts, mut open) = (Vec::new(), Vec::new(), vec![top]);
        while let Some(index) = open.pop() {
            match self.branches[index] {
                Branch { halves: Some(halves), cost, .. } if cost >= floor => {
                    joins.push(index);
                    open.extend(halves);
                }
                _ => parts.push(index),
            }
        }
        (joins, parts)
    }

    /// The median, with each join weighed by its pairs.
    fn usual_cost(&self, joins: &[usize]) -> f32 {
        let pairs = |join: &usize| self.halves(*join).iter().map(|half| half.len()).product();
        let weighed = joins.iter().map(|join| (self.branches[*join].cost, pairs(join)));
        let mut left = joins.iter().map(pairs).sum::<usize>().div_ceil(2);
        let middle = weighed.sorted_by(|a, b| a.0.total_cmp(&b.0)).find(|(_, pairs)| {
            left = left.saturating_sub(*pairs);
            left == 0
        });
        middle.expect("the weights add up").0
    }
}
