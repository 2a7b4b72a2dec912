//! What several parts of Kerf read from Kubernetes' own objects.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodStatus;

use super::names;

/// Whether a Node with these labels is handed to Kerf.
pub fn is_enabled(labels: &BTreeMap<String, String>) -> bool {
    labels.get(names::ENABLED).is_some_and(|value| value == "true")
}

pub fn is_ready(status: &PodStatus) -> bool {
    status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True")
}
