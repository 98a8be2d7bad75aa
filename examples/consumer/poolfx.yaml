# Edit this file while the example runs: the log shows each change.
poolfx:
  executors:
    consumerQueueThreadPool:
      core-size: 5
      max-size: 0 # the same as core-size
      queue-capacity: 5 # 0 for direct hand-off, or unbounded
      rejection: abort
      thread-name-format: consumer-queue-thread-%d
    OrderPool:
      core-size: 10
      queue-capacity: 10
  commands:
    GetOrder:
      timeout: 500ms # an order takes 100 ms: try 50ms
      breaker:
        force-open: false
  schedules:
    report:
      paused: false # or try fixed-rate: 1s
  shutdown:
    await-termination: 10s
