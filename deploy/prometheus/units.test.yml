# promtool test rules deploy/prometheus/*.test.yml
# Replicas are a and b, and started long ago unless a test says otherwise.
rule_files: [../helm/covary/files/rules.yml]
evaluation_interval: 1m

tests:
  - name: a sensor fails, its unit moves to another replica, and the sensor is mended
    interval: 1m
    input_series:
      # Replica a goes on showing the fault after the unit has left it.
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x5 300x15}
      - {series: 'covary_collinearity_alert{job="covary",instance="a",model="m",unit="u"}', values: 0 0 1x19}
      - {series: 'covary_collinearity_index{job="covary",instance="a",model="m",unit="u"}', values: 0.4 0.4 9x19}
      - {series: 'covary_sensor_suspect{job="covary",instance="a",model="m",unit="u",tag="TI-1"}', values: _ _ 1x19}
      - {series: 'covary_sensor_deviation{job="covary",instance="a",model="m",unit="u",tag="TI-1"}', values: _ _ 7x19}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="m",unit="u"}', values: _x6 360+60x15}
      - {series: 'covary_collinearity_alert{job="covary",instance="b",model="m",unit="u"}', values: _x6 1x3 0x11}
      - {series: 'covary_collinearity_index{job="covary",instance="b",model="m",unit="u"}', values: _x6 3.25x3 0.5x11}
      - {series: 'covary_sensor_suspect{job="covary",instance="b",model="m",unit="u",tag="TI-1"}', values: _x6 1x3 stale}
      - {series: 'covary_sensor_deviation{job="covary",instance="b",model="m",unit="u",tag="TI-1"}', values: _x6 -2.5x3 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: CovaryCollinearityViolation}
      - {eval_time: 3m, alertname: CovarySensorSuspect}
      - eval_time: 6m
        alertname: CovaryCollinearityViolation
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, severity: warning}
            exp_annotations:
              summary: "m/u: sensors disagree"
              description: "The collinearity index is now 3.25; its limit is 1. Suspect: TI-1."
              action: Have any suspect instrument checked; with none, look for an upset and go by the lab. If a sound plant is to stay so, run `covary unit accept-normal`.
              runbook_url: docs/runbook.md#covarycollinearityviolation
      - eval_time: 6m
        alertname: CovarySensorSuspect
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, tag: TI-1, severity: warning}
            exp_annotations:
              summary: "m/u: TI-1 is suspect"
              description: It reads -2.5 from its corrected value, in its engineering unit.
              action: Have the instrument checked. During a repair, run `covary unit take-out`; if it reads right, `covary unit accept-offset`.
              runbook_url: docs/runbook.md#covarysensorsuspect
      - {eval_time: 14m, alertname: CovaryCollinearityViolation}
      - {eval_time: 14m, alertname: CovarySensorSuspect}
      - {eval_time: 20m, alertname: CovaryFeedDead}

  - name: a restart does not resolve a standing alert
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x4 stale}
      - {series: 'covary_sensor_suspect{job="covary",instance="a",model="m",unit="u",tag="t"}', values: 1x4 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="m",unit="u"}', values: _x7 420+60x3}
      - {series: 'covary_sensor_suspect{job="covary",instance="b",model="m",unit="u",tag="t"}', values: _x7 1x3}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertname="CovarySensorSuspect", alertstate="firing"}[8m30s]) == 9)
        eval_time: 10m
        exp_samples: [{value: 1}]

  - name: neither one lost value nor an ordered outage alerts
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x10}
      - {series: 'covary_sensor_suspect{job="covary",instance="a",model="m",unit="u",tag="blip"}', values: _ 1 stale}
      - {series: 'covary_sensor_suspect{job="covary",instance="a",model="m",unit="u",tag="out"}', values: 1x10}
      - series: covary_sensor_out_of_service_until_timestamp_seconds{job="covary",instance="a",model="m",unit="u",tag="out"}
        values: 360x5 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: CovarySensorSuspect}
    promql_expr_test:
      - expr: count by (tag) (ALERTS{alertstate="firing", alertname="CovarySensorSuspect"})
        eval_time: 8m  # the outage has lapsed
        exp_samples: [{labels: '{tag="out"}', value: 1}]

  - name: alerts between two scrapes are counted, and old ones are not
    interval: 1m
    input_series:
      - {series: 'up{job="covary",instance="a"}', values: 1x20}
      - {series: 'process_start_time_seconds{job="covary",instance="a"}', values: -9000x20}
      - {series: 'covary_alerts_total{job="covary",instance="a",model="m",unit="rose",kind="collinearity"}', values: 4x9 5x10}
      - {series: 'covary_alerts_total{job="covary",instance="a",model="m",unit="new",kind="collinearity"}', values: _x10 1x10}
      - {series: 'covary_alerts_total{job="covary",instance="a",model="m",unit="calm",kind="collinearity"}', values: 7x20}
      - {series: 'covary_alerts_total{job="covary",instance="a",model="m",kind="extrapolation"}', values: 0x9 3x10}
      # It restarts, and counts as far as it had before.
      - {series: 'up{job="covary",instance="b"}', values: 1x20}
      - {series: 'process_start_time_seconds{job="covary",instance="b"}', values: -9000x9 570x10}
      - {series: 'covary_alerts_total{job="covary",instance="b",model="m",unit="reset",kind="collinearity"}', values: 1x20}
      # It comes back into sight with an old count.
      - {series: 'up{job="covary",instance="c"}', values: 0x9 1x10}
      - {series: 'process_start_time_seconds{job="covary",instance="c"}', values: _x10 -9000x10}
      - {series: 'covary_alerts_total{job="covary",instance="c",model="m",unit="old",kind="collinearity"}', values: _x10 6x10}
    promql_expr_test:
      - expr: count by (unit) (ALERTS{alertname="CovaryCollinearityViolation"})
        eval_time: 10m
        exp_samples:
          - {labels: '{unit="rose"}', value: 1}
          - {labels: '{unit="new"}', value: 1}
          - {labels: '{unit="reset"}', value: 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: CovaryCollinearityViolation}
      - {eval_time: 16m, alertname: CovaryCollinearityViolation}
      - eval_time: 10m
        alertname: CovaryExtrapolation
        exp_alerts:
          - exp_labels: {job: covary, model: m, severity: warning}
            exp_annotations:
              summary: "m/(no unit): outside the training range"
              description: "Alerts in two minutes: 3."
              action: &retrain Go by the lab, and sample more often. If the plant is to stay here, run `covary unit accept-normal`, and retrain later.
              runbook_url: docs/runbook.md#covaryextrapolation

  - name: extrapolation names the tags, also of a unit with quotes in its name
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="6\" \\ {{x}}"}', values: 0 60}
      - {series: 'covary_extrapolation_alert{job="covary",instance="a",model="m",unit="6\" \\ {{x}}"}', values: 1 1}
      - {series: 'covary_extrapolation_index{job="covary",instance="a",model="m",unit="6\" \\ {{x}}"}', values: 2 2}
      - {series: 'covary_sensor_excess{job="covary",instance="a",model="m",unit="6\" \\ {{x}}",tag="flow"}', values: 12 12}
      - {series: 'covary_sensor_excess{job="covary",instance="a",model="m",unit="6\" \\ {{x}}",tag="cold"}', values: -3 -3}
    alert_rule_test:
      - eval_time: 1m
        alertname: CovaryExtrapolation
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: '6" \ {{x}}', severity: warning}
            exp_annotations:
              summary: 'm/6" \ {{x}}: outside the training range'
              description: >-
                The extrapolation index is now 2; its limit is 1.
                cold is -3 past its training range. flow is +12 past its training range.
              action: *retrain
              runbook_url: docs/runbook.md#covaryextrapolation

  - name: a feed is dead by its model's period, also after its replica has gone, but not once it is forgotten
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="covary",instance="a"}', values: -9000x70}
      - {series: 'process_start_time_seconds{job="covary",instance="b"}', values: -9000x1 stale}
      - {series: 'process_start_time_seconds{job="covary",instance="c"}', values: -9000x1 100x68}
      - {series: 'covary_model_period_seconds{job="covary",instance="a",model="fast"}', values: 1x70}
      - {series: 'covary_model_period_seconds{job="covary",instance="a",model="slow"}', values: 600x70}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="fast",unit="fed"}', values: 0+60x70}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="fast",unit="forgotten"}', values: 0 0 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="fast",unit="orphan"}', values: 0 0 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="c",model="fast",unit="restarted"}', values: 0 0 stale}
      # Listed again from SQLite after the restart, and then forgotten.
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="c",model="fast",unit="retired"}', values: 0x4 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="slow",unit="slow"}', values: 0x70}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="uneven",unit="uneven"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: CovaryFeedDead}
      - eval_time: 50m
        alertname: CovaryFeedDead
        exp_alerts:
          - exp_labels: {job: covary, model: fast, unit: orphan, severity: critical}
            exp_annotations:
              summary: "fast/orphan: no rows are arriving"
              description: &age The last row came 50m 0s ago. The unit's estimates and alerts are that old.
              action: &check Check the program that sends its rows. If the unit is retired, run `covary unit forget`.
              runbook_url: docs/runbook.md#covaryfeeddead
          - exp_labels: {job: covary, model: fast, unit: restarted, severity: critical}
            exp_annotations:
              summary: "fast/restarted: no rows are arriving"
              description: *age
              action: *check
              runbook_url: docs/runbook.md#covaryfeeddead
    promql_expr_test:
      - expr: count by (unit) (ALERTS{alertname="CovaryFeedDead", model!="fast"})
        eval_time: 51m
        exp_samples: [{labels: '{unit="slow"}', value: 1}]
      - expr: count by (unit) (ALERTS{alertname="CovaryFeedDead", model!="fast"})
        eval_time: 61m
        exp_samples: [{labels: '{unit="slow"}', value: 1}, {labels: '{unit="uneven"}', value: 1}]

  - name: drift against the lab goes on counting when the unit moves
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x29 stale}
      - {series: 'covary_lab_error{job="covary",instance="a",model="m",unit="u",target="y"}', values: 3x29 stale}
      - {series: 'covary_lab_expected_error{job="covary",instance="a",model="m",unit="u",target="y"}', values: 1x29 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="m",unit="u"}', values: _x30 1800+60x40}
      - {series: 'covary_lab_error{job="covary",instance="b",model="m",unit="u",target="y"}', values: _x30 2.5x40}
      - {series: 'covary_lab_expected_error{job="covary",instance="b",model="m",unit="u",target="y"}', values: _x30 1x40}
      - {series: 'covary_lab_bias{job="covary",instance="b",model="m",unit="u",target="y"}', values: _x30 -4x40}
      - {series: 'covary_lab_bias_alert{job="covary",instance="b",model="m",unit="u",target="y"}', values: _x30 0x29 1x10}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="m",unit="fine"}', values: 0+60x70}
      - {series: 'covary_lab_error{job="covary",instance="b",model="m",unit="fine",target="y"}', values: 19x70}
      - {series: 'covary_lab_expected_error{job="covary",instance="b",model="m",unit="fine",target="y"}', values: 10x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: CovaryLabDrift}
      - {eval_time: 59m, alertname: CovaryLabBiasAtLimit}
      - eval_time: 61m
        alertname: CovaryLabDrift
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, target: "y", severity: warning}
            exp_annotations:
              summary: "m/u: y disagrees with the lab"
              description: Its error against the lab is 2.5 times the held-out error from training.
              action: Check the latest lab results with `covary unit show`. If they are right, retrain on recent data.
              runbook_url: docs/runbook.md#covarylabdrift
      - eval_time: 61m
        alertname: CovaryLabBiasAtLimit
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, target: "y", severity: warning}
            exp_annotations:
              summary: "m/u: the lab bias of y is at its clamp"
              description: The bias is -4, and lab results can move it no further.
              action: Retract any wrong lab result. If they are right, retrain on recent data.
              runbook_url: docs/runbook.md#covarylabbiasatlimit

  - name: an overdue lab alerts until a result comes, but not in a shutdown
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x30}
      - {series: 'covary_lab_age_index{job="covary",instance="a",model="m",unit="u",target="y"}', values: 0.7+0.01x20 0x9}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="off"}', values: 0+60x30}
      - {series: 'covary_lab_age_index{job="covary",instance="a",model="m",unit="off",target="y"}', values: 2x30}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="off",reason="not_running"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: CovaryLabOverdue}
      - eval_time: 15m
        alertname: CovaryLabOverdue
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, target: "y", severity: warning}
            exp_annotations:
              summary: "m/u: y needs a lab result"
              description: Time and drift since the last one have used up 85% of the trust in its estimate.
              action: Take a sample and send its result. If results are being sent, see why they are not used.
              runbook_url: docs/runbook.md#covarylaboverdue
      - {eval_time: 26m, alertname: CovaryLabOverdue}

  - name: retraining is advised once the drift index has stayed over its limit for an hour
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x100}
      - {series: 'covary_drift_index{job="covary",instance="a",model="m",unit="u"}', values: 0.9x9 1.3x90}
    alert_rule_test:
      - {eval_time: 60m, alertname: CovaryRetrainSoon}
      - eval_time: 80m
        alertname: CovaryRetrainSoon
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, severity: info}
            exp_annotations:
              summary: "m/u: the plant has moved from its training"
              description: Its drift index is 1.3. The monitor has followed it, but the model knows this state less well.
              action: Retrain on data that includes the latest weeks.
              runbook_url: docs/runbook.md#covaryretrainsoon

  - name: a dead feed alerts for days after its replica has gone, until any replica forgets its unit
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="covary",instance="a"}', values: -9000x10 stale}
      - {series: 'process_start_time_seconds{job="covary",instance="b"}', values: _x11 660x3000}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="dead"}', values: 0x10 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="retired"}', values: 0x10 stale}
      - {series: 'covary_forgotten_timestamp_seconds{job="covary",instance="b",model="m",unit="retired"}', values: _x2000 120000x4 stale}
    promql_expr_test:
      - expr: count by (unit) (ALERTS{alertname="CovaryFeedDead", alertstate="firing"})
        eval_time: 1999m
        exp_samples: [{labels: '{unit="dead"}', value: 1}, {labels: '{unit="retired"}', value: 1}]
      - expr: count by (unit) (ALERTS{alertname="CovaryFeedDead", alertstate="firing"})
        eval_time: 3000m
        exp_samples: [{labels: '{unit="dead"}', value: 1}]

  - name: bad rows and doubtful estimates alert once they last, but not in a shutdown
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="zeros"}', values: 0+60x70}
      - {series: 'covary_status{job="covary",instance="a",model="m",unit="zeros"}', values: 2x19 0x50}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="zeros",reason="not_running"}', values: 1x19 stale}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="zeros",reason="dead_feed"}', values: 1x19 stale}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="stopped"}', values: 0+60x70}
      - {series: 'covary_status{job="covary",instance="a",model="m",unit="stopped"}', values: 2x70}
      - {series: 'covary_prediction_status{job="covary",instance="a",model="m",unit="stopped",target="y"}', values: 2x70}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="stopped",reason="not_running"}', values: 1x70}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="blip"}', values: 0+60x70}
      - {series: 'covary_status{job="covary",instance="a",model="m",unit="blip"}', values: 2x2 0x67}
      - {series: 'covary_prediction_status{job="covary",instance="a",model="m",unit="blip",target="y"}', values: 2x2 0x67}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="thin"}', values: 0+60x70}
      - {series: 'covary_status{job="covary",instance="a",model="m",unit="thin"}', values: 1x70}
      - {series: 'covary_prediction_status{job="covary",instance="a",model="m",unit="thin",target="y"}', values: 1x70}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="thin",reason="unusual_pace"}', values: 1x70}
      # Replica a goes on showing a unit that is good on b.
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="moved"}', values: 0x70}
      - {series: 'covary_status{job="covary",instance="a",model="m",unit="moved"}', values: 2x70}
      - {series: 'covary_prediction_status{job="covary",instance="a",model="m",unit="moved",target="y"}', values: 2x70}
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="b",model="m",unit="moved"}', values: 1+60x70}
    alert_rule_test:
      - {eval_time: 4m, alertname: CovaryRowsBad}
      - eval_time: 6m
        alertname: CovaryRowsBad
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: zeros, severity: critical}
            exp_annotations:
              summary: "m/zeros: its rows are bad"
              description: >-
                For five minutes or more, there has been no estimate and no check of its sensors.
                Reasons: dead_feed not_running.
              action: Check the interface that supplies its tags, and go by the lab meanwhile.
              runbook_url: docs/runbook.md#covaryrowsbad
      - {eval_time: 25m, alertname: CovaryRowsBad}
      - {eval_time: 59m, alertname: CovaryEstimateNotGood}
      - eval_time: 61m
        alertname: CovaryEstimateNotGood
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: thin, target: "y", severity: warning}
            exp_annotations:
              summary: "m/thin: the estimate of y is not good"
              description: "For an hour or more. Reasons: unusual_pace."
              action: Go by the lab, and look the reasons up in the runbook.
              runbook_url: docs/runbook.md#covaryestimatenotgood

  - name: lost state alerts at once, until the unit is confirmed
    interval: 1m
    input_series:
      - {series: 'covary_last_sample_timestamp_seconds{job="covary",instance="a",model="m",unit="u"}', values: 0+60x20}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="u",reason="state_lost"}', values: _ _ 1x8 stale}
      - {series: 'covary_reason{job="covary",instance="a",model="m",unit="u",reason="gap"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: CovaryStateLost}
      - eval_time: 2m
        alertname: CovaryStateLost
        exp_alerts:
          - exp_labels: {job: covary, model: m, unit: u, severity: critical}
            exp_annotations:
              summary: "m/u: its stored state was lost"
              description: Its estimates lack their lab bias and accepted offsets, and are not good until it is confirmed.
              action: Enter its offsets again. Then send a lab result, or run `covary unit confirm`.
              runbook_url: docs/runbook.md#covarystatelost
      - {eval_time: 15m, alertname: CovaryStateLost}
