//! Accepting a message: the lock, the event, the running slot and the idempotency receipt commit together.

use std::sync::Arc;

use myelin_domain::{
    config::Config,
    id::{ProjectId, SessionId, SessionKey, TurnId},
    log::{Body, Entry, Head, Prompt, Record},
    resource::{File, Skill},
    session::{OpenTurn, Phase, State, Status},
    tenant::{Project, Scope},
    text::preview,
    time::Time,
    turn::Budget,
};
use myelin_store::{Change, Commit, Receipt, Slot};

use crate::{Error, Here, Principal, Result, Run, Service, claim::Transition};

#[derive(Default)]
pub struct Message {
    pub content: String,
    pub files: Vec<String>,
    pub skills: Vec<String>,
    pub budget: Budget,
    pub output_schema: Option<serde_json::Value>,
    pub idempotency: Option<Idempotency>,
}

/// What a send has to know first. A caller can read it while it does something else.
pub struct Standing {
    pub key: SessionKey,
    pub state: State,
    /// Of the project's monthly limit, if it has one.
    tokens_left: Option<u64>,
}

pub struct Sent {
    /// The turn's first entry, which begins with the message.
    pub entry: Entry,
    pub run: Option<Run>,
}

pub struct Idempotency {
    /// The operation and the client's key.
    name: String,
    request_hash: String,
}

impl Idempotency {
    /// A key holds within one project and operation; a token's, within its session, since visitors
    /// choose theirs without knowing of each other.
    pub fn new(principal: &Principal, operation: &str, key: &str, request_json: &str) -> Self {
        let name = match &principal.token {
            None => format!("{operation}\n{key}"),
            Some(token) => format!("{operation}\n{}\n{key}", token.session),
        };
        Self {
            name,
            request_hash: myelin_domain::sha256_hex(request_json),
        }
    }

    pub(crate) fn receipt(&self, session: SessionId, seq: u64, created_at: Time) -> Receipt {
        Receipt {
            name: self.name.clone(),
            request_hash: self.request_hash.clone(),
            session,
            seq,
            created_at,
        }
    }
}

impl Service {
    pub(crate) async fn receipt(
        &self,
        project: ProjectId,
        request: Option<&Idempotency>,
    ) -> Result<Option<Receipt>> {
        let Some(request) = request else {
            return Ok(None);
        };
        match self
            .store
            .receipt(project, &request.name, self.now())
            .await?
        {
            Some(receipt) if receipt.request_hash != request.request_hash => {
                Err(Error::IdempotencyKeyReused)
            }
            receipt => Ok(receipt),
        }
    }

    pub async fn standing(&self, principal: &Principal, key: SessionKey) -> Result<Standing> {
        let (state, tokens_left) =
            tokio::try_join!(self.state(key), self.tokens_left(&principal.project))?;
        Ok(Standing {
            key,
            state,
            tokens_left,
        })
    }

    /// Opens a turn. A repeat of an earlier request gives that one's, and runs nothing.
    pub async fn send(
        self: &Arc<Self>,
        principal: &Principal,
        mut standing: Standing,
        message: &Message,
        here: Option<&Here>,
    ) -> Result<Sent> {
        if message.output_schema.is_some() && principal.token.is_some() {
            return Err(Error::SchemaNotGranted);
        }
        if !message.files.is_empty() {
            principal.require(Scope::FilesRead)?;
        }
        if !message.skills.is_empty() {
            principal.require(Scope::SkillsRead)?;
        }
        let key = standing.key;
        let cap = principal.project.max_running_turns;
        let mut slot = Slot::any(cap);
        loop {
            let refusal = match self
                .try_send(principal, &standing, message, slot, here)
                .await
            {
                Ok(Ok(sent)) => return Ok(sent),
                Ok(Err(commit)) => Ok(commit),
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => Err(error),
            };
            // A repeat cannot commit, since its receipt's name is taken. So only now is that worth a read.
            if let Some(receipt) = self
                .receipt(key.project, message.idempotency.as_ref())
                .await?
            {
                let entry = self.store.entry(key, receipt.seq).await?;
                return Ok(Sent {
                    entry: entry.ok_or(Error::SessionNotFound)?,
                    run: None,
                });
            }
            if refusal? == Commit::SlotTaken {
                let free = self.store.free_slot(key.project, cap).await?;
                slot = free.ok_or(Error::TooManyRunningTurns(cap))?;
            } else {
                standing = self.standing(principal, key).await?;
            }
        }
    }

    async fn try_send(
        self: &Arc<Self>,
        principal: &Principal,
        standing: &Standing,
        message: &Message,
        slot: Slot,
        here: Option<&Here>,
    ) -> Result<Result<Sent, Commit>> {
        let Standing {
            key,
            state: before,
            tokens_left,
        } = standing;
        let project = &principal.project;
        let config = self.require_model(project, &before.model_id).await?;
        let mut prompt = self.resolve(principal, message).await?;
        self.require_sandbox_for(&prompt, project.id, &config, &before.model_id)
            .await?;
        if before.turn.is_some() {
            return Err(Error::SessionRunning);
        }
        if let Some((left, limit)) = tokens_left.zip(project.monthly_token_limit) {
            if left == 0 {
                return Err(Error::MonthlyTokenLimit(limit));
            }
            prompt.budget.max_tokens = Some(prompt.budget.max_tokens.unwrap_or(left).min(left));
        }

        let head = Head::after_permanent(before.tail);
        let now = self.now();
        prompt.sent_at = Some(now);
        let id = TurnId::starting_at(head.seq);
        let turn = OpenTurn {
            id,
            phase: Phase::Queued,
            slot: Some(slot.shard),
            started: false,
            queued_at: now,
            lost_workers: 0,
            handoffs: 0,
            is_live: false,
        };
        let after = State {
            status: Status::Running,
            updated_at: now,
            tail: head.seq,
            latest_turn: head.seq,
            turn: Some(turn),
            ..before.next()
        };
        let files: Vec<_> = prompt.files.iter().map(|file| file.id).collect();
        let entry = head.entry(
            after.epoch,
            id,
            now,
            vec![Record::new(Body::Prompt(prompt))],
        );
        let transition = Transition {
            key: *key,
            before,
            after,
            entry: entry.clone(),
        };
        let started = self.start(transition, config, here, |mut change| {
            if before.latest_turn == 0 {
                change = change.set_first_prompt(&preview(&message.content));
            }
            if let Some(idempotency) = &message.idempotency {
                change = change.remember(&idempotency.receipt(key.session, head.seq, now));
            }
            files
                .into_iter()
                .fold(change, Change::attach)
                .take_slot(slot)
        });
        Ok(started.await?.map(|run| {
            tracing::info!(turn_id = %id, live = run.is_some(), "message accepted");
            Sent { entry, run }
        }))
    }

    async fn resolve(&self, principal: &Principal, message: &Message) -> Result<Prompt> {
        let mut prompt = Prompt {
            content: message.content.clone(),
            budget: message.budget,
            output_schema: message.output_schema.clone(),
            ..Prompt::default()
        };
        if message.files.is_empty() && message.skills.is_empty() {
            return Ok(prompt);
        }
        let (files, skills) = tokio::join!(
            self.require_files(principal, &message.files),
            self.require_all::<Skill>(principal.project.id, "skill", &message.skills)
        );
        prompt.files = files?.iter().map(File::to_ref).collect();
        prompt.skills = skills?;
        let named = |name: &str| {
            prompt
                .skills
                .iter()
                .filter(|skill| skill.name == name)
                .count()
        };
        if let Some(skill) = prompt.skills.iter().find(|skill| named(&skill.name) > 1) {
            return Err(Error::invalid(
                "skills",
                format!("two of them are named {:?}; send only one", skill.name),
            ));
        }
        Ok(prompt)
    }

    /// Only images and PDFs that the model takes can do without one.
    async fn require_sandbox_for(
        &self,
        prompt: &Prompt,
        project: ProjectId,
        config: &Config,
        model_id: &str,
    ) -> Result<()> {
        if prompt.files.is_empty() && prompt.skills.is_empty() {
            return Ok(());
        }
        let problem = match self.sandbox_problem.wait().await {
            Some(problem) => problem.clone(),
            None if config.sandbox.enabled => return Ok(()),
            None => "it is turned off".to_owned(),
        };
        let is_taken = |kind| {
            config
                .model(model_id)
                .is_some_and(|model| model.takes(kind))
        };
        if prompt.skills.is_empty()
            && self
                .first_unshowable(project, &prompt.files, is_taken)
                .await?
                .is_none()
        {
            return Ok(());
        }
        Err(Error::SandboxUnavailable(problem))
    }

    async fn tokens_left(&self, project: &Project) -> Result<Option<u64>> {
        let Some(limit) = project.monthly_token_limit else {
            return Ok(None);
        };
        let today = self.now().date();
        let days = self
            .store
            .usage(project.id, today.first_of_month(), today.last_of_month())
            .await?;
        Ok(Some(limit.saturating_sub(
            days.iter().map(|day| day.usage.total()).sum(),
        )))
    }
}
