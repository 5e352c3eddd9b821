//! Asks libfabric what it offers, and reads the terms of each offer.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ptr::{self, NonNull};

use anyhow::{Context, Result};

use super::codes::{
    self, FI_DIRECTED_RECV, FI_FENCE, FI_HMEM, FI_ORDER_ATOMIC_WAW, FI_ORDER_RMA_WAW,
};
use super::library::Library;
use super::request::{Query, WriteOrder};
use super::sys::{self, fi_info};
use crate::model::fabric_options::{EndpointType, Needs};
use crate::worker::backend::loading::text;

const MODES: u64 = sys::FI_CONTEXT | sys::FI_CONTEXT2 | sys::FI_RX_CQ_DATA;

const MR_MODES: u32 = sys::FI_MR_LOCAL
    | sys::FI_MR_VIRT_ADDR
    | sys::FI_MR_ALLOCATED
    | sys::FI_MR_PROV_KEY
    | sys::FI_MR_ENDPOINT;

/// Bounds the contexts and the completion queue, whatever a provider would allow.
const DEEPEST_QUEUE: usize = 16_384;

/// An owned `fi_info`: one provider on one interface.
pub struct Info {
    pub library: &'static Library,
    /// What it answers.
    pub query: Query,
    raw: NonNull<fi_info>,
}

/// What an offer allows and demands.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// With its layers: `tcp;ofi_rxm`.
    pub provider: String,
    pub domain: String,
    pub on_loopback: bool,
    pub endpoint: Option<EndpointType>,
    pub tagged: bool,
    /// A receive names its source.
    pub directed: bool,
    pub fences: bool,
    /// The bytes that the provider wants before each message.
    pub prefix: usize,
    pub cq_data_bytes: usize,
    /// A writedata uses up a receive at its target.
    pub data_takes_receive: bool,
    /// A peer's memory is named by its addresses, not by offsets.
    pub targets_addresses: bool,
    pub inject_size: usize,
    pub max_message: usize,
    pub send_depth: usize,
    pub recv_depth: usize,
    pub tag_bits: u32,
    /// Every local buffer must be registered.
    pub registers_buffers: bool,
    /// A region must be bound to the endpoint and enabled.
    pub binds_regions: bool,
}

impl Terms {
    pub fn is_reliable(&self) -> bool {
        self.endpoint != Some(EndpointType::Dgram)
    }

    /// The completion data of the operation with this number. It uses every byte that is carried.
    #[inline]
    pub fn remote_data(&self, number: u64) -> u64 {
        number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
            & u64::MAX >> (64 - 8 * self.cq_data_bytes.clamp(1, 8))
    }
}

fn capabilities(query: &Query) -> u64 {
    let messages = if query.tagged { sys::FI_TAGGED } else { sys::FI_MSG };
    let more = match query.needs {
        Needs::Messages => 0,
        Needs::Collectives => sys::FI_COLLECTIVE,
        Needs::Rma => sys::FI_RMA,
        // The receives that it may use up are plain ones.
        Needs::RmaData => sys::FI_RMA | sys::FI_MSG,
        Needs::Atomics => sys::FI_ATOMIC,
    };
    let directed = if query.directed { FI_DIRECTED_RECV } else { 0 };
    let fence = if query.write_order == WriteOrder::Fenced { FI_FENCE } else { 0 };
    let hmem = if query.hmem { FI_HMEM } else { 0 };
    u64::from(messages | more) | directed | fence | hmem
}

fn ordering(query: &Query) -> u64 {
    let writes = match (query.write_order, query.needs) {
        (WriteOrder::InOrder, Needs::Atomics) => FI_ORDER_ATOMIC_WAW,
        (WriteOrder::InOrder, _) => FI_ORDER_RMA_WAW,
        _ => 0,
    };
    if query.endpoint == EndpointType::Dgram { 0 } else { u64::from(sys::FI_ORDER_SAS) | writes }
}

impl Info {
    /// The answers of one provider or of all, in the library's order of preference.
    pub fn offers(
        library: &'static Library,
        provider: Option<&str>,
        query: Query,
    ) -> Result<Vec<Info>> {
        let Ok(provider) = provider.map(CString::new).transpose() else { return Ok(Vec::new()) };
        let hints = Info::hints(library, provider, query)?;
        let (version, mut next) = (library.api_version(), ptr::null_mut());
        // SAFETY: `hints` is a whole `fi_info`, and node and service are optional.
        let code = unsafe {
            (library.getinfo)(version, ptr::null(), ptr::null(), 0, hints.as_ptr(), &mut next)
        };
        if code != -(sys::FI_ENODATA as c_int) {
            library.check("fi_getinfo", code)?;
        }
        let mut offers = Vec::new();
        while let Some(mut raw) = NonNull::new(next) {
            // SAFETY: the list is ours. Once unlinked, each entry is freed on its own.
            next = std::mem::take(unsafe { &mut raw.as_mut().next });
            // SAFETY: as above. The level was asked for only to learn that the provider has it:
            // as a default it would also slow down every message.
            unsafe { (*raw.as_mut().tx_attr).op_flags &= !codes::completion(query.completion) };
            offers.push(Info { library, query, raw });
        }
        offers.retain(Info::is_usable);
        Ok(offers)
    }

    /// What hints cannot say, or not every provider heeds.
    fn is_usable(&self) -> bool {
        // SAFETY: every `fi_info` from the library has these attributes, and `self` owns them.
        let (tx, rx) = unsafe { (&*self.raw.as_ref().tx_attr, &*self.raw.as_ref().rx_attr) };
        // SAFETY: as above.
        let (terms, query, caps) = (self.terms(), &self.query, unsafe { self.raw.as_ref().caps });
        (!query.prefix || terms.prefix > 0 && tx.iov_limit.min(rx.iov_limit) >= 2)
            && (!query.cq_data || terms.cq_data_bytes > 0)
            && (!query.hmem || caps & FI_HMEM != 0)
            && query.inject_size <= terms.inject_size
            // A region can be bound to only one of the connections.
            && !(terms.binds_regions && query.endpoint == EndpointType::Msg)
    }

    /// # Safety
    /// `raw` is a whole `fi_info` of this library, and the caller's to free.
    pub unsafe fn sibling(&self, raw: NonNull<fi_info>) -> Info {
        Info { library: self.library, query: self.query, raw }
    }

    fn hints(library: &'static Library, provider: Option<CString>, query: Query) -> Result<Info> {
        // SAFETY: a null argument asks for a zeroed `fi_info` with all of its attributes.
        let raw = unsafe { (library.dupinfo)(ptr::null()) };
        let mut raw = NonNull::new(raw).context("fi_dupinfo: out of memory")?;
        // SAFETY: as above. The name comes from `strdup`, since `fi_freeinfo` frees it.
        unsafe {
            let hints = raw.as_mut();
            hints.caps = capabilities(&query);
            hints.mode = MODES | if query.prefix { sys::FI_MSG_PREFIX } else { 0 };
            (*hints.ep_attr).type_ = codes::endpoint(query.endpoint);
            (*hints.tx_attr).msg_order = ordering(&query);
            (*hints.rx_attr).msg_order = ordering(&query);
            (*hints.tx_attr).inject_size = query.inject_size;
            (*hints.tx_attr).op_flags = codes::completion(query.completion);
            (*hints.domain_attr).threading = sys::FI_THREAD_DOMAIN;
            if query.endpoint != EndpointType::Dgram {
                (*hints.domain_attr).resource_mgmt = sys::FI_RM_ENABLED;
            }
            if query.needs == Needs::Collectives {
                // A set of addresses is given as a range.
                (*hints.domain_attr).av_type = sys::FI_AV_TABLE;
            }
            let hmem = if query.hmem { sys::FI_MR_HMEM } else { 0 };
            (*hints.domain_attr).mr_mode = (MR_MODES | hmem) as c_int;
            if let Some(name) = provider {
                (*hints.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
        }
        Ok(Info { library, query, raw })
    }

    pub fn as_ptr(&self) -> *mut fi_info {
        self.raw.as_ptr()
    }

    pub fn terms(&self) -> Terms {
        // SAFETY: every `fi_info` from the library has these attributes, and `self` owns them.
        let (info, tx, rx, endpoint, domain, provider) = unsafe {
            let info = self.raw.as_ref();
            let provider = text((*info.fabric_attr).prov_name);
            (info, &*info.tx_attr, &*info.rx_attr, &*info.ep_attr, &*info.domain_attr, provider)
        };
        let mr_mode = domain.mr_mode as u32;
        // Under the old `FI_MR_BASIC`, a mode bit asks for local registration.
        let basic_local = mr_mode == sys::FI_MR_BASIC && info.mode & sys::FI_LOCAL_MR != 0;
        Terms {
            provider,
            // SAFETY: the name is null or a C string that `self` owns.
            domain: unsafe { text(domain.name) },
            on_loopback: self.on_loopback(),
            endpoint: Some(self.query.endpoint),
            tagged: self.query.tagged,
            directed: self.query.directed,
            fences: self.query.write_order == WriteOrder::Fenced,
            prefix: if info.mode & sys::FI_MSG_PREFIX != 0 { endpoint.msg_prefix_size } else { 0 },
            cq_data_bytes: domain.cq_data_size,
            data_takes_receive: (info.mode | rx.mode) & sys::FI_RX_CQ_DATA != 0,
            targets_addresses: mr_mode == sys::FI_MR_BASIC || mr_mode & sys::FI_MR_VIRT_ADDR != 0,
            inject_size: tx.inject_size.min(endpoint.max_msg_size),
            max_message: endpoint.max_msg_size,
            send_depth: tx.size.clamp(1, DEEPEST_QUEUE),
            recv_depth: rx.size.clamp(1, DEEPEST_QUEUE),
            tag_bits: endpoint.mem_tag_format.checked_ilog2().map_or(u64::BITS, |top| top + 1),
            registers_buffers: mr_mode & sys::FI_MR_LOCAL != 0 || basic_local,
            binds_regions: mr_mode & sys::FI_MR_ENDPOINT != 0,
        }
    }

    fn on_loopback(&self) -> bool {
        // SAFETY: `self` owns the `fi_info`.
        let info = unsafe { self.raw.as_ref() };
        let socket_formats = [sys::FI_SOCKADDR, sys::FI_SOCKADDR_IN, sys::FI_SOCKADDR_IN6];
        if info.src_addr.is_null() || !socket_formats.contains(&info.addr_format) {
            return false;
        }
        // SAFETY: in these formats the source is a socket address, whose family gives its type.
        unsafe {
            match c_int::from(info.src_addr.cast::<libc::sa_family_t>().read_unaligned()) {
                libc::AF_INET => {
                    let source = info.src_addr.cast::<libc::sockaddr_in>().read_unaligned();
                    Ipv4Addr::from(u32::from_be(source.sin_addr.s_addr)).is_loopback()
                }
                libc::AF_INET6 => {
                    let source = info.src_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                    Ipv6Addr::from(source.sin6_addr.s6_addr).is_loopback()
                }
                _ => false,
            }
        }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and nothing else owns it.
        unsafe { (self.library.freeinfo)(self.as_ptr()) }
    }
}
