//! Keeping a server's header values out of whatever it says back.

use std::{cmp::Reverse, collections::BTreeMap};

use myelin_domain::text::quote;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const MASKED: &str = "[masked]";
/// A shorter value, such as `true` or `v2`, would match ordinary text, and keeps no secret.
const SHORTEST: usize = 6;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Each secret in each form that a server may quote it in, longest first.
pub(super) struct Mask(Vec<String>);

impl Mask {
    pub fn of(headers: &BTreeMap<String, String>) -> Self {
        let mut forms = Vec::new();
        for (name, value) in headers {
            // A server often quotes the token without its scheme, or one cookie's value alone.
            let mut secrets = vec![value.trim()];
            if name.eq_ignore_ascii_case("cookie") {
                secrets.extend(
                    value
                        .split(';')
                        .filter_map(|pair| Some(pair.split_once('=')?.1.trim())),
                );
            } else {
                secrets.extend(value.trim().split_once(' ').map(|(_, token)| token.trim()));
            }
            for secret in secrets
                .into_iter()
                .filter(|secret| secret.len() >= SHORTEST)
            {
                let quoted = quote(secret);
                let in_json = &quoted[1..quoted.len() - 1];
                let in_url = utf8_percent_encode(secret, IN_URL).to_string();
                forms.extend([
                    secret.to_owned(),
                    in_json.to_owned(),
                    in_json.replace('/', "\\/"),
                    in_url,
                ]);
            }
        }
        forms.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self(forms)
    }

    pub fn apply(&self, text: &str) -> String {
        self.0
            .iter()
            .fold(text.to_owned(), |text, form| text.replace(form, MASKED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_however_it_is_quoted() {
        let headers = [
            ("Authorization", "Bearer ab/cd+ef"),
            ("Cookie", "a=1; id=session-id"),
            ("X-Version", "v2"),
        ];
        let mask = Mask::of(
            &headers
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
        );
        for secret in [
            "Bearer ab/cd+ef",
            "ab/cd+ef",
            r"ab\/cd+ef",
            "ab%2Fcd%2Bef",
            "session-id",
        ] {
            assert_eq!(
                mask.apply(&format!("v2 refused {secret}.")),
                "v2 refused [masked]."
            );
        }
    }
}
