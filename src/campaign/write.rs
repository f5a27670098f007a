//! Writing a campaign file: the flags that were given, and every other key as a comment to start from.

use super::setting::{Entry, Setting, Value};
use super::{Binding, Campaign, Flags, current_folder, folder_of};
use crate::failure::Failure;
use std::path::{Path, PathBuf};

const HEAD: &str = "\
# A midfuzz campaign. `midfuzz check FILE` tries it unmutated; `midfuzz run FILE` fuzzes.
# Commands run in this file's folder, with no shell. {dir} is a scratch folder, emptied at each restart.
";

/// Each key, what it is for, and an example.
#[rustfmt::skip]
const SECTIONS: &[(&str, &str, &str)] = &[
    ("target", "The program under test. {port} is a port picked for it. Leave it out to attach to one that runs.",
        " mosquitto -p {port}"),
    ("folder", "Where commands run and paths start, if not in this file's folder.", " ."),
    ("env", "Variables for the target.", "\n  LOG_LEVEL: debug"),
    ("files", "Written into {dir} at each start.", "\n  daemon.conf: |\n    listener {port} 127.0.0.1"),
    ("connect", "Where the target listens: tcp://, udp://, tls://, unix:// or serial://.", " tcp://127.0.0.1:{port}"),
    ("tls", "For tls:// and STARTTLS. By default the server is offered what the client offers.",
        "\n  server_name: example.test\n  alpn: [http/1.1]"),
    ("writable", "Paths outside {dir} that the target may really change.", " [coverage]"),
    ("allow_remote", "Hosts beyond loopback that you own or may test.", " [192.0.2.7]"),
    ("clients", "Each is one conversation. Here {port} is where midfuzz listens.",
        "\n  - mosquitto_pub -h 127.0.0.1 -p {port} -t a/b -m hi -q 1"),
    ("recording", "The conversations of `midfuzz record` or of an earlier run.", " recorded"),
    ("samples", "Files to change, or folders of them. The target reads {file}, or else its standard input.", " [samples]"),
    ("captures", "pcap or pcapng files. Each flow is one conversation.", " [session.pcap]"),
    ("capture_port", "The server's port in the captures.", " 1883"),
    ("server", "To test a client: the real server. The target then connects to {port}.", " mosquitto -p {port}"),
    ("listen", "For clients that midfuzz cannot launch: stand here as a proxy. A port alone is on loopback.", " 1883"),
    ("share", "With listen: change this share of the messages that pass.", " 10%"),
    ("role", "Which side the target is: server or client.", " server"),
    ("format", "A name from `midfuzz format list`, or an MFDL file. With none, one is recognised or inferred.", " mqtt"),
    ("hooks", "Use the program's hooks: on, off, or a format for them and the libraries that have them.", " on"),
    ("hook_mode", "With hooks and no client: auto, restart, fork or persistent.", " auto"),
    ("statechart", "A built-in name, a file, or none.", " none"),
    ("drive", "live runs the client for each case; replay plays its recorded side; auto chooses.", " auto"),
    ("bindings", "Values that the target hands out and later messages must carry.",
        "\n  - from: WELCOME.token\n    to: GET.token"),
    ("tests", "Test only these states, messages and fields.", "\n  - message: CONNECT\n    field: client_id"),
    ("sequences", "Send these messages in order, each line as one case. With no tests, run nothing else.",
        "\n  - CONNECT PUBLISH CONNECT"),
    ("dictionary", "Words of your own to try.", r" [admin, '\xff\xfe']"),
    ("dictionary_files", "More words, in AFL's notation or one on each line.", " [words.dict]"),
    ("plugins", "Programs that add algorithms, oracles and repairs.", " [./sign.py]"),
    ("destructive", "Also generate messages that the format marks destructive.", " false"),
    ("pack", "Grow up to this many buffers in one case.", " 1"),
    ("feedback", "What guides cases beyond the plan: edges of an instrumented build, replies, none, or auto.", " auto"),
    ("anomalies", "Watch for behaviour that passing cases never showed: on, or the kinds of event.", " [replies, logs]"),
    ("knowledge", "A knowledge base of incidents. Each finding is looked up in it, and then added.", " incidents.db"),
    ("skip_known_faults", "Spend no more cases on a fault that has been found.", " true"),
    ("fail_on", "Regular expressions that fail a case.", "\n  replies: ['Linux version \\d']\n  logs: ['assertion .* failed']"),
    ("reference", "Another build, given the same cases. Where its outputs differ is a finding.", " ./old-build -p {port}"),
    ("compare", "Hold outputs against the recording, or a folder or dataset; and say what counts as the same.",
        "\n  against: recording\n  ignore: [timestamp]\n  tolerance: {temperature: 0.5}\n  order: channel"),
    ("system", "For an application behind an MQTT broker, in place of clients: the broker, and data from its sensors.",
        "\n  broker: mosquitto -p {port}\n  datasets: [day.jsonl]\n  actuators: [home/+/valve]\n  speed: 60"),
    ("leaks", "Look for memory leaks in a target built with a sanitizer.", " true"),
    ("known", "Findings that do not fail the run.", "\n  - signature: as the report gives it\n    note: why it may stay"),
    ("cases", "End after this many cases.", " 100000"),
    ("time", "End after this long.", " 5m"),
    ("seed", "The seed of the random cases.", " 1"),
    ("jobs", "How many workers, each with a target of its own.", " 2"),
    ("fresh", "A new target for each case: restart, or fork a daemon that has one thread. auto, only where needed.", " auto"),
    ("out", "The run folder. One that exists is never overwritten.", " run"),
    ("timeouts", "The wait for a reply is derived from the baseline unless it is given.",
        "\n  start: 30s\n  reply: auto\n  hang: 3s\n  settle: 1s"),
    ("limits", "A target that uses more fails the case.", "\n  memory: 2GB\n  descriptors: 1000\n  processes: 256"),
    ("device", "Commands for a target that midfuzz cannot see.",
        "\n  health: ./is-alive\n  restart: ./power-cycle\n  reset: ./clear-state\n  log: ./print-log"),
    ("rate", "At most this many cases a second.", " 20"),
    ("report", "For the head of the test plan and the report.",
        "\n  title: Evaluation of the broker\n  product: Mosquitto\n  version: 2.0.11\n  client: who asked\n  evaluator: who signs"),
    ("requirements", "What must hold. The report gives each a verdict, from the cases that its tests name.",
        "\n  - id: REQ-1\n    text: No CONNECT stops the broker.\n    property: availability\n    control: preventive\n    tests:\n      - message: CONNECT\n    broken_by: [crash, hang]"),
];

/// A key whose value midfuzz worked out, and how sure that is.
pub(crate) struct Found {
    key: &'static str,
    /// What follows the colon.
    spelled: String,
    about: String,
}

impl Found {
    pub(crate) fn text(key: &'static str, value: &str, about: &str) -> Found {
        Found { key, spelled: format!(" {}", scalar(value)), about: about.into() }
    }

    pub(crate) fn bindings(bindings: &[Binding], about: &str) -> Found {
        let item = |Binding { from, pattern, recode, to }: &Binding| {
            let pattern = pattern.clone().map(|it| format!("\n    pattern: {}", scalar(&String::from(it))));
            let steps: Vec<&str> = recode.iter().map(|step| step.name()).collect();
            let steps = (!steps.is_empty()).then(|| format!("\n    recode: [{}]", steps.join(", ")));
            let to: String = to.iter().map(|field| format!("\n      - {}", scalar(field))).collect();
            format!(
                "\n  - from: {}{}{}\n    to:{to}",
                scalar(from),
                pattern.unwrap_or_default(),
                steps.unwrap_or_default()
            )
        };
        Found { key: "bindings", spelled: bindings.iter().map(item).collect(), about: about.into() }
    }
}

impl Campaign {
    /// The campaign as a file for another folder, where it starts a run of its own.
    pub(crate) fn compose_elsewhere(&self, found: &[Found]) -> String {
        let given = self.written.settings.as_ref().and_then(|it| it.entries().ok()).unwrap_or_default();
        let given: Vec<Entry> = given.iter().filter(|entry| entry.key != "out").cloned().collect();
        let folder = Found::text("folder", &self.folder.display().to_string(), "Where this run started.");
        sections(&given, &found.iter().chain([&folder]).collect::<Vec<_>>())
    }
}

/// The file to write (`campaign.yaml` unless the flags name one) and its text. With flags that describe a target or a
/// conversation, they must make a whole campaign; with none, the text is a template.
pub(crate) fn compose(flags: &Flags, found: &[Found]) -> Result<(PathBuf, String), Failure> {
    let (file, given) = flags.settings();
    let file = file.unwrap_or_else(|| "campaign.yaml".into());
    let (folder, current) = (folder_of(&file)?, current_folder()?);
    let has = |key: &str| given.entries().is_ok_and(|entries| entries.iter().any(|entry| entry.key == key));
    let whole = (has("target") || has("connect"))
        && ["clients", "recording", "samples", "captures", "server", "listen", "system"].into_iter().any(has);
    if whole {
        Campaign::assemble(None, given.clone(), folder.clone(), &current)?;
    } else {
        let campaign = super::read::campaign(&given, folder.clone(), &current);
        let campaign = campaign.map_err(|problem| problem.into_failure(None))?;
        campaign.check_remote(&campaign.allow_remote)?;
    }
    let given = rebased(given, &current, &folder);
    Ok((file, sections(given.entries().unwrap_or_default(), &found.iter().collect::<Vec<_>>())))
}

fn sections(entries: &[Entry], found: &[&Found]) -> String {
    let mut text = HEAD.to_owned();
    for (key, about, example) in SECTIONS {
        text += &format!("\n# {about}\n");
        if let Some(Found { spelled, about, .. }) = found.iter().find(|found| found.key == *key) {
            text += &format!("# {about}\n{key}:{spelled}\n");
            continue;
        }
        match entries.iter().find(|entry| entry.key == *key) {
            Some(entry) => text += &format!("{key}:{}\n", spell(&entry.setting, 1)),
            None => text.extend(format!("{key}:{example}").lines().map(|line| format!("# {line}\n"))),
        }
    }
    text
}

/// The flags, with their paths as from another folder.
pub(super) fn rebased(mut flags: Setting, from: &Path, to: &Path) -> Setting {
    if let (Value::Map(entries), true) = (&mut flags.value, from != to) {
        entries.iter_mut().for_each(|entry| rebase(entry, from, to));
    }
    flags
}

/// Makes a path that was typed in one folder mean the same in another.
fn rebase(entry: &mut Entry, from: &Path, to: &Path) {
    if let (Value::Map(inner), "system" | "compare") = (&mut entry.setting.value, &*entry.key) {
        return inner.iter_mut().for_each(|entry| rebase(entry, from, to));
    }
    let named = matches!(&*entry.key, "format" | "statechart" | "hooks");
    let is_expected = entry.key == "against" && entry.setting.choice(&["recording", "none"]).is_err();
    if !named
        && !is_expected
        && !matches!(
            &*entry.key,
            "datasets" | "writable" | "recording" | "samples" | "captures" | "dictionary_files" | "knowledge" | "out"
        )
    {
        return;
    }
    let items = match &mut entry.setting.value {
        Value::List(items) => items.iter_mut().map(|item| &mut item.value).collect(),
        value => vec![value],
    };
    for item in items {
        if let Value::Text(text) = item
            && (!named || text.contains(['.', '/']))
        {
            let moved = |file: &str| {
                let full = from.join(file.trim());
                full.strip_prefix(to).map_or(full.clone(), |inside| Path::new(".").join(inside))
            };
            let several = super::read::each_file(text, from, moved).filter(|_| entry.key == "format");
            *text = several.unwrap_or_else(|| moved(text).display().to_string());
        }
    }
}

/// What follows a key's colon or an item's dash.
fn spell(setting: &Setting, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let inner = |setting| spell(setting, depth + 1);
    match &setting.value {
        Value::Nothing => String::new(),
        Value::Text(text) => format!(" {}", scalar(text)),
        Value::List(items) => items.iter().map(|item| format!("\n{indent}- {}", inner(item).trim_start())).collect(),
        Value::Map(entries) => {
            entries.iter().map(|entry| format!("\n{indent}{}:{}", entry.key, inner(&entry.setting))).collect()
        }
    }
}

/// The plainest spelling that reads back as `text`.
fn scalar(text: &str) -> String {
    let reads_back = |spelled: &String| {
        let read = super::yaml::parse(&format!("key: {spelled}\n"));
        read.is_ok_and(|map| map.entries().is_ok_and(|all| all[0].setting.text().is_ok_and(|read| read == text)))
    };
    let escaped = || {
        let escape = |c: char| match c {
            '"' | '\\' => format!("\\{c}"),
            ' '..='~' => c.to_string(),
            _ => format!("\\U{:08x}", c as u32),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    };
    let simple = [text.to_owned(), format!("'{}'", text.replace('\'', "''"))];
    simple.into_iter().filter(|_| !text.contains(char::is_control)).find(reads_back).unwrap_or_else(escaped)
}
