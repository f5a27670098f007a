//! ABNF and EBNF as people write and cut them, and what is said of the parts that cannot be imported.

use crate::grammars::{abnf, fits, import};
use midfuzz_core::Side;
use midfuzz_core::codec::{Codec, Framing, Wish};
use midfuzz_core::dice::Dice;
use midfuzz_formats::Format;

const CUT: &str = "\
   list      = Item-A / 2#item-b   ; a comment with = and \"
               | %s\"Up\" %i\"down\"

Author                       Standards Track                    [Page 7]
\x0c
RFC 9999                     Some Protocol                  January 2020

               / %d48.49 %b110010-110011
   item-a    = 2*3\"a\"
   ITEM-B    = \"b\" 0<never>
   item-a    =/ <\"> DIGIT
   DIGIT     = \"7\"
   spare     = defined-nowhere
";
const ISO: &str = r#"(* a (* nested *) comment *)
the list = "[", [ an item, (: ",", an item :) ], "]";
an item = 2 * digit - "00" | { letter - 'x' }- ! the list.
digit = "0" | "1" | "2"; letter = "a" | "b" | "x" | ? tab ?;
@pass ""
"#;
const W3C: &str = r#"/* sums */
[1] sum  ::= term | other '+' term   [ VC: Small ]
[2] other ::= sum
[3] term ::= NAME | 'not' term | '(' sum ')'
<?TOKENS?>
[4a] NAME ::= [a-z#xE9] [^#x0-#x2F]* - 'x'+   // no more
"#;

fn ebnf(text: &str) -> Format {
    import(&[("g.ebnf", text)], "").unwrap()
}

#[track_caller]
fn takes(format: &Format, good: &[&str], bad: &[&str]) {
    good.iter().for_each(|input| assert!(fits(format, input), "{input:?} should fit"));
    bad.iter().for_each(|input| assert!(!fits(format, input), "{input:?} should not fit"));
}

fn notes(format: &Format) -> Vec<String> {
    format.notes().iter().map(|note| format!("{}:{}: {}", note.file, note.line(), note.message)).collect()
}

#[test]
fn abnf_is_read_as_it_is_cut_from_a_document() {
    for text in [
        CUT.to_owned(),
        CUT.replace('\n', "\r\n"),
        CUT.replace('\n', "\r"),
        format!("\u{feff}{}", CUT.replace("  ", "\u{a0}\t")),
    ] {
        takes(&abnf(&text), &["aA", "\"7", "b , b,B", "UpDOWN", "013"], &["a", "aaaa", "\"8", "b", "updown", "014"]);
    }
}

#[test]
fn values_are_bytes_unless_one_is_above_0xff() {
    assert!(fits(&abnf("m = %xE9 %x80-FF"), b"\xe9\xff"));
    let wide = abnf("m = %xE9 1*%x5D-10FFFF");
    takes(&wide, &["éa€😀"], &["éA"]);
    assert!(!fits(&wide, b"\xc3\xa9\xff"));
}

#[test]
fn a_rule_that_the_root_needs_can_come_from_another_file() {
    let main =
        ("main.abnf", "m = word \":\" port\n  \"/\" place\nword = 1*ALPHA\nplace = <host, see [RFC0], Section 1>");
    let more = ("more.abnf", "port = word\nword = 1*DIGIT\nhost = \"h\"\nm =/ \"!\"");
    let error = import(&[main], "").unwrap_err().to_string();
    assert!(error.starts_with("main.abnf:1: `m` needs `port`, and no file defines it"), "{error}");
    takes(&import(&[main], "#WORD").unwrap(), &["ab"], &["1"]);
    let joined = import(&[main, more], "").unwrap();
    takes(&joined, &["ab:12/h", "!"], &["ab:cd/h", "12:12/h", "ab:12/x"]);
    assert!(joined.notes().is_empty());
}

#[test]
fn prose_is_read_by_its_usual_sense_or_stands_for_any_text_and_is_noted() {
    let format = abnf(
        "m = 1*safe \";\" rest\nsafe = <any CHAR except CTLs, signs or \";\">\nsigns = \"+\" / \"-\"\nrest = <what you like>",
    );
    takes(&format, &["a b;+ \t-"], &["a+;", "\t;", "é;", "a;\n"]);
    assert_eq!(
        notes(&format),
        [
            "g.abnf:2: the prose `any CHAR except CTLs, signs or \";\"` is read by its usual sense",
            "g.abnf:4: the prose `what you like` stands for any text on one line"
        ]
    );
}

#[test]
fn with_no_root_named_it_is_the_rule_that_leads_to_most() {
    let format = abnf("a = \"a\"\nb = \"b\"\ntop = a b\nc = \"c\"");
    takes(&format, &["ab"], &["a"]);
    assert_eq!(notes(&format), ["g.abnf:3: no root was named, so a message is `top`"]);
}

#[test]
fn a_large_count_is_kept() {
    let format = abnf("m = 2*5000ALPHA \".\"");
    takes(&format, &["ab.", &("a".repeat(5000) + ".")], &["a.", &("a".repeat(5001) + ".")]);
}

#[test]
fn iso_ebnf_has_spaced_names_counts_and_exceptions() {
    takes(&ebnf(ISO), &["[]", "[01,ab\t,[20]]"], &["[00]", "[1]", "[ax]", "[,]", "[ ]"]);
}

#[test]
fn w3c_ebnf_has_classes_left_recursion_and_white_space_between_tokens() {
    let format = ebnf(W3C);
    takes(&format, &["a", " é€ +\n(b+not c) ", "axy"], &["a +", "a b", "axx", "A"]);
    assert_eq!(notes(&format)[0], "g.ebnf:2: the constraint `VC: Small` is not checked");
}

#[test]
fn the_notations_of_wirth_and_of_backus_are_read_too() {
    takes(
        &ebnf("Call = name \"(\" [ name { `,` name } ] \")\" .\nname = \"a\" … \"z\" { \"a\" … \"z\" } ."),
        &["f(a, bc)"],
        &["f(a b)"],
    );
    takes(&ebnf("<two words> ::= <bit> [ \"\\n\" <two words> ]\n<bit> ::= \"0\" | \"1\""), &["0\n1"], &["01", "0 \n1"]);
}

#[test]
fn white_space_is_implied_only_where_the_rules_do_not_speak_of_it() {
    const BLOCK: &str =
        "block = 'begin', {name, ':=', name, ';'}, 'end'; name = letter, {letter}; letter = 'a' | 'b' | 'c';";
    let format = ebnf(BLOCK);
    takes(&format, &["begin\n  ab := c;\nend\n"], &["begin a b := c; end"]);
    let wish = Wish { seed: 1, fields: 30, ..Wish::default() };
    let bytes =
        format.encode(&format.generate(&format.start(Framing::Stream), Side::Client, &wish).unwrap()).unwrap().bytes;
    assert!(bytes.starts_with(b"begin ") && !bytes.windows(2).any(|pair| pair == b" :"), "{bytes:?}");

    takes(&ebnf(&BLOCK.replace("'begin',", "'begin', ' ',")), &["begin a:=b;end"], &["begin a := b;end"]);
    let commented = import(&[("g.ebnf", BLOCK), ("pass.ebnf", "@pass ' ' | '#' [^#xA]* #xA")], "").unwrap();
    takes(&commented, &["begin # note\n end"], &["begin\nend"]);
}

#[test]
fn a_fault_is_told_with_its_line() {
    let deep = format!("a = {}\"x\"{}", "(".repeat(100_000), ")".repeat(100));
    for (file, text, expected) in [
        ("g.abnf", "", "1: the file has no rule"),
        ("g.abnf", "a = b\nb = ( \"x\"\nc = a", "2: this bracket is never closed"),
        ("g.abnf", "a = \"x\nb = a", "1: this string is never closed"),
        ("g.abnf", "a = \"x\" /\nb = a", "2: expected a name, a string, a value or a bracket, found `b`"),
        ("g.abnf", "\na = “x”", "2: `“` means nothing in ABNF (use plain quotes)"),
        ("g.abnf", "a = %x39-30", "1: this range ends before it starts"),
        ("g.abnf", "a = %x110000", "1: this value is above the last code point"),
        ("g.abnf", "a = 99999999999999999999ALPHA", "1: this count is above 1000000"),
        ("g.abnf", "a = b\nb = \"(\" b \")\"", "2: in `b`, every branch leads back to the rule"),
        ("g.abnf", &deep, "1: this nests more than 32 deep"),
        ("g.ebnf", "a = 'x';\n(* open", "2: this comment is never closed"),
        ("g.ebnf", "a = 'x', bb;\nb = 'y';", "1: `a` needs `bb`, and no file defines it (did you mean `b`?"),
        ("g.ebnf", "a ::= b\nb ::= [z-a]", "2: a range here ends before it starts"),
        ("g.ebnf", "a ::= [a-c] - [a-z]", "1: in `a`, an exception here leaves nothing"),
    ] {
        let error = import(&[(file, text)], "").unwrap_err().to_string();
        assert!(error.starts_with(&format!("{file}:{expected}")), "{error}");
    }
}

#[test]
fn a_damaged_grammar_imports_or_is_refused_at_its_own_line() {
    let count = if std::env::var_os("MIDFUZZ_FULL").is_some() { 20_000 } else { 60 };
    for seed in 0..count {
        let mut dice = Dice(seed);
        let (file, text) = [("g.abnf", CUT), ("g.ebnf", ISO), ("g.ebnf", W3C)][dice.below(3)];
        let mut chars: Vec<char> = text.chars().collect();
        for _ in 0..=dice.below(3) {
            let (from, to) = (dice.below(chars.len()), dice.below(chars.len()));
            let piece: Vec<char> = chars.iter().copied().skip(from).take(dice.below(6)).collect();
            chars.splice(to..(to + dice.below(4)).min(chars.len()), piece);
        }
        let text: String = chars.into_iter().collect();
        if let Err(error) = import(&[(file, &text)], "") {
            assert!(error.to_string().starts_with(file), "{text}\n{error}");
        }
    }
}
