//! Windows of messages to and from a member's peers. A lap is one window.

use anyhow::Result;

use super::Batch;
use super::mailboxes::Mailboxes;
use super::slots::{ACK_IN, ACK_OUT};
use crate::worker::backend::{Messaging, Tag};
use crate::worker::clock::Stopwatch;

#[inline(never)]
pub fn run(
    mailboxes: &mut Mailboxes,
    link: &mut impl Messaging,
    batch: &Batch,
    watch: &mut Stopwatch,
) -> Result<()> {
    let Mailboxes { ref role, mut outgoing, mut incoming, ref mut lengths, .. } = *mailboxes;
    let receives = role.sources.len() * batch.window as usize;
    let two_way = !role.sources.is_empty() && !role.targets.is_empty();
    watch.start();
    for left in (0..batch.iterations).rev() {
        for from in &role.sources {
            for _ in 0..batch.window {
                link.post_recv(*from, Tag::Data, incoming.take())?;
            }
        }
        for to in &role.targets {
            for _ in 0..batch.window {
                link.post_send(*to, Tag::Data, outgoing.take())?;
            }
        }
        link.wait_all()?;
        if batch.checked_from.is_some() {
            lengths.extend((0..receives).map(|nth| link.received_len(nth)));
        }
        // Both ways, the peer's next window shows that it has this one. The last has no next.
        if !two_way || left == 0 {
            if role.leads {
                role.targets.iter().try_for_each(|to| link.recv(*to, Tag::Ack, ACK_IN))?;
            } else {
                role.sources.iter().try_for_each(|from| link.send(*from, Tag::Ack, ACK_OUT))?;
            }
        }
        if role.leads {
            watch.lap();
        }
    }
    Ok(())
}
