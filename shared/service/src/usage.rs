//! What a project and its users have used, and what they still may.

use myelin_domain::{id::ProjectId, tenant::Project, time::Date, user::User};
use myelin_store::{DailyUsage, Rank, UserUsage};

use crate::{Error, Result, Service};

/// A monthly limit, and what is left of it.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    limit: u64,
    pub left: u64,
    is_users: bool,
}

impl Allowance {
    pub fn tighter(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter()
            .chain(other)
            .min_by_key(|allowance| allowance.left)
    }

    pub fn require_some(self) -> Result<()> {
        match self.left {
            0 if self.is_users => Err(Error::UserTokenLimit(self.limit)),
            0 => Err(Error::MonthlyTokenLimit(self.limit)),
            _ => Ok(()),
        }
    }
}

impl Service {
    /// By day and model, both dates included.
    pub async fn usage(
        &self,
        project: ProjectId,
        user: Option<&User>,
        from: Date,
        to: Date,
    ) -> Result<Vec<DailyUsage>> {
        let user = user.map(|user| user.key(project).user);
        Ok(self.store.usage(project, user, from, to).await?)
    }

    /// The users of the month of `date`, with the most tokens first.
    pub async fn ranking(
        &self,
        project: ProjectId,
        date: Date,
        after: Option<Rank>,
        count: usize,
    ) -> Result<Vec<UserUsage>> {
        Ok(self.store.ranking(project, date, after, count).await?)
    }

    pub(crate) async fn allowance_of_project(
        &self,
        project: &Project,
    ) -> Result<Option<Allowance>> {
        let Some(limit) = project.monthly_token_limit else {
            return Ok(None);
        };
        let today = self.now().date();
        let days = self
            .usage(
                project.id,
                None,
                today.first_of_month(),
                today.last_of_month(),
            )
            .await?;
        let used = days.iter().map(|day| day.usage.total()).sum();
        Ok(Some(Allowance {
            limit,
            left: limit.saturating_sub(used),
            is_users: false,
        }))
    }

    pub(crate) async fn allowance_of_user(
        &self,
        project: &Project,
        user: Option<&User>,
    ) -> Result<Option<Allowance>> {
        let Some((limit, user)) = project.monthly_token_limit_per_user.zip(user) else {
            return Ok(None);
        };
        let used = self
            .store
            .tokens_of_user(user.key(project.id), self.now().date())
            .await?;
        Ok(Some(Allowance {
            limit,
            left: limit.saturating_sub(used),
            is_users: true,
        }))
    }
}
