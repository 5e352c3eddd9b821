//! The user's words stay text.

use fabscope::console::export::Format;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::named;
use super::readers::{csv_rows, export, junit_tests, markdown_text, osu_rows};

#[rustfmt::skip]
const PIECES: [&str; 36] = [
    "\"", "'", ",", ";", "\n", "\r", "\t", " ", "<script>", "</style>", "]]>", "<!--", "&amp;", "|",
    "`", "```", "=1+1", "+", "-", "@", "#", "*", "_", "~~", "$", "\\", "[a](b)", "1.", "2)", ">",
    "\u{1b}[2J", "\0", "\u{9b}", "\u{ffff}", "é", "x",
];

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

fn stays_text(name: &str) {
    let is_lost = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || c == '\u{ffff}';
    let shown = name.replace(is_lost, "?").replace('\t', " ");
    let (result, plain) = (named(name), named("plain"));
    let text = |format| {
        let text = export(format, &result, None);
        assert!(!text.contains(is_lost), "{format}");
        text
    };

    let rows = csv_rows(&text(Format::Csv));
    let is_formula = |cell: &str| cell.trim_start().starts_with(['=', '+', '-', '@']);
    let cell = if is_formula(&shown) { format!("'{shown}") } else { shown.clone() };
    assert_eq!([&rows[0]["variant"], &rows[0]["library"], &rows[0]["run_name"]], [&cell; 3]);
    assert!(rows.len() == 3 && !rows.iter().flat_map(|row| row.values()).any(|it| is_formula(it)));

    let tests = junit_tests(&text(Format::Junit));
    assert_eq!(tests[1].name, format!("pingpong mpi, variant {} at 8 B", shown.replace('\n', " ")));
    assert!(tests[0].text.contains(shown.trim_end()));

    let (markdown, markup) = markdown_text(&text(Format::Markdown));
    let (usual, usual_markup) = markdown_text(&export(Format::Markdown, &plain, None));
    assert_eq!(markup, usual_markup);
    assert_eq!(words(&markdown), words(&usual.replace("plain", &shown)));

    let tags = |html: &str| ['<', '>', '"'].map(|mark| html.matches(mark).count());
    assert_eq!(tags(&text(Format::Html)), tags(&export(Format::Html, &plain, None)));
    assert_eq!(osu_rows(&text(Format::Osu)).len(), 2);
}

#[test]
fn each_awkward_piece_stays_text_at_either_end_of_a_name() {
    for piece in PIECES {
        stays_text(&format!("{piece} a"));
        stays_text(&format!("a {piece}"));
    }
}

#[test]
fn a_negative_change_stays_a_number() {
    let [base, new] = [2.0, 1.0].map(|factor| super::fixture::measured(&["pingpong"], factor));
    let rows = csv_rows(&export(Format::Csv, &new, Some(&base)));
    assert!(rows[0]["change_fraction"].parse::<f64>().unwrap() < -0.49);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), cases: 100, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_mix_of_them_stays_text(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 1..7)) {
        let name = pieces.concat();
        prop_assume!(!name.trim().is_empty());
        stays_text(&name);
    }
}
