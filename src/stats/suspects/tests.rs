//! Seeded fabrics with planted faults.

use std::cell::RefCell;
use std::convert::Infallible;

use futures_util::FutureExt;

use super::*;

const MARGIN: f32 = 0.105;
/// A fifth of the bandwidth is gone.
const FAULT: f32 = 0.223;

/// `cost` also gets the number of pairs that run at once, and of the measurements so far.
struct Fabric<F> {
    cost: F,
    noise: f32,
    random: fastrand::Rng,
    steps: usize,
}

impl<F: Fn(Edge, usize, usize) -> f32> Fabric<F> {
    fn figure(&mut self, edge: Edge, beside: usize) -> f32 {
        let (radius, angle) = (1.0 - self.random.f32(), self.random.f32());
        let normal = (-2.0 * radius.ln()).sqrt() * (std::f32::consts::TAU * angle).cos();
        10.0 + (self.cost)(edge, beside, self.steps) + self.noise * normal
    }
}

impl<F: Fn(Edge, usize, usize) -> f32> Prober for Fabric<F> {
    type Error = Infallible;

    async fn measure(&mut self, _: Metric, pairs: &[Edge]) -> Result<Vec<f32>, Infallible> {
        assert!(pairs.iter().flat_map(|(a, b)| [a, b]).all_unique());
        self.steps += 1;
        Ok(pairs.iter().map(|edge| self.figure(*edge, pairs.len())).collect())
    }
}

#[derive(Clone, Copy)]
struct Scan {
    ends: usize,
    seed: u64,
    metric: Metric,
    noise: f32,
    is_quick: bool,
}

fn scan(ends: usize, seed: u64) -> Scan {
    Scan { ends, seed, metric: Metric::Bandwidth, noise: 0.05, is_quick: false }
}

impl Scan {
    fn of_changing(self, cost: impl Fn(Edge, usize, usize) -> f32) -> Answer {
        self.asking(|_| {}, cost)
    }

    fn asking(
        self,
        change: impl FnOnce(&mut Question),
        cost: impl Fn(Edge, usize, usize) -> f32,
    ) -> Answer {
        let Scan { ends, seed, metric, noise, is_quick } = self;
        let mut fabric = Fabric { cost, noise, random: fastrand::Rng::with_seed(seed), steps: 0 };
        let costs = Costs::new(ends, |(a, b)| {
            let apart = a.abs_diff(b).min(ends - a.abs_diff(b));
            match apart == 0 || is_quick && ![1, ends / 3].contains(&apart) {
                true => f32::NAN,
                false => fabric.figure((a, b), ends / 2),
            }
        });
        let mut question = Question {
            metric,
            costs,
            margin: MARGIN,
            limit: None,
            parallel: true,
            earlier: Vec::new(),
        };
        change(&mut question);
        investigate(question, &[], &mut fabric).now_or_never().unwrap().unwrap()
    }

    fn of(self, cost: impl Fn(Edge) -> f32) -> Answer {
        self.of_changing(|edge, _, _| cost(edge))
    }
}

fn named(answer: &Answer) -> Vec<String> {
    let name = |Conviction { cause, .. }: &Conviction| {
        format!("{} {} {}", cause.kind, cause.hosts.iter().join(","), cause.side)
    };
    answer.convictions.iter().map(name).sorted().collect()
}

fn by(is_slow: bool, cost: f32) -> f32 {
    if is_slow { cost } else { 0.0 }
}

#[test]
fn three_faults_of_a_fifth_are_found_among_1024_hosts_and_nothing_else() {
    for seed in 0..3 {
        let answer = scan(1024, seed).of(|(a, b)| {
            by(a == 77 || b == 77 || a == 500 || (a.min(b), a.max(b)) == (3, 900), FAULT)
        });
        let expected = ["node 500 sending", "node 77 both", "pair 3,900 both"];
        assert_eq!(named(&answer), expected, "seed {seed}");
        assert!(answer.level.is_none() && answer.crowding.is_none() && answer.congested.is_empty());
    }
}

#[test]
fn a_healthy_fabric_of_any_size_has_no_suspect() {
    for (ends, seed) in [2, 3, 4, 5, 8, 16, 64].into_iter().cartesian_product(0..40) {
        assert_eq!(named(&scan(ends, seed).of(|_| 0.0)), [""; 0], "{ends} hosts, seed {seed}");
    }
}

#[test]
fn a_node_its_side_or_a_pair_is_named_from_four_hosts_up() {
    type IsSlow = fn(Edge) -> bool;
    let faults: [(IsSlow, &[&str]); 6] = [
        (|(a, b)| a == 2 || b == 2, &["node 2 both"]),
        (|(a, _)| a == 2, &["node 2 sending"]),
        (|(_, b)| b == 0, &["node 0 receiving"]),
        (|edge| edge == (3, 1), &["pair 3,1 sending"]),
        (|(a, b)| a + b == 1, &["pair 0,1 both"]),
        (|(a, b)| a < 2 || b < 2, &["node 0 both", "node 1 both"]),
    ];
    for (ends, seed, (is_slow, expected)) in itertools::iproduct!([4, 8, 33], 0..20, faults) {
        let answer = scan(ends, seed).of(|edge| by(is_slow(edge), 1.0));
        assert_eq!(named(&answer), expected, "{ends} hosts, seed {seed}");
    }
}

#[test]
fn two_levels_are_no_fault_and_hide_none() {
    for ((ends, leaf), seed) in
        [(8, 4), (32, 20), (64, 8), (256, 32)].into_iter().cartesian_product(0..10)
    {
        let far = |(a, b): Edge| by(a / leaf != b / leaf, 0.4);
        let healthy = scan(ends, seed).of(far);
        assert_eq!(named(&healthy), [""; 0], "{ends} hosts, seed {seed}");
        assert_eq!(healthy.level.unwrap().groups.len(), ends.div_ceil(leaf));

        // The slow pair is still faster than a far one.
        let faulty = Scan { noise: 0.02, ..scan(ends, seed) }
            .of(|(a, b)| far((a, b)) + by(a == 6 || b == 6 || a + b == 1, FAULT));
        assert_eq!(named(&faulty), ["node 6 both", "pair 0,1 both"], "{ends} hosts, seed {seed}");
    }
}

#[test]
fn a_few_hosts_that_are_more_hops_away_are_no_fault() {
    let latency = Scan { metric: Metric::Latency, ..scan(48, 1) };
    assert_eq!(named(&latency.of(|(a, b)| by(a / 40 != b / 40, 0.35))), [""; 0]);
    let hops = |(a, b): Edge| by(a / 4 != b / 4, 0.3) + by(a / 16 != b / 16, 0.25);
    assert_eq!(named(&latency.of(hops)), [""; 0]);
}

#[test]
fn a_switch_is_one_cause() {
    for seed in 0..10 {
        let far = |(a, b): Edge| by(a % 8 != b % 8, 0.3);
        let uplink =
            scan(32, seed).of(|(a, b)| far((a, b)) + by((a % 8 == 5) != (b % 8 == 5), 0.5));
        assert_eq!(named(&uplink), ["group 5,13,21,29 both"], "seed {seed}");
        let whole = scan(32, seed).of(|(a, b)| by(a / 4 == 1 || b / 4 == 1, 0.5));
        assert_eq!(named(&whole), ["group 4,5,6,7 both"], "seed {seed}");
        let trunk = scan(32, seed).of(|(a, b)| by(a / 4 + b / 4 == 1, 0.5));
        assert_eq!(named(&trunk), ["group 0,1,2,3,4,5,6,7 both"], "seed {seed}");
    }
}

#[test]
fn what_is_slow_only_in_parallel_is_congestion() {
    let collides = |(a, b): Edge| (a * 7 + b * 3) % 11 == 0;
    let some = scan(64, 1)
        .of_changing(|edge, beside, _| by(collides(edge) && beside > 8 || edge == (9, 20), 0.7));
    assert_eq!(named(&some), ["pair 9,20 sending"]);
    assert!(some.congested.len() > 300 && some.congested.iter().all(|edge| collides(*edge)));

    let trunk = scan(16, 1).of_changing(|(a, b), beside, _| by(a / 8 != b / 8 && beside > 1, 0.7));
    assert!(trunk.crowding.is_some() && trunk.level.is_none() && trunk.convictions.is_empty());
}

#[test]
fn a_spell_that_slows_everything_convicts_nobody() {
    for (seed, lasts) in (0..20).cartesian_product([1, 4, 7, 1000]) {
        let answer = scan(8, seed).of_changing(|(a, b), _, step| {
            by(if step == 0 { a == 3 || a + b == 1 } else { step <= lasts }, 0.9)
        });
        assert_eq!(named(&answer), [""; 0], "seed {seed}, {lasts} steps");
    }
}

#[test]
fn figures_that_scatter_widely_convict_only_what_is_far_slower() {
    for seed in 0..100 {
        let noisy = Scan { noise: 0.4, ..scan(8, seed) };
        assert_eq!(named(&noisy.of(|_| 0.0)), [""; 0], "seed {seed}");
        let slow_node = noisy.of(|(a, b)| by(a == 5 || b == 5, 3.0));
        assert_eq!(named(&slow_node), ["node 5 both"], "seed {seed}");
    }
}

#[test]
fn a_quick_scan_finds_a_node_and_forgives_a_level() {
    for seed in 0..10 {
        let quick = Scan { is_quick: true, noise: 0.02, ..scan(48, seed) };
        assert_eq!(named(&quick.of(|(a, b)| by(a == 9 || b == 9, FAULT))), ["node 9 both"]);
        for leaf in [8, 24, 40] {
            let answer = quick.of(|(a, b)| by(a / leaf != b / leaf, 0.35));
            assert_eq!(named(&answer), [""; 0], "seed {seed}, leaves of {leaf}");
        }
    }
}

#[test]
fn hosts_that_are_fast_with_nobody_are_no_level() {
    for seed in 0..10 {
        let scan = |ends| Scan { noise: 0.02, ..scan(ends, seed) };
        let half = scan(8).of(|(a, b)| by(a % 2 == 1 || b % 2 == 1, 0.51));
        assert_eq!(named(&half), [1, 3, 5, 7].map(|n| format!("node {n} both")), "seed {seed}");
        assert!(half.level.is_none());
        for (ends, leaf) in [(8, 4), (32, 8)] {
            let tree = scan(ends).of(|(a, b)| by(a / leaf != b / leaf || a == 6 || b == 6, 0.69));
            assert_eq!(named(&tree), ["node 6 both"], "{ends} hosts, seed {seed}");
            assert_eq!(tree.level.unwrap().groups.len(), ends / leaf);
        }
    }
}

#[test]
fn congestion_that_outlasts_the_first_pass_is_sifted_on() {
    let collides = |(a, b): Edge| (a * 7 + b * 3) % 11 == 0;
    let answer = Scan { noise: 0.02, ..scan(128, 1) }
        .of_changing(|edge, beside, _| by(collides(edge) && beside > 2 || edge == (9, 20), 0.7));
    assert_eq!(named(&answer), ["pair 9,20 sending"]);
    assert!(answer.untried.is_empty() && answer.congested.len() > 1400);
}

#[test]
fn a_limit_that_all_pairs_miss_alone_too_takes_one_pass() {
    let steps = RefCell::new(0);
    scan(128, 1).asking(
        |question| question.limit = Some(9.0),
        |_, _, step| {
            steps.replace(step);
            0.0
        },
    );
    assert!((500..1000).contains(&steps.take()));
}

#[test]
fn pairs_that_miss_a_limit_run_alone_though_a_nodes_misses_fill_the_sample() {
    let (alone, is_crowded) =
        (RefCell::new(HashSet::new()), |(a, b): Edge| a % 50 == 1 && b == a + 1);
    Scan { noise: 0.001, ..scan(512, 1) }.asking(
        |question| question.limit = Some(10.02),
        |edge @ (a, b), beside, _| {
            alone.borrow_mut().extend((beside == 1).then_some(edge));
            by(a == 300 || b == 300 || is_crowded(edge), 0.04)
        },
    );
    assert!((1..512).step_by(50).all(|a| alone.borrow().contains(&(a, a + 1))));
}

#[test]
fn healthy_pairs_that_differ_widen_the_margin_for_a_pair_and_that_is_told() {
    let margin =
        |step: f32| scan(64, 1).of(|(a, b)| ((a * b + a + b) % 7) as f32 * step).pair_margin;
    assert!(margin(0.0) == MARGIN && margin(0.04) > 2.0 * MARGIN);
}

#[test]
fn pairs_beyond_the_trials_are_listed_and_retested_for_the_limit() {
    let (measured, is_slow) = (RefCell::new(Vec::new()), |(a, b): Edge| a / 2 == b / 2);
    let mut times = [None, Some(10.5)]
        .map(|limit| {
            let answer = Scan { noise: 0.01, ..scan(300, 1) }.asking(
                |question| question.limit = limit,
                |edge, _, _| {
                    measured.borrow_mut().extend(is_slow(edge).then_some(edge));
                    by(is_slow(edge), 1.0)
                },
            );
            assert_eq!(answer.untried.len(), 300 - MOST_PAIR_TRIALS);
            let counts = measured.take().into_iter().counts();
            answer.untried.iter().map(|edge| counts[edge]).collect_vec()
        })
        .into_iter();
    let (without, with) = times.next_tuple().unwrap();
    assert!(without.iter().zip(with).all(|(without, with)| with > *without));
}

#[test]
fn an_earlier_suspect_is_retested_though_its_figure_is_healthy() {
    let earlier =
        |question: &mut Question| question.earlier = [(1, 2), (4, 5)].map(Cause::pair).into();
    let answer = scan(8, 1).asking(earlier, |edge, _, step| by(edge == (1, 2) && step > 0, 1.0));
    assert_eq!(named(&answer), ["pair 1,2 sending"]);
}

#[test]
fn a_quick_scan_of_two_levels_does_not_blame_a_slow_nodes_far_partners() {
    let found = (0..10).flat_map(|seed| {
        let quick = Scan { is_quick: true, noise: 0.02, ..scan(48, seed) };
        named(&quick.of(|(a, b)| by(a / 8 != b / 8, 0.35) + by(a == 11 || b == 11, FAULT)))
    });
    // A fault that is smaller than the step between the levels is not always seen.
    let found = found.collect_vec();
    assert!(found.len() >= 5 && found.iter().all(|it| it.starts_with("node 11 ")), "{found:?}");
}
