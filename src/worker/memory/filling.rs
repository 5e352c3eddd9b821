//! The two ways to fill a buffer, as the host does them. assets/kernels.cu does the same on a GPU.

use multiversion::multiversion;

/// Odd, so that no two words of a buffer are equal.
pub const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug)]
pub enum Filling<'a> {
    /// Word `i` is this plus `i * STEP`.
    Counting(u64),
    Repeated(&'a [u8]),
}

/// What each word of a filling is combined with by exclusive or.
pub const AS_IS: u64 = 0;
pub const INVERTED: u64 = u64::MAX;

impl Filling<'_> {
    pub fn write(self, buffer: &mut [u8], mask: u64) {
        match self {
            Filling::Counting(first) => count(buffer, first, mask),
            Filling::Repeated(period) => {
                for piece in buffer.chunks_mut(period.len().max(1)) {
                    piece.iter_mut().zip(period).for_each(|(to, from)| *to = from ^ mask as u8);
                }
            }
        }
    }

    pub fn is_in(self, buffer: &[u8]) -> bool {
        match self {
            Filling::Counting(first) => counts(buffer, first),
            Filling::Repeated(period) => {
                buffer.chunks(period.len().max(1)).all(|piece| period.starts_with(piece))
            }
        }
    }
}

// The instruction set is chosen at run time, since binaries move between nodes.
#[multiversion(targets("x86_64+avx2"))]
fn count(buffer: &mut [u8], mut word: u64, mask: u64) {
    let (words, tail) = buffer.as_chunks_mut::<8>();
    for bytes in words {
        *bytes = (word ^ mask).to_le_bytes();
        word = word.wrapping_add(STEP);
    }
    tail.iter_mut().zip((word ^ mask).to_le_bytes()).for_each(|(byte, value)| *byte = value);
}

#[multiversion(targets("x86_64+avx2"))]
fn counts(buffer: &[u8], mut word: u64) -> bool {
    let (words, tail) = buffer.as_chunks::<8>();
    let mut differences = 0;
    for bytes in words {
        differences |= u64::from_le_bytes(*bytes) ^ word;
        word = word.wrapping_add(STEP);
    }
    differences == 0 && tail.iter().zip(word.to_le_bytes()).all(|(byte, value)| *byte == value)
}
