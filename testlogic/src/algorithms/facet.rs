//! The limits that a schema sets: on each, and just past it.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::edit::MAX_REPEAT;
use midfuzz_core::tree::Value;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "facet",
    version: 1,
    summary: "Values and counts on each limit that a schema sets, and just past it; markup inside XML text",
    cwes: &[1284, 20, 91],
    offer,
};

#[rustfmt::skip]
const MARKUP: [&str; 16] = [
    "<", "&", "<a/>", "&#0;", "&#xD800;", "&#x110000;", "&#99999999999999999999;", "&#x;", "&undefined;", "]]>",
    "<![CDATA[1]]>", "<![CDATA[", "1<!---->1", "<!--", "<?a?>", "\"'",
];
/// The most items that one case builds or removes, each by an edit of its own.
const MOST_EDITS: usize = 64;

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let facets = site.node.field.facets.as_ref()?;
    if let Some((least, most)) = facets.occurs {
        let counts = [most.checked_add(1), Some(most), least.checked_sub(1), Some(least)];
        offer.stacks(counts.len(), |at| with_items(site, counts[at]?))?;
    }
    let is_text = matches!(site.node.value, Value::Bytes(_));
    offer.list(&facets.edges, |edge| Some(if is_text { Change::Bytes } else { Change::Raw }(edge.clone())))?;
    offer.list(if facets.escaped { &MARKUP[..] } else { &[] }, |markup| Some(Change::Raw(Blob::of(*markup))))
}

/// The edits that leave a repeat with `count` items.
fn with_items(site: &Site, count: usize) -> Option<Vec<Edit>> {
    let items = site.node.children();
    let Some(first) = items.first() else {
        return (count <= MOST_EDITS).then(|| vec![site.edit(Change::Build(None)); count]);
    };
    let edit =
        |nth: usize, change| Edit { path: site.path.child(first.name().clone(), nth as u32), ..site.edit(change) };
    match count.checked_sub(items.len()) {
        Some(more) => (1..=MAX_REPEAT).contains(&more).then(|| vec![edit(0, Change::Repeat(more))]),
        None if items.len() - count > MOST_EDITS || items.iter().any(|item| item.name() != first.name()) => None,
        None => Some((count..items.len()).rev().map(|nth| edit(nth, Change::Remove)).collect()),
    }
}
