//! Windows of messages to and from a member's peers. A lap is one window.

use anyhow::Result;

use super::mailboxes::Mailboxes;
use super::{ACK_IN, ACK_OUT, Batch, Finding, Workload};
use crate::worker::backend::{Messaging, Tag};
use crate::worker::clock::Stopwatch;

pub struct Stream<'a> {
    pub mailboxes: Mailboxes<'a>,
    pub two_way: bool,
}

impl<L: Messaging> Workload<L> for Stream<'_> {
    fn prepare(&mut self, link: &mut L, batch: &Batch) -> Result<()> {
        self.mailboxes.prepare(link, batch);
        Ok(())
    }

    fn run(&mut self, link: &mut L, batch: &Batch, watch: &mut Stopwatch) -> Result<()> {
        let Mailboxes { ref role, mut outgoing, mut incoming, ref mut lengths, .. } =
            self.mailboxes;
        let receives = role.sources.len() * batch.window as usize;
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
            if !self.two_way || left == 0 {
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

    fn check(&mut self, link: &mut L, batch: &Batch) -> Result<u64, Finding> {
        self.mailboxes.check(link, batch)
    }
}
