//! The built-in backend: one kernel socket per peer, polled. Each message has an 8-byte header.

mod mesh;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};

use self::mesh::Mesh;
use super::capabilities::Capabilities;
use super::{Member, Messaging, Tag, Wiring};
use crate::model::setup::Fabric;
use crate::worker::arena::{Arena, Span};

const HEADER: usize = 8;

pub fn open(wiring: &Wiring) -> Result<(Link, Fabric)> {
    let mut link = Link {
        mesh: Some(Mesh::open(wiring)?),
        peers: (0..wiring.members).map(|_| None).collect(),
        busy: Vec::new(),
        lengths: Vec::new(),
        receives_posted: 0,
        arena: Arena::new(1)?,
        yielding: wiring.yielding,
    };
    if wiring.first_pair.is_none() {
        // Calls first: they need no answer, so nobody waits for a member that is waiting too.
        (wiring.me + 1..wiring.members).chain(0..wiring.me).try_for_each(|peer| link.meet(peer))?;
        link.mesh = None;
    }
    let fabric = Fabric {
        library: "kernel sockets".into(),
        transport: "tcp".into(),
        transport_from: Some("the backend".into()),
        ..Fabric::default()
    };
    Ok((link, fabric))
}

struct Transfer {
    tag: Tag,
    span: Span,
    header: [u8; HEADER],
    /// Bytes moved so far, header included.
    moved: usize,
    /// For a receive, its place in `Link::lengths`.
    nth: usize,
}

impl Transfer {
    fn announced_len(&self) -> usize {
        (u64::from_le_bytes(self.header) >> 8) as usize
    }
}

struct Peer {
    stream: TcpStream,
    sends: VecDeque<Transfer>,
    receives: VecDeque<Transfer>,
    /// Header and body come in one read, which takes too much when the message is short.
    read_ahead: VecDeque<u8>,
}

impl Peer {
    fn new(stream: TcpStream) -> io::Result<Peer> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let (sends, receives, read_ahead) = Default::default();
        Ok(Peer { stream, sends, receives, read_ahead })
    }

    fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
    }

    fn push(&mut self, memory: &[u8]) -> Result<()> {
        while let Some(send) = self.sends.front_mut() {
            let header = &send.header[send.moved.min(HEADER)..];
            let body = &memory[send.span.range()][send.moved.saturating_sub(HEADER)..];
            let written = self.stream.write_vectored(&[IoSlice::new(header), IoSlice::new(body)]);
            let Some(written) = unless_blocked(written)? else { break };
            send.moved += written;
            if send.moved == HEADER + send.span.len {
                self.sends.pop_front();
            }
        }
        Ok(())
    }

    fn pull(&mut self, memory: &mut [u8], lengths: &mut [usize]) -> Result<()> {
        while let Some(receive) = self.receives.front_mut() {
            let body = &mut memory[receive.span.range()];
            let end = if receive.moved < HEADER { body.len() } else { receive.announced_len() };
            let mut into = [
                IoSliceMut::new(&mut receive.header[receive.moved.min(HEADER)..]),
                IoSliceMut::new(&mut body[receive.moved.saturating_sub(HEADER)..end]),
            ];
            let read = match self.read_ahead.is_empty() {
                true => self.stream.read_vectored(&mut into),
                false => self.read_ahead.read_vectored(&mut into),
            };
            let Some(read) = unless_blocked(read)? else { break };
            receive.moved += read;
            let Some(arrived) = receive.moved.checked_sub(HEADER) else { continue };
            let len = receive.announced_len();
            ensure!(
                receive.header[0] == receive.tag as u8 && len <= body.len(),
                "the stream is out of step: expected up to {} B of {:?}, got {len} B with tag {}",
                body.len(),
                receive.tag,
                receive.header[0],
            );
            if arrived >= len {
                body[len..arrived].iter().rev().for_each(|byte| self.read_ahead.push_front(*byte));
                lengths[receive.nth] = len;
                self.receives.pop_front();
            }
        }
        Ok(())
    }
}

fn unless_blocked(moved: io::Result<usize>) -> Result<Option<usize>> {
    match moved {
        Ok(0) => bail!("the peer closed the connection"),
        Ok(bytes) => Ok(Some(bytes)),
        Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub struct Link {
    /// It listens for as long as a peer may still call.
    mesh: Option<Mesh>,
    peers: Vec<Option<Peer>>,
    /// The peers with something posted.
    busy: Vec<Member>,
    lengths: Vec<usize>,
    receives_posted: usize,
    arena: Arena,
    yielding: bool,
}

impl Link {
    /// Moves what can be moved without waiting. True once everything posted is complete.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.receives_posted = 0;
        let (memory, mut waiting) = (self.arena.bytes(), false);
        for member in &self.busy {
            let peer = self.peers[*member as usize].as_mut().expect("it was posted to");
            let moved = peer.push(memory).and_then(|()| peer.pull(memory, &mut self.lengths));
            moved.with_context(|| format!("talking to member {member}"))?;
            waiting |= !peer.is_idle();
        }
        if !waiting {
            self.busy.clear();
        }
        Ok(!waiting)
    }

    /// The peer to post to, now marked as busy.
    fn engage<'a>(
        peers: &'a mut [Option<Peer>],
        busy: &mut Vec<Member>,
        member: Member,
    ) -> &'a mut Peer {
        let peer = peers[member as usize].as_mut().expect("no member sends to itself");
        if peer.is_idle() && busy.last() != Some(&member) {
            busy.push(member);
        }
        peer
    }
}

impl Capabilities for Link {
    fn meet(&mut self, peer: Member) -> Result<()> {
        if let (Some(mesh), seat @ None) = (&mut self.mesh, &mut self.peers[peer as usize]) {
            *seat = Some(Peer::new(mesh.connect(peer)?)?);
        }
        Ok(())
    }
}

impl Messaging for Link {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        assert!(self.busy.is_empty());
        self.arena.resize(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        assert!(self.busy.is_empty());
        self.arena.bytes()
    }

    fn send(&mut self, to: Member, tag: Tag, data: Span) -> Result<()> {
        self.post_send(to, tag, data)?;
        self.wait_all()
    }

    fn recv(&mut self, from: Member, tag: Tag, into: Span) -> Result<()> {
        self.post_recv(from, tag, into)?;
        self.wait_all()
    }

    fn post_send(&mut self, to: Member, tag: Tag, span: Span) -> Result<()> {
        let header = ((span.len as u64) << 8 | tag as u64).to_le_bytes();
        let peer = Self::engage(&mut self.peers, &mut self.busy, to);
        peer.sends.push_back(Transfer { tag, span, header, moved: 0, nth: 0 });
        if peer.sends.len() > 1 {
            // The socket is full. `wait_all` tries again, and reads meanwhile.
            return Ok(());
        }
        peer.push(self.arena.bytes()).with_context(|| format!("sending to member {to}"))
    }

    fn post_recv(&mut self, from: Member, tag: Tag, span: Span) -> Result<()> {
        let nth = self.receives_posted;
        self.receives_posted += 1;
        self.lengths.resize(self.receives_posted, 0);
        let peer = Self::engage(&mut self.peers, &mut self.busy, from);
        peer.receives.push_back(Transfer { tag, span, header: [0; HEADER], moved: 0, nth });
        Ok(())
    }

    fn wait_all(&mut self) -> Result<()> {
        while !self.advance()? {
            if self.yielding {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn received_len(&self, nth: usize) -> usize {
        self.lengths[nth]
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::{Barrier, Mutex};

    use super::*;

    /// Runs `body` on a thread per member, linked over loopback.
    pub fn on_members(members: u32, body: impl Fn(Member, &mut Link) + Sync) {
        let addresses = Mutex::new(vec![Vec::new(); members as usize]);
        let all_shared = Barrier::new(members as usize);
        let member = |me: Member| {
            let exchange = |mine| {
                addresses.lock().unwrap()[me as usize] = mine;
                all_shared.wait();
                Ok(addresses.lock().unwrap().clone())
            };
            let wiring = Wiring {
                me,
                members,
                one_host: true,
                yielding: true,
                first_pair: None,
                exchange: &exchange,
            };
            body(me, &mut open(&wiring).unwrap().0);
        };
        std::thread::scope(|scope| {
            for me in 0..members {
                scope.spawn(move || member(me));
            }
        });
    }

    #[test]
    fn short_messages_in_long_receives_keep_their_bounds() {
        let lengths = [3, 0, 100, 1, 64];
        on_members(2, |me, link| {
            link.reserve(1000).unwrap();
            for (nth, len) in lengths.into_iter().enumerate() {
                if me == 0 {
                    link.memory()[..len].fill(nth as u8 + 1);
                    link.send(1, Tag::Data, Span { offset: 0, len }).unwrap();
                } else {
                    link.post_recv(0, Tag::Data, Span { offset: nth * 100, len: 100 }).unwrap();
                }
            }
            link.wait_all().unwrap();
            for (nth, len) in lengths.into_iter().enumerate().filter(|_| me == 1) {
                assert_eq!(link.received_len(nth), len);
                assert_eq!(link.memory()[nth * 100..][..len], vec![nth as u8 + 1; len]);
            }
        });
    }
}
