//! A campaign with no format: recognising or inferring one from its conversations. `keep` writes down what was found.

mod keep;

pub(crate) use keep::{keep, stored_bindings, write_beside};

use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_core::recording::Recording;
use midfuzz_core::text::quote;
use midfuzz_formats::Format;
use midfuzz_formats::infer::{self, Recognised};

/// As a format, it switches recognition off.
pub(crate) const INFER: &str = "infer";

/// Whether the format is to be found. A standing proxy has no conversation to find it in, and hooks have their types.
pub(crate) fn is_wanted(campaign: &Campaign) -> bool {
    let is_open = campaign.format.as_ref().is_none_or(|format| format.eq_ignore_ascii_case(INFER));
    is_open && !campaign.is_system() && campaign.listen.is_none() && !campaign.uses_hooks()
}

/// Gives `setup`, which has recordings and the raw format, the format that fits them. Gives notes for the run.
pub(crate) fn draft(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    let notes = match setup.campaign.recording.as_deref().map(keep::stored_format).transpose()?.flatten() {
        Some((format, file)) => {
            setup.use_format(format, None)?;
            vec![format!("the format is the draft in {}", file.display())]
        }
        None => find(setup, crew)?,
    };
    crew.ask(0, &Request::Use(setup.pack()))?;
    Ok(notes)
}

fn recognise(setup: &Setup) -> Option<Recognised> {
    let all: Vec<&Recording> = setup.recordings.iter().collect();
    // A capture may hold other protocols too, and the format then picks its own flows.
    let busiest = all.iter().max_by_key(|it| it.events.len()).filter(|_| !setup.campaign.captures.is_empty());
    infer::recognise(&all).or_else(|| infer::recognise(&[busiest?]))
}

fn find(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    let recognised = if setup.campaign.format.is_none() { recognise(setup) } else { None };
    let drafted = match &recognised {
        Some(Recognised { is_notation: false, .. }) => Err(String::new()),
        _ => {
            let Reply::Drafted(drafted) = crew.ask(0, &Request::Infer(setup.pack()))? else {
                return Err(out_of_turn());
            };
            drafted
        }
    };
    let failures = drafted.as_ref().ok().and_then(|it| {
        let (first, more) = it.failures.split_first()?;
        let more = if more.is_empty() { String::new() } else { format!(", and on {} more", more.len()) };
        Some(format!("while guesses were tested, the target crashed or hung on {}{more}", quote(first, 400)))
    });
    let note = match (recognised, drafted) {
        (Some(Recognised { name, format, .. }), drafted) if !drafted.as_ref().is_ok_and(|it| it.has_checks) => {
            setup.use_format(format, Some(name))?;
            format!("no format is given; recognised the built-in format {name}")
        }
        (_, Ok(drafted)) => {
            let format = Format::from_mfdl(infer::FILE_NAME, &drafted.mfdl);
            setup.use_format(format.map_err(|error| Failure::Start(error.to_string()))?, None)?;
            let found = setup.recordings.iter().map(|recording| recording.name.clone()).zip(drafted.bindings);
            let is_kept = |(name, _): &(String, _)| crate::rig::client_of(&setup.campaign, name).is_some();
            setup.found = found.filter(is_kept).collect();
            format!("inferred a format: {}", drafted.summary)
        }
        (_, Err(why)) => format!("no format could be inferred, so messages are mutated as raw bytes: {why}"),
    };
    Ok([note].into_iter().chain(failures).collect())
}
