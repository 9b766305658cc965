version: "2"

run:
  timeout: 20m
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests, and support packages whose names end in "test", may also use
      # real servers, any store and each other.
      - linters: [depguard]
        path: (_test\.go$|[a-z]test/)
        text: "import 'github.com/sediment-kafka/sediment/(internal/dev/testenv|internal/storeurl|store|store/[a-z0-9]+|[a-z/]+test)'"
      # X25519 keys are the ones that the age of today's distributions makes and opens.
      - linters: [staticcheck]
        text: "SA1019: age\\.\\w*X25519"
      # These tests write encoded entries, and search them for transactions.
      - linters: [depguard]
        path: (^|/)internal/(ingest|retention)/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/(entry|entry/keys|transaction)'"
      # Writers' tests need an erasure, which this package makes from its parts.
      - linters: [depguard]
        path: (^|/)internal/erasure/erasuretest/
        text: "import 'github.com/sediment-kafka/sediment/internal/(audit|rewrite)'"
      # These tests need what a merge or an erasure makes, and what a sweep does with it.
      - linters: [depguard]
        path: (^|/)internal/(audit|repair|rewrite)/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/(erasure|retention|rewrite)'"
      # A copy's tests, and those of a repair from one, need every kind of change to an archive, and a check of it.
      - linters: [depguard]
        path: (^|/)internal/(mirror|repair)/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/(archive|erase|erasure|repair|rewrite|segment)'"
      # A fake broker speaks Kafka's protocol.
      - linters: [depguard]
        path: (^|/)uploader/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/wire'"
      # serve's tests need a client's settings.
      - linters: [depguard]
        path: (^|/)internal/serve/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/clientconfig'"
      # The model of the writers and deleters has repairs and erasures among its actors.
      - linters: [depguard]
        path: (^|/)uploader/model_.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/internal/(repair|erase)'"
      # These tests need an archive, which the uploader makes.
      - linters: [depguard]
        path: (^|/)(consumer?|offload)/.*_test\.go$
        text: "import 'github.com/sediment-kafka/sediment/uploader'"

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # The arrows between packages. Each rule refuses the whole module, then
    # allows the package itself, its imports and theirs. A trailing $ leaves
    # out subpackages, which keeps the cloud SDKs behind the store interface.
    # cmd, and the packages that only test, measure or show the product, have no rule.
    depguard:
      rules:
        layout:
          files: ["${base-path}/layout/**"]
          list-mode: lax
          deny: &module
            - pkg: github.com/sediment-kafka/sediment/
              desc: the design has no such arrow between packages
          allow:
            - github.com/sediment-kafka/sediment/layout
        store:
          files: ["${base-path}/store/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/store
            - github.com/sediment-kafka/sediment/internal/amazon$
            - github.com/sediment-kafka/sediment/internal/clientconfig/kerberos$
            - github.com/sediment-kafka/sediment/internal/times$
        manifest:
          files: ["${base-path}/manifest/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/manifest
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/internal/inventory$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
        state:
          files: ["${base-path}/state/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/state
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
        watcher:
          files: ["${base-path}/watcher/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/iotimeout$
            - github.com/sediment-kafka/sediment/watcher
        uploader:
          files: ["${base-path}/uploader/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/access$
            - github.com/sediment-kafka/sediment/internal/logdir$
            - github.com/sediment-kafka/sediment/internal/iotimeout$
            - github.com/sediment-kafka/sediment/internal/failure$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/uploader
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/state$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/internal/transaction$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/inventory$
            - github.com/sediment-kafka/sediment/internal/groups$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/status$
            - github.com/sediment-kafka/sediment/internal/offload$
            - github.com/sediment-kafka/sediment/internal/heartbeat$
            - github.com/sediment-kafka/sediment/internal/erasure$
            - github.com/sediment-kafka/sediment/internal/repack$
            - github.com/sediment-kafka/sediment/internal/rewrite$
            - github.com/sediment-kafka/sediment/internal/brokerlog$
            - github.com/sediment-kafka/sediment/internal/pinterest$
        heartbeat:
          files: ["${base-path}/internal/heartbeat/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/heartbeat
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
        offload:
          files: ["${base-path}/internal/offload/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/offload
            - github.com/sediment-kafka/sediment/internal/iotimeout$
            - github.com/sediment-kafka/sediment/internal/logdir$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/failure$
        ingest:
          files: ["${base-path}/internal/ingest/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/internal/ingest
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/internal/erasure$
        logdir:
          files: ["${base-path}/internal/logdir/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/logdir
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/iotimeout$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/watcher$
        iotimeout:
          files: ["${base-path}/internal/iotimeout/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/iotimeout
            - github.com/sediment-kafka/sediment/internal/panics$
        failure:
          files: ["${base-path}/internal/failure/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/failure
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/store$
        segment:
          files: ["${base-path}/internal/segment/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/segment
        cluster:
          files: ["${base-path}/internal/cluster/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/cluster
        versioned:
          files: ["${base-path}/internal/versioned/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/versioned
            - github.com/sediment-kafka/sediment/store$
        inventory:
          files: ["${base-path}/internal/inventory/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/inventory
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
        entry:
          files: ["${base-path}/internal/entry/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/amazon$
        audit:
          files: ["${base-path}/internal/audit/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/audit
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/inventory$
            - github.com/sediment-kafka/sediment/internal/segment$
        repair:
          files: ["${base-path}/internal/repair/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/repair
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/inventory$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/erasure$
            - github.com/sediment-kafka/sediment/internal/mirror$
            - github.com/sediment-kafka/sediment/internal/offsets$
            - github.com/sediment-kafka/sediment/internal/rewrite$
        retention:
          files: ["${base-path}/internal/retention/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/failure$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/internal/retention
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/cluster$
        archive:
          files: ["${base-path}/internal/archive/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/archive
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/shard$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/transaction$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/offsets$
        transaction:
          files: ["${base-path}/internal/transaction/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/segment$
        wire:
          files: ["${base-path}/internal/wire/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/wire
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/archive$
        coldread:
          files: ["${base-path}/internal/coldread/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/coldread
            - github.com/sediment-kafka/sediment/internal/archive$
        archivebroker:
          files: ["${base-path}/internal/archivebroker/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/archivebroker
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/wire$
            - github.com/sediment-kafka/sediment/internal/coldread$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/archive$
        relay:
          files: ["${base-path}/internal/relay/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/relay
            - github.com/sediment-kafka/sediment/internal/wire$
            - github.com/sediment-kafka/sediment/internal/coldread$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/cluster$
        quota:
          files: ["${base-path}/internal/quota/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/quota
        shard:
          files: ["${base-path}/internal/shard/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/shard
        groups:
          files: ["${base-path}/internal/groups/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/groups
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/cluster$
        access:
          files: ["${base-path}/internal/access/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/access
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/dev/memstoretest$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
        restore:
          files: ["${base-path}/internal/restore/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/access$
            - github.com/sediment-kafka/sediment/internal/heartbeat$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/restore
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/groups$
            - github.com/sediment-kafka/sediment/internal/times$
        inspect:
          files: ["${base-path}/internal/inspect/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/inspect
            - github.com/sediment-kafka/sediment/internal/clientconfig/kerberos$
            - github.com/sediment-kafka/sediment/internal/heartbeat$
            - github.com/sediment-kafka/sediment/internal/offload$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/watcher$
            - github.com/sediment-kafka/sediment/internal/transaction$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/status$
            - github.com/sediment-kafka/sediment/internal/failure$
            - github.com/sediment-kafka/sediment/internal/offsets$
        status:
          files: ["${base-path}/internal/status/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/status
        clientconfig:
          files: ["${base-path}/internal/clientconfig/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/clientconfig
            - github.com/sediment-kafka/sediment/internal/panics$
        consumer:
          files: ["${base-path}/consumer/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/consumer
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/relay$
            - github.com/sediment-kafka/sediment/internal/archivebroker$
            - github.com/sediment-kafka/sediment/internal/storeurl$
        consume:
          files: ["${base-path}/internal/consume/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/internal/consume
            - github.com/sediment-kafka/sediment/consumer$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/archivebroker$
            - github.com/sediment-kafka/sediment/internal/config$
            - github.com/sediment-kafka/sediment/internal/segment$
        serve:
          files: ["${base-path}/internal/serve/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/serve
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/archivebroker$
            - github.com/sediment-kafka/sediment/internal/archivebroker/sasl$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/config$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/relay$
            - github.com/sediment-kafka/sediment/internal/relay/gateway$
            - github.com/sediment-kafka/sediment/internal/storeurl$
        erase:
          files: ["${base-path}/internal/erase/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/erase
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/erasure$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/rewrite$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/shard$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/internal/archive$
        erasure:
          files: ["${base-path}/internal/erasure/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/erasure
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/versioned$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/store$
        repack:
          files: ["${base-path}/internal/repack/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/repack$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/erasure$
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/rewrite$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/shard$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/store$
        rewrite:
          files: ["${base-path}/internal/rewrite/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/rewrite$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
        mirror:
          files: ["${base-path}/internal/mirror/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/mirror$
            - github.com/sediment-kafka/sediment/internal/audit$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/failure$
            - github.com/sediment-kafka/sediment/internal/inventory$
            - github.com/sediment-kafka/sediment/internal/offsets$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/shard$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/internal/retention$
            - github.com/sediment-kafka/sediment/internal/times$
        brokerlog:
          files: ["${base-path}/internal/brokerlog/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/brokerlog$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/quota$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/internal/times$
            - github.com/sediment-kafka/sediment/manifest$
        pinterest:
          files: ["${base-path}/internal/pinterest/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/pinterest$
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/ingest$
            - github.com/sediment-kafka/sediment/internal/panics$
            - github.com/sediment-kafka/sediment/internal/segment$
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/internal/offsets$
        offsets:
          files: ["${base-path}/internal/offsets/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/offsets$
            - github.com/sediment-kafka/sediment/manifest$
        amazon:
          files: ["${base-path}/internal/amazon/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/amazon$
        trim:
          files: ["${base-path}/internal/trim/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/trim
            - github.com/sediment-kafka/sediment/layout$
            - github.com/sediment-kafka/sediment/store$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/internal/retention$
        storeurl:
          files: ["${base-path}/internal/storeurl/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/storeurl
            - github.com/sediment-kafka/sediment/store
            - github.com/sediment-kafka/sediment/internal/amazon$
        config:
          files: ["${base-path}/internal/config/**"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/sediment-kafka/sediment/internal/entry
            - github.com/sediment-kafka/sediment/internal/config
            - github.com/sediment-kafka/sediment/internal/archive$
            - github.com/sediment-kafka/sediment/manifest$
            - github.com/sediment-kafka/sediment/internal/cluster$
            - github.com/sediment-kafka/sediment/internal/clientconfig$
