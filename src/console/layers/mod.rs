//! The backends that ran one benchmark, side by side: what each layer adds, and where its curve
//! steps. Pure.

pub mod search;

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::model::case::{Backend, Case, RmaSync};
use crate::model::catalogue::Headline;
use crate::model::fabric_options::{Completion, FabricOptions};
use crate::model::result::{IntervalFrom, Point, PointStatus, RunResult};
use crate::model::setup::UNKNOWN_TRANSPORT;
use crate::model::units::{micros, size_text};
use crate::stats::steps::{self, Sample, Step};

const MOST_LAYERS: usize = 10;

/// One benchmark on at least two backends or providers.
pub struct Stack<'a> {
    /// What its cases have in common. The backend means nothing.
    case: Case,
    /// Highest first.
    pub layers: Vec<Layer<'a>>,
    /// Places in `layers`: each layer with the nearest ones below it that use its transport.
    pub pairs: Vec<(usize, usize)>,
}

pub struct Layer<'a> {
    /// `libfabric/shm`, with any keys of its own.
    pub name: String,
    /// With `/` between them, if its launches did not agree.
    pub transport: String,
    nic: Option<&'a str>,
    /// The points that were measured to their end, by size.
    pub points: BTreeMap<u64, &'a Point>,
    pub steps: Vec<Step>,
}

/// How a layer differs from one below it, at one size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Added {
    Nanoseconds(f64),
    /// A share of the lower layer's rate. Negative is slower.
    Rate(f64),
    /// The intervals overlap, or one is missing.
    Unsure,
}

/// MPI may be built on libfabric or UCX, and any of them on sockets.
fn depth(backend: Backend) -> u8 {
    match backend {
        Backend::Tcp => 2,
        Backend::Libfabric | Backend::Ucx => 1,
        _ => 0,
    }
}

/// The case without the keys that only some backends take, or that differ in their defaults.
fn common(case: &Case) -> Case {
    let usual = Case::new(case.benchmark, Backend::Tcp);
    Case {
        backend: usual.backend,
        provider: None,
        fabric: FabricOptions::default(),
        in_place: usual.in_place,
        barrier: usual.barrier,
        rma_window: usual.rma_window,
        sync: usual.sync,
        buffers: usual.buffers,
        precision: usual.precision,
        time_limit_ns: usual.time_limit_ns,
        fixed_iterations: None,
        warmup: None,
        ..case.clone()
    }
}

pub fn sample(point: &Point) -> Option<Sample> {
    let times = point.figures.time_ns.as_ref().filter(|_| point.status == PointStatus::Ok)?;
    Some(Sample { size: point.size, time: times.typical, ci95: times.ci95? })
}

/// In the order of the result's cases.
pub fn stacks(result: &RunResult) -> Vec<Stack<'_>> {
    let (mut places, mut stacks) = (HashMap::new(), Vec::new());
    for points in result.cases().into_iter().map(|points| &result.points[points]) {
        let is_measured = |p: &&Point| p.status == PointStatus::Ok && p.figures.time_ns.is_some();
        let Some(first) = points.iter().find(is_measured) else { continue };
        let case = common(&first.case);
        let place = *places.entry(format!("{case:?}")).or_insert_with(|| {
            stacks.push(Stack { case, layers: Vec::new(), pairs: Vec::new() });
            stacks.len() - 1
        });
        let nic = result.launch_of(points).and_then(|launch| launch.ranks.first()?.nic.as_ref());
        let (transport, nic) = (result.transports_of(points).join("/"), nic.map(|nic| &*nic.name));
        let layer = stacks[place].layer_for(&first.case, transport, nic);
        layer.points.extend(points.iter().filter(is_measured).map(|point| (point.size, point)));
    }
    // The ops and datatypes of a matrix have a table of their own, and its modes fit none.
    stacks.retain(|stack| {
        !stack.layers.iter().map(|layer| layer.case().path()).all_equal()
            && stack.layers.len() <= MOST_LAYERS
            && (stack.case.op.is_none() || stack.sizes().len() > 1)
    });
    stacks.iter_mut().for_each(Stack::complete);
    stacks
}

impl<'a> Stack<'a> {
    fn layer_for(
        &mut self,
        case: &Case,
        transport: String,
        nic: Option<&'a str>,
    ) -> &mut Layer<'a> {
        let shared = self.case.details();
        let own = case.details().into_iter().filter(|detail| !shared.contains(detail));
        let name = [case.path()].into_iter().chain(own).join(", ");
        let known = self.layers.iter().position(|l| l.name == name && l.transport == transport);
        let place = known.unwrap_or_else(|| {
            self.layers.push(Layer {
                name,
                transport,
                nic,
                points: BTreeMap::new(),
                steps: Vec::new(),
            });
            self.layers.len() - 1
        });
        &mut self.layers[place]
    }

    fn complete(&mut self) {
        self.layers.sort_by_key(Layer::depth);
        for layer in &mut self.layers {
            layer.steps = layer.find_steps();
        }
        let layers = &self.layers;
        let nearest_below = |upper: usize| {
            let below = layers.iter().positions(|lower| layers[upper].could_rest_on(lower));
            below
                .min_set_by_key(|lower| layers[*lower].depth())
                .into_iter()
                .map(move |lower| (upper, lower))
        };
        self.pairs = (0..layers.len()).flat_map(nearest_below).collect();
    }

    /// `bandwidth, window 16`
    pub fn title(&self) -> String {
        [self.case.benchmark.to_string()].into_iter().chain(self.case.details()).join(", ")
    }

    fn is_rate(&self) -> bool {
        self.case.benchmark.headline() == Headline::Rate
    }

    /// What `figure` gives.
    pub fn unit(&self) -> String {
        match self.is_rate() {
            true => "MB/s".into(),
            false => format!("{} in us", self.case.benchmark.sample_meaning()),
        }
    }

    pub fn has_single_launches(&self) -> bool {
        let mut points = self.layers.iter().flat_map(|layer| layer.points.values());
        points.any(|point| point.figures.interval_from != Some(IntervalFrom::Launches))
    }

    pub fn sizes(&self) -> Vec<u64> {
        self.layers.iter().flat_map(|layer| layer.points.keys().copied()).sorted().dedup().collect()
    }

    /// In bytes a second or nanoseconds, with its interval.
    fn estimate(&self, layer: usize, size: u64) -> Option<(f64, Option<[f64; 2]>)> {
        let figures = &self.layers[layer].points.get(&size)?.figures;
        match self.is_rate() {
            true => Some((figures.bytes_per_s?, figures.bytes_per_s_ci95)),
            false => figures.time_ns.as_ref().map(|times| (times.typical, times.ci95)),
        }
    }

    /// The figure that leads the benchmark's table.
    pub fn figure(&self, layer: usize, size: u64) -> Option<f64> {
        Some(self.estimate(layer, size)?.0 / if self.is_rate() { 1e6 } else { 1e3 })
    }

    pub fn added(&self, (upper, lower): (usize, usize), size: u64) -> Option<Added> {
        let ((above, ours), (below, theirs)) =
            (self.estimate(upper, size)?, self.estimate(lower, size)?);
        let are_apart = ours.zip(theirs).is_some_and(|(a, b)| a[0] > b[1] || b[0] > a[1]);
        Some(match (are_apart, self.is_rate()) {
            (false, _) => Added::Unsure,
            (true, true) => Added::Rate(above / below - 1.0),
            (true, false) => Added::Nanoseconds(above - below),
        })
    }
}

impl Layer<'_> {
    fn case(&self) -> &Case {
        &self.points.values().next().expect("a layer has a point").case
    }

    fn depth(&self) -> u8 {
        depth(self.case().backend)
    }

    /// Over two transports, or for other work, a difference says nothing of the layers.
    fn could_rest_on(&self, lower: &Layer) -> bool {
        let parts = |layer: &Layer| layer.transport.split('+').sorted().join("+");
        let work = |case: &Case| {
            let is_delivered =
                case.fabric.completion.is_none_or(|level| level == Completion::Delivery)
                    && case.sync.is_none_or(|sync| sync == RmaSync::Flush);
            (case.buffers, case.in_place == Some(true), is_delivered)
        };
        self.depth() < lower.depth()
            && parts(self) == parts(lower)
            && !self.transport.is_empty()
            && !self.transport.contains('/')
            && !self.transport.contains(UNKNOWN_TRANSPORT)
            && self.nic.zip(lower.nic).is_none_or(|(upper, lower)| upper == lower)
            && work(self.case()) == work(lower.case())
            // Each layer has algorithms of its own.
            && self.case().benchmark.collective().is_none()
    }

    fn find_steps(&self) -> Vec<Step> {
        let by_launch = self.points.values().flat_map(|point| {
            point.by_launch.iter().filter(|figure| !figure.confirming).map(|figure| {
                let time = figure.typical_ns;
                (figure.launch, Sample { size: point.size, time, ci95: [time; 2] })
            })
        });
        match self
            .points
            .values()
            .any(|point| point.figures.interval_from == Some(IntervalFrom::Launches))
        {
            true => steps::find_in_most(&by_launch.into_group_map().into_values().collect_vec()),
            false => {
                steps::find(&self.points.values().filter_map(|point| sample(point)).collect_vec())
            }
        }
    }

    /// The step that ends at this size.
    pub fn step_to(&self, size: u64) -> Option<&Step> {
        self.steps.iter().find(|step| step.after.size == size)
    }
}

impl Added {
    /// Microseconds or a percentage, with its sign.
    pub fn text(self) -> String {
        match self {
            Added::Nanoseconds(time) => {
                format!("{}{}", if time > 0.0 { "+" } else { "" }, micros(time))
            }
            Added::Rate(share) => format!("{:+.0}%", share * 100.0),
            Added::Unsure => "~".into(),
        }
    }
}

/// `time +48% between 8 KiB and 12 KiB`
pub fn step_text(Step { before, after, change }: &Step) -> String {
    let (before, after) = (size_text(before.size), size_text(after.size));
    format!("time {:+.0}% between {before} and {after}", change * 100.0)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::model::result::{LaunchFigure, Times};

    /// The format 1 sample lends its first launch to each case, which has the one size 8.
    fn result(cases: &[(&str, Backend, &str, f64)]) -> RunResult {
        let sample: RunResult =
            serde_json::from_str(include_str!("../../../tests/product/results/format-1.json"))
                .unwrap();
        let mut result = RunResult::new(String::new(), SystemTime::UNIX_EPOCH, Vec::new());
        for (index, &(benchmark, backend, transport, typical)) in cases.iter().enumerate() {
            let mut point =
                Point::planned(Case::new(benchmark.parse().unwrap(), backend), index, 8);
            let around = |figure: f64| Some([figure * 0.98, figure * 1.02]);
            point.status = PointStatus::Ok;
            point.figures.time_ns =
                Some(Times { typical, ci95: around(typical), ..Times::default() });
            point.figures.bytes_per_s = Some(1e9 / typical);
            point.figures.bytes_per_s_ci95 = around(1e9 / typical);
            point.by_launch = vec![LaunchFigure { launch: index, ..LaunchFigure::default() }];
            result.points.push(point);
            result.launches.push(sample.launches[0].clone());
            result.launches[index].fabric.transport = transport.into();
        }
        result
    }

    fn added(cases: &[(&str, Backend, &str, f64)]) -> Vec<String> {
        let result = result(cases);
        let of_stack = |stack: Stack| {
            let text = |&(upper, lower): &(usize, usize)| {
                let [above, below] = [upper, lower].map(|layer| &stack.layers[layer].name);
                format!("{above} over {below} {}", stack.added((upper, lower), 8).unwrap().text())
            };
            stack.pairs.iter().map(text).collect_vec()
        };
        stacks(&result).into_iter().flat_map(of_stack).collect()
    }

    #[test]
    fn a_layer_is_held_against_the_nearest_below_it_on_its_own_transport() {
        use Backend::*;
        let cases = [
            ("pingpong", Tcp, "tcp", 5000.0),
            ("pingpong", Ucx, "tcp", 5100.0),
            ("pingpong", Libfabric, "verbs", 1000.0),
            ("pingpong", Mpi, "tcp", 6100.0),
            ("bandwidth", Mpi, "tcp", 4000.0),
            ("bandwidth", Tcp, "tcp", 3000.0),
            ("bibandwidth", Mpi, "unknown", 4000.0),
            ("bibandwidth", Ucx, "unknown", 3000.0),
            ("message-rate", Ucx, "tcp+verbs", 1000.0),
            ("message-rate", Tcp, "tcp", 3000.0),
            // MPI gives each put a buffer of its own, and UCX does not.
            ("put-bandwidth", Mpi, "shm", 4000.0),
            ("put-bandwidth", Ucx, "shm", 3000.0),
        ];
        assert_eq!(added(&cases), ["mpi over ucx +1.00", "ucx over tcp ~", "mpi over tcp -25%"]);
    }

    #[test]
    fn one_backend_makes_no_stack_nor_does_a_point_that_failed() {
        let mut result = result(&[
            ("put-latency", Backend::Mpi, "shm", 90.0),
            ("put-latency", Backend::Ucx, "shm", 50.0),
        ]);
        assert_eq!(stacks(&result)[0].layers.iter().map(|layer| &layer.name).join(" "), "mpi ucx");
        result.points[1].status = PointStatus::Failed;
        assert!(stacks(&result).is_empty());
    }
}
