//! Datatypes and the operations on them, for reductions, atomics and packing.

use strum::VariantArray;

use super::names::named_enum;

named_enum! {
    pub enum Datatype: "datatype" {
        Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Int128, Uint128,
        Float, Double, LongDouble, FloatComplex, DoubleComplex, LongDoubleComplex,
        // Only for packing, where external32 treats these three unlike any of the above.
        Long, UnsignedLong,
        /// A struct of an `int` and a `double`.
        IntDouble,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Real,
    Complex,
    Struct,
}

impl Datatype {
    /// The 16 that arithmetic is defined on.
    pub fn arithmetic() -> &'static [Datatype] {
        &Self::VARIANTS[..Datatype::Long as usize]
    }

    /// Bytes in memory on 64-bit Linux, with padding.
    pub fn width(self) -> u64 {
        use Datatype::*;
        match self {
            Int8 | Uint8 => 1,
            Int16 | Uint16 => 2,
            Int32 | Uint32 | Float => 4,
            Int64 | Uint64 | Double | FloatComplex | Long | UnsignedLong => 8,
            Int128 | Uint128 | LongDouble | DoubleComplex | IntDouble => 16,
            LongDoubleComplex => 32,
        }
    }

    pub fn class(self) -> Class {
        use Datatype::*;
        match self {
            Int8 | Int16 | Int32 | Int64 | Int128 | Long => Class::Signed,
            Uint8 | Uint16 | Uint32 | Uint64 | Uint128 | UnsignedLong => Class::Unsigned,
            Float | Double | LongDouble => Class::Real,
            FloatComplex | DoubleComplex | LongDoubleComplex => Class::Complex,
            IntDouble => Class::Struct,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// The type of each half of a complex number. Any other type is its own part.
    pub fn part(self) -> Datatype {
        match self {
            Datatype::FloatComplex => Datatype::Float,
            Datatype::DoubleComplex => Datatype::Double,
            Datatype::LongDoubleComplex => Datatype::LongDouble,
            other => other,
        }
    }
}

named_enum! {
    /// In libfabric's order.
    pub enum Op: "op" {
        Min, Max, Sum, Prod, Lor, Land, Bor, Band, Lxor, Bxor, Read, Write,
        Cswap, CswapNe, CswapLe, CswapLt, CswapGe, CswapGt, Mswap,
    }
}

impl Op {
    pub fn reductions() -> &'static [Op] {
        &Self::VARIANTS[..Op::Read as usize]
    }

    pub fn is_comparison(self) -> bool {
        self >= Op::Cswap
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Op::Lor | Op::Land | Op::Lxor)
    }

    /// Whether it has a meaning for the type, and so a model to check against.
    pub fn is_defined_on(self, datatype: Datatype) -> bool {
        use Op::*;
        match self {
            _ if datatype.class() == Class::Struct => false,
            Bor | Band | Bxor | Mswap => datatype.is_integer(),
            Min | Max | CswapLe | CswapLt | CswapGe | CswapGt => datatype.class() != Class::Complex,
            Sum | Prod | Lor | Land | Lxor | Read | Write | Cswap | CswapNe => true,
        }
    }
}
