//! Output as people keep it.

use fabscope::model::result::{FailureKind, RunStatus};
use itertools::Itertools;

use super::*;

#[test]
fn prefixes_colours_and_line_ends_change_nothing() {
    let forms: [fn(usize, &str) -> String; 11] = [
        |_, line| format!("[1,0]<stdout>:{line}\n"),
        |n, line| format!("Sat Jan  2 16:39:{:02} 2027[1,0]<stdout>:{line}\n", n % 60),
        |_, line| format!("[1,0]<stdout>:{}\n", line.replacen("  ", " [1,0]<stdout>: ", 1)),
        |_, line| format!(" 0: {line}\n"),
        |_, line| format!("[0] {line}\n"),
        |_, line| format!("cn01.example: 0: {line}\n"),
        |n, line| format!("2027-01-02T16:39:12.{n:07}Z {line}\n"),
        |n, line| format!("Jan 02 16:39:{:02} {line}\n", n % 60),
        |n, line| format!("[2027-01-02 16:39:{:02}] {line}\r\n", n % 60),
        |_, line| format!("\x1b[1;32m{line}\x1b[0m\r\n"),
        |_, line| format!("\u{feff}    {line}\n[cn01:4711] 3 more processes have sent help\n"),
    ];
    for text in ALL.map(|text| text.replace("[1,0]<stdout>:", "")) {
        let clean = read(&text).points;
        for form in forms {
            let log: String = text.lines().enumerate().map(|(n, line)| form(n, line)).collect();
            assert!(try_read(&log, "").map(|result| result.points) == Ok(clean.clone()), "{log}");
        }
        assert!(read(text.trim_end()).points == clean);
    }
}

#[test]
fn interleaved_hosts_keep_their_own_rows() {
    let (first, second) = (latency(1.5), latency(7.5).replace("MPI Latency", "MPI_Put Latency"));
    let lines = first.lines().zip(second.lines());
    let result =
        read(&lines.map(|(a, b)| format!("cn1: {a}\ncn2: {b}\nelapsed: 64 3.50\n")).join(""));
    assert_eq!(result.points.len(), 2);
    assert_eq!(
        [time(point(&result, "pingpong", 8)), time(point(&result, "put-latency", 8))],
        [1500.0, 7500.0]
    );
}

#[test]
fn repeated_runs_stay_apart_unless_they_are_launches() {
    let log = [1.0, 1.2, 9.0, 1.1, 1.3, 1.4].map(latency).concat();
    let variants = read(&log).points.into_iter().map(|point| point.case.variant.unwrap());
    assert_eq!(variants.take(2).collect_vec(), ["run 1", "run 2"]);
    let pooled = try_read(&log, "--as-launches").unwrap();
    let [point] = &pooled.points[..] else { panic!("{:?}", pooled.points) };
    assert_eq!((time(point), point.by_launch.len(), &point.case.variant), (1250.0, 6, &None));
    assert_eq!(point.figures.time_ns.as_ref().unwrap().ci95, Some([1000.0, 9000.0]));
}

#[test]
fn a_command_speaks_only_for_its_own_runs() {
    let table = latency(2.0).replace("MPI Latency", "MPI Gather Latency");
    let ranks =
        |log: String| read(&log).points.iter().map(|point| point.case.known_ranks()).collect_vec();
    assert_eq!(ranks(format!("$ srun -N2 -n8 osu_gather\n{table}{table}")), [Some(8), None]);
    assert_eq!(
        ranks(format!("$ for i in 1 2; do mpirun -np 8 osu_gather; done\n{table}{table}")),
        [Some(8); 2]
    );
    assert_eq!(ranks(format!("mpirun -np 4 osu_gather\nmpirun -np 8 osu_gather\n{table}")), [None]);
    assert_eq!(ranks(format!("mpirun -np 4 osu_bcast\n{table}")), [None]);
    assert_eq!(ranks(format!("mpirun -np $N osu_gather\n{table}")), [None]);

    let result = read(&format!(
        "API_TOKEN=hunter2 UCX_TLS=rc mpirun -x FI_KEY=hunter2 osu_gather -f\n{table}"
    ));
    assert_eq!(result.launches[0].env["UCX_TLS"], "rc");
    assert!(!serde_json::to_string(&result).unwrap().contains("hunter2"));
}

#[test]
fn a_run_without_rows_or_with_a_crash_has_failed() {
    let heading = latency(1.0).lines().take(2).join("\n") + "\n";
    let crash = "srun: error: cn1: task 0: Segmentation fault\n";
    let outcomes = [
        (heading.clone(), 0, FailureKind::Error),
        (heading + crash, 0, FailureKind::Crash),
        (latency(1.0) + crash, 1, FailureKind::Crash),
        (latency(1.0) + "$ srun -n2 osu_bw\n" + crash, 1, FailureKind::Crash),
    ];
    for (log, points, kind) in outcomes {
        let result = read(&log);
        assert_eq!(
            (result.status, result.points.len(), result.failures[0].kind),
            (RunStatus::Failed, points, kind)
        );
    }
}

#[test]
fn a_table_that_lost_its_title_is_not_taken_for_the_test_before() {
    let second = latency(9.0).split_once('\n').unwrap().1.to_string();
    let result = read(&(latency(1.0) + &second));
    assert_eq!(result.points.len(), 1);
    assert!(result.warnings[0].contains("lost the heading"));
}

#[test]
fn the_file_outweighs_a_hint() {
    let result = try_read(&latency(1.0), "--benchmark bandwidth").unwrap();
    point(&result, "pingpong", 8);
    assert_eq!(result.warnings, ["--benchmark is not used: the file says otherwise"]);
}

#[test]
fn too_many_rows_are_refused() {
    let rows = (9..260_000).map(|size| format!("{size} 1.00\n")).join("");
    refuses(&(latency(1.0) + &rows), "", "over the limit of 250000 rows");
}
