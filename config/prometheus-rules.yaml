# Alerting rules for fairwatch. docs/runbook.md says what to do about each.
#
# Scrape every fairwatch process under the job name `fairwatch`. The Helm chart rewrites the job
# selector for each release, so keep its spelling in every expression.
#
# The label `about` is `casino` for what the audit found, and `watchdog` for our own trouble.

groups:
  - name: fairwatch-findings
    rules:
      # The gauge is read from the database, so a finding counts even if it came before the first
      # scrape. While nothing is scraped the last value stands, so a restart resolves nothing.
      - record: job_check:fairwatch_open_findings:max
        expr: |
          max by (namespace, job, check, severity) (fairwatch_open_findings{job="fairwatch"})
          or
          max by (namespace, job, check, severity) (
            last_over_time(fairwatch_open_findings{job="fairwatch"}[1h])
          )

      # `fairwatch findings acknowledge` lowers these two.
      - record: job_severity:fairwatch_unacknowledged_findings:max
        expr: |
          max by (namespace, job, severity) (fairwatch_unacknowledged_findings{job="fairwatch"})
          or
          max by (namespace, job, severity) (
            last_over_time(fairwatch_unacknowledged_findings{job="fairwatch"}[1h])
          )

      - record: job_check:fairwatch_findings_to_acknowledge:max
        expr: |
          max by (namespace, job, check, severity) (fairwatch_findings_to_acknowledge{job="fairwatch"})
          or
          max by (namespace, job, check, severity) (
            last_over_time(fairwatch_findings_to_acknowledge{job="fairwatch"}[1h])
          )

      # The other way to acknowledge: a count for each check, in prometheus-acknowledged.yaml.
      - record: job_check:fairwatch_open_findings:uncounted
        expr: |
          job_check:fairwatch_open_findings:max{job="fairwatch"}
            - on (check) group_left ()
          job_check:fairwatch_open_findings:acknowledged{job="fairwatch"}
          or
          job_check:fairwatch_open_findings:max{job="fairwatch"}

      # The lowest of the three. Both ways may cover one finding, so their sum could hide the next.
      - record: job_check:fairwatch_open_findings:unacknowledged
        expr: |
          0 * (
            job_check:fairwatch_open_findings:uncounted{job="fairwatch"} > 0
            and on (namespace, job, severity)
            job_severity:fairwatch_unacknowledged_findings:max{job="fairwatch"} == 0
          )
          or
          job_check:fairwatch_findings_to_acknowledge:max{job="fairwatch"}
            < job_check:fairwatch_open_findings:uncounted{job="fairwatch"}
          or
          job_check:fairwatch_open_findings:uncounted{job="fairwatch"}

      - alert: FairwatchMismatch
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", severity="critical", check!~"seed_reuse|seed_reuse_consecutive"
          } > 0
        labels: {severity: critical, about: casino}
        annotations:
          summary: A round does not match its re-derivation.
          description: "Rounds that failed {{ $labels.check }}: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchmismatch

      - alert: FairwatchSeedReuseConsecutive
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="seed_reuse_consecutive"
          } > 0
        labels: {severity: critical, about: casino}
        annotations:
          summary: A round has the same commitment as the one before it.
          description: "Rounds that repeat the previous commitment: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchseedreuseconsecutive

      - alert: FairwatchSeedReuse
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="seed_reuse"} > 0
        labels: {severity: critical, about: casino}
        annotations:
          summary: A round has the same commitment as an earlier one.
          description: "Rounds that repeat an earlier commitment: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchseedreuse

      # fairwatch weighs the evidence itself. A threshold on the raw ratio would fire by chance
      # whenever play is thin.
      - alert: FairwatchVoidRate
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="void_rate"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: More rounds are voided or abandoned than is allowed.
          description: "Open episodes: {{ $value }}. This is statistical evidence, not proof."
          runbook_url: docs/runbook.md#fairwatchvoidrate

      - alert: FairwatchStartTiming
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="start_timing"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Late starts go with results that favour the house.
          description: "Open episodes: {{ $value }}. This is statistical evidence, not proof."
          runbook_url: docs/runbook.md#fairwatchstarttiming

      - alert: FairwatchStatisticalSignal
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"loss_rate|board_targeting|result_bias|return_shortfall|lucky_player"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Results favour the house, or one player, more than chance explains.
          description: >-
            Open episodes of {{ $labels.check }}: {{ $value }}.
            This is statistical evidence, not proof.
          runbook_url: docs/runbook.md#fairwatchstatisticalsignal

      - alert: FairwatchProgramChanged
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"program_upgraded|authority_changed|program_closed"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: The program's code or upgrade authority changed, or it was closed.
          description: "Findings of {{ $labels.check }}: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchprogramchanged

      - alert: FairwatchTermsChanged
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="terms_changed"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Rounds were played under other terms than the usual ones.
          description: "Findings: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchtermschanged

      - alert: FairwatchUnauditedActivity
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="unaudited_activity"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Too much of the program's own activity cannot be judged.
          description: "Open episodes: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchunauditedactivity

      - alert: FairwatchRoundOverdue
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="round_overdue"} > 0
        for: 5m
        labels: {severity: warning, about: casino}
        annotations:
          summary: A round is still open after its time-out.
          description: "Overdue rounds: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchroundoverdue

      - alert: FairwatchEntropyPredictable
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="entropy_predictable"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: A draw used a value that the seed's holder could know in advance.
          description: "Rounds: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchentropypredictable

      - alert: FairwatchRuleUnconfirmed
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="rule_unconfirmed"
          } > 0
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A rule that fairwatch could have wrong did not hold.
          description: "Findings: {{ $value }}. Their rounds are unverifiable, not mismatches."
          runbook_url: docs/runbook.md#fairwatchruleunconfirmed

      # Most gaps heal at a later attempt.
      - alert: FairwatchCoverageGap
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="coverage_gap"} > 0
        for: 15m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: fairwatch could not see part of the program's history.
          description: "Transactions and ranges that are not audited: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchcoveragegap

      - alert: FairwatchEventUndecodable
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"event_undecodable|event_unaudited"
          } > 0
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: fairwatch cannot read some of the program's events.
          description: "Findings: {{ $value }}. The IDL may be out of date."
          runbook_url: docs/runbook.md#fairwatcheventundecodable

      - alert: FairwatchLogsTruncated
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="logs_truncated"} > 0
        labels: {severity: info, about: watchdog}
        annotations:
          summary: The RPC node cut some transactions' logs short.
          description: "Transactions whose events may be incomplete: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchlogstruncated

      # For a check that no rule above names, such as one of a later release. It must follow them.
      # A count in a rule does not lower the metric, so this stands down where one is in use.
      - alert: FairwatchUnacknowledgedFindings
        expr: |
          job_severity:fairwatch_unacknowledged_findings:max{job="fairwatch", severity!="info"} > 0
          unless on (namespace, job, severity) ALERTS{job="fairwatch", check!=""}
          unless on (namespace, job, severity) (
            job_check:fairwatch_open_findings:uncounted{job="fairwatch"}
              < job_check:fairwatch_open_findings:max{job="fairwatch"}
          )
        labels: {about: casino}
        annotations:
          summary: Findings that no other alert covers are waiting.
          description: "Unacknowledged {{ $labels.severity }} findings: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchunacknowledgedfindings

      - alert: FairwatchAcknowledgedTooMany
        expr: job_check:fairwatch_open_findings:unacknowledged{job="fairwatch"} < 0
        for: 15m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: More findings are acknowledged than are open, so a new one would not alert.
          description: Lower the acknowledged count of {{ $labels.check }}.
          runbook_url: docs/runbook.md#fairwatchacknowledgedtoomany

  - name: fairwatch-health
    rules:
      # A backfill holds the audited slot back while it works through its backlog.
      - alert: FairwatchAuditStalled
        expr: |
          max by (namespace, job) (max_over_time(fairwatch_audited_slot{job="fairwatch"}[10m]))
            ==
          min by (namespace, job) (min_over_time(fairwatch_audited_slot{job="fairwatch"}[10m]))
          unless
          min by (namespace, job) (delta(fairwatch_backlog_transactions{job="fairwatch"}[10m])) < 0
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: The audit has stopped advancing.
          description: >-
            It stands at slot {{ $value | printf "%.0f" }}. This says nothing about the casino.
          runbook_url: docs/runbook.md#fairwatchauditstalled

      - alert: FairwatchAuditLagging
        expr: |
          max by (namespace, job) (fairwatch_chain_slot{job="fairwatch"})
            - max by (namespace, job) (fairwatch_audited_slot{job="fairwatch"}) > 750
        for: 10m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The audit is far behind the chain.
          description: It is {{ $value | printf "%.0f" }} slots behind.
          runbook_url: docs/runbook.md#fairwatchauditlagging

      - alert: FairwatchRpcBudgetExceeded
        expr: fairwatch_rpc_budget_exceeded{job="fairwatch"} == 1
        for: 30m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The audit needs more requests than rpc_budget allows.
          description: >-
            {{ $labels.instance }} goes on auditing every round, so the plan may run out.
          runbook_url: docs/runbook.md#fairwatchrpcbudgetexceeded

      - alert: FairwatchChainNotSeen
        expr: |
          time() - max by (namespace, job) (fairwatch_chain_seen_timestamp_seconds{job="fairwatch"})
            > 120
        for: 3m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch does not see the chain move.
          description: >-
            Our RPC nodes or our subscriber are down, or the cluster has halted.
            This says nothing about the casino.
          runbook_url: docs/runbook.md#fairwatchchainnotseen

      - alert: FairwatchStageStalled
        expr: time() - fairwatch_last_progress_timestamp_seconds{job="fairwatch"} > 300
        for: 5m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A stage of fairwatch makes no progress.
          description: The {{ $labels.stage }} on {{ $labels.instance }} has stalled.
          runbook_url: docs/runbook.md#fairwatchstagestalled

      - alert: FairwatchStoreUnreachable
        expr: max by (namespace, job) (fairwatch_store_up{job="fairwatch"}) == 0
        for: 2m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch cannot read its database.
          description: No new finding can reach Prometheus until the database is back.
          runbook_url: docs/runbook.md#fairwatchstoreunreachable

      - alert: FairwatchConsumerLag
        expr: sum by (namespace, job) (fairwatch_kafka_consumer_lag{job="fairwatch"}) > 10000
        for: 10m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The verifiers do not keep up with the topic.
          description: 'Messages waiting in Kafka: {{ $value | printf "%.0f" }}.'
          runbook_url: docs/runbook.md#fairwatchconsumerlag

      # increase() misses what a process counted before its first scrape.
      - alert: FairwatchDeadLetters
        expr: |
          count by (namespace, job) (
            increase(fairwatch_kafka_dead_letters_total{job="fairwatch"}[1h]) > 0
            or
            (
              fairwatch_kafka_dead_letters_total{job="fairwatch"} > 0
              unless fairwatch_kafka_dead_letters_total{job="fairwatch"} offset 1h
            )
          )
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A verifier could not read a message from Kafka.
          description: Within the last hour, messages went to the dead-letter topic unaudited.
          runbook_url: docs/runbook.md#fairwatchdeadletters

      - alert: FairwatchAlertsUndelivered
        expr: |
          max by (namespace, job, destination) (fairwatch_alerts_undelivered{job="fairwatch"}) > 0
          and
          time() - max by (namespace, job, destination) (
            fairwatch_alerts_oldest_undelivered_timestamp_seconds{job="fairwatch"}
          ) > 600
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch cannot deliver its own alerts.
          description: "Waiting for {{ $labels.destination }}: {{ $value }}."
          runbook_url: docs/runbook.md#fairwatchalertsundelivered

      - alert: FairwatchTargetDown
        expr: up{job="fairwatch"} == 0
        for: 5m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A fairwatch process does not answer.
          description: Prometheus cannot scrape {{ $labels.instance }}.
          runbook_url: docs/runbook.md#fairwatchtargetdown

      # Stricter than absent(up): it also fires when only the web role has gone.
      - alert: FairwatchAbsent
        expr: absent(fairwatch_store_up{job="fairwatch"})
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch has vanished from Prometheus.
          description: No process with the web role is scraped, so no new finding can alert.
          runbook_url: docs/runbook.md#fairwatchabsent

      # A workload scaled to zero leaves no target that could be down.
      - alert: FairwatchRoleMissing
        expr: |
          absent(fairwatch_last_progress_timestamp_seconds{job="fairwatch", stage="subscriber"})
          or absent(fairwatch_last_progress_timestamp_seconds{job="fairwatch", stage="verifier"})
          or absent(fairwatch_last_progress_timestamp_seconds{job="fairwatch", stage="monitor"})
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: One of fairwatch's roles is not running.
          description: No {{ $labels.stage }} is scraped. Without one, new findings cannot alert.
          runbook_url: docs/runbook.md#fairwatchrolemissing
