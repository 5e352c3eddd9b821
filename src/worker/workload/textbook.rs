//! Five collectives over plain messages, each by one well-known algorithm. Held against MPI's,
//! they separate the wire from the library's tuning.

use std::rc::Rc;

use anyhow::Result;

use crate::model::case::Case;
use crate::model::collective::Collective;
use crate::model::element::{Datatype, Op};
use crate::worker::arena::Span;
use crate::worker::backend::capabilities::{Call, CollectiveOp};
use crate::worker::backend::{Member, Messaging, Tag};
use crate::worker::memory::Home;

pub struct Textbook {
    which: Collective,
    me: Member,
    ranks: u32,
    arithmetic: Option<(Datatype, Op)>,
    size: usize,
    home: Rc<Home>,
}

fn exchange(
    link: &mut impl Messaging,
    (to, data): (Member, Span),
    (from, into): (Member, Span),
) -> Result<()> {
    link.post_recv(from, Tag::Data, into)?;
    link.post_send(to, Tag::Data, data)?;
    link.wait_all()
}

impl Textbook {
    pub fn new(case: &Case, which: Collective, me: Member, home: Rc<Home>) -> Textbook {
        let arithmetic = case.datatype.zip(case.op);
        Textbook { which, me, ranks: case.ranks, arithmetic, size: 0, home }
    }

    /// The members at this distance ahead and behind, in a ring.
    fn around(&self, distance: u32) -> (Member, Member) {
        ((self.me + distance) % self.ranks, (self.me + self.ranks - distance) % self.ranks)
    }

    fn block(&self, buffer: Span, nth: u32) -> Span {
        Span { offset: buffer.offset + nth as usize * self.size, len: self.size }
    }

    fn powers_of_two(&self, below: u32) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (0..below.next_power_of_two().ilog2()).map(|bit| 1 << bit)
    }

    fn barrier(&self, link: &mut impl Messaging) -> Result<()> {
        self.powers_of_two(self.ranks).try_for_each(|distance| {
            let (ahead, behind) = self.around(distance);
            link.post_recv(behind, Tag::Ack, Span::default())?;
            link.post_send(ahead, Tag::Ack, Span::default())?;
            link.wait_all()
        })
    }

    fn bcast(&self, link: &mut impl Messaging, Call { root, recv: data, .. }: Call) -> Result<()> {
        let place = (self.me + self.ranks - root) % self.ranks;
        let reach = if place == 0 { self.ranks } else { 1 << place.trailing_zeros() };
        if place > 0 {
            link.recv(self.around(reach).1, Tag::Data, data)?;
        }
        for distance in
            self.powers_of_two(reach).rev().filter(|distance| place + distance < self.ranks)
        {
            link.post_send(self.around(distance).0, Tag::Data, data)?;
        }
        link.wait_all()
    }

    /// Ranks beyond the largest power of two hand their data in first, and get the result last.
    fn allreduce(&self, link: &mut impl Messaging, call: Call) -> Result<()> {
        let (total, incoming) = (self.block(call.recv, 0), self.block(call.recv, 1));
        let power = 1 << self.ranks.ilog2();
        if self.me >= power {
            link.send(self.me - power, Tag::Data, call.send)?;
            return link.recv(self.me - power, Tag::Data, total);
        }
        self.copy(link, call.send, total)?;
        let extra = Some(self.me + power).filter(|extra| *extra < self.ranks);
        if let Some(extra) = extra {
            link.recv(extra, Tag::Data, incoming)?;
            self.combine(link, total, incoming)?;
        }
        for partner in self.powers_of_two(power).map(|bit| self.me ^ bit) {
            exchange(link, (partner, total), (partner, incoming))?;
            self.combine(link, total, incoming)?;
        }
        extra.map_or(Ok(()), |extra| link.send(extra, Tag::Data, total))
    }

    fn copy(&self, link: &mut impl Messaging, from: Span, to: Span) -> Result<()> {
        let Some(all) = self.home.direct_bytes() else {
            link.memory().copy_within(from.range(), to.offset);
            return Ok(());
        };
        all.part(to.within_block()).queue_copy_from(all.part(from.within_block()).address());
        all.gpu().wait()
    }

    fn combine(&self, link: &mut impl Messaging, total: Span, incoming: Span) -> Result<()> {
        let (datatype, op) = self.arithmetic.expect("a reduction has both");
        let Some(all) = self.home.direct_bytes() else {
            let [total, incoming] =
                link.memory().get_disjoint_mut([total.range(), incoming.range()])?;
            reduce(datatype, op, total, incoming);
            return Ok(());
        };
        all.part(total.within_block()).queue_combine(
            all.part(incoming.within_block()),
            datatype,
            op,
        );
        all.gpu().wait()
    }

    fn allgather(&self, link: &mut impl Messaging, call: Call) -> Result<()> {
        self.copy(link, call.send, self.block(call.recv, self.me))?;
        let (next, previous) = self.around(1);
        (1..self.ranks).try_for_each(|step| {
            let [have, get] = [step - 1, step].map(|age| self.block(call.recv, self.around(age).1));
            exchange(link, (next, have), (previous, get))
        })
    }

    fn alltoall(&self, link: &mut impl Messaging, call: Call) -> Result<()> {
        self.copy(link, self.block(call.send, self.me), self.block(call.recv, self.me))?;
        (1..self.ranks).try_for_each(|distance| {
            let (to, from) = self.around(distance);
            exchange(link, (to, self.block(call.send, to)), (from, self.block(call.recv, from)))
        })
    }
}

impl<L: Messaging> CollectiveOp<L> for Textbook {
    fn algorithm(&self) -> String {
        let name = match self.which {
            Collective::Barrier => "dissemination",
            Collective::Bcast => "binomial tree",
            Collective::Allreduce => "recursive doubling",
            Collective::Allgather => "ring",
            _ => "pairwise exchange",
        };
        format!("{name} over messages")
    }

    fn prepare(&mut self, _: &mut L, size: usize, _: &[Call]) -> Result<()> {
        self.size = size;
        Ok(())
    }

    fn run(&mut self, link: &mut L, call: Call) -> Result<()> {
        match self.which {
            Collective::Barrier => self.barrier(link),
            Collective::Bcast => self.bcast(link, call),
            Collective::Allreduce => self.allreduce(link, call),
            Collective::Allgather => self.allgather(link, call),
            Collective::Alltoall => self.alltoall(link, call),
            other => unreachable!("{other} has no textbook form, and is refused"),
        }
    }
}

/// Native arithmetic, which shares no code with the model that checks it.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn reduce(datatype: Datatype, op: Op, total: &mut [u8], incoming: &[u8]) {
    macro_rules! each {
        ($type:ty, $combine:expr) => {
            for (a, b) in total.as_chunks_mut().0.iter_mut().zip(incoming.as_chunks().0) {
                let combine: fn($type, $type) -> $type = $combine;
                *a = combine(<$type>::from_ne_bytes(*a), <$type>::from_ne_bytes(*b)).to_ne_bytes();
            }
        };
    }
    macro_rules! real {
        ($type:ty) => {
            match op {
                Op::Min => each!($type, <$type>::min),
                Op::Max => each!($type, <$type>::max),
                Op::Sum => each!($type, |a, b| a + b),
                _ => each!($type, |a, b| a * b),
            }
        };
    }
    macro_rules! integer {
        ($type:ty) => {
            match op {
                Op::Min => each!($type, <$type>::min),
                Op::Max => each!($type, <$type>::max),
                Op::Sum => each!($type, <$type>::wrapping_add),
                Op::Prod => each!($type, <$type>::wrapping_mul),
                Op::Bor => each!($type, |a, b| a | b),
                Op::Band => each!($type, |a, b| a & b),
                Op::Bxor => each!($type, |a, b| a ^ b),
                Op::Lor => each!($type, |a, b| (a != 0 || b != 0).into()),
                Op::Land => each!($type, |a, b| (a != 0 && b != 0).into()),
                _ => each!($type, |a, b| ((a != 0) != (b != 0)).into()),
            }
        };
    }
    match datatype {
        Datatype::Int8 => integer!(i8),
        Datatype::Uint8 => integer!(u8),
        Datatype::Int16 => integer!(i16),
        Datatype::Uint16 => integer!(u16),
        Datatype::Int32 => integer!(i32),
        Datatype::Uint32 => integer!(u32),
        Datatype::Int64 => integer!(i64),
        Datatype::Uint64 => integer!(u64),
        Datatype::Float => real!(f32),
        Datatype::Double => real!(f64),
        other => unreachable!("{other} is refused before any launch"),
    }
}
