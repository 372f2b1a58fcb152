//! Accepting a message: the lock, the event, the running slot and the idempotency receipt commit together.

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
use myelin_store::{Commit, Receipt, Slot};

use crate::{Error, Principal, Result, Service};

#[derive(Default)]
pub struct Message {
    pub content: String,
    pub files: Vec<String>,
    pub skills: Vec<String>,
    pub budget: Budget,
    pub output_schema: Option<serde_json::Value>,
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

    /// Opens a turn, and gives its first entry. `state` may be passed in by a caller that has just read it.
    pub async fn send(
        &self,
        principal: &Principal,
        key: SessionKey,
        mut state: Option<State>,
        message: &Message,
        idempotency: Option<Idempotency>,
    ) -> Result<Entry> {
        if message.output_schema.is_some() && principal.token.is_some() {
            return Err(Error::SchemaNotGranted);
        }
        if !message.files.is_empty() {
            principal.require(Scope::FilesRead)?;
        }
        if !message.skills.is_empty() {
            principal.require(Scope::SkillsRead)?;
        }
        let project = &principal.project;
        let mut slot = Slot::any(project.max_running_turns);
        loop {
            let before = match state.take() {
                Some(state) => state,
                None => self.state(key).await?,
            };
            // Read after the state: if a repeat of this request has opened the turn that the state
            // shows, its receipt is then sure to be found.
            if let Some(receipt) = self.receipt(key.project, idempotency.as_ref()).await? {
                return self
                    .store
                    .entry(key, receipt.seq)
                    .await?
                    .ok_or(Error::SessionNotFound);
            }
            let config = self.require_model(project, &before.model_id).await?;
            let mut prompt = self.resolve(principal, message).await?;
            self.require_sandbox_for(&prompt, project.id, &config, &before.model_id)
                .await?;
            if before.turn.is_some() {
                return Err(Error::SessionRunning);
            }
            self.apply_monthly_limit(project, &mut prompt.budget)
                .await?;

            let head = Head::after_permanent(before.tail);
            let now = self.now();
            prompt.sent_at = Some(now);
            let id = TurnId::starting_at(head.seq);
            let phase = Phase::Queued;
            let held = Some(slot.shard);
            let turn = OpenTurn {
                id,
                phase,
                slot: held,
                started: false,
                queued_at: now,
                lost_workers: 0,
                handoffs: 0,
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
            let mut change = self
                .store
                .change(key, &before, &after)
                .append(&entry)
                .take_slot(slot)
                .touch();
            if before.latest_turn == 0 {
                change = change.set_first_prompt(&preview(&message.content));
            }
            if let Some(idempotency) = &idempotency {
                change = change.remember(&idempotency.receipt(key.session, head.seq, now));
            }
            for file in files {
                change = change.attach(file);
            }
            match change.commit().await? {
                Commit::Done => {
                    self.enqueue_turn(key, id, &config).await;
                    tracing::info!(turn_id = %id, "message accepted");
                    return Ok(entry);
                }
                Commit::Raced => {}
                Commit::SlotTaken => {
                    let free = self
                        .store
                        .free_slot(key.project, project.max_running_turns)
                        .await?;
                    slot = free.ok_or(Error::TooManyRunningTurns(project.max_running_turns))?;
                    state = Some(before);
                }
            }
        }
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

    /// Refuses a project that has used its tokens, and otherwise lets the turn spend no more than is left.
    async fn apply_monthly_limit(&self, project: &Project, budget: &mut Budget) -> Result<()> {
        let Some(limit) = project.monthly_token_limit else {
            return Ok(());
        };
        let today = self.now().date();
        let days = self
            .store
            .usage(project.id, today.first_of_month(), today.last_of_month())
            .await?;
        match limit.saturating_sub(days.iter().map(|day| day.usage.total()).sum()) {
            0 => return Err(Error::MonthlyTokenLimit(limit)),
            left => budget.max_tokens = Some(budget.max_tokens.unwrap_or(left).min(left)),
        }
        Ok(())
    }
}
