//! Why a point makes no sense on its backend, as far as is known before any launch.

use super::case::{Backend, Case, RmaSync, RmaWindow, Validate};
use super::catalogue::{Access, AtomicKind, Form, Pattern, Peers};
use super::collective::{Collective, Root};
use super::element::{Class, Datatype, Op};
use super::fabric_options::Completion;
use super::units::size_text;

impl Case {
    pub fn refusal(&self, size: u64) -> Option<String> {
        (self.lacking_in_backend())
            .or_else(|| self.wrong_memory().map(String::from))
            .or_else(|| self.wrong_ranks())
            .or_else(|| self.wrong_arithmetic())
            .or_else(|| self.lacking_in_ucx())
            .or_else(|| self.wrong_size(size))
    }

    fn lacking_in_backend(&self) -> Option<String> {
        let has_it = match (self.benchmark.pattern, self.backend) {
            (Pattern::OneSided(_, Access::WriteData), backend) => backend == Backend::Libfabric,
            (_, Backend::Mpi) => true,
            _ if self.benchmark.form != Form::Plain => false,
            (Pattern::TwoSided(..) | Pattern::Copy | Pattern::Startup, _) => true,
            (Pattern::Collective(collective), _) => collective.has_textbook_form(),
            (Pattern::OneSided(..) | Pattern::Atomic(_), backend) => {
                matches!(backend, Backend::Libfabric | Backend::Ucx)
            }
            (Pattern::Pack { .. }, _) => false,
        };
        (!has_it).then(|| format!("the {} backend has no {}", self.backend, self.benchmark))
    }

    fn lacking_in_ucx(&self) -> Option<String> {
        let lack = match (self.benchmark.pattern, self.datatype.zip(self.op)) {
            _ if self.backend != Backend::Ucx => return None,
            _ if self.rma_window == Some(RmaWindow::Dynamic) => "dynamic windows".into(),
            _ if self.fabric.completion == Some(Completion::Transmit) => {
                "transmit completion".into()
            }
            (Pattern::Atomic(kind), Some((datatype, op))) => match op {
                _ if !datatype.is_integer() || ![4, 8].contains(&datatype.width()) => {
                    return Some("UCX's atomics take integers of 32 and 64 bits".into());
                }
                Op::Sum | Op::Band | Op::Bor | Op::Bxor | Op::Cswap => return None,
                Op::Write if kind == AtomicKind::Fetch => return None,
                _ => format!("{} {op}", self.benchmark),
            },
            _ => return None,
        };
        Some(format!("UCX has no {lack}"))
    }

    fn wrong_ranks(&self) -> Option<String> {
        let ranks = self.ranks;
        match (self.benchmark.pattern, self.root) {
            (Pattern::TwoSided(_, Peers::AllPaired), _) if ranks % 2 == 1 => {
                Some(format!("pairs need an even number of ranks, not {ranks}"))
            }
            (_, Some(Root::Fixed(root))) if root >= ranks => {
                Some(format!("root {root} is not among the {ranks} ranks"))
            }
            _ => self.topology.as_ref()?.refusal(ranks),
        }
    }

    fn wrong_arithmetic(&self) -> Option<String> {
        let datatype = self.datatype?;
        let (benchmark, is_mpi) = (self.benchmark, self.backend == Backend::Mpi);
        if !Datatype::arithmetic().contains(&datatype)
            && !matches!(benchmark.pattern, Pattern::Pack { .. })
        {
            return Some(format!("{datatype} is only for pack and pack-external"));
        }
        if is_mpi && matches!(datatype, Datatype::Int128 | Datatype::Uint128) {
            return Some(format!("MPI has no {datatype}"));
        }
        let op = self.op?;
        let (takes_op, is_atomic) = match benchmark.pattern {
            Pattern::Atomic(kind) => (kind.takes(op), true),
            _ => (Op::reductions().contains(&op), false),
        };
        let mpi_allows = match op {
            Op::Cswap | Op::Lor | Op::Land | Op::Lxor => datatype.is_integer(),
            _ => !op.is_comparison() && op.is_defined_on(datatype),
        };
        let counts = op == Op::Sum && datatype.is_integer() && datatype.width() >= 4;
        let is_native = datatype.class() != Class::Complex && datatype.width() <= 8;
        if !takes_op {
            Some(format!("{op} is not an op of {benchmark}"))
        } else if !mpi_allows && (is_mpi || !is_atomic) {
            Some(format!("MPI does not define {op} on {datatype}"))
        } else if !is_mpi && !is_atomic && !is_native {
            Some(format!(
                "on {}, reductions take integers up to 64 bits, float and double",
                self.backend
            ))
        } else if self.contended == Some(true) && (!counts || self.sync == Some(RmaSync::Pscw)) {
            Some(
                "a contended counter needs sum on an integer of 32 bits or more, and no pscw"
                    .into(),
            )
        } else {
            None
        }
    }

    fn wrong_size(&self, size: u64) -> Option<String> {
        let is_mpi = self.backend == Backend::Mpi;
        let is_atomic = matches!(self.benchmark.pattern, Pattern::Atomic(_));
        let is_scalar = self.contended == Some(true)
            || is_atomic && self.backend == Backend::Ucx
            || is_mpi && self.benchmark.pattern == Pattern::Atomic(AtomicKind::Compare);
        // Displacements are ints, and in the `w` forms they count bytes.
        let blocks = self
            .benchmark
            .collective()
            .filter(|c| *c != c.plain())
            .map_or(1, |c| self.most_blocks(c));
        if !size.is_multiple_of(self.grain()) {
            let unit = match (&self.layout, self.datatype) {
                _ if self.benchmark.collective() == Some(Collective::ReduceScatterBlock) => {
                    "an element for each rank".into()
                }
                (Some(layout), _) if layout.tile() > 1 => format!("one tile of {layout}"),
                (_, datatype) => format!("one {}", datatype?),
            };
            Some(format!("the size is no multiple of {}, {unit}", size_text(self.grain())))
        } else if self.validate == Validate::All && self.rotate > Some(0) {
            Some("checking all messages has its own buffers, so it cannot `rotate`".into())
        } else if is_scalar && size != self.width() {
            Some(format!("this {} works on one element", self.benchmark))
        } else if is_atomic && size == 0 {
            Some("an atomic operation needs an element".into())
        } else if is_mpi && size.saturating_mul(blocks) > i32::MAX as u64 {
            Some("MPI's counts and displacements end at 2^31 - 1".into())
        } else {
            None
        }
    }
}
