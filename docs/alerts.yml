# Prometheus alert rules for pools, commands, batchers, jobs and feeds. Add this file to rule_files,
# and tune the thresholds. Check changes with: promtool test rules alerts_test.yml
groups:
  - name: poolfx
    rules:
      - alert: PoolRejectingTasks
        expr: rate(executor_rejected_tasks_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} rejects {{ $value | humanize }} tasks a second."

      # Expired tasks count as dropped too, but have the next alert.
      - alert: PoolDroppingTasks
        expr: |
          rate(executor_dropped_tasks_total[2m]) > 0
          unless rate(executor_expired_tasks_total[2m]) > 0.9 * rate(executor_dropped_tasks_total[2m])
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} drops {{ $value | humanize }} accepted tasks a second."

      - alert: PoolTasksExpiring
        expr: rate(executor_expired_tasks_total[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} tasks a second expire before pool {{ $labels.name }} on {{ $labels.instance }} can start them."

      # All workers are busy and the queue is nine tenths full, or submitters
      # wait. A pool with no queue shows up as rejecting instead.
      - alert: PoolSaturated
        expr: |
          (
            executor_active_threads >= executor_pool_limit_threads
            and executor_queued_tasks > 0
            and executor_queued_tasks >= 9 * executor_queue_remaining_tasks
          )
          or executor_blocked_submitters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} has no room."

      # An adaptive pool's tasks wait, and more workers have not slowed them down.
      - alert: PoolAtCeiling
        expr: avg_over_time(executor_pool_at_ceiling[5m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} would grow, but for its maximum size."

      # Tasks that wait for a key, a delay or a backoff take nine tenths of the queue,
      # though the workers may be idle. A queue with no room left may be no queue at
      # all, and such a pool is full only with as many tasks as it may have workers.
      - alert: PoolFullOfDeferredTasks
        expr: |
          executor_deferred_tasks > 0
          and executor_deferred_tasks >= 0.9 * (executor_queued_tasks + executor_queue_remaining_tasks)
          and (
            executor_queue_remaining_tasks > 0
            or executor_active_threads + executor_queued_tasks >= executor_pool_limit_threads
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} is full of tasks that cannot start yet. The actuator shows why."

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

      # PoolTasksFailing counts only a task's last attempt.
      - alert: PoolRetryStorm
        expr: rate(executor_retried_tasks_total[5m]) > rate(executor_completed_tasks_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} makes {{ $value | humanize }} retries a second, more than it completes tasks."

      # A pause that someone has forgotten.
      - alert: PoolPaused
        expr: executor_pool_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.name }} on {{ $labels.instance }} has been paused for half an hour."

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

      # Callers cancel, or reach their own deadlines before the command's timeout, and so get no fallback.
      # The breaker never counts the first, and counts the second once no call succeeds.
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

      # One batch is enough, since its items had been accepted. OnAbandon may have saved them.
      # increase misses what happens before the first scrape, so the other lines are for a series
      # that is new, and for a process that has restarted.
      - alert: BatchesFailing
        expr: |
          increase(executor_batcher_batches_total{outcome="failure"}[15m]) > 0
          or (executor_batcher_batches_total{outcome="failure"} > 0 unless last_over_time(executor_batcher_batches_total{outcome="failure"}[1h] offset 15m))
          or (executor_batcher_batches_total{outcome="failure"} > 0 and on (job, instance) time() - process_start_time_seconds < 900)
        labels: {severity: critical}
        annotations:
          summary: "Batcher {{ $labels.name }} on {{ $labels.instance }} has given up on a batch."

      # Its flush is too slow, hangs, or is being retried.
      - alert: BatcherSaturated
        expr: executor_batcher_blocked_callers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Batcher {{ $labels.name }} on {{ $labels.instance }} is at its capacity, and callers wait to add items."

      # Every process of a fleet may report the same failure.
      - alert: JobFailing
        expr: max by (job, name) (executor_job_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The latest run of job {{ $labels.name }} failed."

      # The three lines are as in BatchesFailing.
      - alert: JobSkipped
        expr: |
          increase(executor_job_skipped_total[15m]) > 0
          or (executor_job_skipped_total > 0 unless last_over_time(executor_job_skipped_total[1h] offset 15m))
          or (executor_job_skipped_total > 0 and on (job, instance) time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} on {{ $labels.instance }} has skipped a time. The actuator says why."

      # This fits any schedule, and a paused job is never overdue.
      - alert: JobOverdue
        expr: executor_job_overdue_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.name }} on {{ $labels.instance }} was due {{ $value | humanizeDuration }} ago, and has not run."

      - alert: FeedDown
        expr: natsfx_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Feed {{ $labels.stream }}.{{ $labels.consumer }} on {{ $labels.instance }} is down. The actuator says why."

      - alert: FeedMessagesFailing
        expr: |
          sum without (outcome) (rate(natsfx_messages_total{outcome=~"retried|poisoned|exhausted"}[5m]))
          /
          sum without (outcome) (rate(natsfx_messages_total{outcome!="returned"}[5m]))
          > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the deliveries of feed {{ $labels.stream }}.{{ $labels.consumer }} on {{ $labels.instance }} fail."

      # The rest read the whole fleet's figures, so they fire once however many processes there are.
      - alert: FeedHasDeadLetters
        expr: max by (job, stream, consumer) (natsfx_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "Feed {{ $labels.stream }}.{{ $labels.consumer }} has given up on {{ $value }} messages. Mend the cause, and replay them."

      - alert: FeedStalled
        expr: max by (job, stream, consumer) (natsfx_stalled) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Feed {{ $labels.stream }}.{{ $labels.consumer }} has reached MaxAckPending, and its backlog stands still."

      - alert: FeedPartitionBlocked
        expr: max by (job, stream, consumer) (natsfx_blocked_partitions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Feed {{ $labels.stream }}.{{ $labels.consumer }} has {{ $value }} partitions that wait for a failing message."

      - alert: FeedPaused
        expr: max by (job, stream, consumer) (natsfx_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Feed {{ $labels.stream }}.{{ $labels.consumer }} has been paused for half an hour."
