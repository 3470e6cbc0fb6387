version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - nolintlint
    - unconvert
  settings:
    staticcheck:
      dot-import-whitelist:
        - github.com/gomlx/gomlx/core/graph # formulas read better without a prefix
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
