//! The console's end of the control links. Only a peer with the token is heard.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use constant_time_eq::constant_time_eq;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::model::protocol::{Down, Greeting, Hello, Up};
use crate::model::{Rank, VERSION};

const GREETING_BYTES: usize = 512;
const GREETING_LIMIT: Duration = Duration::from_secs(5);
const FRAME_BYTES: usize = 16 << 20;
const BACKLOG: u32 = 8192;

pub enum Incoming {
    Joined(Hello, Outbox),
    Message(Rank, Up),
    Closed(Rank),
    OtherVersion(String),
}

pub struct Outbox(UnboundedSender<Arc<str>>);

/// A message as it goes on the wire, encoded once for all ranks.
pub fn frame(message: &Down) -> Arc<str> {
    (serde_json::to_string(message).expect("messages are plain data") + "\n").into()
}

impl Outbox {
    pub fn send(&self, frame: &Arc<str>) {
        // A closed link is reported by its reader.
        let _ = self.0.send(frame.clone());
    }
}

/// Dropping it closes every link, upon which the ranks end themselves.
pub struct Links {
    pub address: SocketAddr,
    pub token: String,
    pub incoming: UnboundedReceiver<Incoming>,
    _acceptor: JoinSet<()>,
}

impl Links {
    pub fn listen() -> Result<Links> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)?;
        let token = hex::encode(secret);
        let (sender, incoming) = unbounded_channel();

        let mut acceptor = JoinSet::new();
        let expected: Arc<str> = token.as_str().into();
        acceptor.spawn(async move {
            let mut links = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(links.spawn(serve(stream, expected.clone(), sender.clone())))
                    }
                    // Out of descriptors, until silent strangers are dropped.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
                while links.try_join_next().is_some() {}
            }
        });
        Ok(Links { address, token, incoming, _acceptor: acceptor })
    }
}

type Lines = FramedRead<OwnedReadHalf, LinesCodec>;

async fn read<T: DeserializeOwned>(lines: &mut Lines) -> Option<T> {
    serde_json::from_str(&lines.next().await?.ok()?).ok()
}

async fn serve(
    stream: TcpStream,
    token: Arc<str>,
    incoming: UnboundedSender<Incoming>,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (reader, mut writer) = stream.into_split();
    let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(GREETING_BYTES));
    let greeting: Greeting =
        tokio::time::timeout(GREETING_LIMIT, read(&mut lines)).await.ok()??;
    constant_time_eq(greeting.token.as_bytes(), token.as_bytes()).then_some(())?;
    if greeting.version != VERSION {
        return incoming.send(Incoming::OtherVersion(greeting.version)).ok();
    }
    *lines.decoder_mut() = LinesCodec::new_with_max_length(FRAME_BYTES);
    let hello: Hello = read(&mut lines).await?;
    let rank = hello.rank;
    let (outbox, mut frames) = unbounded_channel::<Arc<str>>();
    incoming.send(Incoming::Joined(hello, Outbox(outbox))).ok()?;

    let write = async {
        while let Some(frame) = frames.recv().await {
            if writer.write_all(frame.as_bytes()).await.is_err() {
                break;
            }
        }
        // What the rank said before it went must still be read.
        std::future::pending().await
    };
    let hear = async {
        while let Some(message) = read(&mut lines).await {
            incoming.send(Incoming::Message(rank, message)).ok()?;
        }
        incoming.send(Incoming::Closed(rank)).ok()
    };
    tokio::select! { ended = write => ended, ended = hear => ended }
}
