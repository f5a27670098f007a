//! XML Schema: what is imported, how documents are read, edited, built and generated, and what is refused.

use crate::support::{HERE, change, load, parse, path, text, try_parse, value};
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::codec::{Codec, Framing, Parsed, Progress, Wish};
use midfuzz_core::field::Shape;
use midfuzz_core::tree::{Message, Value};
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::{Format, LoadError};
use std::process::Command;

const PLAIN: &str = r#"<order xmlns="urn:example:shop" id="a"><buyer><name/></buyer><line><code>123-AB</code><count>2</count></line></order>"#;
const ORNATE: &str = "\u{feff}<?xml version='1.0'?>\r\n<!DOCTYPE s:order [<!-- ]> --><!ENTITY a \">\">]><?pi ?>
<s:order x:rush = '1' xmlns:s='urn:example:shop' xmlns:x=\"urn:example:extra\" id='a' xmlns:u='urn:example:unknown' u:odd=''
  xmlns:i='http://www.w3.org/2001/XMLSchema-instance' >
  <!-- <s:buyer> --><s:buyer since='1999' i:type='s:Member'><s:name>A&amp;<![CDATA[<]]>&#x42;<!---->C</s:name ><s:age i:nil='true'/></s:buyer>
  <line xmlns='urn:example:shop'><count> +07 </count><price currency='R&amp;D'>1.5</price><code>123-AB</code></line>
  <s:card>1234</s:card>
  <s:remark>one <s:b>two<s:br/></s:b> three</s:remark>
  <tree><tree><s:leaf>1</s:leaf></tree><tree><s:leaf>-2</s:leaf></tree></tree>
  <x:courier><s:name>D</s:name></x:courier><u:free a='1'><u:inner>5</u:inner></u:free>
</s:order>\n<!-- end -->\n";

fn shop() -> Format {
    load("schemas/shop.xsd#order")
}

/// Whether xmllint finds each document valid by the shop's schema, and what it said.
fn xmllint(documents: &[Bytes]) -> (Vec<bool>, String) {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<String> = (0..documents.len()).map(|nth| format!("{nth}.xml")).collect();
    names.iter().zip(documents).for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = Command::new("xmllint");
    command.args(["--nonet", "--noout", "--schema", &format!("{HERE}/schemas/shop.xsd")]).args(&names);
    let output =
        command.current_dir(&folder).output().expect("this test needs xmllint, from the package libxml2-utils");
    let said = String::from_utf8_lossy(&output.stderr);
    let valid = names.iter().map(|name| said.lines().any(|line| line == format!("{name} validates"))).collect();
    (valid, said.lines().filter(|line| !line.ends_with("validates")).take(20).collect::<Vec<_>>().join("\n"))
}

fn assert_valid(documents: &[Bytes]) {
    let (valid, said) = xmllint(documents);
    assert!(valid.iter().all(|it| *it), "{said}\n{:?}", valid.iter().position(|it| !it).map(|at| &documents[at]));
}

fn schema(inside: &str) -> String {
    format!("<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema'>\n{inside}</xs:schema>")
}

fn import(spec: &str, files: &[(&str, &[u8])]) -> Result<Format, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Format::load(spec, folder.path())
}

fn edited(format: &Format, message: &Message, typed: &str, to: Change) -> String {
    String::from_utf8(change(format, message, typed, to).bytes.to_vec()).unwrap()
}

#[test]
fn a_document_reads_as_its_schema_however_it_is_spelled() {
    assert_valid(&[PLAIN.into(), ORNATE.into()]);
    for format in [shop(), Format::from_bundle(&shop().bundle()).unwrap()] {
        let message = parse(&format, ORNATE.as_bytes());
        assert_eq!(&*message.name, "order");
        assert_eq!(format.lay_out(&message).unwrap().encoded.bytes, ORNATE);
        for (typed, wanted) in [
            ("buyer.Member.name.value", text("A&<BC")),
            ("Member.since.value", text("1999")),
            ("age.nil.value", text("true")),
            ("order.rush.value", text("1")),
            ("line.all.count.value", Value::Int(7)),
            ("price.currency.value", text("R&D")),
            ("payment.card.value", text("1234")),
            ("remark.value", text(" three")),
            ("tree[1].choice.leaf.value", Value::Int(-2)),
            ("any.courier.Person.name.value", text("D")),
            ("free.any_list.inner.value", text("5")),
        ] {
            assert_eq!(value(&message, typed), wanted, "{typed}");
        }
    }
}

#[test]
fn an_edit_is_escaped_and_leaves_all_other_bytes_alone() {
    let (format, to) = (shop(), Change::Bytes(Blob::of("<'")));
    let (plain, ornate) = (parse(&format, PLAIN.as_bytes()), parse(&format, ORNATE.as_bytes()));
    assert_eq!(edited(&format, &ornate, "count.value", Change::Int(100)), ORNATE.replace(" +07 ", "100"));
    assert_eq!(edited(&format, &ornate, "since.value", to.clone()), ORNATE.replace("'1999'", "'&lt;&apos;'"));
    assert_eq!(edited(&format, &plain, "name.value", to), PLAIN.replace("<name/>", "<name>&lt;&apos;</name>"));
    assert_eq!(edited(&format, &plain, "count.value", Change::Raw(Blob::of("<"))), PLAIN.replace(">2<", "><<"));
}

#[test]
fn a_document_that_breaks_the_schema_is_refused_with_the_place() {
    for (from, to, wanted) in [
        ("urn:example:shop", "urn:other", "expected <order> of urn:example:shop, found <order> of urn:other"),
        (" id=\"a\"", "", "the attribute `id` is missing"),
        ("<line>", "<line odd='1'>", "the attribute `odd` is not allowed"),
        ("<count>2</count>", "", "line.all.count: expected <count>"),
        (">2<", ">two<", "expected an integer"),
        ("<line>", "text<line>", "text cannot stand between"),
        ("</buyer>", "</seller>", "expected </buyer>"),
        ("<name/>", "<p:name/>", "the prefix of `p:name` is not declared"),
        ("<name/>", &"<name>".repeat(100_000), "passes the limit"),
    ] {
        let error = try_parse(&shop(), PLAIN.replace(from, to).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn a_document_on_a_stream_is_awaited_until_its_root_ends() {
    let (format, bytes) = (shop(), Bytes::from(ORNATE.replace("1234", &"1".repeat(1500))));
    let (mut variables, mut progress) = (format.start(Framing::Stream), Progress::default());
    let end = bytes.len() - "\n<!-- end -->\n".len();
    for size in 1..=end {
        let parsed = format.resume(&mut progress, &mut variables, Side::Client, &bytes.slice(..size), false);
        assert!(
            if size < end { matches!(parsed, Parsed::More { .. }) } else { matches!(parsed, Parsed::Message { .. }) },
            "{size}"
        );
    }
}

#[test]
fn whatever_is_built_into_a_document_is_valid() {
    let format = shop();
    for seed in [PLAIN, ORNATE] {
        let built = built_from(&format, &parse(&format, seed.as_bytes()));
        assert!(built.len() > 50, "{}", built.len());
        assert_valid(&built);
    }
    let mut message = parse(&format, ORNATE.as_bytes());
    format.build(&mut message, &path(&parse(&format, ORNATE.as_bytes()), "order.values"), None).unwrap();
    assert_eq!(
        format.encode(&message).unwrap().bytes,
        ORNATE.replace("</s:remark>", "</s:remark><s:values></s:values>")
    );
}

#[test]
fn generated_documents_are_valid_and_reach_every_part() {
    let format = shop();
    let generate = |seed| {
        let wish = Wish { seed, fields: if seed == 0 { 0 } else { 400 }, ..Wish::default() };
        format.encode(&format.generate(&format.start(Framing::Stream), Side::Client, &wish).unwrap()).unwrap().bytes
    };
    let documents: Vec<Bytes> = (0..150).map(generate).collect();
    assert_valid(&documents);
    let all = String::from_utf8(documents.concat()).unwrap();
    for part in
        ["xsi:type=", "xsi:nil=", ":cash", ":card", ":courier", ":leaf", ":br", " word=", " season=", " pair=", " zip="]
    {
        assert!(all.contains(part), "{part}");
    }
}

#[test]
fn facets_give_values_on_both_sides_of_each_limit() {
    let format = shop();
    let more = "</line><values zip='12345' season='2024-04-01' key='AAAAAAAAAAAAAAAAAAAAAA==' pair='1 2'/>";
    let note = "<price currency='EUR'>1</price><gift-note>hello</gift-note>";
    let message = parse(&format, PLAIN.replace("</line>", &format!("{note}{more}")).as_bytes());
    let facets = |typed| message.tree.get(&path(&message, typed)).unwrap().field.facets.clone().unwrap();
    assert_eq!(facets("line_list").occurs, Some((1, 3)));
    for (typed, valid, invalid) in [
        ("count.value", &["1", "99"][..], &["0", "100"][..]),
        ("price.value", &["0.01", "9999.99", "999999"], &["0.00", "1000000", "1.111"]),
        ("code.value", &[], &[]),
        ("gift_note.value", &[], &[]),
        ("zip.value", &["89999"], &["90000"]),
        ("season.value", &["2024-03-01"], &["2024-06-01"]),
        ("key.value", &["QUFBQUFBQUFBQUFBQUFBQQ=="], &["QUFBQUFBQUFBQUFBQUFBQUE="]),
        ("pair.value", &[], &[]),
    ] {
        let edges = &facets(typed).edges;
        let sent = edges.iter().map(|edge| change(&format, &message, typed, Change::Raw(edge.clone())).bytes);
        let (verdicts, _) = xmllint(&sent.collect::<Vec<_>>());
        assert!(verdicts.contains(&true) && verdicts.contains(&false), "{typed}");
        let verdict = |word: &&str| edges.iter().position(|edge| edge.to_bytes() == word).map(|at| verdicts[at]);
        assert!(valid.iter().all(|it| verdict(it) == Some(true)), "{typed} {edges:?}");
        assert!(invalid.iter().all(|it| verdict(it) == Some(false)), "{typed} {edges:?}");
    }
    let sizes: Vec<usize> = facets("gift_note.value").edges.iter().map(Blob::len).collect();
    assert_eq!(sizes, [13, 12, 1, 2, 48]);
}

#[test]
fn a_schema_is_read_in_the_encoding_that_it_declares() {
    let text =
        |encoding| format!("<?xml version='1.0' encoding='{encoding}'?>\r\n{}", schema("<xs:element name='é'/>"));
    let latin: Vec<u8> = text("ISO-8859-1").chars().map(|c| c as u8).collect();
    let wide: Vec<u8> = format!("\u{feff}{}", text("UTF-16")).encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [latin, wide, format!("\u{feff}{}", text("utf-8")).into()] {
        assert_eq!(import("a.XSD", &[("a.XSD", &bytes)]).unwrap().messages(), ["é".into()]);
    }
}

#[test]
fn what_is_left_out_is_noted_with_its_line_and_nothing_is_fetched() {
    let main = schema(
        "<xs:import namespace='urn:far' schemaLocation='http://far.invalid/far.xsd'/>
         <xs:include schemaLocation='https://far.invalid/v1/near.xsd'/>
         <xs:element name='a' type='Near'><xs:unique name='u'/></xs:element>
         <xs:element name='b' type='f:Far' xmlns:f='urn:far'/>&outer;",
    );
    let main = format!("<!DOCTYPE s [<!ENTITY outer SYSTEM 'outer.txt'>]>{main}");
    let near = schema("<xs:complexType name='Near'><xs:attribute ref='xml:lang'/></xs:complexType>");
    let far = schema("<xs:complexType name='Far'/>").replace("<xs:schema", "<xs:schema targetNamespace='urn:far'");
    let files = [
        ("a.xsd", main.as_bytes()),
        ("near.xsd", near.as_bytes()),
        ("f.xsd", far.as_bytes()),
        ("outer.txt", b"<broken"),
    ];
    let format = import("a.xsd#a", &files).unwrap();
    assert_eq!(value(&parse(&format, b"<a xml:lang='en'/>"), "lang.value"), text("en"));
    assert_eq!(format.notes().iter().map(|note| note.line()).collect::<Vec<_>>(), [1, 2, 4]);
    let error = import("a.xsd#b", &files).unwrap_err().to_string();
    assert!(error.starts_with("a.xsd:5: the type `Far` of urn:far is not defined"), "{error}");
    assert_eq!(import("a.xsd,f.xsd#b", &files).unwrap().notes().len(), 1);
}

#[test]
fn a_schema_that_never_ends_is_refused() {
    let laughs: String = (1..12).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10))).collect();
    let doubling = |n| format!("<xs:simpleType name='t{n}'><xs:union memberTypes='t{0} t{0}'/></xs:simpleType>", n + 1);
    let root = "<xs:element name='a' type='t0'/>";
    for (text, wanted) in [
        (format!("<!DOCTYPE s [<!ENTITY e0 'ha'>{laughs}]>{}", schema("&e11;")), "entities pass the limit"),
        (format!("<!DOCTYPE s [<!ENTITY e '&e;'>]>{}", schema("&e;")), "entities pass the limit"),
        (schema(&"<xs:sequence>".repeat(50_000)), "passes the limit of 128 levels"),
        (
            schema(&format!("{root}<xs:simpleType name='t0'><xs:restriction base='t0'/></xs:simpleType>")),
            "defined by itself",
        ),
        (
            schema(&format!("{root}{}", (0..40).map(doubling).collect::<String>().replace("t40", "xs:int"))),
            "passes the limit",
        ),
        (
            schema(&format!("{root}<xs:complexType name='t0'><xs:sequence>{root}</xs:sequence></xs:complexType>")),
            "without end",
        ),
    ] {
        let error = import("a.xsd", &[("a.xsd", text.as_bytes())]).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn the_types_of_a_wsdl_fill_an_envelope_inside_http() {
    let types = "<xs:schema targetNamespace='urn:calc'><xs:element name='Add' type='c:Two'/><xs:complexType name='Two'>
        <xs:sequence><xs:element name='a' type='xs:int'/></xs:sequence></xs:complexType></xs:schema>";
    let wsdl = format!(
        "<definitions xmlns='http://schemas.xmlsoap.org/wsdl/' xmlns:xs='http://www.w3.org/2001/XMLSchema'
           xmlns:c='urn:calc'><types>{types}</types></definitions>"
    );
    let format = import("http,calc.wsdl", &[("calc.wsdl", wsdl.as_bytes())]).unwrap();
    let request = |number: &str| {
        let add = format!("<c:Add xmlns:c='urn:calc'><a>{number}</a></c:Add>");
        let body = format!(
            "<e:Envelope xmlns:e='http://www.w3.org/2003/05/soap-envelope'><e:Body>{add}</e:Body></e:Envelope>"
        );
        format!("POST / HTTP/1.1\r\nContent-Type: application/soap+xml\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    let message = parse(&format, request("1").as_bytes());
    assert_eq!(edited(&format, &message, "Add.a.value", Change::Int(1 << 40)), request("1099511627776"));
    path(&parse(&format, request("one").as_bytes()), "xml.other.element");
}

/// The documents that come of building each branch, absent optional and item once, from `seed` on.
fn built_from(format: &Format, seed: &Message) -> Vec<Bytes> {
    let (mut waiting, mut seen, mut documents) = (vec![seed.clone()], std::collections::HashSet::new(), Vec::new());
    while let Some(message) = waiting.pop() {
        message.tree.walk(&mut |path, node| {
            let most = node.field.facets.as_ref().and_then(|it| it.occurs).map_or(usize::MAX, |it| it.1);
            let branches = match &node.field.shape {
                Shape::Choice(branches) => branches.iter().map(|branch| Some(branch.name.clone())).collect(),
                Shape::Optional if node.children().is_empty() => vec![None],
                Shape::Repeat if node.children().len() < most => vec![None],
                _ => Vec::new(),
            };
            for branch in branches.into_iter().filter(|branch| seen.insert((node.field.element, branch.clone()))) {
                let mut built = message.clone();
                format.build(&mut built, path, branch.as_deref()).unwrap();
                let bytes = format.encode(&built).unwrap().bytes;
                waiting.push(try_parse(format, &bytes).unwrap_or_else(|error| panic!("{path}: {error}: {bytes:?}")));
                documents.push(bytes);
            }
        });
    }
    documents
}
