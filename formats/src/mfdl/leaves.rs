//! The fields that have no children: numbers, bytes, checksums and padding.

use super::structure::{Loader, Origin, Read, look_up};
use super::xml::{Attribute, Place, Tag};
use crate::codec::number::limits;
use midfuzz_core::codec::{Checksum, Mix};
use midfuzz_core::field::Role;
use midfuzz_core::format::{Derive, Element, Expr, Extent, Kind, Varint, Wire};
use midfuzz_core::tree::Value;
use std::rc::Rc;

/// Leaves room in an `i128` for sums of values, and for values just out of range.
const MAX_BITS: i128 = 120;
const CRC_PARAMETERS: [&str; 3] = ["poly", "reflect-in", "reflect-out"];

const SCHEMES: [(&str, Varint); 8] = [
    ("leb128", Varint::Leb128),
    ("sleb128", Varint::SignedLeb128),
    ("zigzag", Varint::Zigzag),
    ("vlq", Varint::Vlq),
    ("quic", Varint::Quic),
    ("ber", Varint::Ber),
    ("plain", Varint::Plain),
    ("signed", Varint::Signed),
];

const ROLES: [(&str, Role); 6] = [
    ("port", Role::Port),
    ("port-high", Role::PortHigh),
    ("port-low", Role::PortLow),
    ("host", Role::Host),
    ("status", Role::Data),
    ("punctuation", Role::Constant),
];

macro_rules! crc {
    ($entry:ident) => {{
        let crc::Algorithm { width, poly, init, refin, refout, xorout, .. } = crc::$entry;
        let (poly, init, xor_out) = (poly as u64, init as u64, xorout as u64);
        Some((Checksum::Crc { width, poly, init, reflect_in: refin, reflect_out: refout, xor_out }, width as u32))
    }};
}

const fn rolling(init: u64, factor: u64, mix: Mix) -> Option<(Checksum, u32)> {
    Some((Checksum::Rolling { init, factor, mix, xor_out: 0 }, 32))
}

/// Each with its usual width. Plain `crc` takes both from attributes.
pub(crate) const ALGORITHMS: &[(&str, Option<(Checksum, u32)>)] = &[
    ("crc", None),
    ("crc-8", crc!(CRC_8_SMBUS)),
    ("crc-8/maxim-dow", crc!(CRC_8_MAXIM_DOW)),
    ("crc-16/arc", crc!(CRC_16_ARC)),
    ("crc-16/dnp", crc!(CRC_16_DNP)),
    ("crc-16/ibm-3740", crc!(CRC_16_IBM_3740)),
    ("crc-16/ibm-sdlc", crc!(CRC_16_IBM_SDLC)),
    ("crc-16/kermit", crc!(CRC_16_KERMIT)),
    ("crc-16/modbus", crc!(CRC_16_MODBUS)),
    ("crc-16/xmodem", crc!(CRC_16_XMODEM)),
    ("crc-32", crc!(CRC_32_ISO_HDLC)),
    ("crc-32/mpeg-2", crc!(CRC_32_MPEG_2)),
    ("crc-32c", crc!(CRC_32_ISCSI)),
    ("crc-64/xz", crc!(CRC_64_XZ)),
    ("internet", Some((Checksum::Internet, 16))),
    ("sum", Some((Checksum::Sum { negate: false }, 8))),
    ("negated-sum", Some((Checksum::Sum { negate: true }, 8))),
    ("xor", Some((Checksum::Xor, 8))),
    ("word-sum", Some((Checksum::WordSum { little: false, negate: false }, 16))),
    ("word-sum-le", Some((Checksum::WordSum { little: true, negate: false }, 16))),
    ("negated-word-sum", Some((Checksum::WordSum { little: false, negate: true }, 16))),
    ("negated-word-sum-le", Some((Checksum::WordSum { little: true, negate: true }, 16))),
    ("fletcher-16", Some((Checksum::Fletcher { modulus: 255 }, 16))),
    ("fletcher-16/256", Some((Checksum::Fletcher { modulus: 256 }, 16))),
    ("fletcher-32", Some((Checksum::Fletcher { modulus: 65535 }, 32))),
    ("fnv-1", rolling(0x811c_9dc5, 0x0100_0193, Mix::Xor)),
    ("fnv-1a", rolling(0x811c_9dc5, 0x0100_0193, Mix::XorFirst)),
    ("djb2", rolling(5381, 33, Mix::Add)),
    ("multiply-add", rolling(0, 1, Mix::Add)),
    ("adler-32", Some((Checksum::Adler32, 32))),
    ("sha-1", Some((Checksum::Sha1, 160))),
    ("sha-256", Some((Checksum::Sha256, 256))),
    ("sha-384", Some((Checksum::Sha384, 384))),
    ("sha-512", Some((Checksum::Sha512, 512))),
];

#[derive(Clone, Copy)]
enum Spelling {
    Binary,
    Hex { upper: bool },
    Decimal,
}

fn spelling(origin: &Origin) -> Read<Spelling> {
    let (lower, upper) = (Spelling::Hex { upper: false }, Spelling::Hex { upper: true });
    let all = [("binary", Spelling::Binary), ("hex", lower), ("upper-hex", upper), ("decimal", Spelling::Decimal)];
    Ok(origin.read("spelling", |it| it.one_of(&all))?.unwrap_or(Spelling::Binary))
}

/// A checksum's algorithm and width.
fn algorithm(origin: &Origin) -> Read<(Checksum, u32)> {
    let tag = origin.tag();
    let Some((mut algorithm, usual)) = tag.need("algorithm")?.one_of(ALGORITHMS)? else {
        origin.refuse(&["factor"], "it goes with algorithm=\"multiply-add\"")?;
        let width = tag.need("bits")?.int(1..=64)? as u8;
        let read = |it: &Attribute| it.int(0..=(1 << width) - 1).map(|value| value as u64);
        let (init, xor_out) = (origin.read("init", read)?.unwrap_or(0), origin.read("xor-out", read)?.unwrap_or(0));
        let (poly, reflect_in, reflect_out) =
            (read(tag.need("poly")?)?, origin.flag("reflect-in")?, origin.flag("reflect-out")?);
        return Ok((Checksum::Crc { width, poly, init, reflect_in, reflect_out, xor_out }, width.into()));
    };
    if let Checksum::Rolling { init, factor, xor_out, .. } = &mut algorithm {
        for (name, value) in [("init", init), ("factor", factor), ("xor-out", xor_out)] {
            *value = origin.read(name, |it| it.int(0..=u64::MAX.into()))?.map_or(*value, |given| given as u64);
        }
    } else {
        origin.refuse(&["init", "xor-out"], "it goes with algorithm=\"crc\" or \"multiply-add\"")?;
        origin.refuse(&["factor"], "it goes with algorithm=\"multiply-add\"")?;
    }
    origin.refuse(&CRC_PARAMETERS, "it goes with algorithm=\"crc\"")?;
    let widths = match algorithm {
        Checksum::Sum { .. } | Checksum::Xor | Checksum::Rolling { .. } | Checksum::WordSum { .. } => 1..=64,
        Checksum::Crc { .. } => 1..=usual.into(),
        _ => usual.into()..=usual.into(),
    };
    Ok((algorithm, origin.read("bits", |it| it.int(widths))?.map_or(usual, |bits| bits as u32)))
}

impl<'x> Loader<'x> {
    /// An attribute of the `<format>` around `place`.
    fn format_default(&self, place: &Place, name: &str) -> Option<&'x Attribute> {
        self.files.iter().find(|format| Rc::ptr_eq(&format.place.file, &place.file))?.get(name)
    }

    /// Whether an order is the second of two, as the field or else its file says.
    fn order(&self, given: Option<&Attribute>, place: &Place, name: &str) -> Read<bool> {
        let [first, second] = if name == "endian" { ["big", "little"] } else { ["msb", "lsb"] };
        given.or(self.format_default(place, name)).map_or(Ok(false), |it| it.one_of(&[(first, false), (second, true)]))
    }

    fn fixed(&self, origin: &Origin, bits: u32) -> Read<Wire> {
        let order = |name| self.order(origin.get(name), &origin.tag().place, name);
        Ok(Wire::Fixed {
            bits,
            signed: origin.flag("signed")?,
            little: order("endian")?,
            lsb_first: order("bit-order")?,
        })
    }

    fn escaped(&self, origin: &Origin) -> Read<Wire> {
        origin.refuse(&["signed", "bit-order"], "an integer with an `escape` has no sign, and ends a byte")?;
        let (tag, mut wider) = (origin.tag(), [0; 4]);
        let (bits, given) = (tag.need("bits")?.int(3..=8)? as u32, tag.need("wider")?);
        let sizes = given.value.split(',').map(|bits| bits.trim().parse().ok().filter(|bits| (8..=64).contains(bits)));
        let sizes: Option<Vec<u8>> =
            sizes.map(|bits| bits.filter(|bits: &u8| bits.is_multiple_of(8)).map(|bits| bits / 8)).collect();
        let Some(sizes) = sizes.filter(|sizes| sizes.len() <= wider.len() && sizes.is_sorted()) else {
            let help = "list up to four widths, from narrow to wide, in whole bytes of up to 64 bits: `16, 64`";
            return Err(given.place.error(format!("`wider` cannot be `{}`", given.value), help));
        };
        wider[..sizes.len()].copy_from_slice(&sizes);
        let escape = tag.need("escape")?.int(1..=(1 << bits) - sizes.len() as i128)? as u8;
        Ok(Wire::Escaped { bits, escape, wider, little: self.order(origin.get("endian"), &tag.place, "endian")? })
    }

    /// The integer that a prefix such as `u16`, `u32le` or `varint` stands for.
    pub(super) fn short_int(&self, given: &Attribute) -> Read<Kind> {
        let usual = self.order(None, &given.place, "endian")?;
        let mut all = vec![("varint".to_owned(), Wire::Varint { scheme: Varint::Leb128, max_bytes: 10 })];
        for (suffix, little) in [("", usual), ("be", false), ("le", true)] {
            let wire =
                |bits| (format!("u{bits}{suffix}"), Wire::Fixed { bits, signed: false, little, lsb_first: false });
            all.extend([8, 16, 24, 32, 64].map(wire));
        }
        let wire = given.one_of(&all.iter().map(|(name, wire)| (name.as_str(), *wire)).collect::<Vec<_>>())?;
        Ok(Kind::Int { wire, range: None, named: Vec::new() })
    }

    fn values(&self, origin: &Origin<'x>) -> Read<impl Iterator<Item = &'x Tag> + use<'x>> {
        let shared = origin.read("enum", |name| look_up(&self.enums, name, "enum"))?;
        Ok(shared.into_iter().chain([origin.tag()]).flat_map(|tag| &tag.children))
    }

    pub(super) fn leaf(&self, origin: &Origin<'x>) -> Read<Kind> {
        let tag = origin.tag();
        let small = |name, range| {
            Ok::<_, midfuzz_core::text::SourceError>(origin.read(name, |it| it.int(range))?.map(|value| value as u32))
        };
        let wire = match &*tag.name {
            "int" if origin.get("escape").or(origin.get("wider")).is_some() => self.escaped(origin)?,
            "int" => self.fixed(origin, tag.need("bits")?.int(1..=MAX_BITS)? as u32)?,
            "varint" => {
                let scheme = origin.read("scheme", |it| it.one_of(&SCHEMES))?.unwrap_or(Varint::Leb128);
                if scheme == Varint::Quic {
                    origin.refuse(&["max-bytes"], "a QUIC varint has up to 8 bytes")?;
                }
                if !matches!(scheme, Varint::Plain | Varint::Signed) {
                    origin.refuse(&["size", "prefix"], "only a plain or signed varint needs an extent")?;
                }
                let (most, usual) = if scheme == Varint::Signed { (15, 15) } else { (16, 10) };
                Wire::Varint { scheme, max_bytes: small("max-bytes", 1..=most)?.unwrap_or(usual) }
            }
            "number" => {
                let (radix, digits) = (small("radix", 2..=36)?.unwrap_or(10), small("digits", 1..=64)?);
                Wire::Text { radix, digits, signed: origin.flag("signed")?, upper: origin.flag("upper")? }
            }
            "checksum" => match (algorithm(origin)?, spelling(origin)?) {
                ((_, 65..), Spelling::Decimal) => {
                    return Err(tag.place.error("a digest cannot be decimal", "spell it in hex"));
                }
                ((_, 65..), _) => {
                    return Ok(Kind::Bytes {
                        text: origin.get("spelling").is_some_and(|it| it.value != "binary"),
                        named: Vec::new(),
                    });
                }
                // Its value is defined on big-endian words, whatever the order of the other fields.
                ((Checksum::Internet, bits), Spelling::Binary) if origin.get("endian").is_none() => {
                    Wire::Fixed { bits, signed: false, little: false, lsb_first: false }
                }
                ((_, bits), Spelling::Binary) => self.fixed(origin, bits)?,
                ((_, bits), Spelling::Hex { upper }) => {
                    let is_padded = origin.read("pad", Attribute::flag)?.unwrap_or(true);
                    Wire::Text { radix: 16, digits: is_padded.then(|| bits.div_ceil(4)), signed: false, upper }
                }
                (_, Spelling::Decimal) => {
                    Wire::Text { radix: 10, digits: small("digits", 1..=64)?, signed: false, upper: false }
                }
            },
            "float" => {
                let bits = tag.need("bits")?.one_of(&[("32", 32), ("64", 64)])?;
                return Ok(Kind::Float { bits, little: self.order(tag.get("endian"), &tag.place, "endian")? });
            }
            "padding" => {
                if origin.either(&["align", "size"])?.is_none() {
                    tag.need("align")?;
                }
                let from_message =
                    origin.read("from", |it| it.one_of(&[("struct", false), ("message", true)]))?.unwrap_or(false);
                let (align, fill) = (small("align", 1..=1 << 20)?, small("fill", 0..=255)?.unwrap_or(0) as u8);
                return Ok(Kind::Padding { align: align.map(|align| align as usize), from_message, fill });
            }
            _ => {
                let named = self.values(origin)?.map(|value| value.need("is")?.bytes()).collect::<Read<_>>()?;
                return Ok(Kind::Bytes { text: tag.name == "string", named });
            }
        };
        let (min, max) = limits(wire);
        let named =
            self.values(origin)?.map(|value| Ok((value.need("name")?.word()?, value.need("is")?.int(min..=max)?)));
        let range = origin.read("range", |given| match given.range()? {
            (low, high) if low < min || high > max => {
                Err(given.place.error("the field cannot hold this range", format!("it holds {min}..{max}")))
            }
            range => Ok(range),
        })?;
        Ok(Kind::Int { wire, range, named: named.collect::<Read<_>>()? })
    }

    /// Says what the value of a leaf must be, or how it is derived.
    pub(super) fn finish_leaf(&self, origin: &Origin, element: &mut Element) -> Read<()> {
        element.default = origin.read("default", Attribute::expr)?;
        element.verify = origin.read("verify", Attribute::flag)?.unwrap_or(true);
        element.strict = origin.flag("strict")?;
        element.except = origin.get("except").map(|given| given.value.clone());
        if !matches!(element.extent, Extent::Pattern(_)) {
            origin.refuse(&["except"], "it says which matches of a `pattern` do not fit")?;
        }
        if origin.get("range").or(origin.get("enum")).is_none() && origin.tag().children.is_empty() {
            origin.refuse(&["strict"], "it refuses values outside a `range` or an enum")?;
        }
        if !origin.flag("pointer")? {
            origin.refuse(&["base"], "it goes with pointer=\"true\"")?;
        }
        element.role = origin.read("role", |it| it.one_of(&ROLES))?;
        if element.role.is_some_and(|role| !matches!(role, Role::Host | Role::Constant))
            && !matches!(element.kind, Kind::Int { .. })
        {
            origin.refuse(&["role"], "a port or a status is an <int>, <varint> or <number>")?;
        }
        origin.either(&["role", "const", "value", "pointer"])?;
        let mut size = None;
        match (origin.either(&["const", "value", "pointer"])?, &element.kind) {
            (Some(given), _) if given.name == "value" => element.derive = Some(Derive::Formula(given.expr()?)),
            (Some(given), _) if given.name == "pointer" => {
                element.derive =
                    given.flag()?.then_some(Derive::Pointer { base: origin.read("base", Attribute::field)? });
            }
            (Some(given), Kind::Int { wire, named, .. }) => {
                let (named, (min, max)) = (named.iter().find(|(name, _)| **name == *given.value), limits(*wire));
                element.constant =
                    Some(Value::Int(named.map_or_else(|| given.int(min..=max), |(_, value)| Ok(*value))?));
            }
            (Some(given), _) => {
                let bytes = given.bytes()?;
                (size, element.constant) = (Some(bytes.len() as u32), Some(Value::Bytes(bytes)));
            }
            (None, _) if origin.tag().name == "checksum" => {
                let ((algorithm, bits), covers) =
                    (algorithm(origin)?, origin.read("covers", Attribute::runs)?.unwrap_or_default());
                let hex = if let Spelling::Hex { upper } = spelling(origin)? { Some(upper) } else { None };
                size = (bits > 64).then_some(bits / if hex.is_some() { 4 } else { 8 });
                element.derive = Some(Derive::Checksum { algorithm, bits, covers, hex });
            }
            (None, _) => {}
        }
        if let Kind::Int { wire: Wire::Text { digits: Some(digits), .. }, .. } = element.kind {
            size = Some(digits);
        }
        if let (Some(size), Extent::Natural) = (size, &element.extent) {
            element.extent = Extent::Size(Expr::Int(size.into()));
        }
        Ok(())
    }
}
