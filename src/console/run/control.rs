//! The console's end of the control links: where it listens, and who holds the connections.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::hub::{self, Incoming, Order};
use super::relay;
use crate::console::launch::Recipe;
use crate::console::serve;
use crate::model::Rank;
use crate::model::protocol::{ADDRESS_VARIABLE, Down, TOKEN_VARIABLE, addresses_text};
use crate::net;
use crate::net::handshake::{Credentials, new_token};

/// What the console needs beside links and launchers.
const OWN_FILES: usize = 48;
const FILES_PER_PROGRAM: usize = 2;
/// Room for connections that have yet to prove themselves.
const STRANGERS: usize = 1024;

/// Dropping it closes every link, upon which the ranks end themselves.
pub struct Links {
    /// How a rank finds the console.
    pub env: Vec<(String, String)>,
    pub incoming: UnboundedReceiver<Incoming>,
    /// The ranks that the console had to call.
    pub calls: usize,
    hubs: Vec<UnboundedSender<Order>>,
    _tasks: JoinSet<()>,
}

impl Links {
    pub fn listen(recipe: &Recipe, firewalled: bool) -> Result<Links> {
        let listener = net::listen(recipe.stays_here.then_some(Ipv4Addr::LOCALHOST.into()), 0)?;
        let addresses = match firewalled && !recipe.stays_here {
            true => Vec::new(),
            false => net::addresses_of(&listener)?,
        };
        let token = if recipe.server.is_empty() { new_token()? } else { serve::token()? };
        let ranks = recipe.layout.ranks as usize;
        let own = OWN_FILES + FILES_PER_PROGRAM * recipe.invocations.len();
        let limit = net::allow_open_files((own + 2 * ranks + STRANGERS) as u64)? as usize;

        let (news, incoming) = unbounded_channel();
        let (mut hubs, mut tasks) = (Vec::new(), JoinSet::new());
        let mut new_hub = || {
            let (hub, orders) = unbounded_channel();
            hubs.push(hub);
            orders
        };
        if own + ranks <= limit {
            let (listener, credentials) =
                (net::to_async(listener)?, Credentials::new(token.clone()));
            tasks.spawn_local(hub::run(listener, credentials, limit - own, new_hub(), news));
        } else {
            // The other half is for the links that a relay makes by calling.
            let capacity = (limit.saturating_sub(OWN_FILES) / 2).max(1);
            for _ in 0..=ranks / capacity {
                tasks.spawn_local(relay::start(
                    &listener,
                    &token,
                    capacity,
                    new_hub(),
                    news.clone(),
                )?);
            }
        }
        let env = vec![
            (ADDRESS_VARIABLE.into(), addresses_text(&addresses)),
            (TOKEN_VARIABLE.into(), token),
        ];
        Ok(Links { env, incoming, calls: 0, hubs, _tasks: tasks })
    }

    /// To one rank, or to all.
    pub fn send(&self, to: Option<Rank>, message: Down) {
        let order = Order::Send(to, Arc::new(message));
        // A hub that has ended has said so.
        self.hubs.iter().for_each(|hub| drop(hub.send(order.clone())));
    }

    pub fn call(&mut self, addresses: Vec<SocketAddr>) {
        let _ = self.hubs[self.calls % self.hubs.len()].send(Order::Call(addresses));
        self.calls += 1;
    }
}
