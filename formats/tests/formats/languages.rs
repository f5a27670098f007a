//! Random grammars against their languages, which are worked out here by the definition, with no parser.

use crate::grammars::import;
use midfuzz_core::codec::{Codec, Framing, Parsed, Wish};
use midfuzz_core::dice::Dice;
use midfuzz_core::tree::Node;
use midfuzz_core::{Bytes, Side};
use std::collections::BTreeSet;

const LONGEST: usize = 5;
const RULES: usize = 3;

type Language = BTreeSet<Vec<u8>>;

enum Term {
    Text(&'static str),
    Rule(usize),
    Both(Box<[Term; 2]>),
    Either(Box<[Term; 2]>),
    Repeat(Box<Term>, usize, Option<usize>),
}

fn draw(dice: &mut Dice, depth: usize) -> Term {
    match dice.below(if depth == 0 { 4 } else { 11 }) {
        0 | 1 => Term::Text(["a", "1", "a", "1", "a1", ""][dice.below(6)]),
        2 | 3 => Term::Rule(dice.below(RULES)),
        4..=6 => Term::Both(Box::new([draw(dice, depth - 1), draw(dice, depth - 1)])),
        7 | 8 => Term::Either(Box::new([draw(dice, depth - 1), draw(dice, depth - 1)])),
        _ => {
            let (least, most) =
                [(0, None), (1, None), (0, Some(1)), (2, Some(3)), (2, None), (0, Some(2))][dice.below(6)];
            Term::Repeat(Box::new(draw(dice, depth - 1)), least, most)
        }
    }
}

fn spell(term: &Term) -> String {
    match term {
        Term::Text(text) => format!("%s\"{text}\""),
        Term::Rule(rule) => format!("r{rule}"),
        Term::Both(parts) => format!("({} {})", spell(&parts[0]), spell(&parts[1])),
        Term::Either(parts) => format!("({} / {})", spell(&parts[0]), spell(&parts[1])),
        Term::Repeat(item, least, most) => {
            format!("{least}*{}({})", most.map_or(String::new(), |it| it.to_string()), spell(item))
        }
    }
}

fn product(left: &Language, right: &Language) -> Language {
    let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    pairs.filter(|(a, b)| a.len() + b.len() <= LONGEST).map(|(a, b)| [&a[..], b].concat()).collect()
}

fn language(term: &Term, rules: &[Language]) -> Language {
    match term {
        Term::Text(text) => [text.as_bytes().to_vec()].into(),
        Term::Rule(rule) => rules[*rule].clone(),
        Term::Both(parts) => product(&language(&parts[0], rules), &language(&parts[1], rules)),
        Term::Either(parts) => &language(&parts[0], rules) | &language(&parts[1], rules),
        Term::Repeat(item, least, most) => {
            let item = language(item, rules);
            let powers = std::iter::successors(Some([Vec::new()].into()), |power| Some(product(power, &item)));
            powers.take(most.unwrap_or(LONGEST) + 1).skip(*least).flatten().collect()
        }
    }
}

fn leaves(node: &Node) -> Vec<u8> {
    match node.children() {
        [] => node.source.as_ref().unwrap().bytes.to_vec(),
        children => children.iter().flat_map(leaves).collect(),
    }
}

#[test]
fn a_message_is_the_longest_start_of_the_input_that_is_in_the_language() {
    let inputs: Vec<Vec<u8>> =
        (0..1 << LONGEST).map(|bits| (0..LONGEST).map(|bit| b"a1"[bits >> bit & 1]).collect()).collect();
    let (count, mut fitted) = (if std::env::var_os("MIDFUZZ_FULL").is_some() { 4000 } else { 40 }, 0);
    let mut unmade = Vec::new();
    for seed in 0..count {
        let mut dice = Dice(seed);
        let mut branches = || Term::Either(Box::new([draw(&mut dice, 3), draw(&mut dice, 1)]));
        let terms: [Term; RULES] = std::array::from_fn(|_| branches());
        let text: String =
            terms.iter().enumerate().map(|(rule, term)| format!("r{rule} = {}\n", spell(term))).collect();
        let format = match import(&[("g.abnf", &text)], "#r0") {
            Err(error) if error.to_string().contains("every branch leads back") => continue,
            format => format.unwrap_or_else(|error| panic!("{text}{error}")),
        };
        let mut rules = vec![Language::new(); RULES];
        while let next = terms.iter().map(|term| language(term, &rules)).collect::<Vec<_>>()
            && next != rules
        {
            rules = next;
        }
        let parse = |input: &[u8], last| {
            format.parse(&mut format.start(Framing::Stream), Side::Client, &Bytes::copy_from_slice(input), last)
        };
        for input in &inputs {
            let expected = (1..=LONGEST).rev().find(|&size| rules[0].contains(&input[..size]));
            let whole = parse(input, true);
            match &whole {
                Parsed::Message { message, used } => {
                    assert_eq!(
                        (Some(*used), leaves(&message.tree)),
                        (expected, input[..*used].to_vec()),
                        "{text}{input:?}"
                    );
                    fitted += 1;
                }
                other => assert_eq!(expected, None, "{text}{input:?}: {other:?}"),
            }
            // An answer that is given early is the one that all the bytes give.
            match parse(&input[..3], false) {
                Parsed::More { .. } => {}
                Parsed::Message { used, .. } => assert_eq!(Some(used), expected, "{text}{input:?}"),
                Parsed::Unfit(_) => assert_eq!(None, expected, "{text}{input:?}"),
            }
        }
        if rules[0].iter().any(|word| !word.is_empty()) {
            let wish = Wish { seed, fields: 8, ..Wish::default() };
            match format.generate(&format.start(Framing::Stream), Side::Client, &wish).map(|it| leaves(&it.tree)) {
                Ok(bytes) => assert!(bytes.len() > LONGEST || rules[0].contains(&bytes), "{text}{bytes:?}"),
                Err(error) => unmade.push(format!("{text}{error}")),
            }
        }
    }
    // Where nearly every way through a grammar gives no bytes, all tries may.
    assert!(unmade.len() as u64 <= count / 500, "{unmade:#?}");
    assert!(fitted > 10 * count);
}
