//! Which messages are changed, and how. Each kind of message has a plan, whose cases its messages take in turn.

use crate::campaign::Campaign;
use crate::triage::Jury;
use midfuzz_core::case::{Case, Edit, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Conversation, Said, Step};
use midfuzz_core::exchange::Editor;
use midfuzz_core::{Name, Side};
use midfuzz_testlogic::{Aim, Options, Plan};
use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

/// Plans are kept for this many kinds. The one that was used longest ago makes room.
const MOST_KINDS: usize = 256;
/// All traffic waits while a plan is made. So past this much time, that may take only one part in `PLANNING_SHARE`.
const FREE_PLANNING: Duration = Duration::from_secs(10);
const PLANNING_SHARE: u32 = 10;
/// How many cases in a row may be passed over for a known fault, for one message.
const MOST_SKIPS: usize = 256;

pub(super) struct Chooser {
    pub(super) jury: Jury,
    /// How many more connections may be changed.
    pub(super) room: u64,
    share: f64,
    skips: bool,
    options: Options,
    /// Each aim, with why it has fitted no message so far.
    aims: Vec<(Option<Aim>, Option<String>)>,
    kinds: HashMap<u64, Kind>,
    started: Instant,
    planning: Duration,
    /// The least time between two changed connections, and when the next may come.
    interval: Duration,
    next_case: Instant,
}

struct Kind {
    /// One for each aim that fits.
    plans: Vec<Plan>,
    turns: u64,
    used: Instant,
}

/// The chooser, at work for one connection.
pub(super) struct Choosing<'a> {
    pub(super) chooser: &'a mut Chooser,
    pub(super) connection: usize,
    /// The cases that were made, as their plans have them, with the kind of message in place of a conversation.
    pub(super) picks: &'a mut Vec<Case>,
    pub(super) offered: Option<Case>,
}

impl Chooser {
    pub(super) fn new(campaign: &Campaign, share: f64, room: u64) -> Chooser {
        let unmet = |aim: &Aim| (Some(aim.clone()), Some(format!("the aim {aim} fits no message that was picked")));
        Chooser {
            jury: Jury::default(),
            room,
            share,
            skips: campaign.skip_known_faults,
            options: Options {
                sequences: Vec::new(),
                seed: campaign.seed.unwrap_or_default(),
                aims: Vec::new(),
                dictionary: campaign.dictionary.clone(),
                destructive: campaign.target.is_some() || campaign.destructive,
                ..Options::default()
            },
            aims: if campaign.tests.is_empty() {
                vec![(None, None)]
            } else {
                campaign.tests.iter().map(unmet).collect()
            },
            kinds: HashMap::new(),
            started: Instant::now(),
            planning: Duration::ZERO,
            interval: campaign.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(rate.recip())),
            next_case: Instant::now(),
        }
    }

    /// For each aim that has fitted nothing, why.
    pub(super) fn complaints(&self) -> impl Iterator<Item = &String> {
        self.aims.iter().filter_map(|(_, complaint)| complaint.as_ref())
    }

    fn next(&mut self, said: &Said, framing: Framing) -> Option<Case> {
        let key = kind_of(said);
        if !self.kinds.contains_key(&key) {
            self.plan(key, said, framing);
        }
        let kind = self.kinds.get_mut(&key).filter(|kind| !kind.plans.is_empty())?;
        kind.used = Instant::now();
        let cases = std::iter::from_fn(|| {
            let count = kind.plans.len() as u64;
            let (plan, number) = (&kind.plans[(kind.turns % count) as usize], kind.turns / count + 1);
            kind.turns += 1;
            let id = if number <= plan.len() {
                Series::Systematic.id(number)
            } else {
                Series::Random.id(number - plan.len())
            };
            Some(Case { conversation: key as usize, ..plan.case(id)? })
        });
        cases.take(MOST_SKIPS).find(|case| !self.skips || !self.jury.knows(case))
    }

    fn plan(&mut self, key: u64, said: &Said, framing: Framing) {
        if self.planning > FREE_PLANNING + self.started.elapsed() / PLANNING_SHARE {
            return;
        }
        let (start, from) = (Instant::now(), said.message.from);
        let step = |by, action| Step { micros: 0, channel: 0, by, action };
        let open = step(Side::Client, Action::Open { endpoint: 0, framing });
        let steps = vec![open, step(from, Action::Say(Box::new(said.clone())))];
        let conversation = Conversation { name: String::new(), target: from.other(), steps };
        let mut plans = Vec::new();
        for (aim, complaint) in &mut self.aims {
            let options = Options { aims: aim.iter().cloned().collect(), ..self.options.clone() };
            match Plan::new(&[&conversation], &options) {
                Ok(plan) => {
                    *complaint = None;
                    plans.extend((!plan.is_empty()).then_some(plan));
                }
                Err(why) => complaint.iter_mut().for_each(|complaint| complaint.clone_from(&why)),
            }
        }
        let oldest = self.kinds.iter().min_by_key(|(_, kind)| kind.used).map(|(key, _)| *key);
        if let Some(oldest) = oldest.filter(|_| self.kinds.len() >= MOST_KINDS) {
            self.kinds.remove(&oldest);
        }
        self.kinds.insert(key, Kind { plans, turns: 0, used: start });
        self.planning += start.elapsed();
    }
}

impl Editor for Choosing<'_> {
    fn picks(&self, nth: usize) -> bool {
        let chooser = &*self.chooser;
        let has_room = !self.picks.is_empty() || (chooser.room > 0 && Instant::now() >= chooser.next_case);
        let draw = (digest((chooser.options.seed, self.connection, nth)) >> 11) as f64 / (1u64 << 53) as f64;
        has_room && draw < chooser.share
    }

    fn offer(&mut self, said: &Said, framing: Framing) -> Option<Vec<Edit>> {
        self.offered = self.chooser.next(said, framing);
        self.offered.as_ref().map(|case| case.edits.clone())
    }

    fn taken(&mut self) {
        if self.picks.is_empty() {
            self.chooser.room -= 1;
            self.chooser.next_case = Instant::now() + self.chooser.interval;
        }
        self.picks.extend(self.offered.take());
    }
}

/// The same for messages of one name and state that have the same fields, however often each is repeated.
fn kind_of(said: &Said) -> u64 {
    let mut fields: BTreeSet<(usize, Name)> = BTreeSet::new();
    said.message.tree.walk(&mut |path, node| _ = fields.insert((path.0.len(), node.name().clone())));
    digest((&said.message.name, &said.states, fields))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
