//! Some servers cut text between the two halves of a UTF-16 pair, and send each as a JSON escape in
//! an event of its own. Neither event can then be parsed.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = 6;
const HIGH: std::ops::Range<u16> = 0xd800..0xdc00;
const LOW: std::ops::Range<u16> = 0xdc00..0xe000;

#[derive(Default)]
pub(crate) struct Surrogates {
    /// The first half that ended a string of an earlier event.
    held: Option<u16>,
}

/// The code unit of the `\uXXXX` that `text` begins with.
fn unit_at(text: &str) -> Option<u16> {
    u16::from_str_radix(text.get(..ESCAPE_BYTES)?.strip_prefix("\\u")?, 16).ok()
}

impl Surrogates {
    /// The event with a trailing half moved on to the next one, and halves that stay alone replaced.
    pub fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        if !json.contains("\\ud") && !json.contains("\\uD") {
            return json.into();
        }
        let earlier = self.held.take();
        let mut mended = String::with_capacity(json.len());
        let mut rest = json;
        while let Some(start) = rest.find('\\') {
            mended.push_str(&rest[..start]);
            rest = &rest[start..];
            let Some(unit) = unit_at(rest).filter(|unit| (HIGH.start..LOW.end).contains(unit))
            else {
                let length = if rest.starts_with("\\\\") { 2 } else { 1 };
                mended.push_str(&rest[..length]);
                rest = &rest[length..];
                continue;
            };
            rest = &rest[ESCAPE_BYTES..];
            let units = match (unit_at(rest), earlier) {
                (Some(low), _) if HIGH.contains(&unit) && LOW.contains(&low) => {
                    rest = &rest[ESCAPE_BYTES..];
                    vec![unit, low]
                }
                _ if HIGH.contains(&unit) && rest.starts_with('"') => {
                    self.held = Some(unit);
                    Vec::new()
                }
                (_, Some(high)) if LOW.contains(&unit) && mended.ends_with('"') => vec![high, unit],
                _ => vec![unit],
            };
            mended.push_str(&String::from_utf16_lossy(&units));
        }
        (mended + rest).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_are_joined_or_replaced_and_other_escapes_are_kept() {
        let events = [
            (r#""a\ud83d\udcc8\n\u00e9""#, r#""a📈\n\u00e9""#),
            (r#""\\ud83d\"\uD83D""#, r#""\\ud83d\"""#),
            ("{}", "{}"),
            (r#"["\udcc8!", "\udcc8"]"#, r#"["📈!", "📈"]"#),
            (r#""\udcc8 \ud83d b\ud"#, "\"\u{fffd} \u{fffd} b\\ud"),
        ];
        let mut surrogates = Surrogates::default();
        for (event, expected) in events {
            assert_eq!(surrogates.mend(event), expected);
        }
    }
}
