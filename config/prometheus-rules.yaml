# Alerting rules for fairwatch. docs/runbook.md says what to do about each.
#
# Scrape every fairwatch process under the job name `fairwatch`. The Helm chart rewrites the job
# selector for each release, so keep its spelling in every expression.
#
# Give the targets of each casino a label `casino`. Every rule keeps it, so that a healthy casino
# cannot hide another. With one casino it can be left out.
#
# fairwatch serves the runbook. Replace http://127.0.0.1:8780/runbook throughout with the address
# at which the on-call can read it.
#
# The label `about` is `casino` for what the audit found, and `watchdog` for our own trouble.

groups:
  - name: fairwatch-findings
    rules:
      # The gauge is read from the database, so a finding counts even if it came before the first
      # scrape. While nothing is scraped the last value stands, so a restart resolves nothing.
      - record: job_check:fairwatch_open_findings:max
        expr: |
          max by (namespace, job, casino, check, severity) (fairwatch_open_findings{job="fairwatch"})
          or
          max by (namespace, job, casino, check, severity) (
            last_over_time(fairwatch_open_findings{job="fairwatch"}[1h])
          )

      # `fairwatch findings acknowledge` lowers these two.
      - record: job_severity:fairwatch_unacknowledged_findings:max
        expr: |
          max by (namespace, job, casino, severity) (fairwatch_unacknowledged_findings{job="fairwatch"})
          or
          max by (namespace, job, casino, severity) (
            last_over_time(fairwatch_unacknowledged_findings{job="fairwatch"}[1h])
          )

      - record: job_check:fairwatch_findings_to_acknowledge:max
        expr: |
          max by (namespace, job, casino, check, severity) (fairwatch_findings_to_acknowledge{job="fairwatch"})
          or
          max by (namespace, job, casino, check, severity) (
            last_over_time(fairwatch_findings_to_acknowledge{job="fairwatch"}[1h])
          )

      # The other way to acknowledge: a count for each check, in prometheus-acknowledged.yaml.
      - record: job_check:fairwatch_open_findings:uncounted
        expr: |
          job_check:fairwatch_open_findings:max{job="fairwatch"}
            - on (casino, check) group_left ()
          job_check:fairwatch_open_findings:acknowledged{job="fairwatch"}
          or
          job_check:fairwatch_open_findings:max{job="fairwatch"}

      # The lowest of the three. Both ways may cover one finding, so their sum could hide the next.
      - record: job_check:fairwatch_open_findings:unacknowledged
        expr: |
          0 * (
            job_check:fairwatch_open_findings:uncounted{job="fairwatch"} > 0
            and on (namespace, job, casino, severity)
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
          finding_url: &newest_finding >-
            {{ with printf "fairwatch_newest_finding_info{namespace=%q, job=%q, casino=%q, check=%q}"
            $labels.namespace $labels.job $labels.casino $labels.check | query
            }}{{ . | first | label "url" }}{{ end }}
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchmismatch

      - alert: FairwatchSeedReuseConsecutive
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="seed_reuse_consecutive"
          } > 0
        labels: {severity: critical, about: casino}
        annotations:
          summary: A round has the same commitment as the one before it.
          description: "Rounds that repeat the previous commitment: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchseedreuseconsecutive

      - alert: FairwatchSeedReuse
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="seed_reuse"} > 0
        labels: {severity: critical, about: casino}
        annotations:
          summary: A round has the same commitment as an earlier one.
          description: "Rounds that repeat an earlier commitment: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchseedreuse

      # fairwatch weighs the evidence itself. A threshold on the raw ratio would fire by chance
      # whenever play is thin.
      - alert: FairwatchVoidRate
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="void_rate"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: More rounds are voided or abandoned than is allowed.
          description: "Open episodes: {{ $value }}. This is statistical evidence, not proof."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchvoidrate

      - alert: FairwatchStartTiming
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="start_timing"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Late starts go with results that favour the house.
          description: "Open episodes: {{ $value }}. This is statistical evidence, not proof."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchstarttiming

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
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchstatisticalsignal

      - alert: FairwatchProgramChanged
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"program_upgraded|authority_changed|program_closed"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: The program's code or upgrade authority changed, or it was closed.
          description: "Findings of {{ $labels.check }}: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchprogramchanged

      - alert: FairwatchTermsChanged
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="terms_changed"} > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Rounds were played under other terms than the usual ones.
          description: "Findings: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchtermschanged

      - alert: FairwatchUnauditedActivity
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="unaudited_activity"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Too much of the program's own activity cannot be judged.
          description: "Open episodes: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchunauditedactivity

      - alert: FairwatchBankShort
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="bank_short"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: The bank cannot pay what it owes its players.
          description: "Tokens in which it is short: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchbankshort

      - alert: FairwatchUnexplainedOutflow
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="unexplained_outflow"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Money left the bank that no round explains.
          description: "Tokens with such outflows: {{ $value }}. Large bonuses would look the same."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchunexplainedoutflow

      - alert: FairwatchWinningsUnpaid
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="winnings_unpaid"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: Wins are announced, and do not reach their players.
          description: "Tokens with unpaid wins: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchwinningsunpaid

      - alert: FairwatchRoundOverdue
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="round_overdue"} > 0
        for: 5m
        labels: {severity: warning, about: casino}
        annotations:
          summary: A round is still open after its time-out.
          description: "Overdue rounds: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchroundoverdue

      - alert: FairwatchWitnessMismatch
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="witness_mismatch"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: The declared picks differ from a witness's own record.
          description: "Rounds: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchwitnessmismatch

      - alert: FairwatchNodesDisagree
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="nodes_disagree"
          } > 0
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: Nodes give different records of a transaction, and one shows a mismatch.
          description: "Transactions: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchnodesdisagree

      - alert: FairwatchEntropyPredictable
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"entropy_predictable|draw_rerolled|draw_withheld"
          } > 0
        labels: {severity: warning, about: casino}
        annotations:
          summary: A draw used a value that the seed's holder could know in advance.
          description: "Rounds: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchentropypredictable

      - alert: FairwatchRuleUnconfirmed
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check="rule_unconfirmed"
          } > 0
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A rule that fairwatch could have wrong did not hold.
          description: "Findings: {{ $value }}. Their rounds are unverifiable, not mismatches."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchruleunconfirmed

      # Most gaps heal at a later attempt.
      - alert: FairwatchCoverageGap
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="coverage_gap"} > 0
        for: 15m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: fairwatch could not see part of the program's history.
          description: "Transactions and ranges that are not audited: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchcoveragegap

      - alert: FairwatchEventUndecodable
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{
            job="fairwatch", check=~"event_undecodable|event_unaudited"
          } > 0
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: fairwatch cannot read some of the program's events.
          description: "Findings: {{ $value }}. The IDL may be out of date."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatcheventundecodable

      - alert: FairwatchLogsTruncated
        expr: |
          job_check:fairwatch_open_findings:unacknowledged{job="fairwatch", check="logs_truncated"} > 0
        labels: {severity: info, about: watchdog}
        annotations:
          summary: The RPC node cut some transactions' logs short.
          description: "Transactions whose events may be incomplete: {{ $value }}."
          finding_url: *newest_finding
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchlogstruncated

      # For a check that no rule above names, such as one of a later release. It must follow them.
      # A count in a rule does not lower the metric, so this stands down where one is in use.
      - alert: FairwatchUnacknowledgedFindings
        expr: |
          job_severity:fairwatch_unacknowledged_findings:max{job="fairwatch", severity!="info"} > 0
          unless on (namespace, job, casino, severity) ALERTS{job="fairwatch", check!=""}
          unless on (namespace, job, casino, severity) (
            job_check:fairwatch_open_findings:uncounted{job="fairwatch"}
              < job_check:fairwatch_open_findings:max{job="fairwatch"}
          )
        labels: {about: casino}
        annotations:
          summary: Findings that no other alert covers are waiting.
          description: "Unacknowledged {{ $labels.severity }} findings: {{ $value }}."
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchunacknowledgedfindings

      - alert: FairwatchAcknowledgedTooMany
        expr: job_check:fairwatch_open_findings:unacknowledged{job="fairwatch"} < 0
        for: 15m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: More findings are acknowledged than are open, so a new one would not alert.
          description: Lower the acknowledged count of {{ $labels.check }}.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchacknowledgedtoomany

  - name: fairwatch-health
    rules:
      # absent() is silent while any casino is there, so those that should be are listed. One whose
      # targets have left service discovery is remembered for a day.
      - record: job_casino:fairwatch_scraped:group
        expr: |
          group by (namespace, job, casino) (
            up{job="fairwatch"}
            or fairwatch_store_up{job="fairwatch"}
            or last_over_time(up{job="fairwatch", casino!=""}[1d])
            or last_over_time(fairwatch_store_up{job="fairwatch", casino!=""}[1d])
          )

      - record: job_casino:fairwatch_expected:group
        expr: |
          job_casino:fairwatch_scraped:group{job="fairwatch"}
          or absent(job_casino:fairwatch_scraped:group{job="fairwatch"})

      # A backfill holds the audited slot back while it works through its backlog.
      - alert: FairwatchAuditStalled
        expr: |
          max by (namespace, job, casino) (max_over_time(fairwatch_audited_slot{job="fairwatch"}[10m]))
            ==
          min by (namespace, job, casino) (min_over_time(fairwatch_audited_slot{job="fairwatch"}[10m]))
          unless
          min by (namespace, job, casino) (delta(fairwatch_backlog_transactions{job="fairwatch"}[10m])) < 0
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: The audit has stopped advancing.
          description: >-
            It stands at slot {{ $value | printf "%.0f" }}. This says nothing about the casino.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchauditstalled

      - alert: FairwatchAuditLagging
        expr: |
          max by (namespace, job, casino) (fairwatch_chain_slot{job="fairwatch"})
            - max by (namespace, job, casino) (fairwatch_audited_slot{job="fairwatch"}) > 750
        for: 10m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The audit is far behind the chain.
          description: It is {{ $value | printf "%.0f" }} slots behind.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchauditlagging

      - alert: FairwatchRpcBudgetExceeded
        expr: fairwatch_rpc_budget_exceeded{job="fairwatch"} == 1
        for: 30m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The audit needs more requests than rpc_budget allows.
          description: >-
            {{ $labels.instance }} goes on auditing every round, so the plan may run out.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchrpcbudgetexceeded

      - alert: FairwatchChainNotSeen
        expr: |
          time() - max by (namespace, job, casino) (fairwatch_chain_seen_timestamp_seconds{job="fairwatch"})
            > 120
        for: 3m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch does not see the chain move.
          description: >-
            Our RPC nodes or our subscriber are down, or the cluster has halted.
            This says nothing about the casino.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchchainnotseen

      - alert: FairwatchStageStalled
        expr: time() - fairwatch_last_progress_timestamp_seconds{job="fairwatch"} > 300
        for: 5m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A stage of fairwatch makes no progress.
          description: The {{ $labels.stage }} on {{ $labels.instance }} has stalled.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchstagestalled

      - alert: FairwatchStoreUnreachable
        expr: max by (namespace, job, casino) (fairwatch_store_up{job="fairwatch"}) == 0
        for: 2m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch cannot read its database.
          description: No new finding can reach Prometheus until the database is back.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchstoreunreachable

      - alert: FairwatchConsumerLag
        expr: sum by (namespace, job, casino) (fairwatch_kafka_consumer_lag{job="fairwatch"}) > 10000
        for: 10m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: The verifiers do not keep up with the topic.
          description: 'Messages waiting in Kafka: {{ $value | printf "%.0f" }}.'
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchconsumerlag

      # increase() misses what a process counted before its first scrape.
      - alert: FairwatchDeadLetters
        expr: |
          count by (namespace, job, casino) (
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
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchdeadletters

      - alert: FairwatchAlertsUndelivered
        expr: |
          max by (namespace, job, casino, destination) (fairwatch_alerts_undelivered{job="fairwatch"}) > 0
          and
          time() - max by (namespace, job, casino, destination) (
            fairwatch_alerts_oldest_undelivered_timestamp_seconds{job="fairwatch"}
          ) > 600
          or
          round(max by (namespace, job, casino, destination) (
            increase(fairwatch_alerts_set_aside_total{job="fairwatch"}[1h])
          )) > 0
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch cannot deliver its own alerts.
          description: "Waiting for {{ $labels.destination }}: {{ $value }}."
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchalertsundelivered

      - alert: FairwatchTargetDown
        expr: up{job="fairwatch"} == 0
        for: 5m
        labels: {severity: warning, about: watchdog}
        annotations:
          summary: A fairwatch process does not answer.
          description: Prometheus cannot scrape {{ $labels.instance }}.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchtargetdown

      # Stricter than absent(up): it also fires when only the web role has gone.
      - alert: FairwatchAbsent
        expr: |
          job_casino:fairwatch_expected:group{job="fairwatch"}
          unless on (namespace, job, casino) fairwatch_store_up{job="fairwatch"}
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: fairwatch has vanished from Prometheus.
          description: No process with the web role is scraped, so no new finding can alert.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchabsent

      # A workload scaled to zero leaves no target that could be down.
      - alert: FairwatchRoleMissing
        expr: |
          (
            label_replace(job_casino:fairwatch_expected:group{job="fairwatch"}, "stage", "subscriber", "", "")
            or label_replace(job_casino:fairwatch_expected:group{job="fairwatch"}, "stage", "verifier", "", "")
            or label_replace(job_casino:fairwatch_expected:group{job="fairwatch"}, "stage", "monitor", "", "")
          )
          unless on (namespace, job, casino, stage)
          fairwatch_last_progress_timestamp_seconds{job="fairwatch"}
        for: 5m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: One of fairwatch's roles is not running.
          description: No {{ $labels.stage }} is scraped. Without one, new findings cannot alert.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchrolemissing

      # Where the label is missing or repeated, the rules above take several casinos for one.
      - alert: FairwatchCasinosMerged
        expr: |
          count by (namespace, job, casino) (
            group by (namespace, job, casino, program) (fairwatch_program_info{job="fairwatch"})
          ) > 1
          or
          group by (namespace, job, casino) (up{job="fairwatch", casino=""})
          and on (namespace, job) up{job="fairwatch", casino!=""}
        for: 10m
        labels: {severity: critical, about: watchdog}
        annotations:
          summary: Prometheus cannot tell the casinos apart, so one can hide another's trouble.
          description: Give each casino's targets a `casino` label of its own.
          runbook_url: http://127.0.0.1:8780/runbook#fairwatchcasinosmerged
