//! How a target misbehaved, and the proved cause that failing cases share.

use crate::Name;
use crate::case::Case;
use crate::outcome::{Answer, Outcome, Transcript, Verdict};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A fatal signal, a panic or an exit.
    Crash,
    Sanitizer,
    Hang,
    /// Runaway memory, descriptors or processes.
    Resource,
    /// A reply or log line that the target must never give.
    Protocol,
    Difference,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub kind: Kind,
    /// A few words, the same each time that the fault shows, so with no address, size or process id:
    /// `SIGSEGV`, `heap-buffer-overflow`, `exit status 1`, `busy loop`.
    pub cause: String,
    /// One sentence on what was seen this time.
    pub detail: String,
    /// Innermost first.
    pub stack: Vec<Frame>,
    /// The same for every failure with this cause at this place, across restarts and address layouts; and across
    /// rebuilds where the target has symbols. Failures are grouped by it, and campaigns list known ones by it.
    pub signature: String,
    /// The target's own function or module at fault, for a title.
    pub place: Option<String>,
    /// The weakness, where the symptom shows it.
    pub cwe: Option<u32>,
    /// The end of what the target printed. Hostile text.
    pub output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// The file name of the program or library. Empty for an interpreted frame.
    pub module: String,
    /// The address as the module's file has it.
    pub offset: u64,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Symptom {
    /// A symptom with no stack, identified by its kind and cause.
    pub fn new(kind: Kind, cause: impl Into<String>, detail: impl Into<String>) -> Symptom {
        let cause = cause.into();
        let signature = format!("{kind}: {cause}");
        let (detail, output) = (detail.into(), String::new());
        Symptom { kind, cause, detail, stack: Vec::new(), signature, place: None, cwe: None, output }
    }

    /// Whether both tell of a smashed stack, or both of a corrupt heap. Where such damage is noticed depends on how
    /// much was overwritten and on the address layout, so their places may differ for one fault.
    pub fn is_same_damage(&self, other: &Symptom) -> bool {
        self.cause == other.cause && ["stack smashing", "heap corruption"].contains(&&*self.cause)
    }

    /// Across builds. A new one moves addresses and lines, so the same cause in the same function is the same fault too.
    pub fn is_same_fault(&self, other: &Symptom) -> bool {
        let named = |symptom: &Symptom| symptom.place.clone().filter(|place| !place.contains("+0x"));
        let alike = (self.kind, &self.cause) == (other.kind, &other.cause) && named(self) == named(other);
        self.signature == other.signature || alike || self.is_same_damage(other)
    }

    /// `SIGSEGV in parse_name`.
    pub fn title(&self) -> String {
        self.place.as_ref().map_or_else(|| self.cause.clone(), |place| format!("{} in {place}", self.cause))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// From 1, in the order found. Written `F1`.
    pub number: u32,
    pub title: String,
    pub symptom: Symptom,
    /// The smallest list of cases that shows it on a fresh target, run in order.
    pub reproducer: Vec<Case>,
    /// One for each case of the reproducer, from a run that failed.
    pub transcripts: Vec<Transcript>,
    /// How often the reproducer failed in this way on a fresh target, and how often it was tried.
    pub reproduced: u32,
    pub tries: u32,
    /// How long after its last case the target failed, if not at once.
    pub delay_millis: u64,
    pub threshold: Option<Threshold>,
    /// The weakness that the symptom shows, or else the one that the algorithm looks for.
    pub cwe: Option<u32>,
    /// False until it has been shrunk and tried again.
    pub proved: bool,
    /// The campaign lists it as known, with this note.
    pub known: Option<String>,
}

impl Finding {
    pub fn id(&self) -> String {
        format!("F{}", self.number)
    }

    /// The reproducer's cases as they ran: the last with the failure, and those before it as passes.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |(at, case): (usize, &Case)| Outcome {
            case: case.clone(),
            verdict: if at + 1 == self.reproducer.len() {
                Verdict::Fail(Box::new(self.symptom.clone()))
            } else {
                Verdict::Pass
            },
            answer: Answer::Other,
            micros: 0,
            differences: Vec::new(),
            transcript: self.transcripts.get(at).cloned(),
        };
        self.reproducer.iter().enumerate().map(outcome).collect()
    }
}

/// Two neighbouring values of one field, of which one passes and one fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    /// The field's label.
    pub field: String,
    /// What is measured: `length`, `value`, `count`, `depth` or `error` (the distance from the right value).
    pub measure: Name,
    pub passes: i128,
    pub fails: i128,
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}: passes at {}, fails at {}", self.measure, self.field, self.passes, self.fails)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Kind::Crash => "crash",
            Kind::Sanitizer => "sanitizer",
            Kind::Hang => "hang",
            Kind::Resource => "resource",
            Kind::Protocol => "protocol",
            Kind::Difference => "difference",
        })
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            _ => format!("{}+{:#x}", self.module, self.offset),
        };
        match &self.function {
            Some(function) if self.module.is_empty() && self.line.is_none() => f.write_str(function),
            Some(function) => write!(f, "{function} ({place})"),
            None => f.write_str(&place),
        }
    }
}
