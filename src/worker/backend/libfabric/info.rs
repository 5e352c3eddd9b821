//! Asks libfabric what it offers, and reads the terms of each offer.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ptr::{self, NonNull};

use anyhow::{Context, Result};

use super::library::{Library, text};
use super::sys::{self, fi_info};

/// `FI_MSG_PREFIX` is left out: the bytes before a span belong to another message.
const MODES: u64 = sys::FI_CONTEXT | sys::FI_CONTEXT2;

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
    raw: NonNull<fi_info>,
}

/// What an offer allows and demands.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// With its layers: `tcp;ofi_rxm`.
    pub provider: String,
    pub on_loopback: bool,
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

impl Info {
    /// The tagged, ordered, reliable datagram endpoints of one provider or of all, in the
    /// library's order of preference.
    pub fn offers(library: &'static Library, provider: Option<&str>) -> Result<Vec<Info>> {
        let Ok(provider) = provider.map(CString::new).transpose() else { return Ok(Vec::new()) };
        let hints = Info::hints(library, provider)?;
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
            offers.push(Info { library, raw });
        }
        Ok(offers)
    }

    fn hints(library: &'static Library, provider: Option<CString>) -> Result<Info> {
        // SAFETY: a null argument asks for a zeroed `fi_info` with all of its attributes.
        let raw = unsafe { (library.dupinfo)(ptr::null()) };
        let mut raw = NonNull::new(raw).context("fi_dupinfo: out of memory")?;
        // SAFETY: as above. The name comes from `strdup`, since `fi_freeinfo` frees it.
        unsafe {
            let hints = raw.as_mut();
            hints.caps = sys::FI_TAGGED.into();
            hints.mode = MODES;
            (*hints.ep_attr).type_ = sys::FI_EP_RDM;
            (*hints.tx_attr).msg_order = sys::FI_ORDER_SAS.into();
            (*hints.rx_attr).msg_order = sys::FI_ORDER_SAS.into();
            (*hints.domain_attr).threading = sys::FI_THREAD_DOMAIN;
            (*hints.domain_attr).resource_mgmt = sys::FI_RM_ENABLED;
            (*hints.domain_attr).mr_mode = MR_MODES as c_int;
            if let Some(name) = provider {
                (*hints.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
        }
        Ok(Info { library, raw })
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
            on_loopback: self.on_loopback(),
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
