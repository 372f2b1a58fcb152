//! Finding what a request goes on from, and which of its items are new.

use myelin_service::{Error, Result, Standing};
use serde_json::json;

use super::{
    ids::{Place, session_of},
    input::{Given, Said, heard, read_item},
    items::Item,
    options::Options,
    stored::{Stored, items_around},
};
use crate::request::Client;

pub enum Start {
    New,
    Conversation(Box<Standing>),
    /// The response that the request names.
    Named(Box<Stored>),
    /// The last response in a history that was sent again.
    Found(Box<Stored>),
}

/// Where the last item that came from one of our responses stands, and that response.
fn last_ours(items: &[Given], counts: impl Fn(&Given) -> bool) -> Option<(usize, Place)> {
    let ours = |(position, given): (usize, &Given)| {
        Some((position, given.place.filter(|_| counts(given))?))
    };
    items.iter().enumerate().rev().find_map(ours)
}

/// Whether the session had this item already. Answers to the last response may stand among its calls.
fn is_known(position: usize, given: &Given, (last, place): (usize, Place)) -> bool {
    position <= last && !(given.is_answer() && given.place == Some(place))
}

fn drop_known(items: &mut Vec<Given>, last: (usize, Place)) {
    let mut positions = 0..;
    items.retain(|given| {
        positions
            .next()
            .is_some_and(|position| !is_known(position, given, last))
    });
}

/// The same for a request that names what it goes on from. Some clients send the turn's own message again
/// before their answers. Any other message there is new, and goes after them.
async fn drop_resent(
    client: &Client,
    standing: &Standing,
    items: &mut Vec<Given>,
    (last, place): (usize, Place),
) -> Result<()> {
    if let Some(position) = items[..=last].iter().rposition(|given| !given.is_answer())
        && let Said::User(content) = &items[position].said
    {
        let turn = items_around(client, standing.key, &standing.state, place.seq).await?;
        let text = content.text();
        let has_it = |item: &Item| {
            let said = read_item("input", json!(item)).map(|given| given.said);
            matches!(said, Ok(Said::User(had)) if had.text().contains(text.trim()))
        };
        if !turn.iter().any(has_it) {
            items[position..=last].rotate_left(1);
            drop_known(items, (last - 1, place));
            return Ok(());
        }
    }
    drop_known(items, (last, place));
    Ok(())
}

/// Leaves only the new ones in `items`.
pub async fn locate(client: &Client, options: &Options, items: &mut Vec<Given>) -> Result<Start> {
    if let Some(id) = options.conversation() {
        let key = client.session_named(&session_of(id))?;
        let standing = client.service.standing(client, key).await?;
        if !options.fits(&standing.state) {
            return Err(Error::SessionNotFound);
        }
        if let Some(last) = last_ours(items, |given| {
            given
                .place
                .is_some_and(|place| place.session == key.session)
        }) {
            drop_resent(client, &standing, items, last).await?;
        }
        return Ok(Start::Conversation(Box::new(standing)));
    }
    if let Some(id) = &options.previous_response_id {
        let stored = after_named(client, id, items).await?;
        if !options.fits(&stored.standing.state) {
            return Err(Error::missing("response", id));
        }
        if stored.last().is_none() {
            let message = "That response has not ended. Wait for it, or cancel it.";
            return Err(Error::Conflict("session_running", message.to_owned()));
        }
        return Ok(Start::Named(Box::new(stored)));
    }
    let Some(last) = last_ours(items, |given| !given.is_answer()) else {
        return Ok(Start::New);
    };
    let known = items
        .iter()
        .enumerate()
        .filter(|(position, given)| is_known(*position, given, last));
    let said_before = heard("", known.map(|(_, given)| given));
    let stored = Stored::at(client, last.1).await?;
    let is_same = |stored: &Stored| {
        stored.last().is_some()
            && options.fits(&stored.standing.state)
            && stored.origin.heard.as_ref() == Some(&said_before)
    };
    let Some(stored) = stored.filter(is_same) else {
        return Ok(Start::New);
    };
    drop_known(items, last);
    Ok(Start::Found(Box::new(stored)))
}

/// Some clients name the same response for a whole tool loop, and send again all that came since.
async fn after_named(client: &Client, id: &str, items: &mut Vec<Given>) -> Result<Stored> {
    let named = Place::of_response(id).ok_or_else(|| Error::missing("response", id))?;
    if let Some(last @ (_, place)) = last_ours(items, |_| true)
        && (place.session != named.session || place.seq >= named.seq)
        && let Some(stored) = Stored::at(client, place).await?
        && [Some(place.session), stored.standing.state.forked_from].contains(&Some(named.session))
    {
        drop_resent(client, &stored.standing, items, last).await?;
        return Ok(stored);
    }
    Stored::named(client, id).await
}
