# docs/operations.md says what to do about each alert.
groups:
  - name: goalpost
    rules:
      - alert: GoalpostProcessDown
        expr: up{job="goalpost"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer." }

      - alert: GoalpostDependencyDown
        expr: min by (dependency) (goalpost_dependency_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "A process cannot reach {{ $labels.dependency }}." }

      - alert: GoalpostPartitionsWithoutDriver
        expr: (sum(goalpost_driver_shards_held) or vector(0)) < 256
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Some sessions have no driver. }

      - alert: GoalpostDriversBehind
        expr: histogram_quantile(0.99, sum by (le) (rate(goalpost_driver_lag_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Inputs arrive faster than drivers commit them. }

      - alert: GoalpostCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(goalpost_driver_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Commits take more than a quarter of a second. }

      - alert: GoalpostInputSetAside
        # The second half catches the first one, whose series starts at 1.
        expr: >
          sum(increase(goalpost_driver_inputs_total{outcome="set_aside"}[15m])) > 0
          or sum(goalpost_driver_inputs_total{outcome="set_aside"} unless goalpost_driver_inputs_total offset 15m) > 0
        labels: { severity: warning }
        annotations: { summary: An input broke a driver and its goal was disarmed. }

      - alert: GoalpostNoVerifier
        expr: (sum(goalpost_verifier_slots) or vector(0)) == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: No verifier process is taking jobs. }

      - alert: GoalpostVerificationsWaiting
        expr: max(goalpost_verifier_oldest_wait_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations: { summary: A verification has waited for more than five minutes. }

      - alert: GoalpostVerifierFailing
        expr: >
          sum(rate(goalpost_verifier_calls_total{result!="decoded"}[10m]))
          / sum(rate(goalpost_verifier_calls_total[10m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations: { summary: More than a quarter of the calls to verifiers give no verdict. }

      - alert: GoalpostApiErrors
        expr: >
          sum(rate(goalpost_http_requests_total{status=~"5.."}[5m]))
          / sum(rate(goalpost_http_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations: { summary: More than 5% of requests fail. }
