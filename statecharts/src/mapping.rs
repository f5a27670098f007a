//! Matching a chart's events to a format's messages, where their names differ.

use crate::Statechart;
use crate::machine::explore::Event;
use midfuzz_core::Name;
use midfuzz_core::chart::{Alias, Pattern, Trigger};
use midfuzz_core::text::{SourceError, suggest};
use std::collections::BTreeSet;

impl Statechart {
    /// The names of the `event` triggers, but for `*` and those that the chart itself raises.
    pub fn triggers(&self) -> Vec<Name> {
        let all = self.model().transitions.iter().flat_map(|transition| &transition.triggers);
        let names: BTreeSet<&Name> =
            all.filter_map(|it| if let Trigger::Event(name) = it { Some(name) } else { None }).collect();
        names.into_iter().filter(|name| &***name != "*" && !self.machine.is_own(name)).cloned().collect()
    }

    /// The chart in which these events stand for these messages.
    pub fn mapped(self, aliases: Vec<Alias>) -> Result<Statechart, SourceError> {
        if aliases.is_empty() {
            return Ok(self);
        }
        let mut machines = self.machines().to_vec();
        machines[0].aliases.extend(aliases);
        let mut chart = Statechart::from_machines(&self.source.file, &machines)?;
        chart.notes = self.notes;
        Ok(chart)
    }

    /// The chart for a format with these messages. An event stands for the message whose letters and digits it has, so
    /// `log_in` for `LOGIN`; the notes name each event that stands for none. With no messages, any name is allowed.
    pub fn fitted(mut self, known: &[Name]) -> Result<Statechart, SourceError> {
        self.check_messages(known)?;
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let (mut aliases, mut strays) = (Vec::new(), Vec::new());
        for event in self.triggers().into_iter().filter(|_| !known.is_empty()) {
            if self.machine.is_aliased(&event) || known.iter().any(|name| self.machine.describes(&event, name)) {
                continue;
            }
            let names: Vec<Name> = known.iter().filter(|name| letters(name) == letters(&event)).cloned().collect();
            match names.is_empty() {
                true => strays.push(event),
                false => aliases.push(Alias { event, pattern: Pattern { names, ..Pattern::default() } }),
            }
        }
        for event in strays {
            let (at, choices) =
                (self.source.text.find(&*event).unwrap_or(0), suggest(&event, known.iter().map(|it| &**it)));
            let message = format!("the event `{event}` is no message of the format, so it never comes");
            let help = format!("map it under `triggers`, or with `chart import --map`; {choices}");
            self.notes.push(self.source.error(at..at + event.len(), message, help));
        }
        self.mapped(aliases)
    }

    /// The names of all the messages that can move the chart.
    pub(crate) fn inputs(&self) -> BTreeSet<Name> {
        let name = |event| if let Event::Message { name, .. } = event { Some(name) } else { None };
        self.machine.events().into_iter().filter_map(name).collect()
    }
}
