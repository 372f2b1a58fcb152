//! The store's requests against dynoxide's own HTTP server, which checks them more strictly than a direct call.

use std::{sync::Arc, time::Duration};

use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region};
use myelin_domain::{
    config::Config,
    resource::QueueMessage,
    tenant::{Project, Scope},
    time::Clock,
};
use myelin_local::{Disk, EnvSecrets, LocalQueue, dynamo::TABLE};
use myelin_service::{Parts, Service, Sweep};
use myelin_store::{Deployment, Store, vault::FixedKey};
use myelin_worker::Worker;
use serde_json::{Value, json};

use crate::world::client::Client;

#[tokio::test]
async fn a_sessions_whole_life_passes_the_stricter_server() {
    let folder = tempfile::tempdir().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("us-east-1"))
        .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
        .endpoint_url(format!("http://{}", listener.local_addr().unwrap()));
    let database = dynoxide::Database::memory().unwrap();
    let table = serde_json::from_value(myelin_store::table_definition(TABLE)).unwrap();
    database.create_table(table).unwrap();
    tokio::spawn(dynoxide::server::serve_on(listener, database));
    let objects = Arc::new(Disk::open(folder.path().to_owned(), "secret").unwrap());
    let (messages, mut inbox) = tokio::sync::mpsc::unbounded_channel();
    let dynamo = aws_sdk_dynamodb::Client::from_conf(config.build());
    let store = Store::new(dynamo.clone(), TABLE.to_owned(), objects.clone());
    let service = Service::new(Parts {
        store: Store::new(dynamo, TABLE.to_owned(), objects),
        queue: Arc::new(LocalQueue(messages)),
        vault: Arc::new(FixedKey([7; 32])),
        secrets: Arc::new(EnvSecrets {
            admin_key: String::new(),
        }),
        clock: Clock::system(),
        config: Some(Config::default()),
        signals: false,
    });
    let project = Project {
        monthly_token_limit: Some(1 << 30),
        ..Project::new("test".into(), service.now())
    };
    store.put(Deployment, &project).await.unwrap();
    for name in ["first", "second"] {
        let rename = |project| Project {
            name: name.into(),
            ..project
        };
        assert_eq!(
            service
                .update_project(&project.id.to_string(), rename)
                .await
                .unwrap()
                .name,
            name
        );
    }
    let client = Client::new(
        vec![service.clone()],
        service
            .create_key(project.id, None, Scope::ALL.to_vec())
            .await
            .unwrap()
            .1,
    );
    let worker = Worker {
        service: service.clone(),
        launcher: None,
        provider: Arc::new(myelin_llm::Client::default()),
    };
    let mut work = async || {
        while let Ok(message @ (QueueMessage::Turn { .. } | QueueMessage::Deleted { .. })) =
            inbox.try_recv()
        {
            worker.handle(message, None).await.unwrap();
        }
    };
    let expect = async |status: u16, method: &str, path: String, body: Value| {
        let reply = client.once(method, &path, "key", &body).await;
        assert_eq!(reply.0, status, "{method} {path}: {}", reply.1);
        reply.1
    };

    let tool = json!({"name": "ask", "description": "", "input_schema": {"type": "object"}});
    let session = expect(
        201,
        "POST",
        String::new(),
        json!({"model_id": "scripted", "tools": [tool], "metadata": {"a": "b"}}),
    )
    .await;
    let id = session["id"].as_str().unwrap();
    let sent = expect(
        201,
        "POST",
        format!("/{id}/messages"),
        json!({"content": "/tool ask {}\n/sleep 5"}),
    )
    .await;
    work().await;
    let waiting = client
        .get(&format!("/{id}/events?order=desc&limit=1"))
        .await;
    expect(
        201,
        "POST",
        format!("/{id}/tool_results"),
        json!({"call_id": waiting["items"][0]["calls"][0]["call_id"], "content": "x"}),
    )
    .await;
    work().await;
    let mut frames = Vec::new();
    client
        .read(
            id,
            sent["turn_id"].as_str().unwrap(),
            &mut frames,
            usize::MAX,
        )
        .await;
    assert!(frames.last().unwrap().is("turn.completed"));

    let key = myelin_domain::id::SessionKey {
        project: project.id,
        session: id.parse().unwrap(),
    };
    let state = service.state(key).await.unwrap();
    let later = service.now() + Duration::from_secs(9);
    assert!(
        store
            .heartbeat(key, state.epoch, later)
            .await
            .unwrap()
            .is_some()
    );
    assert!(
        store
            .request_cancel(key, &state, &state.pending)
            .await
            .unwrap()
    );
    store.mark_watched(key, later).await.unwrap();
    assert_eq!(store.head(key, &state).await.unwrap().prev, state.tail);

    expect(
        200,
        "PATCH",
        format!("/{id}"),
        json!({"metadata": {"a": null, "c": "d"}}),
    )
    .await;
    expect(201, "POST", format!("/{id}/fork"), json!({})).await;
    expect(204, "DELETE", format!("/{id}"), Value::Null).await;
    work().await;
    service.sweep(Sweep::AfterRestart).await.unwrap();
    assert_eq!(
        client.get("?metadata.c=d").await["items"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        store
            .list_all_by_last_write(project.id)
            .await
            .unwrap()
            .len(),
        1
    );
}
