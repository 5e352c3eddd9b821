//! Orders, reports and barriers between batches, over a binomial tree: log(members) steps each.
//!
//! They cross the fabric under test, so each message carries a checksum.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arena::Span;
use super::backend::{Member, Messaging, Tag};

/// Small enough for any provider's largest message.
const PIECE: usize = 16 << 10;
const CHECKSUM: usize = 4;
const OUTGOING: Span = Span { offset: 0, len: PIECE };
const INCOMING: Span = Span { offset: PIECE, len: PIECE };
/// The start of the link's memory that the group keeps for itself.
pub const GROUP_BYTES: usize = 2 * PIECE;

/// The fabric damaged one of the group's own messages.
#[derive(Debug)]
pub struct Garbled(Member);

impl fmt::Display for Garbled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a message between batches arrived damaged from member {}", self.0)
    }
}

impl std::error::Error for Garbled {}

pub struct Group {
    parent: Option<Member>,
    /// The smallest subtree first.
    children: Vec<Member>,
}

impl Group {
    /// `None` if `me` takes no part. The first member leads.
    pub fn new(members: &[Member], me: Member) -> Option<Group> {
        let place = members.iter().position(|member| *member == me)?;
        let steps = (0..place.trailing_zeros().min(31)).map(|bit| place + (1 << bit));
        Some(Group {
            parent: (place > 0).then(|| members[place & (place - 1)]),
            children: steps.map_while(|child| members.get(child).copied()).collect(),
        })
    }

    pub fn leads(&self) -> bool {
        self.parent.is_none()
    }

    /// Passes `value` on to the members below this one.
    pub fn tell<T: Serialize>(&self, link: &mut impl Messaging, value: &T) -> Result<()> {
        self.children.iter().rev().try_for_each(|child| send(link, *child, value))
    }

    /// Waits for what the leader tells.
    pub fn hear<T: Serialize + DeserializeOwned>(&self, link: &mut impl Messaging) -> Result<T> {
        let value = receive(link, self.parent.expect("the leader only tells"))?;
        self.tell(link, &value)?;
        Ok(value)
    }

    /// Merges every member's value, in the members' order. Only the leader gets the whole.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &self,
        link: &mut impl Messaging,
        value: &mut T,
        merge: impl Fn(&mut T, T),
    ) -> Result<()> {
        for child in &self.children {
            merge(value, receive(link, *child)?);
        }
        self.parent.map_or(Ok(()), |parent| send(link, parent, value))
    }

    /// As `reduce`, but every member gets the whole.
    pub fn all_reduce<T: Serialize + DeserializeOwned>(
        &self,
        link: &mut impl Messaging,
        value: &mut T,
        merge: impl Fn(&mut T, T),
    ) -> Result<()> {
        self.reduce(link, value, merge)?;
        if self.leads() { self.tell(link, value) } else { self.hear(link).map(|all| *value = all) }
    }

    pub fn barrier(&self, link: &mut impl Messaging) -> Result<()> {
        let nothing = Span::default();
        self.children.iter().try_for_each(|child| link.recv(*child, Tag::Group, nothing))?;
        if let Some(parent) = self.parent {
            link.send(parent, Tag::Group, nothing)?;
            link.recv(parent, Tag::Group, nothing)?;
        }
        self.children.iter().rev().try_for_each(|child| link.send(*child, Tag::Group, nothing))
    }
}

/// A piece that is not full ends the value.
fn send(link: &mut impl Messaging, to: Member, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(value)?;
    let room = PIECE - CHECKSUM;
    for start in (0..=bytes.len()).step_by(room) {
        let piece = &bytes[start..bytes.len().min(start + room)];
        let span = Span { len: CHECKSUM + piece.len(), ..OUTGOING };
        let (checksum, body) = link.memory()[span.range()].split_at_mut(CHECKSUM);
        checksum.copy_from_slice(&checksum_of(piece));
        body.copy_from_slice(piece);
        link.send(to, Tag::Group, span)?;
    }
    Ok(())
}

fn receive<T: DeserializeOwned>(link: &mut impl Messaging, from: Member) -> Result<T> {
    let mut bytes = Vec::new();
    loop {
        // Otherwise a receive that wrote nothing would pass as the previous message again.
        link.memory()[INCOMING.range()][..CHECKSUM].fill(0);
        link.recv(from, Tag::Group, INCOMING)?;
        let span = Span { len: link.received_len(0), ..INCOMING };
        match link.memory()[span.range()].split_first_chunk() {
            Some((checksum, piece)) if *checksum == checksum_of(piece) => bytes.extend(piece),
            _ => return Err(Garbled(from).into()),
        }
        if span.len < PIECE {
            return Ok(postcard::from_bytes(&bytes)?);
        }
    }
}

/// Never zero.
fn checksum_of(piece: &[u8]) -> [u8; CHECKSUM] {
    crc32fast::hash(piece).max(1).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::backend::tcp::tests::on_members;

    #[test]
    fn long_values_reach_everyone_and_merge_in_order() {
        let members: Vec<Member> = (0..7).collect();
        let news = vec![7u8; 3 * (PIECE - CHECKSUM) - 3];
        on_members(7, |me, link| {
            link.reserve(GROUP_BYTES).unwrap();
            let group = Group::new(&members, me).unwrap();
            match group.leads() {
                true => group.tell(link, &news).unwrap(),
                false => assert_eq!(group.hear::<Vec<u8>>(link).unwrap(), news),
            }
            group.barrier(link).unwrap();
            let mut all = vec![me];
            group.reduce(link, &mut all, |all, more| all.extend(more)).unwrap();
            assert!(!group.leads() || all == members);
        });
    }

    #[test]
    fn the_tree_is_as_deep_and_as_wide_as_the_logarithm() {
        let members: Vec<Member> = (0..4096).collect();
        assert_eq!(Group::new(&members, 0).unwrap().children.len(), 12);
        let up = |member: &Member| Group::new(&members, *member).unwrap().parent;
        assert_eq!(std::iter::successors(Some(4095), up).count(), 13);
    }

    #[test]
    fn a_damaged_order_is_wrong_data() {
        on_members(2, |me, link| {
            link.reserve(GROUP_BYTES).unwrap();
            match me {
                0 => link.send(1, Tag::Group, Span { offset: 0, len: 9 }).unwrap(),
                _ => assert!(receive::<u8>(link, 0).unwrap_err().is::<Garbled>()),
            }
        });
    }
}
