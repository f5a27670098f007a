//! Comparing what the target answers, with no knowledge of what its replies mean.

use super::number::words;
use super::witness::Fate;

/// Replies are compared this far.
const COMPARED: usize = 160;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Answer {
    /// What came before the first write, and after each.
    turns: Vec<Vec<u8>>,
    pub(super) failed: bool,
}

/// What a conversation gets when nothing is changed, and which bytes of that vary all the same.
pub(super) struct Usual {
    answer: Answer,
    noise: Vec<Noise>,
}

enum Noise {
    /// At these offsets.
    Bytes(Vec<bool>),
    /// All but so many bytes at its start and at its end.
    Middle(usize, usize),
}

/// How the target took a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Taken {
    Refused,
    Failed,
    /// With another reply, which is no refusal.
    Otherwise,
    AsUsual,
}

impl Taken {
    pub(super) fn is_accepted(self) -> bool {
        self >= Taken::Otherwise
    }
}

impl Answer {
    pub(super) fn new(heard: impl Iterator<Item = (usize, Vec<u8>)>, fate: Fate) -> Answer {
        let mut turns: Vec<Vec<u8>> = Vec::new();
        let shown = if let Fate::Served(shown) = &fate { Some((0, shown.clone())) } else { None };
        for (writes, bytes) in heard.chain(shown).filter(|(_, bytes)| !bytes.is_empty()) {
            turns.resize(turns.len().max(writes + 1), Vec::new());
            let room = COMPARED - turns[writes].len();
            turns[writes].extend(bytes.into_iter().take(room));
        }
        Answer { turns, failed: fate == Fate::Failed }
    }

    fn turn(&self, nth: usize) -> &[u8] {
        self.turns.get(nth).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_turns_of(&self, other: &Answer) -> bool {
        self.turns.iter().map(Vec::is_empty).eq(other.turns.iter().map(Vec::is_empty))
    }

    /// As one turn, for a client whose writes race with the replies.
    fn joined(&self) -> Answer {
        Answer { turns: vec![self.turns.concat()], ..*self }
    }
}

impl Usual {
    /// `controls` is not empty.
    pub(super) fn new(controls: &[Answer]) -> Usual {
        let noise = |(nth, first): (usize, &Vec<u8>)| {
            let others = || controls.iter().map(|control| control.turn(nth));
            if others().all(|other| other.len() == first.len()) {
                let mut differs: Vec<bool> =
                    (0..first.len()).map(|at| others().any(|it| it[at] != first[at])).collect();
                for word in words(first).into_iter().filter(|word| word.len() > 3) {
                    let any = differs[word.clone()].contains(&true);
                    differs[word].fill(any);
                }
                return Noise::Bytes(differs);
            }
            let start = others().map(|it| it.iter().zip(first).take_while(|(a, b)| a == b).count());
            let end = others().map(|it| it.iter().rev().zip(first.iter().rev()).take_while(|(a, b)| a == b).count());
            Noise::Middle(start.min().unwrap_or(0), end.min().unwrap_or(0))
        };
        Usual { noise: controls[0].turns.iter().enumerate().map(noise).collect(), answer: controls[0].clone() }
    }

    /// Whether an answer differs from the controls only where they differ from each other.
    pub(super) fn is_among(controls: &[Answer], answer: &Answer) -> bool {
        let fits = |controls: &[Answer], answer: &Answer| {
            let usual = Usual::new(controls);
            usual.distance(answer, &usual.answer) == 0
        };
        let is_steady = controls.iter().all(|control| control.has_turns_of(&controls[0]));
        let joined: Vec<Answer> = controls.iter().map(Answer::joined).collect();
        !answer.failed
            && ((is_steady && fits(controls, answer))
                || (!controls[0].has_turns_of(answer) && fits(&joined, &answer.joined())))
    }

    /// A turn with what varies taken out.
    fn steady(&self, answer: &Answer, nth: usize) -> Vec<u8> {
        let (turn, usual) = (answer.turn(nth), self.answer.turn(nth));
        match self.noise.get(nth) {
            Some(Noise::Bytes(differs)) => turn
                .iter()
                .enumerate()
                .map(|(at, &byte)| if differs.get(at) == Some(&true) { 0 } else { byte })
                .collect(),
            Some(&Noise::Middle(start, end)) if turn.starts_with(&usual[..start]) && !turn.is_empty() => {
                [&[0], &turn[..start], &turn[turn.len().saturating_sub(end)..]].concat()
            }
            _ => turn.to_vec(),
        }
    }

    fn pairs<'a>(&'a self, one: &'a Answer, other: &'a Answer) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        (0..one.turns.len().max(other.turns.len())).map(|nth| (self.steady(one, nth), self.steady(other, nth)))
    }

    /// How many bytes must change to turn one into the other.
    pub(super) fn distance(&self, one: &Answer, other: &Answer) -> usize {
        let distance =
            |(one, other): (Vec<u8>, Vec<u8>)| if one == other { 0 } else { strsim::generic_levenshtein(&one, &other) };
        self.pairs(one, other).map(distance).sum()
    }

    /// Whether it has the usual turns, each much as usual.
    pub(super) fn resembles(&self, answer: &Answer) -> bool {
        let is_near = |(usual, now): (Vec<u8>, Vec<u8>)| {
            usual.first() == now.first() && 2 * strsim::generic_levenshtein(&usual, &now) <= usual.len()
        };
        !answer.failed && self.pairs(&self.answer, answer).all(is_near)
    }

    /// The first places, as turn and offset, at which an answer is not the usual one.
    fn departures(&self, answer: &Answer) -> Vec<(usize, usize)> {
        let places = self.pairs(&self.answer, answer).enumerate().flat_map(|(nth, (usual, now))| {
            (0..usual.len().max(now.len())).filter(move |&at| usual.get(at) != now.get(at)).map(move |at| (nth, at))
        });
        places.take(2).collect()
    }

    /// An answer is a refusal if it lacks a reply, or is nearer to a known refusal than to the usual answer, or departs
    /// from the usual answer where a known refusal first does.
    pub(super) fn judge(&self, answer: &Answer, refusals: &[Answer]) -> Taken {
        let distance = self.distance(answer, &self.answer);
        if answer.failed {
            return Taken::Failed;
        } else if distance == 0 {
            return Taken::AsUsual;
        }
        let differs =
            |&(nth, at): &(usize, usize)| self.steady(answer, nth).get(at) != self.steady(&self.answer, nth).get(at);
        let is_like = |refusal: &Answer| {
            let departures = self.departures(refusal);
            !departures.is_empty() && (departures.iter().all(differs) || self.distance(answer, refusal) < distance)
        };
        let lacks =
            (0..self.answer.turns.len()).any(|nth| answer.turn(nth).is_empty() && !self.answer.turn(nth).is_empty());
        let is_other = self.pairs(&self.answer, answer).any(|(usual, now)| {
            let is_word =
                |bytes: &[u8]| bytes.first().is_some_and(u8::is_ascii_graphic) && super::frame::is_text(bytes);
            is_word(&usual)
                && is_word(&now)
                && usual[0] != now[0]
                && !(usual[0].is_ascii_digit() && now[0].is_ascii_digit())
        });
        if lacks || is_other || refusals.iter().filter(|it| !it.failed).any(is_like) {
            Taken::Refused
        } else {
            Taken::Otherwise
        }
    }

    /// Whether one answer is nearer to the usual than another, which shows that the target got further.
    pub(super) fn is_nearer(&self, one: &Answer, other: &Answer) -> bool {
        !one.failed && !other.failed && self.distance(one, &self.answer) < self.distance(other, &self.answer)
    }
}
