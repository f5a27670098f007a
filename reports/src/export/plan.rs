//! What `reproduce.py` is to do, as the Python data that is put into it.

use super::locate::locate;
use super::pcapng::port;
use super::python::Python;
use super::repair::Draft;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::codec::{EditError, Framing, MAX_MESSAGE};
use midfuzz_core::conversation::{Action, Said};
use midfuzz_core::finding::Finding;
use midfuzz_core::insert::MAX_TIMES;
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_core::script::{Expected, Script, Sent, spell};
use midfuzz_core::{Side, edit};
use std::path::Path;

pub(super) fn plan(dir: &Path, finding: &Finding, scripts: &[Script], addresses: &[String], live: bool) -> Python {
    let mut arguments = vec![
        ("finding", format!("{}: {}", finding.id(), finding.title).into()),
        ("replay", crate::replay_command(dir, finding).into()),
    ];
    let played = if live {
        Err("it needs the live client, since the recorded side does not work a second time".into())
    } else {
        play(finding, scripts, addresses)
    };
    match played {
        Ok(more) => arguments.extend(more),
        Err(why) => arguments.push(("cannot", why.into())),
    }
    Python::Call("Plan", arguments)
}

fn play(finding: &Finding, scripts: &[Script], addresses: &[String]) -> Result<Vec<(&'static str, Python)>, String> {
    let mut planner = Planner { addresses, endpoints: Vec::new(), limits: Vec::new() };
    let (mut cases, mut probe) = (Vec::new(), Vec::new());
    for (at, case) in finding.reproducer.iter().enumerate() {
        let script = scripts.get(case.conversation).ok_or("the run does not hold its conversation")?;
        if script.conversation.target == Side::Client {
            return Err("its target is a client, and this script plays only clients".into());
        }
        let steps = planner.steps(script, case, finding.transcripts.get(at), false)?;
        let title = format!("case {}: {}", case.id, script.conversation.describe(case));
        cases.push(Python::call("Case", [("title", title.into()), ("steps", steps.into())]));
        if at + 1 == finding.reproducer.len() {
            probe = planner.steps(script, &Case { edits: Vec::new(), ..case.clone() }, None, true)?;
        }
    }
    if cases.is_empty() {
        return Err("no case is known to cause it".into());
    }
    planner.limits.sort();
    planner.limits.dedup();
    let endpoint = |at: &usize| addresses.get(*at).map_or("the target", String::as_str).into();
    Ok(vec![
        ("endpoints", planner.endpoints.iter().map(endpoint).collect::<Vec<_>>().into()),
        ("delay_millis", (finding.delay_millis as usize).into()),
        ("limits", planner.limits.into_iter().map(Python::from).collect::<Vec<_>>().into()),
        ("cases", cases.into()),
        ("probe", probe.into()),
    ])
}

struct Planner<'a> {
    addresses: &'a [String],
    /// Those in use, in the order of first use. The script takes a port for each.
    endpoints: Vec<usize>,
    /// What the script cannot do, to be said when it starts.
    limits: Vec<String>,
}

impl Planner<'_> {
    /// With `probe`, only as far as the first reply that comes every time, or else the first connection.
    fn steps(
        &mut self,
        script: &Script,
        case: &Case,
        transcript: Option<&Transcript>,
        probe: bool,
    ) -> Result<Vec<Python>, String> {
        let conversation = &script.conversation;
        let unmade = |error: EditError| format!("its edits cannot be made: {error}");
        let rendered = script.render(&Case { edits: unwired(&case.edits), ..case.clone() }, &[]).map_err(unmade)?;
        let (mut steps, mut expected) = (Vec::new(), Vec::new());
        let mut answers = transcript.map(|transcript| answers_to_inserts(transcript, conversation.target));
        for (at, step) in conversation.steps.iter().enumerate() {
            let channel = ("channel", step.channel.into());
            match &step.action {
                _ if conversation.is_hooked(step.channel) => {}
                _ if script.drops(&case.edits, at) || expected.contains(&at) => {}
                Action::Open { endpoint, framing } => {
                    let port = ("endpoint", self.endpoint(*endpoint)?.into());
                    steps.push(Python::call("Open", [channel, port, ("udp", (*framing == Framing::Datagram).into())]));
                }
                Action::Say(_) if step.by == conversation.target => {
                    expected = together(script, case, at);
                    let sure = expected.iter().any(|at| comes(script, transcript, *at));
                    steps.push(self.expect(script, &expected, sure));
                    if probe && sure {
                        return Ok(steps);
                    }
                }
                Action::Say(_) => {
                    let sent = rendered.iter().find(|sent| (sent.step, sent.inserted) == (at, None));
                    let sent = sent.ok_or("a message is missing")?;
                    steps.push(self.send(script, case, sent).map_err(unmade)?);
                }
                Action::Close if step.by == conversation.target => {}
                Action::Close => steps.push(Python::call("Close", [channel])),
                Action::Upgrade(_) => return Err("it goes over TLS, and this script speaks only TCP and UDP".into()),
                _ => return Err("it has a kind of step that this script cannot play".into()),
            }
            for (nth, change) in script.asides(&case.edits, at) {
                let channel = ("channel", step.channel.into());
                match change {
                    Change::Insert(insert) => {
                        let sent = rendered.iter().find(|sent| sent.inserted == Some(nth));
                        for _ in 0..insert.times.min(MAX_TIMES) {
                            steps.push(self.send(script, case, sent.ok_or("a message is missing")?).map_err(unmade)?);
                            let size = answers.as_mut().and_then(Iterator::next).unwrap_or_default();
                            steps.push(self.expect_aside(script, step.channel, &insert.name, size));
                        }
                    }
                    Change::Delay(millis) => {
                        steps.push(Python::call("Pause", [channel, ("millis", (*millis as usize).into())]));
                    }
                    Change::Reset => steps.push(Python::call("Reset", [channel])),
                    _ => steps.push(Python::call("Close", [channel])),
                }
            }
        }
        steps.truncate(if probe { 1 } else { usize::MAX });
        Ok(steps)
    }

    fn endpoint(&mut self, endpoint: usize) -> Result<usize, String> {
        if endpoint >= midfuzz_core::codec::ANNOUNCED {
            return Err("it opens a connection to a port that a message names".into());
        }
        if let Some(address) = self.addresses.get(endpoint) {
            let scheme = address.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
            if !scheme.map_or(port(address).is_some(), |scheme| scheme == "tcp" || scheme == "udp") {
                return Err(format!("its target is at {address}, and this script speaks only TCP and UDP"));
            }
        }
        Ok(self.endpoints.iter().position(|known| *known == endpoint).unwrap_or_else(|| {
            self.endpoints.push(endpoint);
            self.endpoints.len() - 1
        }))
    }

    /// Where the values of bindings stand in the replies at these steps.
    fn sources(&mut self, script: &Script, steps: &[usize]) -> Vec<Python> {
        let replies: Vec<&Said> = steps.iter().filter_map(|step| script.conversation.said(*step)).collect();
        let mut sources = Vec::new();
        for (number, binding) in script.bindings.iter().enumerate() {
            let Some(at) = steps.iter().position(|step| *step == binding.from_step) else { continue };
            match locate(&*script.codec, number, binding, &replies, at) {
                Ok(source) => sources.push(source),
                Err(why) => self.limits.push(format!("{why}, and sends the recorded value")),
            }
        }
        sources
    }

    /// The replies to an inserted message, which came to `size` bytes when the case failed.
    fn expect_aside(&mut self, script: &Script, channel: usize, name: &str, size: usize) -> Python {
        let conversation = &script.conversation;
        let answers_it = |at: &usize| conversation.request_of(*at).is_some_and(|said| *said.message.name == *name);
        let like: Vec<usize> = conversation.replies().map(|(at, _)| at).filter(answers_it).collect();
        let sources = if size > 0 { self.sources(script, &like) } else { Vec::new() };
        let (name, sure) = (("name", "reply".into()), ("sure", (size > 0).into()));
        Python::call(
            "Expect",
            [("channel", channel.into()), name, ("size", size.into()), sure, ("sources", sources.into())],
        )
    }

    fn expect(&mut self, script: &Script, steps: &[usize], sure: bool) -> Python {
        let replies: Vec<&Said> = steps.iter().filter_map(|step| script.conversation.said(*step)).collect();
        let sources = self.sources(script, steps);
        let names: Vec<&str> = replies.iter().map(|said| &*said.message.name).collect();
        Python::call(
            "Expect",
            [
                ("channel", script.conversation.steps[steps[0]].channel.into()),
                ("name", names.join(", ").into()),
                ("size", replies.iter().map(|said| said.bytes.len()).sum::<usize>().into()),
                ("sure", sure.into()),
                ("sources", sources.into()),
            ],
        )
    }

    fn send(&mut self, script: &Script, case: &Case, sent: &Sent) -> Result<Python, EditError> {
        let (mut slots, mut checks) = (Vec::new(), Vec::new());
        let mut data = sent.bytes.clone();
        let edits = sent.edits(case);
        let carries = match sent.inserted.map(|nth| &case.edits[nth].change) {
            Some(Change::Insert(insert)) => insert.carries(script),
            _ => script.carried_at(sent.step),
        };
        if !carries.is_empty() {
            let layout = edit::lay_out(&*script.codec, &sent.edited)?;
            let draft = Draft { codec: &*script.codec, message: &sent.edited, layout: &layout };
            for (number, binding) in script.bindings.iter().enumerate() {
                let source = script.conversation.said(binding.from_step);
                let Some(old) = source.and_then(|said| spell(&binding.read(&said.message, &said.bytes)?)) else {
                    continue;
                };
                for (_, path) in carries.iter().filter(|(binding, _)| *binding == number) {
                    let found = draft.slots(number, path, &old, &mut self.limits);
                    if found.is_empty() && edits.iter().any(|edit| keeps_part(edit, path)) {
                        let label = path.label(&sent.original.name);
                        self.limits.push(format!("the case changes {label}, so it holds the recorded value, changed"));
                    }
                    slots.extend(found);
                }
            }
            // Two fields of one name, both bound, each find the other as a copy.
            let mut seen = std::collections::HashSet::new();
            slots.retain(|slot| seen.insert(format!("{slot:?}")));
            checks = if slots.is_empty() { checks } else { draft.checks() };
            data = layout.encoded.bytes.clone();
        }
        let mut splices = Vec::new();
        for edit in edits {
            let Change::Wire { at, remove, insert } = &edit.change else { continue };
            if insert.len() > MAX_MESSAGE {
                return Err(EditError("the message is too large".into()));
            }
            let span = Python::span(&(*at.min(&MAX_MESSAGE)..at.saturating_add(*remove).min(MAX_MESSAGE)));
            splices.push(Python::call("Splice", [("at", span), ("insert", Python::bytes(&insert.to_bytes()))]));
        }
        Ok(Python::call(
            "Send",
            [
                ("channel", script.conversation.steps[sent.step].channel.into()),
                ("name", (*sent.edited.name).into()),
                ("data", Python::bytes(&data)),
                ("slots", slots.into()),
                ("checks", checks.into()),
                ("splices", splices.into()),
            ],
        ))
    }
}

/// The edits less those to encoded bytes, which the script makes itself, after its bindings.
fn unwired(edits: &[Edit]) -> Vec<Edit> {
    let mut edits = edits.to_vec();
    for edit in &mut edits {
        match &mut edit.change {
            // Inserted messages are known by their places among the edits, so none is taken out.
            Change::Wire { remove, insert, .. } => (*remove, *insert) = Default::default(),
            Change::Insert(insert) => insert.edits = unwired(&insert.edits),
            _ => {}
        }
    }
    edits
}

/// For each inserted message in turn, how many bytes came in reply.
fn answers_to_inserts(transcript: &Transcript, target: Side) -> std::vec::IntoIter<usize> {
    let (mut sizes, mut asking) = (Vec::new(), false);
    for entry in &transcript.entries {
        let Happened::Said { bytes, step, edited, .. } = &entry.what else { continue };
        if entry.by != target {
            asking = *edited && step.is_none();
            sizes.extend(asking.then_some(0));
        } else if let Some(size) = sizes.last_mut().filter(|_| asking) {
            *size += bytes.len();
        }
    }
    sizes.into_iter()
}

/// Whether an edit builds on the value of a field, and does not just replace it.
fn keeps_part(edit: &Edit, path: &midfuzz_core::path::Path) -> bool {
    let builds = matches!(edit.change, Change::Splice { .. } | Change::Skew(_) | Change::Nest { .. });
    builds && path.starts_with(&edit.path)
}

/// The steps of the reply at `first`, and of those that follow it on its channel before anything is sent.
fn together(script: &Script, case: &Case, first: usize) -> Vec<usize> {
    let (steps, target) = (&script.conversation.steps, script.conversation.target);
    let follows = |at: usize| at == first || script.asides(&case.edits, at - 1).is_empty();
    let replies = (first..steps.len()).take_while(|at| steps[*at].by == target && follows(*at));
    replies.filter(|at| steps[*at].channel == steps[first].channel && steps[*at].said().is_some()).collect()
}

/// Whether a reply is worth a long wait: it came when the case failed, or, with no transcript, it always comes.
fn comes(script: &Script, transcript: Option<&Transcript>, at: usize) -> bool {
    match transcript.filter(|transcript| !transcript.entries.is_empty()) {
        Some(transcript) => {
            let stands_for = |what: &Happened| matches!(what, Happened::Said { step, .. } if *step == Some(at));
            transcript.entries.iter().any(|entry| stands_for(&entry.what))
                || script.bindings.iter().any(|binding| binding.from_step == at)
        }
        None => script.expected.get(at) != Some(&Expected::Optional),
    }
}
