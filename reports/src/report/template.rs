//! What the documents that are templates share. Every value is escaped, whatever the template is called.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, UndefinedBehavior};

/// Each name with the text of that file in a folder.
macro_rules! parts {
    ($folder:literal, $ending:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!($folder, "/", $name, $ending)))),*]
    };
}
pub(super) use parts;

pub(super) fn environment(
    parts: &'static [(&'static str, &'static str)],
    escape: fn(&str) -> String,
) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?;
    environment.set_syntax(syntax);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_loader(|name| Ok(parts.iter().find(|part| part.0 == name).map(|part| part.1.to_owned())));
    // With any escaping on, the output of a macro counts as safe, and is not escaped a second time.
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::Html);
    environment.set_formatter(move |out, _, value| {
        let text = value.to_string();
        Ok(out.write_str(&if value.is_safe() { text } else { escape(&text) })?)
    });
    environment.add_filter("number", grouped);
    environment.add_filter("count", |number: u64, noun: &str| count(number, noun));
    environment.add_filter("clip", |text: &str, limit: usize| crate::view::clip(text, limit));
    environment.add_filter("words", |name: &str| name.replace('_', " "));
    environment.add_filter("when", |time: &str| time.replacen('T', " ", 1).replace('Z', " UTC"));
    environment
        .add_filter("percent", |part: u64, whole: u64| format!("{:.1}", part as f64 * 100. / whole.max(1) as f64));
    Ok(environment)
}

/// `1,234,567`.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 case`, `2 cases`.
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}
