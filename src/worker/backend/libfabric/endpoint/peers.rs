//! Gives the endpoint a name, and a route to each member: an address or a connection.

use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};

use super::super::codes::ANY_ADDRESS;
use super::super::events::Event;
use super::super::info::Info;
use super::super::object::{Object, call};
use super::super::sys::{self, fid_ep};
use super::{Endpoint, Route};
use crate::model::Member;
use crate::model::fabric_options::Needs;

const LONGEST_NAME: usize = 512;

impl Endpoint {
    pub(super) fn open_own(&mut self, listens: bool) -> Result<()> {
        if let Some(events) = self.events.as_ref().filter(|_| listens) {
            let listener = self.listener.insert(self.domain.passive_endpoint()?);
            listener.bind("fi_pep_bind", &events.object, 0)?;
            let listener = listener.as_ptr();
            // SAFETY: the passive endpoint is open.
            let code = unsafe { call!(listener, cm => listen(listener)) };
            return self.domain.library().check("fi_listen", code);
        }
        self.endpoints.push(self.bound_endpoint(self.domain.offer())?);
        Ok(())
    }

    fn bound_endpoint(&self, offer: &Info) -> Result<Object<fid_ep>> {
        let (endpoint, call) = (self.domain.endpoint(offer)?, "fi_ep_bind");
        self.events.iter().try_for_each(|events| endpoint.bind(call, &events.object, 0))?;
        self.addresses.iter().try_for_each(|addresses| endpoint.bind(call, addresses, 0))?;
        endpoint.bind(call, &self.queue.object, (sys::FI_SEND | sys::FI_RECV).into())?;
        if let Some(counters) = &self.counters {
            let transmits = sys::FI_SEND | sys::FI_READ | sys::FI_WRITE;
            endpoint.bind(call, &counters.sent.object, transmits.into())?;
            endpoint.bind(call, &counters.received.object, sys::FI_RECV.into())?;
        }
        Ok(endpoint)
    }

    pub fn enable(&mut self) -> Result<()> {
        self.endpoints.iter().try_for_each(|endpoint| endpoint.enable("fi_enable"))?;
        self.reserve(1)
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0; LONGEST_NAME], LONGEST_NAME);
        let start = name.as_mut_ptr().cast();
        // SAFETY: the object is open, and `name` has `len` bytes.
        let code = unsafe {
            match (&self.listener, self.endpoints.first()) {
                (Some(own), _) => call!(own.as_ptr(), cm => getname(own.fid(), start, &mut len)),
                (_, Some(own)) => call!(own.as_ptr(), cm => getname(own.fid(), start, &mut len)),
                _ => unreachable!("`open` made one or the other"),
            }
        };
        self.domain.library().check("fi_getname", code)?;
        name.truncate(len);
        Ok(name)
    }

    /// `names` is by member.
    pub fn reach(&mut self, me: Member, mut names: Vec<Vec<u8>>) -> Result<()> {
        // No call takes a length, so a name in another format must not end early.
        names.iter_mut().for_each(|name| name.resize(LONGEST_NAME + 1, 0));
        if self.listener.is_some() {
            return self.connect_all(me, &names);
        }
        for (member, name) in names.iter().enumerate() {
            self.insert(name).with_context(|| format!("cannot address member {member}"))?;
        }
        Ok(())
    }

    fn insert(&mut self, name: &[u8]) -> Result<()> {
        let table = self.addresses.as_ref().expect("it has no connections").as_ptr();
        let mut address = ANY_ADDRESS;
        // SAFETY: the table is open, and `name` is longer than any that `fi_getname` gave.
        let inserted = unsafe {
            call!(table, ops => insert(table, name.as_ptr().cast(), 1, &mut address, 0, null_mut()))
        };
        self.domain.library().check("fi_av_insert", inserted)?;
        ensure!(inserted == 1, "fi_av_insert: the provider refused the address");
        self.routes.push(Route { endpoint: self.endpoints[0].as_ptr(), address });
        Ok(())
    }

    /// Each member calls those before it. The first calls itself too, for a contended counter.
    fn connect_all(&mut self, me: Member, names: &[Vec<u8>]) -> Result<()> {
        let library = self.domain.library();
        let loops_back = usize::from(me == 0 && self.domain.offer().query.needs == Needs::Atomics);
        self.routes = vec![Route { endpoint: null_mut(), address: ANY_ADDRESS }; names.len()];
        for (member, name) in names.iter().enumerate().take(me as usize + loops_back) {
            let endpoint =
                self.add_connection(self.bound_endpoint(self.domain.offer())?, member)?;
            let (name, caller) = (name.as_ptr().cast(), (&raw const me).cast());
            // SAFETY: the endpoint is open, and the provider copies the name and the data.
            let code =
                unsafe { call!(endpoint, cm => connect(endpoint, name, caller, size_of_val(&me))) };
            library.check("fi_connect", code)?;
        }
        let mut unconnected = names.len() - 1 + 2 * loops_back;
        while unconnected > 0 {
            match self.next_event()? {
                Event::Request(member, offer) => {
                    let is_due = (me as usize..names.len()).contains(&(member as usize));
                    ensure!(is_due, "a connection came from outside the launch");
                    let endpoint =
                        self.add_connection(self.bound_endpoint(&offer)?, member as usize)?;
                    // SAFETY: the endpoint is open, and was made for this request.
                    let code =
                        unsafe { call!(endpoint, cm => accept(endpoint, std::ptr::null(), 0)) };
                    library.check("fi_accept", code)?;
                }
                Event::Connected => unconnected -= 1,
                Event::Joined => {}
            }
        }
        Ok(())
    }

    fn add_connection(&mut self, endpoint: Object<fid_ep>, member: usize) -> Result<*mut fid_ep> {
        endpoint.enable("fi_enable")?;
        self.routes[member].endpoint = endpoint.as_ptr();
        self.endpoints.push(endpoint);
        Ok(self.routes[member].endpoint)
    }

    pub(super) fn next_event(&mut self) -> Result<Event> {
        loop {
            let events = self.events.as_ref().expect("opened for connections and collectives");
            if let Some(event) = events.read(self.domain.offer())? {
                return Ok(event);
            }
            self.poll(0)?;
            std::thread::yield_now();
        }
    }

    /// Panics for a member's own number, unless there is a way back to itself.
    #[inline]
    pub(super) fn route(&self, member: Member) -> Route {
        let route = self.routes[member as usize];
        assert!(!route.endpoint.is_null());
        route
    }
}
