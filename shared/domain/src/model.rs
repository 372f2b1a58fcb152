//! A model of the configuration, with what its entry leaves out filled in from the table of providers.

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::{
    content::MediaKind,
    providers::{Api, Profile, Provider},
    usage::Price,
};

const DEFAULT_CONTEXT_WINDOW: u32 = 128_000;

/// A `[[models]]` table as the operator wrote it.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelEntry {
    pub id: String,
    pub dialect: Option<String>,
    pub api: Option<Api>,
    pub base_url: Option<Url>,
    pub api_key_env: Option<String>,
    pub context_window: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub upstream_model: Option<String>,
    pub vision: Option<bool>,
    pub pdf: Option<bool>,
    pub tools: Option<bool>,
    pub bedrock_region: Option<String>,
    pub price: Option<Price>,
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    #[serde(default)]
    pub profile: toml::Table,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ModelEntry")]
pub struct Model {
    pub id: String,
    pub dialect: String,
    pub api: Api,
    pub base_url: Option<Url>,
    pub api_key_env: Option<String>,
    pub context_window: u32,
    pub max_output_tokens: Option<u32>,
    /// The name that its provider knows it by.
    pub upstream_model: String,
    /// `None` where nobody has said. It is then offered tools.
    pub tools: Option<bool>,
    /// Signs requests for Bedrock in this region with the process's role.
    pub bedrock_region: Option<String>,
    pub price: Option<Price>,
    pub extra_body: Map<String, Value>,
    pub profile: Profile,
}

impl TryFrom<ModelEntry> for Model {
    type Error = String;

    fn try_from(entry: ModelEntry) -> Result<Self, String> {
        let id = entry.id.clone();
        Self::resolve(entry).map_err(|problem| format!("model {id:?}: {problem}"))
    }
}

/// The words of a Claude model's name, without a host's prefix, date or revision.
fn claude_name(name: &str) -> Option<Vec<&str>> {
    let is_suffix = |word: &&str| {
        word.len() == 8 && word.starts_with("20") || ["latest", "v1", "v2"].contains(word)
    };
    let words = name[name.find("claude-")?..].split(['-', '.', '@', ':']);
    Some(words.take_while(|word| !is_suffix(word)).collect())
}

impl Model {
    fn resolve(mut entry: ModelEntry) -> Result<Self, String> {
        if entry.price.is_some_and(|price| !price.is_plausible()) {
            return Err(
                "each `price` must be from 0 to 10,000 dollars for a million tokens".to_owned(),
            );
        }
        let provider = match &entry.dialect {
            Some(dialect) => Provider::named(dialect)?,
            None => Provider::at(entry.base_url.as_ref(), entry.api)?,
        };
        let api = entry.api.unwrap_or(provider.apis[0]);
        if api != Api::Scripted && !provider.apis.contains(&api) {
            let apis = crate::to_json(&provider.apis);
            return Err(format!(
                "`dialect` belongs to another `api`: {} speaks {apis}",
                provider.dialect
            ));
        }
        // A provider's usual key goes only to its usual address.
        if entry.base_url.is_none() && api != Api::Scripted {
            entry.base_url = provider.base_url.clone();
            entry.api_key_env = entry.api_key_env.or(provider.key_env.clone());
        }
        let upstream_model = entry.upstream_model.unwrap_or(entry.id.clone());
        let mut profile = provider.profile(api, &upstream_model, &entry.profile)?;
        profile.vision = entry.vision.unwrap_or(profile.vision);
        // Providers show a PDF's pages as images.
        profile.pdf = entry.pdf.unwrap_or(profile.pdf && profile.vision);
        let model = Self {
            id: entry.id,
            price: entry.price,
            dialect: provider.dialect.clone(),
            api,
            base_url: entry.base_url,
            api_key_env: entry.api_key_env,
            context_window: entry.context_window.unwrap_or(DEFAULT_CONTEXT_WINDOW),
            max_output_tokens: entry.max_output_tokens,
            upstream_model,
            tools: entry.tools,
            bedrock_region: entry.bedrock_region,
            extra_body: entry.extra_body,
            profile,
        };
        match model.problem() {
            Some(problem) => Err(problem.to_owned()),
            None => Ok(model),
        }
    }

    pub fn scripted() -> Self {
        let entry = ModelEntry {
            id: "scripted".to_owned(),
            api: Some(Api::Scripted),
            ..ModelEntry::default()
        };
        Self::resolve(entry).expect("the scripted model needs no settings")
    }

    /// The part of the window that is kept free for a reply.
    pub fn output_reserve(&self) -> u32 {
        self.max_output_tokens
            .unwrap_or((self.context_window / 4).min(32_000))
    }

    /// Whether its provider knows it by this name, or it is that Claude model under another spelling.
    pub fn goes_by(&self, name: &str) -> bool {
        self.upstream_model == name
            || claude_name(name).is_some_and(|name| claude_name(&self.upstream_model) == Some(name))
    }

    pub fn takes_tools(&self) -> bool {
        self.tools.unwrap_or(true)
    }

    pub fn takes(&self, kind: MediaKind) -> bool {
        match kind {
            MediaKind::Image => self.profile.vision,
            MediaKind::Pdf => self.profile.pdf,
        }
    }

    fn problem(&self) -> Option<&'static str> {
        let is_web_url = |url: &Url| matches!(url.scheme(), "http" | "https");
        if !(1..=128).contains(&self.id.len()) || self.id.trim() != self.id {
            Some("`id` must be 1 to 128 bytes with no space around it")
        } else if self.api != Api::Scripted && self.base_url.is_none() {
            Some("`base_url` is missing, and no `dialect` gives one")
        } else if self.api != Api::Scripted && !self.base_url.as_ref().is_some_and(is_web_url) {
            Some("`base_url` must be an http or https URL, such as https://api.deepseek.com/v1")
        } else if ["messages", "input"]
            .iter()
            .any(|name| self.extra_body.contains_key(*name))
        {
            Some("`extra_body` cannot replace the conversation, in `messages` or `input`")
        } else if self.profile.max_images == 0 && self.profile.vision {
            Some("`profile.max_images` is 0; set `vision = false` instead")
        } else if self.context_window < 1024 {
            Some("`context_window` must be at least 1024")
        } else if !(1..=self.context_window / 4 * 3).contains(&self.output_reserve()) {
            Some("`max_output_tokens` must be between 1 and three quarters of `context_window`")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::claude_name;

    #[test]
    fn each_hosts_spelling_names_the_same_claude_model_and_no_other() {
        let plain = claude_name("claude-sonnet-4-5");
        for spelling in [
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "anthropic/claude-sonnet-4.5",
            "claude-sonnet-4-5@20250929",
        ] {
            assert_eq!(claude_name(spelling), plain, "{spelling}");
        }
        for other in ["claude-sonnet-4-20250514", "claude-opus-4-5", "sonnet-4-5"] {
            assert_ne!(claude_name(other), plain, "{other}");
        }
    }
}
