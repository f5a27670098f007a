//! What `json` and `xml` promise, as files and on streams.

use crate::support::*;
use crate::talk::Talk;
use midfuzz_core::Side::Client;
use midfuzz_core::case::Change;
use midfuzz_core::tree::Value;

pub(crate) const JSON: &str = "\u{feff} {\"a\\\"\\u00e9\" : [ 1 , -0.5E+3,1e-2, [ ],{ }, true,null ] ,\r\n\"\":\"é\"}";
pub(crate) const XML: &str = "\u{feff}<?xml version='1.0'?>\r\n<!-- a > b --><?xml-stylesheet href=\"a\"?>\
    <!DOCTYPE a PUBLIC \"x>y\" 'z' [ <!ENTITY e \"<]>\"> %p; <!ELEMENT a (#PCDATA|b)*> ]>\
    <a x = '1' n:y=\"it's\"> <b/>12<b >&e;</b ><![CDATA[</a>]]><?p?></a>";

#[test]
fn json_numbers_are_numbers_where_they_can_be_and_white_space_is_kept() {
    let mut talk = Talk::new("json");
    let document = talk.client(JSON);
    assert_eq!(["integer", "item[1].value.real.exponent.power"].map(|it| value(&document, it)), [1, 3].map(Value::Int));
    assert_eq!(change(&talk.format, &document, "integer", Change::Int(-9)).bytes, JSON.replace(" 1 ", " -9 "));
    assert_eq!(change(&talk.format, &document, "item[6]", Change::Remove).bytes, JSON.replace(",null ", ""));
    let long = "9".repeat(50);
    assert_eq!(value(&talk.client(format!("[{long}]")), "long_number"), Value::Bytes(long.into()));
}

#[test]
fn xml_has_its_prolog_attributes_and_content_as_fields_and_an_end_tag_follows_its_name() {
    let mut talk = Talk::new("xml");
    let document = talk.client(XML);
    assert_eq!(
        ["element.attributes.attribute.value.number", "children.text"].map(|it| value(&document, it)),
        [1, 12].map(Value::Int)
    );
    let fields = ["attribute[1].value.text", "cdata.text", "declaration.keyword"];
    assert_eq!(fields.map(|it| value(&document, it)), ["it's", "</a>", "ENTITY"].map(text));
    assert_eq!(talk.grown(&document, "element[1].name", 2), XML.replace("b >", "AA >"));
}

#[test]
fn what_is_not_well_formed_is_refused() {
    let json = ["[1,]", "[1 2]", "{\"a\"}", "{a:1}", "[01]", "[1.]", "[\"\n\"]", "[\"\\x\"]", "[nul]", "[[]"];
    let xml = ["<a></b>", "<a><b></a>", "<a x=1/>", "<a x='1\"/>", "text", "<a><!-- </a>", "<1/>"];
    for (spec, texts) in [("json", &json[..]), ("xml", &xml[..])] {
        let format = load(spec);
        texts.iter().for_each(|text| assert!(try_parse(&format, text.as_bytes()).is_err(), "{text}"));
    }
}

#[test]
fn on_a_stream_a_document_ends_without_waiting_and_takes_the_space_that_came_with_it() {
    for (spec, one) in [("json", "{}"), ("xml", "<?xml version='1.0'?><a/>")] {
        let mut talk = Talk::new(spec);
        assert_eq!(talk.kinds(Client, format!("{one}\n{one}{one}\r\n")), ["document"; 3]);
        assert_eq!(talk.kinds(Client, one), ["document"]);
        assert_eq!(talk.kinds(Client, "\n"), ["space"]);
    }
}

#[test]
fn a_value_or_an_element_can_be_nested_in_itself() {
    for (spec, text, outer, inner, nested) in [
        ("json", "[1]", "value", "array.items.item.value", "[[[1]]]"),
        ("xml", "<a><b/></a>", "element", "children.element", "<a><a><a><b/></a></a></a>"),
    ] {
        let mut talk = Talk::new(spec);
        let document = talk.client(text);
        let type_name = |typed| document.tree.get(&path(&document, typed)).unwrap().field.type_name.clone().unwrap();
        assert_eq!(type_name(outer), type_name(inner));
        let nest = Change::Nest { inner: inner.parse().unwrap(), depth: 2 };
        assert_eq!(change(&talk.format, &document, outer, nest).bytes, nested);
    }
}
