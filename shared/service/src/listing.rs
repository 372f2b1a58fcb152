//! Finding a project's sessions.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    id::{AgentId, ExternalKey, ProjectId},
    session::{Alias, Status},
    user::User,
};
use myelin_store::{ListCursor, Listing, Session};
use unicode_normalization::UnicodeNormalization;

use crate::{Result, Service};

/// With `FILTERED_PAGE`, this bounds what a filter that no index serves can cost.
const PAGES_SEARCHED: usize = 20;
const FILTERED_PAGE: usize = 100;

/// What a title must hold: all of these, anywhere, in any letter case or width.
#[derive(Default)]
pub struct Words(Vec<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        Self(folded(text).split_whitespace().map(str::to_owned).collect())
    }

    fn are_in(&self, title: Option<&str>) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let title = folded(title.unwrap_or_default());
        self.0.iter().all(|word| title.contains(word))
    }
}

/// Upper case, since Greek and German have letters with two lower-case forms.
fn folded(text: &str) -> String {
    text.nfkc().flat_map(char::to_uppercase).collect()
}

#[derive(Default)]
pub struct SessionFilter {
    pub title: Words,
    pub metadata: Vec<(String, String)>,
    pub user: Option<User>,
    pub external_id: Option<String>,
    pub agent: Option<AgentId>,
    pub status: Option<Status>,
    pub is_waiting: Option<bool>,
    pub is_by_last_write: bool,
}

impl SessionFilter {
    fn matches(&self, session: &Session) -> bool {
        let state = &session.state;
        self.metadata
            .iter()
            .all(|(name, value)| session.labels.metadata.get(name) == Some(value))
            && self
                .agent
                .is_none_or(|id| state.agent.is_some_and(|link| link.id == id))
            && self.status.is_none_or(|status| state.status == status)
            && self
                .is_waiting
                .is_none_or(|is_waiting| state.is_waiting() == is_waiting)
            && self.title.are_in(session.title())
    }

    /// The narrowest listing, and whether all of it matches.
    fn listing(&self, project: ProjectId) -> (Listing<'_>, bool) {
        let (listing, pairs_served) = match (&self.user, self.metadata.first()) {
            (Some(user), _) => (Listing::User(user.key(project).user), 0),
            (None, Some((name, value))) if !self.is_by_last_write => {
                (Listing::Metadata(name, value), 1)
            }
            (None, _) => (Listing::All, 0),
        };
        let is_by_state =
            self.agent.is_some() || self.status.is_some() || self.is_waiting.is_some();
        let all_match =
            !is_by_state && self.title.0.is_empty() && self.metadata.len() == pairs_served;
        (listing, all_match)
    }
}

impl Service {
    /// Sessions in batches, the last written to first. With no limit, all of them.
    pub async fn sessions_by_last_write(
        &self,
        project: ProjectId,
        offset: usize,
        limit: Option<usize>,
    ) -> Result<BoxStream<'_, Result<Vec<Session>>>> {
        let positions = match limit.map(|limit| offset.saturating_add(limit)) {
            Some(count) => {
                self.store
                    .list_by_last_write(project, Listing::All, None, count)
                    .await?
            }
            None => self.store.list_all_by_last_write(project).await?,
        };
        let ids = positions
            .into_iter()
            .skip(offset)
            .map(|position| position.1);
        let batches = futures::stream::iter(ids).chunks(50);
        let sessions =
            batches.map(move |ids| async move { self.store.sessions(project, &ids).await });
        Ok(sessions.buffered(4).err_into().boxed())
    }

    /// Up to `limit` sessions with their positions, and where the next page starts if there may be
    /// one. It can come back short.
    pub async fn list_sessions(
        &self,
        project: ProjectId,
        filter: &SessionFilter,
        mut after: Option<ListCursor>,
        limit: usize,
    ) -> Result<(Vec<(ListCursor, Session)>, Option<ListCursor>)> {
        if let Some(external_id) = &filter.external_id {
            let alias = self
                .store
                .get::<Alias>(project, ExternalKey::derived(external_id))
                .await?;
            let ids = Vec::from_iter(alias.map(|alias| alias.session));
            let mut found = self.store.sessions(project, &ids).await?;
            let is_users =
                |session: &Session| filter.user.is_none() || filter.user == session.state.user;
            found.retain(|session| filter.matches(session) && is_users(session));
            let placed = |session: Session| {
                (
                    ListCursor(session.state.created_at, session.key.session),
                    session,
                )
            };
            return Ok((found.into_iter().map(placed).collect(), None));
        }
        let (listing, all_match) = filter.listing(project);
        let store = &self.store;
        let mut found = Vec::new();
        for _ in 0..PAGES_SEARCHED {
            let wanted = if all_match {
                limit - found.len()
            } else {
                FILTERED_PAGE
            };
            let mut positions = match filter.is_by_last_write {
                true => {
                    store
                        .list_by_last_write(project, listing, after, wanted + 1)
                        .await?
                }
                false => {
                    store
                        .list_by_creation(project, listing, after, wanted + 1)
                        .await?
                }
            };
            after = (positions.len() > wanted).then(|| positions[wanted - 1]);
            positions.truncate(wanted);
            let ids: Vec<_> = positions.iter().map(|position| position.1).collect();
            for session in store.sessions(project, &ids).await? {
                let position = positions
                    .iter()
                    .find(|position| position.1 == session.key.session);
                found.extend(
                    position
                        .filter(|_| filter.matches(&session))
                        .map(|at| (*at, session)),
                );
            }
            if found.len() > limit {
                found.truncate(limit);
                after = found.last().map(|(position, _)| *position);
            }
            if found.len() == limit || after.is_none() {
                break;
            }
        }
        Ok((found, after))
    }
}
