//! `myelin chat`: one message, or a conversation.

use std::{
    collections::{HashMap, HashSet},
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use myelin_domain::{
    event::{Event, Kind},
    turn::{Needs, PendingCall},
};
use reqwest::Response;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines, Stdin},
    signal::unix::{Signal, SignalKind, signal},
};

use crate::{
    api::{Api, Posted, field},
    args,
    events::{self, Renderer},
    exit::{Code, code_of, fail, report},
    output::{Printer, safe},
    transfer,
};

struct Chat {
    api: Api,
    session: String,
    output: PathBuf,
    renderer: Renderer,
    lines: Lines<BufReader<Stdin>>,
    ctrl_c: Signal,
    /// Whether a line that is typed during a turn steers it. From a pipe, each line is a turn of its own.
    steers: bool,
    /// A terminal can be read again after Ctrl-D, so one that came during a turn is remembered.
    is_input_over: bool,
    /// The ids of the steers that have not shown up as events yet.
    unseen: HashSet<String>,
}

pub async fn run(api: Api, args: args::Chat, out: Printer) -> Result<()> {
    // They are the session's user's, and are erased with the rest.
    let user = match &args.session {
        Some(id) if !args.file.is_empty() && !api.has_token() => api.get(&["sessions", id]).await?
            ["user"]
            .as_str()
            .map(str::to_owned),
        _ => args.setup.user.clone(),
    };
    let mut files = Vec::new();
    for path in &args.file {
        files.push(field(
            &transfer::upload(&api, path, user.as_deref()).await?,
            "id",
        ));
    }
    let session = match args.session {
        Some(session) => session,
        None => field(&api.create_session(args.setup).await?, "id"),
    };
    eprintln!("session {}", safe(&session));
    let lines = BufReader::new(tokio::io::stdin()).lines();
    let ctrl_c = signal(SignalKind::interrupt())?;
    let mut chat = Chat {
        api,
        session,
        output: args.output,
        renderer: Renderer::new(out, false),
        lines,
        ctrl_c,
        steers: args.message.is_none() && stdin().is_terminal(),
        is_input_over: false,
        unseen: HashSet::new(),
    };
    // Another client may have begun a turn since the prompt was shown.
    let if_running = if chat.steers { "steer" } else { "reject" };
    let mut message = |content: &str| {
        let files = std::mem::take(&mut files);
        json!({"content": content, "files": files, "skills": args.skill, "if_running": if_running})
    };
    if let Some(content) = &args.message {
        return chat.turn(&message(content)).await;
    }
    let mut last = Ok(());
    while let Some(line) = chat.ask("> ").await? {
        if !line.trim().is_empty() {
            last = chat.turn(&message(&line)).await;
            // At a terminal, a turn that failed or was stopped does not end the conversation.
            match &last {
                Err(error)
                    if stdin().is_terminal()
                        && matches!(code_of(error), Code::TurnFailed | Code::Cancelled) =>
                {
                    report(error);
                    last = Ok(());
                }
                Err(_) => break,
                Ok(()) => {}
            }
        }
    }
    last
}

impl Chat {
    /// `None` at the end of the input, or on Ctrl-C.
    async fn ask(&mut self, prompt: &str) -> Result<Option<String>> {
        if self.is_input_over {
            return Ok(None);
        }
        if stdin().is_terminal() {
            eprint!("{prompt}");
        }
        tokio::select! {
            line = self.lines.next_line() => Ok(line.context("standard input must be UTF-8")?.map(|line| line.trim_start_matches('\u{feff}').to_owned())),
            _ = self.ctrl_c.recv() => Ok(None),
        }
    }

    async fn cancel(&self) -> Result<()> {
        self.api
            .post(&["sessions", &self.session, "cancel"], &json!({}))
            .await
            .map(drop)
    }

    /// `None` is the end of the input.
    async fn steer(&mut self, line: Option<String>) {
        self.is_input_over = line.is_none();
        if line.is_some() {
            self.renderer.note_echo();
        }
        if let Some(content) = line.filter(|line| !line.trim().is_empty()) {
            let message = json!({"content": content, "if_running": "steer"});
            match self
                .api
                .post_once(&["sessions", &self.session, "messages"], &message)
                .await
            {
                Ok(sent) => drop(self.unseen.insert(field(&sent, "id"))),
                Err(error) => drop(report(&error.context("not sent"))),
            }
        }
    }

    async fn turn(&mut self, message: &Value) -> Result<()> {
        let api = self.api.clone();
        let session = self.session.clone();
        let (turn, mut opened) = match api
            .post_live(&["sessions", &session, "messages"], message)
            .await?
        {
            Posted::Live(response) => (None, Some(response)),
            Posted::Queued(sent) => {
                self.unseen.insert(field(&sent, "id"));
                (sent["turn_id"].as_str().map(str::to_owned), None)
            }
        };
        let mut cursor = None;
        let mut calls = HashMap::new();
        let mut is_cancelling = false;
        let mut ended = None;
        loop {
            let resumed_at = cursor.clone();
            let mut stream = std::pin::pin!(events::stream(
                &api,
                &session,
                turn.as_deref(),
                cursor.clone(),
                opened.take()
            ));
            let mut waiting = None;
            loop {
                let next = tokio::select! {
                    next = stream.try_next() => next?,
                    line = self.lines.next_line(), if self.steers && !self.is_input_over => {
                        self.steer(line.context("standard input must be UTF-8")?).await;
                        continue;
                    }
                    _ = self.ctrl_c.recv() => {
                        if std::mem::replace(&mut is_cancelling, true) {
                            return Err(fail(Code::Cancelled, "left without waiting for the turn to stop"));
                        }
                        self.cancel().await?;
                        continue;
                    }
                };
                let Some((position, event)) = next else { break };
                cursor = Some(position);
                self.renderer.show(&event)?;
                self.unseen.remove(&event.id.to_string());
                for message in event.kind.withdrawn().unwrap_or_default() {
                    if self.unseen.remove(&message.id.to_string()) {
                        eprintln!("not sent: {}", safe(&message.content));
                    }
                }
                if let Some(Err(error)) = ended.take() {
                    report(&error);
                }
                ended = event.kind.is_terminal().then(|| events::outcome(&event));
                if let Some(outcome) = ended.take_if(|_| self.unseen.is_empty()) {
                    return outcome;
                }
                self.note(event, &mut calls, &mut waiting).await?;
            }
            // A steer that came as the turn ended, or began to wait, has set it going again.
            if !self.unseen.is_empty() && cursor != resumed_at {
                continue;
            }
            self.unseen.clear();
            if let Some(outcome) = ended {
                return outcome;
            }
            let Some(pending) = waiting else {
                bail!("the stream ended before the turn did; was the session deleted?")
            };
            opened = self.answer(&pending, &calls).await?;
        }
    }

    /// Saves a delivered file, and remembers a call. Keeps `waiting` as the calls that the turn waits for.
    async fn note(
        &self,
        event: Event,
        calls: &mut HashMap<String, String>,
        waiting: &mut Option<Vec<PendingCall>>,
    ) -> Result<()> {
        let unanswered = waiting.take();
        match event.kind {
            Kind::File { file } => {
                let folder = transfer::folder_for(&self.output, &file.path)?;
                let path =
                    transfer::download(&self.api, &file.id.to_string(), &file.filename, &folder)
                        .await?;
                eprintln!("saved {}", safe(&path.to_string_lossy()));
            }
            Kind::ToolCall {
                call_id,
                name,
                input,
            } => drop(calls.insert(call_id, format!("{name} {:#}", input.parsed()))),
            Kind::Waiting { calls } => *waiting = Some(calls),
            Kind::UserAnswer { call_id, .. } => {
                *waiting = unanswered.map(|calls| {
                    calls
                        .into_iter()
                        .filter(|call| call.call_id != call_id)
                        .collect()
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// The whole call is shown, never a shortened one. With nobody there to answer, the turn is cancelled.
    /// Gives the stream that the last answer opened.
    async fn answer(
        &mut self,
        pending: &[PendingCall],
        calls: &HashMap<String, String>,
    ) -> Result<Option<Response>> {
        let mut opened = None;
        for PendingCall { call_id, needs } in pending {
            let call = safe(calls.get(call_id).unwrap_or(call_id));
            eprintln!(
                "{}",
                if *needs == Needs::Approval {
                    format!("The agent asks for approval to run {call}")
                } else {
                    format!("The agent calls your tool {call}")
                }
            );
            let prompt = if *needs == Needs::Approval {
                "Approve? [y/n, or a reason to deny] "
            } else {
                "Its result: "
            };
            let Some(line) = self.ask(prompt).await? else {
                return self.cancel().await.map(|()| None);
            };
            let (route, body) = match (needs, line.trim().to_lowercase().as_str()) {
                (Needs::Result, _) => {
                    ("tool_results", json!({"call_id": call_id, "content": line}))
                }
                (Needs::Approval, "y" | "yes") => {
                    ("approvals", json!({"call_id": call_id, "approve": true}))
                }
                (Needs::Approval, "" | "n" | "no") => {
                    ("approvals", json!({"call_id": call_id, "approve": false}))
                }
                (Needs::Approval, _) => (
                    "approvals",
                    json!({"call_id": call_id, "approve": false, "reason": line.trim()}),
                ),
            };
            opened = match self
                .api
                .post_live(&["sessions", &self.session, route], &body)
                .await?
            {
                Posted::Live(response) => Some(response),
                Posted::Queued(_) => None,
            };
        }
        Ok(opened)
    }
}
