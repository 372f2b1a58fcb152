//! The name and description at the top of a `SKILL.md`.

use std::collections::HashMap;

const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1024;
const FRONT_MATTER_BYTES: usize = 16 * 1024;

/// One field, on one line. Each is read by itself, since the others are often not quite YAML and none of our business.
fn field(lines: &[&str], name: &str) -> Result<String, String> {
    let value_of = |line: &'_ str| {
        let (key, value) = line.split_once(':')?;
        key.trim_end()
            .trim_matches(['"', '\''])
            .eq_ignore_ascii_case(name)
            .then(|| value.trim().to_owned())
    };
    let mut found = lines
        .iter()
        .enumerate()
        .filter_map(|(position, line)| Some((position, value_of(line)?)));
    let Some((position, first)) = found.next() else {
        return Ok(String::new());
    };
    if found.next().is_some() {
        return Err(format!("`{name}` is given twice"));
    }
    let continued = lines[position + 1..]
        .iter()
        .take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let text = continued.fold(first, |text, line| format!("{text}\n {}", line.trim()));
    // People write `description: Use when: asked` and `description: Fixes bug #12`. YAML refuses the first and cuts the
    // second short, so a description of bare words is taken as it stands.
    let text = if name == "description" && !text.trim_start().starts_with(['"', '\'', '|', '>']) {
        text
    } else {
        let fields: Result<HashMap<String, Option<String>>, _> =
            serde_saphyr::from_str(&format!("{name}: {text}\n"));
        fields
            .map_err(|error| format!("`{name}` is not valid YAML: {error}"))?
            .remove(name)
            .flatten()
            .unwrap_or_default()
    };
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(super) fn read(text: &str) -> Result<(String, String), String> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Err("it must begin with front matter between two lines of ---, holding `name` and `description`".into());
    }
    let lines: Vec<_> = lines
        .take_while(|line| !is_fence(line))
        .take(FRONT_MATTER_BYTES)
        .collect();
    if lines.iter().map(|line| line.len() + 1).sum::<usize>() >= FRONT_MATTER_BYTES {
        return Err(format!(
            "the front matter is longer than {FRONT_MATTER_BYTES} bytes"
        ));
    }
    let name = field(&lines, "name")?;
    let description = field(&lines, "description")?;

    let suits_a_folder = name
        .chars()
        .all(|c| c.is_alphanumeric() || "-_".contains(c))
        && name.len() <= 255;
    if !(1..=NAME_CHARS).contains(&name.chars().count()) || !suits_a_folder {
        return Err(format!(
            "`name` must be 1 to {NAME_CHARS} letters, digits, hyphens or underscores, such as sales-report"
        ));
    }
    if !(1..=DESCRIPTION_CHARS).contains(&description.chars().count()) {
        return Err(format!(
            "`description` must be 1 to {DESCRIPTION_CHARS} characters that say when to use the skill"
        ));
    }
    Ok((name, description))
}
