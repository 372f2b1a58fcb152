//! What crosses a sandbox's network: a TLS hello, a page, and a reply that may hold a credential.
#![no_main]

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::{TryStreamExt, executor::block_on, stream};

// By path, since they are private to their crate.
#[path = "../../shared/egress/src"]
#[allow(dead_code)]
mod egress {
    pub mod hello;
    pub mod markdown;
    pub mod mask;
}

const SECRET: &str = "abab";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok((read, _)) = block_on(egress::hello::read_hello(&mut &data[..])) {
        assert!(data.starts_with(&read));
    }

    let base = url::Url::parse("https://example.com/a/").unwrap();
    egress::markdown::of_html(&String::from_utf8_lossy(data), base);

    let mask = Arc::new(egress::mask::Mask::of(vec![SECRET.to_owned()]));
    let whole = mask.apply(data);
    assert!(!String::from_utf8_lossy(&whole).contains(SECRET));
    let chunks = data.chunks(3).map(|chunk| Ok::<_, Infallible>(Bytes::copy_from_slice(chunk)));
    let pieces: Vec<_> = block_on(mask.stream(stream::iter(chunks)).try_collect()).unwrap();
    assert_eq!(pieces.concat(), whole);
});
