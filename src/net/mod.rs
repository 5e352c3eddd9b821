//! The host's network, as console and workers both use it.

pub mod handshake;
pub mod nics;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 8192;

/// Listens on `address`, or on every IPv4 and IPv6 address of the host.
pub fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let on = |address: IpAddr| {
        let address = SocketAddr::new(address, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(port != 0)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    match address {
        Some(address) => on(address),
        None => on(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| on(Ipv4Addr::UNSPECIFIED.into())),
    }
}

/// Where others may find `listener`, on the fastest interface first.
pub fn addresses_of(listener: &TcpListener) -> io::Result<Vec<SocketAddr>> {
    let local = listener.local_addr()?;
    if !local.ip().is_unspecified() {
        return Ok(vec![local]);
    }
    let mut all = nics::addresses();
    all.retain(|(_, address)| local.is_ipv6() || address.is_ipv4());
    if all.iter().any(|(_, address)| !address.is_loopback()) {
        all.retain(|(_, address)| !address.is_loopback());
    }
    Ok(all.into_iter().map(|(_, address)| SocketAddr::new(address, local.port())).collect())
}

pub fn to_async(listener: TcpListener) -> io::Result<tokio::net::TcpListener> {
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Raises the limit on open files to `wanted`, as far as allowed. Gives the limit now in force.
pub fn allow_open_files(wanted: u64) -> io::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let raised = wanted.clamp(soft, hard);
    setrlimit(Resource::RLIMIT_NOFILE, raised, hard)?;
    Ok(raised)
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}
