//! A buffer, wherever it lies. The checks are written against this, and so work on any memory.

use super::cuda::GpuBytes;
use super::filling::{AS_IS, Filling, INVERTED};
use crate::model::fault::{Damage, FaultKind};
use crate::worker::arena::Span;

/// Each call is over when it returns. If the GPU fails, `Gpu::status` tells, and until it has been
/// asked no verdict counts.
pub enum Bytes<'a> {
    Host(&'a mut [u8]),
    Gpu {
        bytes: GpuBytes<'a>,
        /// Where staged transfers pass. It never starts with the right bytes, so that a copy or a
        /// transfer that is left out fails the check.
        stage: Option<&'a mut [u8]>,
    },
}

impl<'a, T: AsMut<[u8]> + ?Sized> From<&'a mut T> for Bytes<'a> {
    fn from(bytes: &'a mut T) -> Self {
        Bytes::Host(bytes.as_mut())
    }
}

impl Bytes<'_> {
    pub fn size(&self) -> usize {
        match self {
            Bytes::Host(bytes) => bytes.len(),
            Bytes::Gpu { bytes, .. } => bytes.size(),
        }
    }

    #[inline]
    pub fn part(&mut self, span: Span) -> Bytes<'_> {
        let range = span.within_block();
        match self {
            Bytes::Host(bytes) => Bytes::Host(&mut bytes[range]),
            Bytes::Gpu { bytes, stage } => Bytes::Gpu {
                bytes: bytes.part(range.clone()),
                stage: stage.as_mut().map(|stage| &mut stage[range]),
            },
        }
    }

    #[inline]
    pub fn fill(self, filling: Filling) {
        self.write(filling, AS_IS);
    }

    /// Makes every byte differ from the filling's.
    #[inline]
    pub fn poison(self, filling: Filling) {
        self.write(filling, INVERTED);
    }

    #[inline]
    fn write(self, filling: Filling, mask: u64) {
        match self {
            Bytes::Host(bytes) => filling.write(bytes, mask),
            Bytes::Gpu { bytes, stage } => {
                bytes.write(filling, mask);
                stage.into_iter().for_each(|stage| filling.write(stage, INVERTED));
            }
        }
    }

    pub fn zero(self) {
        match self {
            Bytes::Host(bytes) => bytes.fill(0),
            Bytes::Gpu { bytes, .. } => bytes.zero(),
        }
    }

    /// Only bytes that differ from the filling reach the host, for `diagnose` to judge.
    #[inline]
    pub fn check(
        &self,
        filling: Filling,
        diagnose: impl FnOnce(&[u8]) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        match self {
            Bytes::Host(bytes) if filling.is_in(bytes) => Ok(()),
            Bytes::Host(bytes) => diagnose(bytes),
            Bytes::Gpu { bytes, .. } if bytes.holds(filling) => Ok(()),
            Bytes::Gpu { .. } => self.read(|copy| match filling.is_in(copy) {
                true => Err(Damage::of_value(
                    FaultKind::Unwritten,
                    "the data on the GPU once the transfer had completed",
                    "other bytes then, and the right ones a moment later",
                )),
                false => diagnose(copy),
            }),
        }
    }

    /// On a GPU, by way of a copy.
    pub fn read<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        match self {
            Bytes::Host(bytes) => look(bytes),
            Bytes::Gpu { bytes, .. } => look(&bytes.download()),
        }
    }

    /// On a GPU, by way of a copy.
    pub fn edit(&mut self, change: impl FnOnce(&mut [u8])) {
        match self {
            Bytes::Host(bytes) => change(bytes),
            Bytes::Gpu { bytes, .. } => {
                let mut copy = bytes.download();
                change(&mut copy);
                bytes.upload(&copy);
            }
        }
    }
}
