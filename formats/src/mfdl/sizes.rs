//! The attributes `sizes`, `alphabet` and `occurs`. Test logic tries their edges, and generation keeps to them.

use super::expr::integer;
use super::structure::{Origin, Read, counts};
use super::xml::Attribute;
use crate::tag::{Class, Identifier};
use midfuzz_core::Bytes;
use midfuzz_core::case::Blob;
use midfuzz_core::field::Facets;
use midfuzz_core::format::{Element, Kind};
use std::sync::Arc;

/// A larger size is not tried.
const LARGEST_EDGE: usize = 1 << 21;
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";

impl Attribute {
    fn sizes(&self) -> Read<Vec<(usize, usize)>> {
        let size = |text: &str| usize::try_from(integer(text)?).ok();
        let run = |text: &str| {
            let (low, high) = text.split_once("..").unwrap_or((text, text));
            Some((size(low)?, if high.trim().is_empty() { usize::MAX } else { size(high)? })).filter(|(a, b)| a <= b)
        };
        let runs: Option<Vec<_>> = self.value.split(',').map(run).collect();
        runs.filter(|runs| runs.is_sorted()).ok_or_else(|| {
            self.place
                .error(format!("`sizes` cannot be `{}`", self.value), "write them in order, as in `4, 8..16, 32..`")
        })
    }
}

/// The letters of a string, each as its bytes. Empty where any byte will do.
fn alphabet(origin: &Origin, element: &Element) -> Read<Vec<Bytes>> {
    let (letters, width): (&[u8], _) = match origin.own_tag()? {
        Some(Identifier { class: Class::Universal, number: 18 }) => (b"0123456789 ", 1),
        Some(Identifier { class: Class::Universal, number: 28 }) => (LETTERS, 4),
        Some(Identifier { class: Class::Universal, number: 30 }) => (LETTERS, 2),
        _ if matches!(element.kind, Kind::Bytes { text: true, .. }) && origin.get("sizes").is_some() => (LETTERS, 1),
        _ => (b"", 1),
    };
    let given = origin.read("alphabet", Attribute::bytes)?;
    let wide = |letter: &u8| Bytes::copy_from_slice(&[0, 0, 0, *letter][4 - width..]);
    Ok(given.as_deref().unwrap_or(letters).iter().map(wide).collect())
}

pub(super) fn add_facets(origin: &Origin, element: &mut Element) -> Read<()> {
    let (sizes, mut facets) = (origin.read("sizes", Attribute::sizes)?.unwrap_or_default(), Facets::default());
    if matches!(element.kind, Kind::Bytes { .. }) {
        facets.alphabet = alphabet(origin, element)?;
        let letter = facets.alphabet.first().cloned().unwrap_or("A".into());
        let edges =
            sizes.iter().flat_map(|&(low, high)| [high.checked_add(1), Some(high), low.checked_sub(1), Some(low)]);
        let tried = edges.flatten().filter(|size| *size <= LARGEST_EDGE);
        facets.edges = tried.map(|size| Blob::repeated(letter.clone(), size)).collect();
        if let Some(given) = origin.read("alphabet", Attribute::bytes)? {
            let near = given.iter().flat_map(|letter| [letter.wrapping_add(1), letter.wrapping_sub(1)]);
            let size = sizes.first().map_or(1, |(low, _)| (*low).clamp(1, LARGEST_EDGE));
            let foreign = near.filter(|byte| !given.contains(byte));
            facets.edges.extend(foreign.map(|byte| Blob::repeated([&letter[1..], &[byte]].concat(), size)));
        }
        facets.sizes = sizes;
    }
    facets.occurs = origin.read("occurs", counts)?;
    if facets != Facets::default() {
        element.facets = Some(Arc::new(facets));
    }
    Ok(())
}
