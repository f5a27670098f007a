//! Where marks put their hooks, and which are refused. What the hooks then do is tested with real compilers.

use super::Source;
use crate::failure::Failure;

fn instrument(text: &[u8], cpp: bool) -> Result<(String, Vec<String>), Failure> {
    let copy = Source::new("t.c".as_ref(), text).instrument("midfuzz.h".as_ref(), cpp)?;
    Ok((String::from_utf8_lossy(&copy.text).into_owned(), copy.hooks))
}

fn hooks(text: &str, cpp: bool) -> String {
    instrument(text.as_bytes(), cpp).unwrap_or_else(|failure| panic!("{}", failure.render())).1.join(" ")
}

const MARKED: [(&str, &str); 20] = [
    ("void f(int a /* midfuzz: hook */, int b) {}", "f_a"),
    ("void f(int a, /* midfuzz: hook */ int b) {}", "f_b"),
    ("void f(int a, // midfuzz: hook\n int b) // midfuzz: hook\n{}", "f_a f_b"),
    ("void f(int a) { // midfuzz: hook\n}", "f_a"),
    ("/* midfuzz: hook b */\nAPI(int *) f(int a, int b) {}", "f_b"),
    ("#pragma midfuzz hook b \\\n name(two) // why\nstatic int f(int a, int b) {}", "two"),
    ("void (*f(int a /* midfuzz: hook */))(int b) {}", "f_a"),
    ("void f(int a UNUSED /* MidFuzz : HOOK */) {}", "f_a"),
    ("void f(void) {\n int a = 1; // midfuzz: hook\n int b = 2;\n}", "f_a"),
    ("void f(void) {\n int a = 1;\n /** midfuzz: hook */\n int b = 2;\n}", "f_b"),
    ("void f(void) { int a = g(1, 2), b /* midfuzz: hook */ = 2, c = 3; }", "f_b"),
    ("void f(void) {\n int a = 1, // midfuzz: hook\n b = 2; // midfuzz: hook\n}", "f_a f_b"),
    ("void f(void) {\n struct { int x; } a = { 1 }; // midfuzz: hook\n}", "f_a"),
    ("void f(void) {\n struct p a = (struct p){ 1 }; // midfuzz: hook\n}", "f_a"),
    ("void f(struct s *s) { switch (1) { case 1: /* midfuzz: hook s->in.size */ g(); } }", "f_s_in_size"),
    ("#if A\nvoid f(int a) {\n#else\nvoid f(long a) {\n#endif\n}\nvoid g(int b /* midfuzz: hook */) {}", "g_b"),
    (
        "#if 0\nit's { dead /* midfuzz: hook */\n/* midfuzz: hook */\n#endif\nvoid f(int a /* midfuzz: hook */) {}",
        "f_a",
    ),
    ("char *s = \"\\\" /* midfuzz: hook */\", c = '\"'; // /* midfuzz: hook */", ""),
    ("/* midfuzz: a fuzzer. Write midfuzz: hook */ // joined \\\n /* midfuzz: hook */", ""),
    ("void f(char *p, int n) {\n /* midfuzz: buffer p\n  * length (n) */\n}", "f_p"),
];

#[test]
fn a_mark_hooks_the_variable_that_it_stands_by_and_a_lookalike_hooks_nothing() {
    MARKED.iter().for_each(|(text, names)| assert_eq!(hooks(text, false), *names, "{text}"));
    let class = "namespace n { struct S { S(int a /* midfuzz: hook */) : m{a} {}\n\
        auto f(Map<int, int> m /* midfuzz: hook */, int &r /* midfuzz: hook */) const -> int {\n\
        auto s = R\"x(\" /* midfuzz: hook */)x\"; Pair<int, int> p{1'0, 2}; // midfuzz: hook\n } }; }";
    assert_eq!(hooks(class, true), "S_a f_m f_r f_p");
}

#[test]
fn line_ends_pasted_spaces_and_a_byte_order_mark_change_no_hook_and_no_line_moves() {
    for (text, _) in MARKED {
        let (plain, _) = instrument(text.as_bytes(), false).unwrap();
        let (saved, _) = instrument(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes(), false).unwrap();
        assert_eq!(saved.replace('\r', ""), plain);
        assert_eq!(hooks(&text.replace(' ', "\u{a0}"), false), hooks(text, false));
        assert_eq!(plain.lines().count(), text.lines().count() + 2);
    }
}

#[test]
fn what_cannot_be_hooked_is_refused_with_its_line_and_what_to_try() {
    for (text, why) in [
        ("int a = 1; // midfuzz: hook\nvoid f(int b) {}", "outside a function"),
        ("struct s { int a; /* midfuzz: hook */ };", "outside a function"),
        ("void f(int a /* midfuzz: hook */);", "no body"),
        ("#define M(a) int b = a; /* midfuzz: hook */", "in a macro"),
        ("void f(void) { int a; // midfuzz: hook\n}", "no value yet"),
        ("void f(void) { int a = 1, b = 2; // midfuzz: hook\n}", "which of `a`, `b`"),
        ("/* midfuzz: hook */ void f(int a, int b) {}", "which of `a`, `b`"),
        ("void f(int a) { a = g(); // midfuzz: hook\n}", "no declaration"),
        ("void f(int a) { if (a) /* midfuzz: hook a */ g(); }", "middle of a statement"),
        ("void f(int a) { if (a) g(); /* midfuzz: hook a */ else h(); }", "middle of a statement"),
        ("void f(int a) { do { g(); } /* midfuzz: hook a */ while (a); }", "middle of a statement"),
        ("void f(void) { for (int i = 0 /* midfuzz: hook */; ; ) {} }", "no declaration"),
        ("void f(void *p /* midfuzz: hook */) {}", "how much `p`"),
        ("void f(char **p /* midfuzz: hook */) {}", "only pointers"),
        ("void f(int (*p)(int) /* midfuzz: hook */) {}", "at a function"),
        ("void f(char *p /* midfuzz: buffer */) {}", "needs a length"),
        ("void f(int a /* midfuzz: hok */) {}", "did you mean `hook`"),
        ("void f(char *p /* midfuzz: hook lenght(n) */) {}", "did you mean `length`"),
        ("void f(int a /* midfuzz: hook name(a */) {}", "do not match"),
    ] {
        let shown = instrument(&[b"/* \xe9 */\n", text.as_bytes()].concat(), false).expect_err(text).render();
        assert!([why, "t.c:2:", "help: "].iter().all(|part| shown.contains(part)), "{why}:\n{shown}");
    }
}

#[test]
fn no_piece_of_a_marked_source_causes_a_panic() {
    for (text, cpp) in MARKED.iter().flat_map(|(text, _)| [(text.as_bytes(), false), (text.as_bytes(), true)]) {
        for at in 0..text.len() {
            for piece in [&text[..at], &text[at..], &[&text[..at], &text[at + 1..]].concat()] {
                let lines = instrument(piece, cpp).map(|(copy, _)| copy.matches('\n').count() - 2);
                assert!(lines.ok().is_none_or(|lines| lines == piece.iter().filter(|byte| **byte == b'\n').count()));
            }
        }
    }
}
