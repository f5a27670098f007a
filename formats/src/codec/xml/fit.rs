//! The tags of a document to a tree. XML Schema makes the name of the next element decide each choice, so no step is
//! taken back.

use super::super::parse::{Failure, Halt, Parser};
use super::super::program::{Op, Program};
use super::super::{MAX_DEPTH, message_name};
use super::XSI;
use super::scan::{self, Attribute, Document, Flaw, Tag, shown};
use midfuzz_core::field::Field;
use midfuzz_core::format::Kind;
use midfuzz_core::markup::{Mark, Markup, Names};
use midfuzz_core::path::Segment;
use midfuzz_core::text::quote;
use midfuzz_core::tree::{Node, Value};
use midfuzz_core::{Bytes, Name};
use std::ops::Range;
use std::sync::Arc;

const MAX_NODES: usize = 1 << 22;

impl<'p> Parser<'p> {
    /// The content of an element that has a markup. Only a document is met from outside.
    pub(in super::super) fn document(&mut self, op: &'p Op) -> Result<Value, Halt> {
        if op.element.markup != Some(Markup::Document) {
            return Err(self.unfit("it is part of XML, so it must be in a <document>"));
        }
        let (start, program) = (self.byte()?, self.scope.program);
        let input = self.input.slice(start..self.end);
        if self.open {
            let mut mark = self.recall(op, self.at).unwrap_or_default();
            if scan::still_open(&input, &mut mark) {
                self.note(op, self.at, mark);
                return Err(Halt::More(self.end + 1));
            }
        }
        let document = Document::new(&input).map_err(|flaw| match flaw {
            Flaw::Short => unfit(start + input.len(), "the document is cut short".into()),
            Flaw::At(at, reason) => unfit(start + at, reason.into()),
        })?;
        let root = &document.tags[0];
        let end = scan::past_margin(&input, root.end.end);
        self.spend(end, end)?;
        let depth = self.depth;
        let mut fit = Fit { parser: self, program, document: &document, input: &input, start, depth, nodes: 0 };
        let mut margins = program.children(op).filter(|it| it.mark() == Some(Mark::Margin));
        let mut margin = |range| margins.next().map(|op| leaf(op, &input, start, range));
        let mut nodes: Vec<Node> = margin(0..root.lead).into_iter().collect();
        fit.content(op, &mut Siblings { left: &[0], mixed: None, end: root.end.end }, &mut nodes)?;
        nodes.extend(margin(root.end.end..end));
        self.at = 8 * (start + end);
        Ok(Value::Children(Arc::new(nodes)))
    }
}

fn unfit(offset: usize, reason: String) -> Halt {
    Halt::Unfit(Box::new(Failure { path: Vec::new(), offset, reason: reason.into(), fatal: false }))
}

fn leaf(op: &Op, input: &Bytes, start: usize, range: Range<usize>) -> Node {
    let bytes = input.slice(range.clone());
    Node::parsed(op.field.clone(), Value::Bytes(bytes.clone()), start + range.start, bytes)
}

fn admits(names: &Names, (namespace, local): (&[u8], &[u8])) -> bool {
    match names {
        Names::One(name) => name.local.as_bytes() == local && name.namespace.as_bytes() == namespace,
        Names::Any { namespaces, except } => namespaces.iter().any(|it| it.as_bytes() == namespace) != *except,
    }
}

/// Whether `op` is an element, or a group of them.
fn is_particle(op: &Op) -> bool {
    matches!(op.element.markup, None | Some(Markup::Element { .. } | Markup::Unordered))
}

/// How a particle meets the next element.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meets {
    Refuses,
    /// It can be empty.
    Passes,
    Takes,
}

/// The children of one element that are still to be placed.
struct Siblings<'a> {
    left: &'a [usize],
    /// The field for text between them.
    mixed: Option<&'a Op>,
    /// Where the text after the last starts.
    end: usize,
}

struct Fit<'a, 'p> {
    parser: &'a mut Parser<'p>,
    program: &'p Program,
    document: &'a Document<'a>,
    input: &'a Bytes,
    /// The offset of the document in the message.
    start: usize,
    depth: usize,
    nodes: usize,
}

impl<'a, 'p: 'a> Fit<'a, 'p> {
    fn unfit(&self, at: usize, reason: String) -> Halt {
        unfit(self.start + at, reason)
    }

    fn mark(&self, owner: &Op, mark: Mark, range: Range<usize>) -> Node {
        leaf(self.program.mark_of(owner, mark), self.input, self.start, range)
    }

    fn node(&mut self, op: &Op, children: Vec<Node>, range: Range<usize>) -> Node {
        self.nodes += children.len();
        let value = Value::Children(Arc::new(children));
        Node::parsed(op.field.clone(), value, self.start + range.start, self.input.slice(range))
    }

    fn next(&self, siblings: &Siblings) -> Option<&'a Tag> {
        siblings.left.first().map(|&index| &self.document.tags[index])
    }

    fn position(&self, siblings: &Siblings) -> usize {
        self.next(siblings).map_or(siblings.end, |tag| tag.lead)
    }

    fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Halt>) -> Result<T, Halt> {
        self.parser.spend(1, 0)?;
        if self.depth >= MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(self
                .parser
                .limit(format!("the message passes the limit of {MAX_DEPTH} levels or {MAX_NODES} fields")));
        }
        self.depth += 1;
        let outcome = step(self);
        self.depth -= 1;
        outcome
    }

    fn meets(&mut self, op: &'p Op, next: Option<&Tag>) -> Result<Meets, Halt> {
        let (document, program) = (self.document, self.program);
        let own = self.deeper(|fit| match (&op.element.markup, &op.element.kind) {
            (Some(Markup::Element { names, instance_of }), _) => {
                let typed = |tag: &Tag| {
                    instance_of.as_ref().is_none_or(|wanted| {
                        let given = document.attribute(tag, XSI, "type").unwrap_or_default();
                        let wanted = (wanted.namespace.as_bytes(), wanted.local.as_bytes());
                        document.resolve(tag, given.trim_ascii()) == Some(wanted)
                    })
                };
                let takes = next.is_some_and(|tag| admits(names, document.name(tag)) && typed(tag));
                Ok(if takes { Meets::Takes } else { Meets::Refuses })
            }
            (markup, kind) => {
                let any = matches!(kind, Kind::Choice { .. });
                let mut found = if any { Meets::Refuses } else { Meets::Passes };
                for child in program.children(op).filter(|it| is_particle(it)) {
                    match fit.meets(child, next)? {
                        Meets::Takes => return Ok(Meets::Takes),
                        Meets::Refuses if !any && markup.is_none() => return Ok(Meets::Refuses),
                        meets => found = if any { found.max(meets) } else { found.min(meets) },
                    }
                }
                Ok(found)
            }
        })?;
        let may_be_empty = match op.element.kind {
            Kind::Optional { .. } => true,
            Kind::Repeat(_) => op.occurs().0 == 0,
            _ => false,
        };
        Ok(if may_be_empty { own.max(Meets::Passes) } else { own })
    }

    /// Adds the node of `op`, and its name to the path of a failure.
    fn child(&mut self, op: &'p Op, siblings: &mut Siblings<'a>, into: &mut Vec<Node>) -> Result<(), Halt> {
        let mut node = self.deeper(|fit| fit.particle(op, siblings)).map_err(|mut halt| {
            if let Halt::Unfit(failure) = &mut halt {
                let nth = into.iter().filter(|node| *node.name() == op.field.name).count() as u32;
                failure.path.push(Segment { name: op.field.name.clone(), nth });
            }
            halt
        })?;
        let notes = &mut self.parser.notes;
        notes.destructive |= op.element.destructive && !node.children().is_empty();
        if op.element.names_message && notes.name.is_none() {
            notes.name = message_name(op, &node);
        }
        if matches!(op.element.kind, Kind::Choice { inline: true, .. }) {
            node = node.children()[0].clone();
        }
        into.push(node);
        Ok(())
    }

    fn sequence(&mut self, op: &'p Op, siblings: &mut Siblings<'a>, into: &mut Vec<Node>) -> Result<(), Halt> {
        self.program.children(op).filter(|it| is_particle(it)).try_for_each(|it| self.child(it, siblings, into))
    }

    /// As `sequence`, and no element may be left.
    fn content(&mut self, op: &'p Op, siblings: &mut Siblings<'a>, into: &mut Vec<Node>) -> Result<(), Halt> {
        self.sequence(op, siblings, into)?;
        if siblings.left.is_empty() { Ok(()) } else { Err(self.unexpected("no more elements", siblings)) }
    }

    fn unexpected(&self, wanted: &str, siblings: &Siblings) -> Halt {
        let Some(tag) = self.next(siblings) else {
            return self.unfit(siblings.end, format!("expected {wanted}, found the end of the element"));
        };
        let (namespace, local) = self.document.name(tag);
        self.unfit(tag.name.start - 1, format!("expected {wanted}, found {}", described(namespace, local)))
    }

    fn particle(&mut self, op: &'p Op, siblings: &mut Siblings<'a>) -> Result<Node, Halt> {
        let (program, from, mut nodes) = (self.program, self.position(siblings), Vec::new());
        let next = self.next(siblings);
        match (&op.element.markup, &op.element.kind) {
            (_, Kind::Optional { .. }) if self.meets(op, next)? != Meets::Takes => {}
            (Some(Markup::Element { names, .. }), _) => {
                let takes = self.meets(op, next)? == Meets::Takes;
                let Some(tag) = next.filter(|_| takes) else {
                    let wanted = match names {
                        Names::One(name) => described(name.namespace.as_bytes(), name.local.as_bytes()),
                        Names::Any { .. } => "an element of a namespace that is allowed here".into(),
                    };
                    return Err(self.unexpected(&wanted, siblings));
                };
                siblings.left = &siblings.left[1..];
                self.between(op, siblings.mixed, tag.lead..tag.name.start - 1, &mut nodes)?;
                self.element(op, tag, &mut nodes)?;
                return Ok(named(op, self.node(op, nodes, from..tag.end.end), self.document.name(tag).1));
            }
            (Some(_), _) => {
                let mut members: Vec<&Op> = program.children(op).filter(|it| is_particle(it)).collect();
                while !members.is_empty() {
                    let at = self.first(&members, self.next(siblings), Meets::Takes)?.unwrap_or(0);
                    self.child(members.remove(at), siblings, &mut nodes)?;
                }
            }
            (_, Kind::Struct(_) | Kind::Optional { .. }) => self.sequence(op, siblings, &mut nodes)?,
            (_, Kind::Choice { .. }) => {
                let branches: Vec<&Op> = program.children(op).filter(|it| is_particle(it)).collect();
                let taken = match self.first(&branches, next, Meets::Takes)? {
                    None => self.first(&branches, next, Meets::Passes)?,
                    taken => taken,
                };
                let Some(taken) = taken else {
                    let names: Vec<&str> = branches.iter().take(12).map(|it| &*it.field.name).collect();
                    let more = if branches.len() > names.len() { ", ..." } else { "" };
                    return Err(self.unexpected(&format!("one of {}{more}", names.join(", ")), siblings));
                };
                self.child(branches[taken], siblings, &mut nodes)?;
            }
            (_, Kind::Repeat(repeat)) => {
                let (item, (least, most)) = (&program.ops[program.groups[repeat.group][0]], op.occurs());
                // One item that repeats inside may have taken the elements of several.
                let least = if item.element.markup.is_some() { least } else { least.min(1) };
                while nodes.len() < most {
                    match self.meets(item, self.next(siblings))? {
                        Meets::Takes => {}
                        Meets::Refuses if nodes.len() < least => {}
                        _ => break,
                    }
                    self.child(item, siblings, &mut nodes)?;
                }
            }
            _ => return Err(self.unfit(from, "only elements and groups of them can stand in XML".into())),
        }
        Ok(self.node(op, nodes, from..self.position(siblings)))
    }

    fn first(&mut self, ops: &[&'p Op], next: Option<&Tag>, wanted: Meets) -> Result<Option<usize>, Halt> {
        for (at, op) in ops.iter().enumerate() {
            if self.meets(op, next)? == wanted {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// What stands between two tags.
    fn between(&self, owner: &Op, mixed: Option<&Op>, range: Range<usize>, into: &mut Vec<Node>) -> Result<(), Halt> {
        let blank = scan::text(&self.input[range.clone()]).iter().all(scan::is_space);
        match mixed {
            _ if range.is_empty() => {}
            _ if blank => into.push(self.mark(owner, Mark::Space, range)),
            Some(mixed) => into.push(self.text(mixed, range)?),
            None => return Err(self.unfit(range.start, "text cannot stand between these elements".into())),
        }
        Ok(())
    }

    fn text(&self, op: &Op, range: Range<usize>) -> Result<Node, Halt> {
        let (mut node, text) =
            (leaf(op, self.input, self.start, range.clone()), scan::text(&self.input[range.clone()]));
        if op.wire().is_some() {
            let digits = text.trim_ascii();
            let (negative, size) = (digits.starts_with(b"-"), digits.strip_prefix(b"-").or(digits.strip_prefix(b"+")));
            let size = size.filter(|it| !it.is_empty()).unwrap_or(digits);
            if !size.iter().all(u8::is_ascii_digit) {
                return Err(self.unfit(range.start, format!("expected an integer, found {}", quote(digits, 40))));
            }
            let size =
                size.iter().fold(0, |sum: i128, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
            node.value = Value::Int(if negative { -size } else { size });
        } else if let std::borrow::Cow::Owned(text) = text {
            node.value = Value::Bytes(text.into());
        }
        Ok(node)
    }

    fn element(&mut self, op: &'p Op, tag: &'a Tag, into: &mut Vec<Node>) -> Result<(), Halt> {
        into.push(self.mark(op, Mark::Start, tag.name.start - 1..tag.name.end));
        self.attributes(op, tag, into)?;
        let (mut close, mut end) =
            (self.mark(op, Mark::Close, tag.close.clone()), self.mark(op, Mark::End, tag.end.clone()));
        if tag.end.is_empty() {
            // What they become once there is content.
            close.value = Value::Bytes(">".into());
            end.value = Value::Bytes([b"</", &self.input[tag.name.clone()], b">"].concat().into());
        }
        into.push(close);
        let find = |wanted: fn(&Markup) -> bool| {
            self.program.children(op).find(|child| child.element.markup.as_ref().is_some_and(wanted))
        };
        let (text, mixed) = (find(|it| matches!(it, Markup::Text(_))), find(|it| *it == Markup::Mixed));
        let (tail, mut siblings) = (tag.tail..tag.end.start, Siblings { left: &tag.children, mixed, end: tag.tail });
        let nil = self.document.attribute(tag, XSI, "nil").is_some_and(|it| matches!(it.trim_ascii(), b"true" | b"1"));
        match text {
            _ if nil && tag.children.is_empty() => self.between(op, text.or(mixed), tail, into)?,
            Some(text) if tag.children.is_empty() => into.push(self.text(text, tail)?),
            Some(_) => return Err(self.unexpected("text", &siblings)),
            None => {
                self.content(op, &mut siblings, into)?;
                self.between(op, mixed, tail, into)?;
            }
        }
        into.push(end);
        Ok(())
    }

    /// Those that the tag has, in its order, and then the optional ones that it lacks.
    fn attributes(&mut self, op: &'p Op, tag: &Tag, into: &mut Vec<Node>) -> Result<(), Halt> {
        let names =
            |op: &'p Op| if let Some(Markup::Attribute(names)) = &op.element.markup { Some((op, names)) } else { None };
        let mut unmet: Vec<(&Op, &Names)> = self.program.children(op).filter_map(names).collect();
        let wildcards: Vec<_> = unmet.extract_if(.., |(op, _)| op.is_wildcard()).collect();
        self.parser.spend(unmet.len() * tag.attributes.len(), 0)?;
        let retyped = self.document.attribute(tag, XSI, "type").is_some();
        for attribute in &tag.attributes {
            let (name, written) = (self.document.attribute_name(tag, attribute), &self.input[attribute.name.clone()]);
            let declares = scan::declared(written).is_some();
            let known = unmet.iter().position(|(_, names)| !declares && admits(names, name)).map(|at| unmet.remove(at));
            let plain = !declares && name.0 != XSI.as_bytes();
            into.push(match known.or(wildcards.iter().copied().find(|(_, names)| plain && admits(names, name))) {
                Some((op, _)) => named(op, self.attribute(op, attribute)?, name.1),
                // A type that the schema does not derive from this one may have more.
                None if !plain || retyped => self.mark(op, Mark::Declaration, attribute.lead..attribute.value.end + 1),
                None => {
                    let reason = format!("the attribute `{}` is not allowed here, or is given twice", shown(written));
                    return Err(self.unfit(attribute.name.start, reason));
                }
            });
        }
        for (op, _) in unmet {
            if !matches!(op.element.kind, Kind::Optional { .. }) {
                return Err(self.unfit(tag.close.start, format!("the attribute `{}` is missing", op.field.name)));
            }
            into.push(self.node(op, Vec::new(), tag.close.start..tag.close.start));
        }
        Ok(())
    }

    fn attribute(&mut self, op: &Op, Attribute { lead, value, .. }: &Attribute) -> Result<Node, Halt> {
        let mut nodes = vec![self.mark(op, Mark::Name, *lead..value.start)];
        for text in self.program.children(op).filter(|it| it.mark().is_none()) {
            nodes.push(self.text(text, value.clone())?);
        }
        nodes.push(self.mark(op, Mark::Quote, value.end..value.end + 1));
        Ok(self.node(op, nodes, *lead..value.end + 1))
    }
}

fn described(namespace: &[u8], local: &[u8]) -> String {
    let namespace = if namespace.is_empty() { "no namespace".into() } else { shown(namespace) };
    format!("<{}> of {namespace}", shown(local))
}

/// The node of a wildcard takes the name that the document gives it.
fn named(op: &Op, mut node: Node, local: &[u8]) -> Node {
    if op.is_wildcard() && !local.is_empty() {
        let name: Name = shown(local).replace(|c: char| !c.is_alphanumeric(), "_").into();
        node.field = Arc::new(Field { name, ..Field::clone(&node.field) });
    }
    node
}
