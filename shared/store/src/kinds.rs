//! Each kind of document: whose it is, where it is listed, and when it expires or is due.

use std::time::Duration;

use myelin_domain::{
    agent::{Agent, AgentVersion},
    environment::Environment,
    id::{
        AgentId, CredentialId, DeliveryId, EnvironmentId, EventId, ExternalKey, FileId, KeyId,
        McpServerId, NoteId, ProjectId, RunId, ScheduleId, SessionKey, SkillId, UserId, UserKey,
        WebhookId,
    },
    limits::DAY,
    resource::{
        Credential, Delivered, Delivery, DeliveryStatus, File, McpServer, Skill, Unclaimed, Upload,
        UserFile, UserUpload, Webhook,
    },
    schedule::{Run, Schedule},
    session::Alias,
    tenant::{self, Project, Token},
    time::Time,
    user::{Note, Notebook, SessionSchedule, UserSchedule},
};

use crate::{Deployment, Doc};

macro_rules! doc {
    ($type:ty $([$inner:tt])?, $kind:literal, $owner:ty, $id:ty $(, $($rest:item)*)?) => {
        impl Doc for $type {
            type Owner = $owner;
            type Id = $id;
            const KIND: &str = $kind;

            fn id(&self) -> $id {
                self$(.$inner)?.id
            }

            fn listed_at(&self) -> Time {
                self$(.$inner)?.created_at
            }

            $($($rest)*)?
        }
    };
}

doc! {
    Project, "PROJECT", Deployment, ProjectId,
    // Each sweep looks for what it no longer retains.
    fn due_at(&self) -> Option<Time> {
        self.retention_days.map(|_| self.created_at)
    }
}
doc!(tenant::Key, "KEY", ProjectId, KeyId);
doc!(File, "FILE", ProjectId, FileId);
doc!(Delivered[0], "DELIVERED", SessionKey, FileId);
doc!(Environment, "ENVIRONMENT", ProjectId, EnvironmentId);
doc! {
    Alias, "ALIAS", ProjectId, ExternalKey,
    fn is_listed(&self) -> bool {
        false
    }
}
doc!(Skill, "SKILL", ProjectId, SkillId);
doc!(McpServer, "MCP", ProjectId, McpServerId);
doc!(Credential, "CREDENTIAL", ProjectId, CredentialId);
doc!(Webhook, "WEBHOOK", ProjectId, WebhookId);
doc! {
    Token, "TOKEN", ProjectId, KeyId,
    fn expires_at(&self) -> Option<Time> {
        Some(self.expires_at)
    }
}
doc! {
    Upload[0], "UPLOAD", ProjectId, FileId,
    fn expires_at(&self) -> Option<Time> {
        Some(self.0.created_at + DAY)
    }
}
doc! {
    Unclaimed, "UNCLAIMED", ProjectId, EventId,
    fn due_at(&self) -> Option<Time> {
        Some(self.abandoned_at())
    }
}
doc! {
    Delivery, "DELIVERY", (ProjectId, WebhookId), DeliveryId,
    fn expires_at(&self) -> Option<Time> {
        Some(self.next_at + 7 * DAY)
    }
    // The queue gets the first chance.
    fn due_at(&self) -> Option<Time> {
        (self.status == DeliveryStatus::Pending).then(|| self.next_at + Duration::from_secs(20))
    }
}

doc! {
    Agent, "AGENT", ProjectId, AgentId,
    fn is_listed(&self) -> bool {
        !self.is_deleted
    }
}
doc! {
    Schedule, "SCHEDULE", ProjectId, ScheduleId,
    fn due_at(&self) -> Option<Time> {
        self.next_run_at
    }
}
doc! {
    Run, "RUN", (ProjectId, ScheduleId), RunId,
    fn expires_at(&self) -> Option<Time> {
        Some(self.created_at + 30 * DAY)
    }
}
doc!(UserFile[0], "FILE", UserKey, FileId);
doc!(SessionSchedule[0], "SCHEDULE", SessionKey, ScheduleId);
doc!(UserSchedule, "SCHEDULE", UserKey, ScheduleId);
doc! {
    UserUpload[0], "UPLOAD", UserKey, FileId,
    fn expires_at(&self) -> Option<Time> {
        Some(self.0.created_at + DAY)
    }
}

impl Doc for AgentVersion {
    type Owner = (ProjectId, AgentId);
    type Id = u32;
    const KIND: &str = "VERSION";

    fn id(&self) -> u32 {
        self.version
    }

    fn listed_at(&self) -> Time {
        self.created_at
    }

    // They are counted down instead, which spares the index a copy of each.
    fn is_listed(&self) -> bool {
        false
    }
}

impl Doc for Note {
    type Owner = UserKey;
    type Id = NoteId;
    const KIND: &str = "NOTE";

    fn id(&self) -> NoteId {
        NoteId::derived(&self.name)
    }

    fn listed_at(&self) -> Time {
        self.updated_at
    }
}

impl Doc for Notebook {
    type Owner = ProjectId;
    type Id = UserId;
    const KIND: &str = "NOTEBOOK";

    fn id(&self) -> UserId {
        self.id
    }

    /// By its oldest note, for retention.
    fn listed_at(&self) -> Time {
        self.notes
            .first()
            .map_or(Time(0), |(_, written_at)| *written_at)
    }
}
