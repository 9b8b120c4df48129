# Each case is healthy for half an hour, and then goes wrong.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="goalpost", instance="driver:7421"}', values: 1x30 0x30 }
    alert_rule_test:
      - { alertname: GoalpostProcessDown, eval_time: 29m }
      - alertname: GoalpostProcessDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: "goalpost", instance: "driver:7421", severity: "warning" }
            exp_annotations: { summary: "driver:7421 does not answer." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_dependency_up{dependency="nats"}', values: 1x30 0x30 }
      - { series: 'goalpost_dependency_up{dependency="postgres"}', values: 1x60 }
    alert_rule_test:
      - { alertname: GoalpostDependencyDown, eval_time: 29m }
      - alertname: GoalpostDependencyDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { dependency: "nats", severity: "critical" }
            exp_annotations: { summary: "A process cannot reach nats." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_driver_shards_held{instance="a"}', values: 128x60 }
      - { series: 'goalpost_driver_shards_held{instance="b"}', values: 128x30 }
    alert_rule_test:
      - { alertname: GoalpostPartitionsWithoutDriver, eval_time: 29m }
      - alertname: GoalpostPartitionsWithoutDriver
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "critical" }
            exp_annotations: { summary: "Some sessions have no driver." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_driver_lag_seconds_bucket{le="1.0"}', values: 0+100x30 3000x30 }
      - { series: 'goalpost_driver_lag_seconds_bucket{le="10.0"}', values: 0+100x61 }
      - { series: 'goalpost_driver_lag_seconds_bucket{le="+Inf"}', values: 0+100x61 }
    alert_rule_test:
      - { alertname: GoalpostDriversBehind, eval_time: 29m }
      - alertname: GoalpostDriversBehind
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "Inputs arrive faster than drivers commit them." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_driver_commit_seconds_bucket{le="0.25"}', values: 0+100x30 3000x30 }
      - { series: 'goalpost_driver_commit_seconds_bucket{le="10.0"}', values: 0+100x61 }
      - { series: 'goalpost_driver_commit_seconds_bucket{le="+Inf"}', values: 0+100x61 }
    alert_rule_test:
      - { alertname: GoalpostCommitsSlow, eval_time: 29m }
      - alertname: GoalpostCommitsSlow
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "Commits take more than a quarter of a second." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_driver_inputs_total{outcome="applied"}', values: 0+100x60 }
      - { series: 'goalpost_driver_inputs_total{outcome="set_aside"}', values: _x50 1x10 }
    alert_rule_test:
      - { alertname: GoalpostInputSetAside, eval_time: 29m }
      - alertname: GoalpostInputSetAside
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "An input broke a driver and its goal was disarmed." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_verifier_slots', values: 12000x30 }
    alert_rule_test:
      - { alertname: GoalpostNoVerifier, eval_time: 29m }
      - alertname: GoalpostNoVerifier
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "critical" }
            exp_annotations: { summary: "No verifier process is taking jobs." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_verifier_oldest_wait_seconds', values: 2x30 0+60x30 }
    alert_rule_test:
      - { alertname: GoalpostVerificationsWaiting, eval_time: 29m }
      - alertname: GoalpostVerificationsWaiting
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "A verification has waited for more than five minutes." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_verifier_calls_total{result="decoded"}', values: 0+10x60 }
      - { series: 'goalpost_verifier_calls_total{result="transient"}', values: 0+1x30 40+10x30 }
    alert_rule_test:
      - { alertname: GoalpostVerifierFailing, eval_time: 29m }
      - alertname: GoalpostVerifierFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "More than a quarter of the calls to verifiers give no verdict." }

  - interval: 1m
    input_series:
      - { series: 'goalpost_http_requests_total{status="200"}', values: 0+100x60 }
      - { series: 'goalpost_http_requests_total{status="503"}', values: 0+1x30 50+20x30 }
    alert_rule_test:
      - { alertname: GoalpostApiErrors, eval_time: 29m }
      - alertname: GoalpostApiErrors
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: "critical" }
            exp_annotations: { summary: "More than 5% of requests fail." }
