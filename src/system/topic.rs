//! Topic names and filters, as in section 4.7 of MQTT 3.1.1.

/// In bytes. It leaves room for a prefix or a clone's number within MQTT's 65,535.
pub(crate) const LONGEST: usize = 65_000;

fn text(topic: &str) -> Result<String, String> {
    match topic {
        "" => Err("a topic cannot be empty".into()),
        _ if topic.len() > LONGEST => Err(format!("a topic has at most {LONGEST} bytes")),
        _ if topic.contains(char::is_control) => Err("a topic cannot hold a control character".into()),
        _ => Ok(topic.to_owned()),
    }
}

pub(crate) fn name(topic: &str) -> Result<String, String> {
    if topic.contains(['+', '#']) { Err("`+` and `#` belong in a filter, not in a topic".into()) } else { text(topic) }
}

pub(crate) fn filter(filter: &str) -> Result<String, String> {
    let levels = if filter == "#" { "" } else { filter.strip_suffix("/#").unwrap_or(filter) };
    if levels.split('/').any(|level| level != "+" && level.contains(['+', '#'])) {
        return Err("in a filter `+` stands for a whole level, and `#` for the last ones".into());
    }
    text(filter)
}

pub(crate) fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match levels.next() {
            _ if wanted == "#" => return true,
            Some(level) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

pub(crate) fn matches_any(filters: &[String], topic: &str) -> bool {
    filters.iter().any(|filter| matches(filter, topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_as_the_standard_says() {
        for (filter, topic) in [("sport/#", "sport"), ("+/+", "/finance"), ("sport/+", "sport/"), ("$SYS/#", "$SYS/a")]
        {
            assert!(matches(filter, topic), "{filter} {topic}");
        }
        for (filter, topic) in [("sport/+", "sport"), ("+", "/finance"), ("#", "$SYS/a"), ("a", "A"), ("a", "a/b")] {
            assert!(!matches(filter, topic), "{filter} {topic}");
        }
        assert!(["#", "+", "+/tennis/#"].iter().all(|it| filter(it).is_ok()));
        assert!(["", "sport+", "sport/tennis#", "sport/#/ranking", "a\0"].iter().all(|it| filter(it).is_err()));
    }
}
