//! The `memory` tool. No action overwrites a note unseen, so sessions that run at once lose nothing.

use myelin_agent::Halt;
use myelin_domain::{
    id::UserKey,
    log::Body,
    text::quote,
    tools::{Memory, MemoryAction},
    turn::WarningCode,
    user::Note,
};
use myelin_service::{Error, Result};

use crate::turn::{Turn, lost};

const NO_USER: &str = "The session has no user, so the tool memory is left out.";

fn required<'a>(field: &str, value: &'a Option<String>) -> Result<&'a str> {
    value
        .as_deref()
        .ok_or_else(|| Error::invalid(field, "is required for this action"))
}

/// The note's new content, or `None` if it is to go.
fn edited(request: &Memory, name: &str, note: Option<&Note>) -> Result<Option<String>> {
    let text = || required("text", &request.text);
    Ok(match (request.action, note.map(|note| &note.content)) {
        (MemoryAction::Append, None) => Some(text()?.to_owned()),
        (MemoryAction::Append, Some(old)) if old.is_empty() || old.ends_with('\n') => {
            Some(format!("{old}{}", text()?))
        }
        (MemoryAction::Append, Some(old)) => Some(format!("{old}\n{}", text()?)),
        (MemoryAction::Replace, Some(old)) => {
            let old_text = required("old_text", &request.old_text)?;
            let count = old.matches(old_text).count();
            if count != 1 {
                let problem = format!("occurs {count} times in the note, not once; read it again");
                return Err(Error::invalid("old_text", problem));
            }
            Some(old.replace(old_text, text()?))
        }
        (_, None) => return Err(Error::missing("note", quote(name))),
        (_, Some(_)) => None,
    })
}

impl Turn<'_> {
    fn user(&self) -> Option<UserKey> {
        let user = self.lease.claimed_state.user.as_ref()?;
        Some(user.key(self.lease.key.project))
    }

    async fn note_names(&self, user: UserKey) -> Result<String> {
        let names = self.lease.service.note_names(user).await?;
        let names: Vec<_> = names.iter().map(|name| quote(name)).collect();
        Ok(match names.is_empty() {
            true => "You have no notes on this user yet.".to_owned(),
            false => format!(
                "Your notes on this user, which the tool memory reads: {}.",
                names.join(", ")
            ),
        })
    }

    /// Tells the model their names as the turn begins. False if there can be none.
    pub async fn introduce_notes(&mut self) -> Result<bool, Halt> {
        let Some(user) = self.user() else {
            self.warn(WarningCode::ToolLeftOut, NO_USER.to_owned());
            return Ok(false);
        };
        if self.fold.turn.steps == 0 {
            let text = self.note_names(user).await.map_err(lost)?;
            self.add(Body::Notice { text });
        }
        Ok(true)
    }

    pub async fn use_memory(&self, request: Memory) -> Result<Result<String, String>, Halt> {
        match self.act_on_notes(&request).await {
            Ok(said) => said.map(Ok).ok_or(Halt::Lost),
            Err(error @ Error::Store(_)) => Err(lost(error)),
            Err(refusal) => Ok(Err(refusal.to_string())),
        }
    }

    /// `None` if the lease is lost.
    async fn act_on_notes(&self, request: &Memory) -> Result<Option<String>> {
        let user = self
            .user()
            .ok_or_else(|| Error::invalid("user", "is not set"))?;
        if request.action == MemoryAction::List {
            return self.note_names(user).await.map(Some);
        }
        let name = required("name", &request.name)?;
        if request.action == MemoryAction::Read {
            return Ok(Some(self.lease.service.note(user, name).await?.content));
        }
        let edit = |note: Option<&Note>| edited(request, name, note);
        Ok(self
            .lease
            .edit_note(user, name, edit)
            .await?
            .then(|| "Done.".to_owned()))
    }
}
