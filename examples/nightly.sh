#!/bin/sh
# A CI step that fails if the fabric got slower. Flags go on to `fabscope run`.
#
#   NIGHTLY_BASELINE   must outlive the job, or each night is a first one and nothing is gated
#   NIGHTLY_PROFILE    needs enough launches for a verdict, as `regression` has
set -u

baseline=${NIGHTLY_BASELINE:-baseline.json}
profile=${NIGHTLY_PROFILE:-regression}

# Last night's reports must not pass for tonight's.
mkdir -p results && rm -f results/run.json results/junit.xml results/report.md || exit 4

if [ -e "$baseline" ]; then
    set -- --baseline "$baseline" "$@"
fi
fabscope run "$profile" --headless --output results/run.json "$@"
verdict=$?

# A run that failed needs its reports most. Only one that never started leaves no result.
if [ -e results/run.json ]; then
    fabscope export results/run.json --output results/junit.xml
    fabscope export results/run.json --output results/report.md
fi

# Only a good run becomes the baseline. It then stays, so that small losses cannot add up unseen.
if [ "$verdict" -eq 0 ] && [ ! -e "$baseline" ]; then
    cp results/run.json "$baseline" || exit 4
    echo "nothing was gated: this run is the new baseline, $baseline" >&2
fi
exit "$verdict"
