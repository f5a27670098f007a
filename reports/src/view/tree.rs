//! The tree of a changed message, opened along the way to each change.

use super::changes::{Field, Mark, spell};
use super::clip;
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Message, Node};
use serde::Serialize;
use std::collections::HashMap;

/// A tree of up to this many nodes is shown whole.
const WHOLE: usize = 20;
/// Of more siblings than this, only those beside a change are shown.
const SIBLINGS: usize = 10;
const MAX_ROWS: usize = 60;

#[derive(Serialize)]
pub(crate) struct Branch {
    depth: usize,
    name: String,
    mark: Mark,
    /// Empty for a node that holds others.
    original: String,
    /// Empty unless it is marked.
    sent: String,
}

struct Walk<'a> {
    message: &'a Message,
    fields: &'a [Field],
    is_whole: bool,
    rows: Vec<Branch>,
}

pub(super) fn branches(message: &Message, fields: &[Field]) -> Vec<Branch> {
    if fields.is_empty() {
        return Vec::new();
    }
    let mut nodes = 0;
    message.tree.walk(&mut |_, _| nodes += 1);
    let mut walk = Walk { message, fields, is_whole: nodes <= WHOLE, rows: Vec::new() };
    walk.visit(&message.tree, &Path::default(), message.name.to_string());
    walk.rows
}

impl Walk<'_> {
    fn leads_on(&self, path: &Path) -> bool {
        self.fields.iter().any(|field| field.path.starts_with(path))
    }

    fn push(&mut self, depth: usize, name: String, original: String, field: Option<&Field>) {
        if self.rows.len() < MAX_ROWS || field.is_some() {
            let (mark, sent) = field.map_or((Mark::Same, String::new()), |field| (field.mark, field.sent.clone()));
            self.rows.push(Branch { depth, name: clip(&name, 60), mark, original, sent });
        }
    }

    fn visit(&mut self, node: &Node, path: &Path, name: String) {
        let (depth, children) = (path.0.len(), node.children());
        let field = self.fields.iter().find(|field| field.path == *path);
        let is_open = self.is_whole || self.fields.iter().any(|it| it.path.starts_with(path) && it.path != *path);
        let closed = || if is_open || children.is_empty() { String::new() } else { "...".into() };
        let original = field.map(|field| field.original.clone()).or_else(|| spell(self.message, path));
        self.push(depth, name, original.unwrap_or_else(closed), field);
        let mut seen = HashMap::<&str, u32>::new();
        let paths = children.iter().filter(|_| is_open).map(|child| {
            let nth = *seen.entry(child.name()).and_modify(|nth| *nth += 1).or_default();
            path.child(child.name().clone(), nth)
        });
        let (paths, mut skipped): (Vec<Path>, _) = (paths.collect(), 0);
        for (at, path) in paths.iter().enumerate() {
            let near = &paths[at.saturating_sub(1)..paths.len().min(at + 2)];
            if paths.len() > SIBLINGS && !self.is_whole && !near.iter().any(|path| self.leads_on(path)) {
                skipped += 1;
                continue;
            }
            self.gap(depth + 1, std::mem::take(&mut skipped));
            self.visit(&children[at], path, Path(path.0[depth..].to_vec()).to_string());
        }
        self.gap(depth + 1, skipped);
    }

    fn gap(&mut self, depth: usize, skipped: usize) {
        if skipped > 0 {
            self.push(depth, format!("({skipped} more)"), String::new(), None);
        }
    }
}
