//! Making the least valid content for a node, and setting the fields that select it. With dice, `draw` decides
//! whatever the format leaves open.

use super::draw::Draw;
use super::program::{Op, Program};
use super::scope::Scope;
use super::term::{self, Facts, Stop, Term};
use super::{MAX_DEPTH, message_name, number};
use midfuzz_core::Name;
use midfuzz_core::codec::{EditError, MAX_MESSAGE, Variables};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::format::{ElementId, Expr, Kind, Stance, When};
use midfuzz_core::path::{Path, Segment};
use midfuzz_core::text::suggest;
use midfuzz_core::tree::{Hold, Message, Node, Value};
use std::sync::Arc;

const MAX_BUILT: usize = 1 << 17;
/// Below this depth a choice takes its shallowest branch, whatever its selector says.
const FREE_DEPTH: usize = 8;
/// The most combinations of values that are tried for the fields in one condition.
const MAX_GUESSES: usize = 1 << 17;

/// Values to try in place of those that some fields have.
type Guesses = [(ElementId, Value)];
pub(super) type Built<T> = Result<T, String>;

pub(super) fn build(
    program: &Program,
    message: &mut Message,
    path: &Path,
    branch: Option<&str>,
) -> Result<(), EditError> {
    let mut builder = Builder::new(Scope::new(program, message.variables.clone(), message.from), None);
    builder.branch = branch;
    let label = |why| EditError(format!("{} cannot be built: {why}", path.label(&message.name)));
    let tree = builder.descend(&message.tree, &path.0).map_err(label)?;
    if let Some(branch) = builder.branch {
        return Err(label(format!("it has no branch `{branch}`; {}", suggest(branch, builder.offered))));
    }
    let tree = builder.settle(tree, &message.variables).map_err(label)?;
    let (mut name, mut destructive) = (None, false);
    survey(program, &tree, &mut name, &mut destructive);
    (message.name, message.destructive) = (name.unwrap_or_else(|| tree.name().clone()), destructive);
    message.tree = tree;
    Ok(())
}

fn survey(program: &Program, node: &Node, name: &mut Option<Name>, destructive: &mut bool) {
    node.children().iter().for_each(|child| survey(program, child, name, destructive));
    if let Some(op) = program.of(node) {
        *destructive |= op.element.destructive;
        if op.element.names_message && name.is_none() {
            *name = message_name(op, node);
        }
    }
}

pub(super) struct Builder<'p> {
    pub(super) scope: Scope<'p>,
    pub(super) draw: Option<Draw<'p>>,
    /// The branch that was asked for, until a choice takes it, and the others that were met.
    branch: Option<&'p str>,
    offered: Vec<&'p str>,
    /// The fields that were set to select something.
    changed: Vec<ElementId>,
    /// How many nodes have been made or dropped.
    pub(super) made: usize,
    pub(super) depth: usize,
    /// Where the children of the node in hand start in the scope.
    first: usize,
}

/// The scope, as if some elements had other values.
pub(super) struct Sight<'a, 'p>(pub(super) &'a Scope<'p>, pub(super) &'a Op, pub(super) &'a Guesses);

impl Facts for Sight<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        let Sight(scope, op, guesses) = self;
        let guess = |index: usize| guesses.iter().find(|(id, _)| op.references[index].targets.contains(id));
        match term {
            Expr::Field(index) if let Some((_, value)) = guess(*index) => Ok(value.clone()),
            _ => scope.fact(op, term),
        }
    }
}

impl<'p> Builder<'p> {
    pub(super) fn new(scope: Scope<'p>, draw: Option<Draw<'p>>) -> Builder<'p> {
        Builder { scope, draw, branch: None, offered: Vec::new(), changed: Vec::new(), made: 0, depth: 0, first: 0 }
    }

    /// The tree, once all in it agrees with the fields that were set.
    pub(super) fn settle(&mut self, mut tree: Node, variables: &Variables) -> Built<Node> {
        let mut agreed = 0;
        while agreed < self.changed.len() {
            agreed = self.changed.len();
            self.scope.variables = variables.clone();
            tree = self.agree(&tree)?;
        }
        super::xml::finish(self.scope.program, &mut tree);
        Ok(tree)
    }

    fn op(&self, node: &Node) -> Built<&'p Op> {
        self.scope.program.of(node).ok_or_else(|| format!("`{}` is not of this format", node.name()))
    }

    pub(super) fn value(&self, op: &Op, term: &Option<Term>) -> Option<Value> {
        Sight(&self.scope, op, &[]).value(term.as_ref()?).ok()
    }

    pub(super) fn truth(&self, op: &Op, test: &Option<Term>) -> Option<bool> {
        self.value(op, test).map(|value| value != Value::Int(0))
    }

    pub(super) fn amount(&self, op: &Op, term: &Option<Term>) -> Option<usize> {
        let Value::Int(amount) = self.value(op, term)? else { return None };
        Some(amount.clamp(0, MAX_MESSAGE as i128) as usize)
    }

    /// A node whose children are those that `fill` pushes.
    fn container(&mut self, op: &Op, fill: impl FnOnce(&mut Self) -> Built<()>) -> Built<Node> {
        let mark = self.scope.mark();
        let outer = std::mem::replace(&mut self.first, mark.nodes);
        fill(self)?;
        self.first = outer;
        Ok(Node::built(op.field.clone(), Value::Children(Arc::new(self.scope.close(mark)))))
    }

    pub(super) fn descend(&mut self, node: &Node, path: &[Segment]) -> Built<Node> {
        let (op, old) = (self.op(node)?, node.children());
        let Some((next, below)) = path.split_first() else { return self.renew(op, old) };
        let at = node.position(next).ok_or("it is not in the message")?;
        let built = self.container(op, |builder| {
            old[..at].iter().for_each(|child| builder.scope.push(child.clone()));
            let child = builder.descend(&old[at], below)?;
            builder.scope.nodes.extend([child].into_iter().chain(old[at + 1..].iter().cloned()));
            Ok(())
        })?;
        Ok(Node { hold: node.hold.clone(), field: node.field.clone(), ..built })
    }

    fn renew(&mut self, op: &'p Op, old: &[Node]) -> Built<Node> {
        match &op.element.kind {
            _ if self.draw.is_some() => self.fresh(op),
            Kind::Optional { .. } if !self.require(op, &op.term, true) => Err("its test cannot be made to hold".into()),
            Kind::Optional { .. } => self.container(op, |builder| builder.fields(op)),
            Kind::Repeat(_)
                if op.term.is_some() && op.count_field.is_none() && !op.inverts && !self.count_is_derived(op) =>
            {
                Err("its count is fixed".into())
            }
            Kind::Repeat(_) if op.element.grammar && old.len() >= op.occurs().1 => {
                Err("it has all the items that it may".into())
            }
            Kind::Repeat(_) => self.container(op, |builder| {
                // An item that marks the end stays at the end.
                let (before, after) = old.split_at(old.len().saturating_sub(op.last.is_some().into()));
                builder.scope.nodes.extend_from_slice(before);
                builder.item(op, after.is_empty())?;
                builder.scope.nodes.extend_from_slice(after);
                Ok(())
            }),
            _ => self.fresh(op),
        }
    }

    fn count_is_derived(&self, op: &Op) -> bool {
        let mut named = op.references.iter().flat_map(|reference| &reference.targets);
        named.any(|&id| self.scope.program.ops[id].field.role == Role::Count)
    }

    fn item(&mut self, repeat: &'p Op, last: bool) -> Built<()> {
        let earlier = self.first..self.scope.nodes.len();
        let outer = std::mem::replace(&mut self.scope.items, earlier);
        for item in self.scope.program.children(repeat) {
            let node = self.fresh(item)?;
            self.scope.push(node);
        }
        let decided = self.require(repeat, &repeat.last, last);
        self.scope.items = outer;
        if decided { Ok(()) } else { Err("no value decides its `last`".into()) }
    }

    fn fields(&mut self, parent: &'p Op) -> Built<()> {
        self.scope.program.children(parent).try_for_each(|op| self.field(op))
    }

    /// A rest is never added. A field at an offset goes at the end of the message, so the offset must be derived.
    fn may_add(&mut self, op: &Op) -> bool {
        match op.element.stance {
            Stance::Place { .. } => {
                op.inverts && self.has_room() && self.draw.as_mut().is_some_and(|it| !it.dice.one_in(4))
            }
            Stance::Placed => self.scope.nodes.last().is_some_and(|place| place.field.element + 1 == op.field.element),
            Stance::Rest | Stance::Anchor => false,
            Stance::InLine | Stance::Value { .. } => true,
        }
    }

    fn field(&mut self, op: &'p Op) -> Built<()> {
        match &op.element.kind {
            _ if !self.may_add(op) => self.scope.bindings.bind(op, None),
            _ if op.condition.is_some() && !self.is_there(op, &op.condition) => self.scope.bindings.bind(op, None),
            Kind::Set { variable, .. } => {
                self.value(op, &op.term).into_iter().for_each(|it| self.scope.variables.set(variable, it))
            }
            Kind::Check(_) if self.require(op, &op.term, true) => {}
            Kind::Check(_) => return Err(format!("`{}` cannot be made to hold", op.field.name)),
            _ => {
                let node = self.fresh(op)?;
                self.scope.push(node);
            }
        }
        Ok(())
    }

    pub(super) fn fresh(&mut self, op: &'p Op) -> Built<Node> {
        (self.made, self.depth) = (self.made + 1, self.depth + 1);
        if self.made > MAX_BUILT || self.depth > MAX_DEPTH {
            return Err(format!("the least content has more than {MAX_BUILT} fields or {MAX_DEPTH} levels"));
        }
        self.enter(op);
        let node = match &op.element.kind {
            Kind::Struct(_) | Kind::Transform { .. } => self.container(op, |builder| builder.fields(op))?,
            Kind::Optional { .. } => {
                let filled = self.is_there(op, &op.term);
                self.container(op, |builder| if filled { builder.fields(op) } else { Ok(()) })?
            }
            Kind::Repeat(_) => {
                let least = self.amount(op, &op.term).unwrap_or(op.last.is_some().into());
                let count = self.draw_count(op, least).unwrap_or(least).clamp(op.occurs().0, op.occurs().1);
                self.container(op, |builder| (0..count).try_for_each(|nth| builder.item(op, nth + 1 == count)))?
            }
            Kind::Choice { inline, .. } => {
                let branch = self.choose(op)?;
                let branch = self.fresh(branch)?;
                if *inline { branch } else { Node::built(op.field.clone(), Value::Children(Arc::new(vec![branch]))) }
            }
            _ => {
                let value = self.draw_value(op).unwrap_or_else(|| self.least(op));
                super::grammar::spelled(op, &value).unwrap_or_else(|| Node::built(op.field.clone(), value))
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    pub(super) fn least(&self, op: &Op) -> Value {
        let size = self.amount(op, &op.size).unwrap_or(0);
        let stated = op.element.constant.clone().or_else(|| self.value(op, &op.default));
        match (&op.element.kind, stated) {
            (Kind::Float { .. }, Some(Value::Int(value))) => Value::Float(value as f64),
            (_, Some(value)) => value,
            (Kind::Int { range: Some((low, high)), .. }, _) => Value::Int(0.clamp(*low, *high)),
            (Kind::Int { named, .. }, _) => Value::Int(named.first().map_or(0, |(_, value)| *value)),
            (Kind::Float { .. }, _) => Value::Float(0.0),
            (Kind::Bytes { named, .. }, _) if !named.is_empty() => Value::Bytes(named[0].clone()),
            _ if let Some(pattern) = &op.pattern => Value::Bytes(pattern.shortest.clone().into()),
            _ if let Some(letters) = op.least_letters().filter(|_| size == 0) => Value::Bytes(letters),
            (Kind::Padding { fill, .. }, _) => Value::Bytes(vec![*fill; size].into()),
            (kind, _) => {
                Value::Bytes(vec![if matches!(kind, Kind::Bytes { text: true, .. }) { b'a' } else { 0 }; size].into())
            }
        }
    }

    /// The branch that a parser would take by value, given some guesses. A condition that depends on the content is
    /// taken to hold for the `hoped` branch alone.
    fn selected(&self, op: &'p Op, hoped: Option<u32>, guesses: &Guesses) -> Option<&'p Op> {
        let value = Sight(&self.scope, op, guesses).value(op.term.as_ref()?).ok()?;
        let open = |it: &Op| {
            it.condition.as_ref().is_none_or(|test| {
                Sight(&self.scope, it, guesses).holds(test).unwrap_or(hoped == Some(it.field.element))
            })
        };
        self.scope.program.children(op).find(|branch| op.takes(branch.rank, &value) && open(branch))
    }

    fn choose(&mut self, op: &'p Op) -> Built<&'p Op> {
        let mut branches: Vec<&Op> = self.scope.program.children(op).collect();
        self.offered.extend(branches.iter().map(|branch| &*branch.field.name));
        if let Some(asked) = self.branch.take_if(|asked| branches.iter().any(|branch| &*branch.field.name == *asked)) {
            branches.retain(|branch| &*branch.field.name == asked);
        } else if let Some(drawn) = self.draw_branches(op) {
            branches = drawn;
        } else if let Some(branch) =
            self.selected(op, None, &[]).filter(|it| self.depth < FREE_DEPTH && !it.element.destructive)
        {
            return Ok(branch);
        } else {
            branches.sort_by_key(|branch| {
                (branch.element.destructive, self.scope.program.is_unknown(branch), branch.height)
            });
        }
        let name = &branches[0].field.name;
        let mut select = |branch: &&'p Op| {
            let taken = |builder: &Self, guesses: &[_]| {
                builder.selected(op, Some(branch.field.element), guesses).is_some_and(|it| std::ptr::eq(it, *branch))
            };
            self.require(branch, &branch.condition, true)
                && op
                    .term
                    .as_ref()
                    .is_none_or(|on| term::looks_ahead(on) || self.satisfy(op, on, &op.cases[branch.rank], &taken))
        };
        branches
            .iter()
            .copied()
            .find(|branch| select(branch))
            .ok_or_else(|| format!("no field can select `{name}` here"))
    }

    /// Makes a test come out as `wanted`, if there is one.
    fn require(&mut self, op: &Op, test: &Option<Term>, wanted: bool) -> bool {
        let Some(test) = test else { return true };
        self.satisfy(op, test, &[], &|builder, guesses| match Sight(&builder.scope, op, guesses).holds(test) {
            Ok(found) => found == wanted,
            // What looks ahead is decided by the content itself.
            Err(stop) => matches!(stop, Stop::More(_)),
        })
    }

    /// Sets the fields in `term` so that `good` holds, by trying the values that the term and `hints` suggest.
    fn satisfy(&mut self, op: &Op, term: &Term, hints: &[When], good: &dyn Fn(&Self, &Guesses) -> bool) -> bool {
        if good(self, &[]) {
            return true;
        }
        let (mut literals, mut fields) = (hints.to_vec(), Vec::new());
        term::visit(term, &mut |part| match part {
            Expr::Int(value) => literals.push(When::Range(*value, *value)),
            Expr::Bytes(bytes) => literals.push(When::Bytes(bytes.clone())),
            Expr::Field(index) if !fields.contains(index) => fields.push(*index),
            _ => {}
        });
        let options: Vec<(usize, ElementId, Vec<Value>)> = fields
            .into_iter()
            .filter_map(|index| Some((index, self.scope.find(&op.references[index])?)))
            .filter(|(_, node)| {
                node.field.role != Role::Constant && self.op(node).is_ok_and(|it| !it.element.stance.is_virtual())
            })
            .map(|(index, node)| (index, node.field.element as usize, self.candidates(node, &literals)))
            .collect();
        let combinations = options.iter().fold(1, |product: usize, (.., values)| product.saturating_mul(values.len()));
        let guess = |mut nth: usize| -> Vec<_> {
            let pick = |(_, id, values): &(usize, ElementId, Vec<Value>)| {
                let value = values[nth % values.len()].clone();
                nth /= values.len();
                (*id, value)
            };
            options.iter().map(pick).collect()
        };
        let Some(guesses) = (0..combinations.min(MAX_GUESSES)).map(guess).find(|guesses| good(self, guesses)) else {
            return false;
        };
        for ((index, _, values), (id, value)) in options.iter().zip(guesses) {
            if value != values[0]
                && let Some(node) = self.scope.find_mut(&op.references[*index])
            {
                *node = Node::built(node.field.clone(), value);
                self.made += 1;
                self.changed.extend((!self.changed.contains(&id)).then_some(id));
            }
        }
        true
    }

    /// Values worth trying in a field, its own first.
    fn candidates(&self, node: &Node, literals: &[When]) -> Vec<Value> {
        let mut values = vec![node.value.clone()];
        if let (Value::Int(now), Shape::Int(shape), Some(wire)) =
            (&node.value, &node.field.shape, self.op(node).ok().and_then(Op::wire))
        {
            let near = literals.iter().flat_map(|literal| match *literal {
                When::Range(low, high) => vec![now | low, now & !low, high.saturating_add(1), low.saturating_sub(1)],
                When::Bytes(_) => Vec::new(),
            });
            let exact = literals.iter().filter_map(|it| if let When::Range(low, _) = it { Some(*low) } else { None });
            let small = if shape.range.is_some_and(|(low, _)| low == 0) { 0..256 } else { 1..256 };
            let mut ints: Vec<_> =
                exact.chain(near).chain(small).chain([0]).chain((8..64).map(|bit| 1 << bit)).collect();
            ints.retain(|&value| number::wrap(wire, value) == value);
            ints.sort_by_key(|value| shape.range.is_some_and(|(low, high)| !(low..=high).contains(value)));
            values.extend(ints.into_iter().map(Value::Int));
        } else if let Value::Bytes(now) = &node.value {
            values.extend(
                literals
                    .iter()
                    .filter_map(|it| if let When::Bytes(it) = it { Some(Value::Bytes(it.clone())) } else { None }),
            );
            values.extend([b'a', b'z'].map(|letter| Value::Bytes(vec![letter; now.len().max(1)].into())));
        }
        values
    }

    fn depends_on_change(&self, op: &Op) -> bool {
        op.references.iter().flat_map(|reference| &reference.targets).any(|id| self.changed.contains(id))
    }

    /// The node, with whatever else the changed fields select made to agree with them.
    fn agree(&mut self, node: &Node) -> Built<Node> {
        let (op, old) = (self.op(node)?, node.children());
        let disagrees = || match (&op.element.kind, &node.value) {
            (Kind::Choice { .. }, _) => {
                let now = old.first().map(|branch| branch.field.element);
                self.selected(op, now, &[]).is_some_and(|branch| Some(branch.field.element) != now)
            }
            (Kind::Optional { .. }, _) => self.truth(op, &op.term) == Some(old.is_empty()),
            (_, Value::Bytes(bytes)) if op.default.is_none() => {
                self.amount(op, &op.size).is_some_and(|size| size != bytes.len())
            }
            _ => {
                op.default.is_some()
                    && !self.changed.contains(&(op.field.element as usize))
                    && self.least(op) != node.value
            }
        };
        if node.hold == Hold::Free && self.depends_on_change(op) && disagrees() {
            return self.fresh(op);
        } else if old.is_empty() && !matches!(op.element.kind, Kind::Struct(_)) {
            return Ok(node.clone());
        }
        let (before, in_order) = (self.made, !matches!(op.element.kind, Kind::Choice { .. } | Kind::Repeat(_)));
        let mut absent: Vec<&Op> =
            self.scope.program.children(op).filter(|it| in_order && it.condition.is_some()).collect();
        absent
            .retain(|it| self.depends_on_change(it) && old.iter().all(|child| child.field.element != it.field.element));
        let agreed = self.container(op, |builder| {
            let mut absent = absent.into_iter().peekable();
            for child in old {
                let of = builder.op(child)?;
                while let Some(missing) = absent.next_if(|missing| missing.rank < of.rank) {
                    builder.field(missing)?;
                }
                if in_order && builder.depends_on_change(of) && builder.truth(of, &of.condition) == Some(false) {
                    builder.made += 1;
                } else {
                    let child = builder.agree(child)?;
                    builder.scope.push(child);
                }
            }
            absent.try_for_each(|missing| builder.field(missing))
        })?;
        Ok(if self.made == before {
            node.clone()
        } else {
            Node { hold: node.hold.clone(), field: node.field.clone(), ..agreed }
        })
    }
}
