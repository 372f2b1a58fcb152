//! Making a metadata key's value the user of the sessions that have it, and of their files: those
//! that they delivered, and attachments that nobody else's session has.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, anyhow, ensure};
use myelin_domain::user::User;
use reqwest::{Method, StatusCode, header::RETRY_AFTER};
use serde_json::{Value, json};

use crate::{
    api::{Api, field, unreachable},
    exit::{Code, code_of},
    output::Printer,
};

struct Adoption<'a> {
    api: &'a Api,
    is_dry_run: bool,
    skipped: Vec<Value>,
}

pub async fn run(api: &Api, key: &str, is_dry_run: bool, out: Printer) -> Result<()> {
    let mut adoption = Adoption {
        api,
        is_dry_run,
        skipped: Vec::new(),
    };
    let (mut sessions, mut files) = (0, 0);
    // By the ids of sessions and of their attachments. `None` is not one user's alone.
    let mut owners = HashMap::<String, Option<String>>::new();
    for session in api.list(&["sessions"], &[], 0).await?.0 {
        let mut owner = None;
        if let Some(user) = session["metadata"][key].as_str() {
            let is_adopted = adoption.adopt("sessions", &session, user).await?;
            sessions += usize::from(is_adopted);
            owner = (is_adopted || session["user"] == user).then(|| user.to_owned());
        }
        let id = field(&session, "id");
        for id in attachments(api, &id).await?.into_iter().chain([id]) {
            let known = owners.entry(id).or_insert(owner.clone());
            known.take_if(|known| Some(&*known) != owner.as_ref());
        }
    }
    // One that was made during its session's adoption, or was cut off from it, still has no user.
    for schedule in api.list(&["schedules"], &[], 0).await?.0 {
        let session = field(&schedule, "session_id");
        if let Some(Some(user)) = owners
            .get(&session)
            .filter(|_| schedule["user"].is_null() && !is_dry_run)
        {
            adoption.patch(&["sessions", &session], user).await?;
        }
    }
    for file in api.list(&["files"], &[], 0).await?.0 {
        let by = file["session_id"]
            .as_str()
            .unwrap_or(file["id"].as_str().unwrap_or_default());
        if let Some(Some(user)) = owners.get(by) {
            files += usize::from(adoption.adopt("files", &file, user).await?);
        }
    }
    let skipped = adoption.skipped;
    out.one(&json!({"sessions": sessions, "files": files, "skipped": skipped}))?;
    ensure!(
        skipped.is_empty(),
        "{} were skipped; it is safe to run this again",
        skipped.len()
    );
    Ok(())
}

async fn attachments(api: &Api, session: &str) -> Result<Vec<String>> {
    let events = match api.list(&["sessions", session, "events"], &[], 0).await {
        // It has been deleted since it was listed.
        Err(error) if error.to_string().ends_with("(session_not_found)") => Vec::new(),
        listed => listed?.0,
    };
    let files = events
        .iter()
        .filter_map(|event| event["files"].as_array())
        .flatten();
    Ok(files.map(|file| field(file, "id")).collect())
}

impl Adoption<'_> {
    /// Whether it was given the user just now.
    async fn adopt(&mut self, collection: &str, item: &Value, user: &str) -> Result<bool> {
        if item["user"] == user {
            return Ok(false);
        }
        let id = field(item, "id");
        let adopted = match user.parse::<User>() {
            Err(problem) => Err(anyhow!("a user {problem} (validation_error)")),
            Ok(_) if !item["user"].is_null() => Err(anyhow!("it has another user (user_fixed)")),
            Ok(_) if self.is_dry_run => Ok(()),
            Ok(_) => self.patch(&[collection, &id], user).await,
        };
        match adopted {
            Ok(()) => Ok(true),
            Err(error) if code_of(&error) == Code::Error => {
                self.skipped
                    .push(json!({"id": id, "reason": error.to_string()}));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// A large project meets its rate limit, so that is waited out.
    async fn patch(&self, path: &[&str], user: &str) -> Result<()> {
        loop {
            let request = self
                .api
                .request(Method::PATCH, path)
                .json(&json!({"user": user}));
            let response = request.send().await.map_err(unreachable)?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Api::checked(response).await.map(drop);
            }
            let seconds = response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1))).await;
        }
    }
}
