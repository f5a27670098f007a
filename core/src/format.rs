//! The format model: what every description of a protocol becomes, as plain data. It says what lies on the wire;
//! roles, capacities and the order of repairs are worked out from it. Its enums are exhaustive on purpose, so that
//! a new kind of element cannot be left out of a parser, encoder or writer.

use crate::codec::Checksum;
use crate::field::{Facets, Role};
use crate::markup::Markup;
use crate::tree::Value;
use crate::{Bytes, Name};

/// An index into [`Model::elements`].
pub type ElementId = usize;
/// An index into [`Model::groups`].
pub type GroupId = usize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub name: String,
    /// The port that the protocol usually has.
    pub port: Option<u16>,
    /// One message.
    pub root: ElementId,
    pub elements: Vec<Element>,
    /// Lists of children. An element is in one group at most. Every instance of a named type has the same group,
    /// which is how a format recurses.
    pub groups: Vec<Vec<ElementId>>,
    /// The variables of a new channel.
    pub variables: Vec<(Name, Value)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Element {
    pub name: Name,
    pub type_name: Option<Name>,
    pub kind: Kind,
    pub extent: Extent,
    /// A regular expression. Bytes that match it as a whole do not fit the element's [`Extent::Pattern`].
    pub except: Option<String>,
    /// It is a rule of a grammar, or a part of one, and is read by a general parser: branches are unordered, and
    /// patterns, optionals and repeats give back what a later field needs.
    pub grammar: bool,
    /// Where this is false, the element has no node, or is a branch that is not taken.
    pub condition: Option<Expr>,
    /// For a branch of a choice by value, the values that take it. With none, it takes any.
    pub when: Vec<When>,
    pub constant: Option<Value>,
    /// The value of a node that is built.
    pub default: Option<Expr>,
    /// A field that another's size or count names is derived without this.
    pub derive: Option<Derive>,
    /// A message in which `derive` does not hold is refused.
    pub verify: bool,
    /// A value that is outside the range, or not in the enum, is refused.
    pub strict: bool,
    /// The branch taken, or the field's value, is the name of the message.
    pub names_message: bool,
    /// That name is put in upper case.
    pub name_upper: bool,
    /// It takes the bytes that have arrived to be all that there are, and so never waits for more.
    pub eager: bool,
    /// An object identifier: dotted numbers as its value, packed as X.690 says. Any other value is written as it is.
    pub dotted: bool,
    pub destructive: bool,
    /// What it stands for in an XML document.
    pub markup: Option<Markup>,
    pub facets: Option<std::sync::Arc<Facets>>,
    /// A role that cannot be worked out: an announced port or host, punctuation, or data that is never a selector.
    pub role: Option<Role>,
    pub stance: Stance,
    /// The named type whose own field it is. `TYPE::NAME` finds it by that.
    pub home: Option<Name>,
}

/// How the place of a node in the tree relates to its place on the wire.
#[derive(Clone, Debug, PartialEq)]
pub enum Stance {
    /// It follows the field before it.
    InLine,
    /// It takes no bytes, and holds the value of its `default`. An argument is worked out where its type is used.
    Value { argument: bool },
    /// It takes no bytes, and holds the offset of its next sibling: its `default`, counted from the start of a window.
    Place { window: Box<[Expr; 2]> },
    /// It lies where the sibling before it says.
    Placed,
    /// Bytes that no field reaches, in which placed fields may lie. Its next sibling is an anchor.
    Rest,
    /// Stands between pieces of a rest for the field that lies there, and holds the offset that it was read from.
    Anchor,
}

impl Stance {
    /// Whether a node has a value and no bytes of its own.
    pub fn is_virtual(&self) -> bool {
        matches!(self, Stance::Value { .. } | Stance::Place { .. } | Stance::Anchor)
    }
}

impl Element {
    pub fn new(name: Name, kind: Kind) -> Element {
        Element {
            name,
            type_name: None,
            kind,
            extent: Extent::Natural,
            except: None,
            grammar: false,
            condition: None,
            when: Vec::new(),
            constant: None,
            default: None,
            derive: None,
            verify: true,
            strict: false,
            names_message: false,
            name_upper: false,
            eager: false,
            dotted: false,
            destructive: false,
            markup: None,
            facets: None,
            role: None,
            stance: Stance::InLine,
            home: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Int {
        wire: Wire,
        range: Option<(i128, i128)>,
        named: Vec<(Name, i128)>,
    },
    Float {
        bits: u32,
        little: bool,
    },
    Bytes {
        text: bool,
        named: Vec<Bytes>,
    },
    /// Up to a multiple of `align` bytes, or else as long as the extent says.
    Padding {
        align: Option<usize>,
        from_message: bool,
        fill: u8,
    },
    Struct(GroupId),
    Repeat(Repeat),
    /// With no test, it is there if it fits.
    Optional {
        group: GroupId,
        test: Option<Expr>,
    },
    /// With nothing to choose `on`, the first branch that fits. An inline choice has no node: its branch stands for it.
    Choice {
        group: GroupId,
        on: Option<Expr>,
        inline: bool,
    },
    Transform {
        group: GroupId,
        coding: Coding,
        /// For [`Coding::Xor`], [`Coding::Rotate`] and [`Coding::Escape`].
        key: Option<Expr>,
    },
    /// Has no node.
    Set {
        variable: Name,
        value: Expr,
    },
    /// Has no node. The message is refused unless the expression holds.
    Check(Expr),
}

impl Kind {
    pub fn group(&self) -> Option<GroupId> {
        match self {
            Kind::Struct(group)
            | Kind::Repeat(Repeat { group, .. })
            | Kind::Optional { group, .. }
            | Kind::Choice { group, .. }
            | Kind::Transform { group, .. } => Some(*group),
            _ => None,
        }
    }
}

/// With no other end, items go on to the end of the extent. [`Extent::Until`] is looked for before each item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeat {
    /// Holds one element, the item.
    pub group: GroupId,
    pub count: Option<Expr>,
    /// True after the last item.
    pub last: Option<Expr>,
    /// Stands between items, and with `leading` before the first as well. Items end where it is missing.
    pub separator: Option<Bytes>,
    pub leading: bool,
    /// Items end before the first that does not fit.
    pub trial: bool,
}

/// Where an element ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    /// Where its content does. Bytes and transforms take all that is left.
    Natural,
    Size(Expr),
    /// At a delimiter, which belongs to the node but not to its value.
    Until(Bytes),
    /// A regular expression over bytes.
    Pattern(String),
    /// For a struct that is one value of X.690. Its first field is the tag and its second the length. Its last is the
    /// two zeros that end an indefinite length, and has a condition that never holds. Those between fill the length.
    Tlv(Tlv),
}

/// The content of a value of X.690. Where it has another form, that is the last of its fields, and is never built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tlv {
    Plain,
    /// Its fields come in any order.
    Unordered,
    /// A string, whose other form is taken when the tag says that it is constructed.
    Segmented,
    /// An integer, whose other form is taken when it has no bytes or too many.
    Wide {
        max_bytes: u32,
    },
}

/// How an integer is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    /// `little` orders whole bytes; with `lsb_first`, bit fields fill a byte from its low end.
    Fixed {
        bits: u32,
        signed: bool,
        little: bool,
        lsb_first: bool,
    },
    /// `bits` bits that end a byte. From `escape` on, their values say that the integer follows, in as many bytes as
    /// the entries of `wider` have, up to the first that is 0.
    Escaped {
        bits: u32,
        escape: u8,
        wider: [u8; 4],
        little: bool,
    },
    Varint {
        scheme: Varint,
        max_bytes: u32,
    },
    Text {
        radix: u32,
        digits: Option<u32>,
        signed: bool,
        upper: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Varint {
    /// Seven bits a byte, low bits first.
    Leb128,
    SignedLeb128,
    Zigzag,
    /// Seven bits a byte, high bits first.
    Vlq,
    /// RFC 9000, section 16.
    Quic,
    /// A definite length of X.690.
    Ber,
    /// Big-endian bytes with no mark of their own end, so they fill an extent. Zero takes no byte.
    Plain,
    /// As `Plain`, in two's complement and in one byte at least.
    Signed,
    /// The bytes of a tag of X.690, as one big-endian number.
    BerTag,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Zlib,
    Deflate,
    Gzip,
    Base64,
    Base64Url,
    Hex,
    UpperHex,
    /// With a key that repeats.
    Xor,
    /// Decoding turns each byte left, by as many bits as the first byte of a key says.
    Rotate,
    /// The key is the escape byte, and then pairs of a byte and what stands for it after the escape.
    Escape,
    /// Consistent overhead byte stuffing, without the zero that ends a frame.
    Cobs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    /// Both ends included.
    Range(i128, i128),
    /// A string, or the name of a value of the selector's enum.
    Bytes(Bytes),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Derive {
    /// It may name later fields, and enclosing ones.
    Formula(Expr),
    /// `covers` holds runs of siblings, first and last; if empty, the earlier siblings. `hex` spells a digest, and
    /// says whether in upper case.
    Checksum { algorithm: Checksum, bits: u32, covers: Vec<(FieldName, FieldName)>, hex: Option<bool> },
    /// An offset from the start of `base`, or of the message, that follows whatever it pointed at when parsed.
    Pointer { base: Option<FieldName> },
}

/// A field in scope, and then children of it.
pub type FieldName = Vec<Name>;

/// `F` names a field. A truth value is an integer, 0 or 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr<F = FieldName> {
    Int(i128),
    Bytes(Bytes),
    Field(F),
    Variable(Name),
    /// `client` or `server`.
    Sender,
    /// `stream` or `datagram`.
    Framing,
    /// Which of the target's addresses the channel leads to: see [`ENDPOINT`](crate::codec::ENDPOINT).
    Endpoint,
    /// The bytes left in the nearest extent.
    Remaining,
    /// The byte that lies this far ahead.
    Peek(Box<Expr<F>>),
    /// The bytes from the start of one sibling to the end of another.
    Size(F, F),
    Count(F),
    Offset(F),
    Exists(F),
    /// Whether the bytes ahead start with a match of this regular expression.
    Sees(String),
    /// How far ahead a string first stands, or -1.
    Find(Box<Expr<F>>),
    Lower(Box<Expr<F>>),
    Upper(Box<Expr<F>>),
    Binary(Operator, Box<[Expr<F>; 2]>),
    /// A test, the value if it holds, and the value if not.
    If(Box<[Expr<F>; 3]>),
    /// An argument that names a container stands for its children.
    Call(Function, Vec<Expr<F>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// The offset at which the nearest extent starts.
    Start,
    /// The offset at which it ends.
    End,
    /// The offset of the next byte.
    Offset,
    /// How many bits of a byte have been read.
    Bit,
    /// The number of this item in the nearest repeat.
    Index,
    /// An earlier item of the nearest repeat.
    Earlier,
    /// An item or a byte. A negative index counts from the end.
    Item,
    /// A child, by its name.
    Member,
    Length,
    Slice,
    Reverse,
    /// The integer that digits of a radix spell.
    Number,
    /// An integer in decimal.
    Digits,
    /// A string of the bytes given.
    Bytes,
    /// A string up to a delimiter, or all of it.
    Before,
    /// A string without the bytes that pad its end.
    Trim,
    /// Text in an encoding, as UTF-8.
    Decode,
    Least,
    Greatest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    /// It also joins strings.
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    /// The right side, if the left names a field that is not there.
    Otherwise,
    Min,
    Max,
    Contains,
}
