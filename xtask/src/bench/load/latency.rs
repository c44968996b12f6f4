//! How long records took.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use ottla_records::Offset;

use super::PATIENCE;

/// A batch, and when it was due to be sent or was received.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    pub partition: i32,
    pub offset: Offset,
    pub at: Instant,
}

/// Microseconds, to three digits.
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(Histogram::new_with_max(100 * PATIENCE.as_micros() as u64, 3)?))
    }

    /// Pairs each batch that was sent with its arrival at each consumer. The pairing is by
    /// offset, so that no record has to be written or parsed while the clock runs.
    pub(super) fn end_to_end(
        mut departures: Vec<Sighting>,
        arrivals_by_consumer: Vec<Vec<Sighting>>,
    ) -> Result<Self> {
        let place = |sighting: &Sighting| (sighting.partition, sighting.offset);
        let mut latencies = Self::new()?;
        departures.sort_unstable();
        for mut arrivals in arrivals_by_consumer {
            arrivals.sort_unstable();
            ensure!(
                arrivals.iter().map(place).eq(departures.iter().map(place)),
                "the batches that were read are not those that were acknowledged"
            );
            for (departure, arrival) in departures.iter().zip(arrivals) {
                latencies.record(arrival.at - departure.at);
            }
        }
        Ok(latencies)
    }

    pub(super) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    pub fn at(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(quantile))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sightings(start: Instant, seen: &[(i32, u64, u64)]) -> Vec<Sighting> {
        let sighting = |&(partition, offset, micros)| Sighting {
            partition,
            offset: Offset(offset),
            at: start + Duration::from_micros(micros),
        };
        seen.iter().map(sighting).collect()
    }

    #[test]
    fn batches_are_paired_by_place_and_not_by_order() {
        let start = Instant::now();
        let sent = sightings(start, &[(0, 0, 0), (1, 0, 100)]);
        let read = sightings(start, &[(1, 0, 110), (0, 0, 900)]);
        let latencies = Latencies::end_to_end(sent, vec![read]).unwrap();
        assert_eq!([0.5, 1.0].map(|quantile| latencies.at(quantile).as_micros()), [10, 900]);
    }

    #[test]
    fn a_batch_that_never_arrives_fails_the_run() {
        let start = Instant::now();
        let sent = sightings(start, &[(0, 0, 0), (0, 1, 100)]);
        assert!(Latencies::end_to_end(sent, vec![sightings(start, &[(0, 0, 50)])]).is_err());
    }
}
