//! From a file of any kind to a chart: telling the kinds apart, choosing the machine to run, and saying what in it
//! cannot be evaluated.

use crate::Statechart;
use crate::import::{decode, import};
use crate::source::Source;
use midfuzz_core::Name;
use midfuzz_core::chart::Model;
use midfuzz_core::text::{SourceError, inert, suggest};
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

impl Statechart {
    /// `bytes` are YAML, SCXML or XMI, and `machine` names the one to run if the file has several. `file` only names
    /// them in errors; scripts that they name are looked for in `folder`.
    pub fn from_bytes(
        file: &str,
        bytes: &[u8],
        machine: Option<&str>,
        folder: &Path,
    ) -> Result<Statechart, SourceError> {
        let source = Source { file: file.to_owned(), text: decode(bytes).into() };
        if !source.text.trim_start().starts_with('<') {
            let mut chart = Statechart::from_source(file, &source.text)?;
            if machine.is_some() {
                let mut machines = chart.machines().to_vec();
                choose(&source, &mut machines, machine)?;
                chart = Statechart::from_machines(file, &machines)?;
            }
            chart.notes = chart.doubts(&source, |text| source.text.find(text).map(|at| at..at + text.len()));
            return Ok(chart);
        }
        let mut import = import(&source, folder)?;
        import.notes.extend(choose(&source, &mut import.machines, machine)?);
        let mut chart = Statechart::from_machines(&format!("{file}, as YAML"), &import.machines)?;
        import.notes.extend(chart.doubts(&source, |text| import.places.get(text).cloned()));
        chart.notes = import.notes;
        Ok(chart)
    }

    /// A note for each guard that cannot be evaluated, and one for all such scripts.
    fn doubts(&self, source: &Source, place: impl Fn(&str) -> Option<Range<usize>>) -> Vec<SourceError> {
        let (guards, scripts): (Vec<_>, Vec<_>) = self.machine.doubts.iter().partition(|doubt| doubt.is_guard);
        let note = |text: &str, message, help| source.error(place(text).unwrap_or(0..0), message, help);
        let of_guards = guards.iter().map(|doubt| {
            let message = format!("the guard {} is kept, but cannot be evaluated: {}", shown(&doubt.text), doubt.why);
            note(&doubt.text, message, "it is taken to hold, and `chart check` tries both ways")
        });
        let of_scripts = scripts.first().map(|doubt| {
            let more =
                if scripts.len() > 1 { format!(", and {} more like it", scripts.len() - 1) } else { String::new() };
            let message =
                format!("the script {} is kept, but cannot be run in full: {}{more}", shown(&doubt.text), doubt.why);
            note(&doubt.text, message, "what it may change becomes unknown")
        });
        let endless = (!self.start.settled).then(|| {
            source.error(
                0..0,
                "the chart never comes to rest at its start",
                "look for a loop of transitions that need no message",
            )
        });
        of_guards.chain(of_scripts).chain(endless).collect()
    }
}

fn shown(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let cut = line.char_indices().nth(80).map_or(line.len(), |(at, _)| at);
    format!("`{}{}`", inert(&line[..cut]), if cut < line.len() { "..." } else { "" })
}

/// Puts first the machine that is `wanted`, or else the largest that is no submachine. Gives a note if that was a guess.
fn choose(source: &Source, machines: &mut [Model], wanted: Option<&str>) -> Result<Option<SourceError>, SourceError> {
    let name = |at: usize| machines[at].name.as_deref().unwrap_or_default();
    let filled: Vec<usize> = (0..machines.len()).filter(|&at| !machines[at].states.is_empty()).collect();
    let inner: HashSet<&Name> =
        machines.iter().flat_map(|it| &it.states).filter_map(|state| state.machine.as_ref()).collect();
    let is_outer = |at: &usize| machines[*at].name.as_ref().is_none_or(|name| !inner.contains(name));
    let chosen = match wanted {
        Some(wanted) => filled.iter().copied().find(|&at| name(at).eq_ignore_ascii_case(wanted)).ok_or_else(|| {
            let help = suggest(wanted, filled.iter().map(|&at| name(at)));
            source.error(0..0, format!("the file has no machine `{wanted}` with states"), help)
        })?,
        None => {
            filled.iter().copied().rev().max_by_key(|at| (is_outer(at), machines[*at].transitions.len())).unwrap_or(0)
        }
    };
    let others: Vec<&str> =
        filled.iter().copied().filter(|at| *at != chosen && is_outer(at)).map(name).take(10).collect();
    let note = (wanted.is_none() && !others.is_empty()).then(|| {
        let help = format!("put `#NAME` after the file for another: {}", others.join(", "));
        source.error(0..0, format!("of the file's machines, `{}` is the one that runs", name(chosen)), help)
    });
    machines[..=chosen].rotate_right(1);
    Ok(note)
}
