//! What one rank gives to a collective, and what it must hold afterwards.

use super::payload::{Flow, mix};
use super::reduction::Reduction;
use super::{check_repeated, period};
use crate::model::Rank;
use crate::model::case::Case;
use crate::model::collective::{Collective, share_of};
use crate::model::fault::{Damage, FaultKind};
use crate::model::topology::Source;
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::Call;
use crate::worker::memory::Bytes;
use crate::worker::memory::filling::Filling;

/// The receiver in the flow of a block that goes to several.
const EVERYONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
enum Content {
    /// `to` is a rank, an edge of the sender, or [`EVERYONE`].
    Payload {
        from: Rank,
        to: u32,
    },
    Contribution,
    /// The reduction over the first `ranks` ranks, from this element on.
    Reduced {
        ranks: u32,
        first: u64,
    },
}

#[derive(Default)]
struct Blocks {
    given: Vec<(Span, Content)>,
    expected: Vec<(Span, Content)>,
}

pub struct CollectiveModel<'a> {
    case: &'a Case,
    which: Collective,
    me: Rank,
    targets: u32,
    sources: Vec<Source>,
}

impl<'a> CollectiveModel<'a> {
    pub fn new(case: &'a Case, which: Collective, me: Rank) -> Self {
        let topology = case.topology.as_ref();
        let targets = topology.map_or(0, |topology| topology.targets(me, case.ranks).len() as u32);
        let sources = topology.map(|topology| topology.sources(me, case.ranks)).unwrap_or_default();
        CollectiveModel { case, which: which.plain(), me, targets, sources }
    }

    fn blocks(&self, size: u64, Call { root, send, recv }: Call) -> Blocks {
        use Collective::*;
        let (me, ranks, is_root) = (self.me, self.case.ranks, self.me == root);
        let block = |buffer: Span, nth: u32| Span {
            offset: buffer.offset + (u64::from(nth) * size) as usize,
            len: size as usize,
        };
        let payload = |buffer, nth, from, to| (block(buffer, nth), Content::Payload { from, to });
        // In place, a rank's input lies in its receive buffer. With a root, only the root's does.
        let in_place = self.case.in_place == Some(true) && (is_root || !self.which.has_root());
        let input = if in_place { recv } else { send };
        let reduced = |ranks| vec![(block(recv, 0), Content::Reduced { ranks, first: 0 })];
        let given = match self.which {
            Barrier => vec![],
            Bcast | Scatter if !is_root => vec![],
            Bcast => vec![payload(recv, 0, me, EVERYONE)],
            Scatter => (0..ranks).map(|to| payload(send, to, me, to)).collect(),
            Gather | Allgather | NeighborAllgather => {
                vec![payload(input, if in_place { me } else { 0 }, me, EVERYONE)]
            }
            Alltoall => (0..ranks).map(|to| payload(input, to, me, to)).collect(),
            NeighborAlltoall => {
                (0..self.targets).map(|edge| payload(send, edge, me, edge)).collect()
            }
            _ => vec![(block(input, 0), Content::Contribution)],
        };
        let neighbours = (0..).zip(&self.sources);
        let expected = match self.which {
            Barrier => vec![],
            Gather | Reduce if !is_root => vec![],
            // The standard leaves rank 0's result undefined.
            Exscan if me == 0 => vec![],
            Bcast => vec![payload(recv, 0, root, EVERYONE)],
            Scatter if in_place => vec![payload(send, me, me, me)],
            Scatter => vec![payload(recv, 0, root, me)],
            Gather | Allgather => {
                (0..ranks).map(|from| payload(recv, from, from, EVERYONE)).collect()
            }
            Alltoall => (0..ranks).map(|from| payload(recv, from, from, me)).collect(),
            NeighborAllgather => {
                neighbours.map(|(nth, source)| payload(recv, nth, source.rank, EVERYONE)).collect()
            }
            NeighborAlltoall => neighbours
                .map(|(nth, source)| payload(recv, nth, source.rank, source.edge as u32))
                .collect(),
            ReduceScatter | ReduceScatterBlock => {
                let share = share_of(size / self.case.width(), me, ranks);
                let len = ((share.end - share.start) * self.case.width()) as usize;
                Vec::from_iter((len > 0).then_some((
                    Span { len, ..recv },
                    Content::Reduced { ranks, first: share.start },
                )))
            }
            Scan => reduced(me + 1),
            Exscan => reduced(me),
            _ => reduced(ranks),
        };
        Blocks { given, expected }
    }

    /// All that this rank gives to the call, and all that it gets.
    pub fn extents(&self, size: u64, call: Call) -> [Span; 2] {
        let Blocks { given, mut expected } = self.blocks(size, call);
        // A root that only sends is checked, but gets nothing.
        let keeps_its_own = self.which == Collective::Bcast
            || self.which == Collective::Scatter && self.case.in_place == Some(true);
        if keeps_its_own && call.root == self.me {
            expected.clear();
        }
        // Blocks are adjacent, and in order.
        [given, expected].map(|blocks| match blocks.first().zip(blocks.last()) {
            Some(((first, _), (last, _))) => {
                Span { len: last.range().end - first.offset, ..*first }
            }
            None => Span::default(),
        })
    }

    /// One period of a reduction's elements.
    fn elements(&self, seed: u64, message: u64, content: Content, len: usize) -> Vec<u8> {
        let (datatype, op) = self.case.datatype.zip(self.case.op).expect("a reduction has both");
        let reduction = Reduction {
            datatype,
            op,
            ranks: self.case.ranks,
            key: mix(seed).wrapping_add(mix(message)),
        };
        match content {
            Content::Reduced { ranks, first } => {
                period(datatype, reduction.period(), first, len, |index| {
                    reduction.result(index, ranks)
                })
            }
            _ => period(datatype, reduction.period(), 0, len, |index| {
                reduction.contribution(index, self.me)
            }),
        }
    }

    pub fn fill(&self, memory: &mut Bytes, seed: u64, size: u64, message: u64, call: Call) {
        let Blocks { given, expected } = self.blocks(size, call);
        // Inputs last: in place, they lie where the results will.
        for (span, content) in expected {
            let buffer = memory.part(span);
            match content {
                Content::Payload { from, to } => Flow::new(seed, from, to).poison(message, buffer),
                _ => buffer
                    .poison(Filling::Repeated(&self.elements(seed, message, content, span.len))),
            }
        }
        for (span, content) in given {
            let buffer = memory.part(span);
            match content {
                Content::Payload { from, to } => Flow::new(seed, from, to).fill(message, buffer),
                _ => {
                    buffer.fill(Filling::Repeated(&self.elements(seed, message, content, span.len)))
                }
            }
        }
    }

    /// The number of blocks that were right, or the first wrong one with its sender.
    pub fn check(
        &self,
        memory: &mut Bytes,
        seed: u64,
        size: u64,
        message: u64,
        call: Call,
    ) -> Result<u64, (Option<Rank>, Damage)> {
        let Blocks { given, expected } = self.blocks(size, call);
        // Offsets count from the start of the buffer.
        let mut check = |buffer: Span, &(span, content): &(Span, Content)| {
            let start = span.offset.saturating_sub(buffer.offset) as u64;
            self.check_block(&memory.part(span), seed, message, content).map_err(|damage| Damage {
                offset: damage.offset.map(|offset| start + offset),
                ..damage
            })
        };
        for block in &expected {
            let from = if let Content::Payload { from, .. } = block.1 { Some(from) } else { None };
            check(call.recv, block).map_err(|damage| (from, damage))?;
        }
        for block in given.iter().filter(|(span, _)| call.send.range().contains(&span.offset)) {
            let kind = FaultKind::TouchedInput;
            check(call.send, block).map_err(|damage| (None, Damage { kind, ..damage }))?;
        }
        Ok(expected.len() as u64)
    }

    fn check_block(
        &self,
        block: &Bytes,
        seed: u64,
        message: u64,
        content: Content,
    ) -> Result<(), Damage> {
        if let Content::Payload { from, to } = content {
            return Flow::new(seed, from, to).check(message, block, block.size());
        }
        let elements = self.elements(seed, message, content, block.size());
        check_repeated(
            self.case.datatype.expect("a reduction"),
            &elements,
            block,
            FaultKind::WrongResult,
        )
    }
}
