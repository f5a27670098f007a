//! A sketch as nested fields: the parts that it knows, each in its place, with `stretch` for what lies between.

use super::number::{self, Span, holds, overlaps};
use super::sketch::{Inner, Length, List, Measure, Sketch, Sum, Sure};
use super::stretch;
use crate::codec::transform;
use crate::draft::Draft;
use crate::mfdl::leaves::ALGORITHMS;
use midfuzz_core::codec::{Checksum, Mix};
use midfuzz_core::format::Wire;
use midfuzz_core::text::escape;
use std::collections::{BTreeSet, HashMap};

/// How a part's end is known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    /// It is as long as it was in the sample.
    Fixed,
    /// The same, unless it is the one that takes up what the others leave.
    Elastic,
    /// By its content, a delimiter or a length.
    Own,
}

pub(super) struct Part {
    pub(super) span: Span,
    pub(super) name: String,
    pub(super) draft: Draft,
    pub(super) size: Size,
    pub(super) parts: Vec<Part>,
    /// Follows it, and makes the message unfit unless it holds.
    pub(super) check: Option<String>,
    sum: Option<usize>,
}

/// Where the fields of a message end, if not with the last of them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End<'a> {
    /// With the bytes that there are.
    Bytes,
    Terminator(&'a [u8]),
}

#[derive(Clone, Copy)]
enum Known<'a> {
    Covered(&'a Length),
    List(&'a List),
    Inner(&'a Inner),
    Length(&'a Length),
    Count(&'a List),
    Sum(usize),
    Token(&'static str),
    Constant(&'static str),
    Kind,
    Counter,
}

pub(super) struct Builder<'a> {
    pub(super) sketch: &'a Sketch,
    /// The same message in other runs.
    pub(super) others: Vec<&'a [u8]>,
    pub(super) verify: bool,
    /// The built-in formats whose types are used.
    pub(super) includes: BTreeSet<&'static str>,
    names: HashMap<&'static str, usize>,
    /// The names of lengths and counts, by where they start.
    fields: HashMap<usize, String>,
    /// Those that are outside all that is built so far come first.
    known: Vec<(Span, Known<'a>)>,
}

impl Part {
    pub(super) fn new(span: Span, name: String, draft: Draft, size: Size) -> Part {
        Part {
            span,
            draft: Draft {
                attributes: [
                    vec![("name", name.clone())],
                    draft.attributes.into_iter().filter(|(it, _)| *it != "name").collect(),
                ]
                .concat(),
                ..draft
            },
            name,
            size,
            parts: Vec::new(),
            check: None,
            sum: None,
        }
    }

    fn noting(mut self, comment: String) -> Part {
        self.draft.comment = Some(comment);
        self
    }

    /// The element takes this size in place of any end of its own.
    fn sized(&mut self, size: Option<String>) {
        self.draft.attributes.retain(|(name, _)| !["size", "pattern"].contains(name));
        self.draft.attributes.extend(size.map(|size| ("size", size)));
        self.size = Size::Own;
    }
}

impl<'a> Builder<'a> {
    pub(super) fn new(sketch: &'a Sketch, others: Vec<&'a [u8]>, verify: bool) -> Builder<'a> {
        let size = sketch.bytes.len();
        let lists = sketch.lists.iter().filter(|list| list.sure > Sure::Guessed);
        let mut known: Vec<(Span, Known)> = Vec::new();
        for length in &sketch.lengths {
            known.extend([
                (length.covers.start..length.end(), Known::Covered(length)),
                (length.at.clone(), Known::Length(length)),
            ]);
        }
        for list in lists {
            known.push((list.items[0].start..list.items[list.items.len() - 1].end, Known::List(list)));
            known.extend(list.count.iter().map(|(at, _)| (at.clone(), Known::Count(list))));
        }
        known.extend(sketch.inner.iter().map(|(span, inner)| (span.clone(), Known::Inner(inner))));
        known.extend(sketch.sums.iter().enumerate().map(|(nth, sum)| (sum.at.clone(), Known::Sum(nth))));
        let tokens =
            sketch.tokens.iter().map(|it| (it.at.clone(), Known::Token("repeats a value that the target gave")));
        let given = sketch.gives.iter().map(|at| (at.clone(), Known::Token("comes back in a later message")));
        let ends = [(0..sketch.magic, Known::Constant("magic")), (size - sketch.trailer..size, Known::Constant("end"))];
        let named = [(&sketch.kind, Known::Kind), (&sketch.counter, Known::Counter)];
        let named = named.into_iter().filter_map(|(span, known)| Some((span.clone()?, known)));
        for (span, more) in tokens.chain(given).chain(ends).chain(named).filter(|(span, _)| !span.is_empty()) {
            let is_around = |(other, known): &(Span, Known)| match known {
                Known::Covered(length) => holds(&length.covers, &span) && length.measure != Measure::Items,
                Known::List(_) => holds(other, &span),
                _ => false,
            };
            if known.iter().all(|other| !overlaps(&other.0, &span) || is_around(other)) {
                known.push((span, more));
            }
        }
        known.sort_by_key(|(span, _)| (span.start, !span.is_empty(), std::cmp::Reverse(span.end)));
        Builder {
            sketch,
            others,
            verify,
            includes: BTreeSet::new(),
            names: HashMap::new(),
            fields: HashMap::new(),
            known,
        }
    }

    pub(super) fn name(&mut self, stem: &'static str) -> String {
        match *self.names.entry(stem).and_modify(|nth| *nth += 1).or_insert(1) {
            1 => stem.to_owned(),
            nth => format!("{stem}_{nth}"),
        }
    }

    /// The fields of the whole message.
    pub(super) fn message(&mut self, end: End) -> Vec<Draft> {
        let mut parts = self.parts(0..self.sketch.bytes.len());
        let is_framed =
            self.sketch.lengths.iter().any(|it| it.measure == Measure::Frame || it.end() == self.sketch.body_end());
        if !is_framed {
            self.stretch(&mut parts, end, end == End::Bytes);
        }
        self.drafts(&parts, &[&parts])
    }

    fn parts(&mut self, within: Span) -> Vec<Part> {
        let (mut parts, mut at) = (Vec::new(), within.start);
        let is_next = |(span, known): &(Span, Known), at: usize, fields: &HashMap<usize, String>| {
            holds(&(at..within.end), span)
                && !matches!(known, Known::Covered(length) if !fields.contains_key(&length.at.start))
        };
        while let Some(next) = self.known.iter().position(|it| is_next(it, at, &self.fields)) {
            let (span, known) = self.known.remove(next);
            parts.extend(stretch::fields(self, at..span.start));
            at = span.end;
            parts.extend(self.part(span, known, within.end));
        }
        parts.extend(stretch::fields(self, at..within.end));
        parts
    }

    /// Lets one part take up what the others leave. With `spare`, an empty one is added if none can.
    fn stretch(&mut self, parts: &mut Vec<Part>, end: End, spare: bool) {
        let fixed = parts.iter().rev().take_while(|part| part.size != Size::Own).count();
        let mut elastic = (parts.len() - fixed..parts.len()).rfind(|&nth| parts[nth].size == Size::Elastic);
        let body_end = self.sketch.body_end();
        let last = parts.iter().take_while(|part| part.span.end <= body_end).count();
        if elastic.is_none() && spare && last + fixed >= parts.len() + usize::from(last > 0) {
            let draft = Draft::new("bytes").noting("empty when recorded");
            parts.insert(last, Part::new(body_end..body_end, self.name("rest"), draft, Size::Elastic));
            elastic = Some(last);
        }
        let Some(nth) = elastic else { return };
        let after: usize = parts[nth + 1..].iter().map(|part| part.span.len()).sum();
        let size = match (end, after) {
            (End::Bytes, 0) => None,
            (End::Bytes, _) => Some(format!("$remaining - {after}")),
            (End::Terminator(end), _) if after >= end.len() => {
                Some(format!("find('{}') - {}", escape(end), after - end.len()))
            }
            (End::Terminator(_), _) => return,
        };
        parts[nth].sized(size);
    }

    fn part(&mut self, span: Span, known: Known<'a>, end: usize) -> Vec<Part> {
        let (sketch, fixed) = (self.sketch, |wire| {
            if matches!(wire, Wire::Fixed { .. } | Wire::Text { digits: Some(_), .. }) {
                Size::Fixed
            } else {
                Size::Own
            }
        });
        let part = match known {
            Known::Covered(length) => return self.covered(length),
            Known::List(list) => self.list(span, list, end),
            Known::Inner(inner) => self.inner(span, inner),
            Known::Length(Length { wire, measure, sure, .. }) => {
                let name = self.name(if *measure == Measure::Items { "count" } else { "length" });
                self.fields.insert(span.start, name.clone());
                Part::new(span, name, number::element(*wire, ""), fixed(*wire)).noting(sure.word().into())
            }
            Known::Count(list) => {
                let (name, wire) = (self.name("count"), list.count.as_ref().map_or(number::BYTE, |(_, wire)| *wire));
                self.fields.insert(span.start, name.clone());
                Part::new(span, name, number::element(wire, ""), Size::Fixed).noting(list.sure.word().into())
            }
            Known::Sum(nth) => {
                let (sum, name) = (&sketch.sums[nth], self.name("checksum"));
                let draft = if self.verify { checksum(sum) } else { checksum(sum).with("verify", false) };
                Part { sum: Some(nth), ..Part::new(span, name, draft, fixed(sum.wire)).noting(sum.sure.word().into()) }
            }
            Known::Token(what) => stretch::token(self, span).noting(format!("likely: it {what}")),
            Known::Constant(name) => {
                let draft = Draft::new(if sketch.is_text { "string" } else { "bytes" })
                    .with("const", escape(&sketch.bytes[span.clone()]));
                Part::new(span, self.name(name), draft, Size::Fixed).noting("likely: the same in every message".into())
            }
            Known::Kind => stretch::kind(self, span).noting("likely: it tells the types of message apart".into()),
            Known::Counter => {
                stretch::counter(self, span).noting("guessed: it goes up by one with each message".into())
            }
        };
        vec![part]
    }

    fn covered(&mut self, length: &'a Length) -> Vec<Part> {
        let (span, field) = (length.covers.clone(), self.fields[&length.at.start].clone());
        let size = size_from(&field, length.unit, length.bias);
        let is_plain = !self.known.iter().any(|(other, _)| overlaps(other, &span) && holds(&span, other));
        let is_cut = self
            .sketch
            .sums
            .iter()
            .flat_map(|sum| &sum.covers)
            .any(|it| number::crosses(it, &span) || (holds(&span, it) && *it != span));
        let mut part = if length.measure == Measure::Items && is_plain && !is_cut {
            let item = stretch::item(self, length.unit);
            let draft = Draft::new("repeat").with("count", &field).holding([item]);
            return vec![Part::new(span, self.name("items"), draft, Size::Own)];
        } else if is_plain && !is_cut && length.measure != Measure::Frame && length.unit == 1 {
            stretch::value(self, span.clone())
        } else {
            let name = self.name(if length.measure == Measure::Frame { "body" } else { "part" });
            let mut parts = self.parts(span.clone());
            self.stretch(&mut parts, End::Bytes, span.end == self.sketch.body_end());
            if length.unit > 1 && (span.len().is_multiple_of(length.unit) || span.end.is_multiple_of(length.unit)) {
                let from = if span.len().is_multiple_of(length.unit) { "struct" } else { "message" };
                let padding = Draft::new("padding").with("align", length.unit).with("from", from);
                parts.push(Part::new(span.end..span.end, self.name("padding"), padding, Size::Own));
            }
            match &parts[..] {
                [only]
                    if only.parts.is_empty()
                        && only.check.is_none()
                        && ["bytes", "string", "transform"].contains(&only.draft.tag)
                        && only.draft.attributes.iter().all(|(name, value)| {
                            *name != "until" && *name != "const" && (*name != "size" || value.parse::<usize>().is_ok())
                        }) =>
                {
                    parts.remove(0)
                }
                _ => Part { parts, ..Part::new(span.clone(), name, Draft::new("struct"), Size::Own) },
            }
        };
        part.sized(Some(size));
        let padding = (length.align > 1).then(|| {
            let size = format!("({0} - size({1}) % {0}) % {0}", length.align, part.name);
            Part::new(span.end..length.end(), self.name("padding"), Draft::new("padding").with("size", size), Size::Own)
        });
        [part].into_iter().chain(padding).collect()
    }

    /// Items that differ become branches, each taken by its tag. The last takes any.
    fn list(&mut self, span: Span, list: &'a List, end: usize) -> Part {
        let (name, outer) = (self.name("items"), self.names.clone());
        let header = |item: &Span| self.sketch.lengths.iter().find(|it| holds(item, &it.at));
        let tags = header(&list.items[0])
            .into_iter()
            .flat_map(|it| (list.items[0].start..it.covers.start).filter(|at| !it.at.contains(at)));
        let distinct = |at: &usize| {
            list.items.iter().map(|it| self.sketch.bytes.get(it.start + at)).collect::<BTreeSet<_>>().len()
        };
        let tag = tags.map(|at| at - list.items[0].start).max_by_key(distinct);
        let mut branches: Vec<(Draft, Vec<String>)> = Vec::new();
        for item in &list.items {
            self.names.clone_from(&outer);
            let parts = self.parts(item.clone());
            let draft = Draft::new("struct").with("name", "item").holding(self.drafts(&parts, &[&parts]));
            let test = tag.map(|at| format!("peek({at}) == {}", self.sketch.bytes[item.start + at]));
            match branches.iter_mut().find(|(known, _)| is_alike(known, &draft)) {
                Some((_, tests)) => tests.extend(test.filter(|it| !tests.contains(it))),
                None => branches.push((draft, test.into_iter().collect())),
            }
        }
        branches.sort_by_key(|(draft, _)| std::cmp::Reverse(draft.to_string().lines().count()));
        let last = branches.len() - 1;
        let branch = |(nth, (draft, tests)): (usize, (Draft, Vec<String>))| {
            if nth < last && !tests.is_empty() { draft.with("if", tests.join(" or ")) } else { draft }
        };
        let mut items: Vec<Draft> = branches.into_iter().enumerate().map(branch).collect();
        if last > 0 {
            items = vec![Draft::new("choice").with("name", "item").with("inline", true).holding(items)];
        }
        let is_bounded = self.sketch.lengths.iter().any(|it| it.covers.end == end && holds(&it.covers, &span));
        let count = list.count.as_ref().and_then(|(at, _)| self.fields.get(&at.start).cloned());
        let count = count.or((span.end < end || !is_bounded).then(|| list.items.len().to_string()));
        let draft = count.into_iter().fold(Draft::new("repeat"), |draft, count| draft.with("count", count));
        Part::new(span, name, draft.holding(items), Size::Own)
    }

    fn inner(&mut self, span: Span, inner: &'a Inner) -> Part {
        match inner {
            Inner::Type { format, name, ends_itself } => {
                self.includes.insert(format);
                let draft = Draft::new("use").with("type", name).noting(format!("likely: it parses as {format}"));
                match ends_itself {
                    true => Part::new(span, self.name(format), draft, Size::Own),
                    false => Part::new(span.clone(), self.name(format), draft.with("size", span.len()), Size::Elastic),
                }
            }
            Inner::Coded(coding, content) => {
                let mut builder = Builder::new(content, Vec::new(), self.verify);
                let fields = builder.message(End::Bytes);
                self.includes.extend(builder.includes);
                let coding = transform::name(*coding);
                let draft =
                    Draft::new("transform").with("coding", coding).noting(format!("likely: it decodes as {coding}"));
                let (extent, size) =
                    match self.sketch.is_text && span.end < self.sketch.bytes.len() && !coding.contains('z') {
                        true => (("pattern", "[0-9A-Za-z+/]*=*".to_owned()), Size::Own),
                        false => (("size", span.len().to_string()), Size::Elastic),
                    };
                Part::new(span, self.name("coded"), draft.with(extent.0, extent.1).holding(fields), size)
            }
        }
    }

    /// `scopes` holds the siblings of these parts and of all around them, the outermost first.
    fn drafts(&self, parts: &[Part], scopes: &[&[Part]]) -> Vec<Draft> {
        let mut drafts = Vec::new();
        for part in parts {
            let mut draft = part.draft.clone().holding(self.drafts(&part.parts, &[scopes, &[&part.parts]].concat()));
            if let Some(sum) = part.sum.map(|nth| &self.sketch.sums[nth]) {
                let mut runs = Vec::new();
                sum.covers.iter().for_each(|covers| name_runs(scopes[0], covers, "", &mut runs));
                // With no field to name for what it covers, it cannot be written as a checksum.
                draft = match runs.is_empty() {
                    true => Draft::new("bytes").with("name", &part.name).with("size", part.span.len()),
                    false => draft.with("covers", runs.join(", ")),
                };
            }
            drafts.push(draft);
            drafts.extend(part.check.iter().map(|test| Draft::new("check").with("test", test)));
        }
        drafts
    }
}

/// The expression for what a length covers.
pub(super) fn size_from(field: &str, unit: usize, bias: isize) -> String {
    let scaled = if unit > 1 { format!("{field} * {unit}") } else { field.to_owned() };
    match bias {
        0 => scaled,
        1.. => format!("{scaled} - {bias}"),
        _ => format!("{scaled} + {}", -bias),
    }
}

/// The same but for their comments.
pub(super) fn is_alike(one: &Draft, other: &Draft) -> bool {
    (one.tag, &one.attributes, one.children.len()) == (other.tag, &other.attributes, other.children.len())
        && one.children.iter().zip(&other.children).all(|(one, other)| is_alike(one, other))
}

/// The runs of fields that make up `covers`. An empty field at its edge counts as inside, unless that is its start.
fn name_runs(parts: &[Part], covers: &Span, above: &str, runs: &mut Vec<String>) {
    let is_inside = |part: &Part| {
        holds(covers, &part.span) && !(part.span.is_empty() && part.span.start == covers.start && covers.start > 0)
    };
    for group in parts.chunk_by(|one, other| is_inside(one) && is_inside(other)) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        if !is_inside(first) && overlaps(&first.span, covers) {
            name_runs(&first.parts, covers, &format!("{above}{}.", first.name), runs);
        } else if is_inside(first) && group.len() > 1 {
            runs.push(format!("{above}{}..{above}{}", first.name, last.name));
        } else if is_inside(first) {
            runs.push(format!("{above}{}", first.name));
        }
    }
}

fn checksum(sum: &Sum) -> Draft {
    let (algorithm, bits, hex) = (sum.summer.algorithm, sum.summer.bits, |value: u64| format!("{value:#x}"));
    let named = |name: &str| Draft::new("checksum").with("algorithm", name);
    let listed = ALGORITHMS
        .iter()
        .find_map(|(name, known)| known.filter(|(it, _)| *it == algorithm).map(|(_, usual)| (name, usual)));
    let draft = match (listed, algorithm) {
        (Some((name, usual)), _) if usual == bits => named(name),
        (Some((name, _)), _) => named(name).with("bits", bits),
        (_, Checksum::Crc { poly, init, reflect_in, reflect_out, xor_out, .. }) => {
            let draft = named("crc").with("bits", bits).with("poly", hex(poly)).with("init", hex(init));
            draft.with("reflect-in", reflect_in).with("reflect-out", reflect_out).with("xor-out", hex(xor_out))
        }
        (_, Checksum::Rolling { init, factor, mix, xor_out }) => {
            let name = match mix {
                Mix::Xor => "fnv-1",
                Mix::XorFirst => "fnv-1a",
                _ => "multiply-add",
            };
            named(name).with("bits", bits).with("init", hex(init)).with("factor", factor).with("xor-out", hex(xor_out))
        }
        _ => named("sum"),
    };
    match sum.wire {
        Wire::Fixed { little: true, .. } => draft.with("endian", "little"),
        Wire::Text { radix: 16, upper, digits: Some(_), .. } => {
            draft.with("spelling", if upper { "upper-hex" } else { "hex" })
        }
        Wire::Text { radix: 16, upper, .. } => {
            draft.with("spelling", if upper { "upper-hex" } else { "hex" }).with("pad", false)
        }
        Wire::Text { digits, .. } => {
            digits.into_iter().fold(draft.with("spelling", "decimal"), |draft, digits| draft.with("digits", digits))
        }
        _ => draft,
    }
}
