//! Who is whose neighbour in a neighbourhood collective.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;

use super::Rank;
use super::names::{choose, saved_as_text};

const MOST_DIMENSIONS: u32 = 8;
const MOST_NEIGHBOURS: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    /// A periodic Cartesian grid of this many dimensions, as even as the rank count allows.
    Cart(u32),
    /// On such a grid, every rank within the radius, diagonals too. It is given to MPI as a graph.
    Stencil { dimensions: u32, radius: u32 },
    /// Directed edges, and their degree.
    Graph(Arc<[(Rank, Rank)]>, u64),
}

/// One incoming edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source {
    pub rank: Rank,
    /// The edge's place among that rank's outgoing ones.
    pub edge: usize,
}

fn graph(edges: Arc<[(Rank, Rank)]>) -> Topology {
    let ends = edges.iter().flat_map(|(from, to)| [(from, true), (to, false)]);
    let degree = ends.counts().into_values().max().unwrap_or(0) as u64;
    Topology::Graph(edges, degree)
}

/// The most even factors of `ranks`, largest first.
pub fn grid(ranks: u32, dimensions: u32) -> Vec<u32> {
    if dimensions == 1 {
        return vec![ranks];
    }
    let sides = (1..=ranks).filter(|side| ranks.is_multiple_of(*side));
    let mut large_enough =
        sides.filter(|side| u64::from(*side).saturating_pow(dimensions) >= ranks.into());
    let even = large_enough.find_map(|side| {
        let rest = grid(ranks / side, dimensions - 1);
        (rest[0] <= side).then(|| [vec![side], rest].concat())
    });
    even.expect("`ranks` by 1 by 1 is a grid")
}

/// The rank at `steps` from `rank`, in row-major order, wrapping around.
fn moved(grid: &[u32], rank: Rank, steps: &[i64]) -> Rank {
    let (mut result, mut scale) = (0, 1);
    for (side, step) in grid.iter().zip(steps).rev() {
        result += scale * (i64::from(rank / scale % side) + step).rem_euclid((*side).into()) as u32;
        scale *= side;
    }
    result
}

impl Topology {
    pub const RING: Topology = Topology::Cart(1);

    /// The grid, and the steps to each neighbour in MPI's order.
    fn steps(&self, ranks: u32) -> (Vec<u32>, Vec<Vec<i64>>) {
        match *self {
            Topology::Cart(dimensions) => {
                let unit = |(axis, step)| {
                    (0..dimensions).map(|d| if d == axis { step } else { 0 }).collect()
                };
                (
                    grid(ranks, dimensions),
                    (0..dimensions).cartesian_product([-1, 1]).map(unit).collect(),
                )
            }
            Topology::Stencil { dimensions, radius } => {
                let cube = (0..dimensions)
                    .map(|_| -i64::from(radius)..=radius.into())
                    .multi_cartesian_product();
                (
                    grid(ranks, dimensions),
                    cube.filter(|steps| steps.iter().any(|step| *step != 0)).collect(),
                )
            }
            Topology::Graph(..) => Default::default(),
        }
    }

    pub fn targets(&self, rank: Rank, ranks: u32) -> Vec<Rank> {
        if let Topology::Graph(edges, _) = self {
            return edges.iter().filter(|edge| edge.0 == rank).map(|edge| edge.1).collect();
        }
        let (grid, steps) = self.steps(ranks);
        steps.iter().map(|steps| moved(&grid, rank, steps)).collect()
    }

    /// In the order of the receive buffer's blocks.
    pub fn sources(&self, rank: Rank, ranks: u32) -> Vec<Source> {
        let targets = self.targets(rank, ranks).into_iter().enumerate();
        match self {
            // What the lower neighbour sends upwards arrives from below, also on a side of 1 or 2.
            Topology::Cart(_) => {
                targets.map(|(edge, rank)| Source { rank, edge: edge ^ 1 }).collect()
            }
            // The steps are symmetric: the last undoes the first.
            Topology::Stencil { .. } => {
                targets.rev().enumerate().map(|(edge, (_, rank))| Source { rank, edge }).collect()
            }
            Topology::Graph(edges, _) => {
                (edges.iter().enumerate().filter(|(_, edge)| edge.1 == rank))
                    .map(|(at, (from, _))| Source {
                        rank: *from,
                        edge: edges[..at].iter().filter(|e| e.0 == *from).count(),
                    })
                    .collect()
            }
        }
    }

    /// The most edges that leave or reach one rank.
    pub fn degree(&self) -> u64 {
        match self {
            Topology::Cart(dimensions) => 2 * u64::from(*dimensions),
            Topology::Stencil { dimensions, radius } => {
                (2 * u64::from(*radius) + 1).saturating_pow(*dimensions) - 1
            }
            Topology::Graph(_, degree) => *degree,
        }
    }

    pub fn refusal(&self, ranks: u32) -> Option<String> {
        match self {
            Topology::Cart(_) => None,
            Topology::Stencil { dimensions, radius } => {
                let sides = grid(ranks, *dimensions);
                (sides.iter().any(|side| *side <= 2 * radius)).then(|| {
                    format!(
                        "{self} needs sides over {}, but {ranks} ranks give {}",
                        2 * radius,
                        sides.iter().join("x")
                    )
                })
            }
            Topology::Graph(edges, _) => {
                let last = edges.iter().map(|(from, to)| from.max(to)).max()?;
                (*last >= ranks)
                    .then(|| format!("the graph names rank {last}, but there are {ranks} ranks"))
            }
        }
    }
}

/// Reads `ring`, `cart:2`, `stencil:2:1` or `graph:0>1 1>2`.
impl FromStr for Topology {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (kind, rest) = typed.split_once(':').unwrap_or((typed, ""));
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let dimensions = |text| number(text).filter(|count| (1..=MOST_DIMENSIONS).contains(count));
        let edge =
            |text: &str| text.split_once('>').and_then(|(from, to)| number(from).zip(number(to)));
        let topology = match choose("topology", kind, &["ring", "cart", "stencil", "graph"])? {
            "ring" => rest.is_empty().then_some(Topology::RING),
            "cart" => dimensions(rest).map(Topology::Cart),
            "stencil" => rest.split_once(':').and_then(|(count, radius)| {
                Some(Topology::Stencil { dimensions: dimensions(count)?, radius: number(radius)? })
            }),
            _ => {
                let tight = rest.split('>').map(str::trim).join(">");
                tight.split_whitespace().map(edge).collect::<Option<_>>().map(graph)
            }
        };
        topology.filter(|topology| (1..=MOST_NEIGHBOURS.into()).contains(&topology.degree())).ok_or_else(|| {
            format!(
                "`{typed}` is not a topology of up to {MOST_DIMENSIONS} dimensions and {MOST_NEIGHBOURS} \
                 neighbours. Write ring, cart:DIMENSIONS, stencil:DIMENSIONS:RADIUS or \"graph:0>1 1>0\""
            )
        })
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Topology::Cart(1) => write!(f, "ring"),
            Topology::Cart(dimensions) => write!(f, "cart:{dimensions}"),
            Topology::Stencil { dimensions, radius } => write!(f, "stencil:{dimensions}:{radius}"),
            Topology::Graph(edges, _) => {
                write!(
                    f,
                    "graph:{}",
                    edges.iter().map(|(from, to)| format!("{from}>{to}")).join(" ")
                )
            }
        }
    }
}

saved_as_text!(Topology);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grids_are_as_even_as_can_be() {
        assert_eq!(
            [grid(12, 2), grid(7, 2), grid(72, 3), grid(2, 3)],
            [vec![4, 3], vec![7, 1], vec![6, 4, 3], vec![2, 1, 1]]
        );
    }

    #[test]
    fn every_incoming_edge_is_an_outgoing_edge_of_its_source() {
        for typed in ["ring", "cart:2", "cart:3", "stencil:2:1", "graph:0>1 0 > 1 1>0 1>1"] {
            let topology: Topology = typed.parse().unwrap();
            assert_eq!(topology.to_string().parse(), Ok(topology.clone()));
            for ranks in (2..=20).filter(|ranks| topology.refusal(*ranks).is_none()) {
                let sources = (0..ranks).flat_map(|rank| {
                    topology.sources(rank, ranks).into_iter().map(move |s| (rank, s))
                });
                let sources: Vec<_> = sources.collect();
                assert!(
                    sources
                        .iter()
                        .all(|(rank, s)| topology.targets(s.rank, ranks)[s.edge] == *rank)
                );
                assert!(
                    sources.iter().map(|(_, s)| (s.rank, s.edge)).all_unique(),
                    "{typed} {ranks}"
                );
            }
        }
    }

    #[test]
    fn bad_topologies_are_refused() {
        for typed in [
            "cart",
            "cart:0",
            "cart:9",
            "stencil:8:9",
            "stencil:1:0",
            "graph:",
            "graph:0-1",
            "ring:2",
        ] {
            assert!(typed.parse::<Topology>().is_err(), "{typed}");
        }
    }
}
