version: "2"
linters:
  enable: [errorlint, misspell, revive, unconvert, unparam]
  disable: [govet] # make lint runs go vet itself
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck] # LimiterHandler keeps the name it has in Fiber
        - name: package-comments
  exclusions:
    presets: [std-error-handling]
