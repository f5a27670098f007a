//! Giving tags to the elements and attributes that were built. Their marks are made empty, since a name's prefix
//! depends on the declarations around it, which only a walk from the root knows.

use super::super::program::{Op, Program};
use super::{XML, XSI, escape, scan};
use midfuzz_core::Bytes;
use midfuzz_core::markup::{Mark, Markup, Names, QName};
use midfuzz_core::tree::{Hold, Node, Value};
use std::collections::HashSet;

/// For an element that a wildcard stands for, where no namespace is asked for.
const INVENTED: &str = "urn:example:any";

pub(in super::super) fn finish(program: &Program, tree: &mut Node) {
    if program.has_markup {
        let scope = vec![("xml".into(), XML.into()), (String::new(), String::new())];
        let mut finisher = Finisher { program, scope, ids: HashSet::new(), first_id: None };
        finisher.gather(tree, false);
        finisher.gather(tree, true);
        finisher.node(tree);
    }
}

struct Finisher<'p> {
    program: &'p Program,
    /// Prefixes and their namespaces, the innermost last.
    scope: Vec<(String, String)>,
    ids: HashSet<Bytes>,
    first_id: Option<Bytes>,
}

fn is_built(node: &Node) -> bool {
    node.source.is_none() && node.hold == Hold::Free
}

fn escaped(text: &str) -> String {
    let mut out = Vec::new();
    escape(text.as_bytes(), &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

fn one_name(names: &Names) -> QName {
    let (namespaces, except) = match names {
        Names::One(name) => return name.clone(),
        Names::Any { namespaces, except } => (namespaces, *except),
    };
    let namespace = namespaces.first().filter(|_| !except).cloned().unwrap_or(INVENTED.into());
    QName { namespace, local: "undeclared".into(), prefix: "any".into() }
}

impl<'p> Finisher<'p> {
    fn markup(&self, node: &Node) -> Option<&'p Markup> {
        self.program.of(node)?.element.markup.as_ref()
    }

    /// Whether the node is text of the built-in type `base`, with nothing that a new value could break.
    fn is_plain(&self, node: &Node, base: &str) -> bool {
        matches!(self.markup(node), Some(Markup::Text(text))
            if *text.base == *base && text.patterns.is_empty() && text.values.is_empty() && text.length.is_none())
    }

    /// Notes the IDs that were parsed, or those that were `built`, which are made to differ from all others.
    fn gather(&mut self, node: &mut Node, built: bool) {
        if !built {
            return node.walk(&mut |_, node| match &node.value {
                Value::Bytes(id) if !is_built(node) && self.is_plain(node, "ID") => {
                    self.first_id.get_or_insert_with(|| id.clone());
                    self.ids.insert(id.clone());
                }
                _ => {}
            });
        } else if !is_built(node) {
            return;
        }
        if let (true, Value::Bytes(id)) = (self.is_plain(node, "ID"), &mut node.value) {
            while !self.ids.insert(id.clone()) {
                *id = [&id[..], self.ids.len().to_string().as_bytes()].concat().into();
            }
            self.first_id.get_or_insert_with(|| id.clone());
        }
        node.children_mut().into_iter().flatten().for_each(|child| self.gather(child, true));
    }

    fn node(&mut self, node: &mut Node) {
        let Some(op) = self.program.of(node).filter(|_| is_built(node)) else { return };
        if let Some(id) = self.first_id.clone().filter(|_| self.is_plain(node, "IDREF")) {
            node.value = Value::Bytes(id);
        }
        let (Some(children), outer) = (node.children_mut(), self.scope.len()) else { return };
        if let (Some(Markup::Element { names, instance_of }), false) = (&op.element.markup, children.is_empty()) {
            self.element(op, names, instance_of.as_ref(), children);
        }
        children.iter_mut().for_each(|child| self.node(child));
        self.scope.truncate(outer);
    }

    fn is_unwritten(&self, node: &Node, mark: Mark) -> bool {
        is_built(node) && node.value == Value::Bytes(Bytes::new()) && self.markup(node) == Some(&Markup::Mark(mark))
    }

    fn write(&self, nodes: &mut [Node], mark: Mark, text: String) {
        if let Some(node) = nodes.iter_mut().find(|node| self.is_unwritten(node, mark)) {
            node.value = Value::Bytes(text.into());
        }
    }

    fn element(&mut self, op: &Op, names: &Names, instance_of: Option<&QName>, children: &mut Vec<Node>) {
        for child in children.iter() {
            if let (Some(Markup::Mark(Mark::Declaration)), Value::Bytes(bytes)) = (self.markup(child), &child.value)
                && let Some((name, quoted)) = str::from_utf8(bytes).ok().and_then(|it| it.split_once('='))
                && let Some(prefix) = scan::declared(name.trim().as_bytes())
            {
                let namespace = scan::text(quoted.trim().trim_matches(['"', '\'']).as_bytes());
                self.scope.push((String::from_utf8_lossy(prefix).into(), String::from_utf8_lossy(&namespace).into()));
            }
        }
        let (known, mut more, mut nil) = (self.scope.len(), Vec::new(), false);
        let start = children.iter().position(|it| self.markup(it) == Some(&Markup::Mark(Mark::Start)));
        if start.is_some_and(|at| self.is_unwritten(&children[at], Mark::Start)) {
            // The type comes first, since one in no namespace takes the default namespace away.
            if let Some(instance_of) = instance_of {
                let xsi = QName { namespace: XSI.into(), local: "type".into(), prefix: "xsi".into() };
                let value = self.spell(instance_of, instance_of.namespace.is_empty());
                more.push(format!(" {}=\"{value}\"", self.spell(&xsi, false)));
            }
            let name = self.spell(&one_name(names), true);
            self.write(children, Mark::Start, format!("<{name}"));
            self.write(children, Mark::Close, ">".into());
            self.write(children, Mark::End, format!("</{name}>"));
        }
        for child in children.iter_mut() {
            if let Some(Markup::Attribute(names)) = self.markup(child)
                && child.children().first().is_some_and(|it| self.is_unwritten(it, Mark::Name))
                && let Some(parts) = child.children_mut()
            {
                let name = one_name(names);
                nil |= (&*name.namespace, &*name.local) == (XSI, "nil");
                let name = self.spell(&name, false);
                self.write(parts, Mark::Name, format!(" {name}=\""));
                self.write(parts, Mark::Quote, "\"".into());
            }
        }
        if nil && let Some(close) = children.iter().position(|it| self.markup(it) == Some(&Markup::Mark(Mark::Close))) {
            let content = close + 1..(children.len() - 1).max(close + 1);
            children.drain(content);
        }
        let declarations = self.scope[known..].iter().map(|(prefix, namespace)| {
            format!(" xmlns{}{prefix}=\"{}\"", if prefix.is_empty() { "" } else { ":" }, escaped(namespace))
        });
        let field = &self.program.mark_of(op, Mark::Declaration).field;
        let at = start.map_or(0, |at| (at + 1).min(children.len()));
        children.splice(at..at, declarations.chain(more).map(|it| Node::built(field.clone(), Value::Bytes(it.into()))));
    }

    /// A name as it is written here, declaring a prefix if none serves. `bare` says that the default namespace counts.
    fn spell(&mut self, name: &QName, bare: bool) -> String {
        let meaning = |prefix: &str| self.scope.iter().rfind(|(known, _)| known == prefix).map(|(_, it)| it.as_str());
        let serves = |prefix: &&String| (bare || !prefix.is_empty()) && meaning(prefix) == Some(&*name.namespace);
        let prefix = match self.scope.iter().rev().map(|(prefix, _)| prefix).find(serves) {
            _ if name.namespace.is_empty() && !bare => String::new(),
            Some(prefix) => prefix.clone(),
            None => {
                let mut prefix = if name.namespace.is_empty() { String::new() } else { name.prefix.to_string() };
                while !prefix.is_empty() && meaning(&prefix).is_some() {
                    prefix.push('_');
                }
                self.scope.push((prefix.clone(), name.namespace.to_string()));
                prefix
            }
        };
        if prefix.is_empty() { name.local.to_string() } else { format!("{prefix}:{}", name.local) }
    }
}
