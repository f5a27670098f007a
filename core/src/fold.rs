//! Edits and differences as a few bytes, for the store and for the long history of a target.
//!
//! They become a row of *parts*, cut so that cases which build on each other have most parts in common. An edit is two:
//! its place, and its change. The edits of an inserted message follow it, with a greater depth in their places. A
//! difference is its place and its bytes. docs/run-folder.md has the layout, which stored runs depend on.

use crate::case::{Blob, Case, CaseId, Change, Edit, Piece};
use crate::insert::{Insert, Origin};
use crate::outcome::Difference;
use crate::path::{Path, Segment};
use crate::{Bytes, Name};
use serde::{Deserialize, Serialize};

const MOST_DEPTH: usize = 16;

/// A case in one allocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoldedCase {
    id: CaseId,
    conversation: usize,
    algorithm: Name,
    edits: Box<[u8]>,
}

impl FoldedCase {
    pub fn of(case: &Case) -> FoldedCase {
        let mut edits = Vec::with_capacity(512);
        fold_edits(&case.edits, &mut edits);
        let (id, conversation, algorithm) = (case.id, case.conversation, case.algorithm.clone());
        FoldedCase { id, conversation, algorithm, edits: edits[..].into() }
    }

    pub fn unfold(&self) -> Option<Case> {
        let (id, conversation, algorithm) = (self.id, self.conversation, self.algorithm.clone());
        Some(Case { id, conversation, algorithm, edits: unfold_edits(&self.edits)? })
    }
}

/// LEB128.
#[inline]
pub fn put_number(out: &mut Vec<u8>, number: impl Into<u128>) {
    let mut number = number.into();
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a part: its size, and what `fill` writes.
pub fn put_part(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(0);
    fill(out);
    let size = out.len() - start - 1;
    if size < 0x80 {
        out[start] = size as u8;
    } else {
        let mut head = Vec::new();
        put_size(&mut head, size);
        out.splice(start..=start, head);
    }
}

pub fn fold_edits(edits: &[Edit], out: &mut Vec<u8>) {
    fold_at(0, edits, out);
}

pub fn fold_differences(differences: &[Difference], out: &mut Vec<u8>) {
    for Difference { step, at, remove, insert } in differences {
        put_part(out, |out| [step, at, remove].into_iter().for_each(|size| put_size(out, *size)));
        put_bytes(out, insert);
    }
}

/// `None` if the bytes are not those of `fold_edits`.
pub fn unfold_edits(folded: &[u8]) -> Option<Vec<Edit>> {
    let (mut parts, mut all) = (Reader(folded), Vec::<Edit>::new());
    while !parts.0.is_empty() {
        let (mut place, mut change) = (Reader(parts.part()?), Reader(parts.part()?));
        let depth = place.size().filter(|depth| *depth <= MOST_DEPTH)?;
        let edit = Edit { step: place.size()?, path: place.path()?, change: change.change()? };
        let siblings = (0..depth).try_fold(&mut all, |edits, _| match &mut edits.last_mut()?.change {
            Change::Insert(insert) => Some(&mut insert.edits),
            _ => None,
        });
        siblings.filter(|_| place.0.is_empty() && change.0.is_empty())?.push(edit);
    }
    Some(all)
}

pub fn unfold_differences(folded: &[u8]) -> Option<Vec<Difference>> {
    let (mut parts, mut all) = (Reader(folded), Vec::new());
    while !parts.0.is_empty() {
        let (mut place, insert) = (Reader(parts.part()?), parts.bytes()?);
        all.push(Difference { step: place.size()?, at: place.size()?, remove: place.size()?, insert });
    }
    Some(all)
}

fn fold_at(depth: usize, edits: &[Edit], out: &mut Vec<u8>) {
    for Edit { step, path, change } in edits {
        put_part(out, |out| {
            put_size(out, depth);
            put_size(out, *step);
            put_path(out, path);
        });
        put_part(out, |out| put_change(out, change));
        if let Change::Insert(insert) = change {
            fold_at(depth + 1, &insert.edits, out);
        }
    }
}

fn put_size(out: &mut Vec<u8>, size: usize) {
    put_number(out, size as u64);
}

fn put_signed(out: &mut Vec<u8>, value: i128) {
    put_number(out, (value << 1 ^ value >> 127).cast_unsigned());
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_size(out, bytes.len());
    out.extend_from_slice(bytes);
}

fn put_path(out: &mut Vec<u8>, path: &Path) {
    put_size(out, path.0.len());
    for Segment { name, nth } in &path.0 {
        put_bytes(out, name.as_bytes());
        put_number(out, *nth);
    }
}

fn put_blob(out: &mut Vec<u8>, blob: &Blob) {
    put_size(out, blob.0.len());
    for Piece { bytes, times } in &blob.0 {
        put_bytes(out, bytes);
        put_size(out, *times);
    }
}

fn put_change(out: &mut Vec<u8>, change: &Change) {
    out.push(letter(change));
    match change {
        Change::Int(value) | Change::Skew(value) => put_signed(out, *value),
        Change::Float(number) | Change::Delay(number) => put_number(out, *number),
        Change::Bytes(blob) | Change::Raw(blob) => put_blob(out, blob),
        Change::Splice { at, remove, insert } | Change::Wire { at, remove, insert } => {
            // The greatest size, which stands for the end, becomes 0.
            put_size(out, at.wrapping_add(1));
            put_size(out, remove.wrapping_add(1));
            put_blob(out, insert);
        }
        Change::Repeat(more) => put_size(out, *more),
        Change::Nest { inner, depth } => {
            put_path(out, inner);
            put_size(out, *depth);
        }
        Change::Build(Some(branch)) => put_bytes(out, branch.as_bytes()),
        Change::Unmade(reason) => put_bytes(out, reason.as_bytes()),
        Change::Insert(insert) => {
            put_bytes(out, insert.name.as_bytes());
            put_size(out, insert.times);
            match &insert.origin {
                Origin::Step(step) => put_size(out, *step),
                Origin::Bytes { bytes, carries } => {
                    put_blob(out, bytes);
                    put_size(out, carries.len());
                    for (binding, path) in carries {
                        put_size(out, *binding);
                        put_path(out, path);
                    }
                }
            }
        }
        Change::Build(None) | Change::Remove | Change::Swap | Change::Cut => {}
        Change::Drop | Change::Close | Change::Reset => {}
    }
}

fn letter(change: &Change) -> u8 {
    match change {
        Change::Int(_) => b'i',
        Change::Skew(_) => b'k',
        Change::Float(_) => b'f',
        Change::Bytes(_) => b'b',
        Change::Raw(_) => b'r',
        Change::Splice { .. } => b's',
        Change::Wire { .. } => b'w',
        Change::Remove => b'x',
        Change::Repeat(_) => b'p',
        Change::Swap => b'z',
        Change::Nest { .. } => b'n',
        Change::Build(None) => b'a',
        Change::Build(Some(_)) => b'h',
        Change::Cut => b'c',
        Change::Unmade(_) => b'u',
        Change::Drop => b'D',
        Change::Insert(insert) => match insert.origin {
            Origin::Step(_) => b'S',
            Origin::Bytes { .. } => b'M',
        },
        Change::Delay(_) => b'W',
        Change::Close => b'C',
        Change::Reset => b'R',
    }
}

/// What is left to read. Each method gives `None` if that is not what it wants.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn number<N: TryFrom<u128>>(&mut self) -> Option<N> {
        let last = self.0.iter().take(19).position(|byte| byte & 0x80 == 0)?;
        let bytes = self.0.split_off(..=last)?;
        bytes.iter().rev().fold(0u128, |number, byte| number << 7 | u128::from(byte & 0x7f)).try_into().ok()
    }

    #[inline]
    pub fn part(&mut self) -> Option<&'a [u8]> {
        let size = self.size()?;
        self.0.split_off(..size)
    }

    #[inline]
    fn size(&mut self) -> Option<usize> {
        self.number()
    }

    fn signed(&mut self) -> Option<i128> {
        let number: u128 = self.number()?;
        Some((number >> 1).cast_signed() ^ -(number & 1).cast_signed())
    }

    fn bytes(&mut self) -> Option<Bytes> {
        self.part().map(Bytes::copy_from_slice)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.part()?).ok()
    }

    /// Each item takes a byte at least, so a count that lies runs out of them.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.size()?).map(|_| item(self)).collect()
    }

    fn path(&mut self) -> Option<Path> {
        self.list(|it| Some(Segment { name: it.text()?.into(), nth: it.number()? })).map(Path)
    }

    fn blob(&mut self) -> Option<Blob> {
        self.list(|it| Some(Piece { bytes: it.bytes()?, times: it.size()? })).map(Blob)
    }

    fn change(&mut self) -> Option<Change> {
        Some(match *self.0.split_off_first()? {
            b'i' => Change::Int(self.signed()?),
            b'k' => Change::Skew(self.signed()?),
            b'f' => Change::Float(self.number()?),
            b'b' => Change::Bytes(self.blob()?),
            b'r' => Change::Raw(self.blob()?),
            letter @ (b's' | b'w') => {
                let (at, remove, insert) = (self.size()?.wrapping_sub(1), self.size()?.wrapping_sub(1), self.blob()?);
                if letter == b's' { Change::Splice { at, remove, insert } } else { Change::Wire { at, remove, insert } }
            }
            b'x' => Change::Remove,
            b'p' => Change::Repeat(self.size()?),
            b'z' => Change::Swap,
            b'n' => Change::Nest { inner: self.path()?, depth: self.size()? },
            b'a' => Change::Build(None),
            b'h' => Change::Build(Some(self.text()?.into())),
            b'c' => Change::Cut,
            b'u' => Change::Unmade(self.text()?.into()),
            b'D' => Change::Drop,
            letter @ (b'S' | b'M') => {
                let (name, times) = (self.text()?.into(), self.size()?);
                let origin = match letter {
                    b'S' => Origin::Step(self.size()?),
                    _ => Origin::Bytes { bytes: self.blob()?, carries: self.list(|it| it.size().zip(it.path()))? },
                };
                Change::Insert(Box::new(Insert { name, origin, edits: Vec::new(), times }))
            }
            b'W' => Change::Delay(self.number()?),
            b'C' => Change::Close,
            b'R' => Change::Reset,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(edits: &[Edit]) -> Vec<u8> {
        let mut out = Vec::new();
        fold_edits(edits, &mut out);
        out
    }

    fn one_of_each() -> Vec<Edit> {
        let (path, blob): (Path, _) = ("a.é[300]".parse().unwrap(), Blob::of(vec![7; 200]).then("x", usize::MAX));
        let origin = Origin::Bytes { bytes: blob.clone(), carries: vec![(2, path.clone())] };
        let inner = vec![Edit::at(0, Change::Cut), Edit::at(0, Change::Int(1))];
        let changes = [
            Change::Int(i128::MIN),
            Change::Int(i128::MAX),
            Change::Skew(-1),
            Change::Float(u64::MAX),
            Change::Bytes(blob.clone()),
            Change::Raw(Blob::default()),
            Change::Splice { at: usize::MAX, remove: 0, insert: blob.clone() },
            Change::Wire { at: 3, remove: usize::MAX, insert: blob },
            Change::Insert(Box::new(Insert { name: "M".into(), origin, edits: inner, times: 2 })),
            Change::Remove,
            Change::Repeat(9),
            Change::Swap,
            Change::Nest { inner: path.clone(), depth: 5 },
            Change::Build(None),
            Change::Build(Some("".into())),
            Change::Unmade("why".into()),
            Change::Drop,
            Change::Insert(Box::new(Insert::step("S".into(), 4))),
            Change::Delay(1000),
            Change::Close,
            Change::Reset,
        ];
        changes.into_iter().enumerate().map(|(step, change)| Edit { step, path: path.clone(), change }).collect()
    }

    #[test]
    fn every_change_unfolds_as_it_was() {
        assert_eq!(unfold_edits(&folded(&one_of_each())), Some(one_of_each()));
    }

    #[test]
    fn the_layout_is_the_documented_one() {
        let edit = Edit { step: 2, path: "id[1]".parse().unwrap(), change: Change::Int(-200) };
        let insert =
            Insert { edits: vec![Edit::at(0, Change::Raw(Blob::repeated("A", 3)))], ..Insert::step("P".into(), 1) };
        assert_eq!(
            folded(&[edit, insert.after(3)]),
            b"\x07\0\x02\x01\x02id\x01\x03i\x8f\x03\x03\0\x03\0\x05S\x01P\x01\x01\x03\x01\0\0\x05r\x01\x01A\x03"
        );
    }

    #[test]
    fn damaged_bytes_give_other_edits_or_none() {
        let good = folded(&one_of_each());
        for at in 0..good.len() {
            assert_ne!(unfold_edits(&good[..at]), Some(one_of_each()));
            let mut bad = good.clone();
            bad[at] ^= 0x81;
            assert_ne!(unfold_edits(&bad), Some(one_of_each()), "byte {at}");
        }
    }
}
