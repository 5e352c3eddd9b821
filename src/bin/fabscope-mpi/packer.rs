//! `MPI_Pack`, `MPI_Pack_external` and their inverses.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use anyhow::Result;
use fabscope::model::case::Case;
use fabscope::model::catalogue::Pattern;
use fabscope::worker::arena::Span;
use fabscope::worker::backend::capabilities::Packer;

use crate::datatype::Derived;
use crate::link::Link;
use crate::sys::{MPI_Aint, call, count, made, world};

const EXTERNAL32: &CStr = c"external32";

pub struct MpiPacker {
    case: Case,
    external: bool,
    derived: Option<Derived>,
}

impl MpiPacker {
    pub fn new(case: &Case) -> MpiPacker {
        let external = case.benchmark.pattern == Pattern::Pack { external: true };
        MpiPacker { case: case.clone(), external, derived: None }
    }

    fn derived(&self) -> &Derived {
        self.derived.as_ref().expect("prepared")
    }
}

impl Packer<Link> for MpiPacker {
    fn prepare(&mut self, size: usize) -> Result<usize> {
        if self.derived.as_ref().map(Derived::size) != Some(size) {
            let layout = self.case.layout.as_ref().expect("packing has a layout");
            self.derived = Some(Derived::new(layout, self.case.datatype, size)?);
        }
        let (datatype, count) = self.derived().for_span(Span { offset: 0, len: size });
        // SAFETY: the type is committed.
        Ok(unsafe {
            match self.external {
                true => made(|bytes| {
                    call!(MPI_Pack_external_size(EXTERNAL32.as_ptr(), count, datatype, bytes))
                })? as usize,
                false => {
                    made(|bytes| call!(MPI_Pack_size(count, datatype, world(), bytes)))? as usize
                }
            }
        })
    }

    fn pack(&mut self, link: &mut Link, data: Span, packed: Span) -> Result<usize> {
        let ((datatype, elements), from, into) =
            (self.derived().for_span(data), link.address(data), link.address(packed));
        let (name, room) = (EXTERNAL32.as_ptr(), count(packed.len)?);
        // SAFETY: the type fits `data`, and `room` is the length of `packed`. Positions start at 0.
        Ok(unsafe {
            match self.external {
                true => made::<MPI_Aint>(|at| {
                    call!(MPI_Pack_external(
                        name,
                        from,
                        elements,
                        datatype,
                        into,
                        room as MPI_Aint,
                        at
                    ))
                })? as usize,
                false => made::<c_int>(|at| {
                    call!(MPI_Pack(from, elements, datatype, into, room, at, world()))
                })? as usize,
            }
        })
    }

    fn unpack(&mut self, link: &mut Link, packed: Span, data: Span) -> Result<usize> {
        let ((datatype, elements), from, into) =
            (self.derived().for_span(data), link.address(packed), link.address(data));
        let (name, room) = (EXTERNAL32.as_ptr(), count(packed.len)?);
        // SAFETY: as in `pack`.
        Ok(unsafe {
            match self.external {
                true => made::<MPI_Aint>(|at| {
                    call!(MPI_Unpack_external(
                        name,
                        from,
                        room as MPI_Aint,
                        at,
                        into,
                        elements,
                        datatype
                    ))
                })? as usize,
                false => made::<c_int>(|at| {
                    call!(MPI_Unpack(from, room, at, into, elements, datatype, world()))
                })? as usize,
            }
        })
    }
}
