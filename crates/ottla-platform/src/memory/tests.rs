use std::pin::pin;

use futures_util::FutureExt;

use super::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[test]
fn a_lease_is_charged_until_it_shrinks_or_drops() {
    let budget = MemoryBudget::new(100);
    let mut lease = budget.try_lease(70).unwrap();
    assert_eq!(budget.spare(), 30);
    assert!(budget.try_lease(31).is_none());

    lease.shrink_to(20);
    lease.shrink_to(50);
    assert_eq!((lease.bytes(), budget.spare(), budget.available()), (20, 80, 80));
    drop(lease);
    assert_eq!((budget.spare(), budget.available()), (100, 100));
}

#[test]
fn a_lease_above_the_limit_is_clamped_and_not_overtaken() {
    let budget = MemoryBudget::new(100);
    let first = budget.try_lease(10).unwrap();
    let mut large = pin!(budget.lease(usize::MAX));
    assert!(large.as_mut().now_or_never().is_none());
    assert!(budget.try_lease(1).is_none());

    drop(first);
    assert_eq!(large.now_or_never().unwrap().bytes(), 100);
}

#[test]
fn a_cancelled_wait_keeps_nothing() {
    let budget = MemoryBudget::new(100);
    let _first = budget.try_lease(10).unwrap();
    assert!(budget.lease(95).now_or_never().is_none());
    assert_eq!((budget.spare(), budget.available()), (90, 90));
}

#[test]
fn a_reserve_is_out_of_others_reach_but_spare_while_unused() {
    let budget = MemoryBudget::new(100);
    let reserve = budget.reserve(30);
    let rest = budget.try_lease(100).unwrap();
    assert_eq!((rest.bytes(), budget.spare()), (70, 30));

    let _reserved = reserve.try_lease(30).unwrap();
    assert_eq!(budget.spare(), 0);
    drop(rest);
    assert!(reserve.try_lease(1).is_none());
}

#[test]
fn one_buffer_at_a_time_may_overdraw() {
    let budget = MemoryBudget::new(KIB);
    let _all = budget.try_lease(KIB).unwrap();
    let first = budget.overdraw(MIB).now_or_never().unwrap().freeze();
    let mut second = pin!(budget.overdraw(MIB));
    assert!(second.as_mut().now_or_never().is_none());

    drop(first);
    assert_eq!(second.now_or_never().unwrap().len(), MIB);
    assert_eq!(budget.available(), 0);
}

#[test]
fn a_buffer_above_the_capacity_is_counted_in_full() {
    let budget = MemoryBudget::new(16 * MIB);
    let reserve = budget.reserve(KIB);
    let buffer = reserve.try_buffer(MIB).unwrap();
    assert_eq!((buffer.len(), budget.spare()), (MIB, 15 * MIB));
    drop(buffer);
    assert_eq!((reserve.available(), budget.spare()), (KIB, 16 * MIB));
}

#[test]
fn a_frozen_buffer_is_reused_unzeroed_after_its_last_slice() {
    let budget = MemoryBudget::new(16 * MIB);
    let mut buffer = budget.try_buffer(300 * KIB).unwrap();
    buffer.fill(7);
    buffer.truncate(100);
    let frozen = buffer.freeze();
    assert_eq!(frozen, [7; 100][..]);
    let slice = frozen.slice(10..20);
    drop(frozen);
    assert_eq!(budget.spare(), 16 * MIB - 320 * KIB);

    drop(slice);
    assert_eq!(budget.spare(), 16 * MIB);
    assert!(budget.try_buffer(290 * KIB).unwrap().iter().all(|&byte| byte == 7));
}

#[test]
fn idle_buffers_are_bounded_and_go_when_unused_between_two_trims() {
    let budget = MemoryBudget::new(16 * MIB);
    assert!(budget.until_trimmable().now_or_never().is_none());
    drop((0..10).map(|_| budget.try_buffer(MIB).unwrap()).collect::<Vec<_>>());
    assert!(budget.until_trimmable().now_or_never().is_some());
    assert_eq!(budget.trim(), 4 * MIB);

    drop(budget.try_buffer(MIB));
    assert_eq!(budget.trim(), MIB);
    assert_eq!(budget.trim(), 0);
    assert!(budget.until_trimmable().now_or_never().is_none());
}
