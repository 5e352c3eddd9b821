//! libfabric's numbers for the model's words, and the constants that `sys` leaves out.

use super::sys;
use crate::model::element::{Datatype, Op};
use crate::model::fabric_options::{Completion, CqFormat, EndpointType};

pub const ANY_ADDRESS: sys::fi_addr_t = !0;
pub const FI_FENCE: u64 = 1 << 21;
pub const FI_HMEM_DEVICE_ONLY: u64 = 1 << 46;
pub const FI_HMEM: u64 = 1 << 47;
pub const FI_DIRECTED_RECV: u64 = 1 << 59;
pub const FI_ORDER_RMA_WAW: u64 = 1 << 35;
pub const FI_ORDER_ATOMIC_WAW: u64 = 1 << 39;

pub fn endpoint(kind: EndpointType) -> sys::fi_ep_type {
    match kind {
        EndpointType::Rdm => sys::FI_EP_RDM,
        EndpointType::Msg => sys::FI_EP_MSG,
        EndpointType::Dgram => sys::FI_EP_DGRAM,
    }
}

/// With the size of an entry. Each format is the start of the next.
pub fn format(format: CqFormat) -> (sys::fi_cq_format, usize) {
    match format {
        CqFormat::Context => (sys::FI_CQ_FORMAT_CONTEXT, size_of::<sys::fi_cq_entry>()),
        CqFormat::Msg => (sys::FI_CQ_FORMAT_MSG, size_of::<sys::fi_cq_msg_entry>()),
        CqFormat::Data => (sys::FI_CQ_FORMAT_DATA, size_of::<sys::fi_cq_data_entry>()),
        CqFormat::Tagged => (sys::FI_CQ_FORMAT_TAGGED, size_of::<sys::fi_cq_tagged_entry>()),
    }
}

pub fn completion(level: Option<Completion>) -> u64 {
    match level {
        Some(Completion::Delivery) => sys::FI_DELIVERY_COMPLETE.into(),
        Some(Completion::Transmit) => sys::FI_TRANSMIT_COMPLETE.into(),
        Some(Completion::Local) | None => 0,
    }
}

pub fn op(op: Op) -> sys::fi_op {
    sys::FI_MIN + op as sys::fi_op
}

pub fn datatype(datatype: Datatype) -> sys::fi_datatype {
    match datatype {
        Datatype::Int8 => sys::FI_INT8,
        Datatype::Uint8 => sys::FI_UINT8,
        Datatype::Int16 => sys::FI_INT16,
        Datatype::Uint16 => sys::FI_UINT16,
        Datatype::Int32 => sys::FI_INT32,
        Datatype::Uint32 => sys::FI_UINT32,
        Datatype::Int64 => sys::FI_INT64,
        Datatype::Uint64 => sys::FI_UINT64,
        Datatype::Int128 => sys::FI_INT128,
        Datatype::Uint128 => sys::FI_UINT128,
        Datatype::Float => sys::FI_FLOAT,
        Datatype::Double => sys::FI_DOUBLE,
        Datatype::LongDouble => sys::FI_LONG_DOUBLE,
        Datatype::FloatComplex => sys::FI_FLOAT_COMPLEX,
        Datatype::DoubleComplex => sys::FI_DOUBLE_COMPLEX,
        Datatype::LongDoubleComplex => sys::FI_LONG_DOUBLE_COMPLEX,
        Datatype::Long | Datatype::UnsignedLong | Datatype::IntDouble => {
            unreachable!("{datatype} is refused before any launch")
        }
    }
}
