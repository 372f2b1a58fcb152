//! Conversations, and their items.

use std::collections::{BTreeMap, HashSet};

use axum::Json;
use futures::TryStreamExt;
use myelin_domain::{
    id::SessionKey,
    import::OpenCalls,
    overlay::Overlay,
    session::{Metadata, merge_metadata},
};
use myelin_http::{Params, Path, Result, op};
use myelin_service::{Error, Order, Session};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ids::{Place, conversation_id, session_of},
    import,
    input::{self, Given},
    items,
    options::check_metadata,
    reply::Disposable,
    stored::{items_around, items_of},
};
use crate::{
    content::Intake,
    errors::unsupported,
    listing::{Listing, order},
    request::{Body, Client, parse},
};

fn show(client: &Client, session: Session) -> Json<Value> {
    Json(json!({
        "id": conversation_id(session.key.session),
        "object": "conversation",
        "created_at": session.state.created_at.seconds(),
        "metadata": if client.token.is_none() { session.labels.metadata } else { Metadata::new() },
        "session_id": session.key.session,
    }))
}

fn key_of(client: &Client, id: &str) -> myelin_service::Result<SessionKey> {
    client.session_named(&session_of(id))
}

#[derive(Deserialize)]
struct ConversationIn {
    #[serde(default)]
    items: Value,
    #[serde(default)]
    metadata: Metadata,
}

/// It has the default model until a response names another.
pub async fn create(client: Client, Body(fields): Body) -> Result<Json<Value>> {
    client.may::<op::CreateSession>().await?;
    let service = &client.service;
    let body: ConversationIn = parse(fields)?;
    check_metadata(&body.metadata)?;
    let items = input::read("items", body.items)?;
    let mut new = service.session_for(&client, Overlay::default()).await?;
    new.labels.metadata = body.metadata;
    let session = service.create_session(&client, &new, None).await?;
    if !items.is_empty() {
        let unless_filled = Disposable::new(service, None, session.key);
        append(&client, session.key, items).await?;
        unless_filled.keep();
    }
    Ok(show(&client, session))
}

/// Gives the entry at which they begin.
async fn append(
    client: &Client,
    key: SessionKey,
    mut items: Vec<Given>,
) -> myelin_service::Result<u64> {
    let service = &client.service;
    let standing = service.standing(client, key).await?;
    let system = input::take_system(&mut items);
    let mut overlay = None;
    if !system.is_empty() {
        let earlier = match standing.state.overlay {
            Some(id) => service.overlay(key, id).await?,
            None => Overlay::default(),
        };
        overlay = Some(Overlay {
            preamble: input::preamble(earlier.preamble.clone(), system),
            ..earlier
        });
    }
    import::resolve(client, &mut items).await?;
    let history = import::history(&mut Intake::new(client, &standing), &mut items).await?;
    service
        .import(
            client,
            &standing,
            history,
            OpenCalls::Closed,
            overlay.as_ref(),
        )
        .await?;
    Ok(standing.state.tail + 1)
}

pub async fn get(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    Ok(show(
        &client,
        client.service.session(key_of(&client, &id)?).await?,
    ))
}

/// The metadata is replaced whole.
pub async fn update(
    client: Client,
    Path(id): Path<String>,
    Body(fields): Body,
) -> Result<Json<Value>> {
    #[derive(Deserialize)]
    struct Patch {
        #[serde(default)]
        metadata: BTreeMap<String, Option<String>>,
    }
    client.may::<op::UpdateSession>().await?;
    let metadata = merge_metadata(&Metadata::new(), &parse::<Patch>(fields)?.metadata)
        .ok_or(Error::MetadataTooLarge)?;
    check_metadata(&metadata)?;
    let relabelled = client.service.relabel(key_of(&client, &id)?, |labels| {
        labels.metadata.clone_from(&metadata);
        Ok(())
    });
    Ok(show(&client, relabelled.await?))
}

pub async fn delete(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::DeleteSession>().await?;
    let key = key_of(&client, &id)?;
    client
        .service
        .stop(&client, key, client.service.state(key).await?)
        .await?;
    client.service.delete_session(key).await?;
    Ok(Json(
        json!({"id": id, "object": "conversation.deleted", "deleted": true}),
    ))
}

/// From the turn that starts at entry `start`, and in that after the item `after`.
async fn fill(
    client: &Client,
    key: SessionKey,
    (start, mut after): (Option<u64>, Option<&str>),
    order: Order,
    mut listing: Listing,
) -> Result<Json<Value>> {
    let state = client.service.state(key).await?;
    let mut standing = None;
    if state.has_replaced {
        let ids = client
            .service
            .standing_turns(key, &state, u64::MAX)
            .map_ok(|turn| turn[0].turn);
        standing = Some(ids.try_collect::<HashSet<_>>().await?);
    }
    let mut turns = client.service.turns(key, &state, start, order);
    while !listing.has_more
        && let Some(turn) = turns.try_next().await?
    {
        if standing
            .as_ref()
            .is_some_and(|ids| !ids.contains(&turn[0].turn))
        {
            after = None;
            continue;
        }
        let mut items = items_of(key.session, turn);
        if order == Order::NewestFirst {
            items.reverse();
        }
        let seen = match after.take() {
            Some(id) => {
                1 + items
                    .iter()
                    .position(|item| item.id == id)
                    .ok_or_else(|| Error::missing("item", id))?
            }
            None => 0,
        };
        items[seen..]
            .iter()
            .all(|item| listing.push(&item.id, item));
    }
    Ok(items::list(listing))
}

fn place_in(key: SessionKey, item: &str) -> myelin_service::Result<Place> {
    let place = Place::of_item(item).filter(|place| place.session == key.session);
    place.ok_or_else(|| Error::missing("item", item))
}

pub async fn list_items(
    client: Client,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let key = key_of(&client, &id)?;
    let after = params.get("after");
    let mut start = None;
    if let Some(item) = after {
        let turn = client
            .service
            .turn_at(key, place_in(key, item)?.seq)
            .await?;
        start = Some(
            turn.ok_or_else(|| Error::missing("item", item))?
                .first_seq(),
        );
    }
    let listing = Listing::new(&params, items::PAGE)?;
    fill(
        &client,
        key,
        (start, after),
        order(&params, Order::NewestFirst)?,
        listing,
    )
    .await
}

pub async fn add_items(
    client: Client,
    Path(id): Path<String>,
    Body(mut fields): Body,
) -> Result<Json<Value>> {
    client.may::<op::SendMessage>().await?;
    client.require_key_for("a history")?;
    let key = key_of(&client, &id)?;
    let items = input::read("items", fields.shift_remove("items").unwrap_or_default())?;
    let start = append(&client, key, items).await?;
    fill(
        &client,
        key,
        (Some(start), None),
        Order::OldestFirst,
        Listing::of(usize::MAX),
    )
    .await
}

pub async fn get_item(
    client: Client,
    Path((id, item)): Path<(String, String)>,
) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let key = key_of(&client, &id)?;
    let state = client.service.state(key).await?;
    let items = items_around(&client, key, &state, place_in(key, &item)?.seq).await?;
    let found = items.into_iter().find(|found| found.id == item);
    Ok(Json(json!(
        found.ok_or_else(|| Error::missing("item", item))?
    )))
}

pub async fn delete_item(client: Client, Path((id, _)): Path<(String, String)>) -> Result<()> {
    client.may::<op::DeleteSession>().await?;
    client.service.state(key_of(&client, &id)?).await?;
    Err(unsupported(
        "item_id",
        "a conversation's log only grows. Delete all of it, or branch from an earlier response",
    )
    .into())
}
