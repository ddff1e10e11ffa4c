# Neo4j, the pathrec command, and on request the web explorer and a Dask cluster. See docs/docker.md.
name: pathrec

x-image: &image
  image: pathrec
  pull_policy: never
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      EXTRAS: ${PATHREC_EXTRAS:-dask}
  init: true

x-client: &client
  <<: *image
  environment:
    NEO4J_URI: bolt://neo4j:7687
    NEO4J_USERNAME: neo4j
    NEO4J_PASSWORD: ${NEO4J_PASSWORD:?Choose a password of 8 or more characters and put it in docker/.env}
    PATHREC_TOKEN: ${PATHREC_TOKEN:-}
  volumes:
    - state:/state
    - ${PATHREC_FILES:-..}:/data
  depends_on:
    neo4j:
      condition: service_healthy

services:
  neo4j:
    image: neo4j:5.26.30-community
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Choose a password of 8 or more characters and put it in docker/.env}
      NEO4J_server_memory_heap_max__size: ${NEO4J_HEAP:-2g}
      NEO4J_server_memory_pagecache_size: ${NEO4J_PAGE_CACHE:-2g}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_server_bolt_telemetry_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/7687"]
      interval: 3s
      start_period: 10m  # recovery after a kill in a large load takes minutes
    stop_grace_period: 1m

  pathrec:
    <<: *client
    profiles: [command]
    networks: [default, dask]

  web:
    <<: *client
    profiles: [web]
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000

  # Whoever reaches the scheduler can run code on the workers. So they get no password and no files.
  scheduler:
    <<: *image
    profiles: [dask]
    entrypoint: [dask, scheduler, --host, 0.0.0.0, --no-dashboard]
    ports:
      - 127.0.0.1:8786:8786
    networks: [dask]

  worker:
    <<: *image
    profiles: [dask]
    # Dask would limit a worker to one core's share of the memory, though each holds all that a stage's blocks share.
    # It would also have glibc return all freed memory at once, and every block would fault it in again.
    entrypoint: [env, MALLOC_TRIM_THRESHOLD_=134217728, MALLOC_MMAP_THRESHOLD_=33554432,
                 dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-dashboard]
    scale: 2
    depends_on: [scheduler]
    networks: [dask]

networks:
  dask:

volumes:
  neo4j:
  state:
