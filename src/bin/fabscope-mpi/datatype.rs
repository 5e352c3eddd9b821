//! Derived datatypes.
#![allow(unsafe_code)]

use std::ffi::c_int;

use anyhow::Result;
use fabscope::model::element::Datatype;
use fabscope::model::layout::Layout;
use fabscope::worker::arena::Span;

use crate::sys::{self, MPI_Aint, MPI_Datatype, call, count, made, named_datatype};

/// A committed type that, `count` times, covers a buffer of `size` bytes.
pub struct Derived {
    handle: MPI_Datatype,
    count: c_int,
    size: usize,
    gap_bytes: usize,
    /// Every type that was made on the way, and `handle`.
    made: Vec<MPI_Datatype>,
}

impl Derived {
    /// Without a datatype, the elements are bytes.
    pub fn new(layout: &Layout, datatype: Option<Datatype>, size: usize) -> Result<Derived> {
        let width = datatype.map_or(1, Datatype::width);
        let (tiles, blocks) = (count(size as u64 / width / layout.tile())?, layout.blocks());
        let starts: Vec<c_int> = blocks.iter().map(|block| block.start as c_int).collect();
        let lens: Vec<c_int> = blocks.iter().map(|block| block.len() as c_int).collect();
        let mut types = Vec::new();
        let mut make = |call: &dyn Fn(*mut MPI_Datatype) -> Result<()>| {
            made(call).inspect(|new| types.push(*new))
        };
        // SAFETY: each array is as long as the count that goes with it.
        let (mut handle, count) = unsafe {
            let element = match datatype {
                None => named_datatype("bytes"),
                Some(Datatype::IntDouble) => {
                    let (parts, at) =
                        ([Datatype::Int32, Datatype::Double].map(named_datatype), [0, 8]);
                    make(&|new| {
                        call!(MPI_Type_create_struct(
                            2,
                            [1, 1].as_ptr(),
                            at.as_ptr(),
                            parts.as_ptr(),
                            new
                        ))
                    })?
                }
                Some(datatype) => named_datatype(datatype),
            };
            match layout {
                Layout::Contiguous => {
                    (make(&|new| call!(MPI_Type_contiguous(tiles, element, new)))?, 1)
                }
                Layout::Vector { stride, .. } => (
                    make(&|new| {
                        call!(MPI_Type_vector(tiles, lens[0], *stride as c_int, element, new))
                    })?,
                    1,
                ),
                Layout::Indexed { .. } => {
                    let (blocks, extent) =
                        (lens.len() as c_int, (layout.tile() * width) as MPI_Aint);
                    let tile = make(&|new| {
                        call!(MPI_Type_indexed(
                            blocks,
                            lens.as_ptr(),
                            starts.as_ptr(),
                            element,
                            new
                        ))
                    })?;
                    (make(&|new| call!(MPI_Type_create_resized(tile, 0, extent, new)))?, tiles)
                }
            }
        };
        // SAFETY: the type was just made.
        unsafe { call!(MPI_Type_commit(&mut handle))? };
        Ok(Derived {
            handle,
            count,
            size,
            gap_bytes: size - layout.sent_of(size as u64) as usize,
            made: types,
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn gap_bytes(&self) -> usize {
        self.gap_bytes
    }

    /// The type and count for a buffer. One that the type would overrun carries nothing.
    #[inline]
    pub fn for_span(&self, span: Span) -> (MPI_Datatype, c_int) {
        (self.handle, if span.len >= self.size { self.count } else { 0 })
    }
}

impl Drop for Derived {
    fn drop(&mut self) {
        for datatype in &mut self.made {
            // SAFETY: MPI keeps a type alive for any request that still uses it.
            unsafe { sys::MPI_Type_free(datatype) };
        }
    }
}
