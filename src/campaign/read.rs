//! From settings to a campaign: the keys, and what each may hold.

use super::setting::{Entry, Keys, Origin, Result, Setting, Value};
use super::{Address, Binding, Campaign, Client, Command, Device, FailOn, Known, Limits, Timeouts, Written};
use super::{address, compare, dictionary, system};
use crate::feedback::Feedback;
use crate::proxy;
use midfuzz_core::finding::Kind;
use midfuzz_core::script::{Drive, Pattern};
use midfuzz_core::{Bytes, Side, path};
use midfuzz_testlogic::Aim;
use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "target", "folder", "env", "files", "connect", "tls", "writable", "allow_remote", "client", "clients", "recording",
    "samples", "captures", "capture_port", "server", "listen", "share", "feedback", "anomalies", "knowledge",
    "plugins", "fresh",
    "hooks", "hook_mode", "role", "format", "statechart", "drive",
    "bindings", "tests", "dictionary", "dictionary_files", "destructive", "pack", "skip_known_faults", "fail_on",
    "sequences", "leaks", "known", "cases", "time", "seed", "jobs", "out", "timeouts", "limits", "device", "rate",
    "report", "requirements",
    "reference", "compare", "system",
];

const MAX_JOBS: u64 = 1024;
const MAX_PACK: u64 = 1024;

/// A path in the file starts from the file's folder, and one in a flag from the current folder.
struct Folders<'a> {
    file: &'a Path,
    current: &'a Path,
}

pub(super) fn campaign(settings: &Setting, folder: PathBuf, current: &Path) -> Result<Campaign> {
    let keys = settings.keys(KEYS)?;
    let (folders, default) = (Folders { file: &folder, current }, Campaign::default());
    let drives = [None, Some(Drive::Live), Some(Drive::Replay)];
    Ok(Campaign {
        target: keys.one("target", Command::read)?,
        env: templates(keys.get("env"), variable)?,
        files: files(keys.get("files"))?,
        connect: keys.one("connect", connect)?.unwrap_or(default.connect),
        tls: super::tls::Tls::read(&keys.within("tls", super::tls::KEYS)?, &|path| folders.path(path))?,
        writable: keys.each("writable", |path| folders.path(path))?,
        allow_remote: keys.each("allow_remote", address::read_host)?,
        clients: clients(&keys)?,
        recording: keys.one("recording", |path| folders.path(path))?,
        samples: keys.each("samples", |path| folders.path(path))?,
        captures: keys.each("captures", |path| folders.path(path))?,
        capture_port: keys.one("capture_port", |port| port.number(1..=u16::MAX.into()))?.map(|port| port as u16),
        listen: keys.one("listen", |it| proxy::address(&it.name()?).map_err(|(why, help)| it.problem(why, help)))?,
        share: keys.one("share", |it| proxy::share(&it.name()?).map_err(|(why, help)| it.problem(why, help)))?,
        server: keys.one("server", Command::read)?,
        role: keys.one("role", |role| role.choice(&["server", "client"]))?.map(|at| [Side::Server, Side::Client][at]),
        format: keys.one("format", |name| folders.format(name))?,
        hooks: super::hooks::Hooks::read(&keys, &|path| folders.path(path))?,
        statechart: keys.one("statechart", |name| folders.name_or_path(name))?,
        drive: keys.one("drive", |drive| drive.choice(&["auto", "live", "replay"]))?.and_then(|at| drives[at]),
        bindings: keys.each("bindings", binding)?,
        tests: keys.each("tests", test)?,
        sequences: keys.each("sequences", |sequence| {
            Ok(sequence.items().iter().map(Setting::name).collect::<Result<Vec<_>>>()?.join(" "))
        })?,
        plugins: keys.each("plugins", super::Plugin::read)?,
        dictionary: words(&keys, &folders)?,
        destructive: keys.one("destructive", Setting::switch)?.unwrap_or(default.destructive),
        feedback: Feedback::ALL[keys.one("feedback", |feedback| feedback.choice(&Feedback::NAMES))?.unwrap_or(0)],
        anomalies: super::Anomalies::read(&keys)?,
        knowledge: keys.one("knowledge", |path| folders.path(path))?,
        pack: keys.one("pack", |pack| pack.number(1..=MAX_PACK))?.map_or(default.pack, |pack| pack as usize),
        skip_known_faults: keys.one("skip_known_faults", Setting::switch)?.unwrap_or(default.skip_known_faults),
        fail_on: fail_on(&keys.within("fail_on", &["replies", "logs"])?)?,
        reference: keys.one("reference", Command::read)?,
        compare: compare::Compare::read(&keys.within("compare", compare::KEYS)?, &|path| folders.path(path))?,
        system: system::System::read(&keys.within("system", system::KEYS)?, &|path| folders.path(path))?,
        leaks: keys.one("leaks", Setting::switch)?.unwrap_or(default.leaks),
        known: keys.each("known", known)?,
        cases: keys.one("cases", |cases| cases.number(1..=u64::MAX))?,
        time: keys.one("time", Setting::time)?,
        seed: keys.one("seed", |seed| seed.number(0..=u64::MAX))?,
        jobs: keys.one("jobs", |jobs| jobs.number(1..=MAX_JOBS))?.map(|jobs| jobs as usize),
        fresh: keys.one("fresh", super::Fresh::read)?.unwrap_or_default(),
        shard: None,
        out: keys.one("out", |path| folders.path(path))?,
        timeouts: timeouts(&keys.within("timeouts", &["start", "reply", "hang", "settle"])?)?,
        limits: limits(&keys.within("limits", &["memory", "descriptors", "processes"])?)?,
        device: device(&keys.within("device", &["health", "restart", "reset", "log"])?)?,
        rate: keys.one("rate", Setting::rate)?,
        report: super::evaluation::about(&keys)?,
        requirements: super::evaluation::requirements(&keys)?,
        written: Written { source: None, settings: None, origins: origins(settings.entries()?) },
        folder,
    })
}

/// Keys inside a map are also kept, as `device.restart`.
fn origins(entries: &[Entry]) -> BTreeMap<String, Vec<Origin>> {
    let mut all = BTreeMap::new();
    for Entry { key, setting, .. } in entries {
        let of_items = setting.items().iter().map(|item| item.origin.clone()).collect();
        match (&**key, &setting.value) {
            (_, Value::Nothing) => {}
            ("client", _) => _ = all.insert("clients".into(), vec![setting.origin.clone()]),
            (_, Value::Map(inner)) => {
                all.extend(origins(inner).into_iter().map(|(inner, origins)| (format!("{key}.{inner}"), origins)));
                all.insert(key.clone(), of_items);
            }
            _ => _ = all.insert(key.clone(), of_items),
        }
    }
    all
}

/// A format of several parts, `http,a.xsd,b.xsd#ROOT`, with each file moved. `None` if it has one part.
pub(super) fn each_file(format: &str, base: &Path, moved: impl Fn(&str) -> PathBuf) -> Option<String> {
    let (files, root) = format.split_at(format.rfind('#').unwrap_or(format.len()));
    let part = |part: &str| if part.contains(['.', '/']) { moved(part).display().to_string() } else { part.into() };
    let is_several = files.contains(',') && !base.join(files).is_file() && !base.join(format).is_file();
    is_several.then(|| files.split(',').map(part).collect::<Vec<_>>().join(",") + root)
}

impl Folders<'_> {
    fn path(&self, setting: &Setting) -> Result<PathBuf> {
        let name = setting.name()?;
        if name.starts_with("~/") {
            return Err(setting.problem("only a shell knows `~`", "write the path in full"));
        }
        let base = if matches!(setting.origin, Origin::File(_)) { self.file } else { self.current };
        Ok(base.join(name).components().collect())
    }

    fn format(&self, setting: &Setting) -> Result<String> {
        let base = if matches!(setting.origin, Origin::File(_)) { self.file } else { self.current };
        let several = each_file(&setting.name()?, base, |file| base.join(file).components().collect());
        several.map_or_else(|| self.name_or_path(setting), Ok)
    }

    /// No built-in name has a dot or a slash.
    fn name_or_path(&self, setting: &Setting) -> Result<String> {
        let name = setting.name()?;
        if name.contains(['.', '/']) { Ok(self.path(setting)?.display().to_string()) } else { Ok(name) }
    }
}

fn connect(setting: &Setting) -> Result<Vec<Address>> {
    match setting.items() {
        [one] => Ok(vec![Address::read(one)?]),
        _ => Err(setting.problem("`connect` takes one address", "write a campaign for each address")),
    }
}

fn templates(map: Option<&Setting>, name: fn(&Entry) -> Result<String>) -> Result<BTreeMap<String, String>> {
    let template = |entry: &Entry| match entry.setting.value {
        Value::Nothing => Ok((name(entry)?, String::new())),
        _ => Ok((name(entry)?, entry.setting.text()?.to_owned())),
    };
    map.map_or(Ok(&[][..]), Setting::entries)?.iter().map(template).collect()
}

fn variable(entry: &Entry) -> Result<String> {
    if entry.key.is_empty()
        || entry.key.contains(['=', '\0'])
        || entry.setting.text().is_ok_and(|text| text.contains('\0'))
    {
        return Err(entry.origin.problem("this cannot be put into an environment", "write `NAME: value`, with no NUL"));
    }
    Ok(entry.key.clone())
}

fn files(map: Option<&Setting>) -> Result<BTreeMap<String, String>> {
    let files = templates(map, file_name)?;
    let mut seen = HashSet::new();
    for entry in map.map_or(Ok(&[][..]), Setting::entries)? {
        let name = file_name(entry)?;
        let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
        let twice = folders.find(|folder| files.contains_key(*folder)).or(seen.contains(&name).then_some(&name));
        if let Some(twice) = twice {
            return Err(entry.origin.problem(format!("`{twice}` is already a file"), "give each a name of its own"));
        }
        seen.insert(name);
    }
    Ok(files)
}

fn file_name(entry: &Entry) -> Result<String> {
    let typed = entry.key.strip_prefix("{dir}/").unwrap_or(&entry.key);
    let path: PathBuf = Path::new(typed).components().filter(|part| *part != Component::CurDir).collect();
    let inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !inside || path.file_name().is_none() || typed.ends_with('/') || typed.contains('\0') {
        let help = "write a name such as `daemon.conf` or `etc/users`, with no `..` and no `/` at either end";
        return Err(entry.origin.problem(format!("`{}` is not a file inside {{dir}}", entry.key), help));
    }
    Ok(path.display().to_string())
}

fn clients(keys: &Keys) -> Result<Vec<Client>> {
    let settings = match (keys.get("client"), keys.get("clients")) {
        (Some(one), Some(_)) => return Err(one.problem("both `client` and `clients`", "list them all under `clients`")),
        (Some(one), None) => std::slice::from_ref(one),
        (None, all) => all.map_or(&[][..], Setting::items),
    };
    let mut clients = settings.iter().map(client).collect::<Result<Vec<_>>>()?;
    let mut taken = HashSet::new();
    for (client, setting) in clients.iter().zip(settings).filter(|(client, _)| !client.name.is_empty()) {
        if !taken.insert(client.name.clone()) {
            return Err(setting.problem(format!("two clients are named `{}`", client.name), "rename one"));
        }
    }
    let mut counts = BTreeMap::new();
    for client in clients.iter_mut().filter(|client| client.name.is_empty()) {
        let program = client.run[0].words[0].rsplit('/').find(|part| !part.is_empty()).unwrap_or("client");
        let count = counts.entry(program.to_owned()).or_insert(0);
        while client.name.is_empty() || !taken.insert(client.name.clone()) {
            *count += 1;
            client.name = if *count == 1 { program.to_owned() } else { format!("{program}-{count}") };
        }
    }
    Ok(clients)
}

/// With an empty name if the user gave none.
fn client(setting: &Setting) -> Result<Client> {
    if !matches!(setting.value, Value::Map(_)) {
        return Ok(Client { run: vec![Command::read(setting)?], ..Client::default() });
    }
    let keys = setting.keys(&["name", "background", "run"])?;
    let command = |setting: &Setting| match &setting.value {
        Value::Text(text) if text.starts_with('-') => {
            let help = "each item here is a whole command; write one as a line of text, or as a list inside the list";
            Err(setting.problem(format!("`{text}` is not a program"), help))
        }
        _ => Command::read(setting),
    };
    let (background, run) = (keys.each("background", command)?, keys.each("run", command)?);
    if run.is_empty() {
        return Err(setting.problem("this client has nothing to run", "add `run: CMD`; the conversation ends with it"));
    }
    Ok(Client { name: keys.one("name", Setting::name)?.unwrap_or_default(), background, run })
}

fn binding(setting: &Setting) -> Result<Binding> {
    let keys = setting.keys(&["from", "pattern", "recode", "to"])?;
    let from = keys.one("from", field)?;
    let from = from.ok_or_else(|| setting.problem("this binding has no source", "add `from: MESSAGE.field`"))?;
    let steps = midfuzz_core::recode::Recode::NAMED;
    let recode = keys.each("recode", |step| Ok(steps[step.choice(&steps.map(|(name, _)| name))?].1))?;
    Ok(Binding { from, pattern: keys.one("pattern", Setting::pattern)?, recode, to: keys.each("to", field)? })
}

fn field(setting: &Setting) -> Result<String> {
    let name = setting.name()?;
    name.parse::<path::Path>().map_err(|message| setting.problem(message, "`midfuzz check` shows the messages"))?;
    Ok(name)
}

pub(super) fn test(setting: &Setting) -> Result<Aim> {
    let keys = setting.keys(&["state", "message", "field", "algorithms"])?;
    Ok(Aim {
        state: keys.one("state", Setting::name)?,
        message: keys.one("message", Setting::name)?,
        field: keys.one("field", field)?,
        algorithms: keys.each("algorithms", Setting::name)?,
    })
}

/// Each word once, in the order given.
fn words(keys: &Keys, folders: &Folders) -> Result<Vec<Bytes>> {
    let mut words = keys.each("dictionary", dictionary::word)?;
    words.extend(keys.each("dictionary_files", |file| dictionary::file(file, &folders.path(file)?))?.concat());
    let mut seen = HashSet::new();
    words.retain(|word| seen.insert(word.to_vec()));
    Ok(words)
}

fn fail_on(keys: &Keys) -> Result<FailOn> {
    let pattern = |setting: &Setting| match setting.pattern()? {
        Pattern(regex) if regex.is_match(b"") && regex.is_match(b"\x01") => {
            Err(setting.problem("this pattern matches anything, so every case would fail", "make it need some text"))
        }
        pattern => Ok(pattern),
    };
    Ok(FailOn { replies: keys.each("replies", pattern)?, logs: keys.each("logs", pattern)? })
}

fn known(setting: &Setting) -> Result<Known> {
    if !matches!(setting.value, Value::Map(_)) {
        return Ok(Known { signature: setting.name()?, note: None });
    }
    // A signature such as `hang: busy loop` is a key and a value to YAML, unless it is quoted.
    if let [Entry { key, setting, .. }] = setting.entries()?
        && serde_json::from_value::<Kind>(key.as_str().into()).is_ok()
    {
        return Ok(Known { signature: format!("{key}: {}", setting.name()?), note: None });
    }
    let keys = setting.keys(&["signature", "note"])?;
    let missing = || setting.problem("this finding has no signature", "add `signature:`, as the report gives it");
    let signature = keys.one("signature", Setting::name)?.ok_or_else(missing)?;
    Ok(Known { signature, note: keys.one("note", Setting::name)? })
}

fn timeouts(keys: &Keys) -> Result<Timeouts> {
    let default = Timeouts::default();
    Ok(Timeouts {
        start: keys.one("start", Setting::time)?.unwrap_or(default.start),
        reply: keys.one("reply", |reply| reply.unless("auto", Setting::time))?.flatten(),
        hang: keys.one("hang", Setting::time)?.unwrap_or(default.hang),
        settle: keys.one("settle", Setting::wait)?.unwrap_or(default.settle),
    })
}

fn limits(keys: &Keys) -> Result<Limits> {
    let default = Limits::default();
    let count = |limit: &Setting| limit.unless("none", |limit| limit.number(1..=u32::MAX.into()));
    Ok(Limits {
        memory: keys.one("memory", |limit| limit.unless("none", Setting::memory))?.unwrap_or(default.memory),
        descriptors: keys.one("descriptors", count)?.unwrap_or(default.descriptors),
        processes: keys.one("processes", count)?.unwrap_or(default.processes),
    })
}

fn device(keys: &Keys) -> Result<Device> {
    let command = |key| keys.one(key, Command::read);
    Ok(Device {
        health: command("health")?,
        restart: command("restart")?,
        reset: command("reset")?,
        log: command("log")?,
    })
}
