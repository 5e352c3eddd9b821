//! A UCP context: the features that a launch asks for, on the devices that it may use.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::{env, ptr};

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::lanes;
use super::library::{Library, printed};
use super::sys::*;
use crate::model::fabric_options::{Needs, Wait};
use crate::model::protocol::Setup;
use crate::net::nics::Devices;
use crate::worker::backend::{Unavailable, Wiring};

const DEVICES_VARIABLE: &str = "UCX_NET_DEVICES";

/// No more than the launch uses, since each feature has a say in the choice of lanes.
pub fn features(setup: &Setup) -> ucp_feature {
    let wanted = [
        (UCP_FEATURE_AM, setup.fabric.tagged == Some(false)),
        (UCP_FEATURE_RMA, setup.needs == Needs::Rma),
        (UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64, setup.needs == Needs::Atomics),
        (UCP_FEATURE_WAKEUP, setup.fabric.wait == Some(Wait::Block)),
    ];
    wanted.iter().filter(|(_, is_wanted)| *is_wanted).fold(UCP_FEATURE_TAG, |all, one| all | one.0)
}

/// The error for what the settings leave UCX without.
pub fn unusable(library: &Library, lack: &str, cause: anyhow::Error) -> anyhow::Error {
    let setting = |name| Some(format!(" {name}={}", env::var(name).ok()?));
    let settings = ["UCX_TLS", DEVICES_VARIABLE].into_iter().filter_map(setting).join(" and");
    let with = if settings.is_empty() { "" } else { " with" };
    Unavailable(format!("{} has {lack}{with}{settings}: {cause}", library.name())).into()
}

pub struct Context {
    pub library: &'static Library,
    pub handle: ucp_context_h,
}

impl Context {
    pub fn new(
        library: &'static Library,
        features: ucp_feature,
        wiring: Option<&Wiring>,
    ) -> Result<Context> {
        let config = Config::read(library)?;
        if wiring.is_some_and(|wiring| wiring.one_host) && !config.names_devices()? {
            config.set(c"NET_DEVICES", &devices_within_host(&Devices::of_this_host()))?;
        }
        config.start(features, wiring.map_or(1, |wiring| wiring.members)).map_err(|cause| {
            let all =
                config.all_resources().map(|all| format!("; this host has: {}", all.join(", ")));
            unusable(library, "no usable transport", anyhow!("{cause}{}", all.unwrap_or_default()))
        })
    }

    /// A bit for each `ucs_memory_type` that its transports can move.
    pub fn memory_types(&self) -> Result<u64> {
        let field_mask = UCP_ATTR_FIELD_MEMORY_TYPES.into();
        let mut attr = ucp_context_attr_t { field_mask, ..Default::default() };
        // SAFETY: the context is open.
        let status = unsafe { self.library.ucp_context_query(self.handle, &mut attr) };
        self.library.check("ucp_context_query", status).map(|()| attr.memory_types)
    }

    /// Each transport on each device, as `tcp/eth0`.
    pub fn resources(&self) -> Result<Vec<String>> {
        // SAFETY: the context and the stream are open.
        let description =
            printed(|stream| unsafe { self.library.ucp_context_print_info(self.handle, stream) })?;
        Ok(lanes::of_context(&description))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: its worker owns it, and has been destroyed by now.
        unsafe { self.library.ucp_cleanup(self.handle) }
    }
}

/// Left alone, UCX would listen on every interface, and send TCP through the outer one.
fn devices_within_host(devices: &Devices) -> String {
    let port = |name: String| Some(format!("{name}:{}", devices.active_port(&name)?.0));
    ["lo".into()].into_iter().chain(devices.rdma().into_iter().filter_map(port)).join(",")
}

/// The settings from the environment and from `ucx.conf`.
struct Config {
    library: &'static Library,
    handle: *mut ucp_config_t,
}

impl Config {
    fn read(library: &'static Library) -> Result<Config> {
        let mut handle = ptr::null_mut();
        // SAFETY: null asks for the usual prefix and files.
        let status = unsafe { library.ucp_config_read(ptr::null(), ptr::null(), &mut handle) };
        let read = library.check("ucp_config_read", status);
        read.map_err(|cause| unusable(library, "a setting that it cannot read", cause))?;
        Ok(Config { library, handle })
    }

    fn names_devices(&self) -> Result<bool> {
        // SAFETY: the configuration and the stream are open.
        let all = printed(|stream| unsafe {
            self.library.ucp_config_print(
                self.handle,
                stream,
                c"".as_ptr(),
                UCS_CONFIG_PRINT_CONFIG,
            )
        })?;
        let is_default =
            all.lines().any(|line| line.split_once('=') == Some((DEVICES_VARIABLE, "all")));
        Ok(!is_default || env::var_os(DEVICES_VARIABLE).is_some())
    }

    fn set(&self, name: &CStr, value: &str) -> Result<()> {
        let value = CString::new(value)?;
        // SAFETY: the configuration is open, and copies the strings.
        let status =
            unsafe { self.library.ucp_config_modify(self.handle, name.as_ptr(), value.as_ptr()) };
        self.library.check("ucp_config_modify", status)
    }

    /// UCX leaves RC for DC or UD when it expects many `peers`, as it does under an MPI.
    fn start(&self, features: ucp_feature, peers: u32) -> Result<Context> {
        let params = ucp_params_t {
            field_mask: (UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS).into(),
            estimated_num_eps: peers as usize,
            features: features.into(),
            ..Default::default()
        };
        let (library, mut handle) = (self.library, ptr::null_mut());
        // SAFETY: the version is that of the bindings, and the configuration is open.
        let status = unsafe {
            library.ucp_init_version(
                UCP_API_MAJOR,
                UCP_API_MINOR,
                &params,
                self.handle,
                &mut handle,
            )
        };
        library.check("ucp_init", status)?;
        Ok(Context { library, handle })
    }

    /// What there would be with no restriction.
    fn all_resources(&self) -> Result<Vec<String>> {
        [c"TLS", c"NET_DEVICES"].into_iter().try_for_each(|name| self.set(name, "all"))?;
        self.start(UCP_FEATURE_TAG, 1)?.resources()
    }
}

impl Drop for Config {
    fn drop(&mut self) {
        // SAFETY: a context keeps no pointer into it.
        unsafe { self.library.ucp_config_release(self.handle) }
    }
}
