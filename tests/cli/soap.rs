//! SOAP inside HTTP, from curl to the service in `soap.c`.

use crate::support::{Bench, daemon};
use serde_json::json;

const SCHEMA: &str = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:trains" elementFormDefault="qualified">
  <element name="Book"><complexType><sequence>
    <element name="name"><simpleType><restriction base="string"><maxLength value="37"/></restriction></simpleType></element>
    <element name="seat" type="int" maxOccurs="43"/>
    <element name="coupon" type="token" minOccurs="0"/>
  </sequence></complexType></element>
</schema>"#;
const REQUEST: &str = r#"<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
  <t:Book xmlns:t="urn:trains"><t:name>Ada</t:name><t:seat>7</t:seat></t:Book>
</s:Body></s:Envelope>"#;

#[test]
fn the_schema_of_a_payload_leads_to_faults_on_its_limits_and_in_what_was_never_sent() {
    let client = "curl -sS --noproxy * -H Content-Type:text/xml --data-binary @request.xml http://127.0.0.1:{port}/";
    let aim = |field, algorithm| json!({"field": field, "algorithms": [algorithm]});
    let tests = [aim("Book.name.value", "facet"), aim("seat_list", "facet"), aim("coupon", "branch")];
    let bench = Bench::new(json!({"target": daemon("soap", &[]), "clients": [{"run": [client]}], "tests": tests}));
    bench.write("trains.xsd", SCHEMA);
    bench.write("request.xml", REQUEST);
    let ran = bench.run("--format http,trains.xsd").exits(1);
    let findings = format!("{:?}", bench.findings("run"));
    for fault in ["name_fills_its_buffer", "too_many_seats", "coupon_is_not_handled"] {
        assert!(findings.contains(fault), "{fault}: {ran}");
    }
    assert!(ran.json()["pass"].as_u64() > Some(10) && ran.json()["inconclusive"] == 0, "{ran}");
    std::fs::remove_file(bench.path("trains.xsd")).unwrap();
    bench.replays("F1");
}
