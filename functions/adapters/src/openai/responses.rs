//! Reading, cancelling and deleting a response.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use myelin_http::{Deadline, Params, Path, Result, op};
use myelin_service::{Error, Order};
use serde_json::{Value, json};

use super::{
    events::Events,
    ids::{Place, conversation_id},
    items,
    reply::Reply,
    stored::{Stored, items_around},
};
use crate::{
    listing::{Listing, order},
    relay::Opening,
    request::Client,
};

pub async fn get(
    client: Client,
    Path(id): Path<String>,
    params: Params,
    Deadline(deadline): Deadline,
) -> Result<Response> {
    client.may::<op::ReadSession>().await?;
    let stored = Stored::named(&client, &id).await?;
    if params.parse("stream", "true or false")? != Some(true) {
        return Ok(Json(stored.object(&client).await?).into_response());
    }
    if !stored.origin.background {
        return Err(Error::invalid(
            "stream",
            "needs a response that was created with `background`",
        )
        .into());
    }
    let after: Option<i64> = params.parse("starting_after", "a sequence_number")?;
    let first = after.map_or(0, |after| after.saturating_add(1).max(0) as u64);
    let output = stored.output(&client, Events::from(Some(first))).await?;
    let opening = Opening {
        permit: client.service.acquire_stream_permit(&client).await?,
        deadline,
    };
    let follower = opening
        .follow(&client, stored.standing.key, stored.place.seq, None)
        .await?;
    Ok(Reply {
        output,
        session: None,
    }
    .stream(follower.without_memory(), stored.narrator()))
}

pub async fn cancel(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::Cancel>().await?;
    let mut stored = Stored::named(&client, &id).await?;
    if stored.last().is_none() {
        client
            .service
            .stop(&client, stored.standing.key, stored.standing.state)
            .await?;
        stored = Stored::named(&client, &id).await?;
    }
    Ok(Json(stored.object(&client).await?))
}

/// A log cannot lose a part, and the other responses must not go unasked.
pub async fn delete(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::DeleteSession>().await?;
    let stored = Stored::named(&client, &id).await?;
    let key = stored.standing.key;
    if !stored.origin.is_first || !stored.is_latest() {
        let whole = conversation_id(key.session);
        let message = format!(
            "This response is stored together with others. Delete the conversation {whole} to remove them all."
        );
        return Err(Error::Conflict("response_in_chain", message).into());
    }
    client
        .service
        .stop(&client, key, stored.standing.state)
        .await?;
    client.service.delete_session(key).await?;
    Ok(Json(
        json!({"id": id, "object": "response", "deleted": true}),
    ))
}

pub async fn input_items(
    client: Client,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let Stored {
        place, standing, ..
    } = Stored::named(&client, &id).await?;
    let mut inputs = items_around(&client, standing.key, &standing.state, place.seq).await?;
    inputs.retain(|item| item.kind.is_input() && Place::of_item(&item.id) == Some(place));
    if order(&params, Order::NewestFirst)? == Order::NewestFirst {
        inputs.reverse();
    }
    let seen = inputs
        .iter()
        .position(|item| Some(item.id.as_str()) == params.get("after"));
    let mut listing = Listing::new(&params, items::PAGE)?;
    inputs
        .iter()
        .skip(seen.map_or(0, |seen| seen + 1))
        .all(|item| listing.push(&item.id, item));
    Ok(items::list(listing))
}
