//! A model made ready to run: names resolved, patterns compiled, and each field's role and shape worked out.

use super::checksum::Summer;
use super::draw::Hint;
use super::grammar::Symbols;
use super::pattern::Pattern;
use super::resolve::{Names, Reference, Resolver, Sight, check_word};
use super::term::{self, Facts, Given, Term};
use super::{Fault, number, transform};
use midfuzz_core::field::{Branch, BytesShape, Field, IntForm, IntShape, Role, Shape};
use midfuzz_core::format::{Derive, Element, ElementId, Expr, Extent, Kind, Model, Stance, Varint, When, Wire};
use midfuzz_core::tree::{Node, Value};
use midfuzz_core::{Bytes, Name};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub(crate) struct Program {
    pub(crate) ops: Vec<Op>,
    pub(crate) groups: Vec<Vec<ElementId>>,
    pub(crate) root: ElementId,
    pub(crate) variables: Vec<(Name, Value)>,
    /// All that is in grammars.
    pub(super) rules: Symbols,
    /// How many elements have a symbol.
    pub(crate) symbols: usize,
    /// Some derived field reads the value of another, so one round of repairs may not be enough.
    pub(crate) chained: bool,
    /// Some formula names a variable, so writing has to follow each `<set>`.
    pub(crate) replays: bool,
    /// Some part of it is XML.
    pub(crate) has_markup: bool,
    /// For each element. Only generation needs them.
    pub(super) hints: OnceLock<Vec<Hint>>,
    /// Each name that a message can have, with the element that gives it.
    pub(super) namers: OnceLock<Vec<(Name, ElementId)>>,
}

/// An element, and what was worked out about it.
pub(crate) struct Op {
    pub(crate) element: Element,
    pub(crate) field: Arc<Field>,
    /// Its position in its group.
    pub(crate) rank: usize,
    /// Its number among the elements that some expression names.
    pub(crate) symbol: Option<usize>,
    pub(crate) references: Vec<Reference>,
    pub(crate) condition: Option<Term>,
    pub(crate) size: Option<Term>,
    /// A repeat's count, an optional's test, a choice's selector, a formula, or what is set or checked.
    pub(crate) term: Option<Term>,
    pub(crate) last: Option<Term>,
    pub(crate) default: Option<Term>,
    /// For a place, the start and the end of its window.
    pub(crate) window: Vec<Term>,
    /// Its size, count or offset is stated in a way that only `invert` can undo.
    pub(crate) inverts: bool,
    /// The references to the fields that give its size, and its count.
    pub(crate) length_field: Option<usize>,
    pub(crate) count_field: Option<usize>,
    /// A checksum's runs, or a pointer's base, as references.
    pub(crate) covers: Vec<(usize, usize)>,
    /// For a choice by value, the values of each branch.
    pub(crate) cases: Vec<Vec<When>>,
    pub(crate) pattern: Option<Arc<Pattern>>,
    /// The patterns that its expressions look for.
    pub(crate) sights: Vec<Arc<Pattern>>,
    /// The bytes that it can start with, where that is known.
    pub(crate) starts: Option<Box<[bool; 256]>>,
    /// No expression names it or looks into it, so its items decide nothing after it.
    pub(crate) skippable: bool,
    pub(crate) summer: Option<Summer>,
    /// It never takes fewer bits.
    pub(crate) least_bits: usize,
    /// The depth of the shallowest tree that it can be.
    pub(crate) height: usize,
}

impl Op {
    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        [&self.condition, &self.size, &self.term, &self.last, &self.default].into_iter().flatten().chain(&self.window)
    }

    pub(crate) fn delimiter(&self) -> Option<&Bytes> {
        if let Extent::Until(delimiter) = &self.element.extent { Some(delimiter) } else { None }
    }

    /// The fewest and the most items of a repeat.
    pub(super) fn occurs(&self) -> (usize, usize) {
        self.field.facets.as_ref().and_then(|facets| facets.occurs).unwrap_or((0, usize::MAX))
    }

    pub(crate) fn takes_anything(&self) -> bool {
        let Element { kind, extent, strict, condition, .. } = &self.element;
        matches!((kind, extent, strict, condition), (Kind::Bytes { .. }, Extent::Natural, false, None))
    }

    pub(crate) fn wire(&self) -> Option<Wire> {
        if let Kind::Int { wire, .. } = self.element.kind { Some(wire) } else { None }
    }

    /// Whether the selector's `value` takes the branch at `index`, given that no earlier one was taken.
    pub(crate) fn takes(&self, index: usize, value: &Value) -> bool {
        let fits = |when: &When| match (when, value) {
            (When::Range(low, high), Value::Int(value)) => (low..=high).contains(&value),
            (When::Bytes(wanted), Value::Bytes(bytes)) => wanted == bytes,
            _ => false,
        };
        self.cases[index].is_empty() || self.cases[index].iter().any(fits)
    }
}

impl Program {
    pub(crate) fn new(model: &Model) -> Result<Program, Fault> {
        let resolver = Resolver::new(model);
        let mut patterns = HashMap::new();
        let mut ops = (0..model.elements.len())
            .map(|id| op(model, &resolver, &mut patterns, id))
            .collect::<Result<Vec<_>, _>>()?;
        let mut symbols = 0;
        for id in ops.iter().flat_map(|op| &op.references).flat_map(|name| name.heads.clone()).collect::<Vec<_>>() {
            ops[id].symbol.get_or_insert_with(|| {
                symbols += 1;
                symbols - 1
            });
        }
        let roles = roles(&ops);
        let chained = ops.iter().any(|op| {
            let reads = |term: &Option<Term>, but| {
                fields(op, term, but).into_iter().any(|id: ElementId| roles[id].is_derived())
            };
            let formula = op.element.derive.is_some() || op.count_field.is_some();
            (formula && reads(&op.term, op.count_field)) || reads(&op.size, op.length_field)
        });
        for (id, role) in roles.into_iter().enumerate() {
            ops[id].field = Arc::new(Field { role, shape: shape(model, &ops[id]), ..Field::clone(&ops[id].field) });
        }
        let (groups, variables) = (model.groups.clone(), model.variables.clone());
        let names_variable = |term: &Term| term::any(term, &mut |part| matches!(part, Expr::Variable(_)));
        let replays = ops.iter().any(|op| op.element.derive.is_some() && op.term.as_ref().is_some_and(names_variable));
        let hints = OnceLock::new();
        let has_markup = model.elements.iter().any(|element| element.markup.is_some());
        let mut program = Program {
            rules: Symbols::default(),
            has_markup,
            hints,
            namers: OnceLock::new(),
            replays,
            ops,
            groups,
            root: model.root,
            variables,
            symbols,
            chained,
        };
        program.find_inverses();
        program.measure()?;
        program.rules = Symbols::new(&program)?;
        program.find_starts();
        program.find_skippable();
        Ok(program)
    }

    pub(crate) fn children(&self, op: &Op) -> impl Iterator<Item = &Op> + Clone + use<'_> {
        op.element.kind.group().map_or(&[][..], |group| &self.groups[group]).iter().map(|&id| &self.ops[id])
    }

    /// The element that a node was made from, unless it belongs to another format.
    pub(crate) fn of(&self, node: &Node) -> Option<&Op> {
        let op = self.ops.get(node.field.element as usize)?;
        (Arc::ptr_eq(&op.field, &node.field) || op.field.name == node.field.name || op.is_wildcard()).then_some(op)
    }

    /// Works out heights and least sizes. Children mostly come after their parents, so few sweeps are needed.
    fn measure(&mut self) -> Result<(), Fault> {
        for _ in 0..super::MAX_DEPTH {
            let mut changed = false;
            for id in (0..self.ops.len()).rev() {
                let measures = self.measures(&self.ops[id]);
                changed |= measures.0 != self.ops[id].height;
                (self.ops[id].height, self.ops[id].least_bits) = measures;
            }
            if !changed {
                break;
            }
        }
        match self.ops.iter().rposition(|op| op.height > super::MAX_DEPTH) {
            None => Ok(()),
            Some(id) => {
                let name = &self.ops[id].element.name;
                let message = format!("`{name}` nests without end, or more than {} deep", super::MAX_DEPTH);
                Err(Fault::new(
                    id,
                    name,
                    message,
                    "a type may hold itself only in a choice, optional or repeat, or with `if`",
                ))
            }
        }
    }

    fn measures(&self, op: &Op) -> (usize, usize) {
        let certain = self.children(op).filter(|child| child.condition.is_none());
        let tallest = certain.clone().map(|child| child.height).max().unwrap_or(0);
        let (height, bits) = match &op.element.kind {
            _ if op.element.stance.is_virtual() => (0, 0),
            Kind::Int { wire: Wire::Fixed { bits, .. }, .. } | Kind::Float { bits, .. } => (0, *bits as usize),
            Kind::Int { wire: Wire::Escaped { bits, .. }, .. } => (0, *bits as usize),
            Kind::Int { wire: Wire::Varint { scheme: Varint::Plain, .. }, .. } => (0, 0),
            Kind::Int { .. } => (0, 8),
            Kind::Struct(_) => (tallest, certain.fold(0, |sum: usize, child| sum.saturating_add(child.least_bits))),
            Kind::Transform { .. } => (tallest, 0),
            Kind::Repeat(_) if op.occurs().0 > 0 => (tallest, 0),
            Kind::Choice { .. } => {
                let least = |of: fn(&Op) -> usize| self.children(op).map(of).min().unwrap_or(0);
                (least(|branch| branch.height), least(|branch| branch.least_bits))
            }
            _ => (0, 0),
        };
        let fixed = op.size.as_ref().and_then(term::constant).and_then(|size| usize::try_from(size).ok());
        let content = fixed.map_or(bits, |size| size.saturating_mul(8));
        (height.saturating_add(1), content.saturating_add(op.delimiter().map_or(0, |end| 8 * end.len())))
    }
}

fn op(
    model: &Model,
    resolver: &Resolver,
    patterns: &mut HashMap<String, Arc<Pattern>>,
    id: ElementId,
) -> Result<Op, Fault> {
    let element = &model.elements[id];
    let mut names = Names { from: id, sight: Sight::Earlier, references: Vec::new() };
    let mut compile = |expr: Option<_>, sight| {
        names.sight = sight;
        expr.map(|expr| resolver.term(&mut names, expr)).transpose()
    };
    let (main, last) = match &element.kind {
        Kind::Repeat(repeat) => (repeat.count.as_ref(), repeat.last.as_ref()),
        Kind::Optional { test: expr, .. } | Kind::Choice { on: expr, .. } | Kind::Transform { key: expr, .. } => {
            (expr.as_ref(), None)
        }
        Kind::Set { variable, value } => resolver.variable(id, variable).map(|_| (Some(value), None))?,
        Kind::Check(test) => (Some(test), None),
        _ => (None, None),
    };
    let condition = compile(element.condition.as_ref(), Sight::Earlier)?;
    let size = compile(if let Extent::Size(size) = &element.extent { Some(size) } else { None }, Sight::Earlier)?;
    let (last, default) = (compile(last, Sight::Item)?, compile(element.default.as_ref(), Sight::Earlier)?);
    let window = if let Stance::Place { window } = &element.stance { &window[..] } else { &[] };
    let window = window.iter().filter_map(|end| compile(Some(end), Sight::Earlier).transpose());
    let window = window.collect::<Result<_, _>>()?;
    let term = match &element.derive {
        Some(Derive::Formula(formula)) if term::looks_ahead(formula) => {
            let help = "a value is computed from fields: use size() or offset()";
            return Err(Fault::new(
                id,
                "value",
                "`value` cannot use $remaining, peek(), sees() or find()".into(),
                help,
            ));
        }
        Some(Derive::Formula(formula)) => compile(Some(formula), Sight::All)?,
        _ => compile(main, Sight::Earlier)?,
    };
    names.sight = Sight::All;
    let (covers, summer) = match &element.derive {
        Some(Derive::Checksum { covers, .. }) if covers.is_empty() && !resolver.has_earlier_sibling(id) => {
            let help = "nothing comes before it in its struct; say what it covers, as in covers=\"header..body\"";
            return Err(Fault::new(id, &element.name, format!("`{}` covers nothing", element.name), help));
        }
        Some(Derive::Checksum { algorithm, bits, covers, .. }) => {
            let runs = covers.iter().map(|(first, last)| resolver.run(&mut names, first, last));
            (runs.collect::<Result<_, _>>()?, Some(Summer::new(*algorithm, *bits)))
        }
        Some(Derive::Pointer { base: Some(base) }) => (vec![resolver.run(&mut names, base, base)?], None),
        _ => (Vec::new(), None),
    };
    let references = names.references;

    let mut cases = Vec::new();
    if let (Kind::Choice { group, .. }, Some(on)) = (&element.kind, &term) {
        for &branch in &model.groups[*group] {
            let resolve = |when: &When| {
                let value = match (when, on) {
                    (When::Bytes(word), Expr::Field(on)) => resolver.enum_value(branch, &references[*on], word)?,
                    (When::Bytes(word), fact) => check_word(branch, fact, word).map(|()| None)?,
                    _ => None,
                };
                Ok(value.map_or_else(|| when.clone(), |value| When::Range(value, value)))
            };
            cases.push(model.elements[branch].when.iter().map(resolve).collect::<Result<_, Fault>>()?);
        }
    }
    let mut compiled = |source: &String| -> Result<Arc<Pattern>, Fault> {
        if !patterns.contains_key(source) {
            let pattern = Pattern::new(source).map_err(|why| {
                let help = "it is a regular expression over bytes, with no look-around or back-reference";
                Fault::new(id, source, format!("the pattern cannot be used: {why}"), help)
            })?;
            patterns.insert(source.clone(), pattern.into());
        }
        Ok(patterns[source].clone())
    };
    let pattern = if let Extent::Pattern(source) = &element.extent { Some(compiled(source)?) } else { None };
    let pattern = match (pattern, &element.except) {
        (Some(pattern), Some(except)) => {
            Some(Arc::new(Pattern::but(&pattern.source, Some(except)).map_err(|why| {
                Fault::new(id, except, format!("the exception cannot be used: {why}"), "it is a regular expression")
            })?))
        }
        (pattern, _) => pattern,
    };
    let mut sights = Vec::new();
    for term in [&condition, &size, &term, &last, &default].into_iter().flatten() {
        term::visit(term, &mut |part| {
            if let Expr::Sees(source) = part {
                sights.push(compiled(source));
            }
        });
    }
    let free = |index: usize| {
        let plain = |target: &Element| matches!(target.kind, Kind::Int { .. }) && target.constant.is_none();
        let mut targets = references[index].targets.iter().map(|&id| &model.elements[id]);
        targets.all(|target| plain(target) && target.derive.is_none() && !target.stance.is_virtual())
    };
    let solved = |term: &Option<Term>, wanted: bool| term::unknown(term.as_ref().filter(|_| wanted)?, &free);
    let (name, type_name) = (element.name.clone(), element.type_name.clone());
    Ok(Op {
        element: element.clone(),
        field: Arc::new(Field {
            name,
            element: id as u32,
            type_name,
            shape: Shape::Struct,
            role: Role::Data,
            facets: element.facets.clone(),
        }),
        rank: resolver.rank(id),
        symbol: None,
        length_field: solved(&size, !matches!(element.kind, Kind::Padding { .. })),
        count_field: solved(&term, matches!(element.kind, Kind::Repeat(_))),
        references,
        condition,
        size,
        term,
        last,
        default,
        window,
        inverts: false,
        covers,
        cases,
        pattern,
        sights: sights.into_iter().collect::<Result<_, _>>()?,
        starts: None,
        skippable: false,
        summer,
        least_bits: 0,
        height: usize::MAX,
    })
}

/// The elements whose values a term reads, `but` for one reference.
pub(super) fn fields(op: &Op, term: &Option<Term>, but: Option<usize>) -> Vec<ElementId> {
    let mut found = Vec::new();
    if let Some(term) = term {
        term::visit(term, &mut |part| match part {
            Expr::Field(index) if Some(*index) != but => found.extend(&op.references[*index].targets),
            _ => {}
        });
    }
    found
}

fn roles(ops: &[Op]) -> Vec<Role> {
    let own = |op: &Op| match (&op.element.derive, &op.element.kind) {
        (Some(Derive::Checksum { .. }), _) => Role::Checksum,
        (Some(Derive::Pointer { .. }), _) => Role::Offset,
        (Some(Derive::Formula(formula)), _) => match formula {
            _ if term::any(formula, &mut |part| matches!(part, Expr::Offset(_))) => Role::Offset,
            _ if term::any(formula, &mut |part| matches!(part, Expr::Size(..))) => Role::Length,
            _ if term::any(formula, &mut |part| matches!(part, Expr::Count(_))) => Role::Count,
            _ => Role::Computed,
        },
        (_, Kind::Padding { .. }) => Role::Padding,
        _ if op.element.constant.is_some() => Role::Constant,
        _ => op.element.role.unwrap_or(Role::Data),
    };
    let mut roles: Vec<Role> = ops.iter().map(own).collect();
    for op in ops {
        for (reference, role) in [(op.length_field, Role::Length), (op.count_field, Role::Count)] {
            reference.iter().flat_map(|&index| &op.references[index].targets).for_each(|&id| roles[id] = role);
        }
    }
    for op in ops {
        let mut selectors = fields(op, &op.condition, None);
        if matches!(op.element.kind, Kind::Choice { .. } | Kind::Optional { .. }) {
            selectors.extend(fields(op, &op.term, None));
        }
        for id in selectors {
            roles[id] =
                if roles[id] == Role::Data && ops[id].element.role.is_none() { Role::Selector } else { roles[id] };
        }
    }
    for (role, op) in roles.iter_mut().zip(ops) {
        *role =
            op.element.role.filter(|role| matches!(role, Role::Kept | Role::Rigid | Role::Guessed)).unwrap_or(*role);
    }
    roles
}

/// The greatest size that the length field of `op` can state.
fn capacity(model: &Model, op: &Op) -> Option<u64> {
    let (size, index) = (op.size.as_ref()?, op.length_field?);
    let Kind::Int { wire, .. } = model.elements[*op.references[index].targets.first()?].kind else { return None };
    let at = |length| Given(Some((index, length))).int(size).ok();
    let (min, max) = number::limits(wire);
    Some(at(min)?.max(at(max)?).clamp(0, u64::MAX.into()) as u64)
}

fn shape(model: &Model, op: &Op) -> Shape {
    let size = op.size.as_ref().and_then(term::constant).and_then(|size| size.try_into().ok());
    match &op.element.kind {
        Kind::Int { wire, range, named } => {
            let form = match *wire {
                Wire::Fixed { bits, .. } => IntForm::Fixed { bits },
                Wire::Varint { .. } | Wire::Escaped { .. } => IntForm::Varint,
                Wire::Text { radix, .. } => IntForm::Text { radix },
            };
            let (min, max) = number::limits(*wire);
            Shape::Int(IntShape { form, min, max, range: *range, named: named.clone() })
        }
        Kind::Float { bits, .. } => Shape::Float { bits: *bits },
        Kind::Bytes { text, named } => Shape::Bytes(BytesShape {
            text: *text,
            size,
            capacity: capacity(model, op),
            delimiter: op.delimiter().cloned(),
            named: named.clone(),
        }),
        Kind::Padding { .. } => Shape::Bytes(BytesShape { size, ..BytesShape::default() }),
        Kind::Repeat(_) => Shape::Repeat,
        Kind::Optional { .. } => Shape::Optional,
        Kind::Choice { group, .. } => {
            let branches = model.groups[*group].iter().map(|&id| &model.elements[id]);
            Shape::Choice(branches.map(|it| Branch { name: it.name.clone(), destructive: it.destructive }).collect())
        }
        Kind::Transform { coding, .. } => Shape::Transform(transform::name(*coding).into()),
        Kind::Struct(_) | Kind::Set { .. } | Kind::Check(_) => Shape::Struct,
    }
}
