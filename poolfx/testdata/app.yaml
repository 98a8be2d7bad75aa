poolfx:
  executors:
    orders:
      core-size: 16
      rejection: caller-runs
