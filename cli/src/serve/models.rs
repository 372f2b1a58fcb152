//! The configuration of a local server: from a file, a model server's URL, or providers' keys in the environment.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use myelin_domain::{
    config::Config,
    model::{Model, ModelEntry},
    providers::{Api, Provider},
    text::is_private,
};
use serde_json::Value;
use url::Url;

use crate::{
    api::{client_for, variable},
    args::{ModelApi, Serve},
    config_file::read_config,
};

/// Sent to the server at `--model-url`, if set.
const URL_KEY: &str = "MYELIN_MODEL_KEY";
/// Servers of one's own often have small windows, and some cut a longer prompt without saying so.
const UNKNOWN_WINDOW: u32 = 32_768;
/// All hosted models that are offered take far more. Compacting here keeps a long session's cost for
/// each step down.
const HOSTED_WINDOW: u32 = 200_000;
const LISTING_PATIENCE: Duration = Duration::from_secs(10);
const PROPS_PATIENCE: Duration = Duration::from_secs(1);

pub async fn config(args: &Serve) -> Result<Config> {
    let mut config = match (&args.config, &args.model_url) {
        (Some(file), _) => read_config(file)?.1,
        (None, Some(url)) => config_of(at_url(url, args).await?)?,
        (None, None) => config_of(with_keys())?,
    };
    config.sandbox.allow_hosts.extend(args.allow_host.clone());
    ask_local_servers(&mut config.models, args.config.is_none()).await;
    Ok(config)
}

fn config_of(entries: Vec<ModelEntry>) -> Result<Config> {
    if entries.is_empty() {
        return Ok(Config::default());
    }
    let models: Result<_, String> = entries.into_iter().map(Model::try_from).collect();
    let models = models.map_err(|problem| anyhow!(problem))?;
    Ok(Config {
        models,
        ..Config::default()
    }
    .checked()?)
}

fn with_keys() -> Vec<ModelEntry> {
    let mut entries = Vec::new();
    for provider in Provider::all() {
        if provider.key_env.as_deref().and_then(variable).is_some() {
            entries.extend(provider.offered.iter().map(|id| ModelEntry {
                id: id.clone(),
                dialect: Some(provider.dialect.clone()),
                context_window: Some(HOSTED_WINDOW),
                ..ModelEntry::default()
            }));
        }
    }
    entries
}

async fn get_json(url: Url, key_env: Option<&str>, patience: Duration) -> Result<Value> {
    let mut request = client_for(&url)?.get(url).timeout(patience);
    if let Some(key) = key_env.and_then(variable) {
        request = request.bearer_auth(key);
    }
    Ok(request.send().await?.error_for_status()?.json().await?)
}

/// llama.cpp accepts tools that its model's template then drops, and says so only at `/props`.
async fn ask_local_servers(models: &mut [Model], may_add_vision: bool) {
    let mut answers = HashMap::new();
    for model in models {
        let may_be_llama = matches!(model.dialect.as_str(), "llama.cpp" | "template" | "budget");
        let base_url = model
            .base_url
            .as_ref()
            .filter(|url| may_be_llama && is_private(url));
        let Some(url) = base_url.and_then(|url| url.join("/props").ok()) else {
            continue;
        };
        if !answers.contains_key(&url) {
            // Other servers have no such page.
            let props = get_json(url.clone(), model.api_key_env.as_deref(), PROPS_PATIENCE).await;
            answers.insert(url.clone(), props.unwrap_or_default());
        }
        let props = &answers[&url];
        model.tools = model
            .tools
            .or(props["chat_template_caps"]["supports_tools"].as_bool());
        model.profile.vision |= may_add_vision && props["modalities"]["vision"] == true;
    }
}

async fn at_url(url: &Url, args: &Serve) -> Result<Vec<ModelEntry>> {
    let mut url = url.clone();
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "--model-url must begin with http:// or https://"
    );
    if url.path() == "/" {
        url.set_path("/v1");
    }
    let entry = |id: &str, window: Option<u64>| {
        let window = window.and_then(|window| window.try_into().ok());
        ModelEntry {
            id: id.to_owned(),
            api: args.model_api.map(|api| match api {
                ModelApi::ChatCompletions => Api::ChatCompletions,
                ModelApi::AnthropicMessages => Api::AnthropicMessages,
                ModelApi::OpenaiResponses => Api::OpenaiResponses,
            }),
            base_url: Some(url.clone()),
            api_key_env: variable(URL_KEY).map(|_| URL_KEY.to_owned()),
            context_window: Some(args.context_window.or(window).unwrap_or(UNKNOWN_WINDOW)),
            vision: args.vision.then_some(true),
            pdf: args.pdf.then_some(true),
            ..ModelEntry::default()
        }
    };
    if let Some(id) = &args.model {
        return Ok(vec![entry(id, None)]);
    }
    let listing_url = format!("{}/models", url.as_str().trim_end_matches('/')).parse()?;
    let listing = get_json(listing_url, Some(URL_KEY), LISTING_PATIENCE).await;
    let listing = listing.with_context(|| {
        format!("{url} did not list its models: check that it runs, or name one with --model")
    })?;
    let listed = listing["data"].as_array().into_iter().flatten();
    let window_of = |item: &Value| {
        item["max_model_len"]
            .as_u64()
            .or(item["meta"]["n_ctx"].as_u64())
    };
    let entries: Vec<_> = listed
        .filter_map(|item| Some(entry(item["id"].as_str()?, window_of(item))))
        .collect();
    ensure!(
        !entries.is_empty(),
        "{url} lists no models: load one there, or name one with --model"
    );
    Ok(entries)
}
