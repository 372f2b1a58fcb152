//! The function that runs turns for their senders: one request at a time in each environment, which
//! may die or pause in the middle of it.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension, Router,
    body::Body,
    http::{Request, Response},
};
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
};
use myelin_service::Runner;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::{
    World,
    dynamo::{Life, Mortal},
};

pub struct Environment {
    router: Router,
    mortal: Arc<Mortal>,
    turns: TaskTracker,
}

impl World {
    fn new_environment(self: &Arc<Self>) -> Environment {
        let mortal = Arc::<Mortal>::default();
        let service = self.process(Life::Mortal(mortal.clone()));
        let turns = TaskTracker::new();
        turns.close();
        let worker = Arc::new(self.worker(service.clone())).runner(true, turns.clone());
        let (world, life) = (self.clone(), mortal.clone());
        let run = move |claim, deadline| {
            let (world, life) = (world.clone(), life.clone());
            let running = (worker.run)(claim, deadline);
            async move { world.until_killed(&life, running).await }.boxed()
        };
        let runner = Runner {
            run: Box::new(run),
            is_on_by_default: true,
            tasks: turns.clone(),
        };
        let router = myelin_http::router(myelin_live::routes(), service.clone())
            .merge(myelin_adapters::routes().with_state(service))
            .layer(Extension(Arc::new(runner)));
        Environment {
            router: myelin_http::finish(router),
            mortal,
            turns,
        }
    }

    /// `None` if the function died before it answered. If it dies later, the body just ends.
    pub async fn invoke_live(self: &Arc<Self>, request: Request<Body>) -> Option<Response<Body>> {
        let idle = self.idle_live.lock().unwrap().pop();
        let environment = idle.unwrap_or_else(|| self.new_environment());
        let (respond, response) = oneshot::channel();
        let world = self.clone();
        tokio::spawn(async move {
            let invocation = async {
                let reply = environment.router.clone().oneshot(request).await.unwrap();
                let (parts, body) = reply.into_parts();
                let (to_client, chunks) = mpsc::unbounded();
                // Lambda goes on reading the reply when its client has left.
                respond
                    .send(Response::from_parts(parts, Body::from_stream(chunks)))
                    .ok();
                let mut body = body.into_data_stream();
                while let Some(chunk) = body.next().await {
                    to_client
                        .unbounded_send(Ok::<_, Infallible>(chunk.unwrap()))
                        .ok();
                }
                environment.turns.wait().await;
            };
            world.until_killed(&environment.mortal, invocation).await;
            if !environment.mortal.killed.is_cancelled() {
                world.idle_live.lock().unwrap().push(environment);
            }
        });
        response.await.ok()
    }
}
