//! A payload of its own for each message, written and checked at memory speed.
//!
//! Word `i` of a message is `first + i * STEP`. `first` comes from the seed, the sender, the
//! receiver and the message's number, so a stale, swapped, shifted or misdelivered one fails.

use super::damage;
use crate::model::Member;
use crate::model::fault::{Damage, FaultKind};
use crate::worker::memory::Bytes;
use crate::worker::memory::filling::{Filling, STEP};

const STEP_INVERSE: u64 = 0xf1de_83e1_9937_733d;
/// The first byte counts messages, so that even 1 B messages differ. A prime period keeps that
/// true for buffers that are reused every 2^n messages.
const FIRST_BYTE_PERIOD: u64 = 251;
/// How many messages before and after a wrong one are searched for its bytes.
const SEARCH: u64 = 1 << 17;

/// SplitMix64's finaliser.
pub fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The messages from one member to another.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    key: u64,
    phase: u64,
}

impl Flow {
    pub fn new(seed: u64, from: Member, to: Member) -> Flow {
        let (from, to) = (u64::from(from), u64::from(to));
        let phase = seed % FIRST_BYTE_PERIOD + 97 * from + 31 * to;
        Flow { key: mix(mix(seed) ^ (from << 32 | to)), phase }
    }

    fn first_word(self, message: u64) -> u64 {
        mix(self.key.wrapping_add(message)) << 8 | ((self.phase + message) % FIRST_BYTE_PERIOD)
    }

    fn filling(self, message: u64) -> Filling<'static> {
        Filling::Counting(self.first_word(message))
    }

    pub fn fill<'a>(self, message: u64, buffer: impl Into<Bytes<'a>>) {
        buffer.into().fill(self.filling(message));
    }

    /// Makes every byte differ from the message's, so that a receive that writes nothing fails.
    pub fn poison<'a>(self, message: u64, buffer: impl Into<Bytes<'a>>) {
        buffer.into().poison(self.filling(message));
    }

    /// `length` is what the library says arrived.
    pub fn check(self, message: u64, buffer: &Bytes, length: usize) -> Result<(), Damage> {
        let diagnose = |bytes: &[u8]| Err(self.diagnose(message, bytes, length));
        match length == buffer.size() {
            true => buffer.check(self.filling(message), diagnose),
            false => buffer.read(diagnose),
        }
    }

    /// `sent` says for each byte of a tile whether it travels. The others must still be poison.
    pub fn check_with_gaps(self, message: u64, buffer: &[u8], sent: &[bool]) -> Result<(), Damage> {
        let mut expected = vec![0; buffer.len()];
        self.fill(message, &mut expected);
        for (byte, sent) in expected.iter_mut().zip(sent.iter().cycle()) {
            *byte = if *sent { *byte } else { !*byte };
        }
        if expected == buffer {
            return Ok(());
        }
        let explain = |offset: usize| {
            if sent[offset % sent.len()] { FaultKind::Corrupt } else { FaultKind::TouchedGap }
        };
        damage(&expected, buffer, explain).map_or(Ok(()), Err)
    }

    #[cold]
    fn diagnose(self, message: u64, buffer: &[u8], length: usize) -> Damage {
        // One byte longer if more arrived than was sent, so that there is a difference to show.
        let mut expected = vec![0; buffer.len() + usize::from(length > buffer.len())];
        self.fill(message, &mut expected);
        let received = &buffer[..length.min(buffer.len())];
        let explain = |offset| match length < buffer.len() {
            true => FaultKind::Short { length: length as u64 },
            false => self.explain(message, &expected, received, offset),
        };
        damage(&expected, received, explain).expect("the quick check found a difference")
    }

    fn explain(self, message: u64, expected: &[u8], received: &[u8], offset: usize) -> FaultKind {
        let wrong = received.iter().zip(expected).skip(offset).take(8);
        if offset < received.len() && wrong.into_iter().all(|(got, wanted)| *got == !*wanted) {
            return FaultKind::Unwritten;
        }
        // Less than a word could match another message by chance.
        let index = offset.div_ceil(8);
        let Some(word) = received.as_chunks().0.get(index) else { return FaultKind::Corrupt };
        let first = u64::from_le_bytes(*word).wrapping_sub(STEP.wrapping_mul(index as u64));
        let words_off = first.wrapping_sub(self.first_word(message)).wrapping_mul(STEP_INVERSE);
        let mut nearby = message.saturating_sub(SEARCH)..message + SEARCH;
        match nearby.find(|other| self.first_word(*other) == first) {
            Some(matches) if matches < message => FaultKind::Stale { matches },
            Some(matches) if matches > message => FaultKind::Swapped { matches },
            None if (index as u64).wrapping_add(words_off) <= received.len() as u64 / 8 => {
                FaultKind::Shifted { by: words_off as i64 * 8 }
            }
            _ => FaultKind::Corrupt,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn filled(flow: Flow, message: u64, len: usize) -> Vec<u8> {
        let mut buffer = vec![0; len];
        flow.fill(message, &mut buffer);
        buffer
    }

    fn check(flow: Flow, message: u64, buffer: &[u8], length: usize) -> Result<(), Damage> {
        flow.check(message, &Bytes::Host(&mut buffer.to_vec()), length)
    }

    #[test]
    fn faults_are_told_apart() {
        let flow = Flow::new(7, 0, 1);
        let kind = |buffer: &[u8], length| check(flow, 100, buffer, length).unwrap_err().kind;
        assert_eq!(kind(&filled(flow, 36, 64), 64), FaultKind::Stale { matches: 36 });
        assert_eq!(kind(&filled(flow, 101, 64), 64), FaultKind::Swapped { matches: 101 });
        assert_eq!(kind(&filled(flow, 100, 64), 63), FaultKind::Short { length: 63 });
        assert_eq!(kind(&filled(Flow::new(7, 1, 0), 100, 64), 64), FaultKind::Corrupt);
        assert_eq!(kind(&[], 1), FaultKind::Corrupt);
        let mut shifted = filled(flow, 100, 64);
        shifted.copy_within(0..48, 16);
        assert_eq!(kind(&shifted, 64), FaultKind::Shifted { by: -16 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn a_flipped_bit_is_found_at_its_offset(
            seed: u64, message in 0..1u64 << 40, len in 1..700usize, at: prop::sample::Index, bit in 0..8,
        ) {
            let flow = Flow::new(seed, 0, 1);
            let mut buffer = filled(flow, message, len);
            prop_assert_eq!(check(flow, message, &buffer, len), Ok(()));
            buffer[at.index(len)] ^= 1u8 << bit;
            let damage = check(flow, message, &buffer, len).unwrap_err();
            prop_assert_eq!((damage.offset, damage.wrong_bytes), (Some(at.index(len) as u64), Some(1)));
        }

        #[test]
        fn any_byte_left_unwritten_is_found(seed: u64, len in 1..100usize) {
            let flow = Flow::new(seed, 1, 0);
            let mut buffer = vec![0; len];
            flow.poison(5, &mut buffer);
            let damage = check(flow, 5, &buffer, len).unwrap_err();
            prop_assert_eq!((damage.kind, damage.wrong_bytes), (FaultKind::Unwritten, Some(len as u64)));
        }

        #[test]
        fn a_stale_single_byte_is_found(seed: u64, age in prop_oneof![1..251u64, (0..20).prop_map(|n| 1u64 << n)]) {
            let flow = Flow::new(seed, 0, 1);
            prop_assert!(check(flow, age + 9, &filled(flow, 9, 1), 1).is_err());
        }
    }
}
