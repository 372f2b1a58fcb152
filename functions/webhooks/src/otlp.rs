//! As much of OTLP's protobuf messages as a trace of ours needs. The tags are the protocol's.

use prost::{Message, Oneof};

pub(crate) const KIND_INTERNAL: i32 = 1;
pub(crate) const KIND_CLIENT: i32 = 3;
pub(crate) const STATUS_ERROR: i32 = 2;

#[derive(Message)]
struct ExportRequest {
    #[prost(message, tag = "1")]
    resource_spans: Option<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, tag = "2")]
    scope_spans: Option<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
pub(crate) struct Span {
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_nanos: u64,
    #[prost(fixed64, tag = "8")]
    pub end_nanos: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(message, tag = "15")]
    pub status: Option<Status>,
}

#[derive(Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "3")]
    pub code: i32,
}

#[derive(Message)]
pub(crate) struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 3, 4")]
    value: Option<Value>,
}

#[derive(Oneof)]
pub(crate) enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(int64, tag = "3")]
    Whole(i64),
    #[prost(double, tag = "4")]
    Real(f64),
}

impl KeyValue {
    fn new(key: &str, value: Value) -> Self {
        Self {
            key: key.to_owned(),
            value: Some(AnyValue { value: Some(value) }),
        }
    }
}

impl Span {
    pub fn set(&mut self, key: &str, value: Value) {
        self.attributes.push(KeyValue::new(key, value));
    }

    pub fn set_text(&mut self, key: &str, value: impl ToString) {
        self.set(key, Value::Text(value.to_string()));
    }
}

pub(crate) fn request(spans: Vec<Span>) -> Vec<u8> {
    let scope = Scope {
        name: "myelin".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    };
    let attributes = vec![KeyValue::new(
        "service.name",
        Value::Text("myelin".to_owned()),
    )];
    let resource_spans = Some(ResourceSpans {
        resource: Some(Resource { attributes }),
        scope_spans: Some(ScopeSpans {
            scope: Some(scope),
            spans,
        }),
    });
    ExportRequest { resource_spans }.encode_to_vec()
}
