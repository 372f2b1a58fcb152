//! The sweeper's index, and the purge of hidden sessions.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    id::{DeliveryId, EventId, ProjectId, ScheduleId, SessionKey, UserKey, WebhookId},
    resource::{Delivery, Unclaimed},
    schedule::Schedule,
    tenant::Project,
    time::Time,
};

use crate::{
    Doc, Result, Store, keys, object_keys,
    table::{Item, Query, Write, number, text},
};

/// Something that may need the sweeper. The index lags, so read the thing itself before acting.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    Session(SessionKey),
    Delivery(ProjectId, WebhookId, DeliveryId),
    Unclaimed(ProjectId, EventId),
    Schedule(ProjectId, ScheduleId),
    Erasure(UserKey),
    Retention(ProjectId),
}

fn parse(item: &Item) -> Option<Due> {
    let (project, rest) = item.pk().split_once('#')?;
    if rest == Project::KIND {
        return Some(Due::Retention(item.sk().parse().ok()?));
    }
    let project = project.parse().ok()?;
    Some(match rest.split_once('#').unwrap_or((rest, "")) {
        (Unclaimed::KIND, _) => Due::Unclaimed(project, item.sk().parse().ok()?),
        (Schedule::KIND, "") => Due::Schedule(project, item.sk().parse().ok()?),
        (Delivery::KIND, webhook) => {
            Due::Delivery(project, webhook.parse().ok()?, item.sk().parse().ok()?)
        }
        (keys::ERASURE, user) => Due::Erasure(UserKey {
            project,
            user: user.parse().ok()?,
        }),
        (session, _) => Due::Session(SessionKey {
            project,
            session: session.parse().ok()?,
        }),
    })
}

impl Store {
    pub fn due(&self, by: Time) -> BoxStream<'_, Result<Due>> {
        let shards = (0..keys::SHARDS).map(|shard| {
            let query = Query::partition(shard.to_string()).within(
                "due_shard = :pk AND due_at <= :a",
                number(by.0),
                None,
            );
            self.table.query(Query {
                index: Some(keys::DUE_INDEX),
                ..query
            })
        });
        futures::stream::select_all(shards)
            .try_filter_map(|item| async move { Ok(parse(&item)) })
            .boxed()
    }

    /// Removes all that a hidden session owns but its tombstone and its fences, which are emptied: a worker
    /// that was paused could otherwise wake, find its place in the log free, and run a tool again. Safe to repeat.
    pub async fn purge(&self, key: SessionKey) -> Result<()> {
        self.remove_items(key, |item| item.number("is_fence") == 1)
            .await
    }

    /// Removes the rest, once no worker can be left.
    pub async fn purge_for_good(&self, key: SessionKey) -> Result<()> {
        self.remove_items(key, |_| false).await?;
        self.table
            .write(Write::delete(keys::state(key)).when("attribute_exists(hidden_since)"))
            .await
            .map(drop)
    }

    async fn remove_items(&self, key: SessionKey, keeps_place: fn(&Item) -> bool) -> Result<()> {
        let query = Query::partition(keys::session(key)).within(
            "pk = :pk AND sk < :a",
            text(keys::STATE),
            None,
        );
        let keys = self
            .table
            .query(query)
            .map_ok(|item| (item.to_key(), keeps_place(&item)));
        let mut batches = keys.try_chunks(500);
        while let Some(batch) = batches.next().await {
            let (mut emptied, mut gone) = (Vec::new(), Vec::new());
            for (key, keeps_place) in batch.map_err(|error| error.1)? {
                match keeps_place {
                    true => emptied.push(Item::new(key).with("is_fence", number(1))),
                    false => gone.push(key),
                }
            }
            tokio::try_join!(self.table.put_many(emptied), self.table.delete_many(gone))?;
        }
        self.objects
            .delete_prefix(&object_keys::session_prefix(key))
            .await
    }
}
