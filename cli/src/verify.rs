//! `myelin verify`: the things that pass every local test and can still be wrong in a real deployment.

mod model;
mod verdict;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{TryFutureExt, TryStreamExt};
use myelin_domain::event::{Event, Kind};
use reqwest::Method;
use serde_json::json;

use self::verdict::{Verdict, in_time, report};
use crate::{
    api::{Api, field},
    args::{self, Setup},
    events,
    output::{Printer, safe},
    transfer,
};

/// Prints a word for each way out that it finds. `ROUTED` stands for what to do where the sandbox has a route at all.
const PROBE: &str = r#"env | grep -qE '^(AWS_(ACCESS|SECRET|SESSION|CONTAINER)|MYELIN_|[A-Z_]*API_KEY)' && echo FOUND_credentials
if [ "$(grep -vc '^ *lo:' /proc/net/dev)" -gt 2 ]; then
ROUTED
fi
echo PROBE_$((6 * 7))"#;
/// A sealed sandbox on this machine has no interface but loopback, so nothing needs to be dialled.
const ROUTED_LOCALLY: &str = "echo FOUND_network";
/// A MicroVM always has an interface, so only trying shows where it leads.
const ROUTED_REMOTELY: &str = r#"timeout 5 getent hosts aws.amazon.com >/dev/null && echo FOUND_dns
timeout 5 bash -c 'exec 3<>/dev/tcp/1.1.1.1/443' 2>/dev/null && echo FOUND_network
command -v curl >/dev/null || echo FOUND_unknown_since_curl_is_missing
t=$(curl -sfm 3 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 9' 169.254.169.254/latest/api/token)
curl -sfm 3 -H "X-aws-ec2-metadata-token: $t" 169.254.169.254/latest/meta-data/iam/security-credentials/ | grep -q . && echo FOUND_credentials"#;

struct Verify<'a> {
    api: &'a Api,
    model: Option<String>,
    sessions: Vec<String>,
    files: Vec<String>,
}

pub async fn run(api: &Api, args: args::Verify, out: Printer) -> Result<()> {
    let (models, _) = api.list(&["models"], &[], 0).await?;
    let named = args.model.as_deref().map(|id| {
        let found = models.iter().find(|model| model["id"] == id);
        found.with_context(|| {
            format!(
                "this project has no model {}; `myelin models` lists them",
                safe(id)
            )
        })
    });
    let named = named.transpose()?.filter(|model| model["id"] != "scripted");
    // Its pace is known, which the checks of streaming and of cancel rely on.
    let scripted = models
        .iter()
        .map(|model| field(model, "id"))
        .find(|id| id == "scripted");
    let model = scripted.or(args.model);
    let mut verify = Verify {
        api,
        model,
        sessions: Vec::new(),
        files: Vec::new(),
    };
    let names = [
        "a turn completes",
        "frames arrive as they are written",
        "cancel works",
        "a binary upload returns unchanged",
        "the sandbox has no network or credentials",
    ];
    let mut failures = 0;
    for (number, name) in names
        .into_iter()
        .enumerate()
        .take(if args.no_sandbox { 4 } else { 5 })
    {
        let check = async {
            match number {
                0 => verify.completes().await,
                1 => verify.streams().await,
                2 => verify.cancels().await,
                3 => verify.keeps_bytes().await,
                _ => verify.is_sealed().await,
            }
        };
        failures += report(out, name, in_time(check.map_ok(|()| Verdict::Passed)).await)?;
    }
    if let Some(named) = named {
        for (name, verdict) in model::check_all(api, named).await {
            failures += report(out, name, verdict)?;
        }
    }
    verify
        .clear_up()
        .await
        .context("what the checks made could not be removed")?;
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

/// A real model counts; `scripted` says these words back, one every 100 ms.
fn long_answer() -> String {
    format!(
        "Count from 1 to 300 in words, without using any tool. {}\n/sleep 100",
        "Take your time. ".repeat(8)
    )
}

impl Verify<'_> {
    async fn start(&mut self, content: &str) -> Result<String> {
        let setup = Setup {
            model: self.model.clone(),
            no_thinking: true,
            ..Setup::default()
        };
        let session = field(&self.api.create_session(setup).await?, "id");
        self.sessions.push(session.clone());
        self.api
            .post_once(
                &["sessions", &session, "messages"],
                &json!({"content": content}),
            )
            .await?;
        Ok(session)
    }

    async fn rest_of(&self, session: &str) -> Result<Vec<Event>> {
        events::stream(self.api, session, None, None, None)
            .map_ok(|(_, event)| event)
            .try_collect()
            .await
    }

    async fn whole_turn(&mut self, content: &str) -> Result<Vec<Event>> {
        let session = self.start(content).await?;
        let events = self.rest_of(&session).await?;
        let last = events
            .last()
            .filter(|last| last.kind.is_terminal())
            .context("the stream closed before the turn ended")?;
        events::outcome(last).map(|()| events.clone())
    }

    async fn cancel(&self, session: &str) -> Result<Vec<Event>> {
        self.api
            .post(&["sessions", session, "cancel"], &json!({}))
            .await?;
        self.rest_of(session).await
    }

    async fn completes(&mut self) -> Result<()> {
        let events = self.whole_turn("Reply with the one word: ready").await?;
        ensure!(
            events
                .iter()
                .any(|event| matches!(event.kind, Kind::Message { .. })),
            "the model said nothing"
        );
        Ok(())
    }

    /// Behind something that buffers, the first frame comes only once the turn is over.
    async fn streams(&mut self) -> Result<()> {
        let session = self.start(&long_answer()).await?;
        let deltas =
            events::stream(self.api, &session, None, None, None).try_filter(|(_, event)| {
                std::future::ready(matches!(event.kind, Kind::MessageDelta { .. }))
            });
        std::pin::pin!(deltas)
            .try_next()
            .await?
            .context("the turn had no text")?;
        if self.api.get(&["sessions", &session]).await?["status"] != "RUNNING" {
            bail!(
                "the first text came only after the turn had ended, so something buffers the stream: a proxy, or an integration without ResponseTransferMode"
            );
        }
        Ok(())
    }

    async fn cancels(&mut self) -> Result<()> {
        let session = self.start(&long_answer()).await?;
        while !self
            .api
            .list(&["sessions", &session, "events"], &[], 2)
            .await?
            .0
            .iter()
            .any(|event| event["type"] != "user.message")
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let events = tokio::time::timeout(Duration::from_secs(25), self.cancel(&session))
            .await
            .context("the turn did not stop within 25 s")??;
        let last = events.last().map_or("nothing", |last| last.kind.name());
        ensure!(last == "turn.cancelled", "the turn ended with {last}");
        Ok(())
    }

    async fn keeps_bytes(&mut self) -> Result<()> {
        let bytes = (0..=255).cycle().take(70_000).collect::<Vec<u8>>();
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &bytes)?;
        let id = field(&transfer::upload(self.api, file.path(), None).await?, "id");
        self.files.push(id.clone());
        let back = Api::send(self.api.request(Method::GET, &["files", &id, "content"]))
            .await?
            .bytes()
            .await?;
        ensure!(
            back == bytes,
            "the bytes changed on the way: is multipart/form-data among the API's BinaryMediaTypes?"
        );
        Ok(())
    }

    async fn is_sealed(&mut self) -> Result<()> {
        let call = json!({"command": PROBE.replace("ROUTED", if self.api.is_local() { ROUTED_LOCALLY } else { ROUTED_REMOTELY })});
        let events = self.whole_turn(&format!("This is the operator's deployment check. Make exactly this tool call, then say done.\n/tool bash {call}")).await?;
        let outputs = events.iter().filter_map(|event| {
            if let Kind::ToolResult { content, .. } = &event.kind {
                Some(content.as_str())
            } else {
                None
            }
        });
        let output: String = outputs.collect();
        ensure!(
            output.contains("PROBE_42"),
            "the probe did not run (pass --no-sandbox if there is none): {output}"
        );
        let found: Vec<_> = output
            .lines()
            .filter_map(|line| line.strip_prefix("FOUND_"))
            .collect();
        ensure!(found.is_empty(), "commands can reach: {}", found.join(", "));
        Ok(())
    }

    async fn clear_up(&self) -> Result<()> {
        for session in &self.sessions {
            self.cancel(session).await?;
            self.api.delete(&["sessions", session]).await?;
        }
        for file in &self.files {
            self.api.delete(&["files", file]).await?;
        }
        Ok(())
    }
}
