//! The plan: every systematic case of a run, by number, and random stacks without end.
//!
//! Making it asks each algorithm for its cases at each site, and keeps one bit for each: whether it is planned.
//! A number then leads straight to a message, a site in it, an algorithm and an index, by taking turns at each level.

mod aim;
mod census;
mod generated;
mod harvest;
mod open;
mod print;
mod sieve;
mod sites;
mod stack;
mod turns;

pub use aim::Aim;
pub(crate) use open::{Opening, Scope};

use crate::algorithms::generation;
use crate::seed::mix;
use crate::sequence::Sequences;
use aim::Aims;
use census::Strays;
use generated::Generated;
use harvest::Harvest;
use midfuzz_core::algorithm::{Algorithm, Site};
use midfuzz_core::case::{Case, CaseId, Change, Edit, Series};
use midfuzz_core::codec::{Codec, Framing};
use midfuzz_core::conversation::{Action, Conversation, Said};
use midfuzz_core::insert::Insert;
use midfuzz_core::script::Script;
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Name};
use sha2::{Digest, Sha256};
use sieve::Sieve;
use sites::Place;
use std::collections::HashMap;
use std::sync::Arc;
use turns::{Kept, Turns};

/// Raise it whenever the choice or order of cases changes.
const VERSION: u32 = 4;
/// One random case in so many is a sequence of messages.
const ONE_WORD_IN: u64 = 16;
const MOST_WORDS: usize = 20_000;
/// The most that UDP carries over IPv4.
pub(crate) const MOST_IN_DATAGRAM: usize = 65_507;
/// The most indexes of one algorithm at one site.
const MOST_INDEXES: u64 = 1 << 16;
/// The same, for a site whose like has been tested in full, and in a generated message.
const BRIEF_INDEXES: u64 = 4;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub seed: u64,
    /// A case is planned if any aim fits it. With none, all are.
    pub aims: Vec<Aim>,
    pub dictionary: Vec<Bytes>,
    /// Whether to build or select branches that the format marks destructive.
    pub destructive: bool,
    /// Messages to send in order, by name, each text as one case. With no aims, nothing else is planned.
    pub sequences: Vec<String>,
    /// Cases that come before all others, each with its conversation and algorithm.
    pub given: Vec<(usize, Name, Vec<Edit>)>,
    /// If there is a list, only these steps of these conversations are tested, and no message is generated.
    pub steps: Option<Vec<(usize, usize)>>,
}

impl Options {
    /// Whether the plan is the named sequences and nothing else.
    pub fn is_spelled_out(&self) -> bool {
        self.aims.is_empty() && !self.sequences.is_empty()
    }
}

pub struct Plan {
    algorithms: Vec<(Name, Arc<dyn Algorithm>)>,
    options: Options,
    harvest: Harvest,
    messages: Vec<Planned>,
    /// Their lanes follow those of the messages.
    sequences: Option<Sequences>,
    turns: Turns,
    codec: Option<Arc<dyn Codec>>,
    /// Their cases come after those of the recorded messages.
    generated: Generated,
}

/// One message that is sent to the target.
struct Planned {
    conversation: usize,
    step: usize,
    message: Message,
    bytes: Bytes,
    framing: Framing,
    fields: Vec<Tested>,
    turns: Turns,
    /// For a generated message, which is sent after `step`.
    insert: Option<Insert>,
}

impl Planned {
    fn new(conversation: usize, step: usize, said: &Said, framing: Framing) -> Planned {
        let (message, bytes, turns) = (said.message.clone(), said.bytes.clone(), Turns::default());
        Planned { conversation, step, message, bytes, framing, fields: Vec::new(), turns, insert: None }
    }

    /// The edits of the case that makes these changes to the message.
    fn edits(&self, edits: Vec<Edit>) -> Vec<Edit> {
        match &self.insert {
            Some(insert) => vec![Insert { edits, ..insert.clone() }.after(self.step)],
            None => edits,
        }
    }
}

/// One site, with the cases of each algorithm that has any there.
struct Tested {
    place: Place,
    lanes: Vec<(usize, Kept)>,
    strays: Strays,
    turns: Turns,
}

impl Plan {
    /// The plan of the built-in algorithms.
    pub fn new(conversations: &[&Conversation], options: &Options) -> Result<Plan, String> {
        Plan::with_algorithms(conversations, options, crate::algorithms())
    }

    pub fn with_algorithms(
        conversations: &[&Conversation],
        options: &Options,
        algorithms: Vec<Arc<dyn Algorithm>>,
    ) -> Result<Plan, String> {
        Plan::make(conversations, options, algorithms, &[], None)
    }

    /// The plan of the built-in algorithms, with what the scripts' format can generate and less what it cannot build.
    pub fn of_scripts(scripts: &[Script], options: &Options) -> Result<Plan, String> {
        Plan::with_sequences(scripts, options, None)
    }

    /// The same, with the cases that change the order of messages.
    pub fn with_sequences(scripts: &[Script], options: &Options, sequences: Option<Sequences>) -> Result<Plan, String> {
        Plan::with_more(scripts, options, sequences, Vec::new())
    }

    /// The same, with `more` algorithms after the built-in ones.
    pub fn with_more(
        scripts: &[Script],
        options: &Options,
        sequences: Option<Sequences>,
        more: Vec<Arc<dyn Algorithm>>,
    ) -> Result<Plan, String> {
        let conversations: Vec<&Conversation> = scripts.iter().map(|script| &script.conversation).collect();
        Plan::make(&conversations, options, [crate::algorithms(), more].concat(), scripts, sequences)
    }

    fn make(
        conversations: &[&Conversation],
        options: &Options,
        algorithms: Vec<Arc<dyn Algorithm>>,
        scripts: &[Script],
        sequences: Option<Sequences>,
    ) -> Result<Plan, String> {
        if options.dictionary.len() > MOST_WORDS {
            let words = options.dictionary.len();
            return Err(format!("the dictionary has {words} words, and the limit is {MOST_WORDS}: keep fewer"));
        }
        let fitted = sequences.as_ref().map_or(&[][..], |sequences| &sequences.fitted);
        let mut aims = Aims::new(&options.aims, conversations, &algorithms, fitted)?;
        let mut plan = Plan {
            algorithms: algorithms.into_iter().map(|algorithm| (algorithm.name().into(), algorithm)).collect(),
            options: options.clone(),
            harvest: Harvest::new(conversations, &options.dictionary),
            messages: Vec::new(),
            sequences,
            turns: Turns::default(),
            codec: scripts.first().map(|script| script.codec.clone()),
            generated: Generated::default(),
        };
        let messages = options.steps.as_ref().map_or_else(|| distinct(conversations), |all| listed(conversations, all));
        for (conversation, step, said, framing) in messages.into_iter().filter(|_| !options.is_spelled_out()) {
            plan.messages.extend(plan.test(Planned::new(conversation, step, said, framing), said, &mut aims));
        }
        plan.generated =
            plan.generate(if options.is_spelled_out() || options.steps.is_some() { &[] } else { scripts }, &mut aims);
        aims.all_fitted()?;
        let of_order = plan.sequences.iter().flat_map(Sequences::lengths);
        plan.turns = Turns::new(plan.messages.iter().map(|planned| planned.turns.len()).chain(of_order));
        Ok(plan)
    }

    /// The message with its cases, if it has any.
    fn test(&self, planned: Planned, said: &Said, aims: &mut Aims) -> Option<Planned> {
        let fields = self.fields(&planned, said, aims);
        let turns = Turns::new(fields.iter().map(|field| field.turns.len()));
        (!fields.is_empty()).then_some(Planned { fields, turns, ..planned })
    }

    fn fields(&self, planned: &Planned, said: &Said, aims: &mut Aims) -> Vec<Tested> {
        let can_be_built = |edits: &[Edit]| match (edits.first(), &self.codec) {
            (Some(Edit { path, change: Change::Build(branch), .. }), Some(codec)) => {
                codec.build(&mut planned.message.clone(), path, branch.as_deref()).is_ok()
            }
            _ => true,
        };
        let (mut fields, mut sieve) = (Vec::new(), Sieve::new(planned));
        for place in sites::places(said, aims, self.options.destructive) {
            let (site, mut lanes, mut strays) = (self.site(planned, &place), Vec::new(), Strays::default());
            let aimed = aims.at(said, &place.path);
            sieve.enter(&place);
            for (at, (name, algorithm)) in self.algorithms.iter().enumerate() {
                // Inside a generated message the content is random already, and more of it is slow to make.
                let is_generated = planned.insert.is_some() && place.parent.is_some();
                if !aims.allow(&aimed, name) || (is_generated && **name == *generation::ALGORITHM.name) {
                    continue;
                }
                let is_brief = place.brief || planned.insert.is_some();
                let count = algorithm.count(&site).min(if is_brief { BRIEF_INDEXES } else { MOST_INDEXES });
                let offered = (0..count).map(|index| algorithm.edits(&site, index));
                let admit = |edits: Vec<Edit>| {
                    let is_admitted = can_be_built(&edits) && sieve.admits(&place, &edits);
                    is_admitted.then(|| strays.note(planned, &place.path, name, edits)).is_some()
                };
                let kept: Kept = offered.map(admit).collect();
                if kept.len() > 0 {
                    aims.fitted(&aimed, name);
                    lanes.push((at, kept));
                }
            }
            if !lanes.is_empty() {
                let turns = Turns::new(lanes.iter().map(|(_, kept)| kept.len()));
                fields.push(Tested { place, lanes, strays, turns });
            }
        }
        fields
    }

    fn site<'a>(&'a self, planned: &'a Planned, place: &'a Place) -> Site<'a> {
        Site {
            step: planned.step,
            message: &planned.message,
            bytes: &planned.bytes,
            path: &place.path,
            node: &place.node,
            parent: place.parent.as_deref(),
            position: place.position,
            examples: self.harvest.examples(&place.node),
            words: &self.harvest.words,
            codec: self.codec.as_deref(),
            destructive: self.options.destructive,
            seed: [planned.conversation, planned.step, place.number]
                .iter()
                .fold(self.options.seed, |seed, &salt| mix(seed, salt as u64)),
        }
    }

    /// The number of systematic cases.
    pub fn len(&self) -> u64 {
        self.options.given.len() as u64 + self.turns.len() + self.generated.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Systematic cases 1 to `len`, and random cases from 1 on unless the plan is empty.
    pub fn case(&self, id: CaseId) -> Option<Case> {
        let index = id.number.checked_sub(1)?;
        let (conversation, algorithm, edits) = match id.series {
            Series::Systematic => self.systematic(index)?,
            Series::Random => self.random(index)?,
            _ => return None,
        };
        Some(Case { id, conversation, algorithm, edits })
    }

    fn random(&self, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let word = || self.sequences.as_ref()?.random(index);
        match self.messages.is_empty() {
            true => word().or_else(|| self.systematic(index.checked_rem(self.len())?)),
            false => (index % ONE_WORD_IN == ONE_WORD_IN - 1).then(word).flatten().or_else(|| self.stack(index)),
        }
    }

    fn systematic(&self, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let Some(index) = index.checked_sub(self.options.given.len() as u64) else {
            return self.options.given.get(index as usize).cloned();
        };
        match self.turns.find(index) {
            Some((lane, index)) => match self.messages.get(lane) {
                Some(planned) => self.case_of(planned, index),
                None => self.sequences.as_ref()?.case(lane - self.messages.len(), index),
            },
            None => self.generated_case(index - self.turns.len()),
        }
    }

    fn case_of(&self, planned: &Planned, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let (field, index) = planned.turns.find(index)?;
        let field = &planned.fields[field];
        let (lane, index) = field.turns.find(index)?;
        let (algorithm, kept) = &field.lanes[lane];
        let (name, algorithm) = &self.algorithms[*algorithm];
        let edits = algorithm.edits(&self.site(planned, &field.place), kept.nth(index)?);
        Some((planned.conversation, name.clone(), planned.edits(edits)))
    }

    /// A digest of the algorithms' names and versions and of the options. Two plans of the same conversations that
    /// agree in it have the same cases.
    pub fn fingerprint(&self) -> String {
        let Options { seed, aims, dictionary, destructive, sequences, given, steps } = &self.options;
        let mut digest = Sha256::new();
        let mut line = |kind: &str, bytes: &[u8]| {
            digest.update(format!("{kind} {}\n", bytes.len()));
            digest.update(bytes);
        };
        line("plan", format!("{VERSION} {seed} {destructive}").as_bytes());
        self.algorithms.iter().for_each(|(name, algorithm)| line(name, &algorithm.version().to_le_bytes()));
        aims.iter().for_each(|aim| line("aim", aim.to_string().to_lowercase().as_bytes()));
        dictionary.iter().for_each(|word| line("word", word));
        sequences.iter().for_each(|sequence| line("sequence", sequence.as_bytes()));
        if !given.is_empty() || steps.is_some() {
            line("given", &serde_json::to_vec(&(given, steps)).unwrap_or_default());
        }
        digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn listed<'a>(conversations: &[&'a Conversation], steps: &[(usize, usize)]) -> Vec<(usize, usize, &'a Said, Framing)> {
    let message = |&(at, step): &(usize, usize)| Some((at, step, conversations.get(at)?.said(step)?, Framing::Stream));
    steps.iter().filter_map(message).collect()
}

/// The messages to plan, each with its conversation and step. One that an earlier conversation sends to the same
/// endpoint in the same state is left out. Within a conversation it is planned twice, as the first may change the target.
fn distinct<'a>(conversations: &[&'a Conversation]) -> Vec<(usize, usize, &'a Said, Framing)> {
    let mut planned: HashMap<_, Vec<(&Said, usize)>> = HashMap::new();
    let mut distinct = Vec::new();
    for (at, conversation) in conversations.iter().enumerate() {
        let opened = conversation.steps.iter().filter_map(|step| match step.action {
            // A hook's message keeps its bounds, but not a datagram's limit.
            Action::Open { endpoint: endpoint @ midfuzz_core::codec::HOOKS, .. } => {
                Some((step.channel, (endpoint, Framing::Stream)))
            }
            Action::Open { endpoint, framing } => Some((step.channel, (endpoint, framing))),
            _ => None,
        });
        let channels: HashMap<_, _> = opened.collect();
        for (step, said) in conversation.sent() {
            let channel = channels.get(&conversation.steps[step].channel);
            let (endpoint, framing) = channel.copied().unwrap_or((0, Framing::Stream));
            let earlier = planned.entry((&said.bytes, &said.states, endpoint)).or_default();
            let mut alike = earlier.iter().filter(|(other, _)| other.message.variables == said.message.variables);
            if alike.next().is_none_or(|(_, conversation)| *conversation == at && alike.next().is_none()) {
                earlier.push((said, at));
                distinct.push((at, step, said, framing));
            }
        }
    }
    distinct
}
