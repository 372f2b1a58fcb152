//! One item's attributes.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use myelin_domain::time::Time;
use serde::de::DeserializeOwned;

use crate::{Error, Result, keys::Key};

/// Every item carries this as `fv`.
pub(crate) const FORMAT_VERSION: i64 = 5;

pub(crate) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub(crate) fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Item(pub HashMap<String, AttributeValue>);

impl Item {
    pub fn key(key: Key) -> Self {
        Self::default()
            .with("pk", text(key.pk))
            .with("sk", text(key.sk))
    }

    pub fn new(key: Key) -> Self {
        Self::key(key).with("fv", number(FORMAT_VERSION))
    }

    /// Refuses an item that a later version wrote, which this one could misread or damage.
    pub fn read(attributes: HashMap<String, AttributeValue>) -> Result<Self> {
        let item = Self(attributes);
        match item.number("fv") {
            ..=FORMAT_VERSION => Ok(item),
            newer => Err(Error::Unreadable(format!(
                "it has format {newer}, so it needs a newer Myelin"
            ))),
        }
    }

    pub fn with(mut self, name: &str, value: AttributeValue) -> Self {
        self.0.insert(name.to_owned(), value);
        self
    }

    /// Documents are kept as JSON text, which preserves the order of keys and the form of numbers.
    pub fn with_json(self, name: &str, value: &impl serde::Serialize) -> Self {
        self.with(name, text(myelin_domain::to_json(value)))
    }

    pub fn expiring(self, at: Time) -> Self {
        self.with("expires", number(at.seconds()))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_s().ok().map(String::as_str)
    }

    /// Zero when absent.
    pub fn number(&self, name: &str) -> i64 {
        self.0
            .get(name)
            .and_then(|value| value.as_n().ok()?.parse().ok())
            .unwrap_or(0)
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        Ok(serde_json::from_str(self.text(name).unwrap_or_default())?)
    }

    pub fn is_format_1(&self) -> bool {
        self.number("fv") == 1
    }

    pub fn pk(&self) -> &str {
        self.text("pk").unwrap_or_default()
    }

    pub fn sk(&self) -> &str {
        self.text("sk").unwrap_or_default()
    }

    pub fn to_key(&self) -> Key {
        Key::new(self.pk(), self.sk())
    }
}
