//! What a picture holds, and that nothing in it overlaps.

use super::{LOGIN, load, random};
use midfuzz_statecharts::Statechart;
use midfuzz_statecharts::draw::{self, Decoration, Part};

fn plain(chart: &Statechart) -> String {
    draw::svg(chart.model(), &|_| Decoration::default()).unwrap()
}

/// The left, top, right and bottom of the first rectangle in a line of SVG.
fn rectangle(line: &str) -> Option<[i32; 4]> {
    let rect = line.split_once("<rect")?.1;
    let number = |key: &str| rect.split_once(&format!(" {key}=\""))?.1.split('"').next()?.parse::<i32>().ok();
    let (x, y) = (number("x")?, number("y")?);
    Some([x, y, x + number("width")?, y + number("height")?])
}

#[test]
fn states_lie_in_their_parents_and_nothing_overlaps() {
    let holds = |a: [i32; 4], b: [i32; 4]| a[0] < b[0] && a[1] < b[1] && b[2] < a[2] && b[3] < a[3];
    let apart = |a: [i32; 4], b: [i32; 4]| a[2] <= b[0] || b[2] <= a[0] || a[3] <= b[1] || b[3] <= a[1];
    for seed in 0..12 {
        let model = random::chart(&mut fastrand::Rng::with_seed(seed));
        let svg = draw::svg(&model, &|part| Decoration { class: format!("{part:?}"), caption: String::new() }).unwrap();
        let of_state = |at| Some((at, rectangle(svg.lines().find(|line| line.contains(&format!("State({at})")))?)?));
        let states: Vec<_> = (0..model.states.len()).filter_map(of_state).collect();
        assert_eq!(states.len(), model.states.iter().filter(|state| !state.kind.is_pseudo()).count());
        let labels: Vec<_> =
            svg.lines().filter(|line| line.contains("class=\"label\"")).filter_map(rectangle).collect();
        for (nth, &(outer, a)) in states.iter().enumerate() {
            for &(inner, b) in &states[nth + 1..] {
                assert!(if model.lineage(inner).any(|it| it == outer) { holds(a, b) } else { apart(a, b) }, "{seed}");
            }
            let nests = model.states.iter().any(|state| state.parent == Some(outer));
            assert!(labels.iter().all(|&label| apart(a, label) || (nests && holds(a, label))), "{seed}");
        }
        assert!(labels.iter().enumerate().all(|(nth, &a)| labels[..nth].iter().all(|&b| apart(a, b))), "{seed}");
    }
}

#[test]
fn each_part_takes_a_class_and_a_caption() {
    let svg = draw::svg(load(LOGIN).model(), &|part| match part {
        Part::State(0) => Decoration { class: "seen".into(), caption: "12 cases".into() },
        Part::Transition(0) => Decoration { class: "missed".into(), caption: "(never)".into() },
        _ => Decoration::default(),
    });
    let has = |parts: &[&str]| svg.as_ref().unwrap().lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has(&["class=\"state seen\"", ">guest<", ">12 cases<"]));
    assert!(has(&["class=\"transition missed\"", ">client: LOGIN (never)<"]));
}

#[test]
fn hostile_names_stay_text() {
    let name = r#""</text><script>\"\\ \e[2J\u202e\n} --> x""#;
    let chart = load(&format!("states:\n  {name}:\n    transitions: [{{message: {name}, to: {name}}}]"));
    let (svg, dot, mermaid) = (plain(&chart), draw::dot(chart.model()), draw::mermaid(chart.model()));
    assert!(svg.contains("&lt;script&gt;&quot;") && !svg.contains("<script"));
    assert!(dot.contains(r#"<script>\"\\ "#), "{dot}");
    assert!(!mermaid.replace("<br>", "").contains(['<', '}']) && mermaid.matches("-->").count() == 2, "{mermaid}");
    assert!([svg, dot, mermaid].iter().all(|text| !text.contains(['\x1b', '\u{202e}'])));
}

#[test]
fn a_chart_past_the_limit_is_refused_for_svg_alone() {
    let states: String = (0..1001).map(|at| format!("  s{at}:\n")).collect();
    let chart = load(&format!("states:\n{states}"));
    assert!(draw::svg(chart.model(), &|_| Decoration::default()).is_err());
    assert!(draw::dot(chart.model()).contains("s1000"));
}
