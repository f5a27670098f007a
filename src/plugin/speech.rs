//! What midfuzz and a plugin's program say to each other. docs/plugins.md describes it, and it is a promise.

use midfuzz_core::case::{Blob, Change};
use midfuzz_core::codec::{Layout, MAX_MESSAGE};
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::oracle::{Observation, Spoken};
use midfuzz_core::path::Path;
use midfuzz_core::text::{inert, quote};
use midfuzz_core::tree::{Message, Node, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub(super) const PROTOCOL: u32 = 1;
/// Of a cause, a reason or a summary, and of a detail, in characters.
const SHORT_TEXT: usize = 200;
const LONG_TEXT: usize = 2000;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Hello {
    pub(super) protocol: u32,
    pub(super) name: String,
    pub(super) version: u32,
    pub(super) algorithm: Option<AsAlgorithm>,
    pub(super) oracle: Option<AsOracle>,
    pub(super) repair: Option<AsRepair>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AsAlgorithm {
    pub(super) summary: String,
    pub(super) cwes: Vec<u32>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AsOracle {
    pub(super) log: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AsRepair {
    pub(super) fields: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cases {
    pub(super) cases: Vec<Vec<Alteration>>,
}

/// One edit.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Alteration {
    path: Path,
    value: Option<Given>,
    raw: Option<Given>,
    #[serde(default)]
    remove: bool,
    repeat: Option<usize>,
}

/// A value, in one of four spellings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Given {
    /// A number, or its digits as text.
    int: Option<Json>,
    float: Option<f64>,
    text: Option<String>,
    hex: Option<String>,
    times: Option<usize>,
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Judgement {
    Pass {},
    Fail { cause: String, detail: Option<String>, kind: Option<Kind>, cwe: Option<u32> },
    Inconclusive { reason: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mended {
    pub(super) value: Option<Given>,
}

fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8)).collect()
}

/// A plugin's words, on one line and safe to show.
pub(super) fn tame(text: &str) -> String {
    inert(&text.chars().take(SHORT_TEXT).collect::<String>().split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Places come from `layout`, or else from where the fields were parsed.
pub(super) fn message(message: &Message, bytes: &[u8], layout: Option<&Layout>) -> Json {
    let (mut fields, mut decoded) = (Vec::new(), None::<Path>);
    let spans: Option<std::collections::HashMap<_, _>> =
        layout.map(|it| it.spans.iter().map(|(a, b)| (a, b)).collect());
    message.tree.walk(&mut |path, node| {
        let Some(last) = path.0.last() else { return };
        let mut field = json!({"path": path, "name": last.name, "derived": node.field.role.is_derived()});
        decoded.take_if(|transform| !path.starts_with(transform));
        let span = match &spans {
            Some(spans) => spans.get(path).map(|span| (span.start, span.len())),
            None => node.source.as_ref().filter(|_| decoded.is_none()).map(|it| (it.offset, it.bytes.len())),
        };
        if let Some((offset, size)) = span {
            (field["offset"], field["size"]) = (offset.into(), size.into());
        }
        if matches!(node.field.shape, midfuzz_core::field::Shape::Transform(_)) {
            decoded.get_or_insert_with(|| path.clone());
        }
        match &node.value {
            Value::Int(int) => {
                field["int"] = serde_json::Number::from_i128(*int).map_or(json!(int.to_string()), Json::Number)
            }
            Value::Float(float) => field["float"] = json!(float),
            Value::Bytes(bytes) => {
                field["hex"] = hex(bytes).into();
                str::from_utf8(bytes).into_iter().for_each(|text| field["text"] = text.into());
            }
            Value::Children(_) => {}
        }
        fields.push(field);
    });
    json!({"name": message.name, "from": message.from, "hex": hex(bytes), "fields": fields})
}

pub(super) fn messages(all: &[Spoken]) -> Json {
    let spoken = |spoken: &Spoken| {
        let mut shown = message(&spoken.message, spoken.bytes, None);
        (shown["channel"], shown["edited"]) = (spoken.channel.into(), spoken.edited.into());
        shown
    };
    all.iter().map(spoken).collect()
}

pub(super) fn observation(seen: &Observation, with_log: bool) -> Json {
    let (case, conversation) = (seen.case, &seen.script.conversation);
    let mut request = json!({
        "request": "judge", "case": case.id, "algorithm": case.algorithm, "conversation": conversation.name,
        "target": conversation.target, "answer": seen.answer, "exit": seen.exit, "messages": messages(&seen.messages()),
    });
    if with_log {
        request["log"] = String::from_utf8_lossy(seen.log).into();
    }
    request
}

impl Given {
    fn blob(&self) -> Result<Option<Blob>, String> {
        let bytes = match (&self.text, &self.hex, &self.int, self.float) {
            (Some(text), None, None, None) => text.clone().into_bytes(),
            (None, Some(hex), None, None) => unhex(hex).ok_or("\"hex\" is not pairs of hexadecimal digits")?,
            (None, None, Some(_), None) | (None, None, None, Some(_)) if self.times.is_none() => return Ok(None),
            _ => {
                return Err(
                    "a value has one of \"int\", \"float\", \"text\" and \"hex\"; the last two may have \"times\""
                        .into(),
                );
            }
        };
        let blob = Blob::repeated(bytes, self.times.unwrap_or(1));
        if blob.len() > MAX_MESSAGE { Err(format!("a value is over {} MB", MAX_MESSAGE >> 20)) } else { Ok(Some(blob)) }
    }

    /// The change that puts it into `node`.
    fn change(&self, node: &Node) -> Result<Change, String> {
        let wanted = match (&node.value, self.blob()?, &self.int, self.float) {
            (Value::Bytes(_), Some(blob), ..) => return Ok(Change::Bytes(blob)),
            (Value::Float(_), _, _, Some(float)) => return Ok(Change::Float(float.to_bits())),
            (Value::Int(_), _, Some(int), _) => {
                let int = int.as_number().and_then(|it| it.as_i128()).or_else(|| int.as_str()?.parse().ok());
                return int.map(Change::Int).ok_or_else(|| "\"int\" is not an integer".into());
            }
            (Value::Bytes(_), ..) => "\"text\" or \"hex\"",
            (Value::Float(_), ..) => "\"float\"",
            (Value::Int(_), ..) => "\"int\"",
            (Value::Children(_), ..) => "no value, as it holds other fields",
        };
        Err(format!("the field `{}` takes {wanted}", node.name()))
    }

    pub(super) fn value(&self, node: &Node) -> Result<Value, String> {
        Ok(match self.change(node)? {
            Change::Int(int) => Value::Int(int),
            Change::Float(bits) => Value::Float(f64::from_bits(bits)),
            _ => Value::Bytes(self.blob()?.unwrap_or_default().to_bytes()),
        })
    }
}

impl Alteration {
    pub(super) fn change(self, message: &Message) -> Result<(Path, Change), String> {
        let missing =
            || format!("the message has no field with the path {}", quote(self.path.to_string().as_bytes(), 80));
        let node = message.tree.get(&self.path).ok_or_else(missing)?;
        let change = match (&self.value, &self.raw, self.remove, self.repeat) {
            (Some(value), None, false, None) => value.change(node)?,
            (None, Some(raw), false, None) => Change::Raw(raw.blob()?.ok_or("\"raw\" takes \"text\" or \"hex\"")?),
            (None, None, true, None) => Change::Remove,
            (None, None, false, Some(more)) if more <= midfuzz_core::edit::MAX_REPEAT => Change::Repeat(more),
            (None, None, false, Some(_)) => {
                return Err(format!("\"repeat\" is over {}", midfuzz_core::edit::MAX_REPEAT));
            }
            _ => return Err("an edit has one of \"value\", \"raw\", \"remove\" and \"repeat\"".into()),
        };
        Ok((self.path, change))
    }
}

impl Judgement {
    /// The inner error is the reason for an inconclusive case.
    pub(super) fn verdict(self, plugin: &str) -> Result<Result<Option<Symptom>, String>, String> {
        let (cause, detail, kind, cwe) = match self {
            Judgement::Pass {} => return Ok(Ok(None)),
            Judgement::Inconclusive { reason } => return Ok(Err(tame(&reason))),
            Judgement::Fail { cause, detail, kind, cwe } => (tame(&cause), detail, kind.unwrap_or(Kind::Protocol), cwe),
        };
        if cause.is_empty() || !matches!(kind, Kind::Protocol | Kind::Difference) {
            return Err("a failure needs a \"cause\", and its \"kind\" is \"protocol\" or \"difference\"".into());
        }
        let detail = detail.unwrap_or_else(|| format!("The plugin `{plugin}` says so."));
        let (signature, detail) =
            (format!("{kind}: {plugin}: {cause}"), detail.chars().take(LONG_TEXT).collect::<String>());
        Ok(Ok(Some(Symptom { signature, cwe, ..Symptom::new(kind, cause, inert(&detail)) })))
    }
}
