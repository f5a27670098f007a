//! Strings that keep to the sizes and the alphabet that a schema allows.

use super::program::Op;
use midfuzz_core::Bytes;
use midfuzz_core::codec::MAX_MESSAGE;
use midfuzz_core::dice::Dice;
use midfuzz_core::field::Facets;

/// How far above the least size a string usually is.
const SPREAD: usize = 16;

impl Op {
    fn limits(&self) -> Option<&Facets> {
        self.field.facets.as_deref().filter(|facets| !facets.sizes.is_empty() || !facets.alphabet.is_empty())
    }

    /// `None` unless the field has sizes or an alphabet, or is an object identifier.
    pub(super) fn least_letters(&self) -> Option<Bytes> {
        if self.element.dotted {
            return Some("1.3".into());
        }
        let Facets { sizes, alphabet, .. } = self.limits()?;
        let letter = alphabet.first().map_or(&[0][..], |letter| letter);
        Some(letter.repeat(sizes.first().map_or(0, |(low, _)| *low).min(MAX_MESSAGE)).into())
    }

    pub(super) fn draw_letters(&self, dice: &mut Dice) -> Option<Bytes> {
        if self.element.dotted {
            let arcs: String = (0..dice.below(8)).map(|_| format!(".{}", dice.small(1 << 20))).collect();
            return Some(format!("{}.{}{arcs}", dice.below(3), dice.below(40)).into());
        }
        let Facets { sizes, alphabet, .. } = self.limits()?;
        let (low, high) = dice.pick(sizes).copied().unwrap_or((1, SPREAD));
        let size = low.saturating_add(1 + dice.small(SPREAD)).min(high).min(MAX_MESSAGE);
        let size = if dice.one_in(4) { low.min(size) } else { size };
        let letter = |_| dice.pick(alphabet).map_or_else(|| vec![dice.roll() as u8], |letter| letter.to_vec());
        Some((0..size).flat_map(letter).collect())
    }
}
