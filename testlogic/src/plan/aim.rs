//! Narrowing a plan to some states, messages, fields and algorithms, and explaining an aim that fits nothing.

use midfuzz_core::algorithm::Algorithm;
use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::path::Path;
use midfuzz_core::text::suggest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

/// What is left out fits anything. Letter case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Aim {
    pub state: Option<String>,
    pub message: Option<String>,
    /// The end of a path, such as `client_id` or `word[1]`. It takes in all that lies inside that field.
    pub field: Option<String>,
    pub algorithms: Vec<String>,
}

impl Aim {
    fn fits_state(&self, said: &Said) -> bool {
        self.state.as_ref().is_none_or(|state| said.states.iter().any(|active| same(active, state)))
    }

    fn fits_message(&self, said: &Said) -> bool {
        self.message.as_ref().is_none_or(|name| same(name, &said.message.name))
    }

    fn fits_field(&self, said: &Said, path: &Path) -> bool {
        self.field.as_ref().is_none_or(|field| path.lies_in(&said.message.name, field))
    }

    fn fits_algorithm(&self, name: &str) -> bool {
        self.algorithms.is_empty() || self.algorithms.iter().any(|wanted| same(wanted, name))
    }

    /// For a case that changes the order of messages, in these states, and is about `message` if about any.
    pub(crate) fn fits_sequence(&self, algorithm: &str, states: &[midfuzz_core::Name], message: Option<&str>) -> bool {
        self.field.is_none()
            && self.fits_algorithm(algorithm)
            && self.state.as_ref().is_none_or(|state| states.iter().any(|active| same(active, state)))
            && self.message.as_ref().is_none_or(|name| message.is_some_and(|message| same(name, message)))
    }

    /// Why it can fit no site, if that is so and it is not `fitted` by a sequence.
    fn fault(
        &self,
        conversations: &[&Conversation],
        algorithms: &[Arc<dyn Algorithm>],
        fitted: bool,
    ) -> Option<String> {
        let of_order = crate::sequence::ALGORITHMS.map(|(name, _)| name);
        let names = || algorithms.iter().map(|algorithm| algorithm.name()).chain(of_order);
        if let Some(unknown) = self.algorithms.iter().find(|wanted| !names().any(|name| same(name, wanted))) {
            return Some(format!("there is no algorithm `{unknown}`; {}", suggest(unknown, names())));
        } else if fitted {
            return None;
        }
        let sent = || conversations.iter().flat_map(|conversation| conversation.sent()).map(|(_, said)| said);
        let in_state = || sent().filter(|said| self.fits_state(said));
        let named = || in_state().filter(|said| self.fits_message(said));
        if let (Some(state), None) = (&self.state, in_state().next()) {
            let states: BTreeSet<&str> = sent().flat_map(|said| &said.states).map(|state| &**state).collect();
            return Some(format!("nothing is sent to the target in a state `{state}`; {}", suggest(state, states)));
        }
        if let (Some(message), None) = (&self.message, named().next()) {
            let messages: BTreeSet<&str> = in_state().map(|said| &*said.message.name).collect();
            let there = if self.state.is_some() { " in that state" } else { "" };
            return Some(format!("no `{message}` is sent to the target{there}; {}", suggest(message, messages)));
        }
        let field = self.field.as_ref()?;
        let (mut found, mut fields) = (false, BTreeSet::new());
        for said in named() {
            said.message.tree.walk(&mut |path, node| {
                found = found || self.fits_field(said, path);
                fields.extend(path.0.last().map(|_| &**node.name()));
            });
        }
        let last = field.rsplit('.').next().unwrap_or(field);
        (!found).then(|| format!("no recorded message there has a field `{field}`; {}", suggest(last, fields)))
    }
}

fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

impl fmt::Display for Aim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let algorithms = (!self.algorithms.is_empty()).then(|| format!("[{}]", self.algorithms.join(", ")));
        let parts =
            [("state", &self.state), ("message", &self.message), ("field", &self.field), ("algorithms", &algorithms)];
        let parts: Vec<_> =
            parts.iter().filter_map(|(key, value)| Some(format!("{key}: {}", value.as_ref()?))).collect();
        write!(f, "{{{}}}", parts.join(", "))
    }
}

/// The aims of a plan that is being made, and whether each has a case yet.
pub(super) struct Aims(Vec<(Aim, bool)>);

impl Aims {
    pub(super) fn new(
        aims: &[Aim],
        conversations: &[&Conversation],
        algorithms: &[Arc<dyn Algorithm>],
        by_sequences: &[bool],
    ) -> Result<Aims, String> {
        let all = || aims.iter().zip(by_sequences.iter().copied().chain(std::iter::repeat(false)));
        if let Some((aim, why)) =
            all().find_map(|(aim, fitted)| Some((aim, aim.fault(conversations, algorithms, fitted)?)))
        {
            return Err(format!("the aim {aim} fits nothing: {why}"));
        }
        let everything = aims.is_empty().then(|| (Aim::default(), true));
        Ok(Aims(all().map(|(aim, fitted)| (aim.clone(), fitted)).chain(everything).collect()))
    }

    /// The aims that take in a site.
    pub(super) fn at(&self, said: &Said, path: &Path) -> Vec<usize> {
        let fits = |aim: &Aim| aim.fits_state(said) && aim.fits_message(said) && aim.fits_field(said, path);
        (0..self.0.len()).filter(|&at| fits(&self.0[at].0)).collect()
    }

    pub(super) fn allow(&self, aimed: &[usize], algorithm: &str) -> bool {
        aimed.iter().any(|&at| self.0[at].0.fits_algorithm(algorithm))
    }

    pub(super) fn fitted(&mut self, aimed: &[usize], algorithm: &str) {
        for &at in aimed {
            self.0[at].1 |= self.0[at].0.fits_algorithm(algorithm);
        }
    }

    pub(super) fn all_fitted(&self) -> Result<(), String> {
        let Some((aim, _)) = self.0.iter().find(|(_, fitted)| !fitted) else { return Ok(()) };
        Err(format!("the aim {aim} fits nothing: it has no case of its own; name other algorithms or another field"))
    }
}
