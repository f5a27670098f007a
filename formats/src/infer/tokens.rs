//! Finding bindings: values that the target gives and that come back in a later message, in any spelling.

use super::number::{Span, is_printable, overlaps, runs};
use memchr::memmem;
use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::field::Role;
use midfuzz_core::path::Path;
use midfuzz_core::recode::Recode::{self, *};
use midfuzz_core::script::{Binding, Pattern, spell};
use midfuzz_core::tree::Value;
use std::collections::HashSet;

/// Values are looked for this far into a field.
const SCANNED: usize = 4096;
const MOST_FIELDS: usize = 4000;
/// The most spellings of values that are looked for in one conversation.
const WORK: usize = 150_000;

const READERS: [&[Recode]; 7] = [&[], &[FromHex], &[U32], &[U64], &[U16], &[FromBase64], &[FromHex, Decimal, U32]];
const WRITERS: [&[Recode]; 9] =
    [&[], &[Hex], &[UpperHex], &[Base64], &[Base64url], &[Decimal], &[PaddedDecimal], &[Hex, Trim], &[UpperHex, Trim]];

/// What a word may be made of, the widest first: as a pattern, and as a test.
type Class = (&'static str, fn(u8) -> bool);
const CLASSES: [Class; 5] = [
    (r"[\w+/.~%-]", |byte| byte.is_ascii_alphanumeric() || b"_+/.~%-".contains(&byte)),
    (r"[\w+/-]", |byte| byte.is_ascii_alphanumeric() || b"_+/-".contains(&byte)),
    ("[0-9A-Za-z]", |byte| byte.is_ascii_alphanumeric()),
    ("[0-9A-Fa-f]", |byte| byte.is_ascii_hexdigit()),
    ("[0-9]", |byte| byte.is_ascii_digit()),
];

/// A message or a field, as it was in each run.
pub(super) struct Spoken<'a> {
    pub(super) by_target: bool,
    /// It is an integer in decimal, so it has no parts.
    pub(super) is_number: bool,
    pub(super) first: &'a [u8],
    pub(super) others: Vec<Option<&'a [u8]>>,
}

pub(super) struct Echo {
    pub(super) source: usize,
    pub(super) given: Span,
    pub(super) sink: usize,
    pub(super) carried: Span,
    /// With only its pattern and steps.
    pub(super) binding: Binding,
}

/// A part of a source that may be a token, and the patterns that may find it.
struct Window {
    span: Span,
    patterns: Vec<Option<String>>,
    varies: bool,
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| is_printable(byte) || byte.is_ascii_whitespace())
}

/// Whether a value that did not vary looks drawn at random all the same.
fn looks_random(value: &[u8]) -> bool {
    let distinct = value.iter().collect::<HashSet<_>>().len();
    if is_text(value) {
        let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
        let changes =
            value.windows(2).filter(|pair| pair[0].is_ascii_lowercase() != pair[1].is_ascii_lowercase()).count();
        return value.len() >= 6
            && distinct >= 4
            && !value.contains(&b'.')
            && (4 * digits >= value.len() || changes >= 4);
    }
    let plain = value.iter().filter(|&&byte| byte < 8 || byte == 0xff).count();
    value.len() >= 4
        && 4 * distinct > 3 * value.len()
        && 4 * plain < value.len()
        && value.iter().any(|&byte| byte >= 0x80)
}

impl Spoken<'_> {
    fn windows(&self) -> Vec<Window> {
        let bytes = &self.first[..self.first.len().min(SCANNED)];
        let others = || self.others.iter().flatten();
        let varies = others().any(|other| *other != self.first);
        let whole = Window { span: 0..self.first.len(), patterns: vec![None], varies };
        if self.is_number {
            return Vec::from_iter((varies || (bytes.len() >= 8 && looks_random(bytes))).then_some(whole));
        }
        let (mut words, mut fixed) = (self.words(bytes), Vec::new());
        let same_size: Vec<_> = others().filter(|other| other.len() == self.first.len()).collect();
        let differing = runs(0..bytes.len(), |at| same_size.iter().any(|other| other[at] != bytes[at]));
        for run in differing.iter().take(8) {
            fixed.extend(around(run, bytes, &same_size).into_iter().map(|span| (span, true)));
        }
        let steady = [32, 16, 8, 4].into_iter().flat_map(|size| (0..bytes.len().min(128)).map(move |at| at..at + size));
        let is_token = |span: &Span| {
            bytes.get(span.clone()).is_some_and(|it| looks_random(it) && !is_text(it))
                && !differing.iter().any(|run| overlaps(run, span))
        };
        fixed.extend(steady.filter(is_token).map(|span| (span, false)));
        let mut fixed: Vec<Window> =
            fixed.into_iter().map(|(span, varies)| Window { patterns: vec![self.at(&span)], span, varies }).collect();
        // A word in binary may run on into whatever follows it.
        if is_text(bytes) || same_size.len() < others().count() {
            std::mem::swap(&mut words, &mut fixed);
        }
        fixed.extend(words);
        fixed.sort_by_key(|window| !window.varies);
        fixed
    }

    fn at(&self, span: &Span) -> Option<String> {
        (span.len() < self.first.len()).then(|| format!("(?s)^.{{{}}}(.{{{}}})", span.start, span.len()))
    }

    fn words(&self, bytes: &[u8]) -> Vec<Window> {
        let mut windows: Vec<Window> = Vec::new();
        let others: Vec<&[u8]> = self.others.iter().flatten().copied().collect();
        for (rank, (class, test)) in CLASSES.into_iter().enumerate() {
            for (nth, mut span) in runs(0..bytes.len(), |at| test(bytes[at])).into_iter().take(256).enumerate() {
                let padding = bytes[span.end..].iter().take_while(|&&byte| byte == b'=' && rank < 2).count();
                let is_padded = bytes.get(span.end + padding).is_none_or(|&byte| !test(byte));
                span.end += if is_padded { padding } else { 0 };
                let word = &bytes[span.clone()];
                let is_missing = |other: &&[u8]| {
                    memmem::find(other, word).is_none()
                        || (word.len() < 4 && other.get(span.clone()) != Some(word) && other.len() == bytes.len())
                };
                let varies = others.iter().any(is_missing);
                if !(varies || rank < 3 && looks_random(word)) {
                    continue;
                }
                let group = format!("({class}+{})", if rank < 2 && is_padded { "=*" } else { "" });
                let before = |size| &bytes[span.start - size..span.start];
                let is_steady = |size: &usize| others.iter().all(|other| memmem::find(other, before(*size)).is_some());
                let context = (1..=span.start.min(12)).take_while(is_steady).last().map(|size| escape(before(size)));
                let patterns = [
                    context.map(|context| format!("{context}{group}")),
                    Some(format!("(?s)^.{{{}}}{group}", span.start)),
                    Some(format!("^(?:[^{0}*{class}+){{{nth}}}[^{0}*{group}", &class[1..])),
                ];
                let whole = (span.len() == self.first.len()).then_some(None);
                let patterns = whole.into_iter().chain(patterns.into_iter().flatten().map(Some));
                match windows.iter_mut().find(|window| window.span == span) {
                    Some(window) => window.patterns.extend(patterns),
                    None => windows.push(Window { span, patterns: patterns.collect(), varies }),
                }
            }
        }
        windows
    }
}

/// As a pattern.
pub(super) fn escape(bytes: &[u8]) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b" =:,;_".contains(&byte);
    bytes.iter().map(|&byte| if plain(byte) { char::from(byte).into() } else { format!("\\x{byte:02x}") }).collect()
}

/// The values that a run of differing bytes may be or hold, the longer first. A counter's high bytes do not differ.
fn around(run: &Span, bytes: &[u8], others: &[&&[u8]]) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for start in run.clone().take(64) {
        let is_likely =
            |end: &usize| (start - run.start <= 8 && run.end - end <= 8) || [2, 4, 8, 16, 32].contains(&(end - start));
        spans.extend((start + 1..=run.end.min(start + 256)).filter(is_likely).map(|end| start..end));
    }
    spans.retain(|span| span.len() > 1 || run.len() <= 5);
    spans.sort_by_key(|span| std::cmp::Reverse(span.len()));
    let is_near = |at: usize| others.iter().all(|other| (other[at].wrapping_sub(bytes[at]) as i8).unsigned_abs() < 32);
    let widened = |span: &Span| {
        let is_part = [3, 5, 6, 7].contains(&span.len()) || (span.len() <= 2 && span.clone().any(is_near));
        let sizes =
            if span.len() > 4 { &[8][..] } else { &[4, 2] }.iter().filter(|&&size| is_part && size > span.len());
        let left =
            |size: &usize| span.end.checked_sub(*size).filter(|_| span.start == run.start).map(|start| start..span.end);
        let right = |size: &usize| {
            Some(span.start..span.start + size).filter(|it| span.end == run.end && it.end <= bytes.len())
        };
        sizes.flat_map(|size| [left(size), right(size)]).flatten().chain([span.clone()]).collect::<Vec<_>>()
    };
    spans.iter().flat_map(widened).collect()
}

/// Where a sink carries a value.
fn carried(sink: &Spoken, bytes: &[u8], value: &[u8]) -> Vec<Span> {
    if sink.is_number {
        return (bytes == value).then_some(0..bytes.len()).into_iter().collect();
    }
    let is_digits = value.len() < 8 && value.iter().all(u8::is_ascii_hexdigit) && is_text(bytes);
    let is_digit = |at: Option<usize>| is_digits && at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_digit);
    let found = memmem::find_iter(&bytes[..bytes.len().min(SCANNED)], value).map(|at| at..at + value.len());
    found.filter(|span| !is_digit(span.start.checked_sub(1)) && !is_digit(Some(span.end))).take(8).collect()
}

/// Whether, in every run, the sink carries what the binding reads from the source.
fn is_echoed(source: &Spoken, sink: &Spoken, binding: &Binding, at: &Span, varies: bool) -> bool {
    let mut values = HashSet::from([sink.first[at.clone()].to_vec()]);
    for (source, other) in source.others.iter().zip(&sink.others).filter_map(|(source, sink)| source.zip(*sink)) {
        let Some(value) = binding.extract(source).filter(|value| !value.is_empty()) else { return false };
        let in_place = |span: &Span| at.len() > 3 || span.start == at.start || other.len() != sink.first.len();
        if !carried(sink, other, &value).iter().any(in_place) {
            return false;
        }
        values.insert(value);
    }
    !varies || values.len() >= if at.len() > 1 { 2 } else { 3 }
}

/// A value that never varied reaches as far as both sides agree, less the small bytes that lengths and tags are.
fn widen(source: &[u8], given: &mut Span, sink: &[u8], at: &mut Span) {
    let before = source[..given.start].iter().rev().zip(sink[..at.start].iter().rev());
    let after = source[given.end..].iter().zip(&sink[at.end..]);
    let is_more = |(one, other): &(&u8, &u8)| one == other;
    let (before, after) = (before.take_while(is_more).count(), after.take_while(is_more).count());
    let (mut start, mut end) = (given.start - before, given.end + after);
    while end - start > 4 && source[start].min(source[end - 1]) <= 32 && !(end - start).is_power_of_two() {
        if source[start] <= 32 { start += 1 } else { end -= 1 }
    }
    *at = at.start + start - given.start..at.start + end - given.start;
    *given = start..end;
}

/// Each value is taken from the first reply that gives it. One that the client said first is the client's own.
pub(super) fn echoes(all: &[Spoken]) -> Vec<Echo> {
    let (mut echoes, mut work): (Vec<Echo>, _) = (Vec::new(), 0);
    let joined = |part: &[Spoken]| {
        let sent = part.iter().filter(|it| !it.by_target).take(256);
        sent.map(|it| &it.first[..it.first.len().min(SCANNED)]).collect::<Vec<_>>().join(&b'\n')
    };
    let recodes = READERS.iter().flat_map(|reader| [&[][..], &[Reverse]].map(|order| [reader, order].concat()));
    let recodes: Vec<Vec<Recode>> = recodes.collect();
    for (index, source) in all.iter().enumerate().filter(|(_, it)| it.by_target) {
        let windows = if work < WORK { source.windows() } else { break };
        let (earlier, later) =
            if windows.is_empty() { continue } else { (joined(&all[..index]), joined(&all[index..])) };
        for window in windows {
            let value = &source.first[window.span.clone()];
            if value.len() > 3 && memmem::find(&earlier, value).is_some() {
                continue;
            }
            let read = recodes.iter().filter_map(|steps| Some((steps, Recode::all(steps, value)?)));
            let spelled = read.flat_map(|(steps, value)| {
                WRITERS.iter().filter_map(move |writer| Some(([steps, *writer].concat(), Recode::all(writer, &value)?)))
            });
            for (recode, spelled) in spelled.filter(|(_, it)| it.len() > if window.varies { 0 } else { 3 }) {
                work += 1;
                if memmem::find(&later, &spelled).is_none() {
                    continue;
                }
                for (place, sink) in all.iter().enumerate().skip(index).filter(|(_, it)| !it.by_target) {
                    for mut at in carried(sink, sink.first, &spelled) {
                        let (mut given, mut patterns) = (window.span.clone(), window.patterns.clone());
                        if !window.varies && recode.is_empty() && !is_text(value) {
                            widen(source.first, &mut given, sink.first, &mut at);
                            patterns = vec![source.at(&given)];
                        }
                        let is_magic =
                            !window.varies && given.start == 0 && at.start == 0 && at.len() < sink.first.len();
                        let is_steady =
                            sink.others.iter().flatten().all(|other| other.get(at.clone()) == Some(&spelled));
                        let is_taken = echoes.iter().any(|echo| echo.sink == place && overlaps(&echo.carried, &at));
                        if is_magic || is_taken || (window.varies && is_steady) {
                            continue;
                        }
                        work += 20;
                        let binding = |pattern: Option<String>| {
                            let pattern = pattern.map(Pattern::try_from).transpose().ok()?;
                            let binding = Binding { pattern, recode: recode.clone(), ..Binding::default() };
                            let reads = binding.extract(source.first).is_some_and(|it| it == sink.first[at.clone()]);
                            (reads && is_echoed(source, sink, &binding, &at, window.varies)).then_some(binding)
                        };
                        if let Some(binding) = patterns.into_iter().find_map(binding) {
                            echoes.push(Echo { source: index, given, sink: place, carried: at, binding });
                        }
                    }
                }
            }
        }
    }
    echoes
}

/// A leaf of the first run, with its value in each other run.
struct Leaf {
    step: usize,
    path: Path,
    is_number: bool,
    first: midfuzz_core::Bytes,
    others: Vec<Option<midfuzz_core::Bytes>>,
}

fn leaves(first: &Conversation, others: &[&Conversation]) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for (at, step) in first.steps.iter().enumerate().filter(|(_, step)| !first.is_hooked(step.channel)) {
        let Some(said) = step.said().filter(|_| leaves.len() < MOST_FIELDS) else { continue };
        let is_alike = |other: &&midfuzz_core::conversation::Step| {
            (other.channel, other.by) == (step.channel, step.by)
                && other.said().is_some_and(|it| it.message.name == said.message.name)
        };
        let nth = first.steps[..at].iter().filter(is_alike).count();
        let again: Vec<Option<&Said>> =
            others.iter().map(|run| run.steps.iter().filter(is_alike).nth(nth)?.said()).collect();
        said.message.tree.walk(&mut |path, node| {
            let is_data =
                !node.field.role.is_derived() && matches!(node.field.role, Role::Data | Role::Selector | Role::Kept);
            if let Some(first) = spell(&node.value).filter(|it| is_data && !it.is_empty() && leaves.len() < MOST_FIELDS)
            {
                let others = again.iter().map(|said| spell(&said.as_ref()?.message.tree.get(path)?.value)).collect();
                let is_number = matches!(node.value, Value::Int(_));
                leaves.push(Leaf { step: at, path: path.clone(), is_number, first, others });
            }
        });
    }
    leaves
}

/// The bindings of a conversation, from its runs. With one run, only values that look random are bound.
pub fn find_bindings(first: &Conversation, others: &[&Conversation]) -> Vec<Binding> {
    let leaves = leaves(first, others);
    let spoken = leaves.iter().map(|leaf| Spoken {
        by_target: first.steps[leaf.step].by == first.target,
        is_number: leaf.is_number,
        first: &leaf.first,
        others: leaf.others.iter().map(Option::as_deref).collect(),
    });
    let mut bindings: Vec<Binding> = Vec::new();
    for Echo { source, sink, carried, binding, .. } in echoes(&spoken.collect::<Vec<_>>()) {
        let (source, sink) = (&leaves[source], &leaves[sink]);
        // A binding replaces the first place at which its field holds the value.
        if memmem::find(&sink.first, &sink.first[carried.clone()]) != Some(carried.start) {
            continue;
        }
        let key =
            |it: &Binding| (it.from_step, it.from.clone(), it.pattern.clone().map(String::from), it.recode.clone());
        let binding = Binding { from_step: source.step, from: source.path.clone(), ..binding };
        let at = bindings.iter().position(|known| key(known) == key(&binding)).unwrap_or_else(|| {
            bindings.push(binding);
            bindings.len() - 1
        });
        bindings[at].to.push((sink.step, sink.path.clone()));
    }
    bindings
}

/// The fields sent to the target that differ from run to run and that no binding explains, each with its step.
pub fn find_computed(first: &Conversation, others: &[&Conversation], bindings: &[Binding]) -> Vec<(usize, Path)> {
    let is_bound = |field: &(usize, Path)| bindings.iter().any(|binding| binding.to.contains(field));
    let differs = |leaf: &Leaf| {
        first.steps[leaf.step].by != first.target && leaf.others.iter().flatten().any(|it| *it != leaf.first)
    };
    leaves(first, others)
        .into_iter()
        .filter(differs)
        .map(|leaf| (leaf.step, leaf.path))
        .filter(|it| !is_bound(it))
        .collect()
}
