//! The tags of ASN.1, as X.680 spells them and as X.690 writes them. MFDL and the importer both use them.

use crate::codec::ber::CONSTRUCTED;
use crate::codec::number::put_varint;
use midfuzz_core::format::Varint;
use std::fmt;

/// In the order in which DER sorts them, and as the high bits of a tag's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    Universal = 0,
    Application = 0x40,
    Context = 0x80,
    Private = 0xc0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identifier {
    pub(crate) class: Class,
    pub(crate) number: u32,
}

pub(crate) const CLASSES: [(&str, Class); 3] =
    [("UNIVERSAL", Class::Universal), ("APPLICATION", Class::Application), ("PRIVATE", Class::Private)];

pub(crate) const OBJECT_IDENTIFIER: Identifier = Identifier::universal(6);
pub(crate) const SEQUENCE: Identifier = Identifier::universal(16);
pub(crate) const SET: Identifier = Identifier::universal(17);

/// Where two names have one number, the first is the usual one.
#[rustfmt::skip]
pub(crate) const UNIVERSAL: [(&str, u32); 37] = [
    ("BOOLEAN", 1), ("INTEGER", 2), ("BIT STRING", 3), ("OCTET STRING", 4), ("NULL", 5), ("OBJECT IDENTIFIER", 6),
    ("ObjectDescriptor", 7), ("EXTERNAL", 8), ("REAL", 9), ("ENUMERATED", 10), ("EMBEDDED PDV", 11), ("UTF8String", 12),
    ("RELATIVE-OID", 13), ("TIME", 14), ("SEQUENCE", 16), ("SET", 17), ("NumericString", 18), ("PrintableString", 19),
    ("TeletexString", 20), ("T61String", 20), ("VideotexString", 21), ("IA5String", 22), ("UTCTime", 23),
    ("GeneralizedTime", 24), ("GraphicString", 25), ("VisibleString", 26), ("ISO646String", 26), ("GeneralString", 27),
    ("UniversalString", 28), ("CHARACTER STRING", 29), ("BMPString", 30), ("DATE", 31), ("TIME-OF-DAY", 32),
    ("DATE-TIME", 33), ("DURATION", 34), ("OID-IRI", 35), ("RELATIVE-OID-IRI", 36),
];

impl Identifier {
    pub(crate) const fn universal(number: u32) -> Identifier {
        Identifier { class: Class::Universal, number }
    }

    /// `[0]`, `[APPLICATION 1]` or the name of a universal type, in any letter case.
    pub(crate) fn read(text: &str) -> Option<Identifier> {
        let Some(inside) = text.strip_prefix('[') else {
            let known = UNIVERSAL.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            return known.map(|(_, number)| Identifier::universal(*number));
        };
        let (class, number) = match inside.strip_suffix(']')?.split_whitespace().collect::<Vec<_>>()[..] {
            [number] => (Class::Context, number),
            [class, number] => (CLASSES.iter().find(|(name, _)| name.eq_ignore_ascii_case(class))?.1, number),
            _ => return None,
        };
        Some(Identifier { class, number: number.parse().ok()? })
    }

    /// For a universal tag, whether its values are always constructed.
    pub(crate) fn is_constructed(self) -> bool {
        matches!(self.number, 8 | 11 | 16 | 17 | 29)
    }

    /// For a universal tag, whether its values may come in segments.
    pub(crate) fn is_string(self) -> bool {
        matches!(self.number, 3 | 4 | 7 | 12 | 18..=28 | 30)
    }

    pub(crate) fn octets(self, constructed: bool) -> Vec<u8> {
        let form = if constructed { CONSTRUCTED } else { 0 };
        let mut octets = vec![self.class as u8 | form | self.number.min(31) as u8];
        if self.number >= 31 {
            put_varint(&mut octets, Varint::Vlq, self.number.into());
        }
        octets
    }

    /// As a name in MFDL: `OCTET_STRING`, `APPLICATION_1`, `CONTEXT_0`.
    pub(crate) fn word(self) -> String {
        match self.class {
            Class::Context => format!("CONTEXT_{}", self.number),
            _ => self.to_string().trim_matches(['[', ']']).replace([' ', '-'], "_"),
        }
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = UNIVERSAL.iter().find(|(_, number)| *self == Identifier::universal(*number));
        match (name, CLASSES.iter().find(|(_, class)| *class == self.class)) {
            (Some((name, _)), _) => f.write_str(name),
            (_, Some((class, _))) => write!(f, "[{class} {}]", self.number),
            _ => write!(f, "[{}]", self.number),
        }
    }
}
