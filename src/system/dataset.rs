//! Dataset files: JSON Lines, with a header and then one event on each line.

use super::packet::Publication;
use super::topic;
use crate::failure::Failure;
use base64::prelude::{BASE64_STANDARD, Engine};
use midfuzz_core::text::suggest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
const MAX_FILE: u64 = 512 << 20;
const MAX_PAYLOAD: usize = 16 << 20;
/// Ten years.
const MAX_SECONDS: f64 = 315_360_000.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    /// The version of the format.
    pub(crate) dataset: u32,
    pub(crate) origin: Origin,
    /// The broker, campaign or dataset that it came from.
    pub(crate) from: String,
    /// How: the seed, or the disturbance.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) by: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) started: String,
    /// The filters of the actuators that were listened to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) actuators: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Recorded,
    Generated,
    Mutated,
    #[default]
    Written,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) micros: u64,
    pub(crate) what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum What {
    Sensor(Publication),
    Actuator(Publication),
    /// Events may be missing from here until `Resumed`, for this reason.
    Gap(String),
    Resumed,
    End,
}

pub(crate) struct Dataset {
    pub(crate) header: Header,
    /// In order of time.
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    time: f64,
    role: Option<String>,
    mark: Option<String>,
    topic: Option<String>,
    /// `null` is a payload too.
    #[serde(default, deserialize_with = "present")]
    payload: Option<Value>,
    base64: Option<String>,
    #[serde(default)]
    qos: u8,
    #[serde(default)]
    retain: bool,
    #[serde(default)]
    note: String,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl Header {
    pub(crate) fn new(origin: Origin, from: impl ToString) -> Header {
        let now = || humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
        let started = (origin == Origin::Recorded).then(now).unwrap_or_default();
        Header { dataset: VERSION, origin, from: from.to_string(), started, ..Header::default() }
    }

    fn read(line: Value) -> Result<Header, String> {
        let header: Header = serde_json::from_value(line).map_err(|error| error.to_string())?;
        if header.dataset > VERSION {
            return Err(format!("it has format version {}, and this midfuzz reads up to {VERSION}", header.dataset));
        }
        header.actuators.iter().try_for_each(|filter| topic::filter(filter).map(drop)).map(|()| header)
    }
}

impl Event {
    fn read(line: Value) -> Result<Event, String> {
        let line: Line = serde_json::from_value(line).map_err(|error| error.to_string())?;
        if !(0.0..=MAX_SECONDS).contains(&line.time) {
            return Err("`time` is in seconds from the start of the dataset, up to ten years".into());
        }
        let publication = || {
            let payload = match (&line.payload, &line.base64) {
                (Some(Value::String(text)), None) => text.clone().into_bytes(),
                (Some(json), None) => json.to_string().into_bytes(),
                (None, Some(text)) => BASE64_STANDARD.decode(text).map_err(|error| format!("bad base64: {error}"))?,
                _ => return Err("an event has either `payload` or `base64`".to_owned()),
            };
            if line.qos > 1 || payload.len() > MAX_PAYLOAD {
                return Err(format!("`qos` is 0 or 1, and a payload has at most {} MiB", MAX_PAYLOAD >> 20));
            }
            let topic = topic::name(line.topic.as_deref().ok_or("this event has no `topic`")?)?;
            Ok(Publication { topic, payload: payload.into(), qos: line.qos, retain: line.retain })
        };
        let [role, mark] = [&line.role, &line.mark].map(|word| word.as_ref().map(|word| word.trim().to_lowercase()));
        let what = match (role.as_deref(), mark.as_deref()) {
            (Some("sensor"), None) => What::Sensor(publication()?),
            (Some("actuator"), None) => What::Actuator(publication()?),
            (None, Some("gap")) => What::Gap(line.note),
            (None, Some("resumed")) => What::Resumed,
            (None, Some("end")) => What::End,
            (Some(role), None) => return Err(format!("unknown role; {}", suggest(role, ["sensor", "actuator"]))),
            (None, Some(mark)) => return Err(format!("unknown mark; {}", suggest(mark, ["gap", "resumed", "end"]))),
            _ => return Err("a line has either a `role` or a `mark`".into()),
        };
        Ok(Event { micros: (line.time * 1e6).round() as u64, what })
    }

    fn spell(&self) -> Value {
        let time = self.micros as f64 / 1e6;
        let (role, Publication { topic, payload, qos, retain }) = match &self.what {
            What::Sensor(publication) => ("sensor", publication),
            What::Actuator(publication) => ("actuator", publication),
            What::Gap(why) => return json!({"time": time, "mark": "gap", "note": why}),
            What::Resumed => return json!({"time": time, "mark": "resumed"}),
            What::End => return json!({"time": time, "mark": "end"}),
        };
        let mut line = json!({"time": time, "role": role, "topic": topic});
        match str::from_utf8(payload) {
            // JSON stands as it is where reading it back gives the same bytes.
            Ok(text) if let Ok(json @ (Value::Object(_) | Value::Array(_))) = text.parse::<Value>() => {
                let spelled = json.to_string();
                let is_shallow = text.matches(['[', '{']).count() < 100;
                line["payload"] = if spelled == text && is_shallow { json } else { text.into() }
            }
            Ok(text) => line["payload"] = text.into(),
            Err(_) => line["base64"] = BASE64_STANDARD.encode(payload).into(),
        }
        if *qos > 0 {
            line["qos"] = (*qos).into();
        }
        if *retain {
            line["retain"] = true.into();
        }
        line
    }
}

impl Dataset {
    pub(crate) fn read(path: &Path) -> Result<Dataset, Failure> {
        let (name, mut bytes) = (path.display(), Vec::new());
        let unusable = |why: String| Failure::Usage(format!("cannot read the dataset {name}: {why}"));
        let file = File::open(path).map_err(|error| unusable(error.to_string()))?;
        let is_too_large = file.metadata().is_ok_and(|it| it.len() > MAX_FILE);
        let size = if is_too_large { Ok(usize::MAX) } else { file.take(MAX_FILE + 1).read_to_end(&mut bytes) };
        if size.map_err(|error| unusable(error.to_string()))? as u64 > MAX_FILE {
            return Err(unusable(format!("it is over the limit of {} MiB", MAX_FILE >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let mut dataset = Dataset { header: Header::default(), events: Vec::new(), warnings: Vec::new() };
        let lines = text.split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        for (nth, (line, number)) in lines.enumerate() {
            let unfit = |why: String| Failure::Usage(format!("{name}:{number}: {why}"));
            match line.parse::<Value>() {
                Err(error) if error.is_eof() && !line.ends_with('\n') && nth > 0 => {
                    dataset.warnings.push(format!("{name}:{number}: the last line is cut short, and is left out"));
                }
                _ if malformed && line.contains(char::REPLACEMENT_CHARACTER) => {
                    return Err(unfit("this is not UTF-8 text; save the file as UTF-8".into()));
                }
                Ok(json) if json.get("dataset").is_some() && nth == 0 => {
                    dataset.header = Header::read(json).map_err(unfit)?;
                }
                Ok(json) if json.is_object() => dataset.events.push(Event::read(json).map_err(unfit)?),
                read => {
                    let at = read.err().map_or(String::new(), |error| format!(", from column {}", error.column()));
                    return Err(unfit(format!("this is not a JSON object{at}; a dataset has one on each line")));
                }
            }
        }
        dataset.events.sort_by_key(|event| event.micros);
        Ok(dataset)
    }
}

/// Writes a new file, which only its owner can read.
pub(crate) struct Writer {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Writer {
    /// Fails as `create` would for a file that exists.
    pub(crate) fn check_vacant(path: &Path) -> Result<(), Failure> {
        let taken = format!("{} exists, and is never overwritten; choose another file", path.display());
        if path.symlink_metadata().is_ok() { Err(Failure::Usage(taken)) } else { Ok(()) }
    }

    pub(crate) fn create(path: &Path, header: &Header) -> Result<Writer, Failure> {
        Writer::check_vacant(path)?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        let file = file.map_err(|error| Failure::Usage(format!("cannot create {}: {error}", path.display())))?;
        let mut writer = Writer { path: path.into(), file: BufWriter::new(file) };
        writer.put(&json!(header)).and_then(|()| writer.flush()).map(|()| writer)
    }

    pub(crate) fn add(&mut self, event: &Event) -> Result<(), Failure> {
        self.put(&event.spell())
    }

    /// From here on, what was added outlasts the process.
    pub(crate) fn flush(&mut self) -> Result<(), Failure> {
        self.file.flush().map_err(|error| self.failed(&error))
    }

    pub(crate) fn end(mut self, micros: u64) -> Result<(), Failure> {
        self.add(&Event { micros, what: What::End }).and_then(|()| self.flush())?;
        self.file.get_ref().sync_all().map_err(|error| self.failed(&error))
    }

    fn put(&mut self, line: &Value) -> Result<(), Failure> {
        self.file.write_all(format!("{line}\n").as_bytes()).map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &std::io::Error) -> Failure {
        Failure::Start(format!("cannot write {}: {error}; what was written before is kept", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: impl AsRef<[u8]>) -> Result<Dataset, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Dataset::read(file.path()).map_err(|failure| failure.render())
    }

    #[test]
    fn every_payload_reads_back_as_it_was() {
        let deep = "[".repeat(127) + &"]".repeat(127);
        let payloads = ["", "21.50", "null", r#"{"a":1.5}"#, r#"{"a": 1.50}"#, "[1e2]", "é\n\"", &deep];
        for payload in payloads.map(str::as_bytes).into_iter().chain([&b"\xff\0"[..]]) {
            let publication = Publication { topic: "a".into(), payload: payload.to_vec().into(), qos: 1, retain: true };
            let event = Event { micros: 1_000_001, what: What::Actuator(publication) };
            assert_eq!(read(format!("{}\n", event.spell())).unwrap().events, [event]);
        }
    }

    #[test]
    fn an_edited_file_is_put_in_order_and_a_cut_one_keeps_the_rest() {
        let line = |time| format!(r#"{{"time": {time}, "role": "Sensor", "topic": "a", "payload": {time}}}"#);
        let text = format!("\u{feff}{}\r\n\r\n{}\r\n{}", line(2), line(1), &line(3)[..20]);
        let Dataset { header, events, warnings } = read(text).unwrap();
        assert_eq!(events.iter().map(|event| event.micros).collect::<Vec<_>>(), [1_000_000, 2_000_000]);
        assert!(header.origin == Origin::Written && warnings[0].contains(":4: the last line is cut"));
    }

    #[test]
    fn a_mistake_is_shown_with_its_line() {
        let mistakes = [
            (r#"{"time":1,"role":"senser"}"#, "did you mean `sensor`?"),
            (r#"{"time":-1,"mark":"end"}"#, "in seconds"),
            (r#"{"time":1,"role":"sensor","topic":"a/#","payload":""}"#, "filter"),
            (r#"{"time":1,"role":"sensor","topic":"a"}"#, "`payload`"),
            (r#"{"time":1,"rol":"sensor"}"#, "unknown field `rol`"),
            ("1,sensor,a,5", "not a JSON object"),
        ];
        for (line, words) in mistakes {
            let shown = read(format!("{{\"dataset\":1}}\n{line}\n")).err().unwrap();
            assert!(shown.contains(":2: ") && shown.contains(words), "{shown}");
        }
        assert!(read("{\"dataset\":2}\n").err().unwrap().contains("version 2"));
    }
}
