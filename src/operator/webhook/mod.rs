//! The admission webhook. The chart decides which pods it is shown.

mod certificate;
mod pod;

use std::io;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
use axum_server::{accept::NoDelayAcceptor, tls_rustls::RustlsAcceptor};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    core::{
        DynamicObject,
        admission::{AdmissionResponse, AdmissionReview},
    },
};
use serde_json::json;
use tokio::net::TcpListener;

use self::{certificate::Keeper, pod::Refusal};
use super::{calls, runtime_class::RuntimeClass};
use crate::api::objects;

/// The API server takes no request above 3 MiB.
const LARGEST_BODY: usize = 4 << 20;

pub struct Config {
    pub listener: TcpListener,
    /// Of the MutatingWebhookConfiguration, and of the Secret with the certificate.
    pub name: String,
}

/// Waits until the API server would trust the webhook, and returns its server.
pub(super) async fn prepare(
    client: Client,
    config: Config,
    runtime_class: RuntimeClass,
) -> impl Future<Output = io::Result<()>> {
    let keeper = Keeper::new(&client, config.name);
    let (tls, ()) = tokio::join!(keeper.first(), runtime_class.known());
    let routes = Router::new()
        .route("/slice", post(slice).with_state(runtime_class))
        .route("/keep-off", post(keep_off).with_state(Api::all(client)))
        .layer(DefaultBodyLimit::max(LARGEST_BODY));
    async move {
        let acceptor = RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor);
        let server = axum_server::from_tcp(config.listener.into_std()?)?.acceptor(acceptor);
        tokio::select! {
            stopped = server.serve(routes.into_make_service()) => stopped,
            never = keeper.keep(&tls) => match never {},
        }
    }
}

type Answer = Result<Json<AdmissionReview<DynamicObject>>, StatusCode>;

async fn slice(State(runtime_class): State<RuntimeClass>, Json(review): Json<AdmissionReview<Pod>>) -> Answer {
    answer(review, |pod| pod::equip(pod, runtime_class.name()))
}

/// For a tenant's pod that Kerf's taint would not stop. A policy cannot look a Node up.
async fn keep_off(State(nodes): State<Api<Node>>, Json(review): Json<AdmissionReview<Pod>>) -> Answer {
    let pod = review.request.as_ref().and_then(|request| request.object.as_ref());
    let node = match pod.and_then(|pod| pod.spec.as_ref()?.node_name.as_deref()) {
        // Without an answer the pod is admitted, and the kubelet of a node of Kerf's turns it away.
        Some(name) => calls::limited(nodes.get_metadata(name)).await.ok(),
        None => None,
    };
    let is_kerfs = node.is_some_and(|node| objects::is_enabled(node.labels()));
    answer(review, |pod| {
        pod::keep_off(pod);
        if is_kerfs { Err(Refusal::NodeName) } else { Ok(()) }
    })
}

fn answer(review: AdmissionReview<Pod>, admit: impl FnOnce(&mut Pod) -> Result<(), Refusal>) -> Answer {
    let mut request = review.request.ok_or(StatusCode::BAD_REQUEST)?;
    request.types = review.types;
    let mut pod = request.object.take().ok_or(StatusCode::BAD_REQUEST)?;
    // Both sides of the difference lack the fields that Kerf does not know, so those stay.
    let (before, response) = (json!(pod), AdmissionResponse::from(&request));
    let response = match admit(&mut pod) {
        Ok(()) => response.with_patch(json_patch::diff(&before, &json!(pod))).expect("a patch is JSON"),
        Err(refusal) => response.deny(refusal),
    };
    Ok(Json(response.into_review()))
}
