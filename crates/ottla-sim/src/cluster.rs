//! The simulated world: its nodes, its clients and its time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use ottla_config::Config;
use ottla_platform::sim::{Crash, SimDisk};
use ottla_records::NodeId;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::host::{DATA_DIRECTORY, DiskFault, Machine, Process};
use crate::workload::Client;
use crate::{Invariant, Ledger, Trace, Violation, panics};

const PORT: u16 = 9092;

/// How much simulated time anything may take.
const PATIENCE: Duration = Duration::from_secs(30);

/// Time passes only in the methods that say so, and those fail once an invariant is broken.
pub struct Cluster {
    sim: turmoil::Sim<'static>,
    random: SmallRng,
    nodes: BTreeMap<NodeId, Host>,
    client_machines: usize,
    ledger: Rc<RefCell<Ledger>>,
    trace: Trace,
}

struct Host {
    machine: Machine,
    /// Shared with turmoil, which runs it at each start. It is `None` while the node is down.
    process: Rc<RefCell<Option<Rc<Process>>>>,
    planned: Option<DiskFault>,
    /// Whether the running process has had an error from its disk.
    may_fail: bool,
}

/// The work of a client.
pub struct Task<T>(Rc<RefCell<Option<T>>>);

impl Cluster {
    pub fn new(seed: u64) -> Self {
        panics::watch();
        let mut random = SmallRng::seed_from_u64(seed);
        let sim = turmoil::Builder::new()
            .rng_seed(random.random())
            .epoch(UNIX_EPOCH + Duration::from_secs(1_800_000_000))
            .simulation_duration(Duration::MAX)
            .max_message_latency(Duration::from_millis(random.random_range(1..=20)))
            .tcp_capacity(1024)
            .enable_random_order()
            .build();
        let (nodes, ledger, trace) = Default::default();
        Self { sim, random, nodes, client_machines: 0, ledger, trace }
    }

    /// Adds a machine with an empty disk. Its node is down until it is started.
    pub fn add_node(&mut self, id: NodeId, settings: &[(&str, &str)]) {
        let (node_id, listeners) = (id.to_string(), format!("PLAINTEXT://:{PORT}"));
        let ours =
            [("node.id", &*node_id), ("listeners", &listeners), ("log.dirs", DATA_DIRECTORY)];
        let config = Config::from_pairs(ours.iter().chain(settings).copied());
        let config = config.expect("the settings are valid");

        let machine = Machine::new(format!("node-{id}"), &mut self.random, &self.trace);
        let host = Host { machine, process: Rc::default(), planned: None, may_fail: false };
        let (machine, process) = (host.machine.clone(), host.process.clone());
        self.sim.host(&*host.machine.name, move || {
            let process = process.borrow().clone();
            let life = process.map(|process| process.run(machine.clone(), config.clone()));
            async { if let Some(life) = life { life.await } else { Ok(()) } }
        });
        self.nodes.insert(id, host);
    }

    /// Starts the node's process, which serves some time later.
    pub fn start(&mut self, id: NodeId) {
        assert!(!self.is_running(id), "node {id} runs already");
        self.record(id, "starts");
        let host = &self.nodes[&id];
        host.process.replace(Some(Rc::default()));
        self.sim.bounce(&*host.machine.name);
    }

    /// Asks the node to stop, and lets time pass until it is down.
    pub fn stop(&mut self, id: NodeId) -> Result<(), Violation> {
        self.record(id, "is asked to stop");
        self.nodes[&id].process.borrow().iter().for_each(|process| process.terminate.notify_one());
        self.run_until("a node to stop", |cluster| !cluster.is_running(id))
    }

    /// Ends the node's process at once. The power can fail while it is down, too.
    pub fn crash(&mut self, id: NodeId, crash: Crash) {
        self.record(id, &format!("{crash:?}"));
        self.disk(id).crash(crash);
        self.end_process(id);
    }

    /// Lets `fault` strike once `changes` more changes to the node's disk have succeeded, unless
    /// its process ends first.
    pub fn plan(&mut self, id: NodeId, fault: DiskFault, changes: u64) {
        self.host(id).planned = Some(fault);
        match fault {
            DiskFault::Crash(crash) => self.disk(id).crash_after(changes, crash),
            DiskFault::IoError => self.disk(id).fail_after(changes),
        }
    }

    /// Makes this share of the node's writes to sockets break their connection.
    pub fn break_connections(&mut self, id: NodeId, rate: f64) {
        self.nodes[&id].machine.network.set_break_rate(rate);
    }

    pub fn is_running(&self, id: NodeId) -> bool {
        self.nodes[&id].process.borrow().is_some()
    }

    pub fn has_fault_planned(&self, id: NodeId) -> bool {
        self.nodes[&id].planned.is_some()
    }

    pub fn disk(&self, id: NodeId) -> &SimDisk {
        &self.nodes[&id].machine.disk
    }

    /// A line for each of the node's files, with its checksum.
    pub fn files(&self, id: NodeId) -> Vec<String> {
        self.nodes[&id].machine.files().expect("the disk can be read")
    }

    pub fn ledger(&self) -> std::cell::Ref<'_, Ledger> {
        self.ledger.borrow()
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The source of a test's own choices.
    pub fn random(&mut self) -> &mut SmallRng {
        &mut self.random
    }

    /// Starts `work` on a new machine, as a client of node `id`.
    pub fn spawn<T: 'static>(
        &mut self,
        id: NodeId,
        work: impl AsyncFnOnce(Client) -> Result<T, Violation> + 'static,
    ) -> Task<T> {
        self.client_machines += 1;
        let name = format!("client-{}", self.client_machines);
        let machine = Machine::new(name, &mut self.random, &self.trace);
        let address = format!("{}:{PORT}", self.nodes[&id].machine.name);
        let client = Client::new(&machine, address, self.ledger.clone());
        let task = Task(Rc::default());
        let outcome = task.0.clone();
        self.sim.client(machine.name, async move {
            outcome.replace(Some(work(client).await?));
            Ok(())
        });
        task
    }

    /// Lets time pass until `task` is done.
    pub fn finish<T>(&mut self, task: Task<T>) -> Result<T, Violation> {
        self.run_until("a client to finish", |_| task.0.borrow().is_some())?;
        Ok(task.0.take().expect("it is done"))
    }

    /// Runs `work` as a client of node `id`, and lets time pass until the moment that it is done.
    pub fn run<T: 'static>(
        &mut self,
        id: NodeId,
        work: impl AsyncFnOnce(Client) -> Result<T, Violation> + 'static,
    ) -> Result<T, Violation> {
        let task = self.spawn(id, work);
        self.finish(task)
    }

    pub fn run_for(&mut self, time: Duration) -> Result<(), Violation> {
        let end = self.sim.elapsed() + time;
        while self.sim.elapsed() < end {
            self.step()?;
        }
        Ok(())
    }

    pub fn run_until(
        &mut self,
        awaited: &str,
        has_come: impl Fn(&Self) -> bool,
    ) -> Result<(), Violation> {
        let deadline = self.sim.elapsed() + PATIENCE;
        while !has_come(self) {
            if self.sim.elapsed() > deadline {
                return Invariant::Progress.broken(format!("waited {PATIENCE:?} for {awaited}"));
            }
            self.step()?;
        }
        Ok(())
    }

    /// Lets a millisecond pass.
    fn step(&mut self) -> Result<(), Violation> {
        let stepped = self.sim.step();
        self.trace.advance_to(self.sim.elapsed());
        if let Some(panic) = panics::take() {
            return Invariant::NodesKeepRunning.broken(panic);
        }
        stepped.map_err(|error| *error.downcast::<Violation>().expect("clients fail only so"))?;
        let ids: Vec<_> = self.nodes.keys().copied().collect();
        ids.into_iter().try_for_each(|id| self.supervise(id))
    }

    /// Ends a process that has been struck by a crash, or has returned.
    fn supervise(&mut self, id: NodeId) -> Result<(), Violation> {
        let host = self.host(id);
        if let Some(fault) = host.planned.take_if(|_| !host.machine.disk.has_fault_planned()) {
            host.may_fail = true;
            self.record(id, &format!("{fault:?} strikes a change to the disk"));
            if fault != DiskFault::IoError {
                self.end_process(id);
            }
        }
        let host = &self.nodes[&id];
        let exit = host.process.borrow().as_ref().and_then(|process| process.exit.take());
        match exit {
            None => return Ok(()),
            Some(Ok(())) => self.record(id, "has stopped"),
            Some(Err(error)) if host.may_fail => self.record(id, &format!("has failed: {error}")),
            Some(Err(error)) => {
                return Invariant::NodesKeepRunning.broken(format!("node {id} failed: {error}"));
            }
        }
        self.disk(id).crash(Crash::Kill);
        self.end_process(id);
        Ok(())
    }

    fn end_process(&mut self, id: NodeId) {
        let host = self.host(id);
        (host.planned, host.may_fail) = (None, false);
        host.process.take();
        host.machine.network.begin_dying();
        self.sim.crash(&*self.nodes[&id].machine.name);
    }

    fn host(&mut self, id: NodeId) -> &mut Host {
        self.nodes.get_mut(&id).expect("no such node")
    }

    fn record(&self, id: NodeId, event: &str) {
        self.trace.record(&self.nodes[&id].machine.name, event);
    }
}
