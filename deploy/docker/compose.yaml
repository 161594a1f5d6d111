name: skerry

x-common: &common
  image: skerry
  pull_policy: never # the image is built locally, and is not in a registry
  init: true
  restart: unless-stopped
  shm_size: 2gb # Ray's object store

services:
  service:
    <<: *common
    # Compose builds services in parallel, and two exports to one tag collide, so only this one builds.
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
    environment:
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?see docs/deployment.md}
      SKERRY_TOKEN: ${SKERRY_TOKEN:?see docs/deployment.md}
    ports: ["127.0.0.1:8642:8642"]
    volumes: ["runs:/data"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/health')"]
      interval: 10s
      start_period: 60s

  node:
    <<: *common
    command: [start, node, service, --num-cpus=2]
    environment:
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?see docs/deployment.md}
    depends_on:
      service: { condition: service_healthy }
    deploy: { replicas: 2 }

volumes:
  runs:
