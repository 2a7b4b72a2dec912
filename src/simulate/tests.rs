//! Whatever the readers take of a damaged file, the simulators can run.

use std::path::Path;

use super::{ReadError, jobs, pods, serving};
use crate::{fuzz, kv::Tokens};

const NODES: &str =
    "sn,cpu_milli,memory_mib,gpu,model,gpu_memory_mib\na,8000,65536,2,T4,15360\nb,64000,262144,8,A100,81920\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n\
    p,1000,1024,1,250,T4|A100,0,5\nq,4000,8192,2,1000,,1,\nr,500,512,0,0,,7,9\n";

#[test]
fn no_node_list_or_pod_list_panics() {
    let (cluster, mix) = pods::example();
    let replay =
        |cluster: &pods::Cluster, pods: &[pods::Pod]| pods::replay(pods::Policy::BestFit, cluster, pods, |_| ());
    assert!(fuzz::files(&[NODES], |path| pods::read_nodes(path).map(|cluster| replay(&cluster, &mix[..2]))) > 0);
    let few = pods::Cluster::new(cluster.nodes()[..2].iter().map(|node| (String::new(), node.clone()))).unwrap();
    assert!(fuzz::files(&[PODS], |path| pods::read_pods(path, &few, true).map(|pods| replay(&few, &pods))) > 0);
}

#[test]
fn no_request_trace_panics() {
    let mooncake = "{\"timestamp\":0,\"input_length\":600,\"output_length\":5,\"hash_ids\":[1,2]}\n".repeat(2);
    let azure = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.68,374,44\n2023-11-16 18:15:50,396,109\n";
    let read = |path: &Path| serving::read_trace(path).map(|trace| trace[0].prefix(Tokens(16)));
    assert!(fuzz::files(&[&mooncake, azure], read) > 0);
}

#[test]
fn no_cluster_file_or_job_trace_panics() {
    let example = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/queue-example").join(name);
    let [cluster, trace] = ["cluster.json", "trace.json"].map(example);
    let run = |cluster: &Path, trace: &Path| -> Result<_, ReadError> {
        let (cluster, trace) = (jobs::Cluster::read(cluster)?, jobs::Trace::read(trace)?);
        Ok(jobs::simulate(&cluster, &trace, jobs::Policy::FirstFit).unwrap())
    };
    assert!(fuzz::files(&[std::fs::read(&cluster).unwrap()], |path| run(path, &trace)) > 0);
    assert!(fuzz::files(&[std::fs::read(&trace).unwrap()], |path| run(&cluster, path)) > 0);
}
