//! MFDL in the making: elements that an importer or inference puts together, and their text.

use quick_xml::escape::minimal_escape;
use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Draft {
    pub(crate) tag: &'static str,
    pub(crate) attributes: Vec<(&'static str, String)>,
    pub(crate) children: Vec<Draft>,
    /// Written on the line before.
    pub(crate) comment: Option<String>,
}

impl Draft {
    pub(crate) fn new(tag: &'static str) -> Draft {
        Draft { tag, attributes: Vec::new(), children: Vec::new(), comment: None }
    }

    /// Replaces an attribute of the same name.
    pub(crate) fn with(mut self, name: &'static str, value: impl Display) -> Draft {
        match self.attributes.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value.to_string(),
            None => self.attributes.push((name, value.to_string())),
        }
        self
    }

    pub(crate) fn holding(mut self, children: impl IntoIterator<Item = Draft>) -> Draft {
        self.children.extend(children);
        self
    }

    pub(crate) fn noting(mut self, comment: impl Into<String>) -> Draft {
        self.comment = Some(comment.into());
        self
    }

    fn write(&self, f: &mut fmt::Formatter, indent: usize) -> fmt::Result {
        if let Some(comment) = &self.comment {
            let words: Vec<&str> = comment.split_whitespace().collect();
            let text = midfuzz_core::text::inert(&words.join(" ")).replace("--", "- -").replace("--", "- -");
            writeln!(f, "{:indent$}<!-- {text} -->", "")?;
        }
        write!(f, "{:indent$}<{}", "", self.tag)?;
        for (name, value) in &self.attributes {
            write!(f, " {name}=\"{}\"", minimal_escape(value).replace('"', "&quot;"))?;
        }
        if self.children.is_empty() {
            return writeln!(f, "/>");
        }
        writeln!(f, ">")?;
        self.children.iter().try_for_each(|child| child.write(f, indent + 2))?;
        writeln!(f, "{:indent$}</{}>", "", self.tag)
    }
}

impl Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_comments_cannot_break_out_of_their_place() {
        let field = Draft::new("bytes").with("const", "old").with("const", "<\"&").noting("a ---> b\n");
        let text = Draft::new("format").holding([field]).to_string();
        assert_eq!(text, "<format>\n  <!-- a - - -> b -->\n  <bytes const=\"&lt;&quot;&amp;\"/>\n</format>\n");
    }
}
