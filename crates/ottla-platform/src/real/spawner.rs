use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use crate::{Next, Spawner, Worker};

pub struct Threads;

impl Spawner for Threads {
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(job);
    }

    fn start_worker(&self, name: &str, mut worker: Box<dyn Worker>) -> Waker {
        let run = move || {
            loop {
                match worker.step() {
                    Next::Now => {}
                    Next::After(wait) => thread::sleep(wait),
                    Next::WhenWoken => thread::park(),
                    Next::WhenWokenOrAfter(wait) => thread::park_timeout(wait),
                    Next::Done => return,
                }
            }
        };
        let handle = thread::Builder::new().name(name.into()).spawn(run);
        Arc::new(Unpark(handle.expect("cannot start a thread").thread().clone())).into()
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}
