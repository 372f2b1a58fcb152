//! Keeping a server's header values out of whatever it says back.

use std::{cmp::Reverse, collections::BTreeMap};

use myelin_outbound::spellings;

const MASKED: &str = "[masked]";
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
            let is_named_so = CREDENTIAL_WORDS
                .iter()
                .any(|word| name.to_lowercase().contains(word));
            forms.extend(spellings(name, value).into_iter().map(|text| Form {
                is_credential: is_named_so || text.len() >= LONG,
                text,
            }));
        }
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
