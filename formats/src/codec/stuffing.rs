//! Keeping a delimiter out of the content that it frames: by escapes, or by COBS.

/// `key` is the escape byte, and then each byte that is escaped with the byte that stands for it.
pub(super) fn escape(key: &[u8], content: &[u8]) -> Vec<u8> {
    let Some((&escape, pairs)) = key.split_first() else { return content.to_vec() };
    let mut coded = Vec::with_capacity(content.len());
    for &byte in content {
        match pairs.chunks_exact(2).find(|pair| pair[0] == byte) {
            Some(pair) => coded.extend([escape, pair[1]]),
            None => coded.push(byte),
        }
    }
    coded
}

pub(super) fn unescape(key: &[u8], coded: &[u8]) -> Option<Vec<u8>> {
    let Some((&escape, pairs)) = key.split_first() else { return Some(coded.to_vec()) };
    let (mut bytes, mut content) = (coded.iter().copied(), Vec::with_capacity(coded.len()));
    while let Some(byte) = bytes.next() {
        let stands_for = |next| Some(pairs.chunks_exact(2).find(|pair| pair[1] == next)?[0]);
        content.push(if byte == escape { stands_for(bytes.next()?)? } else { byte });
    }
    Some(content)
}

/// The most bytes in one block of COBS.
const BLOCK: usize = 254;

pub(super) fn cobs(content: &[u8]) -> Vec<u8> {
    let mut coded = Vec::with_capacity(content.len() + 2);
    for run in content.split(|&byte| byte == 0) {
        let blocks = run.chunks_exact(BLOCK);
        for block in blocks.clone().chain([blocks.remainder()]) {
            coded.push(block.len() as u8 + 1);
            coded.extend_from_slice(block);
        }
    }
    coded
}

pub(super) fn uncobs(mut coded: &[u8]) -> Option<Vec<u8>> {
    let mut content = Vec::with_capacity(coded.len());
    while let Some((&code, rest)) = coded.split_first() {
        let block;
        (block, coded) = rest.split_at_checked(usize::from(code).checked_sub(1)?)?;
        content.extend_from_slice(block);
        content.extend((block.len() < BLOCK && !coded.is_empty()).then_some(0));
    }
    Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuffed_content_has_no_delimiter_and_reads_back() {
        const SLIP: &[u8] = b"\xdb\xc0\xdc\xdb\xdd";
        assert_eq!(escape(SLIP, b"a\xc0\xdb"), b"a\xdb\xdc\xdb\xdd");
        assert_eq!(cobs(b"\x11\x22\0\x33"), b"\x03\x11\x22\x02\x33");
        for content in [vec![], vec![0], vec![7; 254], [vec![7; 254], vec![0, 1]].concat(), (0..=255).collect()] {
            assert!(!cobs(&content).contains(&0) && !escape(SLIP, &content).contains(&0xc0));
            assert_eq!(uncobs(&cobs(&content)).as_ref(), Some(&content));
            assert_eq!(unescape(SLIP, &escape(SLIP, &content)), Some(content));
        }
        assert_eq!((unescape(SLIP, b"\xdbx"), uncobs(b"\x05a")), (None, None));
    }
}
