# Each rule gets series that must fire it and series that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'executor_rejected_tasks_total{instance="shop",name="steady"}', values: 0+120x15}
      - {series: 'executor_rejected_tasks_total{instance="shop",name="burst"}', values: 0+0x12 500+0x2}
    alert_rule_test:
      - alertname: PoolRejectingTasks
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: steady, severity: critical}
            exp_annotations: {summary: "Pool steady on shop rejects 2 tasks a second."}

  - interval: 1m
    input_series:
      - {series: 'executor_dropped_tasks_total{instance="shop",name="steady"}', values: 0+120x15}
      - {series: 'executor_dropped_tasks_total{instance="shop",name="burst"}', values: 0+0x12 500+0x2}
    alert_rule_test:
      - alertname: PoolDroppingTasks
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: steady, severity: warning}
            exp_annotations: {summary: "Pool steady on shop drops 2 accepted tasks a second."}

  - interval: 1m
    input_series:
      - {series: 'executor_pool_at_ceiling{instance="shop",name="held"}', values: 1+0x15}
      - {series: 'executor_pool_at_ceiling{instance="shop",name="burst"}', values: 0+0x11 1+0x3}
    alert_rule_test:
      - alertname: PoolAtCeiling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: held, severity: warning}
            exp_annotations: {summary: "Pool held on shop would grow, but for its maximum size."}

  - interval: 1m
    input_series:
      - {series: 'executor_active_threads{instance="shop",name="full"}', values: 8+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="full"}', values: 8+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="full"}', values: 95+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="full"}', values: 5+0x15}
      - {series: 'executor_active_threads{instance="shop",name="roomy"}', values: 8+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="roomy"}', values: 8+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="roomy"}', values: 50+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="roomy"}', values: 50+0x15}
      - {series: 'executor_active_threads{instance="shop",name="loops"}', values: 8+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="loops"}', values: 8+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="loops"}', values: 0+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="loops"}', values: 0+0x15}
      - {series: 'executor_active_threads{instance="shop",name="growing"}', values: 4+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="growing"}', values: 8+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="growing"}', values: 100+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="growing"}', values: 0+0x15}
      - {series: 'executor_blocked_submitters{instance="shop",name="blocked"}', values: 3+0x15}
    alert_rule_test:
      - alertname: PoolSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: full, severity: warning}
            exp_annotations: {summary: "Pool full on shop has no room."}
          - exp_labels: {instance: shop, name: blocked, severity: warning}
            exp_annotations: {summary: "Pool blocked on shop has no room."}

  - interval: 1m
    input_series:
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="slow",le="10"}', values: 0+50x15}
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="slow",le="25"}', values: 0+100x15}
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="slow",le="+Inf"}', values: 0+100x15}
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="quick",le="10"}', values: 0+100x15}
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="quick",le="25"}', values: 0+100x15}
      - {series: 'executor_idle_seconds_bucket{instance="shop",name="quick",le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - alertname: PoolQueueWaitHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: slow, severity: warning}
            exp_annotations: {summary: "Tasks of pool slow on shop wait over 10 s for a worker."}

  - interval: 1m
    input_series:
      - {series: 'executor_stuck_tasks{instance="shop",name="hung"}', values: 2+0x15}
      - {series: 'executor_stuck_tasks{instance="shop",name="briefly"}', values: 0+0x14 1}
    alert_rule_test:
      - alertname: PoolTaskStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: hung, severity: warning}
            exp_annotations: {summary: "Pool hung on shop has 2 stuck. The actuator shows their stacks."}

  - interval: 1m
    input_series:
      - {series: 'executor_failed_tasks_total{instance="shop",name="broken"}', values: 0+25x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="broken"}', values: 0+100x15}
      - {series: 'executor_failed_tasks_total{instance="shop",name="fine"}', values: 0+5x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="fine"}', values: 0+100x15}
      - {series: 'executor_failed_tasks_total{instance="shop",name="idle"}', values: 0+0x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="idle"}', values: 0+0x15}
    alert_rule_test:
      - alertname: PoolTasksFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: broken, severity: warning}
            exp_annotations: {summary: "25% of the tasks of pool broken on shop fail."}

  - interval: 1m
    input_series:
      - {series: 'executor_dropped_tasks_total{instance="shop",name="late"}', values: 0+120x15}
      - {series: 'executor_expired_tasks_total{instance="shop",name="late"}', values: 0+120x15}
      - {series: 'executor_dropped_tasks_total{instance="shop",name="both"}', values: 0+120x15}
      - {series: 'executor_expired_tasks_total{instance="shop",name="both"}', values: 0+60x15}
      - {series: 'executor_expired_tasks_total{instance="shop",name="burst"}', values: 0+0x12 500+0x2}
    alert_rule_test:
      - alertname: PoolTasksExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: late, severity: warning}
            exp_annotations: {summary: "2 tasks a second expire before pool late on shop can start them."}
          - exp_labels: {instance: shop, name: both, severity: warning}
            exp_annotations: {summary: "1 tasks a second expire before pool both on shop can start them."}
      - alertname: PoolDroppingTasks
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: both, severity: warning}
            exp_annotations: {summary: "Pool both on shop drops 2 accepted tasks a second."}

  - interval: 1m
    input_series:
      - {series: 'executor_deferred_tasks{instance="shop",name="full"}', values: 100+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="full"}', values: 100+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="full"}', values: 0+0x15}
      - {series: 'executor_active_threads{instance="shop",name="full"}', values: 1+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="full"}', values: 8+0x15}
      - {series: 'executor_deferred_tasks{instance="shop",name="nearly"}', values: 95+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="nearly"}', values: 95+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="nearly"}', values: 5+0x15}
      - {series: 'executor_active_threads{instance="shop",name="nearly"}', values: 0+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="nearly"}', values: 200+0x15}
      - {series: 'executor_deferred_tasks{instance="shop",name="roomy"}', values: 50+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="roomy"}', values: 50+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="roomy"}', values: 50+0x15}
      - {series: 'executor_active_threads{instance="shop",name="roomy"}', values: 0+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="roomy"}', values: 8+0x15}
      - {series: 'executor_deferred_tasks{instance="shop",name="ready"}', values: 5+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="ready"}', values: 100+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="ready"}', values: 0+0x15}
      - {series: 'executor_active_threads{instance="shop",name="ready"}', values: 8+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="ready"}', values: 8+0x15}
      - {series: 'executor_deferred_tasks{instance="shop",name="handoff"}', values: 3+0x15}
      - {series: 'executor_queued_tasks{instance="shop",name="handoff"}', values: 3+0x15}
      - {series: 'executor_queue_remaining_tasks{instance="shop",name="handoff"}', values: 0+0x15}
      - {series: 'executor_active_threads{instance="shop",name="handoff"}', values: 2+0x15}
      - {series: 'executor_pool_limit_threads{instance="shop",name="handoff"}', values: 50+0x15}
    alert_rule_test:
      - alertname: PoolFullOfDeferredTasks
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: full, severity: warning}
            exp_annotations: {summary: "Pool full on shop is full of tasks that cannot start yet. The actuator shows why."}
          - exp_labels: {instance: shop, name: nearly, severity: warning}
            exp_annotations: {summary: "Pool nearly on shop is full of tasks that cannot start yet. The actuator shows why."}

  - interval: 1m
    input_series:
      - {series: 'executor_retried_tasks_total{instance="shop",name="storm"}', values: 0+600x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="storm"}', values: 0+60x15}
      - {series: 'executor_retried_tasks_total{instance="shop",name="flaky"}', values: 0+15x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="flaky"}', values: 0+60x15}
      - {series: 'executor_retried_tasks_total{instance="shop",name="idle"}', values: 0+0x15}
      - {series: 'executor_completed_tasks_total{instance="shop",name="idle"}', values: 0+0x15}
    alert_rule_test:
      - alertname: PoolRetryStorm
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: storm, severity: warning}
            exp_annotations: {summary: "Pool storm on shop makes 10 retries a second, more than it completes tasks."}

  - interval: 1m
    input_series:
      - {series: 'command_breaker_state{instance="shop",name="down",state="closed"}', values: 1+0x9 0+0x5}
      - {series: 'command_breaker_state{instance="shop",name="recovered",state="closed"}', values: 0+0x9 1+0x5}
      - {series: 'command_breaker_state{instance="shop",name="recovered",state="open"}', values: 1+0x9 0+0x5}
      - {series: 'command_breaker_state{instance="shop",name="idle",state="closed"}', values: 1+0x9 0+0x5}
      - {series: 'command_calls_total{instance="shop",name="down",outcome="short_circuited"}', values: 0+0x9 6+6x5}
      - {series: 'command_calls_total{instance="shop",name="recovered",outcome="short_circuited"}', values: 0+6x15}
      - {series: 'command_calls_total{instance="shop",name="idle",outcome="short_circuited"}', values: 0+0x9 500+0x5}
    alert_rule_test:
      - {alertname: CommandBreakerOpen, eval_time: 11m, exp_alerts: []} # not even just after the idle one's burst
      - alertname: CommandBreakerOpen
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: down, severity: critical}
            exp_annotations: {summary: "The breaker of command down on shop is open."}

  - interval: 1m
    input_series:
      - {series: 'command_calls_total{instance="shop",name="flaky",outcome="success"}', values: 0+60x15}
      - {series: 'command_calls_total{instance="shop",name="flaky",outcome="timeout"}', values: 0+30x15}
      - {series: 'command_calls_total{instance="shop",name="flaky",outcome="failure"}', values: 0+30x15}
      - {series: 'command_calls_total{instance="shop",name="misused",outcome="success"}', values: 0+60x15}
      - {series: 'command_calls_total{instance="shop",name="misused",outcome="failure"}', values: 0+0x15}
      - {series: 'command_calls_total{instance="shop",name="misused",outcome="bad_request"}', values: 0+60x15}
    alert_rule_test:
      - alertname: CommandErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: flaky, severity: warning}
            exp_annotations: {summary: "50% of the calls of command flaky on shop are errors."}

  - interval: 1m
    input_series:
      - {series: 'command_calls_total{instance="shop",name="hung",outcome="success"}', values: 0+20x15}
      - {series: 'command_calls_total{instance="shop",name="hung",outcome="canceled"}', values: 0+60x15}
      - {series: 'command_calls_total{instance="shop",name="hung",outcome="short_circuited"}', values: 0+600x15}
      - {series: 'command_calls_total{instance="shop",name="fine",outcome="success"}', values: 0+60x15}
      - {series: 'command_calls_total{instance="shop",name="fine",outcome="canceled"}', values: 0+20x15}
      - {series: 'command_calls_total{instance="shop",name="idle",outcome="canceled"}', values: 9+0x15}
    alert_rule_test:
      - alertname: CommandCallsCanceled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: hung, severity: warning}
            exp_annotations: {summary: "Callers give up on 75% of the calls of command hung on shop."}

  - interval: 1m
    input_series:
      - {series: 'executor_job_failing{job="shop",instance="a",name="nightly"}', values: 1+0x15}
      - {series: 'executor_job_failing{job="shop",instance="a",name="fleetwide"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'executor_job_failing{job="shop",instance="b",name="fleetwide"}', values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - {series: 'executor_job_failing{job="shop",instance="a",name="blip"}', values: 0+0x13 1 1}
    alert_rule_test:
      - alertname: JobFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: shop, name: nightly, severity: warning}
            exp_annotations: {summary: "The latest run of job nightly failed."}
          - exp_labels: {job: shop, name: fleetwide, severity: warning}
            exp_annotations: {summary: "The latest run of job fleetwide failed."}

  - interval: 1m
    input_series:
      - {series: 'executor_job_skipped_total{instance="shop",name="lately"}', values: 0+0x24 1+0x5}
      - {series: 'executor_job_skipped_total{instance="shop",name="earlier"}', values: 0+0x4 7+0x25}
    alert_rule_test:
      - alertname: JobSkipped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: shop, name: lately, severity: warning}
            exp_annotations: {summary: "Job lately on shop has skipped a time. The actuator says why."}

  - interval: 1m
    input_series:
      - {series: 'executor_job_overdue_seconds{instance="shop",name="hung"}', values: 0+60x15}
      - {series: 'executor_job_overdue_seconds{instance="shop",name="slow"}', values: 0+0x13 60 120}
    alert_rule_test:
      - alertname: JobOverdue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: shop, name: hung, severity: critical}
            exp_annotations: {summary: "Job hung on shop was due 15m 0s ago, and has not run."}

  - interval: 1m
    input_series:
      - {series: 'executor_batcher_batches_total{instance="shop",name="lately",outcome="failure"}', values: 0+0x24 1+0x5}
      - {series: 'executor_batcher_batches_total{instance="shop",name="earlier",outcome="failure"}', values: 0+0x4 7+0x25}
      - {series: 'executor_batcher_batches_total{instance="shop",name="earlier",outcome="success"}', values: 0+60x30}
      - {series: 'executor_batcher_blocked_callers{instance="shop",name="hung"}', values: 3+0x30}
      - {series: 'executor_batcher_blocked_callers{instance="shop",name="burst"}', values: 0+0x28 9 9}
    alert_rule_test:
      - alertname: BatchesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: shop, name: lately, outcome: failure, severity: critical}
            exp_annotations: {summary: "Batcher lately on shop has given up on a batch."}
      - alertname: BatcherSaturated
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: shop, name: hung, severity: warning}
            exp_annotations: {summary: "Batcher hung on shop is at its capacity, and callers wait to add items."}

  # What happens before a series is first scraped, or between a restart and the next scrape, is no increase.
  - interval: 1m
    input_series:
      - {series: 'executor_batcher_batches_total{instance="shop",name="new",outcome="failure"}', values: _x55 1+0x5}
      - {series: 'executor_batcher_batches_total{instance="shop",name="new",outcome="success"}', values: _x55 9+0x5}
      - {series: 'executor_batcher_batches_total{instance="shop",name="fine",outcome="failure"}', values: _x55 0+0x5}
      - {series: 'executor_batcher_batches_total{instance="shop",name="old",outcome="failure"}', values: 1+0x60}
      - {series: 'executor_batcher_batches_total{instance="shop",name="gap",outcome="failure"}', values: 1+0x30 _x20 1+0x9}
      - {series: 'executor_batcher_batches_total{instance="restarted",name="again",outcome="failure"}', values: 1+0x60}
      - {series: 'executor_job_skipped_total{instance="shop",name="new"}', values: _x55 1+0x5}
      - {series: 'executor_job_skipped_total{instance="shop",name="fine"}', values: _x55 0+0x5}
      - {series: 'executor_job_skipped_total{instance="shop",name="old"}', values: 1+0x60}
      - {series: 'executor_job_skipped_total{instance="shop",name="gap"}', values: 1+0x30 _x20 1+0x9}
      - {series: 'executor_job_skipped_total{instance="restarted",name="again"}', values: 1+0x60}
      - {series: 'process_start_time_seconds{instance="shop"}', values: 0+0x60}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: 0+0x54 3290+0x5}
    alert_rule_test:
      - alertname: BatchesFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {instance: shop, name: new, outcome: failure, severity: critical}
            exp_annotations: {summary: "Batcher new on shop has given up on a batch."}
          - exp_labels: {instance: restarted, name: again, outcome: failure, severity: critical}
            exp_annotations: {summary: "Batcher again on restarted has given up on a batch."}
      - alertname: JobSkipped
        eval_time: 60m
        exp_alerts:
          - exp_labels: {instance: shop, name: new, severity: warning}
            exp_annotations: {summary: "Job new on shop has skipped a time. The actuator says why."}
          - exp_labels: {instance: restarted, name: again, severity: warning}
            exp_annotations: {summary: "Job again on restarted has skipped a time. The actuator says why."}

  - interval: 1m
    input_series:
      - {series: 'natsfx_up{instance="a",stream="S",consumer="down"}', values: 0+0x40}
      - {series: 'natsfx_up{instance="a",stream="S",consumer="blip"}', values: 1+0x39 0}
      - {series: 'natsfx_messages_total{instance="a",stream="S",consumer="bad",outcome="acked"}', values: 0+60x40}
      - {series: 'natsfx_messages_total{instance="a",stream="S",consumer="bad",outcome="retried"}', values: 0+60x40}
      - {series: 'natsfx_messages_total{instance="a",stream="S",consumer="fine",outcome="acked"}', values: 0+600x40}
      - {series: 'natsfx_messages_total{instance="a",stream="S",consumer="fine",outcome="retried"}', values: 0+6x40}
      - {series: 'natsfx_messages_total{instance="a",stream="S",consumer="fine",outcome="returned"}', values: 0+600x40}
      - {series: 'natsfx_dead_letters{instance="a",stream="S",consumer="bad"}', values: 3+0x40}
      - {series: 'natsfx_dead_letters{instance="b",stream="S",consumer="bad"}', values: 3+0x40}
      - {series: 'natsfx_dead_letters{instance="a",stream="S",consumer="replayed"}', values: 3+0x30 0+0x9}
      - {series: 'natsfx_stalled{instance="a",stream="S",consumer="bad"}', values: 1+0x40}
      - {series: 'natsfx_stalled{instance="b",stream="S",consumer="bad"}', values: 1+0x40}
      - {series: 'natsfx_stalled{instance="a",stream="S",consumer="blip"}', values: 0+0x37 1+0x2}
      - {series: 'natsfx_blocked_partitions{instance="a",stream="S",consumer="bad"}', values: 2+0x40}
      - {series: 'natsfx_blocked_partitions{instance="b",stream="S",consumer="bad"}', values: 2+0x40}
      - {series: 'natsfx_blocked_partitions{instance="a",stream="S",consumer="blip"}', values: 0+0x37 2+0x2}
      - {series: 'natsfx_paused{instance="a",stream="S",consumer="bad"}', values: 1+0x40}
      - {series: 'natsfx_paused{instance="b",stream="S",consumer="bad"}', values: 1+0x40}
      - {series: 'natsfx_paused{instance="a",stream="S",consumer="blip"}', values: 0+0x37 1+0x2}
      - {series: 'executor_pool_paused{instance="a",name="forgotten"}', values: 1+0x40}
      - {series: 'executor_pool_paused{instance="a",name="lately"}', values: 0+0x20 1+0x19}
    alert_rule_test:
      - alertname: FeedDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, stream: S, consumer: down, severity: critical}
            exp_annotations: {summary: "Feed S.down on a is down. The actuator says why."}
      - alertname: FeedMessagesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, stream: S, consumer: bad, severity: warning}
            exp_annotations: {summary: "50% of the deliveries of feed S.bad on a fail."}
      - alertname: FeedHasDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: {stream: S, consumer: bad, severity: warning}
            exp_annotations: {summary: "Feed S.bad has given up on 3 messages. Mend the cause, and replay them."}
      - alertname: FeedStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {stream: S, consumer: bad, severity: critical}
            exp_annotations: {summary: "Feed S.bad has reached MaxAckPending, and its backlog stands still."}
      - alertname: FeedPartitionBlocked
        eval_time: 40m
        exp_alerts:
          - exp_labels: {stream: S, consumer: bad, severity: warning}
            exp_annotations: {summary: "Feed S.bad has 2 partitions that wait for a failing message."}
      - alertname: FeedPaused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {stream: S, consumer: bad, severity: warning}
            exp_annotations: {summary: "Feed S.bad has been paused for half an hour."}
      - alertname: PoolPaused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, name: forgotten, severity: warning}
            exp_annotations: {summary: "Pool forgotten on a has been paused for half an hour."}
