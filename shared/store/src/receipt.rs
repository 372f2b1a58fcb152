//! What makes a repeated request harmless.

use myelin_domain::{
    id::{EventId, ProjectId, SessionId},
    limits::DAY,
    time::Time,
};
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store, keys,
    table::{Item, Write, number},
};

/// What an `Idempotency-Key` led to. It holds no text: the reply is rebuilt from the request or the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(skip)]
    pub name: String,
    pub request_hash: String,
    pub session: SessionId,
    /// The message's entry or, if it was left pending, the first in which it can be taken up.
    /// For a new session, its agent's version.
    pub seq: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<EventId>,
    pub created_at: Time,
}

impl Receipt {
    pub(crate) fn write(&self, project: ProjectId) -> Write {
        let item = Item::new(keys::receipt(project, &self.name))
            .with_json("d", self)
            .expiring(self.created_at + DAY);
        let write = Write::put(item).when("(attribute_not_exists(pk) OR expires <= :now)");
        write.value(":now", number(self.created_at.seconds()))
    }
}

impl Store {
    pub async fn receipt(
        &self,
        project: ProjectId,
        name: &str,
        now: Time,
    ) -> Result<Option<Receipt>> {
        let item = self.table.get(keys::receipt(project, name)).await?;
        item.filter(|item| item.number("expires") > now.seconds())
            .map(|item| item.json("d"))
            .transpose()
    }
}
