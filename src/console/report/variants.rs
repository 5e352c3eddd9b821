//! The best variant for each range of sizes, in words.

use itertools::Itertools;

use crate::model::comparison::{BestVariant, Verdict, signed_percent};
use crate::model::units::sizes_text;

pub fn lines(all: &[BestVariant]) -> Vec<String> {
    let of_case = |ranges: &[BestVariant]| {
        let title = format!("best variant for {}", ranges[0].case);
        [title].into_iter().chain(ranges.iter().map(line)).collect_vec()
    };
    all.chunk_by(|a, b| a.case == b.case).flat_map(of_case).collect()
}

fn line(range: &BestVariant) -> String {
    let span = |ends: [f64; 2]| ends.map(signed_percent).iter().dedup().join("..");
    let interval = range.ci95.map_or("too few launches for an interval".into(), |ends| {
        format!("95% interval {}", span(ends))
    });
    let rivals = range.rivals.join(" or ");
    let finding = match range.verdict {
        Verdict::Faster => format!("{} wins; its time is", range.best),
        Verdict::Slower => format!("{} wins; the next is {rivals}, at", range.best),
        Verdict::Same => {
            format!("keep {}, as none is faster; the closest is {rivals}, at", range.best)
        }
        _ => format!("unsure, so keep {} or give more --launches; {rivals} is at", range.best),
    };
    format!("  {}: {finding} {} ({interval})", sizes_text(&range.sizes), span(range.change))
}
