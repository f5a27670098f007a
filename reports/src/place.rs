//! Where a case strikes, in the words of its conversation: state, message and field. And choosing cases by those.

use crate::view::clip;
use midfuzz_core::Name;
use midfuzz_core::conversation::Said;
use midfuzz_core::focus::Focus;
use midfuzz_core::path::Path;
use midfuzz_core::script::Script;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;

pub(crate) const WHOLE: &str = "(whole message)";

/// As a test of the campaign: what is left out fits anything, and letter case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub state: Option<String>,
    pub message: Option<String>,
    pub field: Option<String>,
    pub algorithms: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Place {
    /// Active where the case leaves its conversation, outermost first.
    pub(crate) states: Vec<Name>,
    /// `None` for a case that is about no message.
    pub(crate) message: Option<Name>,
    pub(crate) field: String,
    /// Recorded messages in their order, then inserted ones; and fields in their order on the wire.
    pub(crate) order: (bool, usize, usize, usize),
}

pub(crate) struct Locator<'a> {
    scripts: &'a [Script],
    /// By conversation and step.
    ranks: HashMap<(usize, usize), HashMap<Path, usize>>,
    after: HashMap<(usize, usize), Vec<Name>>,
}

impl Selection {
    pub(crate) fn fits(&self, focus: &Focus, place: &Place) -> bool {
        let message = place.message.as_deref();
        let has_field = |field: &String| focus.path.as_ref().zip(message).is_some_and(|(at, it)| at.lies_in(it, field));
        self.state.as_ref().is_none_or(|state| place.states.iter().any(|it| it.eq_ignore_ascii_case(state)))
            && self.message.as_ref().is_none_or(|name| message.is_some_and(|it| it.eq_ignore_ascii_case(name)))
            && self.field.as_ref().is_none_or(has_field)
            && (self.algorithms.is_empty()
                || self.algorithms.iter().any(|it| it.eq_ignore_ascii_case(&focus.algorithm)))
    }
}

impl fmt::Display for Selection {
    /// `field user of LOGIN in state start, by buffer`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "field {field} of "))?;
        f.write_str(self.message.as_deref().unwrap_or("any message"))?;
        self.state.iter().try_for_each(|state| write!(f, " in state {state}"))?;
        if self.algorithms.is_empty() { Ok(()) } else { write!(f, ", by {}", self.algorithms.join(", ")) }
    }
}

impl Place {
    pub(crate) fn state(&self) -> String {
        self.states.last().map_or("(any)".into(), |state| clip(state, 60))
    }

    pub(crate) fn message(&self) -> String {
        self.message.as_deref().map_or("(connection)".into(), |name| clip(name, 60))
    }
}

impl<'a> Locator<'a> {
    pub(crate) fn new(scripts: &'a [Script]) -> Locator<'a> {
        Locator { scripts, ranks: HashMap::new(), after: HashMap::new() }
    }

    pub(crate) fn place(&mut self, focus: &Focus) -> Place {
        const LAST: usize = usize::MAX;
        let (conversation, step) = (focus.conversation, focus.step.unwrap_or(LAST));
        let sent = self.scripts.get(conversation).and_then(|script| {
            let said = script.conversation.said(step).filter(|_| focus.inserted.is_none());
            said.filter(|said| said.message.from != script.conversation.target)
        });
        let message = focus.inserted.clone().or_else(|| Some(sent?.message.name.clone()));
        let (field, rank) = match &focus.path {
            _ if focus.step.is_none() => ("(no edit)".into(), LAST),
            _ if focus.order => ("(order and timing)".into(), LAST),
            None => ("(several fields)".into(), LAST - 1),
            Some(path) => {
                let rank = sent.and_then(|said| self.ranks(conversation, step, said).get(path).copied());
                (field_name(message.as_deref().unwrap_or_default(), path), rank.unwrap_or(LAST - 2))
            }
        };
        let states = sent.map_or_else(|| self.states_after(conversation, step), |said| said.states.clone());
        Place { states, message, field, order: (sent.is_none(), conversation, step, rank) }
    }

    fn ranks(&mut self, conversation: usize, step: usize, said: &Said) -> &HashMap<Path, usize> {
        self.ranks.entry((conversation, step)).or_insert_with(|| {
            let mut ranks = HashMap::new();
            said.message.tree.walk(&mut |path, _| _ = ranks.insert(path.clone(), ranks.len()));
            ranks
        })
    }

    /// On the step's channel, once the step has passed.
    pub(crate) fn states_after(&mut self, conversation: usize, step: usize) -> Vec<Name> {
        let find = || {
            let Script { conversation, chart, .. } = self.scripts.get(conversation)?;
            let channel = conversation.steps.get(step)?.channel;
            let (before, later) = conversation.steps.split_at(step + 1);
            if let Some(next) = later.iter().filter(|it| it.channel == channel).find_map(|it| it.said()) {
                return Some(next.states.clone());
            }
            let mut before = before.iter().filter(|it| it.channel == channel);
            let Some(chart) = chart else {
                let last = before.rfind(|it| it.by != conversation.target && it.said().is_some());
                let after = last.and_then(|it| it.said()).map(|said| format!("after {}", said.message.name));
                return Some(vec![after.as_deref().unwrap_or("start").into()]);
            };
            let mut tracker = chart.track();
            for step in before {
                tracker.clock(step.micros);
                step.said().inspect(|said| _ = tracker.follow(&said.message));
            }
            Some(tracker.within())
        };
        self.after.entry((conversation, step)).or_insert_with(|| find().unwrap_or_default()).clone()
    }
}

/// Its label less the message's name.
pub(crate) fn field_name(message: &str, path: &Path) -> String {
    path.label(message).get(message.len() + 1..).map_or(WHOLE.into(), |field| clip(field, 120))
}
