//! MFDL text for hooks, laid out to be read and edited.

const HEAD: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by `midfuzz hook format`. Ranges, enums and inner formats may be added; sizes must stay as they are. -->
<format name="hooks" endian="little" bit-order="lsb">
  <struct name="hook" edit="values">
    <int name="hook_name_length" bits="8" edit="never"/>
    <string name="hook_name" size="hook_name_length" edit="never"/>
    <int name="hook_size" bits="32" edit="never"/>
    <choice name="data" on="hook_name" size="hook_size" names-message="true" edit="values">
"#;
const TAIL: &str = r#"
      <bytes name="unknown_hook" edit="never"/>
    </choice>
  </struct>
</format>
"#;

/// One element. Its values are names, numbers and expressions of them.
#[derive(Clone)]
pub(super) struct Field {
    pub(super) element: &'static str,
    pub(super) name: String,
    attributes: Vec<(&'static str, String)>,
    pub(super) children: Vec<Field>,
}

impl Field {
    pub(super) fn new(element: &'static str, name: &str) -> Field {
        Field { element, name: name.to_owned(), attributes: Vec::new(), children: Vec::new() }
    }

    pub(super) fn with(mut self, attribute: &'static str, value: impl ToString) -> Field {
        self.attributes.retain(|(name, _)| *name != attribute);
        self.attributes.push((attribute, value.to_string()));
        self
    }

    pub(super) fn holding(self, children: Vec<Field>) -> Field {
        Field { children, ..self }
    }

    pub(super) fn kept(self) -> Field {
        self.with("edit", "never")
    }

    /// Changes an attribute wherever it has the value `old`, here and below.
    pub(super) fn replace(&mut self, attribute: &str, old: &str, new: &str) {
        let found = self.attributes.iter_mut().filter(|(name, value)| *name == attribute && value == old);
        found.for_each(|(_, value)| *value = new.to_owned());
        self.children.iter_mut().for_each(|child| child.replace(attribute, old, new));
    }

    fn is_kept(&self) -> bool {
        self.attributes.iter().any(|(name, value)| *name == "edit" && value == "never")
    }

    /// Whether any case could change it.
    pub(super) fn can_change(&self) -> bool {
        let is_container = ["struct", "repeat", "choice"].contains(&self.element);
        !self.is_kept() && (!is_container || self.children.iter().any(Field::can_change))
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.name == name || self.children.iter().any(|child| child.has_name(name))
    }

    fn write(&self, level: usize, out: &mut String) {
        let indent = "  ".repeat(level);
        *out += &format!("{indent}<{} name=\"{}\"", self.element, self.name);
        for (name, value) in &self.attributes {
            *out += &format!(" {name}=\"{}\"", value.replace('&', "&amp;").replace('<', "&lt;"));
        }
        *out += if self.children.is_empty() { "/>\n" } else { ">\n" };
        self.children.iter().for_each(|child| child.write(level + 1, out));
        if !self.children.is_empty() {
            *out += &format!("{indent}</{}>\n", self.element);
        }
    }
}

/// A hook's fields with no comment, so the same for the same type wherever it stands.
pub(super) fn bare(hook: &Field) -> String {
    let mut text = String::new();
    hook.write(3, &mut text);
    text
}

pub(super) fn branch(hook: &Field, signature: &str, place: &str) -> String {
    let place = place.replace("--", "-");
    format!("\n      <!-- hook {} has the type {signature} at {place} -->\n{}", hook.name, bare(hook))
}

pub(super) fn format<'a>(branches: impl Iterator<Item = &'a str>) -> String {
    [HEAD, &branches.collect::<String>(), TAIL].concat()
}

/// The names and signatures in the comments of a format.
pub(super) fn signatures(source: &str) -> Vec<(&str, &str)> {
    let words = source.split("<!--").skip(1).map(|comment| comment.split_whitespace().take(6).collect::<Vec<_>>());
    let pair =
        |words: Vec<_>| if let ["hook", name, "has", "the", "type", it] = words[..] { Some((name, it)) } else { None };
    words.filter_map(pair).collect()
}
