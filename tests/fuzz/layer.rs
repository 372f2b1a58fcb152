//! Whatever a sandbox sends as a layer, reading and folding it gives a layer or an error.
#![no_main]

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, executor::block_on, stream};
use myelin_layers::{Encoder, Frame, Section, Source, fold, frames};

/// These bytes as a section's records, so that the fuzzer gets past the compression.
fn encoded(section: Section, records: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(section, &mut bytes);
    records.iter().for_each(|byte| encoder.push(byte).unwrap());
    encoder.finish().unwrap();
    bytes
}

fn read(bytes: Vec<u8>) -> stream::BoxStream<'static, std::io::Result<Frame>> {
    frames(stream::iter([Ok(Bytes::from(bytes))])).boxed()
}

libfuzzer_sys::fuzz_target!(|layers: Vec<(&[u8], &[u8])>| {
    for (raw, _) in &layers {
        block_on(read(raw.to_vec()).try_for_each(async |frame| frame.changes().map(drop))).ok();
    }
    let sources = layers.iter().take(4).map(|(index, content)| Source {
        index: read(encoded(Section::Index, index)),
        content: read(encoded(Section::Content, content)),
    });
    let mut folded = Vec::new();
    if let Ok(extent) = block_on(fold(sources.collect(), layers.len() % 2 == 0, &mut folded)) {
        assert_eq!(extent.bytes, folded.len() as u64);
        let index = read(folded.split_off(extent.index_at as usize));
        block_on(index.try_for_each(async |frame| frame.changes().map(drop))).unwrap();
    }
});
