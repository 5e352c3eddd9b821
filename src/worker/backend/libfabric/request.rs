//! What a launch wants of libfabric, and the questions to `fi_getinfo` that could satisfy it.

use itertools::iproduct;
use strum::VariantArray;

use crate::model::fabric_options::{CollectivesBy, Completion, EndpointType, FabricOptions, Needs};

#[derive(Clone, Debug)]
pub struct Request {
    pub provider: Option<String>,
    pub options: FabricOptions,
    pub needs: Needs,
    pub hmem: Hmem,
}

/// Whether the provider is to be handed GPU memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hmem {
    Unused,
    /// Only by other ranks. `FI_HMEM` can change a provider's protocol, so this end asks for it too,
    /// but does without on a host that has none.
    AsPeers,
    Needed,
}

/// What makes a last write prove that the writes before it have arrived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteOrder {
    /// Each write has its own proof, or the provider has a single queue.
    Unasked,
    InOrder,
    Fenced,
}

/// One set of hints.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub endpoint: EndpointType,
    pub needs: Needs,
    pub tagged: bool,
    /// A receive names its source.
    pub directed: bool,
    pub prefix: bool,
    pub cq_data: bool,
    pub inject_size: usize,
    pub completion: Option<Completion>,
    pub write_order: WriteOrder,
    pub hmem: bool,
}

fn set_or<T: Copy>(key: Option<T>, best_first: &[T]) -> Vec<T> {
    key.map_or_else(|| best_first.to_vec(), |value| vec![value])
}

impl Request {
    /// Messages, with every key left open.
    pub fn plain(provider: Option<&str>) -> Request {
        let (provider, options) = (provider.map(String::from), FabricOptions::default());
        Request { provider, options, needs: Needs::Messages, hmem: Hmem::Unused }
    }

    /// Best first.
    pub(super) fn queries(&self, members: u32, has_single_queue: bool) -> Vec<Query> {
        let options = &self.options;
        let needs = match self.needs {
            // No man page says what a collective adds to a counter.
            Needs::Collectives if options.counters == Some(true) => vec![Needs::Messages],
            Needs::Collectives if options.collectives != Some(CollectivesBy::Provider) => {
                vec![Needs::Collectives, Needs::Messages]
            }
            needs => vec![needs],
        };
        let ends_early =
            matches!(options.completion, Some(Completion::Local | Completion::Transmit));
        // The target acknowledges each window of writedata.
        let orders = match ends_early && !has_single_queue && self.needs != Needs::RmaData {
            true => vec![WriteOrder::InOrder, WriteOrder::Fenced],
            false => vec![WriteOrder::Unasked],
        };
        let hmem: &[bool] = match self.hmem {
            Hmem::Unused => &[false],
            Hmem::AsPeers => &[true, false],
            Hmem::Needed => &[true],
        };
        iproduct!(
            hmem.iter().copied(),
            set_or(options.endpoint, EndpointType::VARIANTS),
            needs,
            set_or(options.tagged, &[true, false]),
            set_or(options.prefix, &[false, true]),
            orders
        )
        .filter(|(_, endpoint, needs, ..)| {
            *endpoint != EndpointType::Dgram || *needs == Needs::Messages
        })
        // Datagrams and prefixes pass through buffers that the host fills.
        .filter(|(_, endpoint, _, _, prefix, _)| {
            self.hmem == Hmem::Unused || !(*prefix || *endpoint == EndpointType::Dgram)
        })
        .map(|(hmem, endpoint, needs, tagged, prefix, write_order)| Query {
            endpoint,
            needs,
            tagged,
            directed: endpoint == EndpointType::Rdm && !tagged && members > 2,
            prefix,
            cq_data: options.cq_data == Some(true) || needs == Needs::RmaData,
            inject_size: options.inject_size.unwrap_or(0) as usize,
            completion: options.completion,
            write_order,
            hmem,
        })
        .collect()
    }

    /// `msg endpoint with atomics, completion at delivery`
    pub(super) fn describe(&self) -> String {
        let options = &self.options;
        let needs = match self.needs {
            Needs::Collectives if options.collectives == Some(CollectivesBy::Provider) => {
                "collectives"
            }
            Needs::Messages | Needs::Collectives => "messages",
            Needs::Rma => "RMA",
            Needs::RmaData => "RMA and remote completion data",
            Needs::Atomics => "atomics",
        };
        let keys = [
            (self.hmem == Hmem::Needed).then(|| " in GPU memory (FI_HMEM)".into()),
            options.tagged.map(|value| format!(", tagged {value}")),
            options.inject_size.map(|value| format!(", inject_size {value}")),
            options.prefix.map(|value| format!(", prefix {value}")),
            options.cq_data.map(|value| format!(", cq_data {value}")),
            options.completion.map(|value| format!(", completion {value}")),
        ];
        let kind = options.endpoint.map(|kind| format!("{kind} ")).unwrap_or_default();
        format!("{kind}endpoint for {needs}{}", String::from_iter(keys.into_iter().flatten()))
    }
}
