//! Seeded properties, over every built-in format and one that uses every feature. `MIDFUZZ_FULL=1` runs them longer.

use crate::support::*;
use crate::{binary_rules, texts};
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::{Codec, Layout, Parsed};
use midfuzz_core::field::{IntForm, Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Message, Node, Value};
use midfuzz_core::{Bytes, edit};
use midfuzz_formats::Format;
use sha2::Digest;
use std::io::Read;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// Runs `test` on a valid message of each branch of each format, about `times` times for a format.
fn for_samples(times: usize, mut test: impl FnMut(&Format, &Message, &mut Random)) {
    let times = if std::env::var_os("MIDFUZZ_FULL").is_some() { 20 * times } else { times };
    for (format, seed) in seeds().into_iter().chain(binary_rules::seeds()) {
        let (samples, mut random) = (explore(&format, &seed), Random(1));
        samples.iter().cycle().take(times.max(samples.len())).for_each(|sample| test(&format, sample, &mut random));
    }
    for (format, samples) in texts::samples() {
        let mut random = Random(1);
        samples.iter().cycle().take(times.max(samples.len())).for_each(|sample| test(&format, sample, &mut random));
    }
}

fn bytes_of(message: &Message) -> Bytes {
    message.tree.source.as_ref().unwrap().bytes.clone()
}

#[test]
fn any_bytes_fail_or_parse_and_encode_back_the_same() {
    let (mut fitted, mut refused) = (0, 0);
    for_samples(1500, |format, sample, random| {
        let mut bytes = bytes_of(sample).to_vec();
        for _ in 0..random.below(4) {
            let (at, size) = (random.below(bytes.len()), random.below(3));
            let noise: Vec<u8> = (0..1 + random.below(2))
                .map(|_| [0, 1, 0x80, 0xff, random.below(256) as u8][random.below(5)])
                .collect();
            bytes.splice(at..bytes.len().min(at + size), noise);
        }
        match format.parse(&mut sample.variables.clone(), sample.from, &bytes.clone().into(), true) {
            Parsed::Message { message, used } => {
                // Unlike `encode`, this writes every field even when nothing was edited.
                let encoded = format.lay_out(&message).unwrap().encoded;
                assert_eq!((&encoded.bytes[..], encoded.wrapped), (&bytes[..used], false));
                assert_eq!(format.encode(&message).unwrap(), encoded);
                fitted += 1;
            }
            Parsed::Unfit(error) => {
                assert!(error.offset <= bytes.len(), "{error}");
                refused += 1;
            }
            Parsed::More { .. } => panic!("asked for more after the last bytes"),
        }
    });
    assert!(fitted > 1000 && refused > 1000, "{fitted} {refused}");
}

#[test]
fn the_tree_is_the_same_however_the_bytes_arrive() {
    for_samples(1, |format, sample, _| {
        if texts::has_no_end(sample) {
            return;
        }
        let bytes = bytes_of(sample);
        let parse = |size, last| format.parse(&mut sample.variables.clone(), sample.from, &bytes.slice(..size), last);
        for size in 1..bytes.len() {
            let parsed = parse(size, false);
            assert!(
                matches!(parsed, Parsed::More { at_least } if size < at_least && at_least <= bytes.len()),
                "{parsed:?}"
            );
        }
        let open_ended = binary_rules::has_no_end(format, sample)
            || format.name() == "raw"
            || (format.name() == "dns" && sample.tree.children().len() == 1);
        assert_eq!(parse(bytes.len(), open_ended), Parsed::Message { message: sample.clone(), used: bytes.len() });
    });
}

fn random_edit(message: &Message, random: &mut Random) -> Edit {
    let mut nodes = Vec::new();
    message.tree.walk(&mut |path, node| nodes.push((path.clone(), node)));
    let (path, node) = nodes.swap_remove(random.below(nodes.len()));
    let blob = Blob::repeated("A", [0, 1, 2, 64, 127, 128, 256, 20_000][random.below(8)]);
    let change = match (random.below(12), &node.value) {
        (0, _) => Change::Remove,
        (1, _) => Change::Repeat(1 + random.below(3)),
        (2, _) => Change::Swap,
        (3, _) => Change::Cut,
        (4, _) => Change::Raw(blob),
        (5 | 6, Value::Int(_)) => Change::Skew(random.below(5) as i128 - 2),
        (_, Value::Int(_)) => Change::Int([0, 1, -1, 255, 1 << 40, i128::MAX, i128::MIN][random.below(7)]),
        (_, Value::Float(_)) => Change::Float(f64::NAN.to_bits()),
        (_, Value::Bytes(_)) => Change::Bytes(blob),
        (_, Value::Children(_)) => Change::Build(None),
    };
    Edit { step: 0, path, change }
}

/// What a derived field holds on the wire and what it should hold, by rules written here from the protocols. `None`
/// where a node that the rule needs is off the wire or doubled, and for DNS pointers, which have a test of their own.
fn found_and_right(message: &Message, layout: &Layout, path: &Path, node: &Node) -> Option<(i128, i128)> {
    let (bytes, own, parent) = (&layout.encoded.bytes, layout.span(path)?, path.parent()?);
    let sibling =
        |name: &str| layout.span(&parent.child(name.into(), 1)).is_none().then(|| parent.child(name.into(), 0));
    let span = |name: &str| layout.span(&sibling(name)?);
    let size = |name: &str| Some(span(name)?.len() as i128);
    let count = |name: &str| {
        let (repeat, blank) = (message.tree.get(&sibling(name)?)?, Hold::Raw(Bytes::new()));
        Some(repeat.children().iter().filter(|item| item.hold != blank && repeat.hold != blank).count() as i128)
    };
    let inflated = || {
        let mut content = Vec::new();
        let zipped =
            message.tree.get(&sibling("zipped")?).filter(|it| it.hold == Hold::Free && it.children().len() == 1);
        flate2::read::ZlibDecoder::new(&bytes[zipped.and(span("zipped"))?]).read_to_end(&mut content).unwrap();
        Some(content.len() as i128)
    };
    let (wire, around) = (&bytes[own.clone()], layout.span(&parent)?);
    let big_endian = |wire: &[u8]| wire.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte));
    let right = match &**node.name() {
        "offset" => return None,
        "padding" => return Some((((own.end - around.start) % 4) as i128, 0)),
        "digest" => {
            return Some((
                (*wire == *format!("{:x}", sha2::Sha256::digest(&bytes[span("zipped")?])).as_bytes()).into(),
                1,
            ));
        }
        "outer" => {
            crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&bytes[..span("outer")?.start]).swap_bytes().into()
        }
        "inner" => {
            let mut covered = bytes[around.clone()].to_vec();
            covered[span("inner")?.start - around.start..][..2].fill(0);
            covered.push(0);
            let sum: i128 = covered.chunks_exact(2).map(big_endian).sum();
            0xffff - ((sum - 1) % 0xffff + 1)
        }
        "inverse" => match message.tree.get(&sibling("small")?)?.value {
            Value::Int(small) => !small,
            _ => unreachable!(),
        },
        "total" => size("total")? + size("rest")?,
        "words" => (size("block")? + 1) / 2,
        "where" => (span("tail")?.start - around.start) as i128,
        "plain_size" => inflated()?,
        "remaining_length" => size("body")?,
        "length" => size("value").or(size("text")).or(size("message"))?,
        "rows_count" => count("rows")?,
        "authority_count" => count("authorities")?,
        name if node.field.role == Role::Count => count(&name.replace("_count", "s"))?,
        name => size(name.strip_suffix("_length").expect("a derived field with no rule"))?,
    };
    let Shape::Int(shape) = &node.field.shape else { unreachable!() };
    Some(match shape.form {
        IntForm::Fixed { bits } => (big_endian(wire), right & ((1 << bits) - 1)),
        IntForm::Text { .. } => (str::from_utf8(wire).unwrap().trim_end_matches(':').parse().unwrap(), right),
        _ if path.ends_like("kids_length") || path.ends_like("content_length") => {
            (big_endian(&wire[usize::from(wire.len() > 1)..]), right)
        }
        _ => (wire.iter().rev().fold(0, |sum, &byte| sum << 7 | i128::from(byte & 0x7f)), right),
    })
}

#[test]
fn after_any_edits_every_derived_field_is_right_but_those_under_test() {
    let mut checked = 0;
    for_samples(800, |format, sample, random| {
        let edits: Vec<_> = (0..1 + random.below(3) / 2).map(|_| random_edit(sample, random)).collect();
        let Ok((message, encoded)) = edit::apply(format, sample, &edits.iter().collect::<Vec<_>>()) else {
            // The first edit may take away the second's field, and not every node can be swapped or built.
            let may_fail = |it: &Edit| matches!(it.change, Change::Swap | Change::Build(_)) || it.path.0.is_empty();
            return assert!(edits.len() > 1 || may_fail(&edits[0]), "{edits:?}");
        };
        let layout = format.lay_out(&message).unwrap();
        assert_eq!(layout.encoded, encoded);
        // Built fields have no place of their own to keep, so they straddle bytes if a second edit unsettles a bit field.
        let unsettles = |it: &Edit| {
            let bit_field = |node: &Node| matches!(&node.field.shape, Shape::Int(int) if matches!(int.form, IntForm::Fixed { bits } if bits % 8 != 0));
            let beside = it.path.parent().and_then(|parent| message.tree.get(&parent)).map_or(&[][..], Node::children);
            beside.iter().any(bit_field)
                && !matches!(it.change, Change::Int(_) | Change::Skew(_) | Change::Bytes(_) | Change::Build(_))
        };
        if edits.iter().any(|it| matches!(it.change, Change::Build(_))) && edits.iter().any(unsettles) {
            return;
        }
        let found_and_right = if texts::is_text(format) { texts::found_and_right } else { found_and_right };
        let found_and_right = |message, layout, path: &Path, node| match binary_rules::FORMATS.contains(&format.name())
        {
            true => binary_rules::found_and_right(format.name(), message, layout, path),
            false => found_and_right(message, layout, path, node),
        };
        message.tree.walk(&mut |path, node| {
            if node.field.role.is_derived()
                && node.hold == Hold::Free
                && let Some((found, right)) = found_and_right(&message, &layout, path, node)
            {
                assert_eq!(found, right, "{path} after {edits:?} in {:?}", bytes_of(sample));
                checked += 1;
            }
        });
    });
    assert!(checked > 10_000, "{checked}");
}
