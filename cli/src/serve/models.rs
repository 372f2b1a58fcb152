//! The configuration of a local server: from a file, a model server's URL, or providers' keys in the environment.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use myelin_domain::config::{Api, Config, Model};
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

struct Provider {
    key: &'static str,
    api: Api,
    base_url: &'static str,
    /// Each id, and whether it can see images.
    models: &'static [(&'static str, bool)],
}

const PROVIDERS: [Provider; 3] = [
    Provider {
        key: "ANTHROPIC_API_KEY",
        api: Api::AnthropicMessages,
        base_url: "https://api.anthropic.com/v1",
        models: &[
            ("claude-sonnet-5-5", true),
            ("claude-opus-5-5", true),
            ("claude-haiku-5-5", true),
        ],
    },
    Provider {
        key: "OPENAI_API_KEY",
        api: Api::ChatCompletions,
        base_url: "https://api.openai.com/v1",
        models: &[("gpt-6-sol", true), ("gpt-6-luna", true)],
    },
    Provider {
        key: "DEEPSEEK_API_KEY",
        api: Api::ChatCompletions,
        base_url: "https://api.deepseek.com/v1",
        models: &[
            ("deepseek-flash", true),
            ("deepseek-v4-flash", true),
            ("deepseek-v4-pro", false),
        ],
    },
];
/// All of those take far more. Compacting here keeps a long session's cost for each step down.
const HOSTED_WINDOW: u32 = 200_000;

pub async fn config(args: &Serve) -> Result<Config> {
    if let Some(file) = &args.config {
        return Ok(read_config(file)?.1);
    }
    let mut models = match &args.model_url {
        Some(url) => at_url(url, args).await?,
        None => Vec::new(),
    };
    for provider in PROVIDERS
        .iter()
        .filter(|provider| args.model_url.is_none() && variable(provider.key).is_some())
    {
        models.extend(provider.models.iter().map(|&(id, vision)| Model {
            api_key_env: Some(provider.key.to_owned()),
            context_window: HOSTED_WINDOW,
            vision,
            ..Model::new(id, provider.api, provider.base_url.parse().ok())
        }));
    }
    Ok(if models.is_empty() {
        Config::default()
    } else {
        Config {
            models,
            ..Config::default()
        }
        .checked()?
    })
}

async fn at_url(url: &Url, args: &Serve) -> Result<Vec<Model>> {
    let mut url = url.clone();
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "--model-url must begin with http:// or https://"
    );
    if url.path() == "/" {
        url.set_path("/v1");
    }
    let api = if args.model_api == Some(ModelApi::AnthropicMessages) {
        Api::AnthropicMessages
    } else {
        Api::ChatCompletions
    };
    let model = |id: &str, window: Option<u64>| Model {
        api_key_env: variable(URL_KEY).map(|_| URL_KEY.to_owned()),
        context_window: args
            .context_window
            .or(window.and_then(|window| window.try_into().ok()))
            .unwrap_or(UNKNOWN_WINDOW),
        ..Model::new(id, api, Some(url.clone()))
    };
    if let Some(id) = &args.model {
        return Ok(vec![model(id, None)]);
    }
    let mut request =
        client_for(&url)?.get(format!("{}/models", url.as_str().trim_end_matches('/')));
    if let Some(key) = variable(URL_KEY) {
        request = request.bearer_auth(key);
    }
    let listing = async {
        request
            .timeout(Duration::from_secs(10))
            .send()
            .await?
            .error_for_status()?
            .json::<Value>()
            .await
    };
    let listing = listing.await.with_context(|| {
        format!("{url} did not list its models: check that it runs, or name one with --model")
    })?;
    let listed = listing["data"].as_array().into_iter().flatten();
    let models: Vec<_> = listed
        .filter_map(|item| {
            Some(model(
                item["id"].as_str()?,
                item["max_model_len"]
                    .as_u64()
                    .or(item["meta"]["n_ctx"].as_u64()),
            ))
        })
        .collect();
    ensure!(
        !models.is_empty(),
        "{url} lists no models: load one there, or name one with --model"
    );
    Ok(models)
}
