//! When one rank goes down, its peers follow. Which of their troubles caused the others?

use std::collections::HashSet;

use super::Trouble;
use crate::model::Rank;
use crate::model::result::FailureKind;

/// A trouble, as the console heard of it.
pub struct Sign {
    pub trouble: Trouble,
    pub rank: Option<Rank>,
    /// Unlike other crashes it may be an effect: UCX aborts when a peer's memory goes.
    pub is_abort: bool,
}

impl Sign {
    pub fn of(rank: Option<Rank>, trouble: Trouble) -> Sign {
        Sign { trouble, rank, is_abort: false }
    }

    fn kind(&self) -> Option<FailureKind> {
        match self.trouble {
            Trouble::Failed { kind, .. } => Some(kind),
            _ => None,
        }
    }
}

pub fn aborted(signs: &[Sign]) -> HashSet<Rank> {
    signs.iter().filter(|sign| sign.is_abort).filter_map(|sign| sign.rank).collect()
}

/// A rank that vanished explains its peers' errors and aborts, and a crash explains why it vanished.
/// Wrong data outranks all. Among equals, the first is the cause.
pub fn among(signs: Vec<Sign>) -> Sign {
    // A rank that aborts stays until it is dismissed, so no launcher has ended another for its sake.
    let aborted = aborted(&signs);
    let is_lost = |sign: &Sign| {
        sign.kind() == Some(FailureKind::RankLost)
            && sign.rank.is_none_or(|it| !aborted.contains(&it))
    };
    let aborts_follow = signs.iter().any(is_lost);
    let weight = |sign: &Sign| match sign.kind() {
        Some(FailureKind::WrongData) => 4,
        Some(FailureKind::Crash) if !sign.is_abort => 3,
        Some(FailureKind::Crash) if !aborts_follow => 2,
        Some(FailureKind::Crash | FailureKind::Error) => 0,
        Some(FailureKind::RankLost) if !is_lost(sign) => 0,
        _ => 1,
    };
    signs.into_iter().rev().max_by_key(weight).expect("a sign began the search")
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// Each sign is a word and a rank, such as `gone1`.
    fn cause<'a>(signs: impl IntoIterator<Item = &'a str>) -> String {
        let sign = |text: &str| {
            let (word, rank) = text.split_at(text.len() - 1);
            let kind = match word {
                "gone" => FailureKind::RankLost,
                "error" => FailureKind::Error,
                "wrong" => FailureKind::WrongData,
                _ => FailureKind::Crash,
            };
            let trouble = Trouble::failed(kind, text.into());
            Sign { trouble, rank: rank.parse().ok(), is_abort: word == "abort" }
        };
        let Trouble::Failed { message, .. } = among(signs.into_iter().map(sign).collect()).trouble
        else {
            panic!("only failures went in")
        };
        message
    }

    #[test]
    fn the_order_in_which_ranks_are_heard_does_not_matter() {
        for signs in [
            &["gone1", "abort0", "abort2", "error3"][..],
            &["segv1", "gone1", "abort0", "gone2", "error3"],
            &["wrong1", "segv0", "gone0", "abort2"],
            &["gone1", "abort0", "gone0"],
            &["abort1", "gone1", "error0"],
        ] {
            for order in signs.iter().copied().permutations(signs.len()) {
                assert_eq!(cause(order.clone()), signs[0], "{order:?}");
            }
        }
    }

    #[test]
    fn among_equals_the_first_is_the_cause() {
        assert_eq!(cause(["gone2", "gone0", "gone1"]), "gone2");
    }
}
