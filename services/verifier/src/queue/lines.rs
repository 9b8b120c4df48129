//! Each tenant's line of ready jobs, and whose turn it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use goalpost_schemas::{Millis, SlowedProvider, TenantId, TenantSettings, VerifierSettings};

use super::gate::{Gate, Quota};
use crate::messages::{Ticket, short_hash};

pub type Tenant = Arc<TenantId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GateId(u64);

const DEPLOYMENT: GateId = GateId(0);

/// A job's place in its line: the oldest first, so a retry does not queue again.
pub type Place = (u64, Ticket);

/// What a tenant's settings mean for the queue.
#[derive(Debug)]
struct Terms {
    cap: usize,
    gate: GateId,
    verifier: Option<Arc<VerifierSettings>>,
}

#[derive(Debug, Default)]
pub struct Line {
    /// Nothing is released until they are read.
    terms: Option<Terms>,
    pub ready: BTreeSet<Place>,
    /// Its jobs in any state.
    pub jobs: usize,
    pub running: usize,
    /// The turn at which it was last served.
    served: u64,
}

impl Line {
    /// The gate that it waits at, if only its turn stands in its way.
    fn contending(&self) -> Option<GateId> {
        self.terms.as_ref().filter(|terms| !self.ready.is_empty() && self.running < terms.cap).map(|terms| terms.gate)
    }

    fn is_idle(&self) -> bool {
        self.jobs == 0 && self.running == 0
    }
}

/// The job whose turn it is.
pub struct Turn {
    pub ticket: Ticket,
    pub gate: GateId,
    pub verifier: Option<Arc<VerifierSettings>>,
}

pub struct Lines {
    default_cap: usize,
    lines: HashMap<Tenant, Line>,
    gates: HashMap<GateId, Gate>,
    /// At each gate, the tenants that could start a job, the longest unserved first.
    contenders: HashMap<GateId, BTreeSet<(u64, Tenant)>>,
    unread: HashSet<Tenant>,
    turns: u64,
    turns_at_tidying: u64,
}

impl Lines {
    pub fn new(default_cap: usize, deployment: Quota) -> Self {
        Self {
            default_cap,
            lines: HashMap::new(),
            gates: HashMap::from([(DEPLOYMENT, Gate::new(deployment))]),
            contenders: HashMap::new(),
            unread: HashSet::new(),
            turns: 0,
            turns_at_tidying: 0,
        }
    }

    /// The tenant's shared name, and how many jobs it has here. Opens a line for it if it has none.
    pub fn open(&mut self, tenant: &TenantId) -> (Tenant, usize) {
        if let Some((tenant, line)) = self.lines.get_key_value(tenant) {
            return (tenant.clone(), line.jobs);
        }
        let tenant = Arc::new(tenant.clone());
        self.lines.insert(tenant.clone(), Line::default());
        self.unread.insert(tenant.clone());
        (tenant, 0)
    }

    /// Every change to a line goes through here, which keeps the contenders true.
    pub fn change(&mut self, tenant: &Tenant, change: impl FnOnce(&mut Line)) {
        let Some(line) = self.lines.get_mut(tenant) else { return };
        let before = line.contending().map(|gate| (gate, line.served));
        change(line);
        let after = line.contending().map(|gate| (gate, line.served));
        if before == after {
            return;
        }
        if let Some((gate, served)) = before
            && let Some(contenders) = self.contenders.get_mut(&gate)
        {
            contenders.remove(&(served, tenant.clone()));
            if contenders.is_empty() {
                self.contenders.remove(&gate);
            }
        }
        if let Some((gate, served)) = after {
            self.contenders.entry(gate).or_default().insert((served, tenant.clone()));
        }
    }

    /// Among the tenants whose provider is open, the one that was served longest ago goes next.
    pub fn next_turn(&mut self, now: Millis) -> Option<Turn> {
        let open = self.contenders.iter().filter(|(gate, _)| self.gates[gate].opens_at() <= now);
        let (_, tenant) = open.filter_map(|(_, contenders)| contenders.first()).min()?.clone();
        self.turns += 1;
        let turns = self.turns;
        self.change(&tenant, |line| line.served = turns);
        let line = &self.lines[&tenant];
        let terms = line.terms.as_ref()?;
        Some(Turn { ticket: line.ready.first()?.1, gate: terms.gate, verifier: terms.verifier.clone() })
    }

    /// When the first gate opens at which someone waits.
    pub fn next_opening(&self) -> Option<Millis> {
        self.contenders.keys().map(|gate| self.gates[gate].opens_at()).min()
    }

    pub fn gate(&mut self, gate: GateId) -> Option<&mut Gate> {
        self.gates.get_mut(&gate)
    }

    /// The tenants whose provider has answered only 429 for `patience`.
    pub fn shut_out(&self, patience: Millis) -> HashSet<Tenant> {
        let refusing = |terms: &Terms| self.gates[&terms.gate].refusing_for() >= patience;
        let lines = self.lines.iter().filter(|(_, line)| line.terms.as_ref().is_some_and(refusing));
        lines.map(|(tenant, _)| tenant.clone()).collect()
    }

    /// The tenants whose settings should be read now.
    pub fn take_unread(&mut self) -> Vec<TenantId> {
        self.unread.drain().map(Arc::unwrap_or_clone).collect()
    }

    pub fn set_settings(&mut self, tenant: TenantId, settings: TenantSettings) {
        let gate = settings.verifier.as_ref().map_or(DEPLOYMENT, |own| self.own_gate(own));
        let cap = settings.max_verifications.map_or(self.default_cap, |cap| cap.max(1) as usize);
        let terms = Terms { cap, gate, verifier: settings.verifier.map(Arc::new) };
        self.change(&Arc::new(tenant), |line| line.terms = Some(terms));
    }

    /// Holds the tenant's jobs until its settings are read again.
    pub fn forget_settings(&mut self, tenant: TenantId) {
        let tenant = Arc::new(tenant);
        self.change(&tenant, |line| line.terms = None);
        if self.lines.contains_key(&tenant) {
            self.unread.insert(tenant);
        }
    }

    /// Drops the lines and gates that fell out of use, and asks for the other tenants' settings again.
    pub fn tidy(&mut self, now: Millis) {
        self.lines.retain(|_, line| !line.is_idle() || line.served > self.turns_at_tidying);
        self.turns_at_tidying = self.turns;
        self.unread = self.lines.keys().cloned().collect();
        let in_use: HashSet<_> = self.lines.values().filter_map(|line| Some(line.terms.as_ref()?.gate)).collect();
        self.gates.retain(|id, gate| *id == DEPLOYMENT || in_use.contains(id) || !gate.is_at_rest(now));
    }

    pub fn slowed(&self, now: Millis) -> impl Iterator<Item = SlowedProvider> {
        self.gates.values().filter_map(move |gate| gate.slowed(now))
    }

    fn own_gate(&mut self, own: &VerifierSettings) -> GateId {
        let &VerifierSettings { requests_per_minute, tokens_per_minute, .. } = own;
        let rates = [requests_per_minute, tokens_per_minute].map(|rate| rate.unwrap_or(0).to_le_bytes());
        let key = own.key_ref.as_deref().unwrap_or_default();
        let id = GateId(short_hash([own.url.as_bytes(), own.model.as_bytes(), key.as_bytes(), rates.as_flattened()]));
        let quota = || Quota { model: Some(own.model.clone()), requests_per_minute, tokens_per_minute };
        self.gates.entry(id).or_insert_with(|| Gate::new(quota()));
        id
    }
}
