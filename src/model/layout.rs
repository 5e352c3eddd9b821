//! Derived datatypes: which elements of a buffer are sent, and which are gaps.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;

use super::names::{choose, saved_as_text};

/// Counts are in elements. A buffer holds whole tiles, and a point's size includes the gaps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Contiguous,
    Vector {
        stride: u32,
        block: u32,
    },
    /// Rising blocks within a tile.
    Indexed {
        tile: u32,
        blocks: Arc<[Range<u32>]>,
    },
}

impl Layout {
    pub fn tile(&self) -> u64 {
        match self {
            Layout::Contiguous => 1,
            Layout::Vector { stride: tile, .. } | Layout::Indexed { tile, .. } => (*tile).into(),
        }
    }

    pub fn blocks(&self) -> Vec<Range<u32>> {
        match self {
            Layout::Contiguous => Vec::from_iter(Some(0..1)),
            Layout::Vector { block, .. } => Vec::from_iter(Some(0..*block)),
            Layout::Indexed { blocks, .. } => blocks.to_vec(),
        }
    }

    /// For each element of a tile, whether it is sent.
    pub fn mask(&self) -> Vec<bool> {
        let mut mask = vec![false; self.tile() as usize];
        self.blocks().into_iter().flatten().for_each(|element| mask[element as usize] = true);
        mask
    }

    /// How much of `amount`, in bytes or elements, is sent.
    pub fn sent_of(&self, amount: u64) -> u64 {
        amount / self.tile() * self.blocks().iter().map(|block| block.len() as u64).sum::<u64>()
    }
}

const LONGEST_TILE: u32 = 1 << 24;

/// Reads `contiguous`, `vector:STRIDE:BLOCK` or `indexed:TILE:START+LENGTH START+LENGTH`.
impl FromStr for Layout {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let tight = typed.split('+').map(str::trim).join("+");
        let parts: Vec<&str> = tight.split(':').collect();
        let number = |text: &str| text.trim().parse::<u32>().ok().filter(|n| *n <= LONGEST_TILE);
        let block = |text: &str| {
            let (start, len) = text.split_once('+')?;
            Some(number(start)?..number(start)? + number(len)?)
        };
        let layout = match (
            choose("layout", parts[0], &["contiguous", "vector", "indexed"])?,
            &parts[1..],
        ) {
            ("contiguous", []) => Some(Layout::Contiguous),
            ("vector", [stride, block]) => number(stride)
                .zip(number(block))
                .map(|(stride, block)| Layout::Vector { stride, block }),
            ("indexed", [tile, blocks]) => (number(tile)
                .zip(blocks.split_whitespace().map(block).collect()))
            .map(|(tile, blocks)| Layout::Indexed { tile, blocks }),
            _ => None,
        };
        let fits = |layout: &Layout| {
            let blocks = layout.blocks();
            blocks.iter().all(|block| !block.is_empty())
                && blocks.iter().tuple_windows().all(|(a, b)| a.end <= b.start)
                && blocks.last().is_some_and(|last| u64::from(last.end) <= layout.tile())
        };
        layout.filter(fits).ok_or_else(|| {
            format!(
                "`{typed}` is not a layout. Write contiguous, vector:STRIDE:BLOCK or \
                 \"indexed:TILE:START+LENGTH ...\", with rising blocks that fit the stride or tile"
            )
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Layout::Contiguous => write!(f, "contiguous"),
            Layout::Vector { stride, block } => write!(f, "vector:{stride}:{block}"),
            Layout::Indexed { tile, blocks } => {
                let blocks = blocks.iter().map(|block| format!("{}+{}", block.start, block.len()));
                write!(f, "indexed:{tile}:{}", blocks.format(" "))
            }
        }
    }
}

saved_as_text!(Layout);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_knows_what_it_sends() {
        let layout: Layout = "Indexed:5: 0+1 2+2".parse().unwrap();
        assert_eq!((layout.mask(), layout.sent_of(50)), (vec![true, false, true, true, false], 30));
        assert_eq!(layout.to_string().parse(), Ok(layout));
    }

    #[test]
    fn blocks_must_fit_and_rise() {
        for typed in [
            "vector:2:3",
            "vector:0:0",
            "vector:4",
            "indexed:8:2+2 3+1",
            "indexed:2:1+2",
            "indexed:4:",
        ] {
            assert!(typed.parse::<Layout>().is_err(), "{typed}");
        }
    }
}
