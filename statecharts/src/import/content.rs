//! SCXML's executable content and data, as scripts. An expression that cannot be read is wrapped in `foreign`, so that
//! it is kept and the rest of its script still runs.

use super::Import;
use super::xml::Tag;
use crate::script::{Expr, Scope, quoted};
use std::io::Read;
use std::path::{Component, Path};

/// Bytes in a file that `src` names.
const MAX_SOURCE: u64 = 1 << 20;

pub(super) struct Content<'a, 'b> {
    pub(super) import: &'a mut Import<'b>,
    /// Only to try texts in.
    pub(super) scope: Scope,
    pub(super) folder: &'a Path,
    pub(super) is_ecmascript: bool,
}

impl Content<'_, '_> {
    /// `None` if there is nothing to do.
    pub(super) fn script<'t>(&mut self, at: Tag, actions: impl Iterator<Item = Tag<'t>>) -> Option<String> {
        let statements: Vec<String> = actions.filter_map(|action| self.statement(action)).collect();
        (!statements.is_empty()).then(|| self.import.placed(at, statements.join(" ")))
    }

    fn statement(&mut self, tag: Tag) -> Option<String> {
        Some(match tag.name() {
            "raise" => format!("raise({});", quoted(tag.attribute("event")?)),
            "send" => self.send(tag)?,
            "cancel" => format!("cancel({});", self.either(tag, "sendid")?),
            // `var` is Apache Commons SCXML's.
            "assign" | "var" => {
                let (place, value) = (tag.attribute("location").or(tag.attribute("name"))?, self.value(tag));
                self.checked(&format!("{place} = {value};"))
            }
            "script" => {
                let text = if tag.attribute("src").is_some() { self.source(tag) } else { tag.text().map(String::from) };
                text.map_or_else(|| tag.attribute("src").map(remark), |text| Some(self.checked(&text)))?
            }
            "if" => {
                let mut text = format!("if ({}) {{", self.expression(tag.attribute("cond").unwrap_or("false")));
                for child in tag.children() {
                    text += &match (child.name(), child.attribute("cond")) {
                        ("elseif", Some(condition)) => format!(" }} else if ({}) {{", self.expression(condition)),
                        ("else", _) => " } else {".into(),
                        _ => self.statement(child).map_or(String::new(), |statement| format!(" {statement}")),
                    };
                }
                text + " }"
            }
            "foreach" => {
                let names = [tag.attribute("item"), tag.attribute("index")].into_iter().flatten().collect::<Vec<_>>();
                let head = format!("for ({} of {})", names.join(", "), self.expression(tag.attribute("array")?));
                let body: Vec<String> = tag.children().filter_map(|child| self.statement(child)).collect();
                if self.is_script(&format!("{head};")) {
                    format!("{head} {{ {} }}", body.join(" "))
                } else {
                    "error();".into()
                }
            }
            "log" | "editorinfo" | "metadata" => return None,
            other => {
                self.import.note(tag, format!("<{other}> is left out"), "it is no action of SCXML");
                return None;
            }
        })
    }

    /// Only what the machine sends to itself has an effect here.
    fn send(&mut self, tag: Tag) -> Option<String> {
        let (event, target) = (self.either(tag, "event")?, tag.attribute("target").or(tag.attribute("targetexpr")));
        let target = target.map(|target| target.trim_matches(['\'', '"']));
        let is_scxml =
            tag.attribute("type").is_none_or(|kind| kind == "scxml" || kind.ends_with("#SCXMLEventProcessor"));
        let call = match target {
            Some("#_internal") => "raise",
            _ if is_scxml && target.is_none_or(|target| target.starts_with("#_scxml_")) => "send",
            _ => return Some(remark(&format!("send {event} to {}", target.or(tag.attribute("type"))?))),
        };
        let made = tag.attribute("idlocation").map(|place| (place, quoted(&format!("send.{}", tag.index))));
        let id = tag.attribute("id").map(quoted).or(made.clone().map(|(_, id)| id));
        let mut arguments = vec![Some(event), self.data(tag), self.either(tag, "delay"), id];
        arguments.truncate(arguments.iter().rposition(Option::is_some)? + 1);
        let arguments: Vec<String> = arguments.into_iter().map(|it| it.unwrap_or("undefined".into())).collect();
        let before = made.map_or(String::new(), |(place, id)| self.checked(&format!("{place} = {id};")) + " ");
        Some(format!("{before}{call}({});", arguments.join(", ")))
    }

    /// What a `<send>` or `<donedata>` carries.
    pub(super) fn data(&mut self, tag: Tag) -> Option<String> {
        if let Some(content) = tag.named("content").next() {
            return Some(self.value(content));
        }
        let listed = tag.attribute("namelist").unwrap_or_default().split_whitespace().map(|name| (name, name));
        let params = tag
            .named("param")
            .filter_map(|it| it.attribute("name").zip(it.attribute("expr").or(it.attribute("location"))));
        let members: Vec<String> =
            listed.chain(params).map(|(name, it)| format!("{}: {}", quoted(name), self.expression(it))).collect();
        (!members.is_empty()).then(|| format!("{{{}}}", members.join(", ")))
    }

    /// The value of a `<data>`, `<assign>` or `<content>`. Text inside is JSON, or else a string.
    pub(super) fn value(&mut self, tag: Tag) -> String {
        let text = tag.attribute("src").and_then(|_| self.source(tag)).or(tag.text().map(String::from));
        let value = match (tag.attribute("expr"), text) {
            (Some(expr), _) => self.expression(expr),
            (None, Some(text)) => {
                let parsed = self.scope.expression(&text);
                let is_json = parsed.foreign.is_none() && parsed.stranger.is_none();
                if is_json { text.trim().to_owned() } else { quoted(&super::label::tidy(&text)) }
            }
            (None, None) if tag.attribute("src").is_some() || tag.children().next().is_some() => "foreign('')".into(),
            (None, None) => "undefined".into(),
        };
        self.import.placed(tag, value)
    }

    pub(super) fn condition(&mut self, tag: Tag, text: &str) -> String {
        let text = if self.is_broken(text) { format!("error({})", quoted(text)) } else { text.to_owned() };
        self.import.placed(tag, text)
    }

    /// The attribute as a string, or the expression in its twin.
    fn either(&mut self, tag: Tag, name: &str) -> Option<String> {
        tag.attribute(name).map(quoted).or_else(|| Some(self.expression(tag.attribute(&format!("{name}expr"))?)))
    }

    fn expression(&mut self, text: &str) -> String {
        let text = text.trim_end_matches([';', ' ']);
        if self.is_script(&format!("({text})")) {
            text.to_owned()
        } else {
            format!("{}({})", if self.is_broken(text) { "error" } else { "foreign" }, quoted(text))
        }
    }

    /// Statements, in a form that others can follow on the same line.
    fn checked(&mut self, text: &str) -> String {
        let text = text.trim();
        if !self.is_script(text) {
            format!("foreign({});", quoted(text))
        } else if text.contains("//") {
            format!("{text}\n;")
        } else {
            format!("{text}{}", if text.ends_with(';') { "" } else { ";" })
        }
    }

    fn is_script(&mut self, text: &str) -> bool {
        !matches!(self.scope.script(text).expr, Expr::Foreign(_))
    }

    /// Whether it is surely no ECMAScript at all, which SCXML makes an error when it runs.
    fn is_broken(&mut self, text: &str) -> bool {
        let is_unbalanced = |[open, close]: [char; 2]| text.matches(open).count() != text.matches(close).count();
        self.is_ecmascript
            && !text.contains(['/', '`'])
            && [['(', ')'], ['[', ']'], ['{', '}']].into_iter().any(is_unbalanced)
            && !self.is_script(&format!("({text})"))
    }

    /// The file that `src` names, if it lies in the chart's folder or below.
    fn source(&mut self, tag: Tag) -> Option<String> {
        let name = tag.attribute("src")?;
        let path = Path::new(name.strip_prefix("file:").unwrap_or(name));
        let folder = self.folder.join(".").canonicalize().ok()?;
        let is_relative = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let path = is_relative.then(|| folder.join(path).canonicalize().ok()).flatten();
        let mut bytes = Vec::new();
        let file =
            path.filter(|path| path.starts_with(&folder) && path.is_file()).and_then(|it| std::fs::File::open(it).ok());
        let size = file.and_then(|file| file.take(MAX_SOURCE + 1).read_to_end(&mut bytes).ok());
        if size.is_none_or(|size| size as u64 > MAX_SOURCE) {
            self.import.note(
                tag,
                format!("`{name}` is left out"),
                "only a file of up to 1 MiB in the chart's folder is read",
            );
            return None;
        }
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }
}

/// A script that only tells a reader something.
pub(super) fn remark(text: &str) -> String {
    format!("/* {} */", super::label::tidy(text).replace("*/", "* /"))
}
