//! Finds the variable that each hook declares, and reads its type from DWARF 4 or 5.

use super::binary::Module;
use super::ctype::{Form, Member, Type, unused, word};
use gimli::{AttributeValue as Value, constants::*};
use midfuzz_core::text::inert;
use object::{Object, ObjectSection};
use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

const MOST_LEVELS: usize = 64;
/// The largest type that is read. A message may be no larger.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Object,
    Buffer,
    String,
}

const PREFIXES: [(&str, Kind); 3] =
    [("midfuzz_type_", Kind::Object), ("midfuzz_buffer_", Kind::Buffer), ("midfuzz_string_", Kind::String)];

pub(super) struct Hook {
    pub(super) name: String,
    pub(super) kind: Kind,
    /// File and line.
    pub(super) place: String,
    /// Only an object has a type.
    pub(super) of: Option<Rc<Type>>,
}

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;
/// A unit's number, and an entry in it.
type At = (usize, gimli::UnitOffset);

struct Fault(String);

impl From<gimli::Error> for Fault {
    fn from(error: gimli::Error) -> Fault {
        Fault(format!("its debug information cannot be read ({error}); build it again with plain -g"))
    }
}

type Read<T> = Result<T, Fault>;

struct Reader<'a> {
    dwarf: gimli::Dwarf<Bytes<'a>>,
    units: Vec<gimli::Unit<Bytes<'a>>>,
    /// A unit may only declare a struct that another defines.
    definitions: HashMap<Bytes<'a>, At>,
    /// By entry, and by whether pointers are looked through.
    known: HashMap<(At, bool), Rc<Type>>,
}

/// `None` if the module has no debug information that describes variables.
pub(super) fn hooks(module: &Module) -> Result<Option<Vec<Hook>>, String> {
    let separate = module.separate_debug_file();
    let elf = object::File::parse(separate.as_deref().unwrap_or(&module.bytes)).map_err(|error| error.to_string())?;
    let data = |id: gimli::SectionId| elf.section_by_name(id.name()).map(|section| section.uncompressed_data());
    let sections = gimli::DwarfSections::<Cow<[u8]>>::load(|id| data(id).unwrap_or(Ok(Cow::default())));
    let sections = sections.map_err(|error| format!("its debug information cannot be read ({error})"))?;
    let dwarf = sections.borrow(|section| Bytes::new(section, gimli::LittleEndian));
    let mut reader = Reader { dwarf, units: Vec::new(), definitions: HashMap::new(), known: HashMap::new() };
    reader.hooks().map_err(|Fault(why)| why)
}

fn number(entry: &Entry, name: DwAt) -> Option<usize> {
    entry.attr_value(name)?.udata_value()?.try_into().ok()
}

/// The forms of a fixed size have no sign, and both compilers use another for a negative number.
fn integer(entry: &Entry, name: DwAt) -> Option<i128> {
    match entry.attr_value_raw(name)? {
        Value::Sdata(value) => Some(value.into()),
        other => other.udata_value().map(i128::from),
    }
}

fn too_large() -> Fault {
    Fault(format!("its type is larger than {} MiB; hook a part of it", MOST_BYTES >> 20))
}

impl<'a> Reader<'a> {
    fn hooks(&mut self) -> Read<Option<Vec<Hook>>> {
        let headers: Vec<_> = self.dwarf.units().collect::<Result<_, _>>()?;
        let type_units: Vec<_> = self.dwarf.type_units().collect::<Result<_, _>>()?;
        self.units = headers.into_iter().chain(type_units).map(|it| self.dwarf.unit(it)).collect::<Result<_, _>>()?;
        let (mut variables, mut has_types) = (Vec::new(), false);
        for (index, unit) in self.units.iter().enumerate() {
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                has_types |= entry.has_attr(DW_AT_type);
                let is_record = [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&entry.tag());
                if is_record && entry.has_attr(DW_AT_byte_size) {
                    self.definitions.extend(self.raw_name(index, entry).map(|name| (name, (index, entry.offset()))));
                } else if entry.tag() == DW_TAG_variable
                    && let Some(name) = self.raw_name(index, entry).filter(|name| name.starts_with(b"midfuzz_"))
                {
                    variables.push((index, entry.clone(), name.to_string_lossy()));
                }
            }
        }
        let mut hooks = Vec::new();
        for (unit, entry, name) in variables {
            let named = PREFIXES.iter().find_map(|(prefix, kind)| Some((word_of(name.strip_prefix(prefix)?), *kind)));
            let Some((name, kind)) = named else { continue };
            let place = self.place(unit, &entry).unwrap_or_else(|| "an unknown line".into());
            let of = (kind == Kind::Object).then(|| self.hooked(unit, entry)).transpose();
            let of = of.map_err(|Fault(why)| Fault(format!("{place}: hook `{name}`: {why}")))?;
            hooks.push(Hook { name, kind, place, of });
        }
        Ok(has_types.then_some(hooks))
    }

    fn raw_name(&self, unit: usize, entry: &Entry<'a>) -> Option<Bytes<'a>> {
        self.dwarf.attr_string(&self.units[unit], entry.attr_value(DW_AT_name)?).ok()
    }

    fn name(&self, unit: usize, entry: &Entry<'a>) -> Option<String> {
        self.raw_name(unit, entry).map(|name| word(&name.to_string_lossy()))
    }

    fn place(&self, unit: usize, entry: &Entry<'a>) -> Option<String> {
        let Value::FileIndex(index) = entry.attr_value(DW_AT_decl_file)? else { return None };
        let file = self.units[unit].line_program.as_ref()?.header().file(index)?;
        let path = self.dwarf.attr_string(&self.units[unit], file.path_name()).ok()?.to_string_lossy();
        Some(format!("{}:{}", inert(path.rsplit('/').next()?), number(entry, DW_AT_decl_line)?))
    }

    fn entry(&self, (unit, offset): At) -> Read<Entry<'a>> {
        Ok(self.units[unit].entry(offset)?)
    }

    fn children(&self, (unit, offset): At) -> Read<Vec<Entry<'a>>> {
        let (mut tree, mut found) = (self.units[unit].entries_tree(Some(offset))?, Vec::new());
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            found.push(child.entry().clone());
        }
        Ok(found)
    }

    /// Where an attribute leads, if the entry has it.
    fn link(&self, unit: usize, entry: &Entry<'a>, name: DwAt) -> Read<Option<At>> {
        let Some(value) = entry.attr_value(name) else { return Ok(None) };
        let inside = |other: &gimli::Unit<Bytes<'a>>| match (&value, other.header.type_()) {
            (Value::DebugInfoRef(offset), _) => offset.to_unit_offset(&other.header),
            (Value::DebugTypesRef(wanted), gimli::UnitType::Type { type_signature, type_offset }) => {
                (*wanted == type_signature).then_some(type_offset)
            }
            _ => None,
        };
        let found = match value {
            Value::UnitRef(offset) => Some((unit, offset)),
            _ => self.units.iter().enumerate().find_map(|(index, other)| Some((index, inside(other)?))),
        };
        found.map(Some).ok_or(Fault("its type is described in another file; build it again with plain -g".into()))
    }

    /// What a hook's variable points at.
    fn hooked(&mut self, mut unit: usize, mut entry: Entry<'a>) -> Read<Rc<Type>> {
        for _ in 0..MOST_LEVELS {
            if entry.tag() == DW_TAG_pointer_type {
                return self.type_of(unit, &entry, true, 0);
            }
            let Some(at) = self.link(unit, &entry, DW_AT_type)? else { break };
            (unit, entry) = (at.0, self.entry(at)?);
        }
        Err(Fault("its variable is not the one that MIDFUZZ_HOOK declares; rename it".into()))
    }

    /// The type that `entry` names. With none, that is `void`.
    fn type_of(&mut self, unit: usize, entry: &Entry<'a>, through: bool, level: usize) -> Read<Rc<Type>> {
        match self.link(unit, entry, DW_AT_type)? {
            Some(at) => self.type_at(at, through, level + 1),
            None => Ok(Rc::new(Type { size: 0, form: Form::Opaque })),
        }
    }

    fn type_at(&mut self, at: At, through: bool, level: usize) -> Read<Rc<Type>> {
        if let Some(known) = self.known.get(&(at, through)) {
            return Ok(known.clone());
        } else if level > MOST_LEVELS {
            return Err(Fault(format!("its type has more than {MOST_LEVELS} levels; hook a part of it")));
        }
        let (unit, entry) = (at.0, self.entry(at)?);
        let (size, address) = (number(&entry, DW_AT_byte_size), usize::from(self.units[unit].header.address_size()));
        let new = |size, form| if size <= MOST_BYTES { Ok(Rc::new(Type { size, form })) } else { Err(too_large()) };
        #[expect(non_upper_case_globals, reason = "the names are DWARF's")]
        let found = match entry.tag() {
            _ if let Some(full) = self.link(unit, &entry, DW_AT_signature)? => {
                self.type_at(full, through, level + 1)?
            }
            DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type | DW_TAG_atomic_type => {
                self.type_of(unit, &entry, through, level)?
            }
            DW_TAG_base_type => new(size.unwrap_or(0), self.base(unit, &entry))?,
            DW_TAG_enumeration_type => {
                let (size, form) = self.enumeration(at, &entry, level)?;
                new(size, form)?
            }
            DW_TAG_pointer_type if through => {
                new(size.unwrap_or(address), Form::Pointer(self.type_of(unit, &entry, false, 0).ok()))?
            }
            DW_TAG_pointer_type
            | DW_TAG_reference_type
            | DW_TAG_rvalue_reference_type
            | DW_TAG_unspecified_type
            | DW_TAG_ptr_to_member_type => new(size.unwrap_or(address), Form::Pointer(None))?,
            DW_TAG_array_type => {
                let mut item = self.type_of(unit, &entry, through, level)?;
                for bounds in self.children(at)?.iter().rev().take(MOST_LEVELS) {
                    let last = number(bounds, DW_AT_upper_bound).map(|last| last.wrapping_add(1));
                    let count = number(bounds, DW_AT_count).or(last).unwrap_or(0);
                    item = new(item.size.saturating_mul(count), Form::Array { item, count })?;
                }
                item
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => match size {
                Some(size) => {
                    let members = self.members(at, &entry, through, level)?;
                    new(size, if entry.tag() == DW_TAG_union_type { Form::Union } else { Form::Struct }(members))?
                }
                None => match self.raw_name(unit, &entry).and_then(|name| self.definitions.get(&name)) {
                    Some(full) => self.type_at(*full, through, level + 1)?,
                    None => new(0, Form::Struct(Vec::new()))?,
                },
            },
            other => return Err(Fault(format!("it holds a {other}, which is not data; hook a part of it"))),
        };
        self.known.insert((at, through), found.clone());
        Ok(found)
    }

    fn base(&self, unit: usize, entry: &Entry<'a>) -> Form {
        let Some(Value::Encoding(encoding)) = entry.attr_value(DW_AT_encoding) else { return Form::Opaque };
        let signed = [DW_ATE_signed, DW_ATE_signed_char].contains(&encoding);
        let is_integer = signed || [DW_ATE_unsigned, DW_ATE_unsigned_char, DW_ATE_UTF].contains(&encoding);
        match number(entry, DW_AT_byte_size).unwrap_or(0) {
            1 if self.name(unit, entry).is_some_and(|name| name == "char") => Form::Char { signed },
            1..=8 if is_integer => Form::Int { signed, named: Vec::new() },
            1..=8 if encoding == DW_ATE_boolean => Form::Bool,
            4 | 8 if encoding == DW_ATE_float => Form::Float,
            _ => Form::Opaque,
        }
    }

    fn enumeration(&mut self, at: At, entry: &Entry<'a>, level: usize) -> Read<(usize, Form)> {
        let under = self.type_of(at.0, entry, false, level)?;
        let size = number(entry, DW_AT_byte_size).unwrap_or(under.size);
        if !(1..=8).contains(&size) {
            return Ok((size, Form::Opaque));
        }
        let value = |child: &Entry<'a>| Some((self.name(at.0, child)?, integer(child, DW_AT_const_value)?));
        let mut named: Vec<_> = self.children(at)?.iter().filter_map(value).collect();
        let signed = match under.form {
            Form::Int { signed, .. } | Form::Char { signed } => signed,
            _ => named.iter().any(|(_, value)| *value < 0),
        };
        let spare = 128 - 8 * size;
        for (_, value) in &mut named {
            *value = if signed { *value << spare >> spare } else { *value & ((1 << (8 * size)) - 1) };
        }
        Ok((size, Form::Int { signed, named }))
    }

    fn members(&mut self, at: At, record: &Entry<'a>, through: bool, level: usize) -> Read<Vec<Member>> {
        let mut members = Vec::<Member>::new();
        for entry in self.children(at)? {
            let (is_base, location) = (entry.tag() == DW_TAG_inheritance, number(&entry, DW_AT_data_member_location));
            // A static member lies elsewhere, and a virtual base at no fixed place.
            if entry.has_attr(DW_AT_declaration) || !(entry.tag() == DW_TAG_member || (is_base && location.is_some())) {
                continue;
            }
            let of = self.type_of(at.0, &entry, through, level)?;
            let bits = number(&entry, DW_AT_bit_size).filter(|bits| *bits <= 128);
            let start = 8 * location.unwrap_or(0) as i128;
            // The older form counts from the high end of a storage unit, and is negative where packing runs past it.
            let from_top = entry.attr_value(DW_AT_bit_offset).and_then(|_| integer(&entry, DW_AT_bit_offset));
            let offset = match (integer(&entry, DW_AT_data_bit_offset), from_top, bits) {
                (Some(offset), ..) => offset,
                (_, Some(from_top), Some(bits)) => {
                    let storage = number(&entry, DW_AT_byte_size).unwrap_or(of.size) as i128;
                    start + 8 * storage - i128::from(from_top as i64) - bits as i128
                }
                _ => start,
            };
            let offset =
                usize::try_from(offset).ok().filter(|offset| offset / 8 <= MOST_BYTES).ok_or_else(too_large)?;
            let hidden = match entry.attr_value(DW_AT_accessibility) {
                Some(Value::Accessibility(access)) => access != DW_ACCESS_public,
                _ => record.tag() == DW_TAG_class_type,
            };
            let name = self.name(at.0, &entry);
            let found = match (&name, &of.form) {
                (None, Form::Struct(inner)) if record.tag() != DW_TAG_union_type => {
                    let moved =
                        |it: &Member| Member { offset: offset + it.offset, hidden: hidden || it.hidden, ..it.clone() };
                    inner.iter().map(moved).collect()
                }
                (None, Form::Struct(inner) | Form::Union(inner)) if !inner.is_empty() => {
                    let suffix = if matches!(of.form, Form::Union(_)) { "union" } else { "struct" };
                    vec![Member {
                        name: format!("{}_{suffix}", inner[0].name),
                        anonymous: true,
                        hidden,
                        offset,
                        bits,
                        of,
                    }]
                }
                (None, _) => Vec::new(),
                (Some(name), _) => vec![Member { name: name.clone(), anonymous: false, hidden, offset, bits, of }],
            };
            for member in found {
                let name = unused(&member.name, |name| members.iter().any(|other| other.name == name));
                members.push(Member { name, ..member });
            }
        }
        members.sort_by_key(|member| member.offset);
        Ok(members)
    }
}

/// A hook's name may start with a digit, which stays as it is on the wire.
fn word_of(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}
