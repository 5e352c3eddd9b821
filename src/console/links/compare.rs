//! Sets two maps side by side. A single pair's figure is too noisy for a verdict, so verdicts are
//! on all pairs, on each host's, and on the suspects, which have been retested.

use std::collections::HashMap;

use itertools::Itertools;

use super::summary;
use crate::console::compare::Options;
use crate::console::report::{aligned, comment};
use crate::model::comparison::{Verdict, signed_percent};
use crate::model::links::{Edge, FigureChange, LinkMap, MapChange, Metric, Side, Suspect};
use crate::model::result::PointStatus;
use crate::stats::change::{gross_factor, verdict};
use crate::stats::intervals;
use crate::stats::suspects::costs::median;

const MISSING_NAMED: usize = 8;
/// More pairs than this narrow a median's interval no further than matters.
const PAIRS_PER_VERDICT: usize = 512;

pub fn change(base: &LinkMap, new: &LinkMap, options: &Options) -> MapChange {
    if let Some(why) = unlike(base, new, options) {
        return MapChange { incomparable: Some(why), ..MapChange::default() };
    }
    let places: HashMap<&String, usize> = new.pairs.hosts().iter().zip(0..).collect();
    let places = base.pairs.hosts().iter().map(|host| places.get(host).copied()).collect_vec();
    let after = |(from, to): Edge| new.pairs.get((places[from]?, places[to]?));
    let measured = || base.pairs.iter().filter(|(_, pair)| pair.status == PointStatus::Ok);
    let missing = measured().map(|(edge, _)| edge).filter(|edge| match after(*edge) {
        Some(pair) => pair.status != PointStatus::Ok,
        None => !options.common,
    });

    let (mut figures, mut by_host) = (Vec::new(), Vec::new());
    for metric in Metric::ALL {
        let both =
            |edge| Some([base.pairs.get(edge)?.figure(metric)?, after(edge)?.figure(metric)?]);
        let judge =
            Judge { metric, margin: options.margin, gross: gross_factor(base.probe(metric).size) };
        let pairs = measured().filter_map(|(edge, _)| both(edge)).collect_vec();
        let Some(all) = judge.of(&pairs, 1.0) else { continue };
        let sides = match metric {
            Metric::Bandwidth => &[Side::Sending, Side::Receiving][..],
            Metric::Latency => &[Side::Both],
        };
        for ((host, name), side) in base.pairs.hosts().iter().enumerate().cartesian_product(sides) {
            let edge = |other| if *side == Side::Receiving { (other, host) } else { (host, other) };
            let pairs = (0..places.len()).map(edge).filter_map(both).collect_vec();
            // What all pairs have in common is not the host's own.
            let own = judge.of(&pairs, 1.0).filter(|own| {
                matches!(own.verdict, Verdict::Slower | Verdict::Faster)
                    && judge.of(&pairs, 1.0 + all.change).is_some_and(|r| r.verdict == own.verdict)
            });
            by_host.extend(own.map(|own| FigureChange {
                host: Some(name.clone()),
                side: *side,
                ..own
            }));
        }
        figures.push(all);
    }
    MapChange {
        incomparable: (figures.is_empty()).then(|| "no pair has figures in both".into()),
        figures: [figures, by_host].concat(),
        missing: missing.clone().count(),
        first_missing: missing.take(MISSING_NAMED).map(|edge| base.pairs.name(edge)).collect(),
        new_suspects: only_in(new, base),
        former_suspects: only_in(base, new),
    }
}

fn unlike(base: &LinkMap, new: &LinkMap, options: &Options) -> Option<String> {
    if !new.findings.judged {
        return Some("the new scan ended before its retests: finish it with --resume".into());
    }
    let of = |map: &LinkMap| {
        let path = options.backends.is_none().then(|| map.latency.case.path());
        let probes = [Metric::Latency, Metric::Bandwidth].map(|metric| summary::probe(map, metric));
        [format!("a map by {}", map.by), path.unwrap_or_default()].into_iter().chain(probes)
    };
    let unlike = of(base).zip(of(new)).find(|(base, new)| base != new);
    unlike.map(|(base, new)| format!("the base is {base}, and the new side {new}"))
}

fn only_in(map: &LinkMap, other: &LinkMap) -> Vec<Suspect> {
    let is_known = |suspect: &&Suspect| {
        let alike = other.findings.suspects.iter().filter(|known| known.symptom == suspect.symptom);
        alike.into_iter().any(|known| {
            known.kind == suspect.kind
                && suspect.hosts.iter().all(|host| known.hosts.contains(host))
        })
    };
    map.findings.suspects.iter().filter(|suspect| !is_known(suspect)).cloned().collect()
}

struct Judge {
    metric: Metric,
    margin: f64,
    gross: f64,
}

impl Judge {
    /// `pairs` has each one's figure before and after. Their times are held against `usual` times.
    fn of(&self, pairs: &[[f32; 2]], usual: f64) -> Option<FigureChange> {
        let metric = self.metric;
        let ratio = |[base, new]: &[f32; 2]| {
            f64::from(metric.cost(*new) - metric.cost(*base)).exp() / usual
        };
        // An odd stride does not keep to one column of a map whose width is a power of two.
        let stride = (pairs.len() / PAIRS_PER_VERDICT) & !1;
        let ratios = pairs.iter().step_by(stride + 1).map(ratio).collect_vec();
        let range = intervals::hull(ratios.iter().copied())?;
        let estimate = intervals::median(ratios)?;
        let [base, new] = [0, 1].map(|side| median(pairs.iter().map(|both| both[side])));
        Some(FigureChange {
            host: None,
            side: Side::Both,
            metric,
            base,
            new,
            change: estimate.value - 1.0,
            ci95: estimate.ci95.map(|ends| ends.map(|end| end - 1.0)),
            verdict: verdict(estimate.ci95, range, self.margin, self.gross),
        })
    }
}

/// A title row, and one for each figure.
pub fn rows(change: &MapChange) -> Vec<Vec<String>> {
    let titles = ["Pairs", "Metric", "Base", "New", "Time", "CI95", "Verdict"].map(String::from);
    let row = |figure: &FigureChange| {
        let FigureChange { host, side, metric, base, new, change, ci95, verdict } = figure;
        let pairs = match (host, side) {
            (None, _) => "all".into(),
            (Some(host), Side::Receiving) => format!("*->{host}"),
            (Some(host), _) => format!("{host}->*"),
        };
        let [base, new] = [base, new].map(|figure| metric.text(*figure).replace(' ', ""));
        let ci95 = ci95.map_or("-".into(), |ends| ends.map(signed_percent).join(".."));
        vec![pairs, metric.to_string(), base, new, signed_percent(*change), ci95, verdict.word()]
    };
    [titles.into()].into_iter().chain(change.figures.iter().map(row)).collect()
}

/// What the rows do not say.
pub fn remarks(change: &MapChange) -> Vec<String> {
    let new =
        |suspect| format!("NEW SUSPECT {}: {}", summary::name(suspect), summary::charge(suspect));
    let former = |suspect| format!("no longer a suspect: {}", summary::name(suspect));
    let missing = (change.missing > 0).then(|| {
        let pairs = super::findings::pairs_text(change.missing);
        format!("MISSING on the new side: {pairs}, such as {}", change.first_missing.join(", "))
    });
    (change.incomparable.iter().map(|why| format!("INCOMPARABLE: {why}")))
        .chain(change.new_suspects.iter().map(new))
        .chain(change.former_suspects.iter().map(former))
        .chain(missing)
        .collect()
}

pub fn lines(change: &MapChange) -> Vec<String> {
    let mut rows = rows(change);
    rows[0][0].insert_str(0, "# ");
    let table = aligned(&rows, |column| column > 1).into_iter().filter(|_| rows.len() > 1);
    table.chain(remarks(change).iter().map(|remark| comment(remark))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;

    fn against_healthy(new: &LinkMap) -> Vec<String> {
        let change = change(&sample::map(12, 1, |_| 1.0), new, &Options::default());
        let rows = rows(&change)
            .into_iter()
            .skip(1)
            .map(|row| format!("{} {} {}", row[0], row[1], row[6]));
        rows.chain(remarks(&change)).collect()
    }

    #[test]
    fn a_host_is_listed_only_for_a_change_of_its_own() {
        let same = ["all bandwidth same", "all latency same"];
        assert_eq!(against_healthy(&sample::map(12, 2, |_| 1.0)), same);
        let everywhere = against_healthy(&sample::map(12, 2, |_| 1.3));
        assert_eq!(everywhere, ["all bandwidth SLOWER", "all latency SLOWER"]);
        let one =
            against_healthy(&sample::map(12, 2, |(from, _)| if from == 4 { 1.3 } else { 1.0 }));
        assert_eq!(one[..2], same);
        assert_eq!(one[2..], ["cn0005->* bandwidth SLOWER", "cn0005->* latency SLOWER"]);
    }

    #[test]
    fn lost_pairs_and_other_sizes_fail() {
        assert!(against_healthy(&sample::map(11, 2, |_| 1.0))[2].contains("22 pairs"));
        let mut other = sample::map(12, 2, |_| 1.0);
        other.bandwidth.size = 8;
        assert!(against_healthy(&other)[0].starts_with("INCOMPARABLE"));
        other.findings.judged = false;
        assert!(against_healthy(&other)[0].contains("before its retests"));
    }
}
