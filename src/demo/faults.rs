//! Locker's faults, a function each. With `mended`, each makes the check that it otherwise lacks.
//!
//! None is inlined, so that the stack of a failure names it.

use super::wire::{GROUP, LABEL, Reader, Refusal};
use std::hint::black_box;

const NAME_SIZE: usize = 32;
const KEY_SIZE: usize = 4096;
const MAX_DEPTH: usize = 16;
const QUOTA: u32 = 1 << 20;
const BLOCK: usize = 1 << 20;

/// Overruns its buffer.
#[inline(never)]
pub(super) fn copy_user_name(name: &[u8], mended: bool) -> Result<[u8; NAME_SIZE], Refusal> {
    if mended && name.len() > NAME_SIZE {
        return Err(Refusal::TooLarge);
    }
    let mut buffer = [0; NAME_SIZE];
    for (at, byte) in name.iter().enumerate() {
        buffer[at] = *byte;
    }
    Ok(buffer)
}

/// Divides by zero.
#[inline(never)]
pub(super) fn count_pages(files: u32, per_page: u32, mended: bool) -> Result<u32, Refusal> {
    if mended && per_page == 0 {
        return Err(Refusal::Malformed);
    }
    Ok(files.saturating_sub(1) / per_page + 1)
}

/// Lets `..` climb out of the shared folder.
#[inline(never)]
pub(super) fn resolve_path(path: &[u8], mended: bool) -> Result<Vec<u8>, Refusal> {
    let mut parts: Vec<&[u8]> = vec![b"srv", b"locker"];
    let shared = parts.len();
    for part in path.split(|byte| *byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if mended && parts.len() == shared => return Err(Refusal::Denied),
            b".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    Ok(parts.join(&b'/'))
}

/// Steps over each match, and so never gets past an empty one.
#[inline(never)]
pub(super) fn count_matches(text: &[u8], word: &[u8], mended: bool) -> Result<u32, Refusal> {
    if mended && word.is_empty() {
        return Err(Refusal::Malformed);
    }
    let (mut at, mut matches) = (0, 0u32);
    while at < text.len() {
        if text[at..].starts_with(word) {
            matches = matches.wrapping_add(1);
            at += word.len();
        } else {
            at += 1;
        }
    }
    Ok(matches)
}

/// Recurses as deep as groups nest, with a key on the stack at each level. Gives the size of the labels.
#[inline(never)]
pub(super) fn store_item(reader: &mut Reader, parent: &[u8], mended: bool) -> Result<u32, Refusal> {
    if parent.len() >= if mended { MAX_DEPTH } else { KEY_SIZE } {
        return Err(Refusal::TooLarge);
    }
    match reader.array()? {
        [LABEL] => measure_label(reader.counted()?, mended),
        [GROUP] => {
            let (mut key, mut size) = ([0; KEY_SIZE], 0);
            key[..parent.len()].copy_from_slice(parent);
            let [count] = reader.array()?;
            for index in 0..count {
                key[parent.len()] = index;
                size += store_item(reader, black_box(&key[..=parent.len()]), mended)?;
            }
            Ok(size)
        }
        _ => Err(Refusal::Malformed),
    }
}

/// Trusts that text is UTF-8.
#[inline(never)]
fn measure_label(label: &[u8], mended: bool) -> Result<u32, Refusal> {
    let text = str::from_utf8(label);
    if mended && text.is_err() {
        return Err(Refusal::Malformed);
    }
    Ok(text.expect("a label is text").chars().count() as u32)
}

/// Compares the size with the quota as a signed number, so that 2 GB and more pass for less than nothing.
#[inline(never)]
pub(super) fn reserve_space(size: u32, mended: bool) -> Result<Vec<Vec<u8>>, Refusal> {
    if size.cast_signed() > QUOTA.cast_signed() || (mended && size > QUOTA) {
        return Err(Refusal::TooLarge);
    }
    let (mut blocks, mut left) = (Vec::new(), size as usize);
    while left > 0 {
        blocks.push(vec![0xff; left.min(BLOCK)]);
        left -= left.min(BLOCK);
    }
    Ok(blocks)
}
