# An always-on node. See docs/hub.md.
FROM python:3.11-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/noema \
    && /opt/noema/bin/pip install --no-cache-dir -c /src/constraints.txt '/src[bucket]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/noema /opt/noema
# A new volume takes its owner and mode from this folder.
RUN useradd --uid 1000 --user-group --home-dir /data --no-create-home noema \
    && install -d -o noema -g noema -m 700 /data
ENV PATH=/opt/noema/bin:$PATH HOME=/data NOEMA_CORTEX=/data/hub
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 7340
# `status` asks the node itself, so a process that exists and does not answer fails too.
HEALTHCHECK --interval=30s --timeout=20s --start-period=2m --retries=3 \
    CMD noema status --json | grep -q '"running": *true'
CMD ["noema", "up", "/data/hub"]
