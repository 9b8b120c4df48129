//! CPU time and memory of this process and of all that it started.

use std::collections::{BTreeMap, HashMap};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// This process, which also runs the scripted LLM.
pub const GENERATOR: &str = "generator";

/// Processes of one kind, such as all of Postgres's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    /// Since they started, those that have ended included.
    pub cpu_ms: u64,
    /// The resident memory of the largest. A sum would count Postgres's shared buffers many times.
    pub memory_bytes: u64,
}

pub struct Processes {
    system: System,
    cpu_ms: HashMap<(String, Pid), u64>,
}

impl Processes {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self { system: System::new()?, cpu_ms: HashMap::new() })
    }

    pub fn sample(&mut self) -> BTreeMap<String, Group> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        self.system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            wanted.with_cmd(UpdateKind::OnlyIfNotSet),
        );
        let own = Pid::from_u32(std::process::id());
        let lineage = |pid| std::iter::successors(Some(pid), |pid| self.system.process(*pid)?.parent());
        let mut groups = BTreeMap::<String, Group>::new();
        let ours = self.system.processes().iter().filter(|(pid, _)| lineage(**pid).any(|pid| pid == own));
        // Each child has a sleeping shell beside it, which ends it if we die.
        for (pid, process) in ours.filter(|(_, process)| process.name() != "sh") {
            let name = if *pid == own { GENERATOR.to_owned() } else { role(process) };
            let group = groups.entry(name.clone()).or_default();
            group.memory_bytes = group.memory_bytes.max(process.memory());
            self.cpu_ms.insert((name, *pid), process.accumulated_cpu_time());
        }
        for ((name, _), cpu_ms) in &self.cpu_ms {
            groups.entry(name.clone()).or_default().cpu_ms += cpu_ms;
        }
        groups
    }
}

fn role(process: &Process) -> String {
    let name = match process.cmd() {
        [_, serve, service, ..] if serve == "serve" => service.as_os_str(),
        [_, up, ..] if up == "up" => "goalpost".as_ref(),
        _ => process.name(),
    };
    name.to_string_lossy().into_owned()
}
