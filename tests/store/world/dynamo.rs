//! What lies between the SDK and the database: latency, transactions that overlap, and every fault that DynamoDB has.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture},
    orchestrator::HttpRequest,
    result::ConnectorError,
};
use myelin_local::dynamo::{Dynamo, Reply, TABLE, response};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    chance::{chance, millis},
    sabotage::Sabotage,
};

/// Without faults, every call takes exactly this long.
pub const ROUND_TRIP: Duration = Duration::from_millis(5);

/// Probabilities, for each call or queue message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub refusal: f64,
    pub lost_reply: f64,
    pub partial_batch: f64,
    pub half_transaction: f64,
    pub index_lag: f64,
    pub death: f64,
    pub pause: f64,
    pub queue_trouble: f64,
    pub model_trouble: f64,
    pub clock_skew_ms: i64,
    pub sabotage: Option<Sabotage>,
}

#[derive(Default)]
pub struct Mortal {
    pub killed: CancellationToken,
    paused_until: Mutex<Option<Instant>>,
}

#[derive(Clone)]
pub enum Life {
    /// The test's own view: no latency, no faults, and not counted.
    Perfect,
    Api,
    Mortal(Arc<Mortal>),
}

type Key = (String, String);

/// A transaction that has not returned yet. Its items refuse other writes, and one of them may still read as before.
struct Open {
    until: Instant,
    keys: Vec<Key>,
    lagging: Option<(Key, Value)>,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub calls: usize,
    pub read_units: f64,
    pub write_units: f64,
    pub faults: HashMap<&'static str, usize>,
}

pub struct Network {
    pub dynamo: Dynamo,
    faults: Mutex<Faults>,
    open: Mutex<Vec<Open>>,
    stale_index: Mutex<HashMap<String, Value>>,
    pub tally: Mutex<Tally>,
}

fn key_of(item: &Value) -> Key {
    let part = |name: &str| item[name]["S"].as_str().unwrap_or_default().to_owned();
    (part("pk"), part("sk"))
}

fn target_of(write: &Value) -> Key {
    key_of(write.get("Key").unwrap_or(&write["Item"]))
}

fn action_of(item: &Value) -> &Value {
    item.as_object().unwrap().values().next().unwrap()
}

fn error(kind: &str, mut body: Value) -> Reply {
    body["__type"] = format!("com.amazonaws.dynamodb.v20120810#{kind}").into();
    (
        if kind == "InternalServerError" {
            500
        } else {
            400
        },
        body.to_string(),
    )
}

impl Network {
    pub fn new(faults: Faults) -> Arc<Self> {
        let dynamo = Dynamo::open(None).unwrap();
        Arc::new(Self {
            dynamo,
            faults: Mutex::new(faults),
            open: Mutex::default(),
            stale_index: Mutex::default(),
            tally: Mutex::default(),
        })
    }

    pub fn faults(&self) -> Faults {
        *self.faults.lock().unwrap()
    }

    pub fn heal(&self) {
        let healthy = Faults {
            sabotage: self.faults().sabotage,
            ..Faults::default()
        };
        *self.faults.lock().unwrap() = healthy;
    }

    pub fn latency(&self) -> Duration {
        if self.faults().refusal > 0.0 {
            millis(1..12)
        } else {
            ROUND_TRIP
        }
    }

    pub fn connector(self: &Arc<Self>, life: Life) -> Connector {
        Connector(self.clone(), life)
    }

    pub fn direct(&self, operation: &str, request: &Value) -> (u16, Value) {
        let (status, body) = self.dynamo.call(operation, request.to_string().as_bytes());
        (status, serde_json::from_str(&body).unwrap())
    }

    fn happens(&self, name: &'static str, probability: f64) -> bool {
        let happens = chance(probability);
        *self.tally.lock().unwrap().faults.entry(name).or_default() += usize::from(happens);
        happens
    }

    async fn maybe_die_or_pause(&self, life: &Life) {
        let Life::Mortal(mortal) = life else { return };
        if self.happens("deaths", self.faults().death) {
            mortal.killed.cancel();
            std::future::pending::<()>().await;
        }
        if self.happens("pauses", self.faults().pause) {
            *mortal.paused_until.lock().unwrap() = Some(Instant::now() + millis(8_000..25_000));
        }
        let until = *mortal.paused_until.lock().unwrap();
        if let Some(until) = until {
            sleep_until(until).await;
        }
    }

    /// `None` is a reply that never arrives.
    async fn exchange(&self, life: &Life, operation: &str, mut request: Value) -> Option<Reply> {
        let faults = self.faults();
        self.maybe_die_or_pause(life).await;
        let latency = self.latency();
        let began = Instant::now();
        sleep(latency.min(Duration::from_millis(2))).await;
        if self.happens("throttles and 500s", faults.refusal) {
            return Some(error(
                if fastrand::bool() {
                    "ThrottlingException"
                } else {
                    "InternalServerError"
                },
                json!({}),
            ));
        }
        if let Some(sabotage) = faults.sabotage {
            sabotage.apply(operation, &mut request);
        }
        // Without one, the embedded DynamoDB loads every remaining row for each page.
        assert!(operation != "Query" || request["Limit"].is_u64());
        request["ReturnConsumedCapacity"] = "TOTAL".into();
        let mut until = began + latency;
        let (status, reply) = match operation {
            "GetItem" | "Query" | "BatchGetItem" => self.read(operation, request),
            "BatchWriteItem" => self.in_part(operation, request, "UnprocessedItems", |tables| {
                &mut tables[TABLE]
            }),
            _ => match self.write(operation, &request, &mut until) {
                Ok(done) => done,
                Err(conflict) => return Some(conflict),
            },
        };
        self.count(operation, &reply["ConsumedCapacity"]);
        sleep_until(until).await;
        self.maybe_die_or_pause(life).await;
        (!self.happens("lost replies", faults.lost_reply)).then(|| (status, reply.to_string()))
    }

    fn count(&self, operation: &str, consumed: &Value) {
        let units = consumed.get(0).unwrap_or(consumed)["CapacityUnits"]
            .as_f64()
            .unwrap_or(1.0);
        let mut tally = self.tally.lock().unwrap();
        tally.calls += 1;
        *if operation.contains("Get") || operation == "Query" {
            &mut tally.read_units
        } else {
            &mut tally.write_units
        } += units;
    }

    fn write(
        &self,
        operation: &str,
        request: &Value,
        until: &mut Instant,
    ) -> Result<(u16, Value), Reply> {
        let items = request["TransactItems"].as_array();
        let keys: Vec<_> = items.map_or(vec![target_of(request)], |items| {
            items
                .iter()
                .map(|item| target_of(action_of(item)))
                .collect()
        });
        let mut open = self.open.lock().unwrap();
        open.retain(|transaction| transaction.until > Instant::now());
        let taken = keys.iter().position(|key| {
            open.iter()
                .any(|transaction| transaction.keys.contains(key))
        });
        if let Some(taken) = taken.or(chance(self.faults().refusal).then_some(0)) {
            self.happens("conflicts", 1.0);
            let reasons: Vec<_> = (0..keys.len())
                .map(|i| json!({"Code": if i == taken { "TransactionConflict" } else { "None" }}))
                .collect();
            let kind = if items.is_some() {
                "TransactionCanceledException"
            } else {
                "TransactionConflictException"
            };
            return Err(error(kind, json!({"CancellationReasons": reasons})));
        }
        if items.is_none() {
            return Ok(self.direct(operation, request));
        }
        let of_log = keys
            .iter()
            .filter(|(_, sk)| sk == "STATE" || sk.starts_with("E#"))
            .collect::<Vec<_>>();
        let lagging = fastrand::choice(of_log)
            .filter(|_| self.happens("half transactions", self.faults().half_transaction))
            .map(|key| {
                *until += millis(20..400);
                let get =
                    json!({"TableName": TABLE, "Key": {"pk": {"S": key.0}, "sk": {"S": key.1}}});
                (key.clone(), self.direct("GetItem", &get).1["Item"].take())
            });
        let done = self.direct(operation, request);
        if done.0 == 200 {
            open.push(Open {
                until: *until,
                keys,
                lagging,
            });
        }
        Ok(done)
    }

    fn read(&self, operation: &str, request: Value) -> (u16, Value) {
        if request["IndexName"] == "due" {
            let mut stale = self.stale_index.lock().unwrap();
            let now = self.direct(operation, &request).1;
            let shard = request["ExpressionAttributeValues"][":pk"].to_string();
            let before = stale
                .insert(shard, now.clone())
                .unwrap_or(json!({"Items": []}));
            return (
                200,
                if self.happens("lagging indexes", self.faults().index_lag) {
                    before
                } else {
                    now
                },
            );
        }
        let (status, mut reply) = match operation {
            "BatchGetItem" => self.in_part(operation, request, "UnprocessedKeys", |tables| {
                &mut tables[TABLE]["Keys"]
            }),
            _ => self.direct(operation, &request),
        };
        let open = self.open.lock().unwrap();
        for (key, before) in open
            .iter()
            .filter(|transaction| transaction.until > Instant::now())
            .filter_map(|open| open.lagging.as_ref())
        {
            let as_before = |item: &mut Value| {
                if key_of(item) == *key {
                    *item = before.clone();
                }
                !item.is_null()
            };
            let path = if operation == "Query" {
                "/Items".to_owned()
            } else {
                format!("/Responses/{TABLE}")
            };
            reply
                .pointer_mut(&path)
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|items| items.retain_mut(as_before));
            // Single reads are serialisable with transactions: one that saw the new state is never then denied the entry.
            if key.1 == "STATE" && !before.is_null() {
                reply.get_mut("Item").map(as_before);
            }
        }
        (status, reply)
    }

    /// Does half of a batch, and reports the other half as unprocessed.
    fn in_part(
        &self,
        operation: &str,
        mut request: Value,
        field: &str,
        list: fn(&mut Value) -> &mut Value,
    ) -> (u16, Value) {
        let mut rest = request["RequestItems"].clone();
        let items = list(&mut request["RequestItems"]).as_array_mut().unwrap();
        if items.len() < 2 || !self.happens("partial batches", self.faults().partial_batch) {
            return self.direct(operation, &request);
        }
        *list(&mut rest) = items.split_off(items.len() / 2).into();
        let (status, mut reply) = self.direct(operation, &request);
        reply[field] = rest;
        (status, reply)
    }
}

pub struct Connector(Arc<Network>, Life);

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let network = self.0.clone();
        let life = self.1.clone();
        let operation = request
            .headers()
            .get("x-amz-target")
            .unwrap()
            .rsplit('.')
            .next()
            .unwrap()
            .to_owned();
        HttpConnectorFuture::new(async move {
            let body = request.body().bytes().unwrap();
            let reply = match life {
                Life::Perfect => Some(network.dynamo.call(&operation, body)),
                _ => {
                    network
                        .exchange(&life, &operation, serde_json::from_slice(body).unwrap())
                        .await
                }
            };
            reply
                .map(response)
                .ok_or_else(|| ConnectorError::timeout("the reply was lost".into()))
        })
    }
}
