# The service and the nodes use one image, because their versions must match.
# From the repository root: docker build --file deploy/docker/Dockerfile --tag skerry .
FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.txt "/src[all]"
RUN install /src/deploy/docker/start /usr/local/bin/start && rm -r /src
RUN useradd --create-home --uid 1000 skerry && install -d -o skerry -m 700 /data
# Ray does not probe cloud metadata addresses if this file exists.
RUN echo '{}' >/home/skerry/ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

USER 1000
WORKDIR /home/skerry
EXPOSE 8642
CMD ["start", "service"]
