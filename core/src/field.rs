//! What a format says about one field: all that test logic knows of it, beside its value.

use crate::case::Blob;
use crate::{Bytes, Name};
use std::sync::Arc;

/// Shared by every node that was parsed from the same element of a format.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Holds no `.` or `[`.
    pub name: Name,
    /// The codec's own number for the element. It means nothing to anyone else.
    pub element: u32,
    /// The named type that the field is an instance of. A field inside another of the same type marks recursion.
    pub type_name: Option<Name>,
    pub shape: Shape,
    pub role: Role,
    pub facets: Option<Arc<Facets>>,
}

/// Limits that a schema sets on a field, beyond those of its shape.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Facets {
    /// The fewest and the most items of a repeat. `usize::MAX` is no limit.
    pub occurs: Option<(usize, usize)>,
    /// The sizes that a string may have, in letters: runs in order, with both ends included. Empty for any.
    pub sizes: Vec<(usize, usize)>,
    /// The letters to make a string of, each as its bytes. Empty for any byte.
    pub alphabet: Vec<Bytes>,
    /// Values on each limit and just past it, as text.
    pub edges: Vec<Blob>,
    /// The encoder escapes the value as XML text, so markup reaches the target only as raw bytes.
    pub escaped: bool,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Shape {
    Int(IntShape),
    /// 32 or 64 bits.
    Float {
        bits: u32,
    },
    Bytes(BytesShape),
    /// Children in order.
    Struct,
    /// Any number of children, one for each item.
    Repeat,
    /// No children, or its fields in order.
    Optional,
    /// One child, named for the branch taken.
    Choice(Vec<Branch>),
    /// The children are encoded, and then compressed or spelled out: `zlib`, `base64`, `hex`.
    Transform(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct IntShape {
    pub form: IntForm,
    /// The least and greatest values that the wire form can hold.
    pub min: i128,
    pub max: i128,
    /// The values that the protocol allows, if it allows fewer.
    pub range: Option<(i128, i128)>,
    /// The values of an enum.
    pub named: Vec<(Name, i128)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum IntForm {
    /// A width that is not a multiple of 8 is a bit field.
    Fixed {
        bits: u32,
    },
    Varint,
    Text {
        radix: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BytesShape {
    pub text: bool,
    /// The size, where the format fixes it.
    pub size: Option<usize>,
    /// The greatest size that the field's own length field can state.
    pub capacity: Option<u64>,
    /// What ends the field. It is not part of the value.
    pub delimiter: Option<Bytes>,
    /// The values of an enum.
    pub named: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub name: Name,
    /// Sending it may destroy data or stop the target.
    pub destructive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    Data,
    Constant,
    /// Data that decides a later choice or optional.
    Selector,
    Padding,
    Length,
    Count,
    Offset,
    Checksum,
    /// Derived by some other expression.
    Computed,
    /// Data that names a port at which the message's sender waits for another channel: all of it, or one of its bytes.
    Port,
    PortHigh,
    PortLow,
    /// Data that names the host of such a port, or a part of it.
    Host,
    /// No case is planned for it, or for anything in it.
    Kept,
    /// It is laid out as memory is: values in it change, but no field moves or changes a size that the format fixes.
    /// A repeat with this role keeps its number of items, and a choice its branch.
    Rigid,
    /// A struct whose fields have guessed bounds, so it is also tested as opaque bytes are.
    Guessed,
}

impl Role {
    /// Whether encoding recomputes the field.
    pub fn is_derived(self) -> bool {
        matches!(self, Role::Padding | Role::Length | Role::Count | Role::Offset | Role::Checksum | Role::Computed)
    }
}
