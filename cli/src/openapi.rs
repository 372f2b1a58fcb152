//! The OpenAPI document, made from the same registrations as the routes.

use std::collections::BTreeMap;

use myelin_http::{ErrorOut, Routes};
use utoipa::{
    OpenApi,
    openapi::{
        Content, Object, Ref, RefOr, ResponseBuilder, Schema,
        schema::ArrayItems,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Myelin", description = "Sessions with an agent: send a message, and stream its turn."),
    components(schemas(ErrorOut)),
    security(("key" = [])),
)]
struct Base;

/// Every route under `/v1`.
pub fn routes() -> Routes {
    Routes::with_openapi(Base::openapi())
        .merge(myelin_sessions::routes())
        .merge(myelin_live::routes())
        .merge(myelin_history::routes())
        .merge(myelin_stream::routes())
        .merge(myelin_resources::routes())
        .merge(myelin_admin::routes())
}

/// `Page_X` holds a copy of `X`, from which a client generator would make a second class for the same thing.
fn name_page_items(schemas: &mut BTreeMap<String, RefOr<Schema>>) {
    let mut items = Vec::new();
    for (name, schema) in schemas.iter_mut() {
        let (Some(item), RefOr::T(Schema::Object(page))) = (name.strip_prefix("Page_"), schema)
        else {
            continue;
        };
        let Some(RefOr::T(Schema::Array(array))) = page.properties.get_mut("items") else {
            continue;
        };
        let named = ArrayItems::RefOrSchema(Box::new(Ref::from_schema_name(item).into()));
        if let ArrayItems::RefOrSchema(copy) = std::mem::replace(&mut array.items, named) {
            items.push((item.to_owned(), *copy));
        }
    }
    for (name, schema) in items {
        schemas.entry(name).or_insert(schema);
    }
}

/// A type that has another flattened into it comes out as an `allOf`, which cannot refuse unknown
/// fields and which client generators handle badly. Each becomes one object.
fn merge_flattened(schemas: &mut BTreeMap<String, RefOr<Schema>>) {
    let Some(RefOr::T(Schema::Object(settings))) = schemas.remove("Settings") else {
        return;
    };
    for (name, schema) in schemas {
        let RefOr::T(Schema::AllOf(all_of)) = schema else {
            continue;
        };
        let is_request = name.ends_with("In") || name.ends_with("Patch");
        let mut whole = Object::new();
        whole.description = all_of.description.take();
        // A reply may gain fields.
        whole.additional_properties = settings
            .additional_properties
            .clone()
            .filter(|_| is_request);
        for part in std::mem::take(&mut all_of.items) {
            let part = match part {
                RefOr::T(Schema::Object(own)) => own,
                // Only `Settings` is flattened by name. A reply has every one of them.
                _ if is_request => settings.clone(),
                _ => {
                    whole.required.extend(
                        settings
                            .properties
                            .keys()
                            .filter(|name| !settings.required.contains(name))
                            .cloned(),
                    );
                    settings.clone()
                }
            };
            whole.properties.extend(part.properties);
            whole.required.extend(part.required);
        }
        *schema = whole.into();
    }
}

pub fn document() -> utoipa::openapi::OpenApi {
    let mut document = routes().into_openapi();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme(
            "key",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
    name_page_items(&mut document.components.get_or_insert_default().schemas);
    merge_flattened(&mut document.components.get_or_insert_default().schemas);
    let error = ResponseBuilder::new()
        .description("An error")
        .content(
            "application/json",
            Content::new(Some(Ref::from_schema_name("ErrorOut"))),
        )
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [
            &mut path.get,
            &mut path.post,
            &mut path.put,
            &mut path.patch,
            &mut path.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".to_owned(), error.clone().into());
        }
    }
    document
}
