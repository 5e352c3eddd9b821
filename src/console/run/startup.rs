//! The `startup` benchmark: a launch is its one sample, so the console measures it.

use std::time::Duration;

use crate::model::protocol::Ready;
use crate::model::result::{Figures, Phase, RankMean, RankTimes, Times};

/// `joined_after` and `ready` are in rank order.
pub fn figures(joined_after: &[Duration], ready: &[Ready]) -> Figures {
    let nanoseconds = |time: Duration| time.as_nanos() as f64;
    let mean = |total: Duration| nanoseconds(total) / ready.len() as f64;
    let launching = mean(joined_after.iter().sum());
    let initialising = mean(ready.iter().map(|rank| rank.init_time).sum());
    let means = joined_after.iter().zip(ready).map(|(joined, ready)| {
        RankMean::new(ready.rank.rank, nanoseconds(*joined + ready.init_time))
    });
    let by_rank = RankTimes::new(means.collect(), None).expect("a launch has ranks");
    let time = by_rank.slowest.mean_ns;
    Figures {
        iterations: Some(1),
        time_ns: Some(Times {
            typical: time,
            mean: time,
            min: Some(time),
            max: Some(time),
            ..Times::default()
        }),
        rank_mean_ns: Some(launching + initialising),
        by_rank: Some(by_rank.into()),
        phases_ns: Some([(Phase::Launch, launching), (Phase::Init, initialising)].into()),
        ..Figures::default()
    }
}
