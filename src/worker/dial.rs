//! How a rank gets its control link: it dials the console, or has the console dial it.

use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::model::protocol::{
    ADDRESS_VARIABLE, CALL_ME, Hello, LINK_ON_STDIN, TOKEN_VARIABLE, addresses_text,
    parse_addresses,
};
use crate::net;
use crate::net::handshake::{Credentials, Proven};

const TO_BE_CALLED: Duration = Duration::from_secs(8);

pub fn console(hello: &Hello) -> Result<TcpStream> {
    let variable = |name| {
        std::env::var(name).with_context(|| {
            format!(
                "{name} is not set: `fabscope run` starts this, and its launcher must pass it on"
            )
        })
    };
    let addresses = variable(ADDRESS_VARIABLE)?;
    let stream = if addresses == LINK_ON_STDIN {
        std::io::stdin().as_fd().try_clone_to_owned()?.into()
    } else {
        let credentials = Credentials::new(variable(TOKEN_VARIABLE)?);
        let reach = async { anyhow::Ok(reach(&credentials, &addresses).await?.stream.into_std()?) };
        net::runtime()?.block_on(reach).with_context(|| {
            format!("rank {} on {} has no link to the console", hello.rank, hello.host)
        })?
    };
    stream.set_nonblocking(false)?;
    Ok(stream)
}

async fn reach(credentials: &Credentials, addresses: &str) -> Result<Proven> {
    let addresses = parse_addresses(addresses);
    let error = match credentials.dial(&addresses).await {
        Ok(proven) => return Ok(proven),
        Err(error) => error,
    };
    if !addresses.is_empty() && addresses.iter().all(|address| address.ip().is_loopback()) {
        return Err(error.context("it listens for its own host only: name others in `hosts`"));
    }
    let listener = net::listen(None, 0)?;
    println!("{CALL_ME}{}", addresses_text(&net::addresses_of(&listener)?));
    let called =
        tokio::time::timeout(TO_BE_CALLED, credentials.accept(&net::to_async(listener)?)).await;
    called.map_err(|_| anyhow!("dialling it failed ({error:#}), and no call came from it"))
}
