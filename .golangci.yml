version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    errorlint:
      comparison: false
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
    # What each package may import. Tests may import more.
    depguard:
      rules:
        internal:
          list-mode: strict
          files: ["${config-path}/internal/**", "!**/internal/testproc/*.go", "!**/internal/slogcore/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/internal/
        slogcore:
          list-mode: strict
          files: ["**/internal/slogcore/*.go", "!$test"]
          allow: [$gostd, go.uber.org/zap]
        naming:
          list-mode: strict
          files: ["**/naming/*.go", "!$test"]
          allow: [$gostd]
        executor:
          list-mode: strict
          files: ["**/executor/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/naming$
            - github.com/threadpool/threadpool/internal/
            - github.com/threadpool/threadpool/executor/internal/
        sizer:
          list-mode: strict
          files: ["**/executor/internal/sizer/*.go", "!$test"]
          allow: [math, time]
        executortest:
          list-mode: strict
          files: ["**/executor/executortest/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/executor$
        batch:
          list-mode: strict
          files: ["**/executor/batch/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/internal/
        command:
          list-mode: strict
          files: ["**/executor/command/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/internal/
        schedule:
          list-mode: strict
          files: ["**/executor/schedule/**", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/executor/schedule/internal/
            - github.com/threadpool/threadpool/internal/
            - github.com/netresearch/go-cron
        actuator:
          list-mode: strict
          files: ["**/actuator/*.go", "**/actuator/internal/**", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/executor/command$
            - github.com/threadpool/threadpool/executor/schedule$
            - github.com/threadpool/threadpool/executor/batch$
            - github.com/threadpool/threadpool/actuator/internal/
            - github.com/threadpool/threadpool/internal/
            - github.com/prometheus/
            - go.uber.org/zap
        poolfx:
          list-mode: strict
          files: ["**/poolfx/*.go", "**/poolfx/internal/**", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/actuator$
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/executor/command$
            - github.com/threadpool/threadpool/executor/schedule$
            - github.com/threadpool/threadpool/internal/
            - github.com/threadpool/threadpool/poolfx/internal/
            - github.com/prometheus/
            - go.uber.org/fx
            - go.uber.org/zap
            - go.yaml.in/yaml/v4
        natsfx:
          list-mode: strict
          files: ["**/poolfx/natsfx/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/
            - github.com/nats-io/nats.go
            - github.com/prometheus/
            - go.uber.org/fx
            - go.uber.org/zap
        otelfx:
          list-mode: strict
          files: ["**/poolfx/otelfx/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/threadpool/threadpool/internal/
            - go.opentelemetry.io/otel
            - github.com/threadpool/threadpool/executor$
            - github.com/threadpool/threadpool/poolfx/internal/installed
            - go.uber.org/fx
        nats:
          files: ["$all", "!**/poolfx/natsfx/**", "!**/examples/fleet/**", "!**/test/broker/**", "!**/test/bench/feeds.go", "!**/test/browser/feeds_test.go"]
          deny:
            - pkg: github.com/nats-io
              desc: only natsfx links NATS
            - pkg: github.com/threadpool/threadpool/poolfx/natsfx
              desc: only natsfx links NATS
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/threadpool/threadpool]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
