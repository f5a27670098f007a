//! Content that is valid and that no client sent. The plan also adds whole messages under this name.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::Wish;
use midfuzz_core::dice::mix;
use midfuzz_core::field::Shape;
use midfuzz_core::path::Path;
use midfuzz_core::tree::Message;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "generation",
    version: 1,
    summary: "Valid messages, branches, optionals and items that no client sent, with random content",
    cwes: &[20, 476, 754],
    offer,
};

/// How many fields generated content may grow to.
pub(crate) const FIELDS: usize = 120;
/// Each case parses its whole message anew, so in a larger one only the outermost fields are varied.
const SMALL: usize = 4 << 10;
const LARGEST: usize = 64 << 10;

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let largest = if site.path.0.len() <= 2 { LARGEST } else { SMALL };
    let codec = site.codec.filter(|_| !site.message.is_unparsed() && site.bytes.len() <= largest)?;
    let wish = |index: usize| Wish {
        name: Some(&site.message.name),
        seed: mix(site.seed, index as u64),
        fields: FIELDS,
        destructive: site.destructive,
    };
    let varied = |message: &Message, path: Path, index| {
        let bytes = codec.vary(message, &path, &wish(index))?;
        Some(Edit { step: site.step, path, change: Change::Raw(Blob::of(bytes)) })
    };
    let built = |branch: Option<&str>| {
        let mut message = site.message.clone();
        codec.build(&mut message, site.path, branch).ok().map(|()| message)
    };
    match &site.node.field.shape {
        _ if site.parent.is_none() => offer.each(16, |index| {
            let message = codec.generate(&site.message.variables, site.message.from, &wish(index)).ok()?;
            Some(Change::Raw(Blob::of(codec.encode(&message).ok()?.bytes)))
        }),
        Shape::Choice(branches) => offer.stacks(branches.len(), |index| {
            let name = &branches.get(index).filter(|branch| site.destructive || !branch.destructive)?.name;
            let content = varied(&built(Some(name))?, site.path.child(name.clone(), 0), index)?;
            Some(vec![site.edit(Change::Build(Some(name.clone()))), content])
        }),
        Shape::Optional if site.node.children().is_empty() => offer.stacks(2, |index| {
            Some(vec![site.edit(Change::Build(None)), varied(&built(None)?, site.path.clone(), index)?])
        }),
        // Raw bytes hide their items from a count, so `vary` gives none where there is one.
        Shape::Repeat => offer.stacks(4, |index| Some(vec![varied(site.message, site.path.clone(), index)?])),
        _ => None,
    }
}
