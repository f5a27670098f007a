//! Where the tags and attributes of a document lie, and the namespaces of their names. Nothing is copied, fetched or
//! expanded, so each byte keeps its place.

use super::XML;
use memchr::{memchr, memmem};
use std::borrow::Cow;
use std::ops::Range;

const MAX_DEPTH: usize = 128;
const MAX_TAGS: usize = 1 << 19;
const MAX_ATTRIBUTES: usize = 1 << 10;
const MAX_NAMESPACES: usize = 1 << 10;

pub(crate) enum Flaw {
    /// The document has not ended.
    Short,
    At(usize, Cow<'static, str>),
}

pub(crate) struct Tag {
    /// Where the text before it starts.
    pub(crate) lead: usize,
    /// After the `<`.
    pub(crate) name: Range<usize>,
    pub(crate) attributes: Vec<Attribute>,
    /// `>` or `/>`, with the white space before it.
    pub(crate) close: Range<usize>,
    pub(crate) children: Vec<usize>,
    /// Where the text after its last child starts.
    pub(crate) tail: usize,
    /// Empty after `/>`.
    pub(crate) end: Range<usize>,
    /// The innermost declaration in force.
    scope: Option<usize>,
}

pub(crate) struct Attribute {
    /// Where the white space before it starts.
    pub(crate) lead: usize,
    pub(crate) name: Range<usize>,
    /// Between the quotes.
    pub(crate) value: Range<usize>,
}

struct Declaration<'a> {
    prefix: &'a [u8],
    namespace: Cow<'a, [u8]>,
    outer: Option<usize>,
    depth: usize,
}

pub(crate) struct Document<'a> {
    pub(crate) bytes: &'a [u8],
    /// In the order in which they start.
    pub(crate) tags: Vec<Tag>,
    declarations: Vec<Declaration<'a>>,
}

pub(crate) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// The prefix, which may be empty, and the local part.
pub(crate) fn split(name: &[u8]) -> (&[u8], &[u8]) {
    memchr(b':', name).map_or((&[], name), |colon| (&name[..colon], &name[colon + 1..]))
}

/// The prefix that an attribute of this name declares.
pub(crate) fn declared(name: &[u8]) -> Option<&[u8]> {
    if name == b"xmlns" { Some(b"") } else { name.strip_prefix(b"xmlns:") }
}

fn flaw<T>(at: usize, reason: impl Into<Cow<'static, str>>) -> Result<T, Flaw> {
    Err(Flaw::At(at, reason.into()))
}

fn past(bytes: &[u8], from: usize, end: &[u8]) -> Result<usize, Flaw> {
    memmem::find(&bytes[from..], end).map(|at| from + at + end.len()).ok_or(Flaw::Short)
}

fn past_space(bytes: &[u8], at: usize) -> usize {
    at + bytes[at..].iter().take_while(|byte| is_space(byte)).count()
}

/// The end of the comment, processing instruction or CDATA section at `at`, if one starts there.
fn past_aside(bytes: &[u8], at: usize) -> Result<Option<usize>, Flaw> {
    for (open, close) in [(&b"<!--"[..], &b"-->"[..]), (b"<?", b"?>"), (b"<![CDATA[", b"]]>")] {
        if bytes[at..].starts_with(open) {
            return past(bytes, at + open.len(), close).map(Some);
        } else if open.starts_with(&bytes[at..]) {
            return Err(Flaw::Short);
        }
    }
    Ok(None)
}

/// The end of the white space, comments and instructions from `at` on. A declaration starts another document.
pub(crate) fn past_margin(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = past_space(bytes, at);
        let declares = bytes[at..].starts_with(b"<?xml") && bytes.get(at + 5).is_some_and(is_space);
        match past_aside(bytes, at) {
            Ok(Some(end)) if !declares && !bytes[at..].starts_with(b"<![") => at = end,
            _ => return at,
        }
    }
}

/// Where the root element starts.
pub(crate) fn past_prolog(bytes: &[u8]) -> Result<usize, Flaw> {
    const BOM: &[u8] = b"\xef\xbb\xbf";
    if BOM.starts_with(bytes) {
        return Err(Flaw::Short);
    } else if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return flaw(0, "the document is in UTF-16, and only encodings that keep ASCII as it is are read");
    }
    // A DOCTYPE and each declaration in it are open from `<!` to `>`.
    let (mut at, mut open) = (if bytes.starts_with(BOM) { BOM.len() } else { 0 }, 0_usize);
    loop {
        at = match (past_aside(bytes, at)?, &bytes[at..]) {
            (Some(end), _) => end,
            (_, [b'<', b'!', ..]) => {
                open += 1;
                at + 2
            }
            (_, [b'<', ..]) if open == 0 => return Ok(at),
            (_, [byte, ..]) if open == 0 && !is_space(byte) => return flaw(at, "expected XML, which starts with `<`"),
            (_, [quote @ (b'"' | b'\''), ..]) => past(bytes, at + 1, &[*quote])?,
            (_, rest) => {
                open -= usize::from(rest.starts_with(b">"));
                at + 1
            }
        };
    }
}

fn name(bytes: &[u8], at: usize) -> Result<Range<usize>, Flaw> {
    let inside = |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_:-.".contains(byte);
    let end = at + bytes[at..].iter().take_while(inside).count();
    if end == bytes.len() {
        Err(Flaw::Short)
    } else if end == at || b"0123456789-.".contains(&bytes[at]) {
        flaw(at, "expected a name")
    } else {
        Ok(at..end)
    }
}

/// The end of the next of these bytes, which only white space may come before.
fn expect(bytes: &[u8], at: usize, any: &[u8], what: &'static str) -> Result<usize, Flaw> {
    let at = past_space(bytes, at);
    if any.contains(bytes.get(at).ok_or(Flaw::Short)?) { Ok(at + 1) } else { flaw(at, what) }
}

fn start_tag(bytes: &[u8], lead: usize, at: usize) -> Result<Tag, Flaw> {
    let (own, mut attributes) = (name(bytes, at + 1)?, Vec::new());
    let mut at = own.end;
    loop {
        let next = past_space(bytes, at);
        let end = match bytes.get(next).ok_or(Flaw::Short)? {
            b'>' => next + 1,
            b'/' if *bytes.get(next + 1).ok_or(Flaw::Short)? == b'>' => next + 2,
            _ if next == at => return flaw(at, "expected white space, `>` or `/>`"),
            _ if attributes.len() == MAX_ATTRIBUTES => {
                return flaw(at, format!("the tag passes the limit of {MAX_ATTRIBUTES} attributes"));
            }
            _ => {
                let name = name(bytes, next)?;
                let start = expect(bytes, expect(bytes, name.end, b"=", "expected `=`")?, b"\"'", "expected a quote")?;
                let end = past(bytes, start, &bytes[start - 1..start])?;
                attributes.push(Attribute { lead: at, name, value: start..end - 1 });
                at = end;
                continue;
            }
        };
        let children = Vec::new();
        return Ok(Tag {
            lead,
            name: own,
            attributes,
            close: at..end,
            children,
            tail: end,
            end: end..end,
            scope: None,
        });
    }
}

/// Whether the root element is still open, going on from a `mark` of an earlier call. Flaws count as its end.
pub(crate) fn still_open(bytes: &[u8], mark: &mut [usize; 3]) -> bool {
    let step = |[at, depth, _]: [usize; 3]| -> Result<[usize; 3], Flaw> {
        let at = if depth == 0 { past_prolog(bytes)? } else { past(bytes, at, b"<")? - 1 };
        Ok(match past_aside(bytes, at)? {
            Some(end) => [end, depth, 0],
            None if bytes[at..].starts_with(b"</") => [past(bytes, at, b">")?, depth.saturating_sub(1), 0],
            None => {
                let end = start_tag(bytes, at, at)?.close.end;
                [end, depth + usize::from(bytes[end - 2] != b'/'), 0]
            }
        })
    };
    loop {
        match step(*mark) {
            Ok(next @ [_, 1..=MAX_DEPTH, _]) => *mark = next,
            other => return matches!(other, Err(Flaw::Short)),
        }
    }
}

impl<'a> Document<'a> {
    /// Reads up to the end of the root element.
    pub(crate) fn new(bytes: &'a [u8]) -> Result<Document<'a>, Flaw> {
        let mut document = Document { bytes, tags: Vec::new(), declarations: Vec::new() };
        let (mut at, mut open) = (past_prolog(bytes)?, Vec::<usize>::new());
        while document.tags.is_empty() || !open.is_empty() {
            at = past(bytes, at, b"<")? - 1;
            if let Some(end) = past_aside(bytes, at)? {
                at = end;
                continue;
            }
            if let Some(index) = open.pop_if(|_| bytes[at..].starts_with(b"</")) {
                let (tag, name) = (&mut document.tags[index], name(bytes, at + 2)?);
                if bytes[name.clone()] != bytes[tag.name.clone()] {
                    return flaw(at, format!("expected </{}>", shown(&bytes[tag.name.clone()])));
                }
                tag.end = at..expect(bytes, name.end, b">", "expected `>`")?;
                at = tag.end.end;
            } else if open.len() == MAX_DEPTH || document.tags.len() == MAX_TAGS {
                return flaw(at, format!("the document passes the limit of {MAX_DEPTH} levels or {MAX_TAGS} elements"));
            } else {
                let index = document.start(open.last().copied(), at)?;
                at = document.tags[index].close.end;
                if bytes[at - 2] != b'/' {
                    open.push(index);
                }
            }
            if let Some(&innermost) = open.last() {
                document.tags[innermost].tail = at;
            }
        }
        Ok(document)
    }

    fn start(&mut self, parent: Option<usize>, at: usize) -> Result<usize, Flaw> {
        let (bytes, index) = (self.bytes, self.tags.len());
        let mut tag = start_tag(bytes, parent.map_or(at, |parent| self.tags[parent].tail), at)?;
        tag.scope = parent.and_then(|parent| self.tags[parent].scope);
        for attribute in &tag.attributes {
            let Some(prefix) = declared(&bytes[attribute.name.clone()]) else { continue };
            let depth = tag.scope.map_or(0, |outer| self.declarations[outer].depth + 1);
            if depth == MAX_NAMESPACES {
                return flaw(at, format!("more than {MAX_NAMESPACES} namespaces are declared here"));
            }
            let (namespace, outer) = (text(&bytes[attribute.value.clone()]), tag.scope);
            tag.scope = Some(self.declarations.len());
            self.declarations.push(Declaration { prefix, namespace, outer, depth });
        }
        for name in tag.attributes.iter().map(|it| &it.name).chain([&tag.name]) {
            if declared(&bytes[name.clone()]).is_none() && self.resolve(&tag, &bytes[name.clone()]).is_none() {
                return flaw(name.start, format!("the prefix of `{}` is not declared", shown(&bytes[name.clone()])));
            }
        }
        self.tags.push(tag);
        parent.into_iter().for_each(|parent| self.tags[parent].children.push(index));
        Ok(index)
    }

    /// The namespace and local part of a name, as they are at `tag`.
    pub(crate) fn resolve<'n>(&self, tag: &Tag, name: &'n [u8]) -> Option<(&[u8], &'n [u8])> {
        let (prefix, local) = split(name);
        let mut chain = std::iter::successors(tag.scope, |&at| self.declarations[at].outer);
        match (chain.find(|&at| self.declarations[at].prefix == prefix), prefix) {
            (Some(at), _) => Some((&self.declarations[at].namespace, local)),
            (None, b"") => Some((b"", local)),
            (None, b"xml") => Some((XML.as_bytes(), local)),
            _ => None,
        }
    }

    pub(crate) fn name(&self, tag: &Tag) -> (&[u8], &[u8]) {
        self.resolve(tag, &self.bytes[tag.name.clone()]).unwrap_or_default()
    }

    /// An attribute with no prefix is in no namespace.
    pub(crate) fn attribute_name(&self, tag: &Tag, attribute: &Attribute) -> (&[u8], &[u8]) {
        let name = &self.bytes[attribute.name.clone()];
        name.contains(&b':').then(|| self.resolve(tag, name)).flatten().unwrap_or((b"", name))
    }

    pub(crate) fn attribute(&self, tag: &Tag, namespace: &str, local: &str) -> Option<Cow<'a, [u8]>> {
        let wanted = (namespace.as_bytes(), local.as_bytes());
        let found = tag.attributes.iter().find(|it| self.attribute_name(tag, it) == wanted)?;
        Some(text(&self.bytes[found.value.clone()]))
    }
}

pub(crate) fn shown(name: &[u8]) -> String {
    midfuzz_core::text::inert(&String::from_utf8_lossy(&name[..name.len().min(100)]))
}

/// What some content says: with references read, CDATA opened, and no comment. An unknown entity stays as it is.
pub(crate) fn text(raw: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'&', b'<', raw).is_none() {
        return raw.into();
    }
    let (mut out, mut at) = (Vec::with_capacity(raw.len()), 0);
    while at < raw.len() {
        let rest = &raw[at..];
        if rest[0] == b'<' {
            let Ok(Some(end)) = past_aside(raw, at) else { return [&out, rest].concat().into() };
            out.extend(raw[at..end - 2].strip_prefix(b"<![CDATA[").map_or(&[][..], |it| &it[..it.len() - 1]));
            at = end;
        } else if rest[0] == b'&'
            && let Some(end) = memchr(b';', &rest[..rest.len().min(32)])
            && let Some(Ok(read)) = str::from_utf8(&rest[..=end]).ok().map(quick_xml::escape::unescape)
        {
            out.extend(read.bytes());
            at += end + 1;
        } else {
            out.push(rest[0]);
            at += 1;
        }
    }
    out.into()
}
