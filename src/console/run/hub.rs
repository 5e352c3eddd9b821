//! Holds control links, in the console or in a relay. Only a peer with the token is heard.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::model::protocol::{Down, Hello, UP_FRAME_BYTES, Up};
use crate::model::units::size_text;
use crate::model::{Rank, VERSION};
use crate::net::handshake::{Credentials, Proven, next_caller};

const FIRST_BUFFER: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// To one rank, or to all.
    Send(Option<Rank>, Arc<Down>),
    Call(Vec<SocketAddr>),
}

#[derive(Serialize, Deserialize)]
pub enum Incoming {
    Joined(Hello),
    Message(Rank, Up),
    Closed(Rank),
    /// A link could not be made, or its worker cannot be used.
    Refused(String),
}

/// Serves until `orders` closes. Dropping it closes every link, upon which the ranks end themselves.
pub async fn run(
    listener: TcpListener,
    credentials: Credentials,
    capacity: usize,
    mut orders: UnboundedReceiver<Order>,
    incoming: UnboundedSender<Incoming>,
) {
    let hub = Hub { credentials, incoming, outboxes: RefCell::default() };
    let (mut accepted, mut called) = (FuturesUnordered::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            stream = next_caller(&listener), if accepted.len() < capacity => accepted.push(hub.answer(stream)),
            Some(_) = accepted.next() => {}
            Some(_) = called.next() => {}
            order = orders.recv() => match order {
                Some(Order::Send(to, message)) => hub.send(to, &message),
                Some(Order::Call(addresses)) => called.push(hub.call(addresses)),
                None => return,
            },
        }
    }
}

struct Hub {
    credentials: Credentials,
    incoming: UnboundedSender<Incoming>,
    outboxes: RefCell<HashMap<Rank, UnboundedSender<Arc<str>>>>,
}

impl Hub {
    fn send(&self, to: Option<Rank>, message: &Down) {
        let frame = || Arc::from(serde_json::to_string(message).expect("plain data") + "\n");
        let outboxes = self.outboxes.borrow();
        // A closed link is reported by its reader.
        match to {
            Some(rank) => drop(outboxes.get(&rank).map(|outbox| outbox.send(frame()))),
            None => {
                let frame = frame();
                outboxes.values().for_each(|outbox| drop(outbox.send(frame.clone())));
            }
        }
    }

    async fn answer(&self, stream: TcpStream) -> Option<()> {
        self.serve(self.credentials.answer(stream).await?).await
    }

    async fn call(&self, addresses: Vec<SocketAddr>) -> Option<()> {
        match self.credentials.dial(&addresses).await {
            Ok(proven) => self.serve(proven).await,
            Err(error) => self.tell(Incoming::Refused(format!("cannot connect to {error:#}"))),
        }
    }

    fn tell(&self, incoming: Incoming) -> Option<()> {
        self.incoming.send(incoming).ok()
    }

    async fn serve(&self, Proven { stream, version }: Proven) -> Option<()> {
        if version != VERSION {
            let place = stream.peer_addr().ok()?.ip().to_canonical();
            return self.tell(Incoming::Refused(format!(
                "the worker at {place} is fabscope {version}, but this console is {VERSION}: build both from one source"
            )));
        }
        let (reader, mut writer) = stream.into_split();
        let codec = LinesCodec::new_with_max_length(UP_FRAME_BYTES);
        let mut lines = FramedRead::with_capacity(reader, codec, FIRST_BUFFER);
        let hello: Hello = serde_json::from_str(&lines.next().await?.ok()?).ok()?;
        let rank = hello.rank;
        let (outbox, mut frames) = unbounded_channel();
        self.outboxes.borrow_mut().entry(rank).or_insert(outbox);
        self.tell(Incoming::Joined(hello))?;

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
            loop {
                match read(&mut lines).await {
                    Ok(Some(message)) => self.tell(Incoming::Message(rank, message))?,
                    Ok(None) => break,
                    Err(what) => {
                        return self.tell(Incoming::Refused(format!("rank {rank} sent {what}")));
                    }
                }
            }
            self.tell(Incoming::Closed(rank))
        };
        tokio::select! { ended = write => ended, ended = hear => ended }
    }
}

/// `None` once the link has closed, be it in the middle of a line.
async fn read(
    lines: &mut FramedRead<impl AsyncRead + Unpin, LinesCodec>,
) -> Result<Option<Up>, String> {
    let mut next = async || match lines.next().await {
        Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
            Err(format!("a control frame over the limit of {}", size_text(UP_FRAME_BYTES as u64)))
        }
        line => Ok(line.and_then(Result::ok).map(|line| serde_json::from_str::<Up>(&line))),
    };
    let error = match next().await?.transpose() {
        Ok(message) => return Ok(message),
        Err(error) => error,
    };
    // The report of a crash first ends whatever line was under way.
    match next().await? {
        Some(Ok(crash @ Up::Crashed { .. })) => Ok(Some(crash)),
        Some(_) => Err(format!("a damaged control frame: {error}")),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn first_of(bytes: &[u8]) -> String {
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(UP_FRAME_BYTES));
        format!("{:?}", read(&mut lines).now_or_never().unwrap())
    }

    #[test]
    fn a_bad_frame_is_told_from_a_rank_that_died_in_the_middle_of_one() {
        assert_eq!(first_of(b"\"Done\"\n"), "Ok(Some(Done))");
        assert_eq!(first_of(b"{\"Meas"), "Ok(None)");
        assert!(first_of(b"{\"Meas\n{\"Crashed\":{\"signal\":11}}\n").contains("signal: 11"));
        assert!(first_of(b"{\"Meas\n\"Done\"\n").contains("damaged"));
        assert!(first_of(&vec![b'x'; UP_FRAME_BYTES + 1]).contains("over the limit of 16 MiB"));
    }
}
