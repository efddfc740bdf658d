# Findings that you have dealt with. A mismatch or a program change stays on record for good, so
# its alert fires until it is counted here, and fires again at the next one.
#
# Write one rule for each check, with its number of open findings, and reload Prometheus.

groups:
  - name: fairwatch-acknowledged
    rules:
#     - record: job_check:fairwatch_open_findings:acknowledged
#       labels: {job: fairwatch, check: board_mismatch}
#       expr: vector(1)
