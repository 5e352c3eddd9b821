//! MPI's collectives, each in its blocking, non-blocking and persistent form.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};

use anyhow::Result;
use fabscope::model::case::Case;
use fabscope::model::catalogue::Form;
use fabscope::model::collective::{Collective, share_of};
use fabscope::model::topology::{Topology, grid};
use fabscope::worker::backend::capabilities::{Call, CollectiveOp, unsupported};

use crate::link::Link;
use crate::sys::{
    self, MPI_Aint, MPI_Comm, MPI_Datatype, MPI_Info, MPI_Op, MPI_Request, MPI_Status, call, made,
};

pub struct MpiCollective {
    case: Case,
    which: Collective,
    me: c_int,
    /// The function's name, and for a persistent form its address.
    name: String,
    init: *mut c_void,
    comm: MPI_Comm,
    datatype: MPI_Datatype,
    op: MPI_Op,
    blocks: Blocks,
    /// One for a non-blocking form. For a persistent one, one for each of `calls`.
    requests: Vec<MPI_Request>,
    calls: Vec<Call>,
    next: usize,
}

/// The arguments that follow from the size. As in OSU, all blocks are equal and adjacent.
#[derive(Default)]
struct Blocks {
    size: Option<usize>,
    count: c_int,
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
    bytes: Vec<c_int>,
    addresses: Vec<MPI_Aint>,
    types: Vec<MPI_Datatype>,
    shares: Vec<c_int>,
}

/// Persistent collectives are looked up at run time: older libraries lack them, or call them MPIX.
fn find_init(base: &str) -> Result<(String, *mut c_void)> {
    let found = ["MPI", "MPIX"].into_iter().map(|prefix| format!("{prefix}_{base}_init")).find_map(
        |name| {
            // SAFETY: the name is a C string.
            let address = unsafe {
                libc::dlsym(libc::RTLD_DEFAULT, CString::new(name.clone()).ok()?.as_ptr())
            };
            (!address.is_null()).then_some((name, address))
        },
    );
    found.map_or_else(
        || unsupported(format!("{} has no MPI_{base}_init", crate::world::library())),
        Ok,
    )
}

fn communicator(topology: &Topology, me: u32, ranks: u32) -> Result<MPI_Comm> {
    let ints = |numbers: Vec<u32>| -> Vec<c_int> {
        numbers.into_iter().map(|number| number as c_int).collect()
    };
    if let Topology::Cart(dimensions) = topology {
        let (sides, periodic) = (ints(grid(ranks, *dimensions)), vec![1; *dimensions as usize]);
        // SAFETY: both arrays have an entry for each dimension.
        return made(|new| unsafe {
            call!(MPI_Cart_create(
                sys::world(),
                sides.len() as c_int,
                sides.as_ptr(),
                periodic.as_ptr(),
                0,
                new
            ))
        });
    }
    let sources = ints(topology.sources(me, ranks).iter().map(|source| source.rank).collect());
    let (targets, none) = (ints(topology.targets(me, ranks)), sys::fabscope_unweighted());
    let (ins, outs, info) =
        (sources.len() as c_int, targets.len() as c_int, sys::fabscope_no_info());
    // SAFETY: each array is as long as its degree.
    made(|new| unsafe {
        call!(MPI_Dist_graph_create_adjacent(
            sys::world(),
            ins,
            sources.as_ptr(),
            none,
            outs,
            targets.as_ptr(),
            none,
            info,
            0,
            new
        ))
    })
}

impl MpiCollective {
    pub fn new(case: &Case, which: Collective, me: c_int) -> Result<MpiCollective> {
        let lower = which.to_string().replace('-', "_");
        let base = lower[..1].to_uppercase() + &lower[1..];
        let (name, init) = match case.benchmark.form {
            Form::Plain => (format!("MPI_{base}"), std::ptr::null_mut()),
            Form::NonBlocking => (format!("MPI_I{lower}"), std::ptr::null_mut()),
            Form::Persistent => find_init(&base)?,
        };
        let topology =
            case.topology.as_ref().map(|topology| communicator(topology, me as u32, case.ranks));
        Ok(MpiCollective {
            case: case.clone(),
            which,
            me,
            name,
            init,
            comm: topology.transpose()?.unwrap_or(sys::world()),
            datatype: sys::named_datatype(case.datatype_name()),
            op: sys::named_op(case.op.map(|op| op.to_string()).unwrap_or_default()),
            blocks: Blocks::default(),
            requests: Vec::new(),
            calls: Vec::new(),
            next: 0,
        })
    }

    fn blocks_of(&self, size: usize) -> Result<Blocks> {
        let (count, ranks) = (sys::count(size as u64 / self.case.width())?, self.case.ranks);
        let blocks = if self.which == self.which.plain() {
            0
        } else {
            self.case.most_blocks(self.which) as usize
        };
        let steps =
            |step: usize| (0..blocks).map(|nth| sys::count(nth * step)).collect::<Result<Vec<_>>>();
        Ok(Blocks {
            size: Some(size),
            count,
            counts: vec![count; blocks],
            displacements: steps(count as usize)?,
            bytes: steps(size)?,
            addresses: (0..blocks).map(|nth| (nth * size) as MPI_Aint).collect(),
            types: vec![self.datatype; blocks],
            shares: (0..ranks)
                .map(|rank| share_of(count as u64, rank, ranks).count() as c_int)
                .collect(),
        })
    }

    /// Runs, starts or initialises one call, as the form says. The last two store a `request`.
    ///
    /// # Safety
    /// The arena stays in place, and out of Rust's reach, whenever the operation is under way.
    #[inline(always)]
    unsafe fn invoke(
        &self,
        link: &mut Link,
        Call { root, send, recv }: Call,
        request: *mut MPI_Request,
    ) -> Result<()> {
        use Collective::*;
        let (mut send, mut recv, root) = (link.address(send), link.address(recv), root as c_int);
        if self.case.in_place == Some(true) && (root == self.me || !self.which.has_root()) {
            *if self.which.plain() == Scatter { &mut recv } else { &mut send } =
                sys::fabscope_in_place();
        }
        let Self { comm, datatype: ty, op, ref blocks, .. } = *self;
        let n = blocks.count;
        let (counts, at, types) =
            (blocks.counts.as_ptr(), blocks.displacements.as_ptr(), blocks.types.as_ptr());
        let (bytes, addresses, shares) =
            (blocks.bytes.as_ptr(), blocks.addresses.as_ptr(), blocks.shares.as_ptr());
        macro_rules! inferred {
            ($argument:expr) => {
                _
            };
        }
        macro_rules! forms {
            ($blocking:ident, $immediate:ident $(, $argument:expr)*) => {
                // SAFETY: the spans have the lengths that `Case::call_lengths` gives, the arrays an
                // entry for each block, and an `_init` takes the blocking call's arguments and two more.
                unsafe {
                    match self.case.benchmark.form {
                        Form::Plain => call!($blocking($($argument,)* comm)),
                        Form::NonBlocking => call!($immediate($($argument,)* comm, request)),
                        Form::Persistent => {
                            let init: unsafe extern "C" fn($(inferred!($argument),)* MPI_Comm, MPI_Info, *mut MPI_Request) -> c_int =
                                std::mem::transmute(self.init);
                            sys::check(concat!(stringify!($blocking), "_init"), init($($argument,)* comm, sys::fabscope_no_info(), request))
                        }
                    }
                }
            };
        }
        #[rustfmt::skip]
        let outcome = match self.which {
            Barrier => forms!(MPI_Barrier, MPI_Ibarrier),
            Bcast => forms!(MPI_Bcast, MPI_Ibcast, recv, n, ty, root),
            Reduce => forms!(MPI_Reduce, MPI_Ireduce, send, recv, n, ty, op, root),
            Allreduce => forms!(MPI_Allreduce, MPI_Iallreduce, send, recv, n, ty, op),
            ReduceScatter => forms!(MPI_Reduce_scatter, MPI_Ireduce_scatter, send, recv, shares, ty, op),
            ReduceScatterBlock => forms!(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, recv, blocks.shares[0], ty, op),
            Scan => forms!(MPI_Scan, MPI_Iscan, send, recv, n, ty, op),
            Exscan => forms!(MPI_Exscan, MPI_Iexscan, send, recv, n, ty, op),
            Gather => forms!(MPI_Gather, MPI_Igather, send, n, ty, recv, n, ty, root),
            Gatherv => forms!(MPI_Gatherv, MPI_Igatherv, send, n, ty, recv, counts, at, ty, root),
            Scatter => forms!(MPI_Scatter, MPI_Iscatter, send, n, ty, recv, n, ty, root),
            Scatterv => forms!(MPI_Scatterv, MPI_Iscatterv, send, counts, at, ty, recv, n, ty, root),
            Allgather => forms!(MPI_Allgather, MPI_Iallgather, send, n, ty, recv, n, ty),
            Allgatherv => forms!(MPI_Allgatherv, MPI_Iallgatherv, send, n, ty, recv, counts, at, ty),
            Alltoall => forms!(MPI_Alltoall, MPI_Ialltoall, send, n, ty, recv, n, ty),
            Alltoallv => forms!(MPI_Alltoallv, MPI_Ialltoallv, send, counts, at, ty, recv, counts, at, ty),
            Alltoallw => forms!(MPI_Alltoallw, MPI_Ialltoallw, send, counts, bytes, types, recv, counts, bytes, types),
            NeighborAllgather => forms!(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, send, n, ty, recv, n, ty),
            NeighborAllgatherv => forms!(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, send, n, ty, recv, counts, at, ty),
            NeighborAlltoall => forms!(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, send, n, ty, recv, n, ty),
            NeighborAlltoallv => forms!(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, send, counts, at, ty, recv, counts, at, ty),
            NeighborAlltoallw => forms!(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, send, counts, addresses, types, recv, counts, addresses, types),
        };
        outcome
    }

    fn free_requests(&mut self) -> Result<()> {
        // SAFETY: these are persistent and inactive: `wait` has taken any other.
        self.requests
            .drain(..)
            .try_for_each(|mut request| unsafe { call!(MPI_Request_free(&mut request)) })
    }
}

impl CollectiveOp<Link> for MpiCollective {
    fn algorithm(&self) -> String {
        self.name.clone()
    }

    fn prepare(&mut self, link: &mut Link, size: usize, calls: &[Call]) -> Result<()> {
        self.next = 0;
        if self.blocks.size == Some(size) && self.calls == calls {
            return Ok(());
        }
        // The requests point into the blocks' arrays.
        self.free_requests()?;
        (self.blocks, self.calls) = (self.blocks_of(size)?, calls.to_vec());
        for call in calls {
            // SAFETY: a persistent request is under way only within `run`.
            let request = made(|request| unsafe { self.invoke(link, *call, request) })?;
            self.requests.push(request);
        }
        Ok(())
    }

    fn run(&mut self, link: &mut Link, call: Call) -> Result<()> {
        // SAFETY: only a non-blocking call outlasts this one, and then the link lends no memory.
        unsafe {
            match self.case.benchmark.form {
                Form::Plain => self.invoke(link, call, std::ptr::null_mut()),
                Form::NonBlocking => {
                    link.is_lent = true;
                    made(|request| self.invoke(link, call, request))
                        .map(|request| self.requests.push(request))
                }
                Form::Persistent => {
                    let (current, after) = (self.next, self.next + 1);
                    self.next = if after == self.requests.len() { 0 } else { after };
                    call!(MPI_Start(&mut self.requests[current]))?;
                    made::<MPI_Status>(|status| {
                        call!(MPI_Wait(&mut self.requests[current], status))
                    })
                    .map(drop)
                }
            }
        }
    }

    fn test(&mut self, _: &mut Link) -> Result<()> {
        // SAFETY: the request is live, or null once an earlier test has completed it.
        made::<MPI_Status>(|status| unsafe {
            call!(MPI_Test(&mut self.requests[0], &mut 0, status))
        })
        .map(drop)
    }

    fn wait(&mut self, link: &mut Link) -> Result<()> {
        if let Some(mut request) =
            self.requests.pop_if(|_| self.case.benchmark.form == Form::NonBlocking)
        {
            // SAFETY: as in `test`.
            made::<MPI_Status>(|status| unsafe { call!(MPI_Wait(&mut request, status)) })?;
            link.is_lent = false;
        }
        Ok(())
    }
}

impl Drop for MpiCollective {
    fn drop(&mut self) {
        // After an error a request may still be active, and the rank is about to end.
        if self.case.benchmark.form == Form::Persistent {
            let _ = self.free_requests();
        }
        if self.case.topology.is_some() {
            // SAFETY: this is the communicator that `new` made.
            unsafe { sys::MPI_Comm_free(&mut self.comm) };
        }
    }
}
