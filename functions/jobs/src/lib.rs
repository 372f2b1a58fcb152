//! The Jobs API: a second view of the same sessions and log, in the shapes that AxonX's clients expect.

mod catalog;
mod chat;
mod envelope;
mod forward;
mod frames;
mod manage;
mod message;
mod result;
mod spool;
mod transcript;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequestParts, Request},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use myelin_http::{App, Deadline, Live, Params, Path, bearer};
use myelin_service::{Error, Principal, Service};
use serde_json::json;

use crate::{
    catalog::{Job, JobName},
    envelope::{Envelope, JobResponse, Mode, Refusal},
};

pub fn routes() -> Router<Arc<Service>> {
    let run = |mode: Mode| {
        post(move |service, name, live, request| run_job(service, name, live, request, mode))
    };
    Router::new()
        .route("/health", get(health))
        .route("/jobs", get(list_jobs))
        .route("/jobs/{name}", run(Mode::Plain))
        .route("/jobs/{name}/events", run(Mode::Streamed))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed")
        })
        .route(
            "/jobs/{name}/{*rest}",
            any(async || Refusal::new(StatusCode::NOT_FOUND, "Not Found")),
        )
}

/// Takes a project's keys, and no session tokens.
async fn authenticate(service: &Service, headers: &HeaderMap) -> Result<Principal, Refusal> {
    let principal = service
        .authenticate(bearer(headers).ok_or(Error::Unauthorized)?)
        .await?;
    tracing::Span::current().record("project_id", tracing::field::display(principal.project.id));
    Ok(Some(principal)
        .filter(|principal| principal.token.is_none())
        .ok_or(Error::Unauthorized)?)
}

async fn health(service: App, headers: HeaderMap) -> Result<Json<JobResponse>, Refusal> {
    authenticate(&service, &headers).await?;
    Ok(Json(JobResponse::answer(json!({"running": true}))))
}

async fn list_jobs(service: App, headers: HeaderMap, params: Params) -> Result<Response, Refusal> {
    let principal = authenticate(&service, &headers).await?;
    match params.get("target") {
        Some(target) => forward::catalog(&service, principal, target).await,
        None => Ok(Json(JobResponse::answer(catalog::describe())).into_response()),
    }
}

async fn run_job(
    service: App,
    Path(name): Path<String>,
    Live(here): Live,
    request: Request,
    mode: Mode,
) -> Result<Response, Refusal> {
    let principal = authenticate(&service, request.headers()).await?;
    let (mut parts, body) = request.into_parts();
    let Deadline(deadline) = Deadline::from_request_parts(&mut parts, &service).await?;
    let envelope = Envelope::read(Request::from_parts(parts, body)).await?;
    if let Some(target) = &envelope.target {
        return forward::job(
            &service,
            principal,
            target,
            &name,
            envelope.arguments,
            deadline,
            mode,
        )
        .await;
    }
    let job = Job::named(&name).ok_or(Refusal::new(StatusCode::NOT_FOUND, "Unknown job"))?;
    (job.authorize)(&service, principal.clone()).await?;
    let arguments = job.validate(envelope.arguments)?;
    let jobs = manage::Jobs {
        service: &service,
        principal: &principal,
        arguments: &arguments,
    };
    let result = match job.name {
        JobName::AgentChat => {
            return chat::run(service.0, principal, arguments, here, deadline, mode).await;
        }
        JobName::ListAgentSessions => return Ok(jobs.list().await?.respond(mode)),
        JobName::GetAgentSession => match jobs.get().await {
            Ok(answer) => return Ok(answer.respond(mode)),
            Err(Error::SessionNotFound) => Ok(JobResponse::not_found(jobs.id())),
            Err(error) => Err(error),
        },
        JobName::RenameAgentSession => jobs.rename().await,
        JobName::TagAgentSession => jobs.tag().await,
        JobName::DeleteAgentSession => jobs.delete().await,
        JobName::ForkAgentSession => jobs.fork().await,
        JobName::CancelAgentTurn => jobs.cancel().await,
    };
    Ok(mode.finished(result?))
}
