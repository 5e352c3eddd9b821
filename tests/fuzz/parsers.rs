//! What must hold of each parser whatever it is given: no panic, and what it accepts is usable.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use fabscope::console::compare::{Options, Side, compare};
use fabscope::console::export::{Format, render};
use fabscope::console::import::Hints;
use fabscope::console::profile::{Profile, hostlist, require};
use fabscope::console::store;
use fabscope::model::case::{Backend, Memory};
use fabscope::model::inject::Injection;
use fabscope::model::layout::Layout;
use fabscope::model::links::Sketch;
use fabscope::model::protocol::{Down, Hello, Up};
use fabscope::model::result::RunResult;
use fabscope::model::topology::Topology;
use fabscope::model::units::{parse_duration, parse_percent, parse_sizes, sizes_text};
use fabscope::stats::histogram::TimeHistogram;
use itertools::Itertools;
use strum::VariantArray;

/// `parser` is the name of a folder in `inputs`.
pub fn feed(parser: &str, bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    match parser {
        "values" => text.lines().for_each(values),
        "profile" => profile(text),
        "import" => drop(opened(text)),
        "result" => opened(text).iter().for_each(exports),
        "frames" => text.lines().for_each(frame),
        _ => panic!("there is no parser `{parser}`"),
    }
}

fn reads_back<T: FromStr + Display + PartialEq + Debug>(typed: &str) {
    if let Ok(value) = typed.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    }
}

fn values(typed: &str) {
    if let Ok(sizes) = parse_sizes(typed) {
        let text = sizes_text(&sizes);
        assert_eq!(
            text.split(',').flat_map(|item| parse_sizes(item).unwrap()).collect_vec(),
            sizes
        );
    }
    if let Ok(hosts) = hostlist::expand(typed) {
        let again = hostlist::expand(&hostlist::compress(&hosts)).unwrap();
        assert!(again.iter().sorted().eq(hosts.iter().sorted()), "{typed}");
    }
    assert!(parse_duration(typed).ok().is_none_or(|time| !time.is_zero()));
    assert!(parse_percent(typed).ok().is_none_or(|share| share > 0.0 && share <= 1.0));
    assert!(require::bandwidth(typed).ok().is_none_or(f64::is_normal));
    assert!(typed.parse::<Injection>().ok().is_none_or(|it| it.hits(it.at)));
    reads_back::<Layout>(typed);
    reads_back::<Topology>(typed);
    reads_back::<Memory>(typed);
    reads_back::<Sketch>(typed);
}

fn profile(text: &str) {
    let plan = |profile: Profile| profile.plan(&|_| Backend::Mpi);
    if let Ok(first) = Profile::parse("fuzz", text).and_then(plan) {
        let again = Profile::from_saved("fuzz", &first.resolved()).and_then(plan).unwrap();
        assert!(again.cases == first.cases, "the saved profile gives another plan");
    }
}

fn opened(text: &str) -> Option<RunResult> {
    let hints = Hints { as_launches: text.len().is_multiple_of(2), ..Hints::default() };
    let result = store::from_text("fuzz", text, &hints).ok()?;
    let saved = store::json(&result);
    assert_eq!(store::json(&store::from_text("fuzz", &saved, &hints).unwrap()), saved);
    Some(result)
}

fn exports(result: &RunResult) {
    let side = Side { name: "fuzz", result };
    let base = compare(side, side, &Options::default()).is_ok().then_some(side);
    for format in Format::VARIANTS {
        assert!(render(*format, side, base, &Default::default()).is_ok() || *format == Format::Osu);
    }
}

fn frame(line: &str) {
    let _ = (serde_json::from_str::<Hello>(line), serde_json::from_str::<Down>(line));
    if let Ok(Up::Measured { figures, .. }) = serde_json::from_str(line)
        && let Some(Ok(samples)) = figures.histogram.as_deref().map(TimeHistogram::decode)
    {
        let mut pooled = TimeHistogram::default();
        pooled.add(&samples);
        assert_eq!(pooled.samples(), samples.samples());
    }
}
