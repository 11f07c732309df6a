version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        product:
          files: ["$all", "!${config-path}/test/**", "!${config-path}/demo/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/test, desc: only tests and the demo use the testbed}
        internal:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/replicator, desc: the replicator imports the internal packages}
        schema:
          files: ["${config-path}/schema/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/internal/config, desc: pass the values as parameters}
            - {pkg: github.com/replicatord/replicatord/replicator, desc: the replicator imports the schema packages}
            - {pkg: github.com/replicatord/replicatord/sink, desc: a change does not depend on its target}
        sink:
          files: ["${config-path}/sink/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/internal/config, desc: pass the values as parameters}
            - {pkg: github.com/replicatord/replicatord/replicator, desc: the replicator imports the sink}
        source-half:
          files: ["${config-path}/replicator/source/**", "${config-path}/replicator/binlog/**", "${config-path}/replicator/schematracker/**", "${config-path}/replicator/feed/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/sink, desc: the source half knows no target}
            - {pkg: github.com/replicatord/replicatord/replicator/pipeline, desc: the halves share only a change.Queue}
        target-half:
          files: ["${config-path}/replicator/pipeline/**", "!$test"]
          deny:
            - {pkg: github.com/replicatord/replicatord/replicator/binlog, desc: the halves share only a change.Queue}
            - {pkg: github.com/replicatord/replicatord/replicator/feed, desc: the halves share only a change.Queue}
            - {pkg: github.com/replicatord/replicatord/replicator/schematracker, desc: the halves share only a change.Queue}
            - {pkg: github.com/replicatord/replicatord/sink/tarantool, desc: use the interfaces of package sink}
        no-io:
          files: ["${config-path}/replicator/schematracker/**", "${config-path}/replicator/resync/**", "${config-path}/replicator/planner/**", "!$test"]
          deny:
            - {pkg: net, desc: this package does no I/O}
            - {pkg: os, desc: this package does no I/O}
            - {pkg: github.com/replicatord/replicatord/replicator/source, desc: this package does no I/O}
            - {pkg: github.com/replicatord/replicatord/sink/tarantool, desc: this package does no I/O}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-serial-runners: true
