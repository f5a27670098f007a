//! Sequences that are spelled out, by the user or by the learner: each is all that one new connection sends.

use super::alphabet::Alphabet;
use super::points::{self, Point};
use midfuzz_core::Name;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::conversation::Action;
use midfuzz_core::exchange::MAX_DELAY;
use midfuzz_core::text::suggest;
use midfuzz_core::tree::Message;

/// The most names in one sequence.
const LONGEST: usize = 1_000;

impl Alphabet {
    /// The letters of these names, each with its number and label. With none, those for the target's first address.
    pub fn choose(&mut self, names: &[String]) -> Result<Vec<(usize, Name, Message)>, String> {
        let mut chosen = if names.is_empty() { self.at(0) } else { Vec::new() };
        for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            let Some(Ok(letter)) = self.read(name)? else { return Err(format!("`{name}` is not sent to the target")) };
            chosen.extend((!chosen.contains(&letter)).then_some(letter));
        }
        if chosen.is_empty() {
            return Err("there is no message to send".into());
        }
        Ok(chosen
            .into_iter()
            .map(|at| (at, self.letters[at].label.clone(), self.letters[at].message.clone()))
            .collect())
    }

    /// What each recorded connection sends.
    pub fn recorded_words(&self) -> Vec<Vec<usize>> {
        let mut words: Vec<Vec<usize>> = Vec::new();
        for point in (0..self.scripts.len()).flat_map(|at| points::recorded(self, at)) {
            words.extend(point.last.is_none().then(Vec::new));
            let letter = point.next.and_then(|step| self.letter_at(point.conversation, step));
            words.last_mut().into_iter().for_each(|word| word.extend(letter));
        }
        words
    }

    /// The conversation and the edits of the case that sends these letters alone.
    pub fn word(&self, letters: &[usize]) -> Option<(usize, Vec<Edit>)> {
        let start = self.start(letters.first().map_or(0, |letter| self.letters[*letter].endpoint))?;
        let changes = letters.iter().map(|&letter| Change::Insert(self.insert(letter, start.conversation).into()));
        Some((start.conversation, self.alone(&start, changes.collect())))
    }

    /// As `word`, for names as a user writes them. One that no recording has is generated.
    pub(super) fn spell(&mut self, text: &str) -> Result<(usize, Vec<Edit>), String> {
        let names: Vec<&str> =
            text.split(|c: char| c.is_whitespace() || c == ',').filter(|it| !it.is_empty()).collect();
        if names.len() > LONGEST {
            return Err(format!("it has {} names, and the limit is {LONGEST}", names.len()));
        }
        let parts = names.into_iter().filter_map(|name| self.read(name).transpose()).collect::<Result<Vec<_>, _>>()?;
        let first =
            parts.iter().find_map(|part| part.as_ref().ok()).ok_or("it names nothing that is sent to the target")?;
        let start =
            self.start(self.letters[*first].endpoint).ok_or("no conversation opens a connection to send it on")?;
        let change = |part: Result<usize, Change>| match part {
            Ok(letter) => Change::Insert(self.insert(letter, start.conversation).into()),
            Err(change) => change,
        };
        Ok((start.conversation, self.alone(&start, parts.into_iter().map(change).collect())))
    }

    /// A letter, or else another thing to do. `None` for a message of the target's.
    fn read(&mut self, word: &str) -> Result<Option<Result<usize, Change>>, String> {
        let (lower, peer) = (word.to_ascii_lowercase(), points::peer(self));
        if let Some(letter) = self.find(word) {
            return Ok(Some(Ok(letter)));
        } else if lower.starts_with(&format!("{}:", peer.other())) {
            return Ok(None);
        } else if let Some(time) = lower.strip_prefix("wait:") {
            let millis = humantime::parse_duration(time).ok().and_then(|time| u64::try_from(time.as_millis()).ok());
            let why = || format!("`{word}` is not a wait of up to 10 minutes, such as wait:500ms");
            return millis.filter(|millis| *millis <= MAX_DELAY).map(|it| Some(Err(Change::Delay(it)))).ok_or_else(why);
        }
        let name = match lower.strip_prefix(&format!("{peer}:")) {
            Some(name) => &word[word.len() - name.len()..],
            None if lower == "close:" => return Ok(Some(Err(Change::Close))),
            None if lower == "reset:" => return Ok(Some(Err(Change::Reset))),
            None if self.is_reply(word) || self.is_charted_reply(word) => return Ok(None),
            None => word,
        };
        let generated =
            if name.contains('#') && self.find(name).is_none() { Err(String::new()) } else { self.generate(name) };
        match generated {
            Ok(letter) => Ok(Some(Ok(letter))),
            Err(_) if self.can_reply(name) => Ok(None),
            Err(why) => {
                let labels = self.letters.iter().map(|letter| &*letter.label);
                let why = if why.is_empty() { why } else { format!(", and none can be made ({why})") };
                Err(format!("no recording sends `{name}`{why}; {}", suggest(name, labels)))
            }
        }
    }

    /// Whether the chart has messages of this name from the target alone.
    fn is_charted_reply(&self, name: &str) -> bool {
        let Some(chart) = self.scripts.first().and_then(|script| script.chart.as_ref()) else { return false };
        let sends = |side| chart.messages(side).iter().any(|known| known.eq_ignore_ascii_case(name));
        sends(points::peer(self).other()) && !sends(points::peer(self))
    }

    fn can_reply(&self, name: &str) -> bool {
        let wish = midfuzz_core::codec::Wish { name: Some(name), ..Default::default() };
        self.scripts.iter().take(1).any(|script| {
            let variables = script.conversation.sent().last().map(|(_, said)| said.variables_after.clone());
            !name.contains('#')
                && script.codec.generate(&variables.unwrap_or_default(), script.conversation.target, &wish).is_ok()
        })
    }

    /// Where nothing has been sent yet, in the conversation that has most bindings and letters of its own.
    fn start(&self, endpoint: usize) -> Option<Point> {
        let own = |at: usize| self.letters.iter().filter(|it| it.recorded.iter().any(|(own, _)| *own == at)).count();
        let mut ranked: Vec<usize> = (0..self.scripts.len()).collect();
        ranked.sort_by_cached_key(|&at| std::cmp::Reverse((self.scripts[at].bindings.len(), own(at))));
        ranked
            .into_iter()
            .flat_map(|at| points::recorded(self, at))
            .find(|it| it.endpoint == endpoint && it.last.is_none())
    }

    fn alone(&self, start: &Point, mut changes: Vec<Change>) -> Vec<Edit> {
        let conversation = &self.scripts[start.conversation].conversation;
        if !changes.iter().any(|change| matches!(change, Change::Close | Change::Reset)) {
            changes.push(Change::Close);
        }
        let others = conversation.steps.iter().enumerate().filter(|(_, step)| {
            let is_own = step.channel == conversation.steps[start.step].channel || conversation.is_hooked(step.channel);
            matches!(step.action, Action::Open { .. }) && !is_own
        });
        let edits = changes.into_iter().map(|change| Edit::at(start.step, change));
        edits.chain(others.map(|(open, _)| Edit::at(open, Change::Drop))).collect()
    }
}
