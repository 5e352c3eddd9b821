//! Operands that make each atomic op visible, and the values that it must leave and fetch.

use super::payload::mix;
use super::value::{Dice, Value, exact_limit};
use super::{PERIOD, check_repeated, inverted, period};
use crate::model::Member;
use crate::model::element::{Datatype, Op};
use crate::model::fault::{Damage, FaultKind};
use crate::worker::memory::Bytes;
use crate::worker::memory::filling::Filling;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// The target before the operation, which is also what it fetches.
    Target,
    Operand,
    Compare,
    /// The target after it.
    Result,
    /// What the buffer for the fetched value starts with.
    Unfetched,
}

pub struct Atomics {
    datatype: Datatype,
    op: Op,
    key: u64,
}

impl Atomics {
    pub fn new(datatype: Datatype, op: Op, seed: u64, origin: Member) -> Atomics {
        Atomics { datatype, op, key: mix(mix(seed) ^ u64::from(origin)) }
    }

    /// Target, operand and compare value. Any six messages in a row show every outcome.
    fn inputs(&self, message: u64, element: u64) -> [Value; 3] {
        let Atomics { datatype, op, key } = *self;
        let (mut dice, turn) = (Dice(mix(key ^ mix(message)) ^ mix(element)), message + element);
        let most = match op {
            Op::Sum => exact_limit(datatype) / 2,
            Op::Prod => (exact_limit(datatype) / 2).isqrt(),
            _ => exact_limit(datatype),
        };
        let mut distinct: Vec<Value> = Vec::new();
        while distinct.len() < 5 {
            let value = dice.value(datatype, most);
            if value != Value::whole(datatype, 1)
                && distinct.iter().all(|other| other.order(value).is_ne())
            {
                distinct.push(value);
            }
        }
        distinct.sort_by(|a, b| a.order(*b));
        let [lowest, low, middle, high, highest] = distinct[..] else {
            unreachable!("five values")
        };
        let operand = if turn.is_multiple_of(2) { highest } else { lowest };
        // 2 and 4 share no bit and are not 1, so neither a bitwise op nor no op can pass.
        let truth =
            |bit: u64, number| Value::whole(datatype, if turn & bit == 0 { 0 } else { number });
        match turn % 3 {
            _ if op.is_logical() => [truth(1, 2), truth(2, 4), low],
            0 if op != Op::Mswap => [middle, operand, middle],
            1 => [middle, operand, low],
            _ => [middle, operand, high],
        }
    }

    fn bytes(&self, part: Part, message: u64, len: usize) -> Vec<u8> {
        let bytes = period(self.datatype, PERIOD, 0, len, |element| {
            let [target, operand, compare] = self.inputs(message, element);
            match part {
                Part::Target | Part::Unfetched => target,
                Part::Operand => operand,
                Part::Compare => compare,
                Part::Result => target.apply(self.datatype, self.op, operand, compare),
            }
        });
        if part == Part::Unfetched { inverted(&bytes) } else { bytes }
    }

    pub fn fill(&self, part: Part, message: u64, buffer: Bytes) {
        let period = self.bytes(part, message, buffer.size());
        buffer.fill(Filling::Repeated(&period));
    }

    pub fn check(&self, part: Part, message: u64, buffer: &Bytes) -> Result<(), Damage> {
        let kind =
            if part == Part::Result { FaultKind::WrongTarget } else { FaultKind::WrongFetch };
        check_repeated(self.datatype, &self.bytes(part, message, buffer.size()), buffer, kind)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn no_other_op_passes_for_any_op() {
        for (datatype, seed) in itertools::iproduct!(Datatype::arithmetic(), 0..10) {
            let ops = || Op::VARIANTS.iter().filter(|op| op.is_defined_on(*datatype));
            for (op, other) in itertools::iproduct!(ops(), ops()).filter(|(op, other)| op != other)
            {
                let atomics = Atomics::new(*datatype, *op, seed, 0);
                let differs = (seed..seed + 12).any(|message| {
                    let [target, operand, compare] = atomics.inputs(message, 0);
                    target.apply(*datatype, *op, operand, compare)
                        != target.apply(*datatype, *other, operand, compare)
                });
                assert!(differs, "{other} passes for {op} on {datatype} with seed {seed}");
            }
        }
    }

    #[test]
    fn each_comparison_both_swaps_and_refuses_within_three_messages() {
        for op in Op::VARIANTS.iter().filter(|op| op.is_comparison() && **op != Op::Mswap) {
            let atomics = Atomics::new(Datatype::Double, *op, 1, 0);
            let swaps = (7..10).filter(|message| {
                atomics.bytes(Part::Result, *message, 8) != atomics.bytes(Part::Target, *message, 8)
            });
            assert!((1..3).contains(&swaps.count()), "{op}");
        }
    }
}
