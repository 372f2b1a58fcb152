//! Messages that were sent during a turn, and wait beside the log.
//!
//! A client cannot append to the log, since that would fence the worker. So the session's state
//! lists them, and a turn's end commits only if that list is as its worker saw it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::EventId,
    limits::{PENDING_BYTES, PENDING_MESSAGES},
};

/// What becomes of a message if the session has an open turn. In the order that they are taken up.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum IfRunning {
    /// Stop the turn, and begin the next.
    Interrupt,
    /// Join the turn before its next model call, or begin the next if it ends first.
    Steer,
    /// Begin a turn of its own, after those before it.
    Queue,
    /// Refuse it with 409.
    #[default]
    Reject,
}

/// What the state knows of one. It holds none of the user's text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: EventId,
    pub mode: IfRunning,
    pub bytes: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_token: bool,
    /// Its sender is waiting for its turn, and a cancel of another's leaves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outlasts_cancel: bool,
    /// A cancel has come since. The turn's end gives it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
}

/// In the order that they will be taken up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tickets(Vec<Ticket>);

impl Tickets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Ticket> {
        self.0.iter()
    }

    /// Those that are still to run.
    pub fn standing(&self) -> impl Iterator<Item = &Ticket> {
        self.iter().filter(|ticket| !ticket.is_withdrawn)
    }

    pub fn has(&self, mode: IfRunning) -> bool {
        self.standing().any(|ticket| ticket.mode == mode)
    }

    /// `None` if there is no room.
    pub fn with(&self, ticket: Ticket) -> Option<Self> {
        let mut tickets = self.0.clone();
        tickets.insert(
            tickets.partition_point(|earlier| earlier.mode <= ticket.mode),
            ticket,
        );
        let bytes: usize = tickets.iter().map(|ticket| ticket.bytes).sum();
        (tickets.len() <= PENDING_MESSAGES && bytes <= PENDING_BYTES).then_some(Self(tickets))
    }

    pub fn without(&self, gone: &[EventId]) -> Self {
        Self(
            self.iter()
                .filter(|ticket| !gone.contains(&ticket.id))
                .copied()
                .collect(),
        )
    }

    pub fn is_withdrawn(&self, id: EventId) -> bool {
        self.iter()
            .any(|ticket| ticket.id == id && ticket.is_withdrawn)
    }

    pub fn withdrawing(&self, goes: impl Fn(&Ticket) -> bool) -> Self {
        let mark = |ticket: &Ticket| Ticket {
            is_withdrawn: ticket.is_withdrawn || goes(ticket),
            ..*ticket
        };
        Self(self.iter().map(mark).collect())
    }

    /// As a cancel leaves them. A token's takes back only what tokens sent.
    pub fn cancelled(&self, by_token: bool) -> Self {
        self.withdrawing(|ticket| !ticket.outlasts_cancel && (ticket.by_token || !by_token))
    }
}

#[cfg(test)]
mod tests {
    use super::{IfRunning::*, *};

    fn ticket(mode: IfRunning, bytes: usize) -> Ticket {
        Ticket {
            id: EventId::random(),
            mode,
            bytes,
            by_token: false,
            outlasts_cancel: false,
            is_withdrawn: false,
        }
    }

    fn all(tickets: impl IntoIterator<Item = Ticket>) -> Option<Tickets> {
        tickets
            .into_iter()
            .try_fold(Tickets::default(), |all, ticket| all.with(ticket))
    }

    fn sizes(tickets: &Tickets) -> Vec<usize> {
        tickets.standing().map(|ticket| ticket.bytes).collect()
    }

    #[test]
    fn interrupts_go_first_then_steers_and_each_kind_keeps_its_order() {
        let modes = [Queue, Steer, Interrupt, Queue, Interrupt, Steer];
        let tickets = all(modes
            .into_iter()
            .zip(0..)
            .map(|(mode, number)| ticket(mode, number)));
        assert_eq!(sizes(&tickets.unwrap()), [2, 4, 1, 5, 0, 3]);
    }

    #[test]
    fn they_are_bounded_in_number_and_in_size() {
        assert!(all([ticket(Queue, 1); PENDING_MESSAGES]).is_some());
        assert!(all([ticket(Queue, 1); PENDING_MESSAGES + 1]).is_none());
        assert!(all([ticket(Queue, PENDING_BYTES), ticket(Steer, 1)]).is_none());
    }

    #[test]
    fn a_cancel_spares_waiting_senders_and_a_tokens_spares_the_backend() {
        let tickets = all([
            ticket(Queue, 0),
            Ticket {
                by_token: true,
                ..ticket(Queue, 1)
            },
            Ticket {
                outlasts_cancel: true,
                ..ticket(Queue, 2)
            },
        ])
        .unwrap();
        assert_eq!(sizes(&tickets.cancelled(false)), [2]);
        assert_eq!(sizes(&tickets.cancelled(true)), [0, 2]);
    }
}
