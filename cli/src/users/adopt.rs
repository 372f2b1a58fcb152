//! Making a metadata key's value the user of the sessions that have it, and of their files.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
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
    let mut users = HashMap::new();
    let (mut sessions, mut files) = (0, 0);
    for session in api.list(&["sessions"], &[], 0).await?.0 {
        let Some(user) = session["metadata"][key].as_str() else {
            continue;
        };
        let is_adopted = adoption.adopt("sessions", &session, user).await?;
        sessions += usize::from(is_adopted);
        if is_adopted || session["user"] == user {
            users.insert(field(&session, "id"), user.to_owned());
        }
    }
    for file in api.list(&["files"], &[], 0).await?.0 {
        if let Some(user) = users.get(&field(&file, "session_id")) {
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

impl Adoption<'_> {
    /// Whether it was given the user just now.
    async fn adopt(&mut self, collection: &str, item: &Value, user: &str) -> Result<bool> {
        if item["user"] == user {
            return Ok(false);
        }
        if self.is_dry_run {
            return Ok(item["user"].is_null());
        }
        let id = field(item, "id");
        match self.patch(&[collection, &id], user).await {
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
