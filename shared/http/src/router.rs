//! Serving routes that take only the query parameters that their documentation lists.
//!
//! A misspelt filter would otherwise be ignored, and list everybody's data.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{Method, request::Parts},
    middleware::map_request_with_state,
};
use myelin_service::{Error, Service};
use utoipa::openapi::{
    RefOr,
    path::{Operation, Parameter, ParameterIn},
};

use crate::{Params, Result};

pub type Routes = utoipa_axum::router::OpenApiRouter<Arc<Service>>;

/// An exploded object `name` is sent as parameters `name.KEY`, whatever their keys.
const ANY_KEY: &str = "KEY";

struct Documented {
    parameters: Vec<String>,
    is_public: bool,
}

type Operations = HashMap<String, HashMap<Method, Documented>>;

/// Why the query is refused. It is kept with the request until the caller is known, since a missing
/// key is the first thing to say.
#[derive(Clone)]
struct UnknownParameter {
    name: String,
    problem: String,
}

impl Documented {
    fn of(operation: Operation) -> Self {
        let name_in_query = |parameter: RefOr<Parameter>| match parameter {
            RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => {
                Some(match parameter.explode {
                    Some(true) => format!("{}.{ANY_KEY}", parameter.name),
                    _ => parameter.name,
                })
            }
            RefOr::T(_) | RefOr::Ref(_) => None,
        };
        Self {
            parameters: operation
                .parameters
                .into_iter()
                .flatten()
                .filter_map(name_in_query)
                .collect(),
            // A route overrides the document's requirement only to waive it.
            is_public: operation.security.is_some(),
        }
    }

    fn takes(&self, name: &str) -> bool {
        self.parameters
            .iter()
            .any(|known| match known.strip_suffix(ANY_KEY) {
                Some(prefix) => name.starts_with(prefix),
                None => known == name,
            })
    }

    fn first_unknown(&self, params: Params) -> Option<UnknownParameter> {
        let (name, _) = params.0.into_iter().find(|(name, _)| !self.takes(name))?;
        let known = if self.parameters.is_empty() {
            "none".to_owned()
        } else {
            self.parameters.join(", ")
        };
        Some(UnknownParameter {
            name,
            problem: format!("is not a query parameter of this route, which takes {known}"),
        })
    }
}

pub fn router(routes: Routes, service: Arc<Service>) -> Router {
    let (router, document) = routes.split_for_parts();
    let mut operations = Operations::new();
    for (path, item) in document.paths.paths {
        let by_method = [
            (Method::GET, item.get),
            (Method::POST, item.post),
            (Method::PUT, item.put),
            (Method::PATCH, item.patch),
            (Method::DELETE, item.delete),
        ];
        let documented = by_method
            .into_iter()
            .filter_map(|(method, operation)| Some((method, Documented::of(operation?))));
        operations.insert(path, documented.collect());
    }
    router
        .route_layer(map_request_with_state(Arc::new(operations), check_query))
        .with_state(service)
}

async fn check_query(
    State(operations): State<Arc<Operations>>,
    path: MatchedPath,
    request: Request,
) -> Result<Request> {
    let (mut parts, body) = request.into_parts();
    let method = if parts.method == Method::HEAD {
        &Method::GET
    } else {
        &parts.method
    };
    let operation = operations
        .get(path.as_str())
        .and_then(|by_method| by_method.get(method));
    if let Some(operation) = operation
        && let Some(unknown) = operation.first_unknown(Params::of(&parts))
    {
        parts.extensions.insert(unknown);
        if operation.is_public {
            require_known_query(&parts)?;
        }
    }
    Ok(Request::from_parts(parts, body))
}

/// Every extractor that authenticates calls this.
pub(crate) fn require_known_query(parts: &Parts) -> Result<()> {
    match parts.extensions.get::<UnknownParameter>() {
        Some(unknown) => Err(Error::invalid(&unknown.name, &unknown.problem).into()),
        None => Ok(()),
    }
}
