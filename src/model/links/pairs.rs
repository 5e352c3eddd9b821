//! The figures of each ordered pair: a matrix in memory, and a list of rows when saved.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Metric;
use super::sketch::Sketch;
use crate::model::fault::Fault;
use crate::model::names::printable;
use crate::model::result::{PointStatus, ValidationStatus};

pub const MAX_HOSTS: usize = 2048;

/// A sender and a receiver, by their places in [`Pairs::hosts`].
pub type Edge = (usize, usize);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    pub status: PointStatus,
    /// The typical half round trip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_s: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<ValidationStatus>,
    /// Messages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: u32,
    /// Of the latency: `MIN..MAX:COUNTS`, in nanoseconds and 20 logarithmic bins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Sketch>,
    /// It was slow beside other pairs, and is not without them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub congested: bool,
    /// It lost datagrams, and its figures leave those batches out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lossy: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Box<Fault>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Pair {
    pub const NOT_RUN: Pair = Pair {
        status: PointStatus::NotRun,
        latency_ns: None,
        bytes_per_s: None,
        validation: None,
        checked: 0,
        histogram: None,
        congested: false,
        lossy: false,
        reason: None,
        fault: None,
    };

    pub fn failed(reason: &str) -> Pair {
        Pair { status: PointStatus::Failed, reason: Some(reason.into()), ..Pair::NOT_RUN }
    }

    pub fn figure(&self, metric: Metric) -> Option<f32> {
        let figure = match metric {
            Metric::Bandwidth => self.bytes_per_s,
            Metric::Latency => self.latency_ns,
        };
        figure.filter(|figure| figure.is_normal() && *figure > 0.0)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.validation == Some(ValidationStatus::Failed)
    }

    /// It failed in a way that another try may mend.
    pub fn is_unreachable(&self) -> bool {
        self.status == PointStatus::Failed && !self.has_wrong_data()
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status, PointStatus::NotRun | PointStatus::Partial)
    }
}

/// Each reader of a run has a copy, and all copies share the figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pairs {
    hosts: Vec<String>,
    cells: Vec<Option<Arc<Pair>>>,
}

impl Pairs {
    /// None has run yet.
    pub fn new(hosts: Vec<String>, edges: impl IntoIterator<Item = Edge>) -> Pairs {
        let not_run = Arc::new(Pair::NOT_RUN);
        let mut pairs = Pairs { cells: vec![None; hosts.len().pow(2)], hosts };
        edges.into_iter().for_each(|edge| pairs.set(edge, not_run.clone()));
        pairs
    }

    /// Within one host, its cores, NUMA nodes or ranks.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    /// `None` if the scan does not include it.
    pub fn get(&self, (from, to): Edge) -> Option<&Pair> {
        self.cells[from * self.hosts.len() + to].as_deref()
    }

    pub fn set(&mut self, (from, to): Edge, pair: Arc<Pair>) {
        self.cells[from * self.hosts.len() + to] = Some(pair);
    }

    /// By sender, then by receiver.
    pub fn iter(&self) -> impl Iterator<Item = (Edge, &Pair)> + Clone {
        let (cells, ends) = (self.cells.iter().enumerate(), self.hosts.len());
        cells.filter_map(move |(at, pair)| Some(((at / ends, at % ends), pair.as_deref()?)))
    }

    /// `cn01 -> cn02`
    pub fn name(&self, (from, to): Edge) -> String {
        format!("{} -> {}", self.hosts[from], self.hosts[to])
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "DirectedPair")]
struct Row<'a> {
    from: Cow<'a, str>,
    to: Cow<'a, str>,
    #[serde(flatten)]
    pair: Cow<'a, Pair>,
}

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|((from, to), pair)| {
            let [from, to] = [from, to].map(|host| Cow::from(&self.hosts[host]));
            // A line for each pair, also where the rest is indented.
            serde_json::value::to_raw_value(&Row { from, to, pair: Cow::Borrowed(pair) })
                .expect("a pair is plain data")
        }))
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pairs, D::Error> {
        deserializer.deserialize_seq(Rows)
    }
}

/// Reads a row at a time, so that a host's name is held once.
struct Rows;

impl<'de> Visitor<'de> for Rows {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of pairs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<Pairs, A::Error> {
        // Hosts are numbered as they come, and then put in the order in which they first send.
        let (mut numbers, mut first_sends) = (HashMap::<String, u16>::new(), HashMap::new());
        let mut read = Vec::new();
        while let Some(Row { from, to, pair }) = rows.next_element()? {
            let ends = [from, to].map(|host| {
                let next = numbers.len() as u16;
                *numbers.entry(host.into_owned()).or_insert(next)
            });
            if numbers.len() > MAX_HOSTS || read.len() > MAX_HOSTS.pow(2) {
                return Err(Error::custom(format!(
                    "the map is over the limit of {MAX_HOSTS} hosts"
                )));
            }
            first_sends.entry(ends[0]).or_insert(read.len());
            read.push((ends, Arc::new(pair.into_owned())));
        }
        let mut hosts = Vec::from_iter(numbers);
        hosts.sort_by_key(|(_, n)| (first_sends.get(n).copied().unwrap_or(usize::MAX), *n));
        let mut places = vec![0; hosts.len()];
        (0..).zip(&hosts).for_each(|(place, (_, number))| places[usize::from(*number)] = place);
        let names = hosts.iter().map(|(name, _)| printable(name).replace('\n', " "));
        let mut pairs = Pairs::new(names.collect(), []);
        for (ends, pair) in read {
            let edge @ (from, to) = ends.map(|number| places[usize::from(number)]).into();
            if from == to || pairs.get(edge).is_some() {
                let name = pairs.name(edge);
                return Err(Error::custom(format!(
                    "the pair {name} is listed twice, or has one host"
                )));
            }
            pairs.set(edge, pair);
        }
        Ok(pairs)
    }
}

impl JsonSchema for Pairs {
    fn schema_name() -> Cow<'static, str> {
        "Pairs".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Vec::<Row>::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparse_map_reads_back_with_its_hosts_in_order() {
        let hosts = ["z", "a", "m", "b"].map(String::from).into();
        let mut pairs = Pairs::new(hosts, [(0, 3), (3, 0), (1, 2), (2, 1)]);
        pairs.set((2, 1), Arc::new(Pair { latency_ns: Some(1.1e3), ..Pair::failed("cut") }));
        let text = serde_json::to_string_pretty(&pairs).unwrap();
        assert_eq!(text.lines().nth(1), Some(r#"  {"from":"z","to":"b","status":"not-run"},"#));
        assert_eq!(serde_json::from_str::<Pairs>(&text).unwrap(), pairs);
        assert!(serde_json::from_str::<Pairs>(&text.replace("\"b\"", "\"z\"")).is_err());
    }
}
