//! Telling the user why a conversation does not work even unmutated: the step, the bytes, the output, what to try.

use crate::failure::Failure;
use crate::rig::{Halt, Played, Rig};
use crate::setup::Setup;
use midfuzz_core::conversation::Action;
use midfuzz_core::exchange::Shortfall;
use midfuzz_core::finding::Symptom;
use midfuzz_core::outcome::{Entry, Happened};
use midfuzz_core::script::Script;
use midfuzz_core::text::quote;
use std::fmt::Write;

const SHOWN_STEPS: usize = 12;
const SHOWN_BYTES: usize = 120;
const SHOWN_LINES: usize = 15;

pub(super) fn is_close(entry: &Entry) -> bool {
    matches!(entry.what, Happened::Closed | Happened::Reset)
}

pub(super) fn shortfall(script: &Script, shortfall: &Shortfall) -> String {
    match shortfall {
        Shortfall::Astray { step: Some(step), reason } => {
            format!("at step {} of {} {reason}", step + 1, script.conversation.steps.len())
        }
        Shortfall::Astray { reason, .. } | Shortfall::Unsendable(reason) => reason.clone(),
    }
}

pub(super) fn fails_unmutated(conversation: &str, symptom: &Symptom) -> String {
    let mut text =
        format!("the target fails on `{conversation}` with nothing changed: {}\n{}", symptom.title(), symptom.detail);
    section(&mut text, "the target's output", &symptom.output);
    text + "\ntry: mend that first, or loosen the `fail_on` pattern or the limit that a valid conversation meets"
}

pub(super) fn client_fails(rig: &mut Rig, script: &Script, played: &Played, what: &str, advice: &str) -> Halt {
    let conversation = &script.conversation;
    let last = conversation.steps.iter().rposition(|step| step.said().is_some());
    let after = last.and_then(|at| Some((at, conversation.said(at)?)));
    let after = after
        .map(|(at, said)| format!(", after step {} ({} from the {})", at + 1, said.message.name, said.message.from));
    let mut text = format!("`{}` does not work even unmutated: {what}{}", conversation.name, after.unwrap_or_default());
    let steps = conversation.steps.iter().enumerate().map(|(at, step)| {
        let what = match &step.action {
            Action::Say(said) => format!("{} {}", said.message.name, quote(&said.bytes, SHOWN_BYTES)),
            Action::Open { .. } => "connects".into(),
            Action::Upgrade(handshake) => handshake.describe(step.by),
            _ => "closes".into(),
        };
        format!("step {}, {}: {what}\n", at + 1, step.by)
    });
    section(
        &mut text,
        "what passed",
        &steps.skip(conversation.steps.len().saturating_sub(SHOWN_STEPS)).collect::<String>(),
    );
    finish(rig, text, played, advice)
}

pub(super) fn replay_fails(rig: &mut Rig, script: &Script, why: &str, played: &Played) -> Halt {
    let mut text = format!("the recording of `{}` cannot be replayed: {why}", script.conversation.name);
    section(&mut text, "what passed", &midfuzz_reports::show_transcript(&played.ending.transcript));
    finish(rig, text, played, "give the client and use `--drive live`, or declare a binding for the value that changes")
}

pub(super) fn live_fails(rig: &mut Rig, script: &Script, why: &Shortfall, played: &Played) -> Halt {
    let mut text = format!("`{}` does not go the same way twice: {}", script.conversation.name, shortfall(script, why));
    section(&mut text, "what passed", &midfuzz_reports::show_transcript(&played.ending.transcript));
    finish(rig, text, played, "use a client that makes the same requests each time, or give `--reset CMD`")
}

/// Adds to the complaint about a client that did work the first time.
pub(super) fn worked_once(halt: Halt) -> Halt {
    let advice = "it worked the first time, so the target may keep something from one conversation to the next; \
                  `--reset CMD` can undo that";
    if let Halt::Broken(text) = halt { Halt::Broken(format!("{text}\nnote: {advice}")) } else { halt }
}

fn finish(rig: &mut Rig, mut text: String, played: &Played, advice: &str) -> Halt {
    for program in &played.study.cast {
        section(&mut text, &format!("the output of `{}`", program.command), &program.output);
    }
    section(&mut text, "the target's output", &rig.output());
    let advice = rig.trouble().map_or(advice, |trouble| trouble.advice);
    if let Some(trouble) = rig.trouble().filter(|trouble| !text.contains(&trouble.cause)) {
        _ = write!(text, "\nnote: {}", trouble.cause);
    }
    Halt::Broken(format!("{text}\ntry: {advice}"))
}

/// The last lines of `body` under a heading, if it has any.
fn section(text: &mut String, heading: &str, body: &str) {
    let lines: Vec<&str> = body.trim_end().lines().collect();
    if !lines.is_empty() {
        _ = write!(text, "\n{heading}:");
        lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().for_each(|line| _ = write!(text, "\n    {line}"));
    }
}

/// A warning for each conversation with bytes that the format does not fit. If it fits nothing that a client sends,
/// the user has the wrong format, and the run does not start.
pub(crate) fn check_fit(setup: &Setup, scripts: &[Script]) -> Result<Vec<String>, Failure> {
    let (format, campaign) = (setup.format_name(), &setup.campaign);
    let first_unfit = |script: &Script| {
        let conversation = &script.conversation;
        let (at, said) = conversation.sent().chain(conversation.replies()).find(|(_, said)| said.unfit.is_some())?;
        let (name, from, error) = (&conversation.name, said.message.from, said.unfit.as_ref()?);
        let bytes = quote(&said.bytes, SHOWN_BYTES);
        Some(format!(
            "step {} of `{name}`, from the {from}, does not fit the format {format}: {error}\n    {bytes}",
            at + 1
        ))
    };
    let unfit: Vec<String> = scripts.iter().filter_map(first_unfit).collect();
    if scripts.iter().flat_map(|script| script.conversation.sent()).any(|(_, said)| !said.message.is_unparsed()) {
        return Ok(unfit
            .into_iter()
            .map(|what| what + "\n    such bytes pass through, and are mutated as raw bytes")
            .collect());
    }
    let what = unfit.into_iter().next().unwrap_or_else(|| "the recordings hold no message for the target".into());
    let advice = "another format (`midfuzz format list`), `--format lines` for text, or `--format raw` for any bytes";
    if campaign.clients.is_empty() && !campaign.samples.is_empty() {
        return Err(Failure::Usage(format!("{what}\nno sample fits\ntry: {advice}")));
    }
    Err(Failure::Start(format!("{what}\nnothing that the client sends fits\ntry: {advice}")))
}
