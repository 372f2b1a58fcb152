//! The usage report, which a project sees of itself and the admin of every project.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use myelin_domain::{
    id::ProjectId,
    limits::DAY,
    time::{Date, Time},
    usage::Usage,
    user::User,
};
use myelin_service::{Error, Service};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::{ApiError, Params, Result};

const DEFAULT_DAYS: i64 = 30;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DaysParams {
    /// The first day, in UTC. By default the report covers 30 days.
    #[param(format = Date)]
    pub from: Option<String>,
    /// The last day; today by default.
    #[param(format = Date)]
    pub to: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct UsageRow {
    date: String,
    model_id: String,
    turns: u64,
    #[serde(flatten)]
    #[schema(inline)]
    usage: Usage,
}

#[derive(Serialize, ToSchema)]
pub struct UsageOut {
    pub items: Vec<UsageRow>,
}

pub struct Days(Date, Date);

impl FromRequestParts<Arc<Service>> for Days {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let params = Params::of(parts);
        let expected = "a date such as 2027-01-31";
        let to: Date = params
            .parse("to", expected)?
            .unwrap_or(service.now().date());
        let span = DAY * (DEFAULT_DAYS as u32 - 1);
        let from = params
            .parse("from", expected)?
            .unwrap_or(to.saturating_sub(span));
        if from > to || from < Time(0).date() {
            return Err(
                Error::invalid("from", "must be in 1970 or later, and no later than `to`").into(),
            );
        }
        Ok(Self(from, to))
    }
}

impl Days {
    pub async fn usage(
        &self,
        service: &Service,
        project: ProjectId,
        user: Option<&User>,
    ) -> Result<UsageOut> {
        let rows = service
            .usage(project, user, self.0, self.1)
            .await?
            .into_iter()
            .map(|day| UsageRow {
                date: day.date,
                model_id: day.model_id,
                turns: day.turns,
                usage: day.usage,
            });
        Ok(UsageOut {
            items: rows.collect(),
        })
    }
}
