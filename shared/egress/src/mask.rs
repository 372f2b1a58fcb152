//! Overwriting a credential in what its host says back. Lengths stay as they are, so a reply's
//! `Content-Length` still holds.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};

pub(crate) struct Mask {
    forms: Vec<String>,
    finder: AhoCorasick,
}

/// The end of a body so far, which may turn out to be the start of a secret.
#[derive(Default)]
struct Held {
    original: Vec<u8>,
    masked: Vec<u8>,
}

impl Mask {
    pub fn of(forms: Vec<String>) -> Self {
        let finder = AhoCorasick::new(&forms).expect("a session's credentials are few and short");
        Self { forms, finder }
    }

    fn overwrite(&self, original: &[u8], masked: &mut [u8]) {
        for found in self.finder.find_overlapping_iter(original) {
            masked[found.range()].fill(b'*');
        }
    }

    pub fn apply(&self, original: &[u8]) -> Vec<u8> {
        let mut masked = original.to_vec();
        self.overwrite(original, &mut masked);
        masked
    }

    /// Gives all that can be passed on now.
    fn push(&self, held: &mut Held, chunk: &[u8]) -> Bytes {
        held.original.extend_from_slice(chunk);
        held.masked.extend_from_slice(chunk);
        self.overwrite(&held.original, &mut held.masked);
        let begun = |form: &String| {
            (1..form.len()).rfind(|&length| held.original.ends_with(&form.as_bytes()[..length]))
        };
        let passed = held.original.len() - self.forms.iter().filter_map(begun).max().unwrap_or(0);
        held.original.drain(..passed);
        let rest = held.masked.split_off(passed);
        std::mem::replace(&mut held.masked, rest).into()
    }

    pub fn stream<E>(
        self: Arc<Self>,
        chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> impl Stream<Item = Result<Bytes, E>> {
        stream::try_unfold(Some((self, chunks, Held::default())), async |state| {
            let Some((mask, mut chunks, mut held)) = state else {
                return Ok(None);
            };
            Ok(Some(match chunks.try_next().await? {
                Some(chunk) => (mask.push(&mut held, &chunk), Some((mask, chunks, held))),
                None => (held.masked.into(), None),
            }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_masked_alike_however_it_is_cut() {
        let mask = Mask::of(vec!["abcabd".into(), "bd-xyz".into()]);
        let body = b"abcabcabd-xyz abcabd-x abcab";
        assert_eq!(mask.apply(body), b"abc********** ******-x abcab");
        for size in 1..body.len() {
            let mut held = Held::default();
            let mut passed: Vec<u8> = body
                .chunks(size)
                .flat_map(|chunk| mask.push(&mut held, chunk))
                .collect();
            passed.extend(held.masked);
            assert_eq!(passed, mask.apply(body), "in pieces of {size}");
        }
    }
}
