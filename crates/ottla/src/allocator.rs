//! The process's allocator.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INTERVAL: Duration = Duration::from_secs(4);

/// mimalloc gives freed memory back to the system only in the course of later calls, so a broker
/// that has fallen idle would keep all that it had under load.
pub async fn return_freed_memory() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        // SAFETY: it takes no pointer, and may be called on any thread at any time.
        #[allow(unsafe_code)]
        unsafe {
            libmimalloc_sys::mi_collect(true);
        }
    }
}
