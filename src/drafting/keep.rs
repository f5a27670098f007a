//! Writing down what was found, as files to edit, and reading it back for `--recording`.

use crate::campaign::Found;
use crate::failure::Failure;
use crate::run::write;
use crate::setup::{Setup, conversations};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::script::{Binding, Drive, Script};
use midfuzz_formats::{Format, infer};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const FOLDER: &str = "draft";
const FORMAT: &str = "format.mfdl";
const CHART: &str = "statechart.yaml";
const BINDINGS: &str = "bindings.json";

/// Bindings name steps and fields, so they hold only for the format that they were found with.
#[derive(Serialize, Deserialize)]
struct Stored {
    format: String,
    conversations: BTreeMap<String, Vec<Binding>>,
}

fn digest(format: &Format) -> String {
    let texts = format.bundle().files.into_iter().map(|(_, text)| text);
    format!("{:x}", texts.fold(Sha256::new(), Digest::chain_update).finalize())
}

/// Writes the bindings into the folder of a run or a recording, and the draft if the format was not given.
pub(crate) fn keep(setup: &Setup, dir: &Path) -> Result<(), Failure> {
    let mut all = setup.found.clone();
    all.extend(setup.recordings.iter().zip(&setup.baselines).map(|(of, it)| (of.name.clone(), it.bindings.clone())));
    all.retain(|_, bindings| !bindings.is_empty());
    if !all.is_empty() {
        let stored = Stored { format: digest(&setup.format), conversations: all };
        write(&dir.join(BINDINGS), &serde_json::to_string_pretty(&stored).expect("bindings have text keys"))?;
    }
    if !super::is_wanted(&setup.campaign) {
        return Ok(());
    }
    let folder =
        std::path::absolute(dir.join(FOLDER)).and_then(|folder| std::fs::create_dir_all(&folder).map(|()| folder));
    let folder = folder.map_err(|error| Failure::Start(format!("cannot write in {}: {error}", dir.display())))?;
    let found = write_beside(setup, &folder, [FORMAT, CHART], |name| folder.join(name).display().to_string())?;
    write(&folder.join("campaign.yaml"), &setup.campaign.compose_elsewhere(&found))
}

/// Writes the format and the chart under these names, and gives the keys of a campaign that uses them. `refer` says
/// what the campaign calls a file.
pub(crate) fn write_beside(
    setup: &Setup,
    folder: &Path,
    [format, chart]: [&str; 2],
    refer: impl Fn(&str) -> String,
) -> Result<Vec<Found>, Failure> {
    let (scripts, mut found) = (setup.scripts(), Vec::new());
    let (file, text) = setup.format.bundle().files.swap_remove(0);
    write(&folder.join(format), &text)?;
    found.push(match (&*file, setup.format.name()) {
        (infer::FILE_NAME | FORMAT, _) => {
            Found::text("format", &refer(format), "Inferred. Its comments say how sure each guess is.")
        }
        (_, "raw") => Found::text("format", "raw", "No format could be inferred."),
        (_, name) => {
            Found::text("format", name, &format!("Sure: it parses all of the traffic. {format} is a copy to edit."))
        }
    });
    if let Some(given) = &setup.chart {
        write(&folder.join(chart), given.source())?;
    } else {
        write(&folder.join(chart), &midfuzz_statecharts::learn::draft(&conversations(&scripts)))?;
        let about = "Guessed: it has only the orders that the recordings show.";
        found.extend(setup.campaign.statechart.is_none().then(|| Found::text("statechart", &refer(chart), about)));
    }
    found.extend(bindings(setup, &scripts).filter(|_| setup.campaign.bindings.is_empty()));
    Ok(found)
}

fn bindings(setup: &Setup, scripts: &[Script]) -> Option<Found> {
    let label = |conversation: &Conversation, step, path: &midfuzz_core::path::Path| {
        Some(path.label(&conversation.said(step)?.message.name))
    };
    let mut declared: Vec<crate::campaign::Binding> = Vec::new();
    for Script { conversation, bindings, .. } in scripts {
        for binding in bindings.iter().chain(setup.found.get(&conversation.name).into_iter().flatten()) {
            let (from, pattern) = (label(conversation, binding.from_step, &binding.from)?, binding.pattern.clone());
            let text = |pattern: &Option<_>| pattern.clone().map(String::from);
            let is_same = |it: &crate::campaign::Binding| {
                (&it.from, text(&it.pattern), &it.recode) == (&from, text(&pattern), &binding.recode)
            };
            let at = declared.iter().position(is_same).unwrap_or_else(|| {
                declared.push(crate::campaign::Binding {
                    from,
                    pattern,
                    recode: binding.recode.clone(),
                    to: Vec::new(),
                });
                declared.len() - 1
            });
            declared[at].to.extend(binding.to.iter().filter_map(|(step, path)| label(conversation, *step, path)));
            declared[at].to.sort();
            declared[at].to.dedup();
        }
    }
    let about = match !setup.baselines.is_empty() && setup.baselines.iter().all(|it| it.drive == Drive::Replay) {
        true => "Confirmed by the target: with these, a replay gets the usual replies.",
        false => "Likely: each came back in every recording.",
    };
    (!declared.is_empty()).then(|| Found::bindings(&declared, about))
}

/// The draft that was stored beside these recordings, as it may since have been edited, and its file.
pub(super) fn stored_format(dir: &Path) -> Result<Option<(Format, PathBuf)>, Failure> {
    let file = root(dir).join(FOLDER).join(FORMAT);
    let format = file.is_file().then(|| Format::load(FORMAT, &root(dir).join(FOLDER))).transpose().map_err(
        |error| match error {
            midfuzz_formats::LoadError::Source(error) => Failure::Source(error),
            other => Failure::Usage(other.to_string()),
        },
    )?;
    Ok(format.map(|format| (format, file)))
}

/// By conversation. There are none if they were found with another format.
pub(crate) fn stored_bindings(dir: &Path, format: &Format) -> Result<BTreeMap<String, Vec<Binding>>, Failure> {
    let file = root(dir).join(BINDINGS);
    let Ok(json) = std::fs::read(&file) else { return Ok(BTreeMap::new()) };
    let stored: Stored = serde_json::from_slice(&json).map_err(|error| {
        Failure::Usage(format!("{} cannot be read: {error}; remove it, and they are found anew", file.display()))
    })?;
    Ok(if stored.format == digest(format) { stored.conversations } else { BTreeMap::new() })
}

/// `--recording` may also name the folder of the recordings themselves.
fn root(dir: &Path) -> &Path {
    dir.parent().filter(|_| dir.ends_with("recordings") && !dir.join("recordings").is_dir()).unwrap_or(dir)
}
