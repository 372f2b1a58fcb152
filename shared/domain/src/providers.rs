//! The table of providers in `providers.toml`, and the profile that it gives a model.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;
use wildmatch::WildMatch;

use crate::text::is_private;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    ChatCompletions,
    AnthropicMessages,
    OpenaiResponses,
    Scripted,
}

/// What a model takes, at its provider and in its wire format.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub vision: bool,
    pub pdf: bool,
    pub max_tools: usize,
    /// In one request. The oldest are left out.
    pub max_images: usize,
    /// Added to every request.
    pub fields: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
    /// Whether Chat Completions takes `stream_options`.
    pub stream_usage: bool,
    /// Whether it takes `prompt_cache_key`.
    pub cache_key: bool,
    /// What Chat Completions calls the limit on a reply.
    pub max_tokens_field: String,
    pub always_send_max_tokens: bool,

    /// Added to a request in which the model is to think, and to one in which it is not.
    pub thinking_on: Map<String, Value>,
    pub thinking_off: Map<String, Value>,
    /// Whether thinking is switched on with Anthropic's `budget_tokens`.
    pub thinking_budget: bool,
    pub thinks_with_tools: bool,
    /// Whether it may think when thinking is off, so that a short reply needs room for that.
    pub thinks_unasked: bool,
    /// Where `reasoning_effort` goes, as a dotted path. Empty if nowhere.
    pub effort_field: String,
    /// The fields in which earlier thinking goes back on Chat Completions.
    pub reasoning_fields: Vec<String>,
    /// Whether every reply must have them, even when empty.
    pub reasoning_required: bool,

    pub user_may_follow_tool: bool,
    /// Whether ids that it did not make itself must be nine letters and digits.
    pub short_call_ids: bool,
    pub typed_answers: TypedAnswers,
    /// Whether its Responses API wants an answer's schema as `response_format`, as llama.cpp's does.
    pub schema_as_in_chat: bool,
    /// Whether tools' schemas are rewritten into the part of JSON Schema that every provider takes.
    pub plain_schemas: bool,

    /// Finish reasons that mean a whole reply, and a refusal.
    pub finish_words: Vec<String>,
    pub refusal_words: Vec<String>,
    /// Phrases in an error, in lower case, that tell its cause.
    pub moderation_words: Vec<String>,
    pub retry_words: Vec<String>,
    pub key_words: Vec<String>,
    pub credit_words: Vec<String>,
    pub overflow_words: Vec<String>,
}

/// When a provider is given an answer's schema to enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TypedAnswers {
    Always,
    /// Only schemas whose objects allow no other properties and require all of their own.
    ClosedSchemas,
    /// Only in a repair, which is then sent with no tools.
    WithoutTools,
    Never,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub dialect: String,
    /// The first is the default.
    pub apis: Vec<Api>,
    #[serde(default)]
    hosts: Vec<String>,
    pub base_url: Option<Url>,
    pub key_env: Option<String>,
    #[serde(default)]
    pub offered: Vec<String>,
}

/// An empty list matches everything.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    dialects: Vec<String>,
    apis: Vec<Api>,
    models: Vec<String>,
    profile: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    providers: Vec<Provider>,
    rules: Vec<Rule>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("providers.toml")).expect("the table of providers is valid")
});

const OLLAMA_PORT: u16 = 11434;

fn matches_any(patterns: &[String], text: &str) -> bool {
    let matches = |pattern: &String| WildMatch::new_case_insensitive(pattern).matches(text);
    patterns.iter().any(matches)
}

impl Provider {
    pub fn all() -> &'static [Self] {
        &TABLE.providers
    }

    /// The error lists the names that there are.
    pub fn named(dialect: &str) -> Result<&'static Self, String> {
        let found = Self::all()
            .iter()
            .find(|provider| provider.dialect.eq_ignore_ascii_case(dialect));
        found.ok_or_else(|| {
            let names: Vec<_> = Self::all()
                .iter()
                .map(|provider| provider.dialect.as_str())
                .collect();
            format!(
                "`dialect` is {dialect:?}; it must be one of {}",
                names.join(", ")
            )
        })
    }

    /// The provider of a model that names none.
    pub fn at(url: Option<&Url>, api: Option<Api>) -> Result<&'static Self, String> {
        let host = url.and_then(Url::host_str).unwrap_or_default();
        let is_it = |provider: &&Self| {
            matches_any(&provider.hosts, host) && api.is_none_or(|api| provider.apis.contains(&api))
        };
        if let Some(provider) = Self::all().iter().find(is_it) {
            return Ok(provider);
        }
        Self::named(match (api, url) {
            (Some(Api::Scripted), _) | (_, None) => "plain",
            (Some(Api::AnthropicMessages), _) => "budget",
            (_, Some(url)) if url.port() == Some(OLLAMA_PORT) => "ollama",
            (_, Some(url)) if is_private(url) => "template",
            (_, Some(_)) => "plain",
        })
    }

    /// `model` is the name that the provider knows it by.
    pub fn profile(
        &self,
        api: Api,
        model: &str,
        overrides: &toml::Table,
    ) -> Result<Profile, String> {
        let rules = TABLE.rules.iter().filter(|rule| {
            (rule.dialects.is_empty() || rule.dialects.contains(&self.dialect))
                && (rule.apis.is_empty() || rule.apis.contains(&api))
                && (rule.models.is_empty() || matches_any(&rule.models, model))
        });
        let mut merged = toml::Table::new();
        for (key, value) in rules.flat_map(|rule| &rule.profile).chain(overrides) {
            match (merged.get_mut(key), value) {
                (Some(toml::Value::Array(words)), toml::Value::Array(more))
                    if key.ends_with("_words") =>
                {
                    words.extend(more.iter().cloned());
                }
                _ => {
                    merged.insert(key.clone(), value.clone());
                }
            }
        }
        merged.try_into().map_err(|error: toml::de::Error| {
            format!(
                "in `profile`: {}",
                error.to_string().trim().replace('\n', " ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_names_known_dialects_and_makes_a_valid_profile() {
        for rule in &TABLE.rules {
            assert!(
                rule.dialects
                    .iter()
                    .all(|name| Provider::named(name).is_ok())
            );
            let plain = Provider::named("plain").unwrap();
            plain
                .profile(Api::ChatCompletions, "", &rule.profile)
                .unwrap();
        }
    }

    #[test]
    fn a_provider_is_told_by_its_host_and_wire_format() {
        let cases = [
            ("https://api.groq.com/openai/v1", None, "groq"),
            ("https://team.openai.azure.com/openai/v1", None, "azure"),
            (
                "https://bedrock-mantle.eu-west-1.api.aws/v1",
                None,
                "bedrock",
            ),
            (
                "https://api.deepseek.com/anthropic",
                Some(Api::AnthropicMessages),
                "budget",
            ),
            ("https://api.cerebras.ai/v1", None, "plain"),
            ("https://api.openai.com.example.org/v1", None, "plain"),
            ("http://10.0.3.4:8000/v1", None, "template"),
            ("http://vllm:8000/v1", None, "template"),
            ("https://models.corp.internal/v1", None, "template"),
            ("http://localhost:11434/v1", None, "ollama"),
        ];
        for (url, api, dialect) in cases {
            assert_eq!(
                Provider::at(url.parse().ok().as_ref(), api)
                    .unwrap()
                    .dialect,
                dialect,
                "{url}"
            );
        }
    }

    #[test]
    fn claude_thinks_in_the_way_of_its_generation_on_any_host() {
        let cases = [
            ("anthropic", "claude-sonnet-4-5-20250929", true),
            ("anthropic", "claude-opus-4-20250514", true),
            ("anthropic", "claude-opus-4-6", false),
            (
                "bedrock",
                "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
                true,
            ),
            ("bedrock", "anthropic.claude-sonnet-5-5", false),
            ("budget", "Claude-Sonnet-5", false),
            ("budget", "qwen3", true),
        ];
        for (dialect, model, has_budget) in cases {
            let provider = Provider::named(dialect).unwrap();
            let profile = provider
                .profile(Api::AnthropicMessages, model, &toml::Table::new())
                .unwrap();
            assert_eq!(
                (profile.thinking_budget, profile.thinking_on.is_empty()),
                (has_budget, has_budget),
                "{model}"
            );
        }
    }
}
