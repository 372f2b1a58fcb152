//! What one reader has not seen yet, of the log and of text that is still only in a worker's memory.
//!
//! A cursor into such text is a count of bytes, which the same text takes up once it is stored. That
//! rests on two things that the worker does. It stores a reply's text in the order that it streamed
//! it. And the first permanent entry after any text either holds the rest of it, or voids it.

use crate::{
    fragments::Fragments,
    id::EventId,
    log::{Cursor, Entry},
    projection::{Deltas, Projection, Update, UpdateKind},
    time::Time,
};

pub struct Reader {
    projection: Projection,
    resumed_at: Option<Cursor>,
    /// How many bytes of text it has been shown beyond the entries that it has read.
    ahead: usize,
}

impl Reader {
    /// With a cursor, the first entry to give it is that cursor's.
    pub fn new(resumed_at: Option<Cursor>) -> Self {
        Self {
            projection: Projection::default(),
            resumed_at,
            ahead: resumed_at.map_or(0, |cursor| cursor.text_seen),
        }
    }

    /// What is new in the next entry.
    pub fn stored(&mut self, entry: &Entry, deltas: Deltas) -> Vec<Update> {
        let text_seen = self.ahead;
        let mut updates = self.projection.project(entry, deltas);
        updates.retain_mut(|update| {
            let was_ahead = self.ahead > 0;
            let is_new = match &mut update.kind {
                UpdateKind::BlockStart(_) if was_ahead => false,
                UpdateKind::Delta { text, .. } if was_ahead => {
                    let seen = text
                        .drain(..text.ceil_char_boundary(self.ahead))
                        .as_str()
                        .len();
                    self.ahead = self.ahead.saturating_sub(seen);
                    !text.is_empty()
                }
                kind if kind.is_streamed_text() && text_seen > 0 => true,
                _ => self.is_after_cursor(update.cursor),
            };
            if self.ahead > 0 {
                update.cursor.text_seen = text_seen;
            }
            is_new
        });
        if entry.is_permanent() {
            self.ahead = 0;
        }
        updates
    }

    fn is_after_cursor(&self, cursor: Cursor) -> bool {
        self.resumed_at
            .is_none_or(|seen| (cursor.seq, cursor.index) > (seen.seq, seen.index))
    }

    /// What is new in `text`, which has been streamed since `last`, the latest entry that it read.
    pub fn unstored(&mut self, last: &Entry, text: &Fragments, now: Time) -> Vec<Update> {
        let mut updates = Vec::new();
        for (block, text) in text.after(self.ahead) {
            self.ahead += text.len();
            let cursor = Cursor {
                seq: last.seq + 1,
                index: 0,
                text_seen: self.ahead,
            };
            let update = |kind| Update {
                cursor,
                id: EventId::random(),
                turn: last.turn,
                at: now,
                parent_call_id: None,
                kind,
            };
            updates.extend(
                self.projection
                    .fragment(block, text)
                    .into_iter()
                    .map(update),
            );
        }
        updates
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        content::Block,
        event::{Event, Kind},
        id::TurnId,
        log::{Body, Channel, Head, Record, Retry},
        projection::BlockRef,
        testing,
        turn::RetryReason,
    };

    type Frames = Vec<(Cursor, Kind)>;

    /// A worker's log and memory, with a reader who is shown everything at once.
    struct Live {
        log: Vec<Entry>,
        unstored: Fragments,
        reader: Reader,
        frames: Frames,
    }

    fn frames(updates: Vec<Update>) -> impl Iterator<Item = (Cursor, Kind)> {
        updates
            .into_iter()
            .filter_map(|update| Some((update.cursor, Event::of(update)?.kind)))
    }

    impl Live {
        fn new() -> Self {
            let mut live = Self {
                log: Vec::new(),
                unstored: Fragments::default(),
                reader: Reader::new(None),
                frames: Vec::new(),
            };
            live.store(vec![Record::new(Body::Started)]);
            live
        }

        fn say(&mut self, block: BlockRef, text: &str) {
            self.unstored.push(block, text);
            let last = self.log.last().unwrap();
            self.frames
                .extend(frames(self.reader.unstored(last, &self.unstored, Time(0))));
        }

        fn store(&mut self, records: Vec<Record>) {
            let head = self
                .log
                .last()
                .map_or(Head::after_permanent(0), Head::after);
            let entry = head.entry(1, TurnId(uuid::Uuid::nil()), Time(0), records);
            self.unstored.remove_first(if entry.is_permanent() {
                usize::MAX
            } else {
                entry.delta_bytes()
            });
            self.frames
                .extend(frames(self.reader.stored(&entry, Deltas::Shown)));
            self.log.push(entry);
        }

        fn resume(&self, cursor: Cursor) -> Frames {
            let mut reader = Reader::new(cursor.to_string().parse().ok());
            let rest = self.log.iter().filter(|entry| entry.seq >= cursor.seq);
            rest.flat_map(|entry| frames(reader.stored(entry, Deltas::Shown)))
                .collect()
        }

        /// From every frame, and from every frame of such a resumed stream, the whole reads as `expected`.
        fn assert_resumes(&self, seen: &[(Cursor, Kind)], from: usize, expected: &[&str]) {
            assert_eq!(shown(seen), expected);
            for position in from..seen.len() {
                let resumed = [&seen[..=position], &self.resume(seen[position].0)].concat();
                self.assert_resumes(&resumed, position + 1, expected);
            }
        }
    }

    /// The whole events, as a client ends up with them. Their deltas must have added up.
    fn shown(frames: &[(Cursor, Kind)]) -> Vec<&str> {
        let [mut thinking, mut message] = [String::new(), String::new()];
        let mut whole = Vec::new();
        for (_, kind) in frames {
            match kind {
                Kind::ThinkingDelta { delta, .. } => thinking += delta,
                Kind::MessageDelta { delta, .. } => message += delta,
                Kind::Thinking { content } => assert_eq!(*content, std::mem::take(&mut thinking)),
                Kind::Message { content, .. } => assert_eq!(*content, std::mem::take(&mut message)),
                Kind::Retrying { .. } => message.clear(),
                _ => {}
            }
            whole.extend(Some(kind.name()).filter(|name| !name.ends_with(".delta")));
        }
        whole
    }

    fn block(channel: Channel) -> BlockRef {
        BlockRef {
            id: EventId::random(),
            channel,
        }
    }

    fn delta(block: BlockRef, text: &str) -> Record {
        Record::new(Body::Delta {
            of: block.id,
            channel: block.channel,
            text: text.into(),
        })
    }

    fn whole(of: BlockRef, text: &str, streamed: usize) -> Record {
        let text = text.to_owned();
        let block = match of.channel {
            Channel::Thinking => Block::Thinking {
                text,
                signature: None,
            },
            Channel::Message => Block::Text { text },
        };
        Record {
            id: of.id,
            ..Record::new(Body::Block {
                block,
                streamed,
                partial: false,
                hidden: false,
            })
        }
    }

    #[test]
    fn every_cursor_resumes_exactly_however_the_text_was_stored() {
        let [thinking, message] = [Channel::Thinking, Channel::Message].map(block);
        let mut live = Live::new();
        live.say(thinking, "ab");
        live.say(thinking, "é");
        live.store(vec![delta(thinking, "ab")]);
        live.say(thinking, "c");
        live.say(message, "日本");
        live.say(message, "語");
        live.store(vec![
            Record::new(testing::reply()),
            whole(thinking, "abéc", 2),
            whole(message, "日本語です", 0),
            Record::new(testing::completed()),
        ]);
        let expected = [
            "turn.started",
            "agent.thinking",
            "agent.message",
            "turn.completed",
        ];
        live.assert_resumes(&live.frames, 0, &expected);
    }

    #[test]
    fn text_that_was_never_stored_takes_nothing_from_the_next_try() {
        let [lost, again] = [Channel::Message; 2].map(block);
        let mut live = Live::new();
        live.say(lost, "one ");
        live.say(lost, "two ");
        live.store(vec![delta(lost, "one ")]);
        live.store(vec![Record::new(Body::Retrying(Retry::at_once(
            RetryReason::WorkerLost,
            2,
        )))]);
        live.say(again, "uno ");
        live.store(vec![whole(again, "uno dos", 0)]);
        live.assert_resumes(
            &live.frames,
            0,
            &["turn.started", "turn.retrying", "agent.message"],
        );
    }

    #[test]
    fn a_made_up_offset_loses_no_whole_event() {
        let mut live = Live::new();
        live.store(vec![whole(block(Channel::Message), "日本", 0)]);
        for text_seen in [1, 4, u32::MAX as usize] {
            let frames = live.resume(Cursor {
                seq: 2,
                index: 0,
                text_seen,
            });
            assert_eq!(frames.last().unwrap().1.name(), "agent.message");
        }
    }
}
