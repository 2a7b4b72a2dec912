//! Why a job, a pool or a pod waits, or why it landed where it did. It reads nothing outside the
//! object's namespace.

use std::{fmt, str::FromStr};

use anstyle::Style;
use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{Event, Pod},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Serialize;

use super::{Error, list, printable};
use crate::api::{
    GpuJob, InferencePool, JobPhase,
    conditions::{Kind, Reason},
    names,
};

const UNSEEN: &str = "The operator has not seen it yet. If that lasts, run `kerf doctor`.";
const MOST_PODS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Job(String),
    Pool(String),
    Pod(String),
}

/// Takes the names that kubectl does.
impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hint = "must be gpujob/NAME, kpool/NAME or pod/NAME";
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let (kind, name) = text.split_once('/').filter(|(_, name)| is_name(name)).ok_or(hint)?;
        match kind.to_lowercase().trim_end_matches(".kerf.dev").trim_end_matches('s') {
            "gpujob" | "gj" | "job" => Ok(Self::Job(name.into())),
            "inferencepool" | "kpool" | "pool" => Ok(Self::Pool(name.into())),
            "pod" | "po" => Ok(Self::Pod(name.into())),
            _ => Err(hint),
        }
    }
}

#[derive(Default, Serialize)]
pub struct Answer {
    /// Such as "GpuJob ml/train".
    pub subject: String,
    pub state: String,
    pub reason: String,
    pub because: Vec<String>,
    /// What would change that.
    pub remedy: Option<&'static str>,
}

pub async fn ask(client: &Client, namespace: &str, subject: &Subject) -> Result<Answer, Error> {
    let inquiry = Inquiry { client, namespace };
    let (kind, name, answer) = match subject {
        Subject::Job(name) => ("GpuJob", name, inquiry.job(name).await?),
        Subject::Pool(name) => ("InferencePool", name, inquiry.pool(name).await?),
        Subject::Pod(name) => ("Pod", name, inquiry.pod(name).await?),
    };
    let remedy = answer.remedy.or_else(|| Reason::named(&answer.reason)?.remedy());
    Ok(Answer { subject: format!("{kind} {namespace}/{name}"), remedy, ..answer })
}

struct Inquiry<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Inquiry<'_> {
    async fn job(&self, name: &str) -> Result<Answer, Error> {
        let job = Api::<GpuJob>::namespaced(self.client.clone(), self.namespace).get(name).await?;
        let status = job.status.clone().unwrap_or_default();
        let telling = status.conditions.iter().find(|it| it.reason == status.reason);
        let mut answer = Answer::from_condition(format!("{:?}", status.phase), telling);
        if status.phase == JobPhase::Pending {
            answer.because.extend(status.queue_position.map(|at| format!("It is number {at} in the queue.")));
            answer.because.extend(status.expected_start_time.map(|at| format!("It should start by {}.", at.0)));
            answer.because.extend(status.retry_time.map(|at| format!("It queues again at {}.", at.0)));
        }
        let bound = status.pods.iter().filter_map(|pod| Some(whereabouts(&pod.name, pod.node.as_ref()?, &pod.gpus)));
        answer.because.extend(bound.take(MOST_PODS));
        if let Some(admitted) = status.conditions.get(Kind::Admitted).filter(|it| it.status == "True") {
            answer.because.push(admitted.message.clone());
        }
        Ok(answer)
    }

    async fn pool(&self, name: &str) -> Result<Answer, Error> {
        let pool = Api::<InferencePool>::namespaced(self.client.clone(), self.namespace).get(name).await?;
        let status = pool.status.unwrap_or_default();
        let state = match [Kind::Ready, Kind::Available].map(|kind| status.conditions.holds(kind)) {
            [true, _] => "Ready",
            [_, true] => "serving, but not Ready",
            _ => "not serving",
        };
        let mut answer = Answer::from_condition(state.into(), status.telling());
        answer.because.extend(status.conditions.get(Kind::Autoscaling).map(|it| it.message.clone()));
        let pods = Api::<Pod>::namespaced(self.client.clone(), self.namespace);
        for pod in status.pods.iter().sorted_by_key(|pod| pod.state).take(MOST_PODS) {
            let Some(node) = &pod.node else { continue };
            let stored = pods.get_metadata_opt(&pod.name).await?;
            let choice =
                stored.as_ref().and_then(|it| it.annotations().get(names::PLACEMENT)).map_or("", String::as_str);
            let place = whereabouts(&pod.name, node, &pod.gpus);
            answer.because.push(format!("{place} It is {:?}. {choice}", pod.state).trim_end().into());
        }
        Ok(answer)
    }

    async fn pod(&self, name: &str) -> Result<Answer, Error> {
        let pod = Api::<Pod>::namespaced(self.client.clone(), self.namespace).get(name).await?;
        if let Some(job) = pod.owner_references().iter().find(|owner| owner.kind == "GpuJob") {
            let mut answer = self.job(&job.name).await?;
            answer.because.insert(0, format!("It is a pod of GpuJob {}, and shares its fate.", job.name));
            return Ok(answer);
        }
        let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let mut answer = Answer { state: status.phase.unwrap_or_default(), ..Answer::default() };
        if spec.scheduler_name.as_deref() != Some(names::KERF) {
            answer.because.push(format!("Its scheduler is {}, not Kerf.", spec.scheduler_name.unwrap_or_default()));
            answer.remedy =
                Some("For a slice, create it again with a limit on kerf.dev/gpu-milli or kerf.dev/gpu-memory.");
            return Ok(answer);
        }
        let gpus = pod.annotations().get(names::GPUS).cloned().into_iter().collect_vec();
        answer.because.extend(spec.node_name.as_ref().map(|node| whereabouts(name, node, &gpus)));
        let placement = pod.annotations().get(names::PLACEMENT);
        if let Some(why) = placement.filter(|_| pod.metadata.deletion_timestamp.is_none()) {
            answer.reason = Reason::SlicesHeld.to_string();
            answer.because.push(why.clone());
        } else if let Some(event) = self.last_word(&pod.uid().unwrap_or_default()).await? {
            answer.reason = event.reason.unwrap_or_default();
            answer.because.extend(event.message);
        }
        let refusal =
            status.conditions.into_iter().flatten().find(|it| it.type_ == "PodScheduled" && it.status == "False");
        answer.because.extend(refusal.and_then(|it| it.message).map(|why| format!("kube-scheduler says: {why}")));
        if answer.because.is_empty() {
            answer.because.push(UNSEEN.into());
        }
        Ok(answer)
    }

    /// The operator's latest Event about a pod. Events expire, by default after an hour.
    async fn last_word(&self, uid: &str) -> Result<Option<Event>, Error> {
        let params =
            ListParams::default().fields(&format!("involvedObject.uid={uid},reportingComponent={}", names::OPERATOR));
        let events = list(Api::namespaced(self.client.clone(), self.namespace), params, |event: Event| event).await?;
        Ok(events.into_iter().max_by_key(|event| event.event_time.clone()))
    }
}

fn whereabouts(pod: &str, node: &str, gpus: &[String]) -> String {
    match gpus {
        [] => format!("Pod {pod} is bound to {node}."),
        _ => format!("Pod {pod} is bound to {node}, on {}.", gpus.join(", ")),
    }
}

impl Answer {
    fn from_condition(state: String, condition: Option<&Condition>) -> Self {
        let (reason, message) = condition.map_or(("", UNSEEN), |it| (&it.reason, &it.message));
        Self { state, reason: reason.into(), because: vec![message.into()], ..Self::default() }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bold, Self { subject, state, .. }) = (Style::new().bold(), self);
        let reason = if self.reason.is_empty() { String::new() } else { format!(" ({})", self.reason) };
        writeln!(f, "{bold}{}{bold:#}", printable(&format!("{subject} is {state}{reason}.")))?;
        self.because.iter().unique().try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
        self.remedy.iter().try_for_each(|remedy| writeln!(f, "{bold}What helps{bold:#}\n  {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_named_as_for_kubectl() {
        for text in ["gj/a", "GpuJob/a", "gpujobs.kerf.dev/a"] {
            assert_eq!(text.parse(), Ok(Subject::Job("a".into())));
        }
        for text in ["a", "node/a", "pod/", "pod/a,b=c", "pod/../a"] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
