//! The interpreter of the format model: it parses, encodes, builds and generates. It knows no protocol and no syntax.

pub(crate) mod ber;
mod build;
pub(crate) mod checksum;
mod container;
mod derive;
mod draw;
pub(crate) mod function;
mod generate;
mod grammar;
mod invert;
mod leaf;
mod letters;
pub(crate) mod number;
mod outline;
mod parse;
mod pattern;
mod placed;
mod pointer;
mod program;
mod replay;
mod resolve;
mod resume;
mod scope;
mod settle;
mod stuffing;
mod term;
pub(crate) mod transform;
mod write;
pub(crate) mod xml;

pub(crate) use pattern::Pattern;
pub(crate) use program::Program;

use crate::Format;
use midfuzz_core::codec::{Codec, EditError, Encoded, Framing, Layout, Parsed, Progress, Variables, Wish};
use midfuzz_core::field::Shape;
use midfuzz_core::format::ElementId;
use midfuzz_core::path::Path;
use midfuzz_core::text::escape;
use midfuzz_core::tree::{Hold, Message, Node, Value};
use midfuzz_core::{Bytes, Name, Side};

/// The most levels in a parsed tree.
const MAX_DEPTH: usize = 200;
/// The most bytes of a field that go into a message's name.
const MAX_NAME: usize = 40;

/// Why a model cannot be run. Whoever made the model knows where the element came from.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) element: ElementId,
    /// The part of the element that is at fault.
    pub(crate) word: String,
    pub(crate) message: String,
    pub(crate) help: String,
}

impl Fault {
    fn new(element: ElementId, word: &str, message: String, help: impl Into<String>) -> Fault {
        Fault { element, word: word.into(), message, help: help.into() }
    }
}

/// The name that a node gives its message.
fn message_name(op: &program::Op, node: &Node) -> Option<Name> {
    match (&node.value, &node.field.shape) {
        (Value::Bytes(word), _) if op.element.name_upper && !word.is_empty() => {
            Some(escape(&word[..word.len().min(MAX_NAME)].to_ascii_uppercase()).into())
        }
        (Value::Children(branch), Shape::Choice(_)) => Some(branch.first()?.name().clone()),
        (Value::Children(_), _) => Some(node.name().clone()),
        (Value::Bytes(word), _) if !word.is_empty() => Some(escape(&word[..word.len().min(MAX_NAME)]).into()),
        (Value::Int(value), Shape::Int(shape)) => {
            let named = shape.named.iter().find(|(_, named)| named == value);
            Some(named.map_or_else(|| value.to_string().into(), |(name, _)| name.clone()))
        }
        _ => None,
    }
}

impl Codec for Format {
    fn start(&self, framing: Framing) -> Variables {
        let mut variables = Variables::default();
        self.program.variables.iter().for_each(|(name, value)| variables.set(name, value.clone()));
        let framing = if framing == Framing::Stream { "stream" } else { "datagram" };
        variables.set(&scope::FRAMING.into(), Value::Bytes(framing.into()));
        variables
    }

    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        parse::parse(&self.program, None, variables, from, input, last)
    }

    fn resume(
        &self,
        progress: &mut Progress,
        variables: &mut Variables,
        from: Side,
        input: &Bytes,
        last: bool,
    ) -> Parsed {
        resume::resume(&self.program, progress, variables, from, input, last)
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        match (&message.tree.source, &message.tree.hold) {
            (Some(source), Hold::Free) => Ok(Encoded { bytes: source.bytes.clone(), wrapped: false }),
            _ => Ok(derive::encode(&self.program, message, false)?.encoded),
        }
    }

    fn lay_out(&self, message: &Message) -> Result<Layout, EditError> {
        derive::encode(&self.program, message, true)
    }

    fn build(&self, message: &mut Message, path: &Path, branch: Option<&str>) -> Result<(), EditError> {
        build::build(&self.program, message, path, branch)
    }

    fn names(&self) -> Vec<Name> {
        generate::names(&self.program)
    }

    fn generate(&self, variables: &Variables, from: Side, wish: &Wish) -> Result<Message, EditError> {
        generate::generate(&self.program, variables, from, wish)
    }

    fn vary(&self, message: &Message, path: &Path, wish: &Wish) -> Option<Bytes> {
        generate::vary(&self.program, message, path, wish)
    }
}
