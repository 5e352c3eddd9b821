//! One message there, one back. A lap is the round trip.

use anyhow::Result;

use super::mailboxes::Mailboxes;
use crate::worker::backend::{Messaging, Tag};
use crate::worker::clock::Stopwatch;

// Out of line, so that its few values stay in registers.
#[inline(never)]
pub fn run<const CHECKED: bool>(
    mailboxes: &mut Mailboxes,
    link: &mut impl Messaging,
    iterations: u32,
    watch: &mut Stopwatch,
) -> Result<()> {
    let Mailboxes { ref role, mut outgoing, mut incoming, ref mut lengths, .. } = *mailboxes;
    let (peer, leads) = (role.targets[0], role.leads);
    watch.start();
    for _ in 0..iterations {
        if leads {
            link.send(peer, Tag::Data, outgoing.take())?;
        }
        link.recv(peer, Tag::Data, incoming.take())?;
        if CHECKED {
            lengths.push(link.received_len(0));
        }
        if leads {
            watch.lap();
        } else {
            link.send(peer, Tag::Data, outgoing.take())?;
        }
    }
    Ok(())
}
