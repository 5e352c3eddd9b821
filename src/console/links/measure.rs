//! The work of one launch: the open pairs step by step, then the retests.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::scan::Scan;
use super::{findings, resume, rounds};
use crate::console::run::Trouble;
use crate::console::run::launch::Session;
use crate::model::Rank;
use crate::model::case::Validate;
use crate::model::fault::Fault;
use crate::model::links::{Edge, Metric, Pair, Reading};
use crate::model::protocol::{Down, Job, JobPoint, Up};
use crate::model::result::{FailureKind, PointStatus, ValidationStatus};
use crate::stats::suspects::costs::Costs;
use crate::stats::suspects::{self, Prober, Question};

/// The share of a scan's time that its retests are given on the progress bar.
const RETESTS: f64 = 0.1;

pub struct Steps<'a, 'run, 'launch> {
    pub scan: &'a mut Scan<'run>,
    pub session: &'a mut Session<'launch>,
    /// The host of each rank.
    pub hosts: &'a [usize],
}

impl Steps<'_, '_, '_> {
    pub async fn all(&mut self) -> Result<(), Trouble> {
        self.sweep().await?;
        self.retry_failed().await?;
        self.try_the_ends_of_failed_pairs().await?;
        self.judge().await
    }

    async fn sweep(&mut self) -> Result<(), Trouble> {
        let (ends, is_quick, is_serial) =
            self.scan.read(|map| (map.pairs.hosts().len(), map.quick, map.serial));
        let count = rounds::steps(ends, is_quick).count();
        for (number, mut step) in rounds::steps(ends, is_quick).enumerate() {
            self.scan.reopen(&step);
            self.scan
                .read(|map| step.retain(|edge| map.pairs.get(*edge).is_some_and(Pair::is_open)));
            if !step.is_empty() {
                let span = [number, number + 1].map(|n| (1.0 - RETESTS) * n as f64 / count as f64);
                self.scan.progress(format!("round {} of {}", number / 2 + 1, count / 2), span);
            }
            for together in step.chunks(if is_serial { 1 } else { ends }) {
                self.measure_both(together).await?;
            }
            self.scan.leave_out_the_unreachable();
        }
        Ok(())
    }

    async fn measure_both(&mut self, pairs: &[Edge]) -> Result<(), Trouble> {
        // Latency first: it shows a dead link, and makes the connection.
        self.measure(Metric::Latency, pairs).await?;
        self.measure(Metric::Bandwidth, pairs).await.map(drop)
    }

    /// Between hosts that are still in, the lower first.
    fn failed_pairs(&self) -> Vec<Edge> {
        self.scan.read(|map| {
            let failed = map
                .pairs
                .iter()
                .filter(|(edge, pair)| pair.is_unreachable() && !self.scan.losses.has_lost(*edge));
            failed.map(|((from, to), _)| (from.min(to), from.max(to))).unique().collect()
        })
    }

    /// A host that went down in the last round has failed with one partner only, who is not to blame.
    async fn try_the_ends_of_failed_pairs(&mut self) -> Result<(), Trouble> {
        for host in self.failed_pairs().into_iter().flat_map(|(a, b)| [a, b]).unique() {
            let has_worked = |edge: &Edge| {
                self.scan.pair(*edge).status == PointStatus::Ok && !self.scan.losses.has_lost(*edge)
            };
            let witness = self.hosts.iter().map(|partner| (host, *partner)).find(has_worked);
            // Not latency: small messages may still pass, and would clear the host.
            self.measure(Metric::Bandwidth, witness.as_slice()).await?;
        }
        Ok(())
    }

    async fn retry_failed(&mut self) -> Result<(), Trouble> {
        for (a, b) in self.failed_pairs() {
            if self.scan.losses.may_retry((a, b)) {
                // Retries have a limit of their own, and must not end a scan that has its figures.
                if self.scan.read(|map| map.figures(Metric::Bandwidth).next().is_some()) {
                    self.scan.fruitless = 0;
                }
                self.scan.progress("retesting a failed pair".into(), [1.0 - RETESTS, 1.0]);
                self.scan.replace([(a, b), (b, a)], &Pair::NOT_RUN);
                self.measure_both(&[(a, b)]).await?;
                self.measure_both(&[(b, a)]).await?;
            }
        }
        Ok(())
    }

    async fn judge(&mut self) -> Result<(), Trouble> {
        let (mut answers, mut known) = (Vec::new(), Vec::new());
        for metric in Metric::ALL {
            self.scan.progress(format!("retesting outliers in {metric}"), [1.0 - RETESTS, 1.0]);
            let question = self.scan.read(|map| Question {
                metric,
                costs: Costs::new(map.pairs.hosts().len(), |edge| {
                    let pair = map.pairs.get(edge).filter(|_| !self.scan.losses.has_lost(edge));
                    cost(metric, pair.and_then(|pair| pair.figure(metric)))
                }),
                margin: match metric {
                    Metric::Latency => map.margin.ln_1p() as f32,
                    Metric::Bandwidth => -(-map.margin).ln_1p() as f32,
                },
                limit: map.probe(metric).limit.map(|limit| metric.cost(limit as f32)),
                parallel: !map.serial && map.pairs.hosts().len() >= 4,
                earlier: resume::causes(&self.scan.earlier, map.pairs.hosts(), metric),
            });
            let margin = question.margin;
            let answer = suspects::investigate(question, &known, self).await?;
            known.extend(answer.convictions.iter().map(|slow| slow.cause.clone()));
            // They must outlast a new launch, since their pairs keep their best figures.
            let earlier = std::mem::take(&mut self.scan.earlier);
            self.scan.earlier = self.scan.read(|map| {
                findings::joined(map, earlier, findings::convicted(map, metric, &answer))
            });
            let congested = answer.congested.iter().copied();
            self.scan.change(congested, |pair| Pair { congested: true, ..pair.clone() });
            if answer.noise > margin {
                let by = 100.0 * answer.noise;
                self.scan.run.warn(format!(
                    "{metric} scatters by {by:.0}% between a pair's two directions, so only gross \
                     faults can be found. Are the hosts or the fabric busy?"
                ));
            }
            if answer.pair_margin > margin {
                let by =
                    100.0 * metric.worse_by(metric.figure(answer.pair_margin), metric.figure(0.0));
                self.scan.run.warn(format!(
                    "healthy pairs differ so much in {metric} that a single pair is a suspect only \
                     from {by:.0}% worse"
                ));
            }
            answers.push((metric, answer));
        }
        self.scan.answers = answers;
        Ok(())
    }

    /// Until the ranks are done, `scan.under_way` has the pairs that trouble may be laid on.
    async fn collect(&mut self, readings: &mut BTreeMap<usize, Reading>) -> Result<(), Trouble> {
        while !self.scan.under_way.is_empty() {
            let (rank, message) = self.session.ranks.next().await?;
            let host = self.hosts[rank as usize];
            match message {
                Up::Done => drop(self.scan.under_way.remove(&host)),
                Up::PairMeasured(reading) => drop(readings.insert(host, reading)),
                Up::Skipped { reason, .. } => {
                    return Err(Trouble::failed(FailureKind::Unsupported, reason));
                }
                other => self.record(rank, other),
            }
        }
        Ok(())
    }

    pub fn record(&mut self, rank: Rank, message: Up) {
        match message {
            Up::WrongData { from, message, damage, .. } => {
                let host = self.session.ranks.host(rank).into();
                let fault = Fault { rank, host, from, message, damage };
                if let Some(edge) = self.scan.under_way.get(&self.hosts[rank as usize]).copied() {
                    self.scan.wrong_data(edge, fault.to_string(), Some(fault));
                }
            }
            Up::UsedTcp { bytes } => self.session.used_tcp(rank, bytes),
            _ => {}
        }
    }
}

fn cost(metric: Metric, figure: Option<f32>) -> f32 {
    figure.map_or(f32::NAN, |figure| metric.cost(figure))
}

impl Prober for Steps<'_, '_, '_> {
    type Error = Trouble;

    async fn measure(&mut self, metric: Metric, pairs: &[Edge]) -> Result<Vec<f32>, Trouble> {
        let probe = self.scan.read(|map| map.probe(metric).clone());
        let mut ranks = vec![0; self.scan.read(|map| map.pairs.hosts().len())];
        (0..).zip(self.hosts).for_each(|(rank, host)| ranks[*host] = rank);
        for edge @ (from, to) in pairs.iter().copied() {
            if self.scan.pair(edge).status == PointStatus::Failed {
                continue;
            }
            let job = Job {
                case: probe.case.clone(),
                seed: self.scan.run.options.seed,
                points: vec![JobPoint { id: 0, size: probe.size }],
                pair: Some([ranks[from], ranks[to]]),
            };
            for host in [from, to] {
                self.session.ranks.send(ranks[host], Down::Run(Box::new(job.clone())));
                self.scan.under_way.insert(host, edge);
            }
        }
        let mut readings = BTreeMap::new();
        let outcome = self.collect(&mut readings).await;

        let (mut measured, mut costs) = (Vec::new(), Vec::new());
        for edge in pairs {
            let pair = self.scan.pair(*edge);
            let reading = readings.get(&edge.0).filter(|_| pair.status != PointStatus::Failed);
            costs.push(cost(metric, reading.and_then(|reading| figure(metric, reading))));
            if let Some(reading) = reading {
                let is_checked = probe.case.validate != Validate::Off;
                measured.push((*edge, Arc::new(with_reading(pair, metric, reading, is_checked))));
            }
        }
        self.scan.measured(measured);
        outcome.map(|()| costs)
    }
}

fn figure(metric: Metric, reading: &Reading) -> Option<f32> {
    let figure = if metric == Metric::Latency { reading.typical_ns } else { reading.bytes_per_s };
    figure.map(|figure| figure as f32)
}

/// Of two figures the pair keeps the better, since a disturbance only ever slows.
fn with_reading(mut pair: Pair, metric: Metric, reading: &Reading, is_checked: bool) -> Pair {
    let Some(new) = figure(metric, reading) else {
        return Pair::failed("datagrams were lost in every batch");
    };
    match metric {
        _ if pair.figure(metric).is_some_and(|old| metric.worse_by(new, old) > 0.0) => {}
        Metric::Latency => (pair.latency_ns, pair.histogram) = (Some(new), reading.histogram),
        Metric::Bandwidth => pair.bytes_per_s = Some(new),
    }
    pair.lossy |= reading.lossy;
    pair.checked = pair.checked.saturating_add(reading.checked.try_into().unwrap_or(u32::MAX));
    pair.validation = match is_checked {
        true => (pair.checked > 0).then_some(ValidationStatus::Passed),
        false => Some(ValidationStatus::Off),
    };
    let is_whole = Metric::ALL.iter().all(|metric| pair.figure(*metric).is_some());
    Pair { status: if is_whole { PointStatus::Ok } else { PointStatus::Partial }, ..pair }
}
