//! Copying a session's history and workspace into a new, independent session.

mod copy;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use myelin_domain::{
    agent::AgentLink,
    config::seconds,
    content::Part,
    id::{EventId, SessionId, SessionKey},
    log::{Body, Entry, Preview},
    logged::Logged,
    session::{Labels, State, Status},
    settings::Settings,
    time::Time,
    turn::Budget,
    user::User,
};
use myelin_store::{Commit, Session, object_keys};

use self::copy::Copier;
use crate::{
    Error, Principal, Result, Service, StoreError,
    history::{LARGE_PAGE, Order},
    import::{budget_within, waiting_turn},
    sessions::LAST_WRITER_GONE,
};

const ENTRIES_AT_ONCE: usize = 100;
const BYTES_AT_ONCE: usize = 2 << 20;
const MEDIA_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Fork {
    /// The last event to copy.
    pub up_to: Option<EventId>,
    pub model_id: Option<String>,
    pub title: Option<String>,
    /// If the copy ends where a turn waited for its own calls, the fork waits for them too.
    pub keeps_wait: bool,
    /// For a fork that serves one request.
    pub expires_at: Option<Time>,
    /// Whose it is, if its source is nobody's.
    pub user: Option<User>,
}

impl Service {
    /// The fork is built hidden, and published only if all went well and its source still exists.
    pub async fn fork(
        &self,
        principal: &Principal,
        source: &Session,
        fork: Fork,
    ) -> Result<(Session, Settings)> {
        let project = &principal.project;
        if let Some(model_id) = &fork.model_id {
            self.require_model(project, model_id).await?;
        }
        let mut budget = None;
        if fork.keeps_wait {
            budget = Some(budget_within(
                self.standing(principal, source.key).await?.allowance,
            )?);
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
            forked_from: Some(source.key.session),
            ..State::new(model_id, now)
        };
        self.store.reserve(key, &hidden).await?;

        let error = match self.build_fork(source, key, &hidden, fork, budget).await {
            // A publish that fails may have committed all the same, so that is left to the sweeper.
            Ok(built) => match self
                .store
                .publish_fork(&built.0, &hidden, source.key, principal.began)
                .await?
            {
                Commit::Done => return Ok(built),
                Commit::Raced | Commit::SlotTaken => Error::SessionNotFound,
                Commit::Erased => Error::UserBeingErased,
            },
            Err(error) => error,
        };
        self.store
            .purge(key)
            .await
            .or_log("a failed fork is left for the sweeper to remove");
        Err(error)
    }

    async fn build_fork(
        &self,
        source: &Session,
        key: SessionKey,
        hidden: &State,
        fork: Fork,
        budget: Option<Budget>,
    ) -> Result<(Session, Settings)> {
        let mut copier = Copier::new(key.session, fork.up_to, budget);
        let mut entries = self.history(
            source.key,
            &source.state,
            1..=u64::MAX,
            Order::OldestFirst,
            LARGE_PAGE,
        );
        let mut bytes = 0;
        let mut is_ahead_of_state = false;
        while !copier.is_done()
            && let Some(stored) = entries.try_next().await?
        {
            bytes += stored.bytes;
            is_ahead_of_state = stored.entry.seq > source.state.tail;
            copier.add(stored.entry);
            if copier.held() > ENTRIES_AT_ONCE || bytes > BYTES_AT_ONCE {
                self.store_copies(source.key, key, copier.take_finished())
                    .await?;
                bytes = 0;
            }
        }
        if let Some(event) = copier.unreached_cut() {
            return Err(Error::missing("event", event));
        }
        // The history must not speak of a save that the copied workspace lacks.
        if is_ahead_of_state {
            self.store.await_transactions(source.key).await?;
        }
        let copied_from = self.copy_workspace(source.key, key).await?;
        let last_entries = copier.finish(&copied_from);
        let latest_turn = last_entries
            .last()
            .map_or(0, |entry| entry.turn.first_seq());
        let until = self.now() + seconds(self.config().await?.limits.wait_seconds);
        let turn = last_entries
            .last()
            .and_then(|entry| waiting_turn(entry, until));
        let state = State {
            purge_at: None,
            status: if turn.is_some() {
                Status::Running
            } else {
                hidden.status
            },
            turn,
            overlay: source.state.overlay,
            has_replaced: source.state.has_replaced,
            expires_at: fork.expires_at,
            tail: last_entries.last().map_or(0, |entry| entry.seq),
            latest_turn,
            backend_turn: latest_turn,
            workspace: copied_from.workspace,
            user: copied_from.user.or(fork.user),
            agent: source.state.agent.map(|link| AgentLink {
                has_own_model: link.has_own_model || fork.model_id.is_some(),
                ..link
            }),
            ..hidden.next()
        };
        self.store_copies(source.key, key, last_entries).await?;
        if self.now() > hidden.created_at + LAST_WRITER_GONE / 2 {
            return Err(StoreError::Unavailable(
                "the fork took so long that it may be purged".into(),
            )
            .into());
        }

        let settings = Settings {
            model_id: state.model_id.clone(),
            ..self.settings(source).await?
        };
        let labels = Labels {
            metadata: source.labels.metadata.clone(),
            title: fork.title,
            updated_at: state.created_at,
            ..Labels::default()
        };
        if let Some(id) = state.overlay {
            self.store
                .put_overlay(key, &self.overlay(source.key, id).await?)
                .await?;
        }
        let mut session = if state.agent.is_some() || state.overlay.is_some() {
            let mut overrides = self.store.overrides(source).await?;
            overrides.extend(fork.model_id.map(|id| ("model_id".to_owned(), id.into())));
            self.store.draft(key, state, labels, &overrides).await?
        } else {
            self.store.draft(key, state, labels, &settings).await?
        };
        session.first_prompt = source
            .first_prompt
            .clone()
            .filter(|_| session.state.latest_turn > 0);
        Ok((session, settings))
    }

    /// Also gives the fork its own copy of each image, and the right to each file, that they name.
    async fn store_copies(
        &self,
        from: SessionKey,
        to: SessionKey,
        mut entries: Vec<Entry>,
    ) -> Result<()> {
        let mut files = std::collections::BTreeSet::new();
        let mut parts = Vec::new();
        let mut previews = Vec::new();
        for record in entries.iter_mut().flat_map(|entry| &mut entry.records) {
            match &mut record.body {
                Body::Prompt(prompt) | Body::Steer(prompt) => {
                    files.extend(prompt.files.iter().map(|file| file.id))
                }
                Body::File { file, .. } => files.extend([file.id]),
                Body::ToolResult(result) => parts.extend(&mut result.content),
                Body::InputExamined { preview, .. } => previews.push(preview),
                Body::Started
                | Body::StartedAs { .. }
                | Body::InputsListed(_)
                | Body::Repair { .. }
                | Body::Resumed
                | Body::Answered(_)
                | Body::Retrying(_)
                | Body::ToolDelta(_)
                | Body::Delta { .. }
                | Body::Reply(_)
                | Body::Block { .. }
                | Body::ToolStarted { .. }
                | Body::InputPlaced { .. }
                | Body::WorkspaceSaved
                | Body::InputsLeftOver(_)
                | Body::WorkspaceNewer
                | Body::Sandbox(_)
                | Body::Outputs(_)
                | Body::Notice { .. }
                | Body::Warning { .. }
                | Body::Withheld(_)
                | Body::Compacted { .. }
                | Body::Waiting { .. }
                | Body::End { .. } => {}
            }
        }
        let parts = parts
            .into_iter()
            .map(|part| self.copy_part(from, to, part).boxed());
        let previews = previews
            .into_iter()
            .map(|preview| self.copy_preview(from, to, preview).boxed());
        let copies: Vec<_> = parts.chain(previews).collect();
        stream::iter(copies)
            .buffer_unordered(MEDIA_AT_ONCE)
            .try_collect::<()>()
            .await?;
        tokio::try_join!(
            self.store.put_entries(to, &entries),
            self.store.attach_files(to, files)
        )?;
        Ok(())
    }

    async fn copy_preview(
        &self,
        from: SessionKey,
        to: SessionKey,
        preview: &mut Preview,
    ) -> Result<()> {
        if let Preview::Shown(media) = preview {
            let copy = self.store.copy_media(from, to, media).await?;
            *preview = copy.map_or(Preview::NotShown(media.kind()), Preview::Shown);
        }
        Ok(())
    }

    async fn copy_part(&self, from: SessionKey, to: SessionKey, part: &mut Part) -> Result<()> {
        if let Part::Media(media) = part {
            *part = match self.store.copy_media(from, to, media).await? {
                Some(copy) => Part::Media(copy),
                None => Part::Text("[An image is missing here.]".to_owned()),
            };
        }
        Ok(())
    }

    /// Gives the source's state as of the workspace that was copied. A running turn removes layers
    /// once it has folded them, so a miss means: look again.
    async fn copy_workspace(&self, from: SessionKey, to: SessionKey) -> Result<State> {
        let mut missed = None;
        loop {
            let state = self.state(from).await?;
            let Some(workspace) = &state.workspace else {
                return Ok(state);
            };
            if missed.as_ref() == Some(workspace) {
                let problem = "a part of the session's workspace is missing";
                return Err(StoreError::Unreadable(problem.into()).into());
            }
            let names = workspace.objects();
            let copies = names
                .iter()
                .map(|name| self.copy_workspace_object(from, to, name));
            if !futures::future::try_join_all(copies)
                .await?
                .contains(&false)
            {
                return Ok(state);
            }
            missed = state.workspace;
        }
    }

    async fn copy_workspace_object(
        &self,
        from: SessionKey,
        to: SessionKey,
        name: &str,
    ) -> Result<bool> {
        let [source, copy] = [from, to].map(|key| object_keys::workspace(key, name));
        Ok(self.store.objects.copy(&source, &copy).await?)
    }
}
