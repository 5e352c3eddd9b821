//! Connects a member to the others.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::protocol::TCP_INTERFACE_VARIABLE;
use crate::net::{self, nics};
use crate::worker::backend::{Member, Wiring};

const TO_CONNECT: Duration = Duration::from_secs(4);
const TO_INTRODUCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Card {
    addresses: Vec<SocketAddr>,
    /// Only the launch's members learn it, so nobody else can pose as one.
    secret: [u8; 16],
}

/// The lower member of a pair calls, so a client calls its server.
pub struct Mesh {
    me: Member,
    listener: TcpListener,
    mine: Card,
    cards: Vec<Vec<u8>>,
    first_try: usize,
    /// From callers that came before their turn.
    answered: HashMap<Member, TcpStream>,
}

impl Mesh {
    pub fn open(wiring: &Wiring) -> Result<Mesh> {
        net::allow_open_files(u64::MAX)?;
        let listener = net::listen(own_address(wiring.one_host)?, 0)?;
        let mut mine = Card { addresses: net::addresses_of(&listener)?, secret: [0; 16] };
        getrandom::fill(&mut mine.secret)?;
        let cards = (wiring.exchange)(postcard::to_stdvec(&mine)?)?;
        Ok(Mesh { me: wiring.me, listener, mine, cards, first_try: 0, answered: HashMap::new() })
    }

    pub fn connect(&mut self, peer: Member) -> Result<TcpStream> {
        if peer > self.me {
            let card: Card = postcard::from_bytes(&self.cards[peer as usize])?;
            let mut stream = call(&card, &self.mine, &mut self.first_try).with_context(|| {
                format!("cannot connect to member {peer}. `nics` chooses the interface")
            })?;
            stream.write_all(&[&card.secret[..], &self.me.to_le_bytes()].concat())?;
            return Ok(stream);
        }
        loop {
            if let Some(stream) = self.answered.remove(&peer) {
                return Ok(stream);
            }
            let (mut stream, _) = self.listener.accept()?;
            if let Some(caller) = introduction(&mut stream, &self.mine.secret) {
                self.answered.insert(caller, stream);
            }
        }
    }
}

/// `None` stands for all of them.
fn own_address(one_host: bool) -> Result<Option<IpAddr>> {
    let Ok(chosen) = std::env::var(TCP_INTERFACE_VARIABLE) else {
        return Ok(one_host.then_some(Ipv4Addr::LOCALHOST.into()));
    };
    let of_interface = || Some(nics::addresses().into_iter().find(|(name, _)| *name == chosen)?.1);
    let address = chosen.parse().ok().or_else(of_interface);
    address.map(Some).with_context(|| format!("{chosen} has no IP address for the tcp backend"))
}

/// Hosts are mostly alike, so the place of the address that worked is tried first next time.
fn call(card: &Card, mine: &Card, first_try: &mut usize) -> Result<TcpStream> {
    let is_own = |theirs: &SocketAddr| mine.addresses.iter().any(|own| own.ip() == theirs.ip());
    let same_host = card.addresses.iter().all(is_own);
    let mut errors = Vec::new();
    let count = card.addresses.len();
    for place in (0..count).map(|step| (*first_try + step) % count) {
        let address = &card.addresses[place];
        // A bridge for containers has the same address on every host.
        if is_own(address) && !same_host {
            continue;
        }
        match TcpStream::connect_timeout(address, TO_CONNECT) {
            Ok(stream) => {
                *first_try = place;
                return Ok(stream);
            }
            Err(error) => errors.push(format!("{address}: {error}")),
        }
    }
    bail!(errors.join("; "))
}

fn introduction(stream: &mut TcpStream, secret: &[u8; 16]) -> Option<Member> {
    let (mut shown, mut member) = ([0; 16], [0; 4]);
    stream.set_read_timeout(Some(TO_INTRODUCE)).ok()?;
    stream.read_exact(&mut shown).and_then(|()| stream.read_exact(&mut member)).ok()?;
    constant_time_eq::constant_time_eq(&shown, secret).then_some(Member::from_le_bytes(member))
}
