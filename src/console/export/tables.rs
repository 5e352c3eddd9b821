//! The tables that the Markdown and the HTML report both show.

use itertools::Itertools;

use super::findings::{Findings, Judged, Tone, case_of, notes};
use crate::console::report::columns::columns;
use crate::console::report::table::{self, UNKNOWN};
use crate::console::report::{comparison, matrix};
use crate::model::comparison::{Comparison, PointChange, Verdict};
use crate::model::result::{Point, ValidationStatus};
use crate::model::units::{micros, size_text};

const CHANGES_SHOWN: usize = 10;

pub struct Table {
    pub titles: Vec<String>,
    /// How many of the first columns hold words. The others hold figures.
    pub words: usize,
    /// A tone is that of its row's last cell.
    pub rows: Vec<(Vec<String>, Option<Tone>)>,
}

impl Table {
    /// Leaves out the figures that no row has.
    pub fn new<T: ToString>(
        titles: impl IntoIterator<Item = T>,
        words: usize,
        rows: impl Iterator<Item = (Vec<String>, Option<Tone>)>,
    ) -> Option<Table> {
        let mut titles = titles.into_iter().map(|title| title.to_string()).collect_vec();
        let mut rows = rows.collect_vec();
        for column in (words..titles.len()).rev() {
            if rows.iter().all(|(cells, _)| cells[column] == UNKNOWN) {
                titles.remove(column);
                rows.iter_mut().for_each(|(cells, _)| drop(cells.remove(column)));
            }
        }
        (!rows.is_empty()).then_some(Table { titles, words, rows })
    }
}

/// One case, or one-point cases that differ only in op and datatype.
pub struct Block<'a> {
    pub title: String,
    pub points: &'a [Judged<'a>],
    pub is_grid: bool,
    /// How it was measured.
    pub remarks: Vec<String>,
    pub notes: Vec<(Tone, String)>,
    /// The first has no caption.
    pub tables: Vec<(&'static str, Table)>,
}

pub fn blocks<'a>(findings: &'a Findings) -> Vec<Block<'a>> {
    let result = findings.result;
    let block = |places: std::ops::Range<usize>| {
        let (points, bare) = (&findings.points[places.clone()], &result.points[places]);
        let rows = Rows { points, is_grid: !bare.iter().map(|point| point.case_index).all_equal() };
        let case = case_of(points);
        let mut remarks = table::heading(result, bare, rows.is_grid);
        if !result.is_imported() {
            remarks[0] = format!("Times: {}", case.sample_meaning());
        }
        remarks.extend(table::slump(bare));
        let by_launch = match bare.iter().flat_map(|point| &point.by_launch).any(|it| it.confirming)
        {
            true => {
                "Each launch's typical time (us); those with a * were made to confirm a suspect"
            }
            false => "Each launch's typical time (us)",
        };
        let tables = [
            ("", rows.figures(findings.result.is_imported())),
            ("Against the baseline", rows.changes()),
            (by_launch, rows.launches()),
            ("Over time", rows.sweeps()),
        ];
        Block {
            title: if rows.is_grid { matrix::common(case).to_string() } else { case.to_string() },
            points,
            is_grid: rows.is_grid,
            remarks,
            notes: notes(points),
            tables: tables.into_iter().filter_map(|(name, table)| Some((name, table?))).collect(),
        }
    };
    table::blocks(result).into_iter().map(block).collect()
}

/// In microseconds.
pub fn launch_times(point: &Point) -> Vec<String> {
    let times = point
        .by_launch
        .iter()
        .map(|figure| micros(figure.typical_ns) + if figure.confirming { "*" } else { "" });
    times.collect()
}

pub fn verdict_tone(verdict: Verdict) -> Tone {
    match verdict {
        _ if verdict.fails() => Tone::Bad,
        Verdict::Unsure => Tone::Doubt,
        _ => Tone::Good,
    }
}

/// Makes tables with a row for each point of a block.
struct Rows<'a> {
    points: &'a [Judged<'a>],
    is_grid: bool,
}

impl Rows<'_> {
    fn table<T: ToString>(
        &self,
        titles: impl IntoIterator<Item = T>,
        row: impl Fn(&Judged) -> Option<(Vec<Option<String>>, Option<Tone>)>,
    ) -> Option<Table> {
        let names: &[&str] = if self.is_grid { &["Op", "Datatype", "Size"] } else { &["Size"] };
        let rows = self.points.iter().filter_map(|judged| {
            let ((cells, tone), Point { case, size, .. }) = (row(judged)?, judged.point);
            let grid = self
                .is_grid
                .then(|| [case.op.map(|op| op.to_string()), Some(case.datatype_name())]);
            let cells = grid.into_iter().flatten().chain([Some(size_text(*size))]).chain(cells);
            Some((cells.map(|cell| cell.unwrap_or_else(|| UNKNOWN.into())).collect(), tone))
        });
        let titles = titles.into_iter().map(|title| title.to_string());
        Table::new(names.iter().map(|name| name.to_string()).chain(titles), names.len() - 1, rows)
    }

    fn figures(&self, is_imported: bool) -> Option<Table> {
        let points = self.points.iter().map(|judged| judged.point).collect_vec();
        let columns = columns(&points, is_imported);
        self.table(columns.iter().map(|column| column.0).chain(["Outcome"]), |judged| {
            let cells = columns.iter().map(|(_, cell)| cell(&judged.point.figures));
            Some((
                cells.chain([Some(judged.outcome.word())]).collect(),
                Some(judged.outcome.tone()),
            ))
        })
    }

    fn changes(&self) -> Option<Table> {
        self.table(&comparison::TITLES[1..], |judged| {
            let cells = comparison::row(judged.change?).into_iter().skip(1).map(Some);
            Some((cells.collect(), Some(verdict_tone(judged.change?.time.verdict))))
        })
    }

    fn launches(&self) -> Option<Table> {
        let most = self.points.iter().map(|judged| judged.point.by_launch.len()).max()?;
        self.table(1..=Some(most).filter(|most| *most > 1)?, |judged| {
            let times = Some(launch_times(judged.point)).filter(|times| !times.is_empty())?;
            Some((times.into_iter().map(Some).pad_using(most, |_| None).collect(), None))
        })
    }

    fn sweeps(&self) -> Option<Table> {
        self.table(["Sweeps", "First(us)", "Last(us)", "Worst(us)", "WorstAt(s)"], |judged| {
            let moments = judged.point.series.moments();
            let worst = moments.iter().max_by(|a, b| a.worst_ns.total_cmp(&b.worst_ns))?;
            let times = [moments.first()?.typical_ns, moments.last()?.typical_ns, worst.worst_ns];
            let cells =
                [judged.point.series.sweeps().to_string()].into_iter().chain(times.map(micros));
            Some((cells.chain([format!("{:.1}", worst.at_s)]).map(Some).collect(), None))
        })
    }
}

pub fn differences(comparison: &Comparison) -> Option<Table> {
    let rows = comparison.differences.iter().map(|difference| {
        let sides = [&difference.base, &difference.new];
        let [base, new] = sides.map(|value| value.as_deref().unwrap_or("(none)").into());
        (vec![difference.what.clone(), difference.of.clone(), base, new], None)
    });
    Table::new(["What differs", "In", "Base", "New"], 4, rows)
}

/// The points that are surely slower, the worst first, and then those that are surely faster.
pub fn largest_changes(comparison: &Comparison) -> Option<(String, Table)> {
    let is_sure =
        |point: &&PointChange| matches!(point.time.verdict, Verdict::Slower | Verdict::Faster);
    let reach = |point: &PointChange| point.time.change.unwrap_or(0.0).abs();
    let sure =
        comparison.points.iter().filter(is_sure).sorted_by(|a, b| {
            a.time.verdict.cmp(&b.time.verdict).then(reach(b).total_cmp(&reach(a)))
        });
    let caption = match sure.len() {
        count if count > CHANGES_SHOWN => format!("The first {CHANGES_SHOWN} of {count} changes"),
        _ => "What changed".into(),
    };
    let rows = sure.take(CHANGES_SHOWN).map(|point| {
        let names = [point.case.to_string(), size_text(point.size)];
        let cells = names.into_iter().chain(comparison::row(point).into_iter().skip(1));
        (cells.collect(), Some(verdict_tone(point.time.verdict)))
    });
    Some((caption, Table::new(["Case", "Size"].iter().chain(&comparison::TITLES[1..]), 1, rows)?))
}

/// What was checked of each benchmark on each path.
pub fn validation(findings: &Findings) -> Option<Table> {
    let cases = findings.cases().into_iter().map(|(_, points)| (case_of(points), points));
    let groups = cases.into_group_map_by(|(case, _)| (case.benchmark, case.path(), case.validate));
    let groups = groups.into_iter().sorted_by_key(|(_, cases)| cases[0].1[0].point.case_index);
    let rows = groups.map(|((benchmark, path, mode), cases)| {
        let all = cases.iter().flat_map(|(_, points)| *points).map(|it| &it.point.validation);
        let with = |status| all.clone().filter(|it| it.status == Some(status)).count();
        let (right, wrong) = (with(ValidationStatus::Passed), with(ValidationStatus::Failed));
        let checked = all.clone().map(|it| it.checked).fold(0, u64::saturating_add);
        let unchecked = all.clone().count() - right - wrong;
        let (word, tone) = match (wrong, right, unchecked) {
            (1.., _, _) => ("WRONG DATA", Tone::Bad),
            (_, 0, _) => ("unchecked", Tone::Doubt),
            (_, _, 1..) => ("partly checked", Tone::Doubt),
            _ => ("right", Tone::Good),
        };
        let checked = if checked > 0 { checked.to_string() } else { UNKNOWN.into() };
        let cells = [format!("{benchmark} {path}"), mode.to_string(), checked].into_iter();
        let counts = [right, wrong, unchecked].map(|count| count.to_string());
        (cells.chain(counts).chain([word.into()]).collect(), Some(tone))
    });
    let titles =
        ["Benchmark", "Mode", "Messages checked", "Points right", "Wrong", "Unchecked", "Data"];
    Table::new(titles, 2, rows)
}

/// Where each piece of wrong data was, and what it was.
pub fn faults(findings: &Findings) -> Vec<String> {
    let faults = findings.result.points.iter().flat_map(|point| {
        let faults = point.validation.faults.iter();
        faults.map(|fault| format!("{} at {}: {fault}", point.case, size_text(point.size)))
    });
    faults.collect()
}
