//! Following a chart through events that a user has typed, with no format and no target.

use crate::tracker::Position;
use crate::{Statechart, duration, fields};
use midfuzz_core::chart::Tracker;
use midfuzz_core::field::{BytesShape, Field, IntForm, IntShape, Role, Shape};
use midfuzz_core::tree::{Node, Value};
use midfuzz_core::{Name, Side};
use std::sync::Arc;

/// Names in the path of a field.
const MAX_PATH: usize = 64;

/// The chart at its start, or after an event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// The active atomic states.
    pub states: Vec<Name>,
    /// False if no transition took the event.
    pub charted: bool,
    /// False once the chart has run into a loop of transitions that need no event.
    pub settled: bool,
    /// Each with its value as text.
    pub variables: Vec<(Name, String)>,
}

impl Statechart {
    /// An event is `NAME`, with `client:` or `server:` before it and `(field=value, ...)` after it if they matter, or
    /// `+30s` for time that passes. Gives one moment more than there are events, or says which event is bad.
    pub fn trace(&self, events: &[impl AsRef<str>]) -> Result<Vec<Moment>, String> {
        let (mut position, inputs) = (Position::new(&self.machine, &self.start), self.inputs());
        let moment = |position: &Position, charted| {
            let values = position.at.values.iter().map(ToString::to_string);
            let variables = self.machine.variables.iter().cloned().zip(values).collect();
            Moment { states: position.active(), charted, settled: position.settled, variables }
        };
        position.clock(0);
        let mut moments = vec![moment(&position, true)];
        for event in events.iter().map(|event| event.as_ref().trim()) {
            let charted = if inputs.contains(event) {
                position.take(&event.into(), None, None)
            } else if let Some(time) = event.strip_prefix('+') {
                let micros =
                    duration::parse(time).ok_or_else(|| format!("`{event}` is not a time (write it as `+30s`)"))?;
                position.clock(position.now.saturating_add(micros));
                true
            } else {
                let (by, rest) = split_side(event);
                let (name, fields) = rest.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((rest, ""));
                let tree = (!fields.trim().is_empty()).then(|| tree(fields)).transpose();
                let tree = tree.map_err(|why| format!("`{event}` is not an event ({why})"))?;
                position.take(&name.trim().into(), by, tree.as_ref())
            };
            moments.push(moment(&position, charted));
        }
        Ok(moments)
    }
}

/// Takes `client:` or `server:` off the front of a message's name.
pub fn split_side(text: &str) -> (Option<Side>, &str) {
    let named = text.split_once(':').and_then(|(side, rest)| {
        let side =
            [Side::Client, Side::Server].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(side.trim()))?;
        Some((Some(side), rest.trim()))
    });
    named.unwrap_or((None, text))
}

fn tree(fields: &str) -> Result<Node, String> {
    let node = |name: &str, shape, value| {
        let field = Field {
            name: name.trim().into(),
            element: 0,
            type_name: None,
            shape,
            role: Role::Data,
            facets: Default::default(),
        };
        Node::built(Arc::new(field), value)
    };
    let holding = |name: &str, children| node(name, Shape::Struct, Value::Children(Arc::new(children)));
    let field = |pair: &str| {
        let pair = pair.split_once('=').filter(|(path, _)| path.split('.').count() <= MAX_PATH);
        let (path, value) = pair.ok_or("write its fields as `NAME(code=230, user=ann)`")?;
        let (literal, mut names) = (fields::literal(value.trim())?, path.rsplit('.'));
        let int = IntShape { form: IntForm::Fixed { bits: 64 }, min: 0, max: 0, range: None, named: Vec::new() };
        let (shape, value) = match literal.number {
            Some(number) => (Shape::Int(int), Value::Int(number)),
            None => (Shape::Bytes(BytesShape::default()), Value::Bytes(literal.bytes)),
        };
        let leaf = node(names.next().unwrap_or_default(), shape, value);
        Ok(names.fold(leaf, |inner, name| holding(name, vec![inner])))
    };
    Ok(holding("", fields.split(',').map(field).collect::<Result<_, String>>()?))
}
