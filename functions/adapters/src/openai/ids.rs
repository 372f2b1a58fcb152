//! Ids that say where their response is, so that finding it takes no index.

use myelin_domain::id::{EventId, SessionId};

const SESSION_DIGITS: usize = 32;
const SEQ_DIGITS: usize = 10;
/// Keeps an item's id inside the 64 characters that clients allow.
const EVENT_DIGITS: usize = 12;

/// A response: its session, and the entry of the message or the answer that began it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub session: SessionId,
    pub seq: u64,
}

fn digits_of(event: EventId) -> String {
    format!("{:.EVENT_DIGITS$}", event.0.simple().to_string())
}

impl Place {
    fn digits(self) -> String {
        format!("{}{:0SEQ_DIGITS$x}", self.session.0.simple(), self.seq)
    }

    pub fn response_id(self) -> String {
        format!("resp_{}", self.digits())
    }

    pub fn item_id(self, kind: &str, event: EventId) -> String {
        format!("{kind}_{}{}", self.digits(), digits_of(event))
    }

    fn parse(digits: &str, length: usize) -> Option<Self> {
        let (session, rest) = digits
            .split_at_checked(SESSION_DIGITS)
            .filter(|_| digits.len() == length)?;
        Some(Self {
            session: format!("ses_{session}").parse().ok()?,
            seq: u64::from_str_radix(rest.get(..SEQ_DIGITS)?, 16)
                .ok()
                .filter(|seq| *seq > 0)?,
        })
    }

    pub fn of_response(id: &str) -> Option<Self> {
        Self::parse(id.strip_prefix("resp_")?, SESSION_DIGITS + SEQ_DIGITS)
    }

    /// `None` for an id that somebody else made.
    pub fn of_item(id: &str) -> Option<Self> {
        Self::parse(
            id.split_once('_')?.1,
            SESSION_DIGITS + SEQ_DIGITS + EVENT_DIGITS,
        )
    }
}

pub fn names_event(item_id: &str, event: EventId) -> bool {
    item_id.ends_with(&digits_of(event))
}

pub fn conversation_id(session: SessionId) -> String {
    format!("conv_{}", session.0.simple())
}

/// A session's own id does as well.
pub fn session_of(conversation: &str) -> String {
    conversation.replacen("conv_", "ses_", 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_leads_back_to_its_place_and_a_strangers_to_none() {
        let place = Place {
            session: SessionId::random(),
            seq: 77,
        };
        assert_eq!(Place::of_response(&place.response_id()), Some(place));
        assert_eq!(
            Place::of_item(&place.item_id("mcpr", EventId::random())),
            Some(place)
        );
        for foreign in [
            "call_abc",
            "FAKE_ID",
            &place.response_id(),
            &format!("msg_{}", "é".repeat(27)),
        ] {
            assert_eq!(Place::of_item(foreign), None, "{foreign}");
        }
    }
}
