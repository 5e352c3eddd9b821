//! One counter that every rank increments: it must show each update, and hand out no value twice.

use serde::{Deserialize, Serialize};

use super::value::Value;
use crate::model::element::Datatype;
use crate::model::fault::{Damage, FaultKind};

pub struct Counter {
    datatype: Datatype,
    start: u128,
    updates: u64,
}

/// Which of the counter's values have been fetched, as bits from its start.
#[derive(Default, Serialize, Deserialize)]
pub struct Tickets {
    taken: Vec<u64>,
    twice: Option<u64>,
}

impl Tickets {
    fn add(&mut self, word: usize, bits: u64) {
        self.taken.resize(self.taken.len().max(word + 1), 0);
        let shared = self.taken[word] & bits;
        self.twice = self
            .twice
            .or((shared != 0).then(|| word as u64 * 64 + u64::from(shared.trailing_zeros())));
        self.taken[word] |= bits;
    }

    pub fn merge(&mut self, other: Tickets) {
        self.twice = self.twice.or(other.twice);
        other.taken.into_iter().enumerate().for_each(|(word, bits)| self.add(word, bits));
    }
}

impl Counter {
    /// Each batch starts elsewhere, so that the last one's values do not pass.
    pub fn new(datatype: Datatype, first_message: u64, updates: u64) -> Counter {
        Counter { datatype, start: (first_message % (1 << 20) * 257 + 1).into(), updates }
    }

    pub fn fill_start(&self, element: &mut [u8]) {
        Value::whole(self.datatype, self.start).store(self.datatype, element);
    }

    pub fn fill_step(&self, element: &mut [u8]) {
        Value::whole(self.datatype, 1).store(self.datatype, element);
    }

    pub fn check_end(&self, element: &[u8]) -> Result<(), Damage> {
        let expected = Value::whole(self.datatype, self.start + u128::from(self.updates));
        let found = Value::load(self.datatype, element);
        if found == expected {
            Ok(())
        } else {
            Err(Damage::of_value(FaultKind::LostUpdate, expected, found))
        }
    }

    pub fn take(&self, fetched: &[u8], tickets: &mut Tickets) -> Result<(), Damage> {
        let value = Value::load(self.datatype, fetched);
        let ticket = value.bits().wrapping_sub(self.start);
        if ticket >= self.updates.into() {
            let range = format!("{} to {}", self.start, self.start + u128::from(self.updates) - 1);
            return Err(Damage::of_value(FaultKind::WrongFetch, range, value));
        }
        tickets.add(ticket as usize / 64, 1 << (ticket % 64));
        Ok(())
    }

    pub fn repeat(&self, all: &Tickets) -> Option<Damage> {
        let value = self.start + u128::from(all.twice?);
        Some(Damage::of_value(
            FaultKind::RepeatedFetch,
            "each value once",
            format!("{value} twice"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_two_ranks_fetched_is_found() {
        let counter = Counter::new(Datatype::Int32, 0, 200);
        let fetched = |values: &[i32]| {
            let mut tickets = Tickets::default();
            values
                .iter()
                .for_each(|value| counter.take(&value.to_le_bytes(), &mut tickets).unwrap());
            tickets
        };
        let mut all = fetched(&[1, 150]);
        all.merge(fetched(&[2, 200]));
        assert_eq!(counter.repeat(&all), None);
        all.merge(fetched(&[3, 150]));
        assert_eq!(counter.repeat(&all).unwrap().received, "150 twice");
        assert!(counter.take(&201i32.to_le_bytes(), &mut all).is_err());
    }
}
