# Any image with Python 3.11 or newer, its venv module, glibc and CA certificates will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies come first, so that a change to the source does not install them again.
COPY requirements/runtime.txt requirements/
RUN python3 -m venv /opt/fairwatch \
    && /opt/fairwatch/bin/pip install --no-deps --requirement requirements/runtime.txt
COPY pyproject.toml README.md ./
COPY docs/runbook.md docs/
COPY watchdog watchdog
RUN /opt/fairwatch/bin/pip install --no-deps . \
    && /opt/fairwatch/bin/pip check \
    && /opt/fairwatch/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="fairwatch" \
      org.opencontainers.image.description="A watchdog for provably-fair casinos on Solana"
RUN useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin fairwatch \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/fairwatch /opt/fairwatch
ENV PATH=/opt/fairwatch/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    FAIRWATCH_LISTEN=0.0.0.0:8780
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The default database is a file in the working directory.
WORKDIR /data
VOLUME /data
EXPOSE 8780
# Liveness, not readiness: a restart mends neither an RPC node nor a broker.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python3", "-c", "import http.client, os; probe = http.client.HTTPConnection('localhost', int(os.environ['FAIRWATCH_LISTEN'].rpartition(':')[2]), timeout=5); probe.request('GET', '/healthz'); raise SystemExit(probe.getresponse().status != 200)"]
ENTRYPOINT ["fairwatch"]
CMD ["run"]
