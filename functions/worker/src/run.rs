//! One invocation's part of a turn: from the claim to its end, its wait, or its hand-off.

use std::{collections::HashMap, time::Duration};

use myelin_agent::{
    Agent, Halt, Host, Interrupt,
    mcp::{self, Mcp},
};
use myelin_domain::{
    config::{Config, seconds},
    id::{SessionKey, TurnId},
    log::{Body, Entry, Record, close_open_calls, usage_of},
    resource::McpServer,
    session::{OpenTurn, Phase, Setup, State},
    tenant::Project,
    turn::{Failure, FailureKind, Outcome, StopReason, WarningCode},
};
use myelin_llm::CallOptions;
use myelin_outbound::Guard;
use myelin_service::{secret_context, turn_message};
use myelin_store::{Commit, Deployment};
use tokio::time::Instant;

use crate::{
    Worker,
    claim::Claimed,
    host::Turn,
    journal::{Journal, lost},
    lease,
};

/// Kept back from an invocation for saving the workspace and handing on: this much, or a quarter of a short one.
const HAND_OFF_TIME: Duration = Duration::from_secs(120);

impl Worker {
    /// Whatever goes wrong here, the turn is safe: the lease runs out and the watchdog takes it over.
    pub(crate) async fn run(&self, claimed: Claimed, config: &Config, deadline: Option<Instant>) {
        let Claimed {
            key,
            turn: id,
            state,
            setup,
            entries,
        } = claimed;
        let Some(claim) = entries.last() else { return };
        let journal = Journal::new(self.service.clone(), key, claim);
        let channel = self.service.channel(key);
        let interrupt = Interrupt {
            shutdown: self.service.stopping.clone(),
            deadline: deadline.map(|deadline| {
                deadline - HAND_OFF_TIME.min(deadline.duration_since(Instant::now()) / 4)
            }),
            ..Interrupt::default()
        };
        let launcher = self.launcher.as_deref().filter(|_| config.sandbox.enabled);
        let Some(mut turn) = Turn::new(&journal, &interrupt, config, launcher, state, entries)
        else {
            return;
        };
        let mut mcp = Mcp::default();
        let settling = tokio::sync::Mutex::new(());
        let work = async {
            let ending = self.think(&mut turn, key, &setup, &mut mcp).await;
            Box::pin(wrap_up(&mut turn, id, ending, &settling)).await
        };
        let lease_lost = async {
            tokio::select! {
                () = lease::keep(&journal, config.limits.lease(), &interrupt, channel.as_deref()) => {}
                () = journal.write_deltas(config.delta_interval()) => {}
            }
            // The last commit gives the lease up itself, and what follows it must not be cut short.
            settling.lock().await
        };
        let finished = tokio::select! {
            biased;
            finished = work => finished,
            _ = lease_lost => Err(Halt::Lost),
        };
        if finished.is_err() {
            tracing::warn!("this worker no longer holds the turn");
            if let Some(workspace) = &turn.workspace {
                let _refused_if_another_has_it = workspace.sandbox.kill().await;
            }
        }
        mcp.close().await;
    }

    async fn think(
        &self,
        turn: &mut Turn<'_>,
        key: SessionKey,
        setup: &Setup,
        mcp: &mut Mcp,
    ) -> Result<StopReason, Halt> {
        let config = turn.config;
        let interrupt = turn.interrupt;
        let failed = |kind, message: String| Halt::Failed(Failure::new(kind, message));
        let retired = || {
            failed(
                FailureKind::UnknownModel,
                "The session's model is no longer offered. Fork the session to another.".into(),
            )
        };
        let model = config.model(&turn.state.model_id).ok_or_else(retired)?;
        let api_key = match &model.api_key_env {
            None => None,
            Some(name) => match self.service.secrets.named(name).await {
                Ok(Some(key)) if !key.trim().is_empty() => Some(key),
                Ok(_) => {
                    return Err(failed(
                        FailureKind::ModelAuth,
                        format!("The operator has not set {name}, the model's API key."),
                    ));
                }
                Err(error @ myelin_store::Error::Unreadable(_)) => {
                    return Err(failed(FailureKind::ModelAuth, error.to_string()));
                }
                Err(error) => return Err(lost(error)),
            },
        };
        let inventory = match turn.launcher {
            Some(launcher) => interrupt.or(launcher.inventory()).await?.ok(),
            None => None,
        };
        if !setup.mcp_servers.is_empty() {
            let problems;
            (*mcp, problems) = interrupt
                .or(Box::pin(self.connect_mcp(key, setup, config)))
                .await??;
            problems
                .into_iter()
                .for_each(|problem| turn.warn(WarningCode::McpUnavailable, problem));
        }
        turn.notice_rollback();
        if !turn.prompt.files.is_empty() || !turn.prompt.skills.is_empty() {
            turn.sandbox().await?;
        }
        let options = CallOptions {
            api_key,
            stall: seconds(config.limits.model_stall_seconds),
        };
        let budget = turn.prompt.budget;
        let cache_key = key.session.to_string();
        Agent {
            host: turn,
            interrupt,
            config,
            model,
            llm: &self.llm,
            options,
            setup,
            budget,
            mcp,
            inventory,
            cache_key,
        }
        .run()
        .await
    }

    async fn connect_mcp(
        &self,
        key: SessionKey,
        setup: &Setup,
        config: &Config,
    ) -> Result<(Mcp, Vec<String>), Halt> {
        let store = &self.service.store;
        let found = tokio::try_join!(
            store.get::<Project>(Deployment, key.project),
            store.get_many::<McpServer>(key.project, &setup.mcp_servers)
        );
        let (project, found) = found.map_err(lost)?;
        let mut servers = Vec::new();
        let mut problems = Vec::new();
        for (id, server) in setup.mcp_servers.iter().zip(found) {
            let Some(McpServer {
                id,
                name,
                url,
                headers,
                ..
            }) = server
            else {
                problems.push(format!("MCP server {id} was deleted."));
                continue;
            };
            let headers = match headers {
                None => Ok(HashMap::new()),
                Some(sealed) => {
                    let json = self
                        .service
                        .vault
                        .open(&secret_context(key.project, id), &sealed)
                        .await;
                    json.and_then(|json| Ok(serde_json::from_str(&json)?))
                }
            };
            match headers {
                Ok(headers) => servers.push(mcp::Server {
                    id,
                    name,
                    url,
                    headers,
                }),
                Err(error) => {
                    tracing::error!(%error, mcp_server_id = %id, "an MCP server's headers could not be decrypted");
                    problems
                        .push(format!("MCP server {name} ({id}) is unavailable: its headers could not be decrypted."));
                }
            }
        }
        let guard = Guard::new(
            config
                .outbound_allow
                .iter()
                .chain(project.iter().flat_map(|project| &project.outbound_allow)),
        );
        let (mcp, unreachable) = Mcp::connect(&servers, &guard).await;
        Ok((mcp, [problems, unreachable].concat()))
    }
}

async fn wrap_up(
    turn: &mut Turn<'_>,
    id: TurnId,
    ending: Result<StopReason, Halt>,
    settling: &tokio::sync::Mutex<()>,
) -> Result<(), Halt> {
    // A client may answer a call as soon as it sees it, so a reply that waits is stored only with the wait itself.
    let held_back = match ending {
        Err(Halt::Lost) => return Err(Halt::Lost),
        Err(Halt::Waiting(_)) => turn.unstage(),
        _ => Vec::new(),
    };
    turn.close_workspace(!matches!(ending, Err(Halt::HandOff)))
        .await?;
    held_back.into_iter().for_each(|record| turn.stage(record));
    let _settling = settling.lock().await;

    let mut records = turn.take_staged();
    let outcome = match ending {
        Ok(stop) | Err(Halt::Limit(stop)) => Outcome::Completed(stop),
        Err(Halt::Failed(failure)) => Outcome::Failed(failure),
        // Neither of these two commits over a cancel request, and then the turn ends as cancelled.
        Err(Halt::Waiting(calls)) => {
            if settle(
                turn,
                [records.clone(), vec![Record::new(Body::Waiting { calls })]].concat(),
            )
            .await?
            {
                return Ok(());
            }
            Outcome::Cancelled
        }
        Err(Halt::HandOff) => {
            if hand_off(
                turn,
                id,
                [records.clone(), vec![Record::new(Body::Resumed)]].concat(),
            )
            .await?
            {
                return Ok(());
            }
            Outcome::Cancelled
        }
        Err(Halt::Cancelled | Halt::Lost) => Outcome::Cancelled,
    };
    records.extend(close_open_calls(turn.turn_records()));
    records.push(Record::new(Body::End {
        outcome,
        usage: Some(usage_of(turn.turn_records())),
    }));
    settle(turn, records).await?.then_some(()).ok_or(Halt::Lost)
}

async fn settle(turn: &Turn<'_>, records: Vec<Record>) -> Result<bool, Halt> {
    let Journal { service, key, .. } = turn.journal;
    let store = async |entry| {
        Ok(service
            .settle(*key, &turn.state, entry, true)
            .await
            .map_err(lost)?
            == Commit::Done)
    };
    turn.journal.write(|| records, store).await
}

/// Puts the turn back in the queue. It keeps its slot, and its watchdog.
async fn hand_off(turn: &Turn<'_>, id: TurnId, records: Vec<Record>) -> Result<bool, Halt> {
    let Journal { service, key, .. } = turn.journal;
    let before = &turn.state;
    let store = async |entry: Entry| {
        // A server's restart is no fault of the turn's, so it does not count towards the cap.
        let counts = u32::from(!service.stopping.is_cancelled());
        let queued = |open: OpenTurn| OpenTurn {
            phase: Phase::Queued,
            queued_at: entry.at,
            handoffs: open.handoffs + counts,
            ..open
        };
        let after = State {
            epoch: before.epoch + 1,
            tail: entry.seq,
            turn: before.turn.clone().map(queued),
            ..before.next()
        };
        let change = service
            .store
            .change(*key, before, &after)
            .append(&entry)
            .unless_cancel_requested();
        if change.commit().await.map_err(lost)? != Commit::Done {
            return Ok(false);
        }
        tracing::info!("turn handed off");
        service.announce(*key, entry);
        service
            .enqueue(&[(turn_message(*key, id, false), Duration::ZERO)])
            .await;
        Ok(true)
    };
    turn.journal.write(|| records, store).await
}
