//! Who gets which slice.

use kerf::api::{JobPhase, conditions::Kind};
use serde_json::json;

use crate::{
    harness::{SimNode, eventually},
    site::{Site, a100s, job, object, pod},
};

#[tokio::test]
async fn exactly_23_of_24_jobs_fit_and_the_last_starts_when_one_ends() {
    let site = Site::start([SimNode::new("a").gpus(1, "NVIDIA L40S", "46068Mi")]).await;
    for n in 1..=24 {
        site.create(job(&format!("j{n}"), json!({"memory": "2000Mi"}))).await;
    }
    eventually("23 jobs run", async || (site.jobs_in(JobPhase::Running).await.len() == 23).then_some(())).await;
    let waiting = site.jobs_in(JobPhase::Pending).await.pop().unwrap();
    let why = "Needs 2000Mi of one GPU. 68Mi is free in total, and the largest free slice is 68Mi (a).";
    assert_eq!(site.until_held_back(&waiting, "NoRoom").await, why);
    assert_eq!(site.status(&waiting).await.queue_position, Some(1));
    assert!(site.pods_of(&waiting).await.is_empty());
    let card =
        site.until_gpu_node("a", "lists 23 holders", |node| node.gpus[0].holders.len() == 23).await.gpus.remove(0);
    assert_eq!((card.free_memory.0.as_str(), card.holders[0].memory.0.as_str()), ("68Mi", "2000Mi"));

    let first = site.jobs_in(JobPhase::Running).await.remove(0);
    site.end(&first, 0).await;
    let summary = site.until_phase(&waiting, JobPhase::Running).await.pods.remove(0);
    assert_eq!((summary.node.as_deref(), summary.gpus), (Some("a"), vec!["GPU-a-0".to_owned()]));
    assert_eq!((summary.share, summary.memory.unwrap().0.as_str()), (Some(0.044), "2000Mi"));
    let admitted = site.status(&waiting).await.conditions.get(Kind::Admitted).unwrap().message.clone();
    assert!(admitted.starts_with("Room is held on a. It "), "{admitted}");
    assert!(site.until_phase(&first, JobPhase::Succeeded).await.conditions.holds(Kind::Complete));
    site.audit.check().await;
}

#[tokio::test]
async fn a_job_gets_only_cards_of_its_model_size_and_company() {
    let mixed = SimNode::new("a").gpus(1, "NVIDIA A10", "24Gi").gpus(1, "NVIDIA A100-PCIE-40GB", "40Gi");
    let site = Site::start([mixed.gpus(2, "NVIDIA A100-SXM4-80GB", "80Gi")]).await;
    site.add_namespace("other").await;
    let cards = async |job| site.run(job).await.pods.remove(0).gpus.join(" ");
    assert_eq!(
        cards(job("small", json!({"models": ["a10"], "share": 0.5, "shareWith": "Namespace"}))).await,
        "GPU-a-0"
    );
    let pair = cards(job("pair", json!({"count": 2, "share": 0.75, "minMemory": "79Gi"}))).await;
    assert!(pair.contains("GPU-a-2") && pair.contains("GPU-a-3"), "{pair}");
    assert_eq!(cards(job("large", json!({"memory": "30Gi"}))).await, "GPU-a-1");

    site.create(job("other/stranger", json!({"models": ["A10"], "share": 0.25}))).await;
    assert!(
        site.until_held_back("other/stranger", "NoRoom").await.contains("`shareWith: Namespace` keeps it off 1 card")
    );

    site.create(job("h100", json!({"models": ["H100"]}))).await;
    let why = site.until_held_back("h100", "NoSuitableNode").await;
    assert!(
        why.starts_with("Needs one whole H100, but no node has that. The cluster has 2 × NVIDIA A100-SXM4"),
        "{why}"
    );
    site.add_node(SimNode::new("b").gpus(1, "NVIDIA H100 80GB HBM3", "80Gi")).await;
    assert_eq!(site.until_phase("h100", JobPhase::Running).await.pods[0].gpus, ["GPU-b-0"]);
    site.audit.check().await;
}

#[tokio::test]
async fn init_containers_count_once_and_native_sidecars_add() {
    let site = Site::start([a100s("a", 1).memory("20Gi"), a100s("b", 1).memory("1Gi")]).await;
    let container = |name: &str, limits| json!({"name": name, "image": "x", "resources": {"limits": limits}});
    let inits = |limits: serde_json::Value| json!(["i1", "i2", "i3"].map(|name| container(name, limits.clone())));
    let mut sidecar = container("side", json!({"memory": "6Gi"}));
    sidecar["restartPolicy"] = "Always".into();

    let tenth = |name| job(name, json!({"share": 0.1}));
    site.run(tenth("inits").template("initContainers", inits(json!({"memory": "10Gi"})))).await;
    let main = json!([container("main", json!({"memory": "6Gi"}))]);
    site.create(tenth("sidecar").template("initContainers", json!([sidecar])).template("containers", main)).await;
    let why = site.until_held_back("sidecar", "NoRoom").await;
    assert!(why.contains("12Gi of memory free. The closest, a, has 64 CPUs and 10Gi of memory free"), "{why}");

    let ten = json!({"kerf.dev/gpu-memory": "10Gi"});
    let on_b = json!({"kubernetes.io/hostname": "b"});
    site.create(pod("plain", ten.clone()).set("spec.initContainers", inits(ten)).set("spec.nodeSelector", on_b)).await;
    let node = site.until_gpu_node("b", "has the pod", |node| !node.gpus[0].holders.is_empty()).await;
    assert_eq!(node.gpus[0].free_memory.0, "70Gi");
}

#[tokio::test]
async fn pods_that_others_scheduled_count_against_cpu_and_the_pod_limit() {
    let site = Site::start([a100s("a", 1).cpu("8").pods(2)]).await;
    site.create(pod("daemon", json!({"cpu": "6"})).set("spec.nodeName", "a")).await;
    let with_cpus = |name, cpu| {
        let main = json!({"name": "main", "image": "x", "resources": {"requests": {"cpu": cpu}}});
        job(name, json!({"share": 0.1})).template("containers", json!([main]))
    };
    site.run(with_cpus("fits", "2")).await;
    site.create(with_cpus("waits", "4")).await;
    assert!(site.until_held_back("waits", "NoRoom").await.contains("runs all the pods it may"));
    site.delete(object("v1", "Pod", "daemon")).await;
    site.until_phase("waits", JobPhase::Running).await;
}

#[tokio::test]
async fn a_plain_pod_gets_a_slice_and_is_woken_when_a_card_has_room() {
    let site = Site::start([a100s("a", 2)]).await;
    for name in ["first", "second"] {
        site.create(pod(name, json!({"kerf.dev/gpu-milli": "600"}))).await;
    }
    assert_ne!(site.until_bound("first").await, site.until_bound("second").await);

    site.create(pod("third", json!({"kerf.dev/gpu-memory": "40Gi"}))).await;
    assert!(site.until_unschedulable("third").await.contains("no room for 40Gi of one GPU"));
    assert!(site.until_event("third", "NoRoom").await.contains("the largest free slice is 32Gi (a)"));
    // Only Kerf knows of this card's return, so only Kerf can wake the pod.
    let gpus = |healthy| {
        let gpu =
            |at, healthy| json!({"uuid": format!("GPU-a-{at}"), "model": "A100", "memory": "80Gi", "healthy": healthy});
        object("kerf.dev/v1alpha1", "GpuNode", "a")
            .set("spec.gpus", json!([gpu(0, true), gpu(1, true), gpu(2, healthy)]))
    };
    site.edit(gpus(false)).await;
    let advertised =
        async || (site.node("a").await["status"]["allocatable"]["kerf.dev/gpu-milli"] == "3k").then_some(());
    eventually("an unhealthy card is still advertised", advertised).await;
    site.until_gpu_node("a", "names the unhealthy card", |node| node.count == 3 && node.free == 0.8).await;
    site.edit(gpus(true)).await;
    assert_eq!(site.until_bound("third").await.1, "GPU-a-2");

    site.create(pod("vague", json!({"kerf.dev/gpu-memory": "8000"}))).await;
    assert!(site.until_unschedulable("vague").await.contains("give it a unit"));
    site.audit.check().await;
}

#[tokio::test]
async fn kube_scheduler_has_its_say_on_soft_preferences_and_hard_ones() {
    let site = Site::start([a100s("a", 1), a100s("b", 1).label("disk", "fast"), a100s("c", 1)]).await;
    let quarter = |name| job(name, json!({"share": 0.25}));
    let on_a = json!({"kubernetes.io/hostname": "a"});
    let with_port = json!([{"name": "main", "image": "x", "ports": [{"containerPort": 80, "hostPort": 80}]}]);
    site.run(quarter("first").template("nodeSelector", on_a).template("containers", with_port.clone())).await;

    let fast = json!({"weight": 100, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}});
    let prefers = quarter("prefers")
        .template("affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution", json!([fast]));
    assert_eq!(site.run(prefers).await.pods[0].gpus, ["GPU-b-0"]);

    let mut nodes = vec!["a".to_owned()];
    for name in ["second", "third"] {
        let status = site.run(quarter(name).template("containers", with_port.clone())).await;
        assert_eq!(status.attempt, 0, "a hold that kube-scheduler does not allow moves, and costs no attempt");
        nodes.extend(status.pods[0].node.clone());
    }
    nodes.sort();
    assert_eq!(nodes, ["a", "b", "c"]);
    assert_eq!(site.audit.check().await, 1.0);
}
