//! Holds completions to what fi_cq(3) promises, as far as the queue's format carries it.

use std::fmt::Display;

use itertools::Itertools;

use super::sys::{self, fi_cq_tagged_entry};
use crate::model::fabric_options::CqFormat;
use crate::model::fault::{CompletionField, Damage, FaultKind};

const FLAG_NAMES: [(u32, &str); 11] = [
    (sys::FI_MSG, "FI_MSG"),
    (sys::FI_TAGGED, "FI_TAGGED"),
    (sys::FI_RMA, "FI_RMA"),
    (sys::FI_ATOMIC, "FI_ATOMIC"),
    (sys::FI_SEND, "FI_SEND"),
    (sys::FI_RECV, "FI_RECV"),
    (sys::FI_READ, "FI_READ"),
    (sys::FI_WRITE, "FI_WRITE"),
    (sys::FI_REMOTE_READ, "FI_REMOTE_READ"),
    (sys::FI_REMOTE_WRITE, "FI_REMOTE_WRITE"),
    (sys::FI_REMOTE_CQ_DATA, "FI_REMOTE_CQ_DATA"),
];

/// The entry of a writedata at its target.
pub const ARRIVAL: u32 = sys::FI_RMA | sys::FI_REMOTE_WRITE | sys::FI_REMOTE_CQ_DATA;

/// What an operation's completion must show. Only a receive has more than flags.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub flags: u32,
    /// With the prefix.
    pub room: usize,
    pub tag: u64,
    pub data: u64,
}

/// The flags that would make the entry that of another kind of operation.
fn contradicting(flags: u32) -> u32 {
    let kinds = sys::FI_TAGGED | sys::FI_RMA | sys::FI_ATOMIC | sys::FI_SEND | sys::FI_RECV;
    let others = match flags {
        0 => 0,
        // It may have used up a receive.
        ARRIVAL => kinds & !sys::FI_RECV,
        _ if flags & sys::FI_RECV != 0 => kinds | sys::FI_REMOTE_CQ_DATA,
        _ if flags & sys::FI_RMA != 0 => kinds | sys::FI_READ | sys::FI_WRITE,
        _ => kinds,
    };
    others & !flags
}

fn flag_names(flags: u64) -> String {
    let named = FLAG_NAMES.iter().filter(|(bit, _)| flags & u64::from(*bit) != 0);
    format!("{flags:#x} ({})", named.map(|(_, name)| name).join(" | "))
}

pub fn wrong(field: CompletionField, expected: impl Display, received: impl Display) -> Damage {
    Damage::of_value(FaultKind::Completion { field }, expected, received)
}

pub struct Audit {
    format: CqFormat,
    /// The man pages of libfabric 1 leave `len` open at the target of a writedata.
    arrivals_may_lack_len: bool,
    pub is_on: bool,
    seen: u64,
    first_fault: Option<(u64, Damage)>,
    /// The entries of the writedata that no window has claimed yet.
    arrivals: Vec<fi_cq_tagged_entry>,
}

impl Audit {
    pub fn new(format: CqFormat, arrivals_may_lack_len: bool) -> Audit {
        let (is_on, seen, first_fault, arrivals) = Default::default();
        Audit { format, arrivals_may_lack_len, is_on, seen, first_fault, arrivals }
    }

    pub fn begin(&mut self, is_on: bool) {
        (self.is_on, self.seen) = (is_on, 0);
    }

    pub fn end(&mut self) -> Option<(u64, Damage)> {
        self.is_on = false;
        self.first_fault.take()
    }

    pub fn report(&mut self, damage: Damage) {
        self.first_fault.get_or_insert((self.seen.saturating_sub(1), damage));
    }

    #[cold]
    pub fn check(&mut self, entry: &fi_cq_tagged_entry, expected: &Expected) {
        self.seen += 1;
        if expected.flags == ARRIVAL {
            self.arrivals.push(*entry);
        }
        if let Some(damage) = self.damage(entry, expected) {
            self.report(damage);
        }
    }

    fn damage(&self, entry: &fi_cq_tagged_entry, expected: &Expected) -> Option<Damage> {
        let Expected { flags, room, tag, data } = *expected;
        let receives = |flag: u32| flags & sys::FI_RECV != 0 && flags & flag == flag;
        let shown = entry.flags as u32 & (flags | contradicting(flags));
        let hex = |field, ours: u64, theirs: u64| {
            wrong(field, format!("{ours:#x}"), format!("{theirs:#x}"))
        };
        if self.format == CqFormat::Context {
            None
        } else if shown != flags {
            Some(wrong(CompletionField::Flags, flag_names(flags.into()), flag_names(entry.flags)))
        } else if receives(0) && entry.len > room {
            // One that is too short is the workload's to find, which knows what was sent.
            Some(wrong(CompletionField::Length, format!("at most {room}"), entry.len))
        } else if receives(sys::FI_TAGGED) && self.format == CqFormat::Tagged && entry.tag != tag {
            Some(hex(CompletionField::Tag, tag, entry.tag))
        } else if receives(sys::FI_REMOTE_CQ_DATA) && self.has_data() && entry.data != data {
            Some(hex(CompletionField::Data, data, entry.data))
        } else {
            None
        }
    }

    fn has_data(&self) -> bool {
        self.format >= CqFormat::Data
    }

    /// One window of writedata, of `len` bytes each. They may arrive in any order.
    pub fn check_arrivals(&mut self, mut due: Vec<u64>, len: usize) {
        for entry in self.arrivals.drain(..due.len()).collect_vec() {
            let is_open =
                self.format == CqFormat::Context || self.arrivals_may_lack_len && entry.len == 0;
            if entry.len != len && !is_open {
                self.report(wrong(CompletionField::Length, len, entry.len));
            }
            match due.iter().position(|data| *data == entry.data) {
                Some(place) => drop(due.remove(place)),
                None if self.has_data() => {
                    let expected = format!("{:#x}, or a later one of the window", due[0]);
                    self.report(wrong(
                        CompletionField::Data,
                        expected,
                        format!("{:#x}", entry.data),
                    ));
                }
                None => {}
            }
        }
    }
}
