# Edit this file while the example runs: the log shows each change.
poolfx:
  executors:
    consumerQueueThreadPool:
      core-size: 5
      max-size: 0 # the same as core-size
      queue-capacity: 5 # 0 for direct hand-off, or unbounded
      keep-alive: 60s
      rejection: abort
      thread-name-format: consumer-queue-thread-%d
  shutdown:
    await-termination: 10s
