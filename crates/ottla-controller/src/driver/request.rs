//! A request on its way through the driver, whatever the type of its answer.

use ottla_metadata::{Image, Record};
use tokio::sync::oneshot;

use crate::decide::Decision;
use crate::{Committed, ControllerError};

type Answer<T> = Result<Committed<T>, ControllerError>;

/// Dropping a request tells its caller that the controller is not active.
pub trait Request: Send {
    /// Holds back the reply until [`Request::answer`]. Deciding again replaces it.
    fn decide(&mut self, image: &Image, seed: u64) -> Vec<Record>;

    /// Takes the version of the image that holds the records.
    fn answer(self: Box<Self>, outcome: Result<u64, ControllerError>);
}

pub fn request<T: Send + 'static>(
    rule: impl Fn(&Image, u64) -> Decision<T> + Send + 'static,
) -> (Box<dyn Request>, oneshot::Receiver<Answer<T>>) {
    let (caller, answer) = oneshot::channel();
    (Box::new(Pending { rule, reply: None, caller }), answer)
}

struct Pending<F, T> {
    rule: F,
    reply: Option<T>,
    caller: oneshot::Sender<Answer<T>>,
}

impl<F: Fn(&Image, u64) -> Decision<T> + Send, T: Send> Request for Pending<F, T> {
    fn decide(&mut self, image: &Image, seed: u64) -> Vec<Record> {
        let Decision { records, reply } = (self.rule)(image, seed);
        self.reply = Some(reply);
        records
    }

    fn answer(self: Box<Self>, outcome: Result<u64, ControllerError>) {
        let value = self.reply.expect("a request is decided before it is answered");
        let _ = self.caller.send(outcome.map(|version| Committed { version, value }));
    }
}
