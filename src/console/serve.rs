//! Two hosts with no launcher: `fabscope serve` on one, `run --connect` on the other.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};

use super::command::Exit;
use super::launch::layout::Layout;
use super::launch::{Invocation, Recipe, own_program};
use super::report::{note, print};
use crate::model::VERSION;
use crate::model::protocol::{
    ADDRESS_VARIABLE, LINK_ON_STDIN, RANK_VARIABLE, TCP_INTERFACE_VARIABLE, TOKEN_VARIABLE,
};
use crate::net;
use crate::net::handshake::{Credentials, Proven, new_token};

pub const DEFAULT_PORT: u16 = 13337;
const ADVICE: &str = "The server takes one client at a time, and may be busy with another";

pub fn token() -> Result<String> {
    let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    let token = token.with_context(|| {
        format!("--connect needs the token that `fabscope serve` printed, in {TOKEN_VARIABLE}")
    })?;
    Ok(token.trim().into())
}

/// Reads `host`, `host:port`, `::1` or `[::1]:port`.
pub fn host_and_port(typed: &str) -> Result<(&str, u16), String> {
    let bare = |host| str::trim_matches(host, ['[', ']']);
    let (host, port) = match typed.rsplit_once(':') {
        Some((host, port)) if bare(typed).parse::<IpAddr>().is_err() => {
            (bare(host), port.parse().ok())
        }
        _ => (bare(typed), Some(DEFAULT_PORT)),
    };
    let port = port.filter(|port| *port > 0 && !host.is_empty());
    Ok((host, port.ok_or(format!("`{typed}` is not HOST, HOST:PORT or [IPV6]:PORT"))?))
}

/// Rank 0 runs here, and rank 1 on the server.
pub fn recipe(server: &str, first: Invocation) -> Result<Recipe> {
    let found = host_and_port(server).map_err(anyhow::Error::msg)?.to_socket_addrs();
    let server: Vec<SocketAddr> = found.with_context(|| format!("cannot find {server}"))?.collect();
    Ok(Recipe {
        launcher: "serve",
        invocations: vec![first],
        layout: Layout { ranks: 2, ..Layout::default() },
        stays_here: true,
        server,
        advice: Some(ADVICE),
        ..Recipe::default()
    })
}

pub fn main(address: Option<IpAddr>, port: u16) -> Result<Exit> {
    let listener =
        net::listen(address, port).with_context(|| format!("cannot listen on port {port}"))?;
    let (port, credentials) = (listener.local_addr()?.port(), Credentials::new(new_token()?));
    let host = address.map_or_else(
        || format!("{}:{port}", net::host_name()),
        |ip| SocketAddr::new(ip, port).to_string(),
    );
    print(&format!(
        "# fabscope {VERSION} serves on port {port} until Ctrl-C. On the other host:\n\
         export {TOKEN_VARIABLE}={}\nfabscope run --connect {host}\n",
        credentials.token
    ))?;
    net::runtime()?.block_on(async {
        let listener = net::to_async(listener)?;
        loop {
            if let Err(error) = serve(credentials.accept(&listener).await).await {
                note(&format!("warning: {error:#}"));
            }
        }
    })
}

/// A process for each launch, so that a library's crash leaves the server up.
async fn serve(Proven { stream, version }: Proven) -> Result<()> {
    let (client, own) =
        (stream.peer_addr()?.ip().to_canonical(), stream.local_addr()?.ip().to_canonical());
    anyhow::ensure!(
        version == VERSION,
        "refused {client}: it is fabscope {version}, not {VERSION}"
    );
    note(&format!("serving {client}"));
    let mut worker = tokio::process::Command::new(own_program()?);
    worker.arg("worker").stdin(OwnedFd::from(stream.into_std()?));
    worker.envs([
        (ADDRESS_VARIABLE, LINK_ON_STDIN),
        (RANK_VARIABLE, "1"),
        ("IPATH_NO_BACKTRACE", "1"),
    ]);
    if std::env::var_os(TCP_INTERFACE_VARIABLE).is_none() {
        // The client means the network over which it came.
        worker.env(TCP_INTERFACE_VARIABLE, own.to_string());
    }
    let mut child = worker.spawn().context("cannot start a worker")?;
    // Its copy of the link would hide the worker's end from the client.
    drop(worker);
    let status = child.wait().await?;
    anyhow::ensure!(status.success(), "the launch for {client} ended early ({status})");
    Ok(())
}
