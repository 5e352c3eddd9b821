//! Both ends of a new control link prove that they hold the token, and neither sends it: an
//! address that is dialled may belong to a stranger.
//!
//! The frames have a fixed size, and keep their layout in every version.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::StreamExt;
use futures_util::future::select_ok;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::model::VERSION;
use crate::model::names::printable;

const MAGIC: &[u8; 8] = b"fabscope";
const NONCE: usize = 16;
/// A nonce, then the version, padded with zeros.
type Greeting = [u8; NONCE + 48];

/// A firewall drops a connection without a word.
const TO_CONNECT: Duration = Duration::from_secs(2);
const TO_PROVE: Duration = Duration::from_secs(5);
/// Thousands of ranks may be ahead in the listener's queue.
const TO_BE_ANSWERED: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Credentials {
    pub token: String,
    pub version: &'static str,
}

/// A connection whose other end holds the token.
pub struct Proven {
    pub stream: TcpStream,
    pub version: String,
}

pub fn new_token() -> Result<String> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret)?;
    Ok(hex::encode(secret))
}

impl Credentials {
    pub fn new(token: String) -> Credentials {
        Credentials { token, version: VERSION }
    }

    /// Tries all addresses at once, and keeps the first that proves itself.
    pub async fn dial(&self, addresses: &[SocketAddr]) -> Result<Proven> {
        ensure!(!addresses.is_empty(), "no address to dial");
        let attempts = addresses.iter().map(|address| {
            Box::pin(async move { self.call(*address).await.with_context(|| address.to_string()) })
        });
        // Only the winner gets the proof, so both ends keep the same connection.
        let ((mut proven, proof), _) = select_ok(attempts).await?;
        proven.stream.write_all(proof.as_bytes()).await?;
        Ok(proven)
    }

    async fn call(&self, address: SocketAddr) -> Result<(Proven, blake3::Hash)> {
        let connected = timeout(TO_CONNECT, TcpStream::connect(address)).await;
        let mut stream = connected.map_err(|_| anyhow!("no answer in {TO_CONNECT:?}"))??;
        stream.set_nodelay(true)?;
        let mine = self.greeting()?;
        stream.write_all(&[&MAGIC[..], &mine].concat()).await?;
        let answer = async { anyhow::Ok((read(&mut stream).await?, read(&mut stream).await?)) };
        let answer = timeout(TO_BE_ANSWERED, answer).await.ok().and_then(Result::ok);
        let (theirs, proof) = answer.context("what listens there does not answer as fabscope")?;
        ensure!(self.proof("listener", &mine, &theirs) == proof, "the token is wrong");
        Ok((Proven { stream, version: version_in(&theirs) }, self.proof("caller", &mine, &theirs)))
    }

    /// `None` for a stranger: one with a wrong token, with garbage, or with nothing to say.
    pub async fn answer(&self, mut stream: TcpStream) -> Option<Proven> {
        let exchange = async {
            stream.set_nodelay(true).ok()?;
            (read(&mut stream).await.ok()? == *MAGIC).then_some(())?;
            let (theirs, mine) = (read(&mut stream).await.ok()?, self.greeting().ok()?);
            let proof = self.proof("listener", &theirs, &mine);
            stream.write_all(&[&mine[..], proof.as_bytes()].concat()).await.ok()?;
            let proof: [u8; 32] = read(&mut stream).await.ok()?;
            (self.proof("caller", &theirs, &mine) == proof).then(|| version_in(&theirs))
        };
        let version = timeout(TO_PROVE, exchange).await.ok()??;
        Some(Proven { stream, version })
    }

    /// The next caller with the token. A silent stranger holds up nobody.
    pub async fn accept(&self, listener: &TcpListener) -> Proven {
        let mut callers = FuturesUnordered::new();
        loop {
            tokio::select! {
                stream = next_caller(listener) => callers.push(self.answer(stream)),
                Some(answered) = callers.next() => if let Some(proven) = answered { return proven },
            }
        }
    }

    fn greeting(&self) -> Result<Greeting> {
        let mut greeting: Greeting = [0; _];
        getrandom::fill(&mut greeting[..NONCE])?;
        greeting[NONCE..].iter_mut().zip(self.version.bytes()).for_each(|(to, byte)| *to = byte);
        Ok(greeting)
    }

    /// Comparing a `Hash` takes constant time.
    fn proof(&self, role: &str, caller: &Greeting, listener: &Greeting) -> blake3::Hash {
        let key = blake3::derive_key("fabscope control link", self.token.as_bytes());
        blake3::keyed_hash(&key, &[role.as_bytes(), caller, listener].concat())
    }
}

pub async fn next_caller(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Out of descriptors, until silent strangers are dropped.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn read<const N: usize>(stream: &mut TcpStream) -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

fn version_in(greeting: &Greeting) -> String {
    printable(String::from_utf8_lossy(&greeting[NONCE..]).trim_end_matches('\0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_caller_that_echoes_the_listeners_proof_is_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let echo = async {
            caller.write_all(&[&MAGIC[..], &[0; 64]].concat()).await.unwrap();
            let answer: [u8; 96] = read(&mut caller).await.unwrap();
            caller.write_all(&answer[64..]).await.unwrap();
        };
        let credentials = Credentials::new("secret".into());
        let (proven, ()) = tokio::join!(credentials.answer(next_caller(&listener).await), echo);
        assert!(proven.is_none());
    }
}
