# An example route for prometheus-rules.yaml. Replace the three URLs with your own receivers.

route:
  receiver: auditors
  group_by: [alertname, namespace, job, casino]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 1d
  routes:
    # Proof goes out at once. It stays true, so a daily reminder is enough.
    - matchers: ['about="casino"', 'severity="critical"']
      receiver: on-call
      group_wait: 0s
      continue: true
    - matchers: ['about="casino"']
      receiver: auditors
    # Our own trouble never reaches those who follow the casino.
    - matchers: ['about="watchdog"', 'severity="critical"']
      receiver: on-call
      repeat_interval: 4h
    - matchers: ['about="watchdog"']
      receiver: operators

# One outage, one page: a cause mutes its symptoms, at its own casino alone.
inhibit_rules:
  - source_matchers: ['alertname="FairwatchAbsent"']
    target_matchers: ['alertname="FairwatchRoleMissing"']
    equal: [namespace, job, casino]
  - source_matchers:
      - alertname=~"FairwatchChainNotSeen|FairwatchStoreUnreachable|FairwatchRoleMissing"
    target_matchers:
      - alertname=~"FairwatchAuditStalled|FairwatchAuditLagging|FairwatchStageStalled"
    equal: [namespace, job, casino]
  - source_matchers: ['alertname="FairwatchAuditStalled"']
    target_matchers: ['alertname="FairwatchAuditLagging"']
    equal: [namespace, job, casino]

receivers:
  - name: on-call
    webhook_configs:
      - url: http://127.0.0.1:9000/on-call
  - name: auditors
    webhook_configs:
      - url: http://127.0.0.1:9000/auditors
  - name: operators
    webhook_configs:
      - url: http://127.0.0.1:9000/operators
