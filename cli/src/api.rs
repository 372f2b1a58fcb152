//! The HTTP client behind every client command.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use myelin_domain::text::{causes, is_loopback};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    args::Common,
    exit::{Code, code_of, fail},
    output::Printer,
};

/// What `myelin serve` leaves in its data folder, so that commands beside it need no configuration.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LocalServer {
    pub api: String,
    pub key: String,
    pub admin_key: String,
}

pub const SERVER_FILE: &str = "server.json";

pub fn data_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    let given = given.or_else(|| variable("MYELIN_DATA").map(PathBuf::from));
    given
        .or_else(|| Some(std::env::home_dir()?.join(".myelin")))
        .context("there is no home folder: pass --data or set MYELIN_DATA")
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

impl LocalServer {
    pub fn read(folder: &std::path::Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(SERVER_FILE)).ok()?).ok()
    }
}

#[derive(Clone)]
pub struct Api {
    pub http: reqwest::Client,
    base: url::Url,
    key: String,
}

pub enum Posted {
    /// An event stream.
    Live(Response),
    Queued(Value),
}

pub fn unreachable(error: reqwest::Error) -> anyhow::Error {
    let place = error
        .url()
        .map(|url| url.origin().ascii_serialization())
        .unwrap_or("the server".to_owned());
    fail(
        Code::Unreachable,
        format!(
            "{place} cannot be reached ({}). Is `myelin serve` running, and MYELIN_API right?",
            causes(&error.without_url())
        ),
    )
}

pub fn client_for(url: &url::Url) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
    // A server on this machine needs no proxy, and over plain HTTP none of the milliseconds that certificates take to read.
    match (is_loopback(url), url.scheme()) {
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
    .build()
}

impl Api {
    pub fn for_project() -> Result<Self> {
        Self::new("MYELIN_KEY", |local| local.key)
    }

    pub fn for_admin() -> Result<Self> {
        Self::new("MYELIN_ADMIN_KEY", |local| local.admin_key)
    }

    fn new(key_variable: &str, local_key: fn(LocalServer) -> String) -> Result<Self> {
        let root = |api: &str| api.trim_end_matches('/').trim_end_matches("/v1").to_owned();
        let local = data_folder(None)
            .ok()
            .and_then(|folder| LocalServer::read(&folder));
        let no_server = || {
            fail(
                Code::Usage,
                "no server is known: start `myelin serve`, or set MYELIN_API and MYELIN_KEY",
            )
        };
        let api = root(
            &variable("MYELIN_API")
                .or(local.as_ref().map(|local| local.api.clone()))
                .ok_or_else(no_server)?,
        );
        // The local server's keys go to the local server and nowhere else.
        let key =
            variable(key_variable).or(local.filter(|local| root(&local.api) == api).map(local_key));
        let key = key.ok_or_else(|| {
            fail(
                Code::KeyRefused,
                format!("set {key_variable} to a key for {api}"),
            )
        })?;
        let base = url::Url::parse(&format!("{api}/v1"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            fail(
                Code::Usage,
                format!("MYELIN_API must be an http or https URL, not {api}"),
            )
        })?;
        Ok(Self {
            http: client_for(&base)?,
            base,
            key,
        })
    }

    pub fn has_token(&self) -> bool {
        self.key.starts_with("myt_")
    }

    pub fn is_local(&self) -> bool {
        is_loopback(&self.base)
    }

    /// Each part of the path is escaped, so an id stays one part whatever it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.extend(path);
        }
        self.http.request(method, url).bearer_auth(&self.key)
    }

    pub async fn send(request: RequestBuilder) -> Result<Response> {
        Self::checked(request.send().await.map_err(unreachable)?).await
    }

    pub async fn checked(response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let code = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Code::KeyRefused,
            StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => Code::Unreachable,
            _ => Code::Error,
        };
        Err(
            match body["error"]["message"]
                .as_str()
                .zip(body["error"]["type"].as_str())
            {
                Some((message, kind)) => fail(code, format!("{message} ({kind})")),
                None => fail(code, format!("the server answered {status}")),
            },
        )
    }

    pub async fn json(request: RequestBuilder) -> Result<Value> {
        Self::send(request)
            .await?
            .json()
            .await
            .context("the server's reply is not JSON. Is MYELIN_API right?")
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        Self::json(self.request(Method::GET, path)).await
    }

    fn keyed_post(&self, path: &[&str], key: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, path)
            .header("idempotency-key", key)
            .json(body)
    }

    /// Carries an idempotency key, so that where the server honours one, a lost reply is safely asked for again.
    pub async fn post_once(&self, path: &[&str], body: &Value) -> Result<Value> {
        let key = uuid::Uuid::new_v4().to_string();
        let attempt = || Self::json(self.keyed_post(path, &key, body));
        match attempt().await {
            Err(error) if code_of(&error) == Code::Unreachable => attempt().await,
            reply => reply,
        }
    }

    /// Posts to a route's `/stream`, or, if that is throttled or its reply is lost, to the route itself.
    pub async fn post_live(&self, path: &[&str], body: &Value) -> Result<Posted> {
        let key = uuid::Uuid::new_v4().to_string();
        match Self::send(self.keyed_post(&[path, &["stream"]].concat(), &key, body)).await {
            Err(error) if code_of(&error) == Code::Unreachable => {
                Self::json(self.keyed_post(path, &key, body))
                    .await
                    .map(Posted::Queued)
            }
            reply => reply.map(Posted::Live),
        }
    }

    pub async fn post(&self, path: &[&str], body: &Value) -> Result<Value> {
        Self::json(self.request(Method::POST, path).json(body)).await
    }

    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        Self::send(self.request(Method::DELETE, path))
            .await
            .map(drop)
    }

    /// Up to `limit` items, or all for 0, and whether there are more.
    pub async fn list(
        &self,
        path: &[&str],
        query: &[(String, String)],
        limit: usize,
    ) -> Result<(Vec<Value>, bool)> {
        let limit = if limit == 0 { usize::MAX } else { limit };
        let mut items = Vec::new();
        let mut cursor = None::<String>;
        loop {
            let request = self
                .request(Method::GET, path)
                .query(query)
                .query(&[("limit", (limit - items.len()).min(100))]);
            let mut page = Self::json(request.query(&[("cursor", cursor)])).await?;
            items.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            cursor = page["meta"]["next_cursor"].as_str().map(str::to_owned);
            if cursor.is_none() || items.len() >= limit {
                return Ok((items, cursor.is_some()));
            }
        }
    }

    pub async fn patch(&self, path: &[&str], body: &Value) -> Result<Value> {
        Self::json(self.request(Method::PATCH, path).json(body)).await
    }

    async fn default_model(&self) -> Result<String> {
        let (models, _) = self.list(&["models"], &[], 0).await?;
        let model = models
            .iter()
            .find(|model| model["default"] == true)
            .or(models.first());
        Ok(field(model.context("this project may use no model")?, "id"))
    }

    /// It sends only what was asked for, since each field would override an agent's.
    pub async fn create_session(&self, mut setup: crate::args::Setup) -> Result<Value> {
        if setup.model.is_none() && setup.agent.is_none() {
            setup.model = Some(self.default_model().await?);
        }
        let has_network = !setup.allow_host.is_empty() || !setup.credential.is_empty();
        let sandbox =
            serde_json::json!({"allow_hosts": setup.allow_host, "credentials": setup.credential});
        let body = serde_json::json!({
            "agent_id": setup.agent,
            "agent_version": setup.agent_version,
            "user": setup.user,
            "memory": setup.memory.then_some(true),
            "model_id": setup.model,
            "thinking_enabled": setup.no_thinking.then_some(false),
            "instruction": setup.instruction,
            "reasoning_effort": setup.reasoning_effort,
            "output_schema": setup.output_schema,
            "mcp_servers": (!setup.mcp_server.is_empty()).then_some(setup.mcp_server),
            "require_approval": (!setup.require_approval.is_empty()).then_some(setup.require_approval),
            "sandbox": has_network.then_some(sandbox),
            "metadata": Value::from_iter(setup.metadata),
        });
        self.post_once(&["sessions"], &without_nulls(body)).await
    }

    pub async fn common(&self, collection: &str, command: Common, out: Printer) -> Result<()> {
        match command {
            Common::Get { id } => out.one(&self.get(&[collection, &id]).await?),
            Common::Delete { ids } => {
                for id in ids {
                    self.delete(&[collection, &id]).await?;
                    out.one(&serde_json::json!({"deleted": id}))?;
                }
                Ok(())
            }
        }
    }
}

pub fn without_nulls(mut body: Value) -> Value {
    if let Value::Object(fields) = &mut body {
        fields.retain(|_, value| !value.is_null());
    }
    body
}

/// The pairs of a query that have a value.
pub fn given<const N: usize>(pairs: [(&str, Option<String>); N]) -> Vec<(String, String)> {
    let pairs = pairs.into_iter();
    pairs
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
}

/// A field that the API always sends as a string.
pub fn field(value: &Value, name: &str) -> String {
    value[name].as_str().unwrap_or_default().to_owned()
}
