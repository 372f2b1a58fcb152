//! Whatever a provider sends, the reply is the same however it is split, and its deltas add up to its text.
#![no_main]

use std::time::Duration;

use bytes::Bytes;
use myelin_domain::{content::Block, model::Model, providers::Api};
use myelin_llm::{Reply, read_reply};

/// Pieces of two wire formats, which bytes from 0x80 up stand for, so that the fuzzer gets past the JSON parser.
const PIECES: [&str; 16] = [
    r#"data: {"choices":[{"delta":{"content":""#,
    r#"data: {"choices":[{"delta":{"reasoning":""#,
    "\"}}]}\n\n",
    r#"data: {"choices":[{"delta":{"tool_calls":[{"#,
    r#""index":0,"#,
    r#""id":"a","#,
    r#""function":{"name":"f","arguments":""#,
    r#""function":{"arguments":""#,
    "\"}}]}}]}\n\n",
    "data: {\"choices\":[{\"finish_reason\":\"length\"}]}\n\n",
    "data: {\"type\":\"content_block_start\",\"content_block\":{\"type\":\"thinking\"}}\n\n",
    "data: {\"type\":\"content_block_start\",\"content_block\":{\"type\":\"tool_use\"}}\n\n",
    r#"data: {"type":"content_block_delta","delta":{"text":""#,
    "\"}}\n\n",
    "data: {\"type\":\"content_block_stop\"}\n\n",
    "data: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"x\"}}\n\ndata: {\"type\":\"message_stop\"}\n\n",
];

fn parse(api: Api, bytes: &[u8], size: usize) -> Option<Reply> {
    let chunks = futures::stream::iter(bytes.chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
    let mut reply = Reply::default();
    let length = |block: &Block| if let Block::Text { text } | Block::Thinking { text, .. } = block { text.len() } else { 0 };
    let mut streamed = std::collections::HashMap::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(read_reply(api, &Model::scripted().profile, chunks, Duration::MAX, &mut reply, &mut |position, block| _ = streamed.insert(position, length(block)))).ok()?;
    assert_eq!(reply.blocks.iter().map(length).sum::<usize>(), streamed.values().sum::<usize>());
    Some(reply)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let expand = |byte: &u8| PIECES.get(byte.wrapping_sub(0x80) as usize).map_or(vec![*byte], |piece| piece.as_bytes().to_vec());
    let bytes: Vec<u8> = data.iter().flat_map(expand).collect();
    for api in [Api::ChatCompletions, Api::AnthropicMessages, Api::OpenaiResponses] {
        assert_eq!(parse(api, &bytes, usize::MAX), parse(api, &bytes, 3));
    }
});
