//! The part of the format model that describes XML. The elements are structs, optionals, choices and repeats as any
//! others are; a [`Markup`] on one says what it stands for in a document.

use crate::Name;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Markup {
    /// All in it is read as XML, by a parser of its own.
    Document,
    Element {
        names: Names,
        /// It stands for elements whose `xsi:type` is this, and no others.
        instance_of: Option<QName>,
    },
    Attribute(Names),
    /// A struct whose members come in any order.
    Unordered,
    /// The value of an attribute, or the whole content of an element.
    Text(Arc<TextType>),
    /// Text between elements.
    Mixed,
    Mark(Mark),
}

#[derive(Clone, Debug, PartialEq)]
pub struct QName {
    /// Empty for none.
    pub namespace: Name,
    pub local: Name,
    /// For a document that has none for the namespace.
    pub prefix: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Names {
    One(QName),
    /// Any name in these namespaces or, with `except`, in all others.
    Any {
        namespaces: Vec<Name>,
        except: bool,
    },
}

/// The bytes of a document that are no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// All before the root element, or all after it.
    Margin,
    /// White space, comments and processing instructions between tags.
    Space,
    /// `<name`.
    Start,
    /// A whole attribute that declares a namespace, or that speaks to the validator.
    Declaration,
    /// ` name="`.
    Name,
    Quote,
    /// `>` or `/>`.
    Close,
    /// `</name>`.
    End,
}

/// A simple type of XML Schema.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextType {
    /// The name of a built-in type; or `list`, of the one member; or `union`, of the members.
    pub base: Name,
    pub members: Vec<TextType>,
    /// The only values, unless there are none.
    pub values: Vec<String>,
    /// In the notation of XML Schema. A value matches all of them.
    pub patterns: Vec<String>,
    /// In characters, in bytes for binary types, and in items for a list. Both ends are included.
    pub length: Option<(usize, usize)>,
    pub least: Option<Limit>,
    pub most: Option<Limit>,
    pub digits: Option<usize>,
    pub fraction_digits: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub value: String,
    pub included: bool,
}
