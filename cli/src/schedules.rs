//! `myelin schedules`.

use anyhow::Result;
use serde_json::json;

use crate::{
    api::{Api, given},
    args::Schedules,
    output::Printer,
};

pub async fn run(api: &Api, command: Schedules, out: Printer) -> Result<()> {
    out.one(&match command {
        Schedules::List { user, list } => {
            let schedules = api
                .list(&["schedules"], &given([("user", user)]), list.limit)
                .await?;
            return out.many(
                schedules,
                &[
                    "id",
                    "cron",
                    "timezone",
                    "user",
                    "paused",
                    "next_run_at",
                    "content",
                ],
            );
        }
        Schedules::Runs { id, list } => {
            let runs = api
                .list(&["schedules", &id, "runs"], &[], list.limit)
                .await?;
            return out.many(runs, &["id", "created_at", "session_id", "error"]);
        }
        Schedules::Common(command) => return api.common("schedules", command, out).await,
        Schedules::Create {
            content,
            cron,
            agent,
            timezone,
            user,
            session,
        } => {
            let body = json!({
                "content": content,
                "cron": cron,
                "agent_id": agent,
                "timezone": timezone,
                "user": user,
                "session_id": session,
            });
            api.post(&["schedules"], &body).await?
        }
        Schedules::Pause { id } => {
            api.patch(&["schedules", &id], &json!({"paused": true}))
                .await?
        }
        Schedules::Resume { id } => {
            api.patch(&["schedules", &id], &json!({"paused": false}))
                .await?
        }
        Schedules::Run { id } => api.post(&["schedules", &id, "runs"], &json!({})).await?,
    })
}
