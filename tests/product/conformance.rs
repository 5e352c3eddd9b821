//! The faults of the MPIs, which docs/conformance.md lists.

use fabscope::model::result::Point;

use crate::support::{mpich, run, set_of};

/// What failed, and how.
fn finding(point: &Point) -> String {
    let op = point.case.op.map(|op| format!("{op}/")).unwrap_or_default();
    let how = match point.validation.faults.first() {
        Some(fault) => serde_json::to_value(fault).unwrap()["kind"].as_str().unwrap().to_string(),
        None => ["SIGSEGV", "SIGILL"]
            .iter()
            .find(|signal| point.reason.as_ref().unwrap().contains(**signal))
            .unwrap()
            .to_string(),
    };
    format!("{op}{}:{how}", point.case.datatype.unwrap())
}

#[test]
fn open_mpis_faults_are_found_and_nothing_else() {
    let done = run("fabscope run conformance --backend mpi").exits(3);
    let lasting =
        "long-double:wrong-encoding long:wrong-packed-size unsigned-long:wrong-packed-size";
    if done.library().starts_with("Open MPI v5") {
        return assert_eq!(done.failed(finding), set_of(lasting));
    }
    let mended = "cswap/int64:SIGSEGV cswap/uint64:SIGSEGV long-double-complex:wrong-encoding";
    assert_eq!(done.failed(finding), set_of(&format!("{lasting} {mended}")));
    done.prints("# int32                passed   skipped")
        .prints("# int64                FAILED   skipped");
}

#[test]
fn mpichs_faults_are_found_and_nothing_else() {
    let done = run(&format!("fabscope run conformance {}", mpich()));
    if done.library().starts_with("MPICH 5") {
        return assert_eq!(done.exits(4).failed(finding), set_of("int-double:SIGILL"));
    }
    let signed = itertools::iproduct!(["min", "max"], [8, 16, 32, 64])
        .map(|(op, bits)| format!("{op}/uint{bits}:wrong-target "));
    assert_eq!(
        done.exits(3).failed(finding),
        set_of(&(signed.collect::<String>() + "int-double:SIGILL"))
    );
}
