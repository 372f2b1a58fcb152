//! What the worker holds of a turn while it runs it, and gives to the agent's loop.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_agent::{Halt, Host, Interrupt};
use myelin_domain::{
    config::Config,
    id::EventId,
    log::{Body, Channel, Entry, Prompt, Record, keep_newest_images},
    resource::{Delivered, File},
    session::State,
    turn::{Answer, WarningCode},
};
use myelin_sandbox::{Launcher, Sandbox};
use myelin_service::telemetry::metrics;
use myelin_store::Commit;
use tokio::time::Instant;

use crate::{
    journal::{Journal, lost},
    workspace::Workspace,
};

pub(crate) struct Turn<'a> {
    pub journal: &'a Journal,
    pub interrupt: &'a Interrupt,
    pub config: &'a Config,
    pub launcher: Option<&'a dyn Launcher>,
    /// As last committed. Nobody else changes it while the lease is held.
    pub state: State,
    pub prompt: Prompt,
    pub workspace: Option<Workspace>,
    records: Vec<Record>,
    turn_start: usize,
    /// How many of the records are stored; the rest are staged.
    stored: usize,
    began: Instant,
    steps: u32,
    model_calls: u32,
}

impl<'a> Turn<'a> {
    pub fn new(
        journal: &'a Journal,
        interrupt: &'a Interrupt,
        config: &'a Config,
        launcher: Option<&'a dyn Launcher>,
        state: State,
        entries: Vec<Entry>,
    ) -> Option<Self> {
        let records: Vec<_> = entries
            .into_iter()
            .flat_map(|entry| entry.records)
            .collect();
        let (turn_start, prompt) =
            records
                .iter()
                .enumerate()
                .rev()
                .find_map(|(position, record)| match &record.body {
                    Body::Prompt(prompt) => Some((position, prompt.clone())),
                    _ => None,
                })?;
        let stored = records.len();
        let began = Instant::now();
        let workspace = None;
        Some(Self {
            journal,
            interrupt,
            config,
            launcher,
            state,
            prompt,
            workspace,
            records,
            turn_start,
            stored,
            began,
            steps: 0,
            model_calls: 0,
        })
    }

    pub fn add(&mut self, body: Body) {
        self.stage(Record::new(body));
    }

    /// Says it once in a turn, however many workers come across it.
    pub fn warn(&mut self, code: WarningCode, message: String) {
        let body = Body::Warning { code, message };
        if !self.turn_records().iter().any(|record| record.body == body) {
            self.add(body);
        }
    }

    /// Hands over what is staged, for the caller to store.
    pub fn take_staged(&mut self) -> Vec<Record> {
        self.records[std::mem::replace(&mut self.stored, self.records.len())..].to_vec()
    }

    /// Takes what is staged out altogether, to be staged again later.
    pub fn unstage(&mut self) -> Vec<Record> {
        self.records.split_off(self.stored)
    }

    /// Stores what is staged together with a change of state and any delivered files.
    pub async fn commit(
        &mut self,
        edit: impl FnOnce(&mut State),
        files: &[File],
    ) -> Result<(), Halt> {
        let service = &self.journal.service;
        let key = self.journal.key;
        let mut after = State {
            lease_until: service.now() + self.config.limits.lease(),
            ..self.state.next()
        };
        edit(&mut after);
        if self.stored == self.records.len() {
            self.add(Body::Resumed);
        }
        let records = self.take_staged();
        let before = &self.state;
        let store = async |entry: Entry| {
            after.tail = entry.seq;
            let mut change = service.store.change(key, before, &after).append(&entry);
            for file in files {
                change = change
                    .put(key.project, file)
                    .put(key, &Delivered(file.clone()));
            }
            if change.commit().await.map_err(lost)? != Commit::Done {
                return Err(Halt::Lost);
            }
            service.announce(key, entry);
            Ok(true)
        };
        self.journal.write(|| records, store).await?;
        self.state = after;
        Ok(())
    }
}

#[async_trait]
impl Host for Turn<'_> {
    fn records(&self) -> &[Record] {
        &self.records
    }

    fn turn_records(&self) -> &[Record] {
        &self.records[self.turn_start..]
    }

    fn stage(&mut self, record: Record) {
        if matches!(
            record.body,
            Body::Retrying {
                reason: myelin_domain::turn::RetryReason::ModelError,
                ..
            }
        ) {
            metrics(&[("ModelRetries", 1)]);
        }
        let has_image = record.has_image();
        self.records.push(record);
        if has_image {
            keep_newest_images(self.records.iter_mut());
        }
    }

    async fn flush(&mut self) -> Result<(), Halt> {
        let compacts = |record: &Record| {
            record.parent.is_none() && matches!(record.body, Body::Compacted { .. })
        };
        if self.records[self.stored..].iter().any(compacts) {
            // No later prompt needs anything from before this turn.
            return self
                .commit(|state| state.context_from = state.latest_turn, &[])
                .await;
        }
        let records = self.take_staged();
        self.journal.append(|| records).await
    }

    fn delta(&self, of: EventId, channel: Channel, text: &str) {
        self.journal.push_delta(of, channel, text);
    }

    fn take_unsent(&self) -> HashMap<EventId, usize> {
        self.journal.take_unsent()
    }

    async fn answer(&self, call_id: &str) -> Result<Option<Answer>, Halt> {
        self.journal
            .service
            .store
            .answer(self.journal.key, call_id)
            .await
            .map_err(lost)
    }

    async fn sandbox(&mut self) -> Result<Arc<dyn Sandbox>, Halt> {
        self.open_workspace().await
    }

    fn sandbox_lost(&mut self) {
        self.workspace = None;
        self.notice_rollback();
    }

    async fn checkpoint(&mut self) -> Result<(), Halt> {
        self.save_workspace(false).await
    }

    fn has_had_whole_invocation(&self) -> bool {
        self.steps == 1 && !self.interrupt.shutdown.is_cancelled()
    }

    /// An invocation's first step always runs, so that a turn cannot be handed on for ever without progress.
    fn should_hand_off(&mut self, step: Duration, is_model_call: bool) -> bool {
        let step = step
            + self
                .workspace
                .as_ref()
                .map(Workspace::time_to_save)
                .unwrap_or_default();
        let might_not_fit = self
            .interrupt
            .deadline
            .is_some_and(|deadline| Instant::now() + step > deadline);
        let longest = self
            .config
            .limits
            .handoff_after_seconds
            .map(myelin_domain::config::seconds);
        let ran_long = is_model_call
            && self.model_calls > 0
            && longest.is_some_and(|longest| self.began.elapsed() >= longest);
        self.model_calls += u32::from(is_model_call);
        self.steps += 1;
        ran_long || (self.steps > 1 && might_not_fit)
    }
}
