//! What the writer must know of XML: that text is escaped, and that `<a/>` has no room for content.

use super::super::write::Slot;
use midfuzz_core::markup::Mark;

pub(in super::super) fn escape(text: &[u8], out: &mut Vec<u8>) {
    for byte in text {
        out.extend_from_slice(match byte {
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            b'&' => b"&amp;",
            b'"' => b"&quot;",
            b'\'' => b"&apos;",
            b'\r' => b"&#13;",
            _ => std::slice::from_ref(byte),
        });
    }
}

/// Given the children of an element, turns `<a/>` into `<a></a>` if its content has been edited.
pub(in super::super) fn reopen(children: &mut [Slot]) {
    let Some(close) = children.iter().position(|it| it.op.mark() == Some(Mark::Close)) else { return };
    let children = &mut children[close..];
    if children.iter().any(|it| it.op.mark().is_none() && it.node.source.is_none() && !it.is_blank()) {
        for slot in children.iter_mut().filter(|it| matches!(it.op.mark(), Some(Mark::Close | Mark::End))) {
            slot.right = Some(slot.node.value.clone());
        }
    }
}
