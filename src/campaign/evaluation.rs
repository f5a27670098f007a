//! The keys that serve the documents alone: `report` and `requirements`.

use super::setting::{Keys, Result, Setting};
use midfuzz_core::finding::Kind;
use midfuzz_reports::{About, Control, Property, Requirement, Selection};
use midfuzz_testlogic::Aim;

const MOST_REQUIREMENTS: usize = 500;
const LONGEST_TEXT: usize = 2000;
const LONGEST_NAME: usize = 200;

const PROPERTIES: [(&str, Property); 3] = [
    ("confidentiality", Property::Confidentiality),
    ("integrity", Property::Integrity),
    ("availability", Property::Availability),
];
const CONTROLS: [(&str, Control); 3] =
    [("preventive", Control::Preventive), ("detective", Control::Detective), ("corrective", Control::Corrective)];
const KINDS: [(&str, Kind); 6] = [
    ("crash", Kind::Crash),
    ("sanitizer", Kind::Sanitizer),
    ("hang", Kind::Hang),
    ("resource", Kind::Resource),
    ("protocol", Kind::Protocol),
    ("difference", Kind::Difference),
];

pub(super) fn about(campaign: &Keys) -> Result<About> {
    let keys = campaign.within("report", &["title", "product", "version", "client", "evaluator"])?;
    let name = |key| keys.one(key, |it| text(it, LONGEST_NAME));
    Ok(About {
        title: name("title")?,
        product: name("product")?,
        version: name("version")?,
        client: name("client")?,
        evaluator: name("evaluator")?,
    })
}

pub(super) fn requirements(campaign: &Keys) -> Result<Vec<Requirement>> {
    let mut all = Vec::<Requirement>::new();
    for setting in campaign.get("requirements").map_or(&[][..], Setting::items) {
        if all.len() == MOST_REQUIREMENTS {
            return Err(setting.problem(format!("the limit is {MOST_REQUIREMENTS} requirements"), "list fewer"));
        }
        let requirement = requirement(setting, all.len() + 1)?;
        if all.iter().any(|other| other.id.eq_ignore_ascii_case(&requirement.id)) {
            return Err(setting.problem(format!("two requirements have the id `{}`", requirement.id), "rename one"));
        }
        all.push(requirement);
    }
    Ok(all)
}

fn requirement(setting: &Setting, nth: usize) -> Result<Requirement> {
    let keys = setting.keys(&["id", "text", "property", "control", "tests", "broken_by"])?;
    let missing = || setting.problem("this requirement has no text", "add `text:`, with what must hold");
    let test = |setting| {
        let Aim { state, message, field, algorithms, .. } = super::read::test(setting)?;
        Ok(Selection { state, message, field, algorithms })
    };
    Ok(Requirement {
        id: keys.one("id", |id| text(id, LONGEST_NAME))?.unwrap_or_else(|| format!("REQ-{nth}")),
        text: keys.one("text", |it| text(it, LONGEST_TEXT))?.ok_or_else(missing)?,
        properties: keys.each("property", |it| chosen(it, PROPERTIES))?,
        controls: keys.each("control", |it| chosen(it, CONTROLS))?,
        tests: keys.each("tests", test)?,
        broken_by: keys.each("broken_by", |it| chosen(it, KINDS))?,
    })
}

fn chosen<T: Copy, const N: usize>(setting: &Setting, choices: [(&str, T); N]) -> Result<T> {
    Ok(choices[setting.choice(&choices.map(|(name, _)| name))?].1)
}

fn text(setting: &Setting, longest: usize) -> Result<String> {
    let text = Some(setting.name()?).filter(|text| text.chars().count() <= longest);
    text.ok_or_else(|| setting.problem(format!("this is over the limit of {longest} characters"), "shorten it"))
}
