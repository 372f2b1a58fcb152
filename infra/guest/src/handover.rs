//! The routes by which a worker takes the sandbox up, restores it, saves it and leaves it.

use axum::{
    Json,
    body::{Body, Bytes},
    extract::Query,
};
use myelin_layers::Encoder;
use myelin_protocol::{Found, Open, Ready, RestoreAt, Save, Scan};

use crate::{
    bodies::{self, Refused},
    folders,
    locking::lock,
    memory, processes,
    proxy::Proxy,
    state::Held,
};

pub(crate) async fn open(held: Held, Json(open): Json<Open>) -> Result<Json<Found>, Refused> {
    let guest = &held.guest;
    let head = open.head.clone();
    let is_current = held
        .with_workspace(move |workspace| Ok(workspace.catch_up(&head)))
        .await?;
    let left_as = lock(&guest.left_as).take();
    let is_as_left = is_current && left_as.is_some() && left_as == open.left_as;
    if !is_as_left || !open.keeps_processes {
        processes::kill_all().await;
    }

    let scanned = held.with_workspace(move |workspace| {
        let is_usable = is_current
            && (is_as_left || workspace.received().is_some() || workspace.is_as_saved()?);
        if !is_usable {
            workspace.begin_restore(open.head)?;
        }
        if let Some(received) = workspace.received() {
            return Ok((is_usable, Err(received)));
        }
        workspace.skills.remove_all()?;
        // A workspace that is full to the brim must still open.
        folders::make_own().ok();
        Ok((is_usable, Ok(workspace.scan()?)))
    });
    let (is_kept, scan) = scanned.await?;
    let proxy_port = match open.has_network {
        true => Some(guest.proxy.get_or_try_init(Proxy::start).await?.port),
        false => None,
    };

    let mut environment = lock(&guest.environment);
    environment.is_set_up &= is_kept && environment.setup_digest == open.setup_digest;
    environment.setup_digest = open.setup_digest;
    environment.own = open.env;
    environment.proxy_port = proxy_port;
    let trust = environment.trust.as_ref();
    Ok(Json(match scan {
        Err(received) => Found::Behind { received },
        Ok(scan) => Found::Ready(Box::new(Ready {
            is_as_left,
            is_set_up: environment.is_set_up,
            has_trust: trust.is_some(),
            authority: trust.and_then(|trust| trust.authority.clone()),
            scan: Scan {
                has_processes: processes::any_alive(),
                has_shed_processes: memory::take_has_shed(),
                ..scan
            },
        })),
    }))
}

pub(crate) async fn restore(
    held: Held,
    Query(at): Query<RestoreAt>,
    bytes: Bytes,
) -> Result<(), Refused> {
    Ok(held
        .with_workspace(move |workspace| workspace.restore(&at, &bytes))
        .await?)
}

/// The trailer has the scan, or why there is none.
pub(crate) async fn save(held: Held, Json(save): Json<Save>) -> Body {
    let has_processes = processes::any_alive();
    let closing = save.closing.clone();
    if closing
        .as_ref()
        .is_some_and(|closing| !closing.keeps_processes)
    {
        processes::kill_all().await;
    }
    *lock(&held.guest.left_as) = closing.map(|closing| closing.mark);
    let (mut sink, body) = bodies::produce(held.superseded.clone());
    tokio::spawn(async move {
        let saving = held.with_workspace(move |workspace| {
            let scan = workspace
                .save(save, has_processes, &mut sink)
                .map(|scan| Scan {
                    has_processes,
                    has_shed_processes: memory::take_has_shed(),
                    ..scan
                });
            let trailer = serde_json::to_vec(&scan.map_err(|error| error.to_string()))?;
            Encoder::trailer(sink, trailer)
        });
        saving.await
    });
    body
}
