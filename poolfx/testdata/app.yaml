poolfx:
  executors:
    orders:
      core-size: 16
      rejection: caller-runs
  commands:
    payment:
      timeout: 200ms
