//! `midfuzz check`: tries a campaign unmutated, and shows what a run would have to work with.

use crate::campaign::{Campaign, Flags};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::Crew;
use midfuzz_core::conversation::{Action, Said};
use midfuzz_core::text::inert;
use serde_json::json;
use std::fmt::Write;
use std::process::ExitCode;

/// The most fields that are named for one message.
const SHOWN_FIELDS: usize = 24;

#[derive(Debug, clap::Args)]
#[command(mut_arg("resume", |arg| arg.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Args { flags }: Args) -> Result<ExitCode, Failure> {
    let mut setup = Setup::load(Campaign::resolve(&flags)?)?;
    if setup.campaign.listen.is_some() {
        let help = "save some with `midfuzz record --listen`, and check those with `--recording`";
        return Err(setup.campaign.fault("listen", 0, "a standing proxy has no conversation to check yet", help));
    }
    let crew = Crew::start(&setup, 1, None)?;
    let mut notes = crate::run::warn(&setup, &crew);
    notes.extend(crate::run::baseline(&mut setup, &crew)?);
    let scripts = setup.scripts();
    let planned = setup.plan(&scripts)?.len();
    let (mut text, mut conversations) = (String::new(), Vec::new());
    for (script, baseline) in scripts.iter().zip(&setup.baselines) {
        let (name, mut messages) = (&script.conversation.name, Vec::new());
        _ = writeln!(
            text,
            "{name}: {} drive ({}); a reply may take {:.1?}",
            baseline.drive, baseline.reason, baseline.pace.reply
        );
        for (at, step) in script.conversation.steps.iter().enumerate() {
            let what = match &step.action {
                Action::Say(said) => {
                    let (name, fields) = (&said.message.name, fields(said));
                    messages.push(
                        json!({"step": at + 1, "from": step.by, "name": name, "states": said.states, "fields": fields}),
                    );
                    let more = if fields.len() > SHOWN_FIELDS { ", ..." } else { "" };
                    let fields = fields[..fields.len().min(SHOWN_FIELDS)].join(", ");
                    format!(
                        "{name}, {} bytes, in state {}\n{:16}{fields}{more}",
                        said.bytes.len(),
                        said.states.join(", "),
                        ""
                    )
                }
                Action::Upgrade(handshake) => handshake.describe(step.by),
                Action::Open { .. } => format!("opens connection {}", step.channel + 1),
                _ => format!("closes connection {}", step.channel + 1),
            };
            _ = writeln!(text, "{:>4}  {}  {what}", at + 1, step.by);
        }
        conversations
            .push(json!({"name": name, "drive": baseline.drive, "reason": baseline.reason, "messages": messages}));
    }
    if flags.json {
        super::print_json(&json!({"conversations": conversations, "planned": planned, "notes": notes}))?;
    } else {
        super::print(&inert(&format!("{text}\nThe campaign works. Its plan has {planned} cases.\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The message's leaves, as a test or a binding names them.
fn fields(said: &Said) -> Vec<String> {
    let (name, mut fields) = (&said.message.name, Vec::new());
    said.message.tree.walk(&mut |path, node| {
        if !matches!(node.value, midfuzz_core::tree::Value::Children(_)) {
            fields.extend(path.label(name).get(name.len() + 1..).map(str::to_owned));
        }
    });
    fields
}
