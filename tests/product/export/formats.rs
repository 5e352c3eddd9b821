//! What each format holds.

use fabscope::console::export::Format;
use fabscope::model::catalogue::Benchmark;
use fabscope::model::comparison::{BestVariant, Verdict};
use fabscope::model::result::{Figures, Times};
use fabscope::model::series::Moment;
use itertools::Itertools;
use strum::VariantArray;

use super::fixture::{SIZES, measured, released};
use super::readers::{column, csv_rows, export, junit_tests, markdown_text, osu_rows};

#[test]
fn one_clean_case_has_the_lines_of_osu_and_no_other() {
    let osu = |name| export(Format::Osu, &measured(&[name], 1.0), None);
    let latency = "
# OSU MPI Latency Test v7.4
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)
8                       1.11
1024                    2.23
65536                  73.19
";
    assert_eq!(osu("pingpong"), latency);
    assert_eq!(osu_rows(&osu("bandwidth"))[0], [8.0, 461.76]);
}

#[test]
fn osu_gets_the_mean_over_ranks_and_the_time_of_one_atomic() {
    let mut result = measured(&["allreduce", "atomic"], 1.0);
    result.points[0].figures.rank_mean_ns = Some(770.0);
    result.points[3].case.window = Some(1000);
    let rows = osu_rows(&export(Format::Osu, &result, None));
    assert_eq!((rows[0][1], rows[3][1]), (0.77, 0.00111));
}

#[test]
fn a_released_result_exports_as_before() {
    insta::assert_snapshot!("osu", export(Format::Osu, &released(), None));
    insta::assert_snapshot!("markdown", export(Format::Markdown, &released(), None));
}

#[test]
fn every_case_key_is_a_column_and_the_header_is_the_same_for_every_benchmark() {
    let header = |result| export(Format::Csv, result, None).lines().next().unwrap().to_string();
    let names = Benchmark::all().iter().map(ToString::to_string).collect_vec();
    let all = measured(&names.iter().map(String::as_str).collect_vec(), 1.0);
    let few = released();
    assert_eq!(header(&all), header(&few));
    for (row, point) in csv_rows(&export(Format::Csv, &few, None)).iter().zip(&few.points) {
        for (key, value) in serde_json::to_value(&point.case).unwrap().as_object().unwrap() {
            assert_eq!(row[key], value.to_string().trim_matches('"').replace("null", ""), "{key}");
        }
    }
    for format in Format::VARIANTS {
        let text = export(*format, &all, None);
        assert!(names.iter().all(|name| text.contains(name)), "{format}");
    }
}

#[test]
fn cases_that_read_alike_are_distinct_tests() {
    let tests = junit_tests(&export(Format::Junit, &measured(&["pingpong"; 2], 1.0), None));
    assert_eq!(tests[4].name, "pingpong mpi, case 2 at 8 B");
}

#[test]
fn what_is_unknown_is_never_zero() {
    let mut result = measured(&["message-rate"], 1.0);
    for point in &mut result.points {
        let times = Times { typical: 1234.5678901234, mean: 1234.5678901234, ..Times::default() };
        point.figures = Figures { time_ns: Some(times), ..Figures::default() };
    }
    let row = &csv_rows(&export(Format::Csv, &result, None))[0];
    assert_eq!(row["typical_ns"], "1234.5678901234");
    for title in ["p99_ns", "min_ns", "typical_ci95_low_ns", "bytes_per_s", "iterations", "base_ns"]
    {
        assert_eq!(row[title], "", "{title}");
    }
    let osu = export(Format::Osu, &result, None);
    assert!(osu_rows(&osu).is_empty() && osu.contains("a figure of OSU's is unknown"));
    assert!(!export(Format::Html, &result, None).contains("MB/s"));
}

#[test]
fn launches_sweeps_and_the_best_variant_are_shown() {
    let mut result = measured(&["pingpong"], 1.0);
    for (at_s, time) in [(1.0, 1000.0), (2.0, 7770.0), (3.0, 1000.0)] {
        let moment = Moment { at_s, sweeps: 1, typical_ns: time, worst_ns: time, max_ns: None };
        result.points[0].series.push(moment);
    }
    result.points[0].by_launch[5].typical_ns = 4440.0;
    result.best_variants = vec![BestVariant {
        case: result.points[0].case.clone(),
        sizes: SIZES[..2].into(),
        best: "eager".into(),
        verdict: Verdict::Faster,
        rivals: vec!["eager".into()],
        change: [-0.3, -0.2],
        ci95: None,
    }];
    let text = |format| export(format, &result, None);
    let rows = csv_rows(&text(Format::Csv));
    assert_eq!(column(&rows, "best_variant"), ["eager", "eager", ""]);
    assert_eq!(column(&rows, "worst_sweep_ns"), ["7770", "", ""]);
    assert_eq!(rows[0]["each_launch_typical_ns"], "1008 1009 1010 1011 1012 4440");
    let html = text(Format::Html);
    assert!(html.contains("time series of 8 B"));
    for report in [html, markdown_text(&text(Format::Markdown)).0, text(Format::Junit)] {
        for shown in ["eager wins", "4.44", "7.71 times the typical time", "Open MPI v4.1.4"] {
            assert!(report.contains(shown), "{shown}");
        }
    }
}
