//! Who meets whom when. No host is in two pairs of a round.

use crate::model::links::Edge;

/// Every pair once, in as few rounds as can be: a round-robin tournament.
fn all_pairs(ends: usize) -> impl Iterator<Item = Vec<Edge>> {
    // With an odd count, the last seat is empty and its partner rests.
    let circle = ends.next_multiple_of(2).saturating_sub(1);
    (0..circle).map(move |round| {
        let facing = |step| ((round + step) % circle, (round + circle - step) % circle);
        let pairs = (1..=circle / 2).map(facing).chain([(round, circle)]);
        pairs.filter(|(_, second)| *second < ends).collect()
    })
}

/// Four partners for each host: its neighbours in the list, which tend to share its switch, and
/// two far away, which tend not to.
fn few_pairs(ends: usize) -> impl Iterator<Item = Vec<Edge>> {
    let strides = if ends > 5 { vec![1, ends / 3] } else { Vec::from_iter(1..=ends / 2) };
    let mut rounds: Vec<(Vec<Edge>, Vec<bool>)> = Vec::new();
    for stride in strides {
        // Half way round, each pair would come twice.
        let senders = if 2 * stride == ends { stride } else { ends };
        for (a, b) in (0..senders).map(|a| (a, (a + stride) % ends)) {
            let free = rounds.iter().position(|(_, is_busy)| !is_busy[a] && !is_busy[b]);
            let round = free.unwrap_or(rounds.len());
            rounds.resize_with(rounds.len().max(round + 1), || (Vec::new(), vec![false; ends]));
            let (pairs, is_busy) = &mut rounds[round];
            pairs.push((a, b));
            (is_busy[a], is_busy[b]) = (true, true);
        }
    }
    rounds.into_iter().map(|(pairs, _)| pairs)
}

/// The steps of a scan: each round one way, then the other.
pub fn steps(ends: usize, is_quick: bool) -> impl Iterator<Item = Vec<Edge>> {
    let rounds = match is_quick {
        true => itertools::Either::Left(few_pairs(ends)),
        false => itertools::Either::Right(all_pairs(ends)),
    };
    rounds.flat_map(|there| {
        let back = there.iter().map(|(a, b)| (*b, *a)).collect();
        [there, back]
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn each_pair_comes_once_and_no_host_twice_in_a_step() {
        for (ends, is_quick) in (2..40).chain([255, 256]).cartesian_product([false, true]) {
            let steps = steps(ends, is_quick).collect_vec();
            assert!(steps.iter().all(|step| step.iter().flat_map(|(a, b)| [a, b]).all_unique()));
            let (pairs, partners) = (steps.concat(), if is_quick { 4 } else { ends });
            assert!(pairs.iter().all_unique() && pairs.iter().all(|(from, _)| *from < ends));
            let sent = pairs.iter().counts_by(|(from, _)| *from);
            assert!((0..ends).all(|host| sent[&host] == partners.min(ends - 1)), "{ends} hosts");
            assert!(steps.len() <= 2 * if is_quick { 7 } else { ends }, "{ends} hosts");
        }
    }
}
