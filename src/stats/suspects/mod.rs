//! From a map of pairs to the hosts and links that are to blame.
//!
//! Nothing is blamed on the scan's figures. They only say what to measure again, by a [`Prober`].

pub mod causes;
pub mod costs;
pub mod levels;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use self::causes::Cause;
use self::costs::{Costs, median};
use self::levels::{BEYOND_HOPS, Level, Levels};
use self::trial::Trial;
use crate::model::links::{Edge, Metric, Side, SuspectKind};

/// A pass over doubtful pairs takes this many steps, or one for every four hosts.
const STEPS_PER_PASS: usize = 64;
/// Later passes are narrower, and so longer, up to this many steps.
const MOST_STEPS_PER_PASS: usize = 8192;
const NARROWING: usize = 4;
/// So many doubts that all stay alone show that a narrower pass would clear few.
const SAMPLE: usize = 16;
const MOST_PAIR_TRIALS: usize = 256;
/// With fewer hosts, the faults themselves would pass for the spread of healthy pairs.
const HOSTS_FOR_A_SPREAD: usize = 16;
const NODE_PASSES: usize = 3;
const WITNESSES: usize = 9;
const TYPICAL_PAIRS: usize = 3;

pub trait Prober {
    type Error;

    /// The costs of `pairs`, which share no host, measured at once. NaN for one that fails.
    fn measure(
        &mut self,
        metric: Metric,
        pairs: &[Edge],
    ) -> impl Future<Output = Result<Vec<f32>, Self::Error>>;
}

pub struct Question {
    pub metric: Metric,
    pub costs: Costs,
    /// A cost this far over the expected one is slow.
    pub margin: f32,
    /// Pairs over this cost get a second chance, like outliers.
    pub limit: Option<f32>,
    /// The scan ran pairs at the same time, and retests may too.
    pub parallel: bool,
    /// Convicted before. Their pairs have kept their best retests, which may look healthy.
    pub earlier: Vec<Cause>,
}

#[derive(Clone, Debug)]
pub struct Conviction {
    pub cause: Cause,
    /// The middle cost when retested alone, and that of healthy pairs at the time.
    pub cost: f32,
    pub control: f32,
    pub retests: usize,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub convictions: Vec<Conviction>,
    pub level: Option<Level>,
    /// Far too slow beside other pairs, and fine without them.
    pub congested: Vec<Edge>,
    /// The cost of the usual pair beside the others and alone, if it gains by being alone.
    pub crowding: Option<[f32; 2]>,
    /// Slow pairs beyond the number that are tried.
    pub untried: Vec<Edge>,
    /// The deviation from one figure to the next.
    pub noise: f32,
    /// The margin for a single pair, which is wider where healthy pairs differ.
    pub pair_margin: f32,
}

/// `known` has the causes that another metric has shown. Their pairs are not looked at again.
pub async fn investigate<P: Prober>(
    question: Question,
    known: &[Cause],
    prober: &mut P,
) -> Result<Answer, P::Error> {
    let Question { metric, ref costs, margin, .. } = question;
    // A switch more adds to a pair's latency, but takes nothing from its bandwidth.
    let island_step = if metric == Metric::Latency { BEYOND_HOPS } else { margin };
    let levels = Levels::fit(costs, margin, island_step);
    let excess = Costs::new(costs.ends, |edge| costs[edge] - levels.expected[edge]);
    let (controls, answer) = Default::default();
    let mut inquiry = Inquiry { question, levels, excess, controls, answer, prober };
    known.iter().for_each(|cause| inquiry.set_aside(cause));
    inquiry.choose_controls();
    inquiry.try_nodes().await?;
    inquiry.try_pairs().await?;
    inquiry.try_earlier().await?;
    inquiry.try_level().await?;
    inquiry.try_crowding().await?;
    inquiry.try_limit().await?;
    inquiry.form_groups();
    Ok(inquiry.answer)
}

/// A pair, and the cost up to which it is cleared.
type Doubt = (Edge, f32);

struct Inquiry<'a, P> {
    question: Question,
    levels: Levels,
    /// Over the expected cost, for the pairs that nothing explains yet.
    excess: Costs,
    /// Healthy pairs, by the bits of their expected cost.
    controls: HashMap<u32, Vec<Edge>>,
    answer: Answer,
    prober: &'a mut P,
}

impl<P: Prober> Inquiry<'_, P> {
    fn set_aside(&mut self, cause: &Cause) {
        let mut pairs = cause.pairs.clone();
        if cause.kind == SuspectKind::Node {
            pairs.extend((0..self.excess.ends).map(|partner| (cause.hosts[0], partner)));
        }
        for (a, b) in pairs {
            (self.excess[(a, b)], self.excess[(b, a)]) = (f32::NAN, f32::NAN);
        }
    }

    /// A pair for each sender at most, so that they are spread over the hosts.
    fn choose_controls(&mut self) {
        let healthy = self.excess.known().filter(|(_, by)| by.abs() <= self.question.margin / 2.0);
        let mut last = (usize::MAX, 0);
        for (edge, _) in healthy {
            let level = self.levels.expected[edge].to_bits();
            if std::mem::replace(&mut last, (edge.0, level)) != last {
                let chosen = self.controls.entry(level).or_default();
                if chosen.last().is_none_or(|(from, to)| *from != edge.0 && *to != edge.1) {
                    chosen.push(edge);
                }
            }
        }
    }

    /// Pairs of this level, without the `suspect` host if there are any.
    fn controls_at(&self, level: f32, suspect: Option<usize>) -> Vec<Edge> {
        let is_clear = |edge: &Edge| {
            !self.excess[*edge].is_nan() && ![Some(edge.0), Some(edge.1)].contains(&suspect)
        };
        let alike = self.controls.get(&level.to_bits()).into_iter().flatten();
        let alike = alike.copied().filter(is_clear).collect_vec();
        if !alike.is_empty() {
            return alike;
        }
        let distance = |edge: &Edge| (self.question.costs[*edge] - level).abs();
        let others = self.excess.known().filter(|(_, by)| *by <= self.question.margin);
        let others = others.map(|(edge, _)| edge).filter(is_clear);
        Vec::from_iter(others.min_by(|a, b| distance(a).total_cmp(&distance(b))))
    }

    async fn alone(&mut self, edge: Edge) -> Result<f32, P::Error> {
        Ok(self.prober.measure(self.question.metric, &[edge]).await?[0])
    }

    /// Gives the retests if the `witnesses` are slower than the `controls`. Both take turns.
    async fn try_out(
        &mut self,
        witnesses: &[Edge],
        controls: &[Edge],
        margin: f32,
    ) -> Result<Option<Trial>, P::Error> {
        let first = median(witnesses.iter().map(|edge| self.question.costs[*edge]));
        let (mut controls, mut trial) = (controls.iter().cycle(), Trial::default());
        let Some(control) = controls.next() else { return Ok(None) };
        trial.control.push(self.alone(*control).await?);
        // A stride, so that a few retests reach all over a long list.
        let stride = witnesses.len() / WITNESSES + 1;
        for (witness, control) in witnesses.iter().step_by(stride).cycle().zip(controls) {
            trial.suspect.push(self.alone(*witness).await?);
            trial.control.push(self.alone(*control).await?);
            if let Some(is_slow) = trial.is_slow(first, margin) {
                return Ok(is_slow.then_some(trial));
            }
        }
        Ok(None)
    }

    /// Whether it is convicted.
    async fn try_cause(&mut self, mut cause: Cause, margin: f32) -> Result<bool, P::Error> {
        let earlier =
            self.answer.convictions.iter().position(|old| old.cause.has_the_hosts_of(&cause));
        // A round trip takes both directions, so it cannot tell them apart.
        if self.question.metric == Metric::Latency {
            cause.side = Side::Both;
            cause.hosts.sort();
            if let Some(earlier) = earlier {
                self.answer.convictions[earlier].cause.absorb(cause);
                return Ok(true);
            }
        }
        let expected = |edge: &Edge| self.levels.expected[*edge];
        let level = median(cause.pairs.iter().map(expected));
        let witnesses = cause.pairs.iter().copied().filter(|e| expected(e) == level).collect_vec();
        let node = (cause.kind == SuspectKind::Node).then_some(cause.hosts[0]);
        let mut controls = self.controls_at(level, node);
        controls.retain(|control| !witnesses.contains(control));
        let Some(trial) = self.try_out(&witnesses, &controls, margin).await? else {
            return Ok(false);
        };
        match earlier {
            Some(earlier) => self.answer.convictions[earlier].cause.absorb(cause),
            None => self.answer.convictions.push(Conviction {
                cause,
                retests: trial.suspect.len(),
                cost: median(trial.suspect),
                control: median(trial.control),
            }),
        }
        Ok(true)
    }

    fn set_aside_the_convicted(&mut self) {
        self.answer.convictions.clone().iter().for_each(|slow| self.set_aside(&slow.cause));
    }

    async fn try_nodes(&mut self) -> Result<(), P::Error> {
        let margin = self.question.margin;
        // With few partners, most of them may simply be far away.
        let share = if self.levels.is_dense { 0.5 } else { 0.75 };
        let mut cleared = Vec::new();
        // The pairs of a host that is cleared count against its partners again.
        for _ in 0..NODE_PASSES {
            let pairs = self.excess.known().map(|(edge, by)| (edge, by > margin));
            let cleared_before = cleared.len();
            for cause in causes::nodes(self.excess.ends, pairs, share, &cleared) {
                let seat = (cause.hosts[0], cause.side);
                if !self.try_cause(cause, margin).await? {
                    cleared.push(seat);
                }
            }
            self.set_aside_the_convicted();
            if cleared.len() == cleared_before {
                break;
            }
        }
        Ok(())
    }

    async fn try_pairs(&mut self) -> Result<(), P::Error> {
        let (ends, (noise, spread)) = (self.excess.ends, self.excess.noise_and_spread());
        let mut margin = self.question.margin;
        self.answer.noise = noise;
        // On a torus or a mesh of cores, healthy pairs differ by degrees.
        if ends >= HOSTS_FOR_A_SPREAD {
            margin = margin.max((4.0 * spread).min(BEYOND_HOPS));
        }
        self.answer.pair_margin = margin;
        // A host that is a little slow must not make suspects of its unluckiest pairs.
        let lag = |edge: &dyn Fn(usize) -> Edge| {
            median((0..ends).map(|partner| self.excess[edge(partner)])).max(0.0).min(margin)
        };
        let lags = Vec::from_iter((0..ends).map(|h| [lag(&|to| (h, to)), lag(&|from| (from, h))]));
        let lag = |(from, to): Edge| lags[from][0].max(lags[to][1]);
        let slow = self.excess.known().filter(|(edge, by)| *by > margin + lag(*edge));
        let mut slow = slow.map(|(edge, _)| edge).collect_vec();
        if !self.levels.is_dense {
            self.take_out_a_level(&mut slow);
        }

        let bar = |edge: Edge| self.levels.expected[edge] + lag(edge) + 0.6 * margin;
        let doubts = slow.iter().map(|edge| (*edge, bar(*edge))).collect();
        let mut still_slow = self.sift(doubts).await?;
        still_slow.sort_by(|a, b| self.excess[*b].total_cmp(&self.excess[*a]));
        // Of a host's four partners in a sparse map, only the two far ones may look slow.
        let for_a_hub = if self.levels.is_dense { causes::PAIRS_FOR_A_HUB } else { 2 };
        let mut untried = VecDeque::from(causes::among_pairs(still_slow, for_a_hub));
        for _ in 0..MOST_PAIR_TRIALS {
            let Some(cause) = untried.pop_front() else { break };
            // The spread of a sparse map is mostly its levels, which must not excuse a node.
            let is_sparse_node = cause.kind == SuspectKind::Node && !self.levels.is_dense;
            let margin = if is_sparse_node { self.question.margin } else { margin };
            // A slow pair may have been taken for one of a kind with some unlucky ones.
            if !self.try_cause(cause.clone(), margin).await? && cause.kind != SuspectKind::Pair {
                untried.extend(cause.pairs.into_iter().map(Cause::pair));
            }
        }
        self.answer.untried = untried.iter().flat_map(|cause| &cause.pairs).copied().collect();
        self.set_aside_the_convicted();
        untried.iter().for_each(|cause| self.set_aside(cause));
        if self.question.parallel {
            slow.retain(|edge| self.excess[*edge] > (2.0 * margin).max(6.0 * noise));
            self.answer.congested = slow;
        }
        Ok(())
    }

    async fn try_earlier(&mut self) -> Result<(), P::Error> {
        for mut cause in std::mem::take(&mut self.question.earlier) {
            cause.pairs.retain(|edge| !self.excess[*edge].is_nan());
            if !cause.pairs.is_empty() {
                self.try_cause(cause, self.question.margin).await?;
            }
        }
        self.set_aside_the_convicted();
        Ok(())
    }

    /// In a sparse map, many pairs that are slow alike are the far level of the fabric.
    fn take_out_a_level(&mut self, slow: &mut Vec<Edge>) {
        let by = median(slow.iter().map(|edge| self.excess[*edge]));
        let is_alike = |edge: &Edge| self.excess[*edge] < by + self.question.margin;
        let alike = slow.iter().filter(|edge| is_alike(edge)).count();
        if alike >= (self.excess.known().count() / 10).max(6) && by < BEYOND_HOPS {
            let within = self.levels.expected[slow[0]];
            slow.retain(|edge| !is_alike(edge));
            self.answer.level = Some(Level { groups: Vec::new(), within, between: within + by });
        }
    }

    /// Gives the pairs that stay over their bars. Each pass has fewer at a time, down to one.
    async fn sift(&mut self, mut doubts: Vec<Doubt>) -> Result<Vec<Edge>, P::Error> {
        let (ends, mut last_width) = (self.excess.ends, usize::MAX);
        while !doubts.is_empty() && last_width > 1 {
            let count = doubts.len();
            let hosts = doubts.iter().flat_map(|((from, to), _)| [from, to]).unique().count();
            // Half as crowded as the scan at most. Steps that can fill also keep `pack` quick.
            let width = count.div_ceil(STEPS_PER_PASS.max(ends / 4)).min(hosts / 4);
            let width = match self.question.parallel {
                true => width.min(last_width / NARROWING).max(count.div_ceil(MOST_STEPS_PER_PASS)),
                false => 1,
            };
            if width >= last_width {
                break;
            }
            (doubts, last_width) = (self.pass(doubts, width).await?, width);
            if width > 1 && doubts.len() * 10 > count * 9 {
                let sample = doubts.iter().copied().step_by(doubts.len().div_ceil(SAMPLE));
                let sample = sample.collect_vec();
                if sample.len() == self.pass(sample, 1).await?.len() {
                    break;
                }
            }
        }
        Ok(doubts.into_iter().map(|(edge, _)| edge).collect())
    }

    /// Gives the doubts that remain when `width` are measured at a time.
    async fn pass(&mut self, doubts: Vec<Doubt>, width: usize) -> Result<Vec<Doubt>, P::Error> {
        let mut remaining = Vec::new();
        for step in pack(doubts, self.excess.ends, width) {
            let edges = step.iter().map(|(edge, _)| *edge).collect_vec();
            let costs = self.prober.measure(self.question.metric, &edges).await?;
            let over = step.into_iter().zip(costs).filter(|((_, bar), cost)| cost > bar);
            remaining.extend(over.map(|(doubt, _)| doubt));
        }
        Ok(remaining)
    }

    /// A level is reported only if it shows in pairs that run alone.
    async fn try_level(&mut self) -> Result<(), P::Error> {
        let Some(level) = self.levels.top.clone() else { return Ok(()) };
        let [far, near] = [level.between, level.within].map(|cost| self.controls_at(cost, None));
        if let Some(trial) = self.try_out(&far, &near, self.question.margin).await? {
            let (within, between) = (median(trial.control), median(trial.suspect));
            self.answer.level = Some(Level { within, between, ..level });
        }
        Ok(())
    }

    /// Links that all pairs share slow them all alike, which leaves no outlier.
    async fn try_crowding(&mut self) -> Result<(), P::Error> {
        if !self.question.parallel || self.question.metric == Metric::Latency {
            return Ok(());
        }
        let usual = self.levels.top.as_ref().map_or(self.levels.expected.median(), |l| l.between);
        let mut alone = Vec::new();
        for edge in self.controls_at(usual, None).into_iter().cycle().take(TYPICAL_PAIRS) {
            alone.push(self.alone(edge).await?);
        }
        let alone = median(alone);
        self.answer.crowding =
            (usual - alone > 2.0 * self.question.margin).then_some([usual, alone]);
        Ok(())
    }

    /// The prober keeps the figures, by which the limit is judged in the end.
    async fn try_limit(&mut self) -> Result<(), P::Error> {
        let Some(limit) = self.question.limit else { return Ok(()) };
        let convicted = self.answer.convictions.iter().flat_map(|slow| &slow.cause.pairs);
        let convicted: HashSet<&Edge> = convicted.collect();
        let over = self.question.costs.known();
        let over = over.filter(|(edge, cost)| *cost > limit && !convicted.contains(edge));
        let doubts = over.map(|(edge, _)| (edge, limit)).collect();
        let missed: HashSet<Edge> = self.sift(doubts).await?.into_iter().collect();
        // Sifting stops at a sample, which one node's pairs can fill. The others have not run alone.
        let pairs = self.question.costs.known().map(|(edge, _)| (edge, missed.contains(&edge)));
        let nodes = causes::nodes(self.excess.ends, pairs, 0.5, &[]);
        let nodes: HashSet<usize> = nodes.iter().map(|node| node.hosts[0]).collect();
        let others =
            missed.iter().filter(|(from, to)| !nodes.contains(from) && !nodes.contains(to));
        let others = others.sorted().take(MOST_PAIR_TRIALS).map(|edge| (*edge, limit)).collect();
        self.pass(others, 1).await.map(drop)
    }

    fn form_groups(&mut self) {
        let convictions = &mut self.answer.convictions;
        let node = |slow: &Conviction| {
            (slow.cause.kind == SuspectKind::Node).then_some(slow.cause.hosts[0])
        };
        convictions.sort_by_key(|slow| (slow.cause.kind, slow.cause.hosts.clone()));
        let nodes = convictions.iter().filter_map(node).collect_vec();
        for hosts in causes::groups(&nodes, &self.levels.islands) {
            let members =
                convictions.extract_if(.., |c| node(c).is_some_and(|n| hosts.contains(&n)));
            let group = members.reduce(|mut group, member| {
                group.cause.kind = SuspectKind::Group;
                group.cause.absorb(member.cause);
                group
            });
            convictions.extend(group);
        }
    }
}

/// Steps of at most `width` pairs, of which no two share a host.
fn pack(doubts: Vec<Doubt>, ends: usize, width: usize) -> Vec<Vec<Doubt>> {
    let mut steps: Vec<Vec<Doubt>> = Vec::new();
    let (mut is_busy, mut first_open) = (Vec::<Vec<bool>>::new(), 0);
    for doubt @ ((from, to), _) in doubts {
        let fits = |step: &usize| {
            steps[*step].len() < width && !is_busy[*step][from] && !is_busy[*step][to]
        };
        let step = (first_open..steps.len()).find(fits).unwrap_or(steps.len());
        if step == steps.len() {
            steps.push(Vec::new());
            is_busy.push(vec![false; ends]);
        }
        steps[step].push(doubt);
        (is_busy[step][from], is_busy[step][to]) = (true, true);
        first_open += steps[first_open..].iter().take_while(|step| step.len() == width).count();
    }
    steps
}
