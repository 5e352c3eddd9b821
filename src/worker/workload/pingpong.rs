//! One message there, one back. A lap is the round trip.

use anyhow::Result;

use super::mailboxes::Mailboxes;
use super::{Batch, Finding, Workload};
use crate::worker::backend::{Messaging, Tag};
use crate::worker::clock::Stopwatch;

pub struct Pingpong<'a>(pub Mailboxes<'a>);

impl Pingpong<'_> {
    fn rally<const CHECKED: bool>(
        &mut self,
        link: &mut impl Messaging,
        iterations: u32,
        watch: &mut Stopwatch,
    ) -> Result<()> {
        let Mailboxes { ref role, mut outgoing, mut incoming, ref mut lengths, .. } = self.0;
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
}

impl<L: Messaging> Workload<L> for Pingpong<'_> {
    fn prepare(&mut self, link: &mut L, batch: &Batch) -> Result<()> {
        self.0.prepare(link, batch);
        Ok(())
    }

    fn run(&mut self, link: &mut L, batch: &Batch, watch: &mut Stopwatch) -> Result<()> {
        match batch.checked_from {
            Some(_) => self.rally::<true>(link, batch.iterations, watch),
            None => self.rally::<false>(link, batch.iterations, watch),
        }
    }

    fn check(&mut self, link: &mut L, batch: &Batch) -> Result<u64, Finding> {
        self.0.check(link, batch)
    }
}
