//! What a client sends, and the prompt that it stands for once all that it names has been found.

use myelin_domain::{
    config::Config,
    id::{ProjectId, SessionId, SessionKey, TurnId},
    log::{Body, Prompt, Replaced},
    overlay::Overlay,
    pending::IfRunning,
    resource::{File, Skill},
    session::{Mount, State},
    tenant::Scope,
    time::Time,
    turn::Budget,
};
use myelin_store::Receipt;

use crate::{Error, Principal, Result, Service, skills::require_distinct_names};

#[derive(Default)]
pub struct Message {
    /// `None` sends the message of the turn that it `replaces` again.
    pub content: Option<String>,
    pub files: Vec<String>,
    pub skills: Vec<String>,
    pub budget: Budget,
    pub output_schema: Option<serde_json::Value>,
    pub replaces: Option<TurnId>,
    pub if_running: IfRunning,
    /// Whether it stays pending when the turn ahead of it is cancelled.
    pub outlasts_cancel: bool,
    pub idempotency: Option<Idempotency>,
    /// Settings for this turn and later ones.
    pub overlay: Option<Overlay>,
    /// It is refused unless the log still ends at this entry.
    pub follows: Option<u64>,
    pub origin: Option<Box<serde_json::Value>>,
    /// The files among these are attached under these names.
    pub mounts: Vec<Mount>,
}

#[derive(Clone)]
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
            pending: None,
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

    /// The session and the entry that an earlier request with this key led to.
    pub async fn done_before(
        &self,
        project: ProjectId,
        request: Option<&Idempotency>,
    ) -> Result<Option<(SessionId, u64)>> {
        let receipt = self.receipt(project, request).await?;
        Ok(receipt.map(|receipt| (receipt.session, receipt.seq)))
    }

    pub(crate) async fn resolve(
        &self,
        principal: &Principal,
        key: SessionKey,
        state: &State,
        message: &Message,
    ) -> Result<Prompt> {
        let by_token = principal.token.is_some();
        if message.output_schema.is_some() && by_token {
            return Err(Error::SchemaNotGranted);
        }
        let mut prompt = Prompt {
            budget: message.budget,
            output_schema: message.output_schema.clone(),
            by_token,
            origin: message.origin.clone(),
            ..Prompt::default()
        };
        let mut original = Prompt::default();
        if let Some(turn) = message.replaces {
            let replaced;
            (replaced, original) = self.replaced(key, turn).await?;
            if by_token && (!original.by_token || turn.first_seq() <= state.backend_turn) {
                return Err(Error::MessageNotGranted);
            }
            prompt.replaces = Some(replaced);
        }
        if let Some(content) = &message.content {
            prompt.content.clone_from(content);
            let mut prompt = self
                .attach(principal, prompt, &message.files, &message.skills)
                .await?;
            for file in &mut prompt.files {
                if let Some(mount) = message.mounts.iter().find(|mount| mount.file == file.id) {
                    file.filename.clone_from(&mount.name);
                }
            }
            return Ok(prompt);
        }
        let files: Vec<_> = original
            .files
            .iter()
            .map(|file| file.id.to_string())
            .collect();
        let skills: Vec<_> = original
            .skills
            .iter()
            .map(|skill| skill.id.to_string())
            .collect();
        prompt.content = original.content;
        prompt.output_schema = prompt.output_schema.or(original.output_schema);
        self.attach(principal, prompt, &files, &skills).await
    }

    /// The turn's place, and its message.
    async fn replaced(&self, key: SessionKey, turn: TurnId) -> Result<(Replaced, Prompt)> {
        let entry = self.store.entry(key, turn.first_seq()).await?;
        let first = entry
            .filter(|entry| entry.turn == turn)
            .and_then(|entry| entry.records.into_iter().next());
        match first.map(|record| (record.id, record.body)) {
            Some((message, Body::Prompt(prompt))) => {
                let replaced = match prompt.replaces {
                    Some(earlier) => Replaced {
                        turn,
                        message,
                        ..earlier
                    },
                    None => Replaced {
                        turn,
                        message,
                        back_to: turn,
                        workspace_changed: false,
                    },
                };
                Ok((replaced, prompt))
            }
            _ => Err(Error::missing("turn", turn)),
        }
    }

    async fn attach(
        &self,
        principal: &Principal,
        mut prompt: Prompt,
        files: &[String],
        skills: &[String],
    ) -> Result<Prompt> {
        if files.is_empty() && skills.is_empty() {
            return Ok(prompt);
        }
        if !files.is_empty() {
            principal.require(Scope::FilesRead)?;
        }
        if !skills.is_empty() {
            principal.require(Scope::SkillsRead)?;
        }
        let (files, skills) = tokio::join!(
            self.require_files(principal, files),
            self.require_all::<Skill>(principal.project.id, "skill", skills)
        );
        prompt.files = files?.iter().map(File::to_ref).collect();
        prompt.skills = skills?;
        require_distinct_names(&prompt.skills)?;
        Ok(prompt)
    }

    /// Only images and PDFs that the model takes can do without one.
    pub(crate) async fn require_sandbox_for(
        &self,
        prompt: &Prompt,
        key: SessionKey,
        state: &State,
        config: &Config,
    ) -> Result<()> {
        if prompt.files.is_empty() && prompt.skills.is_empty() {
            return Ok(());
        }
        let settings = self
            .settings_as_of(&self.session(key).await?, state)
            .await?;
        let problem = match self.sandbox_problem.wait().await {
            Some(problem) => problem.clone(),
            None if !config.sandbox.enabled => "it is turned off".to_owned(),
            None if !settings.uses_sandbox() => {
                "the session's builtin_tools has none that uses one".to_owned()
            }
            None => return Ok(()),
        };
        let is_taken = |kind| {
            config
                .model(&settings.model_id)
                .is_some_and(|model| model.takes(kind))
        };
        if prompt.skills.is_empty()
            && self
                .first_unshowable(key.project, &prompt.files, is_taken)
                .await?
                .is_none()
        {
            return Ok(());
        }
        Err(Error::SandboxUnavailable(problem))
    }
}
