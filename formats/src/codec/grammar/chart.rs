//! Recognising: Earley's algorithm, a byte at a time. It follows every reading at once, so nothing is read twice, and
//! it can go on when more bytes come. The next byte rules out most of what could be tried or could end at a place.

use super::symbols::{Form, SymbolId, Symbols};
use std::collections::HashSet;

pub(super) const NONE: u32 = u32::MAX;
/// Calls, waits and ends together.
const MAX_ENTRIES: usize = 1 << 24;
const FREE_STEPS: usize = 1 << 23;
const STEPS_PER_BYTE: usize = 256;
/// With more leaves than this being read at once, readings that differ only in where a field started are merged.
const CROWD: usize = 32;

/// A symbol that is tried at a place. The first is the root.
pub(super) struct Call {
    pub(super) symbol: SymbolId,
    pub(super) origin: u32,
    /// The latest of its waits, and of its ends.
    pub(super) waits: u32,
    pub(super) ends: u32,
    /// If it can end where the message does: a number above that of all that it then holds.
    pub(super) closes: u32,
    /// The dots below 64 that it has had at `place`.
    place: u32,
    dots: u64,
    /// Whether the root ends if it does, once that is known.
    ends_root: Option<bool>,
}

/// A call that stands at `dot` and waits for another.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) call: u32,
    pub(super) dot: u32,
    pub(super) earlier: u32,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) at: u32,
    pub(super) earlier: u32,
}

/// A leaf that is being read.
#[derive(Clone, Copy)]
pub(super) struct Thread {
    pub(super) symbol: SymbolId,
    pub(super) state: u32,
    pub(super) call: u32,
}

/// The limit on steps or entries was passed.
pub(super) struct TooAmbiguous;

#[derive(Default)]
pub(super) struct Chart {
    /// In the order of their origins. No call is for an empty match: what may be empty is passed over.
    pub(super) calls: Vec<Call>,
    pub(super) waits: Vec<Wait>,
    pub(super) ends: Vec<End>,
    pub(super) threads: Vec<Thread>,
    /// How many bytes have been read.
    pub(super) at: u32,
    /// No reading takes the byte at `at`.
    pub(super) is_stuck: bool,
    /// The size of the longest message so far, and the leaves that can be its last.
    pub(super) longest: u32,
    closers: Vec<u32>,
    steps: usize,
    /// For each symbol, its latest call.
    latest: Vec<u32>,
    agenda: Vec<(u32, u32)>,
    high_dots: HashSet<(u32, u32)>,
}

impl Chart {
    pub(super) fn new(symbols: &Symbols, root: SymbolId) -> Chart {
        let mut chart = Chart { latest: vec![NONE; symbols.all.len()], ..Chart::default() };
        chart.call(symbols, root);
        chart
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), TooAmbiguous> {
        self.steps += steps;
        let is_over = self.steps > FREE_STEPS + STEPS_PER_BYTE * self.at as usize
            || self.calls.len() + self.waits.len() + self.ends.len() > MAX_ENTRIES;
        if is_over { Err(TooAmbiguous) } else { Ok(()) }
    }

    /// Goes on until the end of `input`, which starts as it did before, or until no reading is left.
    pub(super) fn read(&mut self, symbols: &Symbols, input: &[u8]) -> Result<(), TooAmbiguous> {
        let mut stepped = Vec::new();
        while !self.is_stuck && (self.at as usize) < input.len() {
            let (byte, before) = (input[self.at as usize], self.threads.len());
            for nth in 0..before {
                let thread = self.threads[nth];
                if symbols.get(thread.symbol).follow.has(byte) && thread.matches(symbols) {
                    self.end(symbols, thread.call);
                }
            }
            while let Some((call, dot)) = self.agenda.pop() {
                self.advance(symbols, call, dot, byte);
                self.spend(1)?;
            }
            stepped.clear();
            for thread in &self.threads {
                if let Form::Leaf(lexeme) = &symbols.get(thread.symbol).form
                    && let Some(state) = lexeme.step(thread.state, byte)
                {
                    stepped.push(Thread { state, ..*thread });
                }
            }
            self.spend(self.threads.len())?;
            self.is_stuck = stepped.is_empty();
            if self.is_stuck {
                break;
            }
            let has_grown = self.threads.len() > before;
            std::mem::swap(&mut self.threads, &mut stepped);
            if has_grown && self.threads.len() > 1 {
                self.merge(symbols);
            }
            self.at += 1;
            self.high_dots.clear();
            self.note_message(symbols);
        }
        Ok(())
    }

    fn call(&mut self, symbols: &Symbols, symbol: SymbolId) -> u32 {
        let latest = self.latest[symbol as usize];
        if latest != NONE && self.calls[latest as usize].origin == self.at {
            return latest;
        }
        let (call, origin) = (self.calls.len() as u32, self.at);
        self.calls.push(Call {
            symbol,
            origin,
            waits: NONE,
            ends: NONE,
            closes: NONE,
            place: NONE,
            dots: 0,
            ends_root: None,
        });
        self.latest[symbol as usize] = call;
        match symbols.get(symbol).form {
            Form::Leaf(_) => self.threads.push(Thread { symbol, state: 0, call }),
            _ => self.reach(call, 0),
        }
        call
    }

    /// Puts a dot on the agenda, unless the call has had it here.
    fn reach(&mut self, id: u32, dot: u32) {
        let call = &mut self.calls[id as usize];
        if call.place != self.at {
            (call.place, call.dots) = (self.at, 0);
        }
        let is_new = if dot < 64 { call.dots >> dot & 1 == 0 } else { self.high_dots.insert((id, dot)) };
        if is_new {
            call.dots |= 1u64.unbounded_shl(dot);
            self.agenda.push((id, dot));
        }
    }

    fn advance(&mut self, symbols: &Symbols, id: u32, dot: u32, byte: u8) {
        let Call { symbol, origin, .. } = self.calls[id as usize];
        let symbol = symbols.get(symbol);
        if symbol.is_whole(dot) && origin < self.at && symbol.follow.has(byte) {
            self.end(symbols, id);
        }
        let dots = if matches!(symbol.form, Form::Choice) { dot..symbol.parts.len() as u32 } else { dot..dot + 1 };
        self.steps += dots.len() / 8;
        for dot in dots {
            let Some((_, part)) = symbol.part(dot) else { return };
            if symbols.get(part).first.has(byte) {
                let called = self.call(symbols, part) as usize;
                self.waits.push(Wait { call: id, dot, earlier: self.calls[called].waits });
                self.calls[called].waits = self.waits.len() as u32 - 1;
            }
            if symbol.is_in_order() && symbols.get(part).may_be_empty {
                self.reach(id, dot + 1);
            }
        }
    }

    fn end(&mut self, symbols: &Symbols, id: u32) {
        let Call { ends, mut waits, .. } = self.calls[id as usize];
        if ends != NONE && self.ends[ends as usize].at == self.at {
            return;
        }
        self.calls[id as usize].ends = self.ends.len() as u32;
        self.ends.push(End { at: self.at, earlier: ends });
        while waits != NONE {
            let Wait { call, dot, earlier } = self.waits[waits as usize];
            self.reach(call, symbols.get(self.calls[call as usize].symbol).after(dot));
            (waits, self.steps) = (earlier, self.steps + 1);
        }
    }

    pub(super) fn waits_for(&self, call: u32) -> impl Iterator<Item = Wait> {
        let wait = |index: u32| self.waits.get(index as usize).copied();
        std::iter::successors(wait(self.calls[call as usize].waits), move |later| wait(later.earlier))
    }

    /// Whether a call can end with no more bytes, once it has the part that it waits for.
    fn is_last(&self, symbols: &Symbols, wait: Wait) -> bool {
        let symbol = symbols.get(self.calls[wait.call as usize].symbol);
        let dot = symbol.after(wait.dot);
        let rest = || symbol.parts[dot as usize..].iter().all(|&(_, part)| symbols.get(part).may_be_empty);
        symbol.is_whole(dot) || (symbol.is_in_order() && rest())
    }

    /// The calls that end if these do and no byte follows: they first, and each other after one that it holds.
    pub(super) fn ending_with(&self, symbols: &Symbols, calls: impl Iterator<Item = u32>) -> Vec<u32> {
        let mut all: Vec<u32> = calls.collect();
        let (mut seen, mut next): (HashSet<u32>, _) = (all.iter().copied().collect(), 0);
        while let Some(&call) = all.get(next) {
            let waits = self.waits_for(call).filter(|&wait| self.is_last(symbols, wait));
            all.extend(waits.map(|wait| wait.call).filter(|&call| seen.insert(call)));
            next += 1;
        }
        all
    }

    /// That does not depend on where the call ends, so a long last field costs little for each byte.
    fn ends_root(&mut self, symbols: &Symbols, leaf: u32) -> bool {
        if let Some(known) = self.calls[leaf as usize].ends_root {
            return known;
        }
        // Each call that is met is taken not to, until the root is found above it. `from` leads back down.
        let (mut met, mut next) = (vec![(leaf, 0)], 0);
        self.calls[leaf as usize].ends_root = Some(false);
        while let Some(&(call, _)) = met.get(next) {
            let mut waits = self.calls[call as usize].waits;
            let mut is_found = call == 0;
            while waits != NONE && !is_found {
                let wait = self.waits[waits as usize];
                if self.is_last(symbols, wait) {
                    let known = &mut self.calls[wait.call as usize].ends_root;
                    is_found = *known == Some(true);
                    met.extend(known.is_none().then_some((wait.call, next)));
                    known.get_or_insert(false);
                }
                (waits, self.steps) = (wait.earlier, self.steps + 1);
            }
            if is_found {
                met.iter().for_each(|&(call, _)| self.calls[call as usize].ends_root = None);
                for index in std::iter::successors(Some(next), |&index| (index > 0).then(|| met[index].1)) {
                    self.calls[met[index].0 as usize].ends_root = Some(true);
                }
                return true;
            }
            next += 1;
        }
        false
    }

    fn note_message(&mut self, symbols: &Symbols) {
        for nth in 0..self.threads.len() {
            let thread = self.threads[nth];
            if thread.matches(symbols) && self.ends_root(symbols, thread.call) {
                if std::mem::replace(&mut self.longest, self.at) != self.at {
                    self.closers.clear();
                }
                self.closers.push(thread.call);
            }
        }
    }

    /// Marks the calls that end where the longest message does.
    pub(super) fn close(&mut self, symbols: &Symbols) {
        for (nth, call) in self.ending_with(symbols, self.closers.iter().copied()).into_iter().enumerate() {
            self.calls[call as usize].closes = (self.ends.len() + nth) as u32;
        }
    }

    /// If the same must follow both calls, the call in which they are two readings of one place.
    fn fork(&mut self, mut one: u32, mut other: u32) -> Option<u32> {
        while one != other {
            let [a, b] = [one, other].map(|call| self.waits.get(self.calls[call as usize].waits as usize).copied());
            let (a, b) = (a?, b?);
            let [first, second] = [a, b].map(|wait| self.calls[wait.call as usize].symbol);
            // The root may end the message as well as what waits for it.
            if a.earlier != NONE || b.earlier != NONE || a.dot != b.dot || first != second || one.min(other) == 0 {
                return None;
            }
            (one, other, self.steps) = (a.call, b.call, self.steps + 1);
        }
        Some(one)
    }

    /// Keeps one of the threads that have the same future. Without this, a run of characters that may be any number
    /// of items would be read again from each of them. Of items, the one that started first is the longer; of
    /// fields, the one that started last left more to those before it.
    fn merge(&mut self, symbols: &Symbols) {
        let (is_crowded, mut threads) = (self.threads.len() > CROWD, std::mem::take(&mut self.threads));
        threads.sort_unstable_by_key(|thread| (thread.symbol, thread.state, thread.call));
        let mut kept: Vec<Thread> = Vec::with_capacity(threads.len());
        for thread in threads {
            let alike = kept
                .iter_mut()
                .rev()
                .take(CROWD / 4)
                .take_while(|it| (it.symbol, it.state) == (thread.symbol, thread.state));
            let mut forks = alike.filter_map(|older| Some((self.fork(older.call, thread.call)?, older)));
            match forks.next() {
                Some((fork, _))
                    if matches!(symbols.get(self.calls[fork as usize].symbol).form, Form::Repeat { .. }) => {}
                Some((_, older)) if is_crowded => *older = thread,
                _ => kept.push(thread),
            }
        }
        self.threads = kept;
    }
}

impl Thread {
    pub(super) fn matches(&self, symbols: &Symbols) -> bool {
        matches!(&symbols.get(self.symbol).form, Form::Leaf(lexeme) if lexeme.matches(self.state))
    }
}
