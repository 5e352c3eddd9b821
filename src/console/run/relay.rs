//! A process that holds some of the links, for a console that may not open enough files.
//!
//! Its stdin is the listening socket. Its stdout is a socket that carries orders and news.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::hub::{self, Incoming, Order};
use crate::console::launch::own_program;
use crate::model::protocol::{DOWN_FRAME_BYTES, TOKEN_VARIABLE};
use crate::net;
use crate::net::handshake::Credentials;

const MESSAGES_PER_WRITE: usize = 256;

/// Starts a relay, and gives what stands for its hub in the console.
pub fn start(
    listener: &std::net::TcpListener,
    token: &str,
    capacity: usize,
    orders: UnboundedReceiver<Order>,
    incoming: UnboundedSender<Incoming>,
) -> Result<impl Future<Output = ()> + use<>> {
    let (ours, theirs) = UnixStream::pair()?;
    let relay = tokio::process::Command::new(own_program()?)
        .args(["relay", &capacity.to_string()])
        .env(TOKEN_VARIABLE, token)
        .stdin(OwnedFd::from(listener.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .context("cannot start a relay")?;
    Ok(async move {
        carry(ours, orders, incoming.clone()).await;
        let pid = relay.id().unwrap_or_default();
        let _ =
            incoming.send(Incoming::Refused(format!("the console's relay (pid {pid}) has ended")));
    })
}

/// `fabscope relay`
pub fn main(capacity: usize) -> Result<ExitCode> {
    let listener = std::io::stdin().as_fd().try_clone_to_owned()?.into();
    let console = std::io::stdout().as_fd().try_clone_to_owned()?.into();
    let credentials = Credentials::new(std::env::var(TOKEN_VARIABLE)?);
    let ((to_hub, orders), (incoming, from_hub)) = (unbounded_channel(), unbounded_channel());
    net::runtime()?.block_on(async {
        let hub = hub::run(net::to_async(listener)?, credentials, capacity, orders, incoming);
        tokio::select! { () = hub => {}, _ = carry(console, from_hub, to_hub) => {} }
        Ok(ExitCode::SUCCESS)
    })
}

/// Joins two channels to a socket, until any of them closes.
async fn carry<Out: Serialize, In: DeserializeOwned>(
    socket: UnixStream,
    mut outgoing: UnboundedReceiver<Out>,
    arriving: UnboundedSender<In>,
) -> Option<()> {
    socket.set_nonblocking(true).ok()?;
    let (reader, mut writer) = tokio::net::UnixStream::from_std(socket).ok()?.into_split();
    let write = async {
        let mut messages = Vec::new();
        while outgoing.recv_many(&mut messages, MESSAGES_PER_WRITE).await > 0 {
            let line = |message| serde_json::to_string(&message).expect("plain data") + "\n";
            let lines: String = messages.drain(..).map(line).collect();
            writer.write_all(lines.as_bytes()).await.ok()?;
        }
        None
    };
    let read = async {
        let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(DOWN_FRAME_BYTES));
        loop {
            arriving.send(serde_json::from_str(&lines.next().await?.ok()?).ok()?).ok()?;
        }
    };
    tokio::select! { ended = write => ended, ended = read => ended }
}
