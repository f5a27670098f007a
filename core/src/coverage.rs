//! What an instrumented target shows of one case: where it went, and what it compared.

/// Cells below this are edges. Those from here on are other signs of progress, which are not counted as coverage.
pub const EDGES: u32 = 1 << 23;
/// Every cell is below this.
pub const CELLS: u32 = EDGES + (1 << 12);

/// A cell of the map, and how often the case came there, up to 255.
pub type Hit = (u32, u8);

/// Two values that the target found unequal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Comparison {
    /// Tells most places in the program apart.
    pub site: u16,
    pub operands: Operands,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operands {
    /// `width` is in bytes. With `constant`, the first value is written in the program.
    Integers { width: u8, constant: bool, values: [u64; 2] },
    /// The start of two strings or pieces of memory.
    Bytes([Vec<u8>; 2]),
}
