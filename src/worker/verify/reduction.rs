//! What each rank puts into a reduction, chosen so that the result is exact at any rank count.
//!
//! Where a type has too little room for every rank's share, a different run of ranks takes part
//! in each element and the others give the op's identity.

use super::PERIOD;
use super::payload::mix;
use super::value::{Dice, Value, exact_limit};
use crate::model::Rank;
use crate::model::element::{Datatype, Op};

#[derive(Clone, Copy)]
pub struct Reduction {
    pub datatype: Datatype,
    pub op: Op,
    pub ranks: u32,
    /// Differs for each message.
    pub key: u64,
}

impl Reduction {
    /// Each element of the result costs a step per rank, so many ranks get a shorter period.
    pub fn period(&self) -> u64 {
        match self.ranks {
            ..=64 => PERIOD,
            65..=512 => 31,
            _ => 7,
        }
    }

    pub fn contribution(&self, element: u64, rank: Rank) -> Value {
        let Reduction { datatype, op, ranks, key } = *self;
        let shared = mix(key ^ mix(element));
        let mut dice = Dice(shared ^ mix(u64::from(rank) + 1));
        let place = u128::from((u64::from(rank) + (shared >> 8)) % u64::from(ranks));
        let (limit, whole) = (exact_limit(datatype), |number| Value::whole(datatype, number));
        let width = 8 * u128::from(datatype.width());
        let bit = |nth: u128| 1 << ((nth + u128::from(shared >> 32)) % width);
        // One bit each, and one that the first two share, which tells an or from a sum.
        let own_bits = || match place {
            0 | 1 => bit(place) | bit(width - 2),
            _ if place < width - 2 => bit(place),
            _ => 0,
        };
        // 2 and 4 share no bit and are not 1, so no bitwise op passes for a logical one.
        let truth = |holds: bool| whole(if holds { 2 << (place % 2) } else { 0 });
        match op {
            Op::Sum => {
                let sharers = (limit / 2).min(ranks.into());
                // One sign for all, so that no two shares cancel.
                let mut part = |bit: u64| (dice.up_to(limit / sharers), shared & bit != 0);
                if place < sharers {
                    Value::from_parts(datatype, part(1), part(2))
                } else {
                    whole(0)
                }
            }
            Op::Prod if place >= limit.ilog(3).into() => whole(1),
            // 2 or 3, and for a complex type also 2 + i: never larger than 3.
            Op::Prod => match dice.flip() {
                true => Value::from_parts(datatype, (2, dice.flip()), (1, dice.flip())),
                false => whole(3),
            },
            Op::Bor => Value::from_bits(datatype, own_bits()),
            Op::Band => Value::from_bits(datatype, !own_bits()),
            // None, one or two ranks decide.
            Op::Lor => truth(place < u128::from(shared % 3)),
            Op::Land => truth(place >= u128::from(shared % 3)),
            Op::Lxor => truth(dice.flip()),
            _ => dice.value(datatype, limit),
        }
    }

    /// Over the first `ranks` ranks, of which there is at least one.
    pub fn result(&self, element: u64, ranks: u32) -> Value {
        let shares = (0..ranks).map(|rank| self.contribution(element, rank));
        shares
            .reduce(|total, share| total.apply(self.datatype, self.op, share, share))
            .expect("a rank")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(ranks: u32) -> impl Iterator<Item = Reduction> {
        let pairs = itertools::iproduct!(Datatype::arithmetic(), Op::reductions());
        let legal = pairs.filter(|(datatype, op)| op.is_defined_on(**datatype));
        legal.map(move |(datatype, op)| Reduction { datatype: *datatype, op: *op, ranks, key: 9 })
    }

    fn magnitude(value: Value) -> f64 {
        match value {
            Value::Signed(number) => number.unsigned_abs() as f64,
            Value::Unsigned(number) => number as f64,
            Value::Floating(real, imaginary) => real.abs().max(imaginary.abs()),
        }
    }

    #[test]
    fn no_order_of_summing_or_multiplying_can_overflow_or_round() {
        for reduction in [2, 3, 5, 200, 5000].into_iter().flat_map(all) {
            for element in 0..4 {
                let sizes = (0..reduction.ranks).map(|rank| reduction.contribution(element, rank));
                let norm = |value| {
                    if let Value::Floating(a, b) = value {
                        f64::hypot(a, b)
                    } else {
                        magnitude(value)
                    }
                };
                let bound: f64 = match reduction.op {
                    Op::Sum => sizes.map(magnitude).sum(),
                    Op::Prod => sizes.map(norm).product(),
                    _ => continue,
                };
                assert!(
                    bound <= exact_limit(reduction.datatype) as f64,
                    "{} {}",
                    reduction.op,
                    reduction.datatype
                );
            }
        }
    }

    #[test]
    fn no_other_op_passes_for_any_op() {
        for (reduction, other) in
            itertools::iproduct!([2, 3, 9].into_iter().flat_map(all), Op::reductions())
        {
            let Reduction { datatype, op, ranks, .. } = reduction;
            let by_other = |element| {
                let shares = (0..ranks).map(|rank| reduction.contribution(element, rank));
                shares.reduce(|total, share| total.apply(datatype, *other, share, share))
            };
            if op != *other && other.is_defined_on(datatype) {
                assert!(
                    (0..40)
                        .any(|element| by_other(element) != Some(reduction.result(element, ranks))),
                    "{other} passes for {op} on {datatype}"
                );
            }
        }
    }

    #[test]
    fn leaving_out_any_rank_changes_some_element() {
        for reduction in all(5) {
            let Reduction { datatype, op, .. } = reduction;
            for absent in 0..5 {
                let without = |element| {
                    let shares = (0..5)
                        .filter(|rank| *rank != absent)
                        .map(|rank| reduction.contribution(element, rank));
                    shares.reduce(|total, share| total.apply(datatype, op, share, share))
                };
                assert!(
                    (0..100).any(|element| without(element) != Some(reduction.result(element, 5))),
                    "{op} {datatype}"
                );
            }
        }
    }
}
