//! How the endpoints of libfabric and UCX are opened and driven. Cases that differ in any of it
//! get launches of their own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::named_enum;

named_enum! {
    pub enum EndpointType: "endpoint type" { Rdm, Msg, Dgram }
}

named_enum! {
    pub enum CqFormat: "completion queue format" { Context, Msg, Data, Tagged }
}

named_enum! {
    pub enum Wait: "way to wait" { Poll, Block }
}

named_enum! {
    /// When a one-sided write counts as complete.
    pub enum Completion: "completion level" {
        /// The target has the data.
        Delivery,
        /// The target's provider has it.
        Transmit,
        /// The provider's default, with inject: the buffer may be reused. fabtests stops here.
        Local,
    }
}

named_enum! {
    pub enum CollectivesBy: "source of collectives" { Auto, Provider, Messages }
}

named_enum! {
    /// What a launch's endpoints must offer besides messages.
    pub enum Needs: "capability" { Messages, Collectives, Rma, RmaData, Atomics }
}

/// `None` is a key that the case does not take, or leaves to the provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FabricOptions {
    pub endpoint: Option<EndpointType>,
    pub tagged: Option<bool>,
    /// Messages up to this size are injected. 0 turns injecting off.
    pub inject_size: Option<u64>,
    pub prefix: Option<bool>,
    pub cq_data: Option<bool>,
    pub cq_format: Option<CqFormat>,
    pub counters: Option<bool>,
    pub wait: Option<Wait>,
    pub completion: Option<Completion>,
    pub collectives: Option<CollectivesBy>,
    /// UCX itself watches for peers that fail, which rules out some transports and protocols.
    pub peer_errors: Option<bool>,
}
