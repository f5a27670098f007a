//! A plugin that is a program, as an oracle and as a repair. It is started again after any lapse.

use super::fault;
use super::program::{Lapse, Program};
use super::speech::{self, Hello, Judgement, Mended, PROTOCOL};
use crate::campaign::{Campaign, Places, Plugin};
use midfuzz_core::finding::Symptom;
use midfuzz_core::oracle::{Observation, Oracle};
use midfuzz_core::path::Path;
use midfuzz_core::repair::{Draft, Repair};
use midfuzz_core::script::Script;
use midfuzz_core::text::suggest;
use midfuzz_core::tree::{Message, Value};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Each worker tells of so many lapses of a plugin. The cases have them all.
const TOLD: u32 = 3;

pub(super) struct Remote {
    pub(super) hello: Hello,
    recipe: Recipe,
    /// The running program, and how many lapses there have been.
    life: Mutex<(Option<Program>, u32)>,
}

struct Recipe {
    argv: Vec<String>,
    folder: PathBuf,
    /// For its first answer, and for each other.
    start: Duration,
    timeout: Duration,
}

pub(super) struct Judge(pub(super) Arc<Remote>);

fn read<T: DeserializeOwned>(answer: Json) -> Result<T, Lapse> {
    serde_json::from_value(answer).map_err(|error| Lapse::nonsense(speech::tame(&error.to_string())))
}

impl Recipe {
    /// The program goes into `slot` even if its greeting fails, for its last words.
    fn greet(&self, slot: &mut Option<Program>) -> Result<Hello, Lapse> {
        let request = json!({"request": "hello", "protocol": PROTOCOL, "midfuzz": env!("CARGO_PKG_VERSION")});
        let answer = slot.insert(Program::start(&self.argv, &self.folder)?).ask(request, self.start)?;
        if let Some(other) = answer["protocol"].as_u64().filter(|other| *other != u64::from(PROTOCOL)) {
            let what = format!("speaks protocol {other}, and this midfuzz speaks {PROTOCOL}");
            return Err(Lapse { what, detail: String::new() });
        }
        match read(answer)? {
            Hello { algorithm: None, oracle: None, repair: None, .. } => {
                Err(Lapse::nonsense("its greeting has none of \"algorithm\", \"oracle\" and \"repair\""))
            }
            hello => Ok(hello),
        }
    }
}

/// What follows the reason, for the user. Ends the program.
fn particulars(lapse: &Lapse, program: Option<Program>) -> String {
    let colon = if lapse.detail.is_empty() { "" } else { ": " };
    format!("{colon}{}{}", lapse.detail, program.map(Program::last_words).unwrap_or_default())
}

/// Whether a plugin's `signature` or `LOGIN.signature` names the field.
fn names(typed: &str, message: &Message, path: &Path) -> bool {
    let within = typed.split_once('.').filter(|(name, _)| name.eq_ignore_ascii_case(&message.name));
    path.ends_like(typed) || within.is_some_and(|(_, rest)| path.ends_like(rest))
}

impl Remote {
    pub(super) fn start(plugin: &Plugin, campaign: &Campaign, dir: &std::path::Path) -> Result<Remote, String> {
        let recipe = Recipe {
            argv: plugin.run.expand(&Places { dir: dir.into(), ..Places::default() }),
            folder: campaign.folder.clone(),
            start: campaign.timeouts.start,
            timeout: plugin.timeout,
        };
        let mut program = None;
        match recipe.greet(&mut program) {
            Ok(hello) => Ok(Remote { hello, recipe, life: Mutex::new((program, 0)) }),
            Err(lapse) => Err(fault(&plugin.run.text, &lapse.what) + &particulars(&lapse, program)),
        }
    }

    /// `take` says what is wrong with an answer that has the right shape. The error is the reason for an inconclusive case.
    pub(super) fn ask<A: DeserializeOwned, T>(
        &self,
        request: Json,
        take: impl FnOnce(A) -> Result<T, String>,
    ) -> Result<T, String> {
        let (slot, lapses) = &mut *self.life.lock().unwrap_or_else(PoisonError::into_inner);
        let asked = self.revive(slot).and_then(|program| program.ask(request, self.recipe.timeout));
        asked.and_then(read).and_then(|answer| take(answer).map_err(Lapse::nonsense)).map_err(|lapse| {
            let (reason, particulars) = (fault(&self.hello.name, &lapse.what), particulars(&lapse, slot.take()));
            *lapses += 1;
            if *lapses <= TOLD {
                crate::run::say(&format!("warning: {reason}{particulars}"));
            }
            reason
        })
    }

    fn revive<'a>(&self, slot: &'a mut Option<Program>) -> Result<&'a mut Program, Lapse> {
        let is_same = slot.is_some() || self.recipe.greet(slot)? == self.hello;
        slot.as_mut().filter(|_| is_same).ok_or_else(|| Lapse::nonsense("its greeting is not what it was at the start"))
    }

    /// A repair whose field is misspelled would quietly leave every message as it is.
    pub(super) fn check_fields(&self, scripts: &[Script]) -> Result<(), String> {
        let Some(repair) = &self.hello.repair else { return Ok(()) };
        let (mut leaves, mut is_met) = (BTreeSet::new(), false);
        for (_, said) in scripts.iter().flat_map(|script| script.conversation.sent()) {
            said.message.tree.walk(&mut |path, node| {
                if !matches!(node.value, Value::Children(_)) {
                    leaves.insert(&**node.name());
                    is_met |= self.mends(&said.message, path);
                }
            });
        }
        if is_met {
            return Ok(());
        }
        let wanted = speech::tame(&repair.fields.join(", "));
        let help = suggest(wanted.rsplit('.').next().unwrap_or_default(), leaves);
        Err(fault(&self.hello.name, &format!("repairs `{wanted}`, which no message to the target has; {help}")))
    }
}

impl Repair for Remote {
    fn mends(&self, message: &Message, path: &Path) -> bool {
        self.hello.repair.iter().flat_map(|repair| &repair.fields).any(|typed| names(typed, message, path))
    }

    fn repair(&self, draft: &Draft) -> Result<Option<Value>, String> {
        let Some(node) = draft.message.tree.get(draft.path) else { return Ok(None) };
        let request = json!({
            "request": "repair", "path": draft.path, "message": speech::message(draft.message, draft.bytes(), Some(draft.layout)),
            "earlier": speech::messages(&draft.earlier()),
        });
        self.ask(request, |Mended { value }| value.map(|given| given.value(node)).transpose())
    }
}

impl Oracle for Judge {
    fn judge(&mut self, seen: &Observation) -> Result<Option<Symptom>, String> {
        let (request, name) = (speech::observation(seen, self.reads_log()), &self.0.hello.name);
        let verdict = self.0.ask(request, |judgement: Judgement| judgement.verdict(name))?;
        verdict.map_err(|reason| fault(name, &format!("says: {reason}")))
    }

    fn reads_log(&self) -> bool {
        self.0.hello.oracle.as_ref().is_some_and(|oracle| oracle.log)
    }
}
