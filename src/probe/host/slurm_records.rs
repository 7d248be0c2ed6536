//! Slurm's records of the cluster, of this node and of this job.

use std::path::Path;
use std::time::Duration;

use super::{Files, read_text, scheduler};
use crate::cuda::{gpu_models, mask};
use crate::facts::{Cluster, Gap, Host, JobPlace, Model, NodeGroup, SlurmName};
use crate::probe::command::{on_path, output_of};
use crate::probe::trust;
use crate::slurm::{gres, hostlist, sinfo};
use crate::threads::in_parallel;

/// All questions are asked at once, so this is what a dead controller costs.
const CONTROLLER_WAIT: Duration = Duration::from_millis(1800);

/// A group of nodes, and their host list.
type Listed = (NodeGroup, String);

pub fn ask_slurm(program: &str, arguments: &[&str], limit: Duration) -> std::io::Result<String> {
    let mut command = trust::tool(program);
    for name in sinfo::VARIABLES {
        command.env_remove(name);
    }
    output_of(command.args(arguments), limit)
}

pub fn add(files: &Files, host: &mut Host) {
    if on_path(files.channel, "scontrol".as_ref()).chain(on_path(files.channel, "sinfo".as_ref())).next().is_none() {
        host.slurm_node_gpus = Err(Gap::Absent).into();
        return;
    }
    files.channel.reading(Path::new("scontrol"));
    let by_cgroup = || Some(scheduler::job_of_process(&files.locate("/proc/self"))?.to_string());
    let job = host.job.as_ref().and_then(|_| scheduler::slurm_job_id().or_else(by_cgroup)).unwrap_or_default();
    let node = scheduler::node_name();
    // Only someone who is about to submit needs the site's policy.
    let unless_in_job = |subject| if host.job.is_none() { subject } else { "" };
    let questions: [(&str, &[&str]); 6] = [
        ("sinfo", &sinfo::ARGUMENTS),
        ("scontrol", &["--oneliner", "show", "node", &node]),
        ("scontrol", &["show", "aliases"]),
        ("scontrol", &["--details", "show", "job", &job]),
        ("scontrol", &["show", unless_in_job("config")]),
        ("scontrol", &["--oneliner", "show", unless_in_job("partition")]),
    ];
    let ask = |(program, arguments): (&str, &[&str])| {
        let lacks_subject = arguments.last() == Some(&"");
        if lacks_subject { Err(Gap::Absent) } else { Ok(ask_slurm(program, arguments, CONTROLLER_WAIT)?) }
    };
    let Ok([listing, own_record, aliases, job_record, configuration, partitions]) =
        <[Result<String, Gap>; 6]>::try_from(in_parallel(questions, ask))
    else {
        return;
    };
    let of_row = |row: sinfo::Row| {
        let group = group(row.partition, row.resources, row.features, row.count);
        (NodeGroup { is_default: row.is_default, ..group }, row.host_list.to_owned())
    };
    let listed = listing.map(|text| sinfo::rows(&text).map(of_row).collect::<Vec<_>>());
    let listed =
        listed.and_then(|groups| if groups.is_empty() { Err(Gap::failed("sinfo lists no node")) } else { Ok(groups) });
    let silence = listed.as_ref().err().cloned();
    let listed = listed.ok().or_else(|| from_configuration(files));
    // Several daemons on one host give it several aliases, and it is then none of them in particular.
    let alias = aliases.ok().filter(|names| names.split_whitespace().count() == 1).map(|name| name.trim().to_owned());
    let is_own = |list: &str| {
        hostlist::expand(list).is_ok_and(|names| names.iter().any(|it| *it == node || Some(it) == alias.as_ref()))
    };
    let from_record = own_record.ok().and_then(|record| Some(gres::gpus(value_in(&record, "Gres")?)));
    let from_list = || {
        listed
            .iter()
            .flatten()
            .filter(|(_, list)| is_own(list))
            .map(|(group, _)| group.gpus.clone())
            .max_by_key(Vec::len)
    };
    let unknown = if listed.is_some() { Gap::Absent } else { silence.clone().unwrap_or(Gap::Absent) };
    host.slurm_node_gpus = from_record.or_else(from_list).map(|gpus| gres::count(&gpus, None)).ok_or(unknown).into();
    let cluster = Cluster { groups: merged(listed.unwrap_or_default()), silence, routes_jobs: None };
    host.cluster = Some(with_policy(cluster, &configuration.unwrap_or_default(), &partitions.unwrap_or_default()));
    if let Some(job) = host.job.as_mut().filter(|job| job.granted().is_none()) {
        let is_request = |field: &str| {
            field.split_once('=').is_some_and(|(key, value)| {
                key.to_lowercase().contains("res")
                    && value.contains("gpu")
                    && !key.starts_with("Res")
                    && key != "Features"
            })
        };
        let record = job_record.ok().filter(|record| record.contains("JobId="));
        job.has_gpus_on_record = record.as_ref().map(|record| record.split_whitespace().any(is_request));
        let has_no_mask = scheduler::variable(mask::VARIABLE).is_none();
        if job.place == JobPlace::Adopted || (job.place == JobPlace::Script && has_no_mask) {
            job.gpu_ids = record.as_ref().and_then(|record| gpus_on_node(record, is_own));
            // A site may hide the details. A request for all of the node's GPUs needs none.
            let asked = record
                .and_then(|record| value_in(&record, "TresPerNode")?.rsplit([':', '=']).next()?.parse::<u32>().ok());
            job.gpu_count = asked.filter(|&count| {
                job.gpu_ids.is_none()
                    && job.has_gpus_on_record == Some(true)
                    && Some(count) == host.slurm_node_gpus.get()
            });
        }
        job.is_unmanaged = host.slurm_node_gpus.get() == Some(0);
    }
}

/// From the line of a job's details that reads `Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,2)`.
fn gpus_on_node(record: &str, is_own: impl Fn(&str) -> bool) -> Option<Vec<u32>> {
    let line = record.lines().find(|line| value_in(line, "Nodes").is_some_and(&is_own))?;
    let entries = value_in(line, "GRES")?.split_terminator(')').map(|entry| entry.trim_start_matches(','));
    let lists = entries.filter(|entry| entry.starts_with("gpu")).filter_map(|entry| entry.split_once("(IDX:"));
    let ids = lists.flat_map(|(_, list)| hostlist::expand(&format!("[{list}]")).unwrap_or_default());
    Some(ids.filter_map(|id| id.parse().ok()).collect::<Vec<u32>>()).filter(|ids| !ids.is_empty())
}

fn with_policy(mut cluster: Cluster, configuration: &str, partitions: &str) -> Cluster {
    let setting = |key| super::field(configuration, key, '=');
    let has_plugin = |key| setting(key).map(|plugins| !["", "(null)"].contains(&plugins));
    cluster.routes_jobs = has_plugin("JobSubmitPlugins").map(|has| has || has_plugin("CliFilterPlugins") == Some(true));
    // Slurm 26.05 writes the second.
    let is_whole = |line: &&str| {
        value_in(line, "OverSubscribe") == Some("EXCLUSIVE") || value_in(line, "Exclusive") == Some("NODE")
    };
    let exclusive = partitions.lines().filter(is_whole);
    let exclusive: Vec<&str> = exclusive.filter_map(|line| value_in(line, "PartitionName")).collect();
    for group in &mut cluster.groups {
        group.gives_whole_nodes =
            setting("SelectType") == Some("select/linear") || exclusive.contains(&group.partition.as_str());
    }
    cluster
}

fn value_in<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    let mut fields = record.split_whitespace().filter_map(|field| field.split_once('='));
    fields.find(|(found, _)| found.eq_ignore_ascii_case(key)).map(|(_, value)| value.trim_matches('"'))
}

fn group(partition: &str, resources: &str, features: &str, nodes: u32) -> NodeGroup {
    let gpus = gres::gpus(resources);
    let features: Vec<SlurmName> =
        features.split(',').filter(|name| !["", "(null)"].contains(name)).map(Into::into).collect();
    // A bare number could be anything, though it reads as a capability.
    let model = |label: &SlurmName| {
        if !label.contains(char::is_alphabetic) && label.len() != 4 {
            return None;
        }
        Some(Model { label: label.clone(), capability: gpu_models::capability_of(label)? })
    };
    let name = SlurmName::from(partition.trim_end_matches('*'));
    let by_label: Vec<Model> = gpus.iter().filter_map(|it| model(it.label.as_ref()?)).collect();
    let models = if by_label.is_empty() && !gpus.is_empty() {
        Vec::from_iter(features.iter().chain([&name]).find_map(model))
    } else {
        by_label
    };
    NodeGroup {
        is_default: partition.ends_with('*'),
        partition: name,
        gpus,
        features,
        nodes,
        models,
        gives_whole_nodes: false,
    }
}

/// sinfo tells nodes apart by their state and the sockets of their GPUs too.
fn merged(listed: Vec<Listed>) -> Vec<NodeGroup> {
    let mut groups: Vec<NodeGroup> = Vec::new();
    for (group, _) in listed {
        match groups
            .iter_mut()
            .find(|it| (&it.partition, &it.gpus, &it.features) == (&group.partition, &group.gpus, &group.features))
        {
            Some(same) => same.nodes = same.nodes.saturating_add(group.nodes),
            None => groups.push(group),
        }
    }
    groups
}

/// For when the controller is down. `None` unless the file describes every node by itself.
fn from_configuration(files: &Files) -> Option<Vec<Listed>> {
    let usual = ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"]
        .map(|path| files.root.join(path));
    let text = scheduler::variable("SLURM_CONF").map(Into::into).into_iter().chain(usual).find_map(|path| {
        files.channel.reading(&path);
        read_text(&path).ok()
    })?;
    let text = text.replace("\\\n", " ");
    let lines: Vec<&str> = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).collect();
    if lines.iter().any(|line| line.get(..8).is_some_and(|it| it.eq_ignore_ascii_case("include "))) {
        return None;
    }
    let partitions = lines.iter().filter_map(|line| {
        let mark = if value_in(line, "Default").is_some_and(|it| it.eq_ignore_ascii_case("yes")) { "*" } else { "" };
        let members = value_in(line, "Nodes")
            .filter(|nodes| *nodes != "ALL")
            .map(|nodes| hostlist::expand(nodes).unwrap_or_default());
        Some((
            format!("{}{mark}", value_in(line, "PartitionName").filter(|name| *name != "DEFAULT")?),
            members.map(std::collections::HashSet::<String>::from_iter),
        ))
    });
    let partitions: Vec<_> = partitions.collect();
    let (mut listed, mut defaults) = (Vec::new(), "");
    for (line, list) in lines.iter().filter_map(|line| Some((line, value_in(line, "NodeName")?))) {
        if list == "DEFAULT" {
            defaults = line;
            continue;
        }
        let value = |keys: &[&str]| {
            [*line, defaults]
                .into_iter()
                .find_map(|it| keys.iter().find_map(|key| value_in(it, key)))
                .unwrap_or_default()
        };
        let names = hostlist::expand(list).ok()?;
        for (partition, members) in &partitions {
            let count = names.iter().filter(|name| members.as_ref().is_none_or(|all| all.contains(*name))).count();
            let group = group(partition, value(&["Gres"]), value(&["Features", "Feature"]), u32::try_from(count).ok()?);
            if count > 0 {
                listed.push((group, list.to_owned()));
            }
        }
    }
    if listed.is_empty() { None } else { Some(listed) }
}
