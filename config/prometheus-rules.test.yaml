# promtool test rules config/prometheus-rules.test.yaml
#
# Samples are a minute apart. `0x4 1x9` is five zeros, then ten ones.

rule_files: [prometheus-rules.yaml]
evaluation_interval: 1m

tests:
  - name: one mismatch fires at once, and ends if it is withdrawn
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchMismatch, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchMismatch
        exp_alerts: &mismatch
          - exp_labels: {job: fairwatch, check: board_mismatch, severity: critical, about: casino}
            exp_annotations:
              summary: A round does not match its re-derivation.
              description: "Rounds that failed board_mismatch: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchmismatch
      - {eval_time: 10m, alertname: FairwatchMismatch, exp_alerts: []}

  - name: a mismatch from before the first scrape fires
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1
    alert_rule_test:
      - eval_time: 0m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch

  - name: a restart under another address resolves nothing
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x2 stale
      - series: fairwatch_open_findings{job="fairwatch",instance="b",check="board_mismatch",severity="critical"}
        values: _x30 1x5
    alert_rule_test:
      - eval_time: 3m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch
      - eval_time: 25m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch
      - eval_time: 33m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch

  - name: two replicas report one mismatch
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x2
      - series: fairwatch_open_findings{job="fairwatch",instance="b",check="board_mismatch",severity="critical"}
        values: 1x2
    alert_rule_test:
      - eval_time: 1m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch

  - name: another job's findings are not ours
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="other",instance="a",check="board_mismatch",severity="critical"}
        values: 1x2
    alert_rule_test:
      - {eval_time: 1m, alertname: FairwatchMismatch, exp_alerts: []}

  - name: an acknowledged mismatch is quiet, and the next is not
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 3x4 4x4
      - series: job_check:fairwatch_open_findings:acknowledged{job="fairwatch",check="board_mismatch"}
        values: 3x9
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchMismatch, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchMismatch
        exp_alerts: *mismatch
      - {eval_time: 9m, alertname: FairwatchAcknowledgedTooMany, exp_alerts: []}

  - name: the command ends the alert, and the next finding fires it again
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x9 2x4
      - series: fairwatch_findings_to_acknowledge{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x4 0x4 1x4
      - series: fairwatch_unacknowledged_findings{job="fairwatch",instance="a",severity="critical"}
        values: 1x4 0x4 1x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchMismatch, exp_alerts: *mismatch}
      - {eval_time: 4m, alertname: FairwatchUnacknowledgedFindings, exp_alerts: []}
      - {eval_time: 5m, alertname: FairwatchMismatch, exp_alerts: []}
      - {eval_time: 10m, alertname: FairwatchMismatch, exp_alerts: *mismatch}
      - {eval_time: 10m, alertname: FairwatchUnacknowledgedFindings, exp_alerts: []}

  - name: an acknowledged finding that is withdrawn makes no room for the next
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x4 0x4 1x4
      - series: fairwatch_findings_to_acknowledge{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 0x9 1x4
      - series: fairwatch_unacknowledged_findings{job="fairwatch",instance="a",severity="critical"}
        values: 0x9 1x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchMismatch, exp_alerts: []}
      - {eval_time: 9m, alertname: FairwatchMismatch, exp_alerts: []}
      - {eval_time: 10m, alertname: FairwatchMismatch, exp_alerts: *mismatch}

  - name: a count and the command that cover the same findings do not hide the next
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 3x9 4x4
      - series: fairwatch_findings_to_acknowledge{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 3x4 0x4 1x4
      - series: fairwatch_unacknowledged_findings{job="fairwatch",instance="a",severity="critical"}
        values: 3x4 0x4 1x4
      - series: job_check:fairwatch_open_findings:acknowledged{job="fairwatch",check="board_mismatch"}
        values: 3x14
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchMismatch, exp_alerts: []}
      - {eval_time: 4m, alertname: FairwatchUnacknowledgedFindings, exp_alerts: []}
      - {eval_time: 9m, alertname: FairwatchMismatch, exp_alerts: []}
      - {eval_time: 10m, alertname: FairwatchMismatch, exp_alerts: *mismatch}

  - name: a check that no rule names
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="later",severity="warning"}
        values: 0x4 1x9
      - series: fairwatch_unacknowledged_findings{job="fairwatch",instance="a",severity="warning"}
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchUnacknowledgedFindings, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchUnacknowledgedFindings
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: warning, about: casino}
            exp_annotations:
              summary: Findings that no other alert covers are waiting.
              description: "Unacknowledged warning findings: 1."
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchunacknowledgedfindings
      - {eval_time: 10m, alertname: FairwatchUnacknowledgedFindings, exp_alerts: []}

  - name: an acknowledgement outlives its finding
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="board_mismatch",severity="critical"}
        values: 1x4 0x20
      - series: job_check:fairwatch_open_findings:acknowledged{job="fairwatch",check="board_mismatch"}
        values: 1x25
    alert_rule_test:
      - {eval_time: 19m, alertname: FairwatchAcknowledgedTooMany, exp_alerts: []}
      - eval_time: 20m
        alertname: FairwatchAcknowledgedTooMany
        exp_alerts:
          - exp_labels: {job: fairwatch, check: board_mismatch, severity: warning, about: watchdog}
            exp_annotations:
              summary: More findings are acknowledged than are open, so a new one would not alert.
              description: Lower the acknowledged count of board_mismatch.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchacknowledgedtoomany

  - name: consecutive seed reuse
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="seed_reuse_consecutive",severity="critical"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchSeedReuseConsecutive, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchSeedReuseConsecutive
        exp_alerts:
          - exp_labels: {job: fairwatch, check: seed_reuse_consecutive, severity: critical, about: casino}
            exp_annotations:
              summary: A round has the same commitment as the one before it.
              description: "Rounds that repeat the previous commitment: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchseedreuseconsecutive
      - {eval_time: 5m, alertname: FairwatchMismatch, exp_alerts: []}

  - name: any other seed reuse
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="seed_reuse",severity="critical"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchSeedReuse, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchSeedReuse
        exp_alerts:
          - exp_labels: {job: fairwatch, check: seed_reuse, severity: critical, about: casino}
            exp_annotations:
              summary: A round has the same commitment as an earlier one.
              description: "Rounds that repeat an earlier commitment: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchseedreuse
      - {eval_time: 5m, alertname: FairwatchMismatch, exp_alerts: []}

  - name: an episode of voids
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="void_rate",severity="warning"}
        values: 0x4 2x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchVoidRate, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchVoidRate
        exp_alerts:
          - exp_labels: {job: fairwatch, check: void_rate, severity: warning, about: casino}
            exp_annotations:
              summary: More rounds are voided or abandoned than is allowed.
              description: "Open episodes: 2. This is statistical evidence, not proof."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchvoidrate
      - {eval_time: 10m, alertname: FairwatchVoidRate, exp_alerts: []}

  - name: an episode of late starts
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="start_timing",severity="warning"}
        values: 0x4 2x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchStartTiming, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchStartTiming
        exp_alerts:
          - exp_labels: {job: fairwatch, check: start_timing, severity: warning, about: casino}
            exp_annotations:
              summary: Late starts go with results that favour the house.
              description: "Open episodes: 2. This is statistical evidence, not proof."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchstarttiming
      - {eval_time: 10m, alertname: FairwatchStartTiming, exp_alerts: []}

  - name: an episode of losses
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="loss_rate",severity="warning"}
        values: 0x4 2x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchStatisticalSignal, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchStatisticalSignal
        exp_alerts:
          - exp_labels: {job: fairwatch, check: loss_rate, severity: warning, about: casino}
            exp_annotations:
              summary: Results favour the house, or one player, more than chance explains.
              description: "Open episodes of loss_rate: 2. This is statistical evidence, not proof."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchstatisticalsignal
      - {eval_time: 10m, alertname: FairwatchStatisticalSignal, exp_alerts: []}

  - name: changed terms
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="terms_changed",severity="warning"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchTermsChanged, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchTermsChanged
        exp_alerts:
          - exp_labels: {job: fairwatch, check: terms_changed, severity: warning, about: casino}
            exp_annotations:
              summary: Rounds were played under other terms than the usual ones.
              description: "Findings: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchtermschanged

  - name: bank_short fires at once, and ends with its episode
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="bank_short",severity="warning"}
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchBankShort, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchBankShort
        exp_alerts:
          - exp_labels: {job: fairwatch, check: bank_short, severity: warning, about: casino}
            exp_annotations:
              summary: The bank cannot pay what it owes its players.
              description: "Tokens in which it is short: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchbankshort
      - {eval_time: 10m, alertname: FairwatchBankShort, exp_alerts: []}

  - name: unexplained_outflow fires at once, and ends with its episode
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="unexplained_outflow",severity="warning"}
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchUnexplainedOutflow, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchUnexplainedOutflow
        exp_alerts:
          - exp_labels: {job: fairwatch, check: unexplained_outflow, severity: warning, about: casino}
            exp_annotations:
              summary: Money left the bank that no round explains.
              description: "Tokens with such outflows: 1. Large bonuses would look the same."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchunexplainedoutflow
      - {eval_time: 10m, alertname: FairwatchUnexplainedOutflow, exp_alerts: []}

  - name: winnings_unpaid fires at once, and ends with its episode
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="winnings_unpaid",severity="warning"}
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchWinningsUnpaid, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchWinningsUnpaid
        exp_alerts:
          - exp_labels: {job: fairwatch, check: winnings_unpaid, severity: warning, about: casino}
            exp_annotations:
              summary: Wins are announced, and do not reach their players.
              description: "Tokens with unpaid wins: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchwinningsunpaid
      - {eval_time: 10m, alertname: FairwatchWinningsUnpaid, exp_alerts: []}

  - name: a predictable draw
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="entropy_predictable",severity="warning"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchEntropyPredictable, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchEntropyPredictable
        exp_alerts:
          - exp_labels: {job: fairwatch, check: entropy_predictable, severity: warning, about: casino}
            exp_annotations:
              summary: A draw used a value that the seed's holder could know in advance.
              description: "Rounds: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchentropypredictable

  - name: a program that hides its play
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="unaudited_activity",severity="warning"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchUnauditedActivity, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchUnauditedActivity
        exp_alerts:
          - exp_labels: {job: fairwatch, check: unaudited_activity, severity: warning, about: casino}
            exp_annotations:
              summary: Too much of the program's own activity cannot be judged.
              description: "Open episodes: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchunauditedactivity

  - name: an upgrade
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="program_upgraded",severity="warning"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchProgramChanged, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchProgramChanged
        exp_alerts:
          - exp_labels: {job: fairwatch, check: program_upgraded, severity: warning, about: casino}
            exp_annotations:
              summary: The program's code or upgrade authority changed, or it was closed.
              description: "Findings of program_upgraded: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchprogramchanged

  - name: a rule that we could have wrong
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="rule_unconfirmed",severity="warning"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchRuleUnconfirmed, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchRuleUnconfirmed
        exp_alerts:
          - exp_labels: {job: fairwatch, check: rule_unconfirmed, severity: warning, about: watchdog}
            exp_annotations:
              summary: A rule that fairwatch could have wrong did not hold.
              description: "Findings: 2. Their rounds are unverifiable, not mismatches."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchruleunconfirmed

  - name: an event outside the IDL
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="event_undecodable",severity="info"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchEventUndecodable, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchEventUndecodable
        exp_alerts:
          - exp_labels: {job: fairwatch, check: event_undecodable, severity: warning, about: watchdog}
            exp_annotations:
              summary: fairwatch cannot read some of the program's events.
              description: "Findings: 2. The IDL may be out of date."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatcheventundecodable

  - name: truncated logs
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="logs_truncated",severity="info"}
        values: 0x4 2x4
    alert_rule_test:
      - {eval_time: 4m, alertname: FairwatchLogsTruncated, exp_alerts: []}
      - eval_time: 5m
        alertname: FairwatchLogsTruncated
        exp_alerts:
          - exp_labels: {job: fairwatch, check: logs_truncated, severity: info, about: watchdog}
            exp_annotations:
              summary: The RPC node cut some transactions' logs short.
              description: "Transactions whose events may be incomplete: 2."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchlogstruncated

  - name: a round that is swept soon is passed over, and one that is not fires
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="round_overdue",severity="warning"}
        values: 1x3 0 1x9
    alert_rule_test:
      - {eval_time: 3m, alertname: FairwatchRoundOverdue, exp_alerts: []}
      - {eval_time: 9m, alertname: FairwatchRoundOverdue, exp_alerts: []}
      - eval_time: 10m
        alertname: FairwatchRoundOverdue
        exp_alerts:
          - exp_labels: {job: fairwatch, check: round_overdue, severity: warning, about: casino}
            exp_annotations:
              summary: A round is still open after its time-out.
              description: "Overdue rounds: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchroundoverdue

  - name: a witness who differs fires at once
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="witness_mismatch",severity="warning"}
        values: 0x2 1x3
    alert_rule_test:
      - {eval_time: 2m, alertname: FairwatchWitnessMismatch, exp_alerts: []}
      - eval_time: 4m
        alertname: FairwatchWitnessMismatch
        exp_alerts:
          - exp_labels: {job: fairwatch, check: witness_mismatch, severity: warning, about: casino}
            exp_annotations:
              summary: The declared picks differ from a witness's own record.
              description: "Rounds: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchwitnessmismatch

  - name: nodes that disagree fire at once
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="nodes_disagree",severity="warning"}
        values: 0x2 1x3
    alert_rule_test:
      - {eval_time: 2m, alertname: FairwatchNodesDisagree, exp_alerts: []}
      - eval_time: 4m
        alertname: FairwatchNodesDisagree
        exp_alerts:
          - exp_labels: {job: fairwatch, check: nodes_disagree, severity: warning, about: watchdog}
            exp_annotations:
              summary: Nodes give different records of a transaction, and one shows a mismatch.
              description: "Transactions: 1."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchnodesdisagree

  - name: a gap that heals is passed over, and one that stays fires
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",instance="a",check="coverage_gap",severity="info"}
        values: 1x9 0x9 3x20
    alert_rule_test:
      - {eval_time: 9m, alertname: FairwatchCoverageGap, exp_alerts: []}
      - {eval_time: 34m, alertname: FairwatchCoverageGap, exp_alerts: []}
      - eval_time: 35m
        alertname: FairwatchCoverageGap
        exp_alerts:
          - exp_labels: {job: fairwatch, check: coverage_gap, severity: warning, about: watchdog}
            exp_annotations:
              summary: fairwatch could not see part of the program's history.
              description: "Transactions and ranges that are not audited: 3."
              finding_url: ""
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchcoveragegap

  - name: the audit stops at minute 20
    interval: 1m
    input_series:
      - series: fairwatch_audited_slot{job="fairwatch",instance="a"}
        values: 400000000+150x20 400003000x20
      - series: fairwatch_backlog_transactions{job="fairwatch",instance="a"}
        values: 0x20 0+100x20
    alert_rule_test:
      - {eval_time: 20m, alertname: FairwatchAuditStalled, exp_alerts: []}
      - {eval_time: 33m, alertname: FairwatchAuditStalled, exp_alerts: []}
      - eval_time: 36m
        alertname: FairwatchAuditStalled
        exp_alerts: &auditstalled
          - exp_labels: {job: fairwatch, severity: critical, about: watchdog}
            exp_annotations:
              summary: The audit has stopped advancing.
              description: It stands at slot 400003000. This says nothing about the casino.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchauditstalled

  - name: a backfill is no stall while its backlog shrinks
    interval: 1m
    input_series:
      - series: fairwatch_audited_slot{job="fairwatch",instance="a"}
        values: 400003000x50
      - series: fairwatch_backlog_transactions{job="fairwatch",instance="a"}
        values: 90000-240x30 82800x20
    alert_rule_test:
      - {eval_time: 30m, alertname: FairwatchAuditStalled, exp_alerts: []}
      - eval_time: 46m
        alertname: FairwatchAuditStalled
        exp_alerts: *auditstalled

  - name: the audit falls behind from minute 20
    interval: 1m
    input_series:
      - series: fairwatch_chain_slot{job="fairwatch",instance="a"}
        values: 1000+150x45
      - series: fairwatch_audited_slot{job="fairwatch",instance="a"}
        values: 960+150x20 4010+50x25
    alert_rule_test:
      - {eval_time: 20m, alertname: FairwatchAuditLagging, exp_alerts: []}
      - {eval_time: 37m, alertname: FairwatchAuditLagging, exp_alerts: []}
      - eval_time: 40m
        alertname: FairwatchAuditLagging
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: warning, about: watchdog}
            exp_annotations:
              summary: The audit is far behind the chain.
              description: It is 2040 slots behind.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchauditlagging

  - name: the RPC node goes down at minute 10
    interval: 1m
    input_series:
      - series: fairwatch_chain_seen_timestamp_seconds{job="fairwatch",instance="a"}
        values: 0+60x10 600x10
    alert_rule_test:
      - {eval_time: 15m, alertname: FairwatchChainNotSeen, exp_alerts: []}
      - eval_time: 16m
        alertname: FairwatchChainNotSeen
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch does not see the chain move.
              description: Our RPC nodes or our subscriber are down, or the cluster has halted. This says nothing about the casino.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchchainnotseen

  - name: one of two verifiers stalls at minute 10
    interval: 1m
    input_series:
      - series: fairwatch_last_progress_timestamp_seconds{job="fairwatch",instance="a",stage="verifier"}
        values: 0+60x10 600x15
      - series: fairwatch_last_progress_timestamp_seconds{job="fairwatch",instance="b",stage="verifier"}
        values: 0+60x25
    alert_rule_test:
      - {eval_time: 20m, alertname: FairwatchStageStalled, exp_alerts: []}
      - eval_time: 21m
        alertname: FairwatchStageStalled
        exp_alerts:
          - exp_labels: {job: fairwatch, instance: a, stage: verifier, severity: warning, about: watchdog}
            exp_annotations:
              summary: A stage of fairwatch makes no progress.
              description: The verifier on a has stalled.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchstagestalled

  - name: one process cannot keep its request budget
    interval: 1m
    input_series:
      - series: fairwatch_rpc_budget_exceeded{job="fairwatch",instance="a"}
        values: 1x40
      - series: fairwatch_rpc_budget_exceeded{job="fairwatch",instance="b"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 29m, alertname: FairwatchRpcBudgetExceeded, exp_alerts: []}
      - eval_time: 30m
        alertname: FairwatchRpcBudgetExceeded
        exp_alerts:
          - exp_labels: {job: fairwatch, instance: a, severity: warning, about: watchdog}
            exp_annotations:
              summary: The audit needs more requests than rpc_budget allows.
              description: a goes on auditing every round, so the plan may run out.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchrpcbudgetexceeded

  - name: the database blinks, then goes down
    interval: 1m
    input_series:
      - series: fairwatch_store_up{job="fairwatch",instance="a"}
        values: 1 0 0 1 1 0x5
    alert_rule_test:
      - {eval_time: 2m, alertname: FairwatchStoreUnreachable, exp_alerts: []}
      - eval_time: 7m
        alertname: FairwatchStoreUnreachable
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch cannot read its database.
              description: No new finding can reach Prometheus until the database is back.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchstoreunreachable

  - name: lag adds up across verifiers
    interval: 1m
    input_series:
      - series: fairwatch_kafka_consumer_lag{job="fairwatch",instance="a"}
        values: 6000x30
      - series: fairwatch_kafka_consumer_lag{job="fairwatch",instance="b"}
        values: 10x14 6000x15
    alert_rule_test:
      - {eval_time: 24m, alertname: FairwatchConsumerLag, exp_alerts: []}
      - eval_time: 25m
        alertname: FairwatchConsumerLag
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: warning, about: watchdog}
            exp_annotations:
              summary: The verifiers do not keep up with the topic.
              description: "Messages waiting in Kafka: 12000."
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchconsumerlag

  - name: a dead letter fires for an hour
    interval: 1m
    input_series:
      - series: fairwatch_kafka_dead_letters_total{job="fairwatch",instance="a"}
        values: 0x69 1x70
    alert_rule_test:
      - {eval_time: 69m, alertname: FairwatchDeadLetters, exp_alerts: []}
      - eval_time: 70m
        alertname: FairwatchDeadLetters
        exp_alerts: &deadletters
          - exp_labels: {job: fairwatch, severity: warning, about: watchdog}
            exp_annotations:
              summary: A verifier could not read a message from Kafka.
              description: Within the last hour, messages went to the dead-letter topic unaudited.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchdeadletters
      - {eval_time: 135m, alertname: FairwatchDeadLetters, exp_alerts: []}

  - name: a dead letter from before the first scrape fires
    interval: 1m
    input_series:
      - series: fairwatch_kafka_dead_letters_total{job="fairwatch",instance="a"}
        values: 1x70
    alert_rule_test:
      - eval_time: 0m
        alertname: FairwatchDeadLetters
        exp_alerts: *deadletters
      - {eval_time: 65m, alertname: FairwatchDeadLetters, exp_alerts: []}

  - name: one destination is dead from minute 20, and one is only busy
    interval: 1m
    input_series:
      - series: fairwatch_alerts_undelivered{job="fairwatch",instance="a",destination="dead"}
        values: 0x19 4x20
      - series: fairwatch_alerts_oldest_undelivered_timestamp_seconds{job="fairwatch",instance="a",destination="dead"}
        values: 0x19 1200x20
      - series: fairwatch_alerts_undelivered{job="fairwatch",instance="a",destination="busy"}
        values: 9x40
      - series: fairwatch_alerts_oldest_undelivered_timestamp_seconds{job="fairwatch",instance="a",destination="busy"}
        values: 0+60x40
    alert_rule_test:
      - {eval_time: 19m, alertname: FairwatchAlertsUndelivered, exp_alerts: []}
      - {eval_time: 35m, alertname: FairwatchAlertsUndelivered, exp_alerts: []}
      - eval_time: 36m
        alertname: FairwatchAlertsUndelivered
        exp_alerts:
          - exp_labels: {job: fairwatch, destination: dead, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch cannot deliver its own alerts.
              description: "Waiting for dead: 4."
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchalertsundelivered

  - name: a message is set aside
    interval: 1m
    input_series:
      - series: fairwatch_alerts_set_aside_total{job="fairwatch",instance="a",destination="pager"}
        values: 0x70 1x70
    alert_rule_test:
      - {eval_time: 70m, alertname: FairwatchAlertsUndelivered, exp_alerts: []}
      - eval_time: 80m
        alertname: FairwatchAlertsUndelivered
        exp_alerts:
          - exp_labels: {job: fairwatch, destination: pager, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch cannot deliver its own alerts.
              description: "Waiting for pager: 1."
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchalertsundelivered
      - {eval_time: 140m, alertname: FairwatchAlertsUndelivered, exp_alerts: []}

  - name: a process restarts, then dies
    interval: 1m
    input_series:
      - series: up{job="fairwatch",instance="a"}
        values: 1 0 0 1 1 0x9
    alert_rule_test:
      - {eval_time: 2m, alertname: FairwatchTargetDown, exp_alerts: []}
      - {eval_time: 9m, alertname: FairwatchTargetDown, exp_alerts: []}
      - eval_time: 10m
        alertname: FairwatchTargetDown
        exp_alerts:
          - exp_labels: {job: fairwatch, instance: a, severity: warning, about: watchdog}
            exp_annotations:
              summary: A fairwatch process does not answer.
              description: Prometheus cannot scrape a.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchtargetdown

  - name: the web role vanishes while a verifier lives on
    interval: 1m
    input_series:
      - series: fairwatch_store_up{job="fairwatch",instance="a"}
        values: 1x4 stale
      - series: up{job="fairwatch",instance="b"}
        values: 1x15
    alert_rule_test:
      - {eval_time: 9m, alertname: FairwatchAbsent, exp_alerts: []}
      - eval_time: 10m
        alertname: FairwatchAbsent
        exp_alerts:
          - exp_labels: {job: fairwatch, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch has vanished from Prometheus.
              description: No process with the web role is scraped, so no new finding can alert.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchabsent

  - name: the monitor is scaled to zero
    interval: 1m
    input_series:
      - series: fairwatch_last_progress_timestamp_seconds{job="fairwatch",instance="a",stage="subscriber"}
        values: 0+60x15
      - series: fairwatch_last_progress_timestamp_seconds{job="fairwatch",instance="a",stage="verifier"}
        values: 0+60x15
      - series: fairwatch_last_progress_timestamp_seconds{job="fairwatch",instance="a",stage="monitor"}
        values: 0+60x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: FairwatchRoleMissing, exp_alerts: []}
      - eval_time: 10m
        alertname: FairwatchRoleMissing
        exp_alerts:
          - exp_labels: {job: fairwatch, stage: monitor, severity: critical, about: watchdog}
            exp_annotations:
              summary: One of fairwatch's roles is not running.
              description: No monitor is scraped. Without one, new findings cannot alert.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchrolemissing

  - name: each casino's alert leads to its own finding, and a count covers only its own casino
    interval: 1m
    input_series:
      - series: fairwatch_open_findings{job="fairwatch",casino="a",check="board_mismatch",severity="critical"}
        values: 3x2
      - series: fairwatch_newest_finding_info{job="fairwatch",casino="a",check="board_mismatch",url="https://a.example/findings/aa"}
        values: 1x2
      - series: job_check:fairwatch_open_findings:acknowledged{job="fairwatch",casino="a",check="board_mismatch"}
        values: 3x2
      - series: fairwatch_open_findings{job="fairwatch",casino="b",check="board_mismatch",severity="critical"}
        values: 1x2
      - series: fairwatch_newest_finding_info{job="fairwatch",casino="b",check="board_mismatch",url="https://b.example/findings/bb"}
        values: 1x2
    alert_rule_test:
      - eval_time: 1m
        alertname: FairwatchMismatch
        exp_alerts:
          - exp_labels: {job: fairwatch, casino: b, check: board_mismatch, severity: critical, about: casino}
            exp_annotations:
              summary: A round does not match its re-derivation.
              description: "Rounds that failed board_mismatch: 1."
              finding_url: https://b.example/findings/bb
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchmismatch

  - name: one of two casinos leaves service discovery
    interval: 1m
    input_series:
      - series: fairwatch_store_up{job="fairwatch",casino="a"}
        values: 1x70
      - series: fairwatch_store_up{job="fairwatch",casino="b"}
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: FairwatchAbsent, exp_alerts: []}
      - eval_time: 70m
        alertname: FairwatchAbsent
        exp_alerts:
          - exp_labels: {job: fairwatch, casino: b, severity: critical, about: watchdog}
            exp_annotations:
              summary: fairwatch has vanished from Prometheus.
              description: No process with the web role is scraped, so no new finding can alert.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchabsent

  - name: two programs are scraped with no casino label, until each is given one
    interval: 1m
    input_series:
      - series: fairwatch_program_info{job="fairwatch",instance="a",program="A"}
        values: 1x11 stale
      - series: fairwatch_program_info{job="fairwatch",instance="b",program="B"}
        values: 1x11 stale
      - series: fairwatch_program_info{job="fairwatch",instance="a",casino="a",program="A"}
        values: _x12 1x20
      - series: fairwatch_program_info{job="fairwatch",instance="b",casino="b",program="B"}
        values: _x12 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: FairwatchCasinosMerged, exp_alerts: []}
      - eval_time: 10m
        alertname: FairwatchCasinosMerged
        exp_alerts: &merged
          - exp_labels: {job: fairwatch, severity: critical, about: watchdog}
            exp_annotations:
              summary: Prometheus cannot tell the casinos apart, so one can hide another's trouble.
              description: Give each casino's targets a `casino` label of its own.
              runbook_url: http://127.0.0.1:8780/runbook#fairwatchcasinosmerged
      - {eval_time: 30m, alertname: FairwatchCasinosMerged, exp_alerts: []}

  - name: only some targets have a casino label
    interval: 1m
    input_series:
      - series: up{job="fairwatch",instance="a",casino="a"}
        values: 1x10
      - series: up{job="fairwatch",instance="b"}
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: FairwatchCasinosMerged
        exp_alerts: *merged
