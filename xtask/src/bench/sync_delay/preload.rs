//! A library for `LD_PRELOAD` that makes `fsync` and `fdatasync` take longer. It is a crate of
//! its own, which the benchmark compiles with the delay in `SYNC_DELAY_MICROS`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::time::Duration;

const DELAY: Duration = match u64::from_str_radix(env!("SYNC_DELAY_MICROS"), 10) {
    Ok(micros) => Duration::from_micros(micros),
    Err(_) => panic!("SYNC_DELAY_MICROS is not a number"),
};

/// Tells `dlsym` to search the libraries that come after this one.
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

type SyncCall = extern "C" fn(c_int) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<SyncCall>;
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    static REAL: LazyLock<SyncCall> = LazyLock::new(|| real(c"fsync"));
    delayed(*REAL, file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    static REAL: LazyLock<SyncCall> = LazyLock::new(|| real(c"fdatasync"));
    delayed(*REAL, file)
}

fn delayed(sync: SyncCall, file: c_int) -> c_int {
    // Sleeping first leaves `errno` as the real call sets it.
    std::thread::sleep(DELAY);
    sync(file)
}

fn real(name: &CStr) -> SyncCall {
    // SAFETY: `name` ends with a NUL, and both names that we ask for have the type `SyncCall`.
    unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }.expect("the C library has this call")
}
