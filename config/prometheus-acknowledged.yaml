# Counts of findings that you have dealt with: an alert fires only for those beyond its count.
# Prefer `fairwatch findings acknowledge`, which needs no reload and records who, when and why.
#
# Write one rule for each check, with its number of open findings, and reload Prometheus.
# Where the targets have a `casino` label, add it to the rule's labels, or the count covers nothing.

groups:
  - name: fairwatch-acknowledged
    rules:
#     - record: job_check:fairwatch_open_findings:acknowledged
#       labels: {job: fairwatch, check: board_mismatch}
#       expr: vector(1)
