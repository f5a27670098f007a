//! Conversations that come from files: samples and captures.

use crate::campaign::{Campaign, Style};
use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_capturers::file;
use midfuzz_core::codec::Framing;
use midfuzz_core::recording::{Recording, Traffic};
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

/// Each worker holds every conversation, as bytes and as trees.
const MOST_SAMPLES: usize = 10_000;
const MOST_BYTES: usize = 512 << 20;

/// The recordings, with names that no client has, and warnings.
pub(crate) fn load(setup: &Setup) -> Result<(Vec<Recording>, Vec<String>), Failure> {
    let campaign = &setup.campaign;
    let (mut recordings, mut warnings, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, given) in campaign.samples.iter().enumerate() {
        let unusable = |path: &Path, error: io::Error| {
            let help = "name a valid file of the kind that the target reads, or a folder of them";
            campaign.fault("samples", index, format!("cannot use the sample {}: {error}", path.display()), help)
        };
        for path in files_at(given).map_err(|error| unusable(given, error))? {
            let content = file::read(&path).map_err(|error| unusable(&path, error))?;
            bytes += content.len();
            if recordings.len() >= MOST_SAMPLES || bytes > MOST_BYTES {
                let limit = format!("a run takes {MOST_SAMPLES} samples and {} MiB at most", MOST_BYTES >> 20);
                return Err(unusable(&path, io::Error::other(limit)));
            }
            recordings.push(sample(setup, &path, content));
        }
    }
    for path in &campaign.captures {
        let (mut flows, more) =
            crate::capture::recordings(path, &setup.format, campaign.capture_port, campaign.side())?;
        warnings.extend(keep_carried(campaign, &mut flows)?);
        recordings.extend(flows);
        warnings.extend(more);
    }
    let mut taken: HashSet<String> = campaign.clients.iter().map(|client| client.name.clone()).collect();
    for recording in &mut recordings {
        let others = (2..).map(|n| format!("{n}-{}", recording.name));
        let name = std::iter::once(recording.name.clone()).chain(others).find(|name| taken.insert(name.clone()));
        recording.name = name.unwrap_or_default();
    }
    Ok((recordings, warnings))
}

/// Leaves out datagrams for a target that takes a stream, and the reverse. Gives a warning if that is some of them,
/// and fails if it is all.
pub(crate) fn keep_carried(campaign: &Campaign, recordings: &mut Vec<Recording>) -> Result<Option<String>, Failure> {
    let (address, all) = (&campaign.connect[0], recordings.len());
    let Some(carried) = address.scheme.framing().filter(|_| campaign.style() != Style::Reader) else { return Ok(None) };
    let differs = |what: &Traffic| matches!(what, Traffic::Open { endpoint: 0, framing } if *framing != carried);
    let mut others = recordings.extract_if(.., |recording| recording.events.iter().any(|event| differs(&event.what)));
    let Some(first) = others.next() else { return Ok(None) };
    let (count, (kind, scheme)) =
        (1 + others.count(), if carried == Framing::Stream { ("datagrams", "udp") } else { ("a stream", "tcp") });
    let message = format!("`{}` is {kind}, which {address} does not carry", first.name);
    if count == all {
        return Err(campaign.fault("connect", 0, message, format!("give `--connect '{scheme}://127.0.0.1:{{port}}'`")));
    }
    Ok(Some(format!("{message}; {count} such conversations are left out")))
}

/// The file itself, or those in the folder that are not hidden, by name.
pub(crate) fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !std::fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file() && !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    if files.is_empty() { Err(io::Error::other("the folder holds no file")) } else { Ok(files) }
}

/// For a reader, a file is a stream of messages unless the format fits it only as one datagram, as DNS does.
fn sample(setup: &Setup, path: &Path, content: midfuzz_core::Bytes) -> Recording {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let as_one = |framing| file::recording(name.to_string(), content.clone(), framing);
    let fits = |framing| setup.script(&as_one(framing)).conversation.sent().all(|(_, said)| said.unfit.is_none());
    let datagram = match setup.campaign.style() {
        Style::Reader => !fits(Framing::Stream) && fits(Framing::Datagram),
        _ => setup.campaign.connect[0].scheme.framing() == Some(Framing::Datagram),
    };
    as_one(if datagram { Framing::Datagram } else { Framing::Stream })
}
