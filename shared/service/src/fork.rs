//! Copying a session's history and workspace into a new, independent session.

use futures::TryStreamExt;
use myelin_domain::{
    id::{EventId, SessionId, SessionKey, TurnId},
    log::{Block, Body, Entry, Head, Record},
    session::{Labels, Setup, State},
    tenant::Project,
    turn::Outcome,
};
use myelin_store::{Commit, Session, object_keys};

use crate::{Error, Result, Service, sessions::LAST_WRITER_GONE};

const ENTRIES_AT_ONCE: usize = 100;

pub struct Fork {
    /// The last event to copy.
    pub up_to: Option<EventId>,
    pub model_id: Option<String>,
    pub title: Option<String>,
}

impl Service {
    /// The fork is built hidden, and published only if all went well and its source still exists.
    pub async fn fork(
        &self,
        project: &Project,
        source: &Session,
        fork: Fork,
    ) -> Result<(Session, Setup)> {
        if let Some(model_id) = &fork.model_id {
            self.require_model(project, model_id).await?;
        }
        let key = SessionKey {
            project: project.id,
            session: SessionId::random(),
        };
        let now = self.now();
        let model_id = fork
            .model_id
            .clone()
            .unwrap_or_else(|| source.state.model_id.clone());
        let hidden = State {
            purge_at: Some(now + LAST_WRITER_GONE),
            ..State::new(model_id, now)
        };
        self.store.reserve(key, &hidden).await?;

        let built = self.build_fork(source, key, &hidden, fork).await;
        let published = match built {
            // A failure here may have committed all the same, so only the sweeper can tell whether to clear up.
            Ok(built) => (self
                .store
                .publish_fork(&built.0, &hidden, source.key)
                .await?
                == Commit::Done)
                .then_some(built)
                .ok_or(Error::SessionNotFound),
            Err(error) => Err(error),
        };
        if published.is_err() {
            let _or_else_the_sweeper = self.store.purge(key).await;
        }
        published
    }

    async fn build_fork(
        &self,
        source: &Session,
        key: SessionKey,
        hidden: &State,
        fork: Fork,
    ) -> Result<(Session, Setup)> {
        let mut state = State {
            purge_at: None,
            ..hidden.next()
        };
        let mut entries = self.history(source.key, &source.state, 1..=u64::MAX, false, None);
        let mut turn = Vec::new();
        let mut copies = Vec::new();
        let mut reached = false;
        loop {
            let entry = entries.try_next().await?;
            let is_last = entry.is_none();
            turn.extend(entry);
            if is_last || turn.last().is_some_and(Entry::ends_turn) {
                reached = fork.up_to.is_some_and(|event| cut(&mut turn, event));
                copy_turn(std::mem::take(&mut turn), &mut state, &mut copies);
            }
            if is_last || reached || copies.len() >= ENTRIES_AT_ONCE {
                let files = copies
                    .iter()
                    .flat_map(|entry| &entry.records)
                    .flat_map(|record| match &record.body {
                        Body::Prompt(prompt) => prompt.files.as_slice(),
                        Body::File { file, .. } => std::slice::from_ref(file),
                        _ => &[],
                    });
                let files = files.map(|file| file.id).collect();
                tokio::try_join!(
                    self.store.put_entries(key, &copies),
                    self.store.attach_files(key, files)
                )?;
                copies.clear();
            }
            if is_last || reached {
                break;
            }
        }
        if let Some(event) = fork.up_to.filter(|_| !reached) {
            return Err(Error::missing("event", event));
        }
        state.workspace = self.copy_workspace(source.key, key).await?;
        if self.now() > hidden.created_at + LAST_WRITER_GONE / 2 {
            return Err(myelin_store::Error::Unavailable(
                "the fork took so long that it may be purged".into(),
            )
            .into());
        }
        let setup = self.store.setup(source).await?;
        let metadata = source.labels.metadata.clone();
        let labels = Labels {
            metadata,
            title: fork.title,
            tag: None,
            updated_at: state.created_at,
        };
        let mut session = self.store.draft(key, state, labels, &setup).await?;
        session.first_prompt = source
            .first_prompt
            .clone()
            .filter(|_| session.state.latest_turn > 0);
        Ok((session, setup))
    }

    /// A running turn removes an archive once it has published the next, so a miss means: look again.
    async fn copy_workspace(&self, from: SessionKey, to: SessionKey) -> Result<Option<String>> {
        let mut missed = None;
        loop {
            let Some(name) = self.state(from).await?.workspace else {
                return Ok(None);
            };
            if missed.as_ref() == Some(&name) {
                return Err(myelin_store::Error::Unreadable(
                    "the session's workspace archive is missing".into(),
                )
                .into());
            }
            if self
                .store
                .objects
                .copy(
                    &object_keys::workspace(from, &name),
                    &object_keys::workspace(to, &name),
                )
                .await?
            {
                return Ok(Some(name));
            }
            missed = Some(name);
        }
    }
}

/// Drops what follows `event` in a turn. False if the event is not in it. A cut at the final answer keeps the end.
fn cut(turn: &mut [Entry], event: EventId) -> bool {
    let records = || turn.iter().flat_map(|entry| &entry.records);
    let Some(position) = records().position(|record| record.id == event) else {
        return false;
    };
    let mut rest = records()
        .skip(position)
        .filter_map(|record| match &record.body {
            Body::Block { block, .. } => Some(block),
            _ => None,
        });
    let at_answer = records()
        .nth(position)
        .is_some_and(|record| record.shown_text().is_some())
        && matches!((rest.next(), rest.next()), (Some(Block::Text { .. }), None));
    let mut seen = 0;
    for entry in turn {
        entry.records.retain(|record| {
            seen += 1;
            seen <= position + 1 || (at_answer && matches!(record.body, Body::End { .. }))
        });
    }
    true
}

/// Gives a turn new ids and new places in the log, without its sub-agents and its bookkeeping, and closes it if it is open.
fn copy_turn(turn: Vec<Entry>, state: &mut State, copies: &mut Vec<Entry>) {
    let Some(last_at) = turn.last().map(|entry| entry.at) else {
        return;
    };
    state.latest_turn = state.tail + 1;
    let id = TurnId::starting_at(state.latest_turn);
    let is_closed = turn.last().is_some_and(Entry::ends_turn);
    let ending = [
        Body::WorkspaceSaved,
        Body::End {
            outcome: Outcome::Cancelled,
            usage: None,
        },
    ];
    let closing = (!is_closed).then(|| (last_at, ending.map(Record::new).to_vec()));
    for (at, records) in turn
        .into_iter()
        .map(|entry| (entry.at, entry.records))
        .chain(closing)
    {
        let bodies = records
            .into_iter()
            .filter(|record| record.parent.is_none())
            .filter_map(|record| match record.body {
                Body::Resumed | Body::Retrying { .. } | Body::Waiting { .. } => None,
                Body::SandboxReady { .. } => None,
                Body::Block {
                    block,
                    partial,
                    hidden,
                    ..
                } => Some(Body::Block {
                    block,
                    streamed: 0,
                    partial,
                    hidden,
                }),
                body => Some(body),
            });
        let records: Vec<_> = bodies.map(Record::new).collect();
        if records
            .iter()
            .any(|record| matches!(record.body, Body::Compacted { .. }))
        {
            state.context_from = state.latest_turn;
        }
        if !records.is_empty() {
            copies.push(Head::after_permanent(state.tail).entry(0, id, at, records));
            state.tail += 1;
        }
    }
}
