# Prometheus 2.42 or later, scraping every replica at least once a minute as the job "covary".
# The Helm chart narrows each selector on that job to its own release.
groups:
  # One group, so that the alerts see what the recording rules have just written.
  - name: covary-units
    rules:
      # One series for each unit, with the labels of the replica that scored it last. If that process ends, the
      # series is carried on until some replica forgets the unit, so that a restart cannot hide a dead feed. If the
      # process lives on and drops the unit, it was forgotten or has moved.
      - record: covary:last_sample_timestamp_seconds
        expr: |
          topk by (job, namespace, model, unit) (1, covary_last_sample_timestamp_seconds{job="covary"})
          or on (model, unit) (
            covary:last_sample_timestamp_seconds{job="covary"}
            unless on (model, unit) covary_forgotten_timestamp_seconds{job="covary"}
            unless (
              count_over_time(covary_last_sample_timestamp_seconds{job="covary"}[2m])
              and on (instance) time() - process_start_time_seconds{job="covary"} > 120
            )
          )

      - record: covary:reason
        expr: |
          max by (job, namespace, model, unit, reason) (
            covary_reason{job="covary"} and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          )

      # A dead interface that sends zeros also fails the running condition, and is no planned shutdown.
      - record: covary:shut_down
        expr: |
          covary:reason{job="covary", reason="not_running"}
          unless on (model, unit) covary:reason{job="covary", reason="dead_feed"}

      # increase() would miss a counter that is first seen at 1. In order: all that a new process has counted, the
      # rise of an older series, and all of a series that was not there when its replica was scraped before.
      - record: covary:alerts_raised:2m
        expr: |
          sum by (job, namespace, model, unit, kind) (
            (covary_alerts_total{job="covary"} and on (instance) time() - process_start_time_seconds{job="covary"} < 120)
            or (covary_alerts_total{job="covary"} - covary_alerts_total{job="covary"} offset 2m >= 0)
            or (covary_alerts_total{job="covary"} and on (instance) up{job="covary"} offset 2m == 1)
          ) > 0

      # covary has applied its own deadband and delays, so these two do not wait. `keep_firing_for` bridges a restart.
      - alert: CovaryCollinearityViolation
        expr: |
          max by (job, namespace, model, unit) (
            (covary_collinearity_alert{job="covary"} == 1
              and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"})
            or covary:alerts_raised:2m{job="covary", kind="collinearity"}
          )
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ or $labels.unit "(no unit)" }}: sensors disagree'
          description: >-
            {{ $own := printf `{job="covary", model=%q, unit=%q}` $labels.model $labels.unit -}}
            {{ $last := printf ` and on (instance) covary:last_sample_timestamp_seconds%s` $own -}}
            {{ with print `covary_collinearity_index` $own $last | query -}}
            The collinearity index is now {{ first . | value | printf "%.3g" }}; its limit is 1.
            {{- else }}Alerts in two minutes: {{ $value }}.{{ end }}
            {{ with print `covary_sensor_suspect` $own $last | query | sortByLabel "tag" -}}
            Suspect:{{ range . }} {{ .Labels.tag }}{{ end }}.{{ else }}No tag is suspect now.{{ end }}
          action: Have any suspect instrument checked; with none, look for an upset and go by the lab. If a sound plant is to stay so, run `covary unit accept-normal`.
          runbook_url: docs/runbook.md#covarycollinearityviolation

      - alert: CovaryExtrapolation
        expr: |
          max by (job, namespace, model, unit) (
            (covary_extrapolation_alert{job="covary"} == 1
              and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"})
            or covary:alerts_raised:2m{job="covary", kind="extrapolation"}
          )
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ or $labels.unit "(no unit)" }}: outside the training range'
          description: >-
            {{ $own := printf `{job="covary", model=%q, unit=%q}` $labels.model $labels.unit -}}
            {{ $last := printf ` and on (instance) covary:last_sample_timestamp_seconds%s` $own -}}
            {{ with print `covary_extrapolation_index` $own $last | query -}}
            The extrapolation index is now {{ first . | value | printf "%.3g" }}; its limit is 1.
            {{- else }}Alerts in two minutes: {{ $value }}.{{ end }}
            {{- range print `covary_sensor_excess` $own $last | query | sortByLabel "tag" }}
            {{ .Labels.tag }} is {{ printf "%+.3g" .Value }} past its training range.{{ end }}
          action: Go by the lab, and sample more often. If the plant is to stay here, run `covary unit accept-normal`, and retrain later.
          runbook_url: docs/runbook.md#covaryextrapolation

      # It waits, since one spike or lost value makes a tag suspect for a row. Outages that an operator ordered are known.
      - alert: CovarySensorSuspect
        expr: |
          max by (job, namespace, model, unit, tag) (
            covary_sensor_suspect{job="covary"}
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          )
          unless on (model, unit, tag) covary_sensor_out_of_service_until_timestamp_seconds{job="covary"}
        for: 2m
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: {{ $labels.tag }} is suspect'
          description: >-
            {{ $own := printf `job="covary", model=%q, unit=%q` $labels.model $labels.unit -}}
            {{ with printf `covary_sensor_deviation{%s, tag=%q} and on (instance) covary:last_sample_timestamp_seconds{%s}` $own $labels.tag $own | query -}}
            It reads {{ first . | value | printf "%+.3g" }} from its corrected value, in its engineering unit.
            {{- else }}It gives no value that can be compared.{{ end }}
          action: Have the instrument checked. During a repair, run `covary unit take-out`; if it reads right, `covary unit accept-offset`.
          runbook_url: docs/runbook.md#covarysensorsuspect

      # Five of the model's periods, and at least five minutes. An hour if its rows are irregular.
      - alert: CovaryFeedDead
        expr: |
          max by (job, namespace, model, unit) (time() - covary:last_sample_timestamp_seconds{job="covary"})
          > on (model) group_left () (
            clamp_min(5 * max by (model) (last_over_time(covary_model_period_seconds{job="covary"}[1h])), 300)
            or 3600 * group by (model) (covary:last_sample_timestamp_seconds{job="covary"})
          )
        keep_firing_for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: no rows are arriving'
          description: The last row came {{ $value | humanizeDuration }} ago. The unit's estimates and alerts are that old.
          action: Check the program that sends its rows. If the unit is retired, run `covary unit forget`.
          runbook_url: docs/runbook.md#covaryfeeddead

      - alert: CovaryRowsBad
        expr: |
          max by (job, namespace, model, unit) (
            covary_status{job="covary"} == 2
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          )
          unless on (model, unit) covary:shut_down{job="covary"}
        for: 5m
        keep_firing_for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: its rows are bad'
          description: >-
            For five minutes or more, there has been no estimate and no check of its sensors.
            {{- with printf `covary:reason{job="covary", model=%q, unit=%q}` $labels.model $labels.unit | query | sortByLabel "reason" }}
            Reasons:{{ range . }} {{ .Labels.reason }}{{ end }}.{{ end }}
          action: Check the interface that supplies its tags, and go by the lab meanwhile.
          runbook_url: docs/runbook.md#covaryrowsbad

      - alert: CovaryEstimateNotGood
        expr: |
          max by (job, namespace, model, unit, target) (
            covary_prediction_status{job="covary"} > 0
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          )
          unless on (model, unit) covary:shut_down{job="covary"}
        for: 1h
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: the estimate of {{ $labels.target }} is not good'
          description: >-
            For an hour or more.
            {{- with printf `covary:reason{job="covary", model=%q, unit=%q}` $labels.model $labels.unit | query | sortByLabel "reason" }}
            Reasons:{{ range . }} {{ .Labels.reason }}{{ end }}.{{ end }}
          action: Go by the lab, and look the reasons up in the runbook.
          runbook_url: docs/runbook.md#covaryestimatenotgood

      - alert: CovaryStateLost
        expr: |
          max by (job, namespace, model, unit) (covary:reason{job="covary", reason="state_lost"})
        keep_firing_for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: its stored state was lost'
          description: Its estimates lack their lab bias and accepted offsets, and are not good until it is confirmed.
          action: Enter its offsets again. Then send a lab result, or run `covary unit confirm`.
          runbook_url: docs/runbook.md#covarystatelost

      - alert: CovaryLabDrift
        expr: |
          max by (job, namespace, model, unit, target) (
            covary_lab_error{job="covary"} / covary_lab_expected_error{job="covary"}
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          ) > 2
        for: 1h
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: {{ $labels.target }} disagrees with the lab'
          description: Its error against the lab is {{ $value | printf "%.1f" }} times the held-out error from training.
          action: Check the latest lab results with `covary unit show`. If they are right, retrain on recent data.
          runbook_url: docs/runbook.md#covarylabdrift

      - alert: CovaryRetrainSoon
        expr: |
          max by (job, namespace, model, unit) (
            covary_drift_index{job="covary"}
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          ) > 1
        for: 1h
        keep_firing_for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: the plant has moved from its training'
          description: Its drift index is {{ $value | printf "%.1f" }}. The monitor has followed it, but the model knows this state less well.
          action: Retrain on data that includes the latest weeks.
          runbook_url: docs/runbook.md#covaryretrainsoon

      # Before the limit, so that there is time to take a sample.
      - alert: CovaryLabOverdue
        expr: |
          max by (job, namespace, model, unit, target) (
            covary_lab_age_index{job="covary"}
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          ) > 0.8
          unless on (model, unit) covary:shut_down{job="covary"}
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: {{ $labels.target }} needs a lab result'
          description: Time and drift since the last one have used up {{ $value | humanizePercentage }} of the trust in its estimate.
          action: Take a sample and send its result. If results are being sent, see why they are not used.
          runbook_url: docs/runbook.md#covarylaboverdue

      - alert: CovaryLabBiasAtLimit
        expr: |
          max by (job, namespace, model, unit, target) (
            covary_lab_bias{job="covary"}
            and covary_lab_bias_alert{job="covary"} == 1
            and on (instance, model, unit) covary:last_sample_timestamp_seconds{job="covary"}
          )
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.model }}/{{ $labels.unit }}: the lab bias of {{ $labels.target }} is at its clamp'
          description: The bias is {{ $value | printf "%+.3g" }}, and lab results can move it no further.
          action: Retract any wrong lab result. If they are right, retrain on recent data.
          runbook_url: docs/runbook.md#covarylabbiasatlimit

  - name: covary-service
    rules:
      - alert: CovaryDown
        expr: |
          max by (job, namespace) (up{job="covary"}) == 0 or absent(up{job="covary"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }}: no replica can be scraped'
          description: For three minutes or more. No other covary alert can be relied on.
          action: Check that the server runs. If it does, read the error on Prometheus's page of targets.
          runbook_url: docs/runbook.md#covarydown

      - alert: CovaryReplicaDown
        expr: |
          up{job="covary"} == 0 and on () up{job="covary"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: {{ $labels.instance }} cannot be scraped'
          description: For five minutes or more. If it still scores rows, their alerts are not seen.
          action: Read that replica's log, and the error on Prometheus's page of targets.
          runbook_url: docs/runbook.md#covaryreplicadown

      # It waits for a copy that is under way.
      - alert: CovaryModelLoadFailed
        expr: |
          sum by (job, namespace, model) (covary_model_load_failed{job="covary"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: the bundle of {{ $labels.model }} does not load'
          description: >-
            Replicas that refuse it: {{ $value }}.
            {{ with printf `count by (version) (covary_model_info{job="covary", model=%q})` $labels.model | query | sortByLabel "version" -}}
            In service until a restart:{{ range . }} {{ .Labels.version }}{{ end }}.{{ else }}No version is in service.{{ end }}
          action: Read `model_load_failed` in the log, then ship a whole bundle or roll back.
          runbook_url: docs/runbook.md#covarymodelloadfailed

      - alert: CovaryNoModel
        expr: |
          count by (job, namespace) (up{job="covary"} == 1 unless on (instance) covary_model_info{job="covary"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }}: no model is in service'
          description: 'Replicas that run but cannot score: {{ $value }}.'
          action: Check that the model repository is mounted, and has a folder for each bundle.
          runbook_url: docs/runbook.md#covarynomodel

      - alert: CovaryModelVersionsDiffer
        expr: |
          count by (job, namespace, model) (group by (job, namespace, model, version) (covary_model_info{job="covary"})) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: replicas disagree on the version of {{ $labels.model }}'
          description: '{{ $value }} versions are in service. A unit''s answers depend on the replica that it reaches.'
          action: Finish the rollout or roll it back.
          runbook_url: docs/runbook.md#covarymodelversionsdiffer

      # Over a window, so that a store that fails again and again counts too. One bad scrape does not last for `for`.
      - alert: CovaryStoreDown
        expr: |
          count by (job, namespace) (min_over_time(covary_store_up{job="covary"}[1m]) == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }}: the state store is down'
          description: 'Replicas without it: {{ $value }}. Their rows are never good, and lab results are refused.'
          action: Read `store_down` in the log, then mend Redis or free space on the state volume.
          runbook_url: docs/runbook.md#covarystoredown

      # By method, so that a flood of good rows does not hide that every lab result is refused.
      - alert: CovaryErrors
        expr: |
          sum by (job, namespace, method, code) (rate(covary_requests_total{job="covary", code!="OK"}[5m]))
          / on (method) group_left () sum by (method) (rate(covary_requests_total{job="covary"}[5m]))
          > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: {{ $labels.method }} calls fail with {{ $labels.code }}'
          description: '{{ $value | humanizePercentage }} of them, over five minutes.'
          action: Look the code up in the runbook, which says whether the caller or the server is at fault.
          runbook_url: docs/runbook.md#covaryerrors

      # By replica: one that is overloaded is not made up for by idle ones.
      - alert: CovarySlow
        expr: |
          max by (job, namespace) (
            histogram_quantile(0.99, sum by (job, namespace, instance, le) (
              rate(covary_request_duration_seconds_bucket{job="covary", method=~"Score.*|Model.*Infer"}[5m])
            )) > 0.25
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: scoring is slow'
          description: On the slowest replica, one call in a hundred takes over {{ $value | humanizeDuration }}.
          action: Look at CPU use and waiting calls on the dashboard. Add CPU or replicas, or move bulk replays elsewhere.
          runbook_url: docs/runbook.md#covaryslow

      - alert: CovarySeriesDropped
        expr: |
          sum by (job, namespace) (covary_series_dropped{job="covary"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: some alerts may go unreported'
          description: '{{ $value }} series do not fit in a scrape.'
          action: Raise `--max-series`, or forget units that are no longer used.
          runbook_url: docs/runbook.md#covaryseriesdropped
