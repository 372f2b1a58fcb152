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

/// A value this long is taken for a credential under any name.
const LONG: usize = 20;
const CREDENTIAL_WORDS: [&str; 8] = [
    "auth",
    "cookie",
    "credential",
    "key",
    "pass",
    "secret",
    "signature",
    "token",
];

/// Each value in each form that a server may quote it in, longest first.
pub(super) struct Mask(Vec<Form>);

struct Form {
    text: String,
    is_credential: bool,
}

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
                let is_credential = secret.len() >= LONG
                    || CREDENTIAL_WORDS
                        .iter()
                        .any(|word| name.to_lowercase().contains(word));
                let texts = [
                    secret.to_owned(),
                    in_json.to_owned(),
                    in_json.replace('/', "\\/"),
                    in_url,
                ];
                forms.extend(texts.map(|text| Form {
                    text,
                    is_credential,
                }));
            }
        }
        forms.dedup_by(|a, b| a.text == b.text && a.is_credential == b.is_credential);
        forms.sort_by_key(|form| Reverse(form.text.len()));
        Self(forms)
    }

    pub fn in_error(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, form| {
            text.replace(&form.text, MASKED)
        })
    }

    /// Masks credentials alone. A value such as `production` may well be part of the data.
    pub fn in_data(&self, text: &str) -> String {
        let credentials = self.0.iter().filter(|form| form.is_credential);
        credentials.fold(text.to_owned(), |text, form| {
            text.replace(&form.text, MASKED)
        })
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
            ("X-Env", "production"),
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
                mask.in_data(&format!("v2 refused {secret}.")),
                "v2 refused [masked]."
            );
        }
        assert_eq!(
            [mask.in_data("production"), mask.in_error("production")],
            ["production", MASKED]
        );
    }
}
