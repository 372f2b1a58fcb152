//! Properties of the pure parts, from a fixed seed.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use myelin_agent::{Shown, transcript};
use myelin_domain::{
    content::{Block, Call},
    id::{SessionId, TurnId},
    log::{Body, Cursor, Prompt, Record},
    model::Model,
    providers::Api,
    session::merge_metadata,
    testing,
    text::{clip, file_name, fit_file_name},
    time::Time,
    turn::StopReason,
};
use myelin_llm::{Error, Message, Reply, read_reply};
use myelin_store::ListCursor;
use proptest::{collection, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

/// What every provider demands of a conversation.
pub fn assert_valid_prompt(messages: &[Message]) {
    let mut unanswered: Vec<&str> = Vec::new();
    for message in messages {
        let answered: Vec<_> = match message {
            Message::Results(results) => results
                .iter()
                .inspect(|result| assert!(!result.text.trim().is_empty()))
                .map(|result| result.call_id)
                .collect(),
            _ => Vec::new(),
        };
        assert_eq!(
            std::mem::take(&mut unanswered),
            answered,
            "calls and results do not pair up"
        );
        if let Message::Assistant { blocks, .. } = message {
            assert!(
                blocks
                    .iter()
                    .any(|block| matches!(block, Block::Text { .. } | Block::Call(_))),
                "a reply is empty"
            );
            for block in blocks {
                match block {
                    Block::Call(call) => unanswered.push(&call.id),
                    Block::Text { text } => {
                        assert!(!text.trim().is_empty(), "blank text is replayed")
                    }
                    _ => {}
                }
            }
        }
    }
    assert!(
        unanswered.is_empty()
            && matches!(
                messages.first(),
                None | Some(Message::User(_) | Message::Note(_))
            )
    );
}

fn any_record() -> impl Strategy<Value = Record> {
    let body = prop_oneof![
        Just(testing::prompt("p")),
        Just(Body::Steer(Prompt {
            content: "s".into(),
            ..Prompt::default()
        })),
        Just(testing::reply()),
        "[ a\n]{0,2}".prop_map(|text| testing::text(&text)),
        Just(testing::thinking("t")),
        ("[a-d]", "bash|task").prop_map(|(id, name)| testing::call(&id, &name)),
        "[a-d]".prop_map(|id| testing::started(&id)),
        ("[a-d]", "[ a]?").prop_map(|(id, text)| testing::result(&id, &text)),
        Just(Body::Notice { text: "n".into() }),
        Just(testing::compacted("s")),
        Just(testing::refused()),
    ];
    let parent = proptest::option::weighted(0.2, Just("a"));
    (parent, body).prop_map(|(parent, body)| Record::under(parent, body))
}

fn sse(events: impl IntoIterator<Item = Value>, ending: &str) -> Vec<u8> {
    events
        .into_iter()
        .map(|event| format!(": comment{ending}data: {event}{ending}{ending}"))
        .collect::<String>()
        .into_bytes()
}

/// One reply in either wire format: thinking, text and a call, each in the pieces given.
fn wire(api: Api, pieces: &[String], ending: &str) -> Vec<u8> {
    if api == Api::ChatCompletions {
        let chunk = |delta: Value| json!({"choices": [{"delta": delta}]});
        let call = |function: Value| {
            chunk(json!({"tool_calls": [{"index": 0, "id": "c", "function": function}]}))
        };
        let events = (pieces
            .iter()
            .map(|piece| chunk(json!({"reasoning_content": piece}))))
        .chain(pieces.iter().map(|piece| chunk(json!({"content": piece}))))
        .chain([call(json!({"name": "bash"}))])
        .chain(pieces.iter().map(|piece| call(json!({"arguments": piece}))));
        return sse(
            events.chain([json!({"choices": [{"finish_reason": "stop"}]})]),
            ending,
        );
    }
    let kinds = [
        (json!({"type": "thinking"}), "thinking"),
        (json!({"type": "text"}), "text"),
        (
            json!({"type": "tool_use", "id": "c", "name": "bash"}),
            "partial_json",
        ),
    ];
    let blocks = kinds.into_iter().enumerate().flat_map(|(index, (start, field))| {
        let deltas = pieces
            .iter()
            .map(move |piece| json!({"type": "content_block_delta", "index": index, "delta": {field: piece}}));
        let start = json!({"type": "content_block_start", "index": index, "content_block": start});
        [start].into_iter().chain(deltas).chain([json!({"type": "content_block_stop", "index": index})])
    });
    sse(
        blocks.chain([
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
            json!({"type": "message_stop"}),
        ]),
        ending,
    )
}

fn parse(api: Api, bytes: &[u8], sizes: &[usize]) -> Result<(Reply, String), Error> {
    let mut rest = Bytes::copy_from_slice(bytes);
    let mut sizes = sizes.iter().cycle();
    let chunks = std::iter::from_fn(|| {
        (!rest.is_empty()).then(|| Ok(rest.split_to(rest.len().min(*sizes.next().unwrap()))))
    });
    let mut reply = Reply::default();
    let mut streamed = BTreeMap::new();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(read_reply(
        api,
        &Model::scripted().profile,
        futures::stream::iter(chunks),
        Duration::from_secs(9),
        &mut reply,
        &mut |position, block| {
            if block.call().is_none() {
                streamed.insert(position, block.written().to_owned());
            }
        },
    ))?;
    Ok((reply, streamed.into_values().collect()))
}

fn any_api() -> impl Strategy<Value = Api> {
    prop_oneof![Just(Api::ChatCompletions), Just(Api::AnthropicMessages)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_merge_patch_sets_removes_and_keeps(
        current in collection::btree_map("[a-z]", ".{0,3}", 0..=16),
        patch in collection::btree_map("[a-z]", proptest::option::of(".{0,3}"), 0..20),
    ) {
        let keys = current.keys().chain(patch.keys());
        let value = |key: &String| patch.get(key).cloned().unwrap_or_else(|| current.get(key).cloned());
        let expected: BTreeMap<_, _> = keys.filter_map(|key| Some((key.clone(), value(key)?))).collect();
        let merged = merge_metadata(&current, &patch);
        prop_assert_eq!(&merged, &(expected.len() <= 16).then_some(expected));
        prop_assert_eq!(merged.as_ref().and_then(|merged| merge_metadata(merged, &patch)), merged);
    }

    #[test]
    fn cursors_survive_their_text_and_listings_sort_by_it(seq in 1..1u64 << 40, index: u32, text_seen in 0..3usize << 20, times in [0..1i64 << 55, 0..1i64 << 55]) {
        let cursor = Cursor { seq, index, text_seen };
        prop_assert_eq!(cursor.to_string().parse(), Ok(cursor));
        prop_assert_eq!(format!("c{seq:x}-{index:x}").parse(), Ok(Cursor { text_seen: 0, ..cursor }));
        let [a, b] = times.map(|time| ListCursor(Time(time), SessionId::random()));
        prop_assert_eq!(a.to_string().parse(), Ok(a));
        prop_assert_eq!(a.cmp(&b), a.to_string().cmp(&b.to_string()));
    }

    #[test]
    fn a_turns_id_is_a_version_4_uuid_that_knows_its_place(seq in 0..1u64 << 40) {
        let id: TurnId = TurnId::starting_at(seq).to_string().parse().unwrap();
        prop_assert_eq!((id.first_seq(), id.0.get_version_num()), (seq, 4));
    }

    #[test]
    fn any_records_at_all_make_a_valid_prompt(records in collection::vec(any_record(), 0..40)) {
        let mut fold = testing::fold([testing::prompt("p"), testing::reply(), testing::call("a", "task"), testing::started("a")]);
        for record in &records {
            fold.apply(record);
            for conversation in [None, Some("a")].into_iter().filter_map(|parent| fold.conversation_under(parent)) {
                assert_valid_prompt(&transcript::messages(conversation, &Shown::default(), true));
            }
        }
        for withheld in fold.conversation.omissions() {
            let mut conversation = fold.conversation.clone();
            conversation.withhold(&withheld);
            assert_valid_prompt(&transcript::messages(&conversation, &Shown::default(), true));
        }
        fold.loose_ends().iter().for_each(|record| fold.apply(record));
        prop_assert!(fold.loose_ends().is_empty());
    }

    #[test]
    fn a_reply_is_the_same_however_its_bytes_are_split(
        api in any_api(),
        pieces in collection::vec("[a \"\n\r\u{2028}中😀]{1,5}", 1..6),
        ending in "\n|\r\n",
        sizes in collection::vec(1..40usize, 1..8),
    ) {
        let (reply, streamed) = parse(api, &wire(api, &pieces, &ending), &sizes).unwrap();
        let text = pieces.concat();
        let call = Block::Call(Call { id: "c".into(), name: "bash".into(), arguments: text.clone(), ..Call::default() });
        prop_assert_eq!(reply.blocks, [Block::Thinking { text: text.clone(), signature: None }, Block::Text { text: text.clone() }, call]);
        prop_assert_eq!((reply.stop, streamed), (Some(StopReason::EndTurn), text.repeat(2)));
    }

    #[test]
    fn a_stream_that_is_cut_short_is_never_a_whole_reply(api in any_api(), cut: proptest::sample::Index) {
        let bytes = wire(api, &["中文".into(), "text".into()], "\n");
        prop_assert!(matches!(parse(api, &bytes[..cut.index(bytes.len() - 2)], &[7]), Err(Error::Retry(..))));
    }

    #[test]
    fn clipping_keeps_the_head_and_the_tail(text in "[a中😀]{0,60}", limit in 0..200usize) {
        let clipped = clip(&text, limit);
        let (head, tail) = clipped.split_once("\n[").map_or((clipped.as_str(), ""), |(head, rest)| (head, rest.split_once("]\n").unwrap().1));
        prop_assert!(text.starts_with(head) && text.ends_with(tail));
        prop_assert!((limit.min(text.len()).saturating_sub(7)..=limit).contains(&(head.len() + tail.len())));
    }

    #[test]
    fn no_name_leaves_its_folder(name in "[./\\\\a中\0 ]{0,300}") {
        let name = fit_file_name(&file_name(&name), "");
        prop_assert!(name.len() <= 255 && !name.contains(['/', '\\', '\0']) && !["", ".", ".."].contains(&name.as_str()));
    }
}
