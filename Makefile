# The tag drops parts of the Google Cloud client that only its gRPC transport needs.
TAGS      := disable_grpc_modules
FETCH     := internal/dev/testenv/tools/fetch
LINT      := .tools/golangci-lint/bin/golangci-lint
PACKAGES  ?= ./...
FUZZ_TIME ?= 10s
# The race detector needs a C compiler.
RACE      ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

# "build" and "demo" share these, so that they also share their compiled dependencies.
STATIC_GO    := CGO_ENABLED=0 go
STATIC_FLAGS := -trimpath -tags $(TAGS)
IMAGE_TOOL   := $(STATIC_GO) run $(STATIC_FLAGS) ./internal/dev/image
GO_TEST      := go test -tags $(TAGS) -p 2 -timeout 25m

.DEFAULT_GOAL := build
.PHONY: build test-quick test test-in-process test-with-servers test-adoption test-kafkas test-spark chaos bench dist \
	test-hdfs test-pinterest image dockerfile record-release lint fuzz demo help

build: ## build bin/sediment
	$(STATIC_GO) build $(STATIC_FLAGS) -o bin/ ./cmd/sediment

test-quick: ## run the tests of PACKAGES (all of them) that need only Go
	go test -short -tags $(TAGS) $(PACKAGES)

# These spend their time in real servers and in the binary, where the race detector
# would double it. "make test SERVER_RACE=-race" turns it on for them too. The longest goes first.
SERVER_DIRS := internal/dev/e2e deploy internal/dev/chaos internal/dev/compat internal/dev/demo \
	cmd/sediment store/storetest internal/dev/testenv
LISTED       = $(or $(shell go list -tags $(TAGS) $(PACKAGES)),$(error no package matches $(PACKAGES)))
WITH_SERVERS = $(strip $(foreach dir,$(SERVER_DIRS),$(filter %/$(dir),$(LISTED))))
IN_PROCESS   = $(filter-out $(WITH_SERVERS),$(LISTED))

test: ## fetch Kafka and the other servers into .tools, then run all tests of PACKAGES
	$(FETCH) kafka librdkafka mirror-maker minio versitygw azurite fake-gcs-server helm kubernetes nfpm moto
	$(FETCH) hadoop
	$(FETCH) tiered-storage
	@$(MAKE) --no-print-directory --keep-going --jobs=1 test-in-process test-with-servers

# The two phases of "test". PACKAGES may leave either with nothing to do.
test-in-process:
	@$(if $(IN_PROCESS),$(GO_TEST) $(RACE) $(IN_PROCESS))

test-with-servers:
	@$(if $(WITH_SERVERS),$(GO_TEST) $(SERVER_RACE) $(WITH_SERVERS))

test-adoption: ## restore onto running brokers in each way, with bad input, restarts and a kill at each step
	$(FETCH) kafka librdkafka minio
	CI=true $(GO_TEST) ./internal/dev/e2e -count 1 -v -run '^Test(Adoption|ALostCluster)' -adoption

test-kafkas: ## run the end-to-end tests, and those of test-adoption, on Kafka 4, on 3.9, and on 3.9 under ZooKeeper
	internal/dev/e2e/each-kafka

test-spark: ## fetch Spark, and have it read a time range of an archive with PARTITIONS (200) partitions
	$(FETCH) kafka minio spark
	CI=true $(GO_TEST) ./internal/dev/e2e -count 1 -v -run '^TestSpark' -spark-partitions $(or $(PARTITIONS),200)

test-pinterest: export KAFKA_VERSION := 3.9.2
test-pinterest: ## run Pinterest's own uploader beside Kafka under ZooKeeper, and import its bucket
	$(FETCH) kafka minio pinterest
	CI=true KAFKA_ZOOKEEPER=true $(GO_TEST) ./internal/dev/e2e -count 1 -v -run '^TestPinterest' -pinterest

test-hdfs: ## run all tests of the HDFS store, also with a thousand keys, a failover, an observer, Kerberos, tokens and TLS
	$(FETCH) hadoop
	CI=true $(GO_TEST) ./store/webhdfs -count 1 -v -hdfs-full

chaos: ## break a loaded cluster at random and check the archive, for each of SEEDS with FAULTS faults; OFFLOAD=true offloads
	internal/dev/chaos/run

bench: ## measure Sediment beside its peers and print the ratios; ROWS picks some, BASELINE adds another binary
	internal/dev/bench/run

dist: ## build static binaries, and deb and rpm packages, into dist/
	deploy/dist

image: ## build an OCI image for ARCHES (amd64 arm64) into IMAGE_DIR (dist/image), with no container engine
	$(IMAGE_TOOL) -arch '$(or $(ARCHES),amd64 arm64)' -layout '$(or $(IMAGE_DIR),dist/image)'

dockerfile: ## write deploy/Dockerfile from the image's description in internal/dev/image
	text=$$($(IMAGE_TOOL) -dockerfile) && printf '%s\n' "$$text" >deploy/Dockerfile

record-release: ## record this checkout as RELEASE, which the tests then hold later code to
	@test -n "$(RELEASE)" || { echo "usage: make record-release RELEASE=NAME" >&2; exit 2; }
	$(FETCH) kafka
	$(GO_TEST) ./internal/dev/compat -run '^TestRecordRelease$$' -release '$(RELEASE)'
	$(GO_TEST) ./internal/dev/compat

# The cache stays in the checkout, since it holds paths and would replay another clone's.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: ## run golangci-lint, which also checks formatting and the arrows between packages
	$(FETCH) golangci-lint
	@if [ -x $(LINT) ]; then $(LINT) run --build-tags $(TAGS) $(PACKAGES); \
	else echo "WARNING: SKIPPED lint: golangci-lint could not be fetched" >&2; fi

fuzz: ## run each fuzz target for FUZZ_TIME (10s)
	@set -e; dirs=$$(go list -tags $(TAGS) -f '{{.Dir}}' $(PACKAGES)); \
	echo "$$dirs" | while read -r dir; do \
		for target in $$(cat "$$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p'); do \
			echo "== $$target"; \
			go test -tags $(TAGS) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 5x "$$dir"; \
		done; \
	done

demo: build ## offload a real broker's log; without Java and Maven, archive a recorded one
	@$(FETCH) kafka || echo "WARNING: could not fetch Kafka" >&2
	$(STATIC_GO) run $(STATIC_FLAGS) ./internal/dev/demo

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
