//! Reproducers that leave the tool: a folder for each finding that is of use to someone who has no midfuzz.

mod locate;
mod number;
mod pcapng;
mod plan;
mod python;
mod repair;

use crate::store::{At, StoreError, make_private, remove_if_there};
use midfuzz_core::finding::Finding;
use midfuzz_core::outcome::Happened;
use midfuzz_core::script::Script;
use midfuzz_core::text::inert;
use midfuzz_core::{Bytes, Name, Side};
use std::fmt::Write;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const FOLDER: &str = "findings";
/// The address of a target that reads a file. The file itself is then the whole reproducer.
pub const FILE_ADDRESS: &str = "file://";

/// Writes `findings/F1/` in the run folder `dir`, in place of any earlier one, and returns its path.
/// `addresses` are the target's, one for each endpoint. `live` says that the run needed the live client.
pub fn export(
    dir: &Path,
    finding: &Finding,
    scripts: &[Script],
    addresses: &[String],
    live: bool,
) -> Result<PathBuf, StoreError> {
    let parent = dir.join(FOLDER);
    if parent.is_symlink() {
        return Err(StoreError::input(&parent, "it is a link, and midfuzz writes only inside the run. Remove it"));
    }
    let (folder, unfinished) = (parent.join(finding.id()), parent.join(format!("{}.new", finding.id())));
    let write = || -> io::Result<()> {
        remove_if_there(&unfinished)?;
        make_private(&unfinished)?;
        fs::write(unfinished.join("output.txt"), output(finding))?;
        let is_file = addresses.iter().any(|address| address == FILE_ADDRESS);
        for (at, case) in finding.reproducer.iter().enumerate() {
            let script = scripts.get(case.conversation);
            let sent = sent(finding, at, script);
            if is_file {
                let extension = script.and_then(|script| Path::new(&script.conversation.name).extension()?.to_str());
                let path = unfinished.join("input").with_extension(file_name(extension.unwrap_or("bin")));
                fs::write(path, sent.into_iter().map(|(_, bytes)| bytes).collect::<Vec<_>>().concat())?;
                continue;
            }
            for (nth, (name, bytes)) in sent.iter().enumerate() {
                fs::write(unfinished.join(format!("{:02}-{:03}-{}.bin", at + 1, nth + 1, file_name(name))), bytes)?;
            }
        }
        // Nothing but midfuzz can put a vector into a hook.
        let edits_hook = |case: &midfuzz_core::case::Case| {
            let conversation = scripts.get(case.conversation).map(|script| &script.conversation);
            case.edits.iter().any(|edit| conversation.is_some_and(|it| it.hook_at(edit.step).is_some()))
        };
        if !is_file && !finding.reproducer.iter().any(edits_hook) {
            fs::write(unfinished.join("exchange.pcapng"), pcapng::write(&finding.transcripts, addresses)?)?;
            let script = unfinished.join("reproduce.py");
            fs::write(&script, python::program(&plan::plan(dir, finding, scripts, addresses, live)))?;
            fs::set_permissions(script, Permissions::from_mode(0o755))?;
        }
        remove_if_there(&folder)?;
        fs::rename(&unfinished, &folder)
    };
    write().at(&folder).map(|()| folder)
}

/// Removes the folder of a finding that is no more.
pub(crate) fn withdraw(dir: &Path, number: u32) -> io::Result<()> {
    let parent = dir.join(FOLDER);
    if parent.is_symlink() { Ok(()) } else { remove_if_there(&parent.join(format!("F{number}"))) }
}

/// The messages that one case of the reproducer sent: as its transcript has them, or else as its edits make them.
fn sent(finding: &Finding, at: usize, script: Option<&Script>) -> Vec<(Name, Bytes)> {
    let target = script.map_or(Side::Server, |script| script.conversation.target);
    match finding.transcripts.get(at).filter(|transcript| !transcript.entries.is_empty()) {
        Some(transcript) => (transcript.entries.iter())
            .filter_map(|entry| match &entry.what {
                Happened::Said { name, bytes, .. } if entry.by != target => Some((name.clone(), bytes.clone())),
                _ => None,
            })
            .collect(),
        None => {
            let rendered = script.and_then(|script| script.render(&finding.reproducer[at], &[]).ok());
            rendered.into_iter().flatten().map(|sent| (sent.edited.name, sent.bytes)).collect()
        }
    }
}

/// A message may be named by its own first word, which can be anything.
fn file_name(name: &str) -> String {
    name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn output(finding: &Finding) -> String {
    let symptom = &finding.symptom;
    let mut text = format!("{}: {}\n{}\n", finding.id(), finding.title, symptom.detail);
    if !symptom.stack.is_empty() {
        text.push_str("\nStack, innermost first:\n");
        symptom.stack.iter().enumerate().for_each(|(at, frame)| _ = writeln!(text, "  #{at} {frame}"));
    }
    match symptom.output.trim_end() {
        "" => text.push_str("\nNo output of the target was kept.\n"),
        output => _ = writeln!(text, "\nThe end of the target's output:\n{output}"),
    }
    inert(&text)
}
