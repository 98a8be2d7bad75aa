# Prometheus alert rules for pools, commands and jobs. Add this file to rule_files, and
# tune the thresholds. Check changes with: promtool test rules alerts_test.yml
groups:
  - name: poolfx
    rules:
      - alert: PoolRejectingTasks
        expr: rate(executor_rejected_tasks_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} rejects {{ $value | humanize }} tasks a second."

      - alert: PoolDroppingTasks
        expr: rate(executor_dropped_tasks_total[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} drops {{ $value | humanize }} accepted tasks a second."

      # All workers are busy and the queue is nine tenths full, or submitters
      # wait. A pool with no queue shows up as rejecting instead.
      - alert: PoolSaturated
        expr: |
          (
            executor_active_threads >= executor_pool_max_threads
            and executor_queued_tasks > 0
            and executor_queued_tasks >= 9 * executor_queue_remaining_tasks
          )
          or executor_blocked_submitters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} has no room."

      # The warning that an unbounded queue can give.
      - alert: PoolQueueWaitHigh
        expr: histogram_quantile(0.99, rate(executor_idle_seconds_bucket[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tasks of pool {{ $labels.name }} on {{ $labels.instance }} wait over 10 s for a worker."

      - alert: PoolTaskStuck
        expr: executor_stuck_tasks > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} has {{ $value }} stuck. The actuator shows their stacks."

      - alert: PoolTasksFailing
        expr: rate(executor_failed_tasks_total[5m]) / rate(executor_completed_tasks_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tasks of pool {{ $labels.name }} on {{ $labels.instance }} fail."

      # Not closed, since a probe makes an open breaker half-open for a moment. Only
      # a call can close a breaker, so one that nobody calls stays open, and harms nobody.
      - alert: CommandBreakerOpen
        expr: |
          min without (state) (command_breaker_state{state="closed"}) == 0
          and
          sum without (outcome) (rate(command_calls_total{outcome="short_circuited"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The breaker of command {{ $labels.name }} on {{ $labels.instance }} is open."

      - alert: CommandErrors
        expr: |
          sum without (outcome) (rate(command_calls_total{outcome=~"failure|panic|timeout|rejected"}[5m]))
          /
          sum without (outcome) (rate(command_calls_total{outcome=~"success|failure|panic|timeout|rejected"}[5m]))
          > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of command {{ $labels.name }} on {{ $labels.instance }} are errors."

      # A dependency that hangs looks like this if its callers give up before the command does.
      - alert: CommandCallsCanceled
        expr: |
          sum without (outcome) (rate(command_calls_total{outcome="canceled"}[5m]))
          /
          sum without (outcome) (rate(command_calls_total{outcome!~"short_circuited|rejected"}[5m]))
          > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers give up on {{ $value | humanizePercentage }} of the calls of command {{ $labels.name }} on {{ $labels.instance }}."

      # Of a fleet-wide job, only the process that ran it last reports a failure.
      - alert: JobFailing
        expr: max by (job, name) (executor_job_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The latest run of job {{ $labels.name }} failed."

      - alert: JobSkipped
        expr: increase(executor_job_skipped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} on {{ $labels.instance }} has skipped a time. The actuator says why."

      # This fits any schedule, and a paused job is never overdue.
      - alert: JobOverdue
        expr: executor_job_overdue_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.name }} on {{ $labels.instance }} was due {{ $value | humanizeDuration }} ago, and has not run."
