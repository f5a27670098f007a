//! One codec for a conversation with hooks: each channel's messages go to the format that is theirs.

use midfuzz_core::codec::{Codec, EditError, Encoded, Framing, Layout, Parsed, Progress, Variables, Wish};
use midfuzz_core::conversation::hook_name;
use midfuzz_core::path::Path;
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Name, Side};
use midfuzz_formats::{Bundle, Format};

/// What `midfuzz_refuse` says.
pub(super) const REFUSED: &str = "refused";

pub(super) struct Joined {
    network: Format,
    /// Each with the names of its messages. Never empty.
    hooks: Vec<(Format, Vec<Name>)>,
    refusals: Format,
    /// The side under test.
    target: Side,
    /// For a stream and for a datagram: the variables of all the formats, since a channel's use is not yet known.
    starts: [Variables; 2],
}

impl Joined {
    pub(super) fn new(network: &Format, hooks: &[Format], target: Side) -> Joined {
        let source =
            format!(r#"<format name="refusals"><struct name="{REFUSED}"><string name="why"/></struct></format>"#);
        let refusals = Format::from_bundle(&Bundle { root: None, files: vec![("refusals.mfdl".into(), source)] });
        let start = |framing| {
            let mut variables = Variables::default();
            for format in hooks.iter().chain([network]) {
                variables.carry(&Variables::default(), &format.start(framing));
            }
            variables
        };
        let hooks = if hooks.is_empty() { std::slice::from_ref(network) } else { hooks };
        Joined {
            network: network.clone(),
            hooks: hooks.iter().map(|format| (format.clone(), format.messages())).collect(),
            refusals: refusals.expect("the source is fixed"),
            target,
            starts: [Framing::Stream, Framing::Datagram].map(start),
        }
    }

    fn format(&self, variables: &Variables, from: Side, name: &[u8]) -> &Format {
        if !variables.is_for_hooks() {
            return &self.network;
        } else if from == self.target {
            return &self.refusals;
        }
        let has_it = |(_, names): &&(Format, Vec<Name>)| names.iter().any(|known| known.as_bytes() == name);
        &self.hooks[1..].iter().find(has_it).unwrap_or(&self.hooks[0]).0
    }

    fn format_of(&self, message: &Message) -> &Format {
        self.format(&message.variables, message.from, message.name.as_bytes())
    }
}

impl Codec for Joined {
    fn start(&self, framing: Framing) -> Variables {
        self.starts[usize::from(framing == Framing::Datagram)].clone()
    }

    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        self.format(variables, from, hook_name(input)).parse(variables, from, input, last)
    }

    fn resume(&self, notes: &mut Progress, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        self.format(variables, from, hook_name(input)).resume(notes, variables, from, input, last)
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        self.format_of(message).encode(message)
    }

    fn lay_out(&self, message: &Message) -> Result<Layout, EditError> {
        self.format_of(message).lay_out(message)
    }

    fn build(&self, message: &mut Message, path: &Path, branch: Option<&str>) -> Result<(), EditError> {
        self.format_of(message).build(message, path, branch)
    }

    fn names(&self) -> Vec<Name> {
        self.network.names()
    }

    fn generate(&self, variables: &Variables, from: Side, wish: &Wish) -> Result<Message, EditError> {
        if variables.is_for_hooks() {
            return Err(EditError("the program alone decides which hook comes next".into()));
        }
        self.network.generate(variables, from, wish)
    }

    fn vary(&self, message: &Message, path: &Path, wish: &Wish) -> Option<Bytes> {
        self.format_of(message).vary(message, path, wish)
    }
}
