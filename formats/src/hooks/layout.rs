//! A hook's type and notes, as the fields of its message and as the bytes that the shim must leave alone or follow.

use super::ctype::{Form, Member, Type, unused, word};
use super::dwarf::{Hook, Kind};
use super::notes::{Notes, Route, Tag, dotted, shared};
use super::write::Field;
use super::{Follow, HookLayout};
use std::ops::Range;

const MOST_FIELDS: usize = 50_000;
/// Of ranges to keep, and of pointers to follow.
const MOST_RANGES: usize = 65_536;

/// The elements behind a followed pointer.
#[derive(Clone)]
struct Behind<'t> {
    follow: Follow,
    /// The dotted name of the pointer.
    path: String,
    item: &'t Type,
}

struct Layout<'t> {
    notes: Notes<'t>,
    route: Route<'t>,
    /// In bytes: where the object starts, and then each member of `route`, in the first item of any array.
    starts: Vec<usize>,
    keep: Vec<Range<usize>>,
    behind: Vec<Behind<'t>>,
    /// Inside a union: the bytes that are a pointer in one of its members, and so are kept in all.
    frozen: Option<Vec<Range<usize>>>,
    fields: usize,
}

pub(super) fn of<'a>(hook: &Hook, said: impl Iterator<Item = &'a str>) -> Result<(HookLayout, Field), String> {
    let branch = Field::new("struct", &word(&hook.name)).with("when", format!("'{}'", hook.name));
    let named = HookLayout { name: hook.name.clone(), ..HookLayout::default() };
    let Some(root) = &hook.of else {
        let value = Field::new(if hook.kind == Kind::String { "string" } else { "bytes" }, "value");
        return Ok((named, branch.holding(vec![value])));
    };
    if root.size == 0 && matches!(root.form, Form::Struct(_)) {
        return Err("its type is empty, or only declared in the debug information; try -fstandalone-debug".into());
    } else if root.size == 0 {
        return Err("its type has no fixed size; use a buffer hook".into());
    }
    let mut layout = Layout::new(Notes::default());
    said.into_iter().try_for_each(|said| layout.notes.read(root, said))?;
    let object = layout.field("value", root, 0)?;
    let mut fields = if matches!(root.form, Form::Struct(_)) { object.children } else { vec![object] };
    let (mut keep, behind) = (merged(std::mem::take(&mut layout.keep)), std::mem::take(&mut layout.behind));
    for Behind { follow, path, item } in &behind {
        let name = unused(&path.replace('.', "_"), |name| fields.iter().any(|field| field.has_name(name)));
        let size = unused(&format!("{name}_bytes"), |name| fields.iter().any(|field| field.has_name(name)));
        let items = Layout::new(Notes::default()).items(&name, item, None, 0)?.with("size", &size);
        let count = format!("{}({name})", if items.element == "repeat" { "count" } else { "size" });
        fields.iter_mut().for_each(|field| field.replace("value", path, &count));
        fields.extend([Field::new("int", &size).with("bits", 32).kept(), items]);
        // A flexible member may start in the padding at the end of its struct.
        keep = merged([keep, Vec::from_iter(follow.flexible.then_some(follow.pointer..root.size))].concat());
    }
    let branch = branch.holding(fields);
    if !branch.can_change() {
        return Err("it holds nothing but pointers and members that are kept; hook what a pointer points at (`*p`), \
                    or name its length with follow(POINTER, LENGTH)"
            .into());
    }
    let follow = behind.into_iter().map(|behind| behind.follow).collect();
    Ok((HookLayout { size: root.size, keep, follow, ..named }, branch))
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

fn too_many() -> String {
    format!("its type has more than {MOST_FIELDS} fields or {MOST_RANGES} pointers and gaps; hook a part of it")
}

fn pointers(of: &Type, at: usize, found: &mut Vec<Range<usize>>) -> Result<(), String> {
    match &of.form {
        _ if found.len() > MOST_RANGES => return Err(too_many()),
        Form::Pointer(_) => found.push(at..at + of.size),
        Form::Array { item, count } if item.size > 0 && item.holds_pointers() => {
            (0..*count).try_for_each(|nth| pointers(item, at + nth * item.size, found))?;
        }
        Form::Struct(members) | Form::Union(members) => {
            members.iter().try_for_each(|member| pointers(&member.of, at + member.offset / 8, found))?;
        }
        _ => {}
    }
    Ok(())
}

fn bytes(name: &str, size: usize) -> Field {
    Field::new("bytes", name).with("size", size)
}

fn integer(name: &str, of: &Type, bits: usize) -> Field {
    let field = Field::new("int", name).with("bits", bits.min(120));
    let (signed, named) = match &of.form {
        Form::Int { signed, named } => (*signed, &named[..]),
        Form::Char { signed } => (*signed, &[][..]),
        _ => (false, &[][..]),
    };
    let half = 1_i128 << (bits.clamp(1, 120) - 1);
    let fitting = named.iter().filter(|(_, value)| if signed { -half..half } else { 0..2 * half }.contains(value));
    let values = fitting.map(|(name, value)| Field::new("value", name).with("is", value)).collect();
    if signed { field.with("signed", true) } else { field }.holding(values)
}

impl<'t> Layout<'t> {
    fn new(notes: Notes<'t>) -> Layout<'t> {
        Layout { notes, route: vec![], starts: vec![0], keep: vec![], behind: vec![], frozen: None, fields: 0 }
    }

    /// Within a union these bytes may be another member's data, so there only the format leaves them alone.
    fn leave(&mut self, range: Range<usize>) {
        self.keep.extend(self.frozen.is_none().then_some(range));
    }

    /// The one field for a value that lies `at` bytes into the object.
    fn field(&mut self, name: &str, of: &'t Type, at: usize) -> Result<Field, String> {
        let mut fields = self.fields(name, of, at)?;
        Ok(if fields.len() == 1 { fields.remove(0) } else { Field::new("struct", name).holding(fields) })
    }

    fn fields(&mut self, name: &str, of: &'t Type, at: usize) -> Result<Vec<Field>, String> {
        self.fields += 1;
        if self.fields > MOST_FIELDS {
            return Err(too_many());
        }
        let end = at + of.size;
        let is_frozen = self.frozen.iter().flatten().any(|range| range.start <= at && end <= range.end);
        let field = match &of.form {
            Form::Int { .. } | Form::Char { .. } => integer(name, of, 8 * of.size),
            // Any other value than 0 and 1 is undefined, and the compiler relies on that.
            Form::Bool if !is_frozen => {
                let rest = Field::new("int", &format!("{name}_rest")).with("bits", 8 * of.size - 1).kept();
                return Ok(vec![integer(name, of, 1), rest]);
            }
            Form::Float => Field::new("float", name).with("bits", 8 * of.size),
            Form::Opaque | Form::Bool => bytes(name, of.size),
            Form::Pointer(_) => {
                self.leave(at..end);
                bytes(name, of.size).kept()
            }
            Form::Array { item, count: count @ 2.. }
                if matches!(item.form, Form::Char { .. })
                    && !is_frozen
                    && !self.notes.bytes.contains(&dotted(&self.route)) =>
            {
                let text = Field::new("string", name).with("size", count - 1);
                return Ok(vec![text, bytes(&format!("{name}_end"), 1).kept()]);
            }
            Form::Array { item, count } => self.items(name, item, Some(*count), at)?,
            Form::Struct(members) => Field::new("struct", name).holding(self.members(members, of.size, at)?),
            Form::Union(members) => self.union(name, members, of, at)?,
        };
        Ok(vec![if is_frozen { field.kept() } else { field }])
    }

    /// With no count, they fill an extent.
    fn items(&mut self, name: &str, item: &'t Type, count: Option<usize>, at: usize) -> Result<Field, String> {
        let is_byte = matches!(&item.form, Form::Int { named, .. } if named.is_empty()) && item.size == 1;
        let is_text = matches!(item.form, Form::Char { .. });
        if is_byte || is_text || item.size == 0 {
            return Ok(match count {
                Some(count) => bytes(name, count * item.size),
                None => Field::new(if is_text { "string" } else { "bytes" }, name),
            });
        }
        let (kept, followed) = (self.keep.len(), self.behind.len());
        let field = Field::new("repeat", name).holding(vec![self.field("item", item, at)?]);
        let Some(count) = count else { return Ok(field) };
        let (keep, behind) = (merged(self.keep.split_off(kept)), self.behind.split_off(followed));
        if keep.len() == 1 && keep[0].len() == item.size && behind.is_empty() {
            self.keep.push(at..at + count * item.size);
            return Ok(bytes(name, count * item.size).kept());
        } else if (kept + keep.len() * count).max(followed + behind.len() * count) > MOST_RANGES {
            return Err(too_many());
        }
        let own = at..at + item.size;
        for by in (0..count).map(|nth| nth * item.size).take_while(|_| keep.len() + behind.len() > 0) {
            self.keep.extend(keep.iter().map(|range| range.start + by..range.end + by));
            for mut copy in behind.iter().cloned() {
                if !own.contains(&copy.follow.length) {
                    return Err(format!("each `{}` needs a length of its own, in the same item", copy.path));
                }
                (copy.follow.pointer, copy.follow.length) = (copy.follow.pointer + by, copy.follow.length + by);
                self.behind.push(copy);
            }
        }
        Ok(field.with("count", count).with("edit", "values"))
    }

    /// Padding from one bit to another of the struct at `at`.
    fn pad(&mut self, bits: Range<usize>, at: usize, fields: &mut Vec<Field>, members: &[Member]) {
        let first = bits.start.next_multiple_of(8).min(bits.end);
        let last = (bits.end / 8 * 8).max(first);
        self.leave(at + first / 8..at + last / 8);
        for (size, whole) in [(first - bits.start, false), (last - first, true), (bits.end - last, false)] {
            let taken =
                |name: &str| fields.iter().any(|it| it.name == name) || members.iter().any(|it| it.name == name);
            let name = unused("padding", taken);
            let field = if whole { bytes(&name, size / 8) } else { Field::new("int", &name).with("bits", size) };
            fields.extend((size > 0).then(|| field.kept()));
        }
    }

    fn members(&mut self, members: &'t [Member], size: usize, at: usize) -> Result<Vec<Field>, String> {
        let (mut fields, mut done) = (Vec::new(), 0);
        for member in members {
            let is_empty = matches!(&member.of.form, Form::Struct(inner) if inner.is_empty());
            let end = member.offset + member.bits.unwrap_or(if is_empty { 0 } else { 8 * member.of.size });
            let start = at + member.offset / 8;
            self.route.push(member);
            self.starts.push(start);
            let is_followed = self.follow(member, start);
            let is_flexible = is_followed && !matches!(member.of.form, Form::Pointer(_));
            // C++ may lay a member over another's padding; what is left out here counts as padding.
            if member.offset >= done && end > member.offset && end <= 8 * size && !is_flexible {
                self.pad(done..member.offset, at, &mut fields, members);
                let name = if is_followed { format!("{}_pointer", member.name) } else { member.name.clone() };
                fields.extend(self.member(&name, member, start)?);
                done = end;
            }
            self.route.pop();
            self.starts.pop();
        }
        self.pad(done..8 * size, at, &mut fields, members);
        Ok(fields)
    }

    fn member(&mut self, name: &str, member: &'t Member, at: usize) -> Result<Vec<Field>, String> {
        let path = dotted(&self.route);
        let is_kept = member.hidden || self.notes.kept.contains(&path);
        // The items of an array share one field, which cannot name each one's elements. The shim bounds those.
        let counted = self.notes.follows.iter().find(|(_, length)| dotted(length) == path);
        let in_array = self.route.iter().any(|member| matches!(member.of.form, Form::Array { .. }));
        if let (Some((pointer, _)), false) = (counted, in_array) {
            // The pointer's path stands in for the formula until its elements have a name.
            let length = integer(name, &member.of, 8 * member.of.size);
            return Ok(vec![length.with("value", pointer).with("verify", false).kept()]);
        }
        let is_length = counted.is_some();
        let fields = match member.bits {
            Some(bits) => vec![integer(name, &member.of, bits)],
            None if member.of.is_integer() && is_kept => vec![integer(name, &member.of, 8 * member.of.size)],
            None if is_kept => vec![bytes(name, member.of.size)],
            None => self.fields(name, &member.of, at)?,
        };
        // A kept tag stays in the message, where its union is read by it.
        let is_tag = self.notes.tags.values().any(|tag| dotted(&tag.field) == path);
        if is_kept && member.bits.is_none() && !is_tag && !is_length {
            self.leave(at..at + member.of.size);
        }
        Ok(fields.into_iter().map(|field| if is_kept { field.kept() } else { field }).collect())
    }

    /// In bits: where the end of another route lies, in the items that the current one passes through.
    fn locate(&self, other: &Route) -> usize {
        let common = shared(other, &self.route).min(other.len() - 1);
        8 * self.starts[common] + other[common..].iter().map(|member| member.offset).sum::<usize>()
    }

    /// Notes the current member if it is to be followed.
    fn follow(&mut self, member: &'t Member, at: usize) -> bool {
        let path = dotted(&self.route);
        let Some(length) = self.notes.follows.get(&path) else { return false };
        let (Form::Pointer(Some(item)) | Form::Array { item, .. }) = &member.of.form else { return false };
        let follow = Follow {
            pointer: at,
            length: self.locate(length) / 8,
            length_size: length[length.len() - 1].of.size,
            element_size: item.size.max(1),
            flexible: matches!(member.of.form, Form::Array { .. }),
        };
        self.behind.push(Behind { follow, path, item });
        true
    }

    /// What the choice for the union at `at` is `on`; and, if the tag comes later, the bits that a value has there.
    fn selector(&self, tag: &Tag, at: usize) -> (String, Option<i128>) {
        let (offset, member) = (self.locate(&tag.field), tag.field[tag.field.len() - 1]);
        if offset < 8 * at {
            return (dotted(&tag.field[shared(&tag.field, &self.route)..]), None);
        }
        let bits = member.bits.unwrap_or(8 * member.of.size).min(64);
        let (ahead, shift, mask) = (offset / 8 - at, offset % 8, (1_i128 << bits) - 1);
        let byte = |nth| {
            if nth == 0 { format!("peek({ahead})") } else { format!("peek({}) * {}", ahead + nth, 1_u128 << (8 * nth)) }
        };
        let sum = (0..(shift + bits).div_ceil(8)).map(byte).collect::<Vec<_>>().join(" + ");
        (if member.bits.is_some() { format!("(({sum}) >> {shift}) & {mask}") } else { sum }, Some(mask))
    }

    fn union(&mut self, name: &str, members: &'t [Member], of: &'t Type, at: usize) -> Result<Field, String> {
        let mut frozen = self.frozen.clone().unwrap_or_default();
        let known = frozen.len();
        pointers(of, at, &mut frozen)?;
        self.keep.extend(frozen[known..].iter().cloned());
        let frozen = merged(frozen);
        let Some(tag) = self.notes.tags.get(&dotted(&self.route)) else {
            let is_frozen = frozen.iter().any(|range| range.start <= at && at + of.size <= range.end);
            return Ok(if is_frozen { bytes(name, of.size).kept() } else { bytes(name, of.size) });
        };
        let ((on, mask), values) = (self.selector(tag, at), tag.values.clone());
        let is_settled = mask.is_some() || self.notes.kept.contains(&dotted(&tag.field));
        let (outer, mut branches) = (self.frozen.replace(frozen), Vec::<Field>::new());
        for (member, values) in members.iter().zip(values).filter(|(_, values)| !values.is_empty()) {
            let mut fields = self.members(std::slice::from_ref(member), of.size, at)?;
            if fields.first().is_some_and(|first| first.element == "struct" && first.can_change()) {
                let inner = fields.remove(0).children;
                fields.iter_mut().for_each(|pad| pad.name = unused("unused", |it| inner.iter().any(|f| f.name == it)));
                fields.splice(..0, inner);
            }
            let when: Vec<_> = values.iter().map(|value| (value & mask.unwrap_or(-1)).to_string()).collect();
            branches.push(Field::new("struct", &member.name).with("when", when.join(", ")).holding(fields));
        }
        self.frozen = outer;
        branches.push(bytes(&unused("other", |name| branches.iter().any(|it| it.name == name)), of.size));
        let choice = Field::new("choice", name).with("on", on).holding(branches);
        Ok(if is_settled { choice.with("edit", "values") } else { choice })
    }
}
