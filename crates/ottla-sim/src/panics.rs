//! Noticing a panic in a task. It would end a real node, but tokio catches it and carries on.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

thread_local! {
    /// A simulation has its thread to itself.
    static FIRST: Cell<Option<String>> = const { Cell::new(None) };
}

/// Begins afresh on this thread.
pub fn watch() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST.set(FIRST.take().or_else(|| Some(panic.to_string())));
            report(panic);
        }));
    });
    FIRST.take();
}

/// The first panic on this thread since the last call.
pub fn take() -> Option<String> {
    FIRST.take()
}
