//! Lists, and the fields that every resource's requests share.

use std::{collections::BTreeMap, str::FromStr};

use axum::Json;
use myelin_domain::{
    agent::About,
    limits::{METADATA_PATCH_KEYS, NAME_CHARS},
    rules,
    session::{Metadata, merge_metadata},
};
use myelin_http::{Params, Result};
use myelin_service::Error;
use serde_json::{Value, json};

use crate::{
    errors::unsupported,
    listing::Listing,
    request::{Fields, parse_at, require},
};

const DESCRIPTION_CHARS: usize = 2_048;

/// The page to fill, and where it starts. A filter that is not among `served` would list too much.
pub fn begin<C: FromStr>(
    params: &Params,
    most: usize,
    served: &[&str],
) -> Result<(Listing, Option<C>)> {
    let is_served = |name: &str| {
        ["limit", "page", "beta"].contains(&name) || served.contains(&name.trim_end_matches("[]"))
    };
    if let Some((name, _)) = params.0.iter().find(|(name, _)| !is_served(name)) {
        return Err(unsupported(name, "this list has no such filter").into());
    }
    Ok((
        Listing::new(params, most)?,
        params.parse("page", "the next_page of an earlier page")?,
    ))
}

/// The values of an array in a query.
pub fn values<'a>(params: &'a Params, name: &str) -> Vec<&'a str> {
    let pairs = params
        .0
        .iter()
        .filter(|(key, _)| key.trim_end_matches("[]") == name);
    pairs.map(|(_, value)| value.as_str()).collect()
}

pub fn end(listing: Listing) -> Json<Value> {
    Json(json!({"data": listing.data, "next_page": listing.last.filter(|_| listing.has_more)}))
}

pub fn given<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.get(name).filter(|value| !value.is_null())
}

/// Refuses a field, unless it is absent, empty, or of the one type that means what Myelin does anyway.
pub fn refuse(
    fields: &Fields,
    name: &str,
    usual: &str,
    advice: &str,
) -> myelin_service::Result<()> {
    match given(fields, name) {
        Some(value) if *value != json!([]) && value["type"] != usual => {
            Err(unsupported(name, advice))
        }
        _ => Ok(()),
    }
}

/// The new name, if there is one.
pub fn name(fields: &Fields) -> myelin_service::Result<Option<String>> {
    let name: Option<String> =
        parse_at("name", given(fields, "name").cloned().unwrap_or_default())?;
    name.iter()
        .try_for_each(|name| require("name", rules::text(NAME_CHARS)(name, &())))?;
    Ok(name.map(|name| name.trim().to_owned()))
}

/// A request's metadata is a patch, in which null removes a key.
pub fn patched(metadata: &Metadata, fields: &Fields) -> myelin_service::Result<Metadata> {
    let patch: Option<BTreeMap<String, Option<String>>> = parse_at(
        "metadata",
        given(fields, "metadata").cloned().unwrap_or_default(),
    )?;
    let patch = patch.unwrap_or_default();
    require(
        "metadata",
        rules::metadata(
            patch.iter().map(|(key, value)| (key, value.as_ref())),
            METADATA_PATCH_KEYS,
        ),
    )?;
    merge_metadata(metadata, &patch).ok_or(Error::MetadataTooLarge)
}

pub fn about(earlier: &About, fields: &Fields) -> myelin_service::Result<About> {
    let description: Option<String> = match fields.get("description") {
        Some(value) => parse_at("description", value.clone())?,
        None => earlier.description.clone(),
    };
    let description = description.filter(|text| !text.trim().is_empty());
    description
        .iter()
        .try_for_each(|text| require("description", rules::text(DESCRIPTION_CHARS)(text, &())))?;
    Ok(About {
        description,
        metadata: patched(&earlier.metadata, fields)?,
    })
}
