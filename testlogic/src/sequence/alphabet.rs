//! The messages that sequences are made of: one of each kind that was recorded, and those that only the chart names.

use midfuzz_core::case::{Blob, Edit};
use midfuzz_core::codec::{HOOKS, Variables, Wish};
use midfuzz_core::conversation::{Action, Conversation, Said};
use midfuzz_core::insert::{Insert, Origin, parse_whole};
use midfuzz_core::script::{Binding, Script, rebind};
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Name, edit};
use std::sync::OnceLock;

/// The most recorded letters, and as many again for the chart.
const MOST_LETTERS: usize = 96;
/// The most letters of one name, from the recordings and again from the chart's guards.
const MOST_NAMESAKES: usize = 4;

pub(super) struct Letter {
    /// Its name, with `#2` for the second of that name.
    pub(super) label: Name,
    pub(super) endpoint: usize,
    pub(super) message: Message,
    bytes: Bytes,
    /// Each conversation and step that sends one like it. The bytes are those of the first.
    pub(super) recorded: Vec<(usize, usize)>,
    /// What the target answered there.
    pub(super) replies: Vec<Message>,
    /// It is another letter with these edits, which meet a guard of the chart.
    pub(super) variant: Option<(usize, Vec<Edit>)>,
    /// By conversation, once it has been asked for.
    inserts: Vec<OnceLock<Insert>>,
}

/// Messages of one name are one letter unless their first replies differ in kind.
pub struct Alphabet {
    pub(super) scripts: Vec<Script>,
    pub(super) letters: Vec<Letter>,
    wish: Wish<'static>,
}

impl Alphabet {
    /// With `destructive`, messages that the format marks so may be generated.
    pub fn new(scripts: &[Script], seed: u64, destructive: bool) -> Alphabet {
        let wish = Wish { seed, destructive, ..Wish::default() };
        let mut alphabet = Alphabet { scripts: scripts.to_vec(), letters: Vec::new(), wish };
        for (at, script) in scripts.iter().enumerate() {
            for (step, said) in script.conversation.sent().filter(|(_, said)| destructive || !said.message.destructive)
            {
                alphabet.record(&script.conversation, at, step, said);
            }
        }
        let Some((script, chart)) = scripts.first().and_then(|script| Some((script, script.chart.as_ref()?))) else {
            return alphabet;
        };
        let most = alphabet.letters.len() + MOST_LETTERS;
        for name in chart.messages(script.conversation.target.other()) {
            if alphabet.letters.len() < most && alphabet.find(&name).is_none() && !alphabet.is_reply(&name) {
                _ = alphabet.generate(&name);
            }
        }
        for base in 0..alphabet.letters.len() {
            let room = most.saturating_sub(alphabet.letters.len()).min(MOST_NAMESAKES);
            for edits in chart.variants(&alphabet.letters[base].message).into_iter().take(room) {
                alphabet.vary(base, edits);
            }
        }
        alphabet
    }

    fn record(&mut self, conversation: &Conversation, at: usize, step: usize, said: &Said) {
        let Some(endpoint) = endpoint_of(conversation, conversation.steps[step].channel) else { return };
        let replies: Vec<Message> = replies_to(conversation, step).map(|said| said.message.clone()).collect();
        let namesakes = |letter: &&mut Letter| letter.endpoint == endpoint && letter.message.name == said.message.name;
        let mut namesakes: Vec<&mut Letter> = self.letters.iter_mut().filter(namesakes).collect();
        let is_like = |letter: &&mut Letter| match said.message.is_unparsed() {
            true => letter.bytes == said.bytes,
            false => letter.replies.first().map(Message::kind) == replies.first().map(Message::kind),
        };
        let has_room = namesakes.len() < MOST_NAMESAKES || said.message.is_unparsed();
        match namesakes.iter().position(is_like) {
            Some(like) => namesakes[like].recorded.push((at, step)),
            None if has_room && self.letters.len() < MOST_LETTERS => {
                let letter = self.add(endpoint, said.message.clone(), said.bytes.clone());
                (letter.recorded, letter.replies) = (vec![(at, step)], replies);
            }
            None => {}
        }
    }

    fn add(&mut self, endpoint: usize, message: Message, bytes: Bytes) -> &mut Letter {
        // A label is one word of a sequence.
        let name = message.name.replace(|c: char| c.is_whitespace() || c.is_control() || c == ',', "_");
        let labels = (1..).map(|nth| if nth == 1 && !name.is_empty() { name.clone() } else { format!("{name}#{nth}") });
        let label = labels.into_iter().find(|label| self.find(label).is_none()).unwrap_or_default().into();
        let (recorded, replies) = (Vec::new(), Vec::new());
        let inserts = vec![OnceLock::new(); self.scripts.len()];
        self.letters.push_mut(Letter { label, endpoint, message, bytes, recorded, replies, variant: None, inserts })
    }

    /// Adds the least message of this name that the format allows, unless there is a letter of that name.
    pub(super) fn generate(&mut self, name: &str) -> Result<usize, String> {
        if let Some(known) = self.find(name) {
            return Ok(known);
        }
        let script = self.scripts.first().ok_or("there is no conversation")?;
        let (message, bytes) = generate(script, &Wish { name: Some(name), ..self.wish })?;
        self.add(0, message, bytes);
        Ok(self.letters.len() - 1)
    }

    fn vary(&mut self, base: usize, edits: Vec<Edit>) {
        let (letter, codec) = (&self.letters[base], &*self.scripts[0].codec);
        let Ok((_, encoded)) = edit::apply(codec, &letter.message, &Vec::from_iter(&edits)) else { return };
        let message = parse_whole(codec, &mut letter.message.variables.clone(), letter.message.from, &encoded.bytes);
        if message.name == letter.message.name && self.letters.iter().all(|known| known.bytes != encoded.bytes) {
            self.add(letter.endpoint, message, encoded.bytes).variant = Some((base, edits));
        }
    }

    /// Letter case is ignored.
    pub(super) fn find(&self, label: &str) -> Option<usize> {
        self.letters.iter().position(|letter| letter.label.eq_ignore_ascii_case(label))
    }

    /// Whether the target sends a message of this name in some recording.
    pub(super) fn is_reply(&self, name: &str) -> bool {
        let mut replies = self.scripts.iter().flat_map(|script| script.conversation.replies());
        replies.any(|(_, said)| said.message.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn at(&self, endpoint: usize) -> Vec<usize> {
        (0..self.letters.len()).filter(|&letter| self.letters[letter].endpoint == endpoint).collect()
    }

    /// The letter that a recorded message is.
    pub(super) fn letter_at(&self, conversation: usize, step: usize) -> Option<usize> {
        self.letters.iter().position(|letter| letter.recorded.binary_search(&(conversation, step)).is_ok())
    }

    /// The letter as that conversation would send it: its own message if it has one, and with its own bindings.
    pub(super) fn insert(&self, letter: usize, conversation: usize) -> Insert {
        self.letters[letter].inserts[conversation].get_or_init(|| self.make_insert(letter, conversation)).clone()
    }

    fn make_insert(&self, letter: usize, conversation: usize) -> Insert {
        let (letter, script) = (&self.letters[letter], &self.scripts[conversation]);
        let name = letter.message.name.clone();
        if let Some((base, edits)) = &letter.variant {
            return Insert { edits: edits.clone(), ..self.insert(*base, conversation) };
        }
        match (letter.recorded.iter().find(|(at, _)| *at == conversation), letter.recorded.first()) {
            (Some((_, step)), _) => Insert::step(name, *step),
            (None, Some(&(other, step))) => {
                borrow(script, &self.scripts[other], step).unwrap_or_else(|| Insert::bytes(name, letter.bytes.clone()))
            }
            (None, None) => {
                let own = generate(script, &Wish { name: Some(&name), ..self.wish });
                Insert::bytes(name.clone(), own.map_or_else(|_| letter.bytes.clone(), |(_, bytes)| bytes))
            }
        }
    }
}

/// A message that could be sent at the end of the conversation's first connection.
fn generate(script: &Script, wish: &Wish) -> Result<(Message, Bytes), String> {
    let conversation = &script.conversation;
    let on_first =
        conversation.sent().filter(|(at, _)| endpoint_of(conversation, conversation.steps[*at].channel) == Some(0));
    let variables = on_first.last().map_or_else(Variables::default, |(_, said)| said.variables_after.clone());
    let message = script.codec.generate(&variables, conversation.target.other(), wish).map_err(|error| error.0)?;
    let bytes = edit::encode(&*script.codec, &message).map_err(|error| error.0)?.bytes;
    Ok((message, bytes))
}

/// The message at a step of `other`, with the values that `script` was given in place of those that `other` was.
fn borrow(script: &Script, other: &Script, step: usize) -> Option<Insert> {
    let said = other.conversation.said(step)?;
    let source = |script: &Script, binding: &Binding| {
        let said = script.conversation.said(binding.from_step)?;
        let pattern = binding.pattern.clone().map(String::from);
        Some(((said.message.name.clone(), binding.from.clone(), pattern), binding.read(&said.message, &said.bytes)?))
    };
    let (mut edits, mut carries) = (Vec::new(), Vec::new());
    for (binding, path) in other.carried_at(step) {
        let Some((kind, theirs)) = source(other, &other.bindings[binding]) else { continue };
        let mut own = script.bindings.iter().enumerate().filter_map(|(nth, own)| Some((nth, source(script, own)?)));
        let Some((nth, (_, ours))) = own.find(|(_, (own, _))| *own == kind) else { continue };
        edits.push(Edit {
            step,
            change: rebind(&said.message.tree.get(&path)?.value, &theirs, &ours)?,
            path: path.clone(),
        });
        carries.push((nth, path));
    }
    let bytes = match edits[..] {
        [] => said.bytes.clone(),
        _ => edit::apply(&*script.codec, &said.message, &Vec::from_iter(&edits)).ok()?.1.bytes,
    };
    Some(Insert {
        origin: Origin::Bytes { bytes: Blob::of(bytes), carries },
        ..Insert::step(said.message.name.clone(), 0)
    })
}

/// `None` for the channel of hooks, and for one to a port that a message names.
pub(super) fn endpoint_of(conversation: &Conversation, channel: usize) -> Option<usize> {
    match conversation.steps.iter().find(|step| step.channel == channel)?.action {
        Action::Open { endpoint, .. } if endpoint < HOOKS => Some(endpoint),
        _ => None,
    }
}

/// What the target says on the step's channel before anything more is sent there.
fn replies_to(conversation: &Conversation, step: usize) -> impl Iterator<Item = &Said> {
    let channel = conversation.steps[step].channel;
    let later = conversation.steps[step + 1..].iter().filter(move |later| later.channel == channel);
    later.take_while(|later| later.by == conversation.target).filter_map(|later| later.said())
}
