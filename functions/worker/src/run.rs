//! One invocation's part of a turn: from the claim to its end, its wait, or its hand-off.

use std::time::Duration;

use myelin_agent::{Agent, Completion, Halt, Interrupt, Rations, SharedDesk, Toolbox, mcp::Mcp};
use myelin_domain::{
    config::seconds,
    logged::Logged,
    model::Model,
    settings::Settings,
    turn::{Failure, FailureKind, Outcome, WarningCode},
    workspace::Processes,
};
use myelin_llm::CallOptions;
use myelin_outbound::Guard;
use myelin_service::{Claim, LeaseLost, Release, Settlement, StoreError};
use tokio::time::Instant;

use crate::{
    Worker,
    deltas::Deltas,
    keeper,
    prepare::NO_TOOLS,
    save::Leaving,
    turn::{Progress, Turn, lost},
};

/// Kept back from an invocation for saving the workspace and handing on: this much, or a quarter of
/// a short one.
const HAND_OFF_TIME: Duration = Duration::from_secs(120);

/// How long a cancelled turn may take to reach the outputs that an earlier invocation left.
const OPENING_AFTER_CANCEL: Duration = Duration::from_secs(8);

fn failed(kind: FailureKind, message: impl Into<String>) -> Halt {
    Halt::Failed(Failure::new(kind, message))
}

impl Worker {
    /// Whatever goes wrong here, the turn is safe: the lease runs out and the watchdog takes it over.
    pub(crate) async fn run(&self, claim: Claim, deadline: Option<Instant>) {
        let Claim {
            lease,
            config,
            context,
        } = claim;
        let early = |deadline: Instant| {
            deadline - HAND_OFF_TIME.min(deadline.duration_since(Instant::now()) / 4)
        };
        let interrupt = Interrupt {
            shutdown: self.service.stopping.clone(),
            deadline: deadline.map(early),
            ..Interrupt::default()
        };
        let deltas = Deltas::new(&lease);
        let mut turn = Turn {
            lease: &lease,

            interrupt: interrupt.clone(),
            config: &config,
            launcher: self.launcher.as_deref().filter(|_| config.sandbox.enabled),
            fold: Default::default(),
            staged: Vec::new(),
            sandbox_handle: lease.claimed_state.sandbox.clone(),
            sandbox_settings: Default::default(),
            own_skills: Vec::new(),
            network: None,
            stored: lease.claimed_state.workspace.clone(),
            workspace: None,
            unplaced: Vec::new(),
            progress: Progress {
                began: Instant::now(),
                steps: 0,
                model_calls: 0,
                is_just_claimed: true,
            },
        };
        let mut mcp = Mcp::default();
        // Once the lease is released, the keeper reports it as lost. Holding this lock makes that
        // report wait, so that the snapshot and the queue messages still go out.
        let releasing = tokio::sync::Mutex::new(());
        let work = async {
            let mut context = context.await.map_err(lost)?;
            turn.fold = context.fold;
            turn.sandbox_settings.clone_from(context.settings.sandbox());
            let mut ending = self
                .think(&mut turn, &deltas, &mut context.settings, &mut mcp)
                .await;
            Box::pin(catch_up(&mut turn, &mut ending)).await?;
            Box::pin(put_away(&mut turn, &ending)).await?;
            let _releasing = releasing.lock().await;
            let released = Box::pin(release(&mut turn, ending, context.log_bytes)).await;
            released.map_err(|LeaseLost| Halt::Lost)
        };
        let lease_lost = async {
            tokio::select! {
                () = keeper::keep(&lease, &deltas, &interrupt) => {}
                () = deltas.keep_writing(config.delta_interval()) => {}
            }
            releasing.lock().await
        };
        let finished = tokio::select! {
            biased;
            finished = work => finished,
            _ = lease_lost => Err(Halt::Lost),
        };
        if finished.is_err() {
            tracing::warn!("this worker no longer holds the turn");
            kill_processes(&turn).await;
        }
        mcp.close().await;
    }

    /// Prepares what the agent needs, and runs its loop.
    async fn think(
        &self,
        turn: &mut Turn<'_>,
        deltas: &Deltas<'_>,
        settings: &mut Settings,
        mcp: &mut Mcp,
    ) -> Result<Completion, Halt> {
        let config = turn.config;
        let interrupt = &turn.interrupt.clone();
        let retired = "The session's model is no longer offered. Fork the session to another.";
        let model = config
            .model(&settings.model_id)
            .ok_or_else(|| failed(FailureKind::UnknownModel, retired))?;
        let capped = settings
            .max_output_tokens
            .filter(|most| *most < model.output_reserve());
        let capped = capped.map(|most| {
            Box::new(Model {
                max_output_tokens: Some(most),
                ..model.clone()
            })
        });
        let model = capped.as_deref().unwrap_or(model);
        let api_key = self.api_key(model).await?;
        turn.launcher.take_if(|_| !settings.uses_sandbox());
        let inventory = match turn.launcher {
            Some(launcher) => interrupt.or(launcher.inventory()).await?.ok(),
            None => None,
        };
        turn.launcher.take_if(|_| inventory.is_none());
        let inventory = inventory.filter(|_| model.takes_tools());
        if model.takes_tools() && !settings.mcp_servers.is_empty() {
            *mcp = interrupt
                .or(Box::pin(self.connect_mcp(turn, settings)))
                .await??;
        }
        if model.takes_tools() && !settings.skills.is_empty() {
            Box::pin(turn.find_own_skills(&settings.skills)).await?;
        }
        if model.takes_tools() && settings.memory && !settings.has_client_tool("memory") {
            settings.memory = Box::pin(turn.introduce_notes()).await?;
        }
        let (tools, left_out) = Toolbox::new(settings, mcp, model, inventory.is_some());
        for problem in left_out {
            turn.warn(WarningCode::ToolLeftOut, problem);
        }
        if model.takes_tools() && !settings.sandbox().allow_hosts.is_empty() {
            Box::pin(turn.prepare_network()).await?;
        }
        Box::pin(turn.take_over_sandbox()).await?;
        if !model.takes_tools()
            && (!settings.tools.is_empty()
                || !settings.mcp_servers.is_empty()
                || !settings.skills.is_empty()
                || settings.memory)
        {
            turn.warn(WarningCode::ToolLeftOut, NO_TOOLS.to_owned());
        }
        Box::pin(turn.prepare_message(model, !turn.fold.turn.skills.is_empty())).await?;
        let agent = Agent {
            cache_key: turn.lease.key.session.to_string(),
            network: turn.network.clone(),
            skills: turn.own_skills.clone(),
            desk: SharedDesk::new(turn),
            outlet: deltas,
            interrupt,
            config,
            settings,
            model,
            provider: &*self.provider,
            options: CallOptions::new(
                api_key.as_deref(),
                seconds(config.limits.model_stall_seconds),
            ),
            tools,
            inventory,
            rations: Rations::default(),
        };
        agent.run().await
    }

    async fn api_key(&self, model: &Model) -> Result<Option<String>, Halt> {
        let Some(name) = &model.api_key_env else {
            return Ok(None);
        };
        match self.service.secrets.named(name).await {
            Ok(Some(key)) if !key.trim().is_empty() => Ok(Some(key)),
            Ok(_) => Err(failed(
                FailureKind::ModelAuth,
                format!("The operator has not set {name}, the model's API key."),
            )),
            Err(error @ StoreError::Unreadable(_)) => {
                Err(failed(FailureKind::ModelAuth, error.to_string()))
            }
            Err(error) => Err(lost(error)),
        }
    }

    /// A server that cannot be used is left out, with a warning.
    async fn connect_mcp(&self, turn: &mut Turn<'_>, settings: &Settings) -> Result<Mcp, Halt> {
        let project = turn.lease.key.project;
        let found = tokio::try_join!(
            self.service.reach(project),
            self.service.mcp_endpoints(project, &settings.mcp_servers)
        );
        let (reach, endpoints) = found.map_err(lost)?;
        let mut servers = Vec::new();
        for endpoint in endpoints {
            match endpoint {
                Ok(server) => servers.push(server),
                Err(problem) => turn.warn(WarningCode::McpUnavailable, problem),
            }
        }
        let mut meta = serde_json::Map::new();
        meta.insert(
            "myelin/session_id".to_owned(),
            turn.lease.key.session.to_string().into(),
        );
        if let Some(user) = &turn.lease.claimed_state.user {
            meta.insert("myelin/user".to_owned(), user.to_string().into());
        }
        let (mcp, problems) =
            Mcp::connect(&servers, &Guard::new(&reach.private_ranges), meta).await;
        for problem in problems {
            turn.warn(WarningCode::McpUnavailable, problem);
        }
        Ok(mcp)
    }
}

/// Opens the workspace for outputs that are still owed, and for attachments that no tool has needed,
/// whose files may be deleted later. A turn that is stopped meanwhile has not completed.
async fn catch_up(turn: &mut Turn<'_>, ending: &mut Result<Completion, Halt>) -> Result<(), Halt> {
    let is_complete = match ending {
        Ok(_) | Err(Halt::Limit(_)) => true,
        Err(Halt::Failed(failure)) if failure.kind != FailureKind::SandboxError => false,
        Err(Halt::Waiting { .. }) => false,
        Err(Halt::Failed(_) | Halt::Cancelled | Halt::HandOff | Halt::Lost) => return Ok(()),
    };
    let is_behind = turn.fold.outputs.owed || !turn.fold.unsaved_inputs.is_empty();
    if !is_behind || turn.launcher.is_none() {
        return Ok(());
    }
    match turn.open_workspace().await {
        Err(Halt::Lost) => return Err(Halt::Lost),
        Err(halt @ (Halt::Cancelled | Halt::HandOff)) if is_complete => *ending = Err(halt),
        // What it was wanted for stays pending, for a later turn.
        Ok(_) | Err(_) => {}
    }
    Ok(())
}

/// Saves the workspace and, unless the turn only changes hands, delivers its outputs.
async fn put_away(turn: &mut Turn<'_>, ending: &Result<Completion, Halt>) -> Result<(), Halt> {
    let is_wanted = turn.fold.outputs.owed || turn.fold.sandbox.processes == Processes::ForTheTurn;
    let mut leaving = Leaving::End;
    match ending {
        Err(Halt::Lost) => return Err(Halt::Lost),
        Err(Halt::HandOff) => return turn.close_workspace(Leaving::HandOff).await.map(drop),
        Err(Halt::Waiting { .. }) => leaving = Leaving::Wait,
        Err(Halt::Cancelled) if is_wanted && turn.launcher.is_some() => {
            let deadline = Instant::now() + OPENING_AFTER_CANCEL;
            turn.interrupt.cancel = Default::default();
            turn.interrupt.deadline = Some(
                turn.interrupt
                    .deadline
                    .map_or(deadline, |own| own.min(deadline)),
            );
            turn.try_to_open_workspace().await?;
        }
        Ok(_) | Err(Halt::Cancelled | Halt::Limit(_) | Halt::Failed(_)) => {}
    }
    if turn.workspace.is_none() {
        return Ok(());
    }
    // The answer's last words must not wait for an upload.
    turn.store_staged().await?;
    let is_saved = turn.close_workspace(leaving).await?;
    turn.deliver(is_saved).await
}

async fn kill_processes(turn: &Turn<'_>) {
    if let Some(open) = &turn.workspace {
        open.sandbox
            .kill()
            .await
            .or_log("a turn's processes were not stopped");
    }
}

async fn release(
    turn: &mut Turn<'_>,
    ending: Result<Completion, Halt>,
    log_bytes: usize,
) -> Result<(), LeaseLost> {
    let lease = turn.lease;
    turn.note_traffic();
    let mut output = None;
    let (pause, outcome) = match ending {
        Ok(completion) => {
            output = completion.output;
            (None, Outcome::Completed(completion.stop))
        }
        Err(Halt::Limit(stop)) => (None, Outcome::Completed(stop)),
        Err(Halt::Failed(failure)) => (None, Outcome::Failed(failure)),
        Err(Halt::Cancelled) => (None, Outcome::Cancelled),
        Err(Halt::Lost) => return Err(LeaseLost),
        // Neither of these two commits over a cancel request, and then the turn ends as cancelled.
        Err(Halt::HandOff) => (Some(Release::HandOff), Outcome::Cancelled),
        Err(Halt::Waiting { reply, calls }) => {
            reply.into_iter().for_each(|record| turn.add_record(record));
            (
                Some(Release::Settle(Settlement::Wait(calls))),
                Outcome::Cancelled,
            )
        }
    };
    if let Some(pause) = pause {
        if lease
            .release(&turn.staged, pause, &mut turn.fold, log_bytes)
            .await?
        {
            return Ok(());
        }
        if !turn.sandbox_settings.keep_processes {
            kill_processes(turn).await;
        }
    }
    for record in turn.fold.loose_ends() {
        turn.add_record(record);
    }
    let end = Release::Settle(Settlement::End {
        outcome,
        usage: Some(turn.fold.turn.usage),
        output,
    });
    let is_released = lease
        .release(&turn.staged, end, &mut turn.fold, log_bytes)
        .await?;
    is_released.then_some(()).ok_or(LeaseLost)
}
