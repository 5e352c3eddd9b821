use fabscope::model::fault::FaultKind;

use crate::support::{CHECK_ALL, mpich, run, set_of};

#[test]
fn derived_types_pass_and_only_their_blocks_count_as_moved() {
    let layouts = r#"--set 'layout=["contiguous", "vector:8:2", "indexed:16:0+1 2+5 14+2"]'"#;
    for backend in ["--backend mpi", &mpich()] {
        let flags = format!("{backend} {layouts} --sizes 16,160K --window 4");
        let done = run(&format!(
            "fabscope run --benchmark pingpong,bibandwidth,bandwidth-persistent,pack {flags}"
        ))
        .exits(0);
        assert_eq!(done.failed(|point| point.case.to_string()), set_of(""));
        let figures = done.result().points[..6].iter().map(|point| &point.figures);
        let bytes = figures.map(|figures| {
            (figures.bytes_per_s.unwrap() / figures.messages_per_s.unwrap()).round() as u64
        });
        assert_eq!(bytes.collect::<Vec<_>>(), [16, 163_840, 4, 40_960, 8, 81_920]);
    }
}

#[test]
fn each_check_can_fail() {
    let faults = [
        ("bandwidth --set layout=vector:8:2", "rank=1,at=5,offset=17", 17, FaultKind::Corrupt),
        ("bandwidth --set layout=vector:8:2", "rank=1,at=5,offset=18", 18, FaultKind::TouchedGap),
        ("pack-external --set datatype=int16", "at=2,offset=9", 9, FaultKind::WrongEncoding),
        ("pack --set layout=vector:2:1", "at=3,offset=17", 16, FaultKind::WrongRoundTrip),
        ("pack --set layout=vector:2:1", "at=3,offset=9", 8, FaultKind::TouchedGap),
    ];
    for (case, place, offset, kind) in faults {
        let line = format!(
            "fabscope run --backend mpi --benchmark {case} --sizes 64 {CHECK_ALL} --inject flip,{place}"
        );
        let done = run(&line).exits(3).says("expected  ").says("received  ");
        assert_eq!(
            (done.fault().damage.offset, done.fault().damage.kind),
            (Some(offset), kind),
            "{case}"
        );
    }
}
