# A job for .gitlab-ci.yml. Its runner needs fabscope on PATH, and a way to reach the hosts.
fabric:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: fabric  # two runs at once would slow each other
  script:
    - export NIGHTLY_BASELINE=~/fabscope-baseline.json  # outside the checkout, which each job cleans
    - examples/nightly.sh --hosts 'cn[01-02]'
  artifacts:
    when: always  # also when the gate fails
    paths: [results/]
    reports:
      junit: results/junit.xml
