//! A user's notes. Each write is decided on the note as it is, and again if another lands first.

use myelin_domain::{
    id::UserKey,
    limits::{NOTE_BYTES, USER_NOTES},
    user::{Note, Notebook, User},
};
use myelin_store::{Batch, OnBehalf, Versioned};

use crate::{Error, Lease, Principal, Result, Service};

/// Gives the new content, or `None` to delete the note.
pub trait Edit: Fn(Option<&Note>) -> Result<Option<String>> + Sync {}

impl<F: Fn(Option<&Note>) -> Result<Option<String>> + Sync> Edit for F {}

/// Version 0 stands for a note that does not exist.
pub fn require_version(note: Option<&Note>, expected: Option<u64>) -> Result<()> {
    let version = note.map_or(0, |note| note.version);
    match expected.is_none_or(|expected| expected == version) {
        true => Ok(()),
        false => Err(Error::version_conflict(version)),
    }
}

impl Service {
    pub async fn note(&self, user: UserKey, name: &str) -> Result<Note> {
        let missing = || Error::missing("note", name);
        let id = Note::id_of(name).map_err(|_| missing())?;
        self.store.get(user, id).await?.ok_or_else(missing)
    }

    pub async fn note_names(&self, user: UserKey) -> Result<Vec<String>> {
        let notebook = self.store.get::<Notebook>(user.project, user.user).await?;
        let notes = notebook.into_iter().flat_map(|notebook| notebook.notes);
        let mut names: Vec<_> = notes.map(|(name, _)| name).collect();
        names.sort();
        Ok(names)
    }

    /// Gives the note as it is afterwards.
    pub async fn edit_note(
        &self,
        principal: &Principal,
        user: &User,
        name: &str,
        edit: impl Edit,
    ) -> Result<Option<Note>> {
        let on_behalf = principal.on_behalf_of(user);
        loop {
            let batch = Batch::on_behalf(Some(on_behalf));
            if let Some(note) = self
                .try_edit_note(batch, on_behalf.user, name, &edit)
                .await?
            {
                return Ok(note);
            }
        }
    }

    /// `None` if something that it or `batch` depends on changed meanwhile.
    pub(crate) async fn try_edit_note(
        &self,
        batch: Batch,
        user: UserKey,
        name: &str,
        edit: &impl Edit,
    ) -> Result<Option<Option<Note>>> {
        let id = Note::id_of(name).map_err(|problem| Error::invalid("name", problem))?;
        // In this order, since the notebook's version then stands for the note's too.
        let stored = self
            .store
            .get_versioned::<Notebook>(user.project, user.user)
            .await?;
        let old = self.store.get::<Note>(user, id).await?;
        let now = self.now();
        let new = edit(old.as_ref())?.map(|content| Note {
            name: name.to_owned(),
            content,
            version: old.as_ref().map_or(1, |old| old.version + 1),
            created_at: old.as_ref().map_or(now, |old| old.created_at),
            updated_at: now,
        });
        let mut notes = stored
            .as_ref()
            .map_or(Vec::new(), |stored| stored.doc.notes.clone());
        notes.retain(|(other, _)| other != name);
        let batch = match &new {
            None => batch.delete::<Note>(user, id),
            Some(note) if note.content.len() > NOTE_BYTES => {
                return Err(Error::invalid(
                    "content",
                    format!("must be at most {NOTE_BYTES} bytes"),
                ));
            }
            Some(_) if notes.len() >= USER_NOTES => {
                let message = format!("A user has at most {USER_NOTES} notes. Delete one first.");
                return Err(Error::Conflict("too_many_notes", message));
            }
            Some(note) => {
                notes.push((note.name.clone(), now));
                batch.put(user, note)
            }
        };
        let batch = with_notebook(
            batch,
            user,
            stored,
            Notebook {
                id: user.user,
                notes,
            },
        );
        Ok(self.try_commit(batch).await?.then_some(new))
    }
}

fn with_notebook(
    batch: Batch,
    user: UserKey,
    stored: Option<Versioned<Notebook>>,
    new: Notebook,
) -> Batch {
    match stored {
        Some(stored) if new.notes.is_empty() => batch.delete_unchanged(user.project, &stored),
        Some(mut stored) => {
            stored.doc = new;
            batch.update(user.project, &stored)
        }
        None if new.notes.is_empty() => batch,
        None => batch.put_new(user.project, &new),
    }
}

impl Lease {
    /// False if this worker no longer has the turn, and so wrote nothing.
    pub async fn edit_note(&self, user: UserKey, name: &str, edit: impl Edit) -> Result<bool> {
        let on_behalf = OnBehalf {
            user,
            began: self.claimed_at,
        };
        loop {
            let batch = Batch::on_behalf(Some(on_behalf)).while_leased(self.key, self.epoch);
            if self
                .service
                .try_edit_note(batch, user, name, &edit)
                .await?
                .is_some()
            {
                return Ok(true);
            }
            if self.check().await?.is_none() {
                return Ok(false);
            }
        }
    }
}
