//! Matching a request's outputs and approvals to the calls that wait for them.

use myelin_domain::{
    import::LeftOpen,
    narration::KnownCall,
    projection::UpdateKind,
    to_json,
    turn::{Answer, Needs, Outcome, PendingCall},
};
use myelin_service::{Error, Idempotency, Result, Standing};

use super::{
    ids::{Place, names_event},
    input::{Given, Input, Said},
    options::Origin,
    stored::{Stored, items_around},
};
use crate::request::Client;

/// The calls that a session waits for, by what a client calls them.
pub enum Awaited {
    /// With the response that asked, if that is known.
    Asked(Option<Place>, Vec<KnownCall>),
    Imported(Vec<LeftOpen>),
}

impl Awaited {
    pub fn of(stored: &Stored) -> Self {
        Self::Asked(Some(stored.place), stored.asks())
    }

    pub fn call_named(&self, id: &str) -> Option<&str> {
        match self {
            Self::Asked(_, calls) => calls
                .iter()
                .find(|known| names_event(id, known.event))
                .map(|known| &*known.call.id),
            Self::Imported(calls) => calls
                .iter()
                .find(|open| open.given_id == id)
                .map(|open| &*open.pending.call_id),
        }
    }

    fn name_of(&self, pending: &PendingCall, latest: Option<Place>) -> Option<String> {
        match self {
            Self::Asked(place, calls) => {
                let known = calls
                    .iter()
                    .find(|known| known.call.id == pending.call_id)?;
                let kind = if pending.needs == Needs::Approval {
                    "mcpr"
                } else {
                    "call"
                };
                Some(place.or(latest)?.item_id(kind, known.event))
            }
            Self::Imported(calls) => calls
                .iter()
                .find(|open| open.pending == *pending)
                .map(|open| open.given_id.clone()),
        }
    }

    /// Every call must have an answer, and the last answer must be one that is still missing.
    pub async fn put_in_order(
        &self,
        client: &Client,
        standing: &Standing,
        answers: &mut Vec<(String, Answer)>,
    ) -> Result<()> {
        let Standing { key, state, .. } = standing;
        let meets = |(call_id, answer): &(String, Answer), pending: &PendingCall| {
            *call_id == pending.call_id && answer.meets() == pending.needs
        };
        let mut missing = state.waits_for().to_vec();
        missing.retain(|pending| !answers.iter().any(|answer| meets(answer, pending)));
        if !missing.is_empty() {
            let items = items_around(client, *key, state, state.tail).await?;
            let latest = items.last().and_then(|item| Place::of_item(&item.id));
            let names: Vec<_> = missing
                .iter()
                .filter_map(|pending| self.name_of(pending, latest))
                .collect();
            return Err(Error::invalid(
                "input",
                format!("has no answer to these calls: {}", names.join(", ")),
            ));
        }
        answers.sort_by_key(|answer| {
            (
                state
                    .waits_for()
                    .iter()
                    .any(|pending| meets(answer, pending)),
                answer.0.clone(),
            )
        });
        answers.dedup();
        Ok(())
    }
}

/// The SDKs send a request again after a dropped connection, with no idempotency key, and a branch
/// would then run our own calls a second time. So this gives the response that the first one made.
pub async fn given_before(
    client: &Client,
    stored: &Stored,
    input: &Input,
    origin: &Origin,
) -> Result<Option<Place>> {
    let Some(wait) = stored
        .last()
        .filter(|_| !input.answers.is_empty() && stored.holds_back())
    else {
        return Ok(None);
    };
    let mut resumed_at = None;
    let mut is_same = true;
    let mut is_approved_again = false;
    for known in stored.asks() {
        let needs = known.asked.unwrap_or(Needs::Result);
        let given = client
            .service
            .answer_given(stored.standing.key, &known.call.id, needs)
            .await?;
        let Some((answer, seq)) = given.filter(|(_, seq)| *seq > wait.cursor.seq) else {
            return Ok(None);
        };
        resumed_at = resumed_at.max(Some(seq));
        if let Answer::Approval {
            approve: before, ..
        } = answer
        {
            let approves = |said: &Said| matches!(said, Said::Approval { request_id, approve: true, .. } if names_event(request_id, known.event));
            let now = input.answers.iter().any(|given| approves(&given.said));
            is_same &= now == before;
            is_approved_again |= now && before;
        }
    }
    let place = Place {
        seq: resumed_at.unwrap_or_default(),
        ..stored.place
    };
    let is_repeat = |first: Stored| {
        let has_broken_off = |kind: &UpdateKind| {
            matches!(
                kind,
                UpdateKind::End {
                    outcome: Outcome::Cancelled | Outcome::Failed(_),
                    ..
                }
            )
        };
        (&first.origin.heard, first.origin.overlay) == (&origin.heard, origin.overlay)
            && !first.last().is_some_and(|last| has_broken_off(&last.kind))
    };
    match Stored::at(client, place).await?.is_some_and(is_repeat) {
        true if is_same => Ok(Some(place)),
        _ if is_approved_again => {
            let message = format!(
                "This call has been approved, and does not run twice. Go on from {}.",
                place.response_id()
            );
            Err(Error::Conflict("answer_conflict", message))
        }
        _ => Ok(None),
    }
}

/// For a request that approves calls which one of our responses asked about.
pub fn receipt(client: &Client, input: &Input, origin: &Origin) -> Option<Idempotency> {
    let approved = |given: &Given| match &given.said {
        Said::Approval {
            request_id,
            approve: true,
            ..
        } => given.place.map(|_| request_id.clone()),
        _ => None,
    };
    let first = input.answers.iter().filter_map(approved).min()?;
    let request = to_json(&(&origin.heard, origin.overlay));
    Some(Idempotency::new(client, "approval", &first, &request))
}

/// The response that an earlier request with this receipt made. It is an error if that was another
/// request, or if its response is gone.
pub async fn redeem(client: &Client, receipt: &Idempotency) -> Result<Option<Place>> {
    match client
        .service
        .done_before(client.project.id, Some(receipt))
        .await
    {
        Ok(None) => return Ok(None),
        Ok(Some((session, seq))) => {
            if let Some(stored) = Stored::at(client, Place { session, seq }).await? {
                return Ok(Some(stored.place));
            }
        }
        Err(Error::IdempotencyKeyReused) => {}
        Err(error) => return Err(error),
    }
    let message = "This call has been approved, and does not run twice.";
    Err(Error::Conflict("answer_conflict", message.to_owned()))
}
