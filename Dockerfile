# docs/deploying.md says how to run this.
FROM python:3.11.14-slim-bookworm AS base
# Numba keys its cache on the CPU's name and features. Kernels built for the builder's own would be
# compiled again on any other.
ENV PATH=/opt/recallwatch/bin:$PATH NUMBA_CPU_NAME=generic

FROM base AS build
COPY pyproject.toml requirements.lock README.md /source/
COPY monitor /source/monitor
RUN python -m venv /opt/recallwatch \
    && /opt/recallwatch/bin/pip install --no-cache-dir --constraint /source/requirements.lock \
        "/source[avro,msk,protobuf]"
COPY deploy/docker /opt/recallwatch/bin
RUN NUMBA_CACHE_DIR=/opt/recallwatch/kernels python -m monitor.warmup --reports \
    && chmod -R a+rX /opt/recallwatch

FROM base
COPY --from=build /opt/recallwatch /opt/recallwatch
# Group 0 is for platforms that choose the user themselves, such as OpenShift.
RUN install -d -o 10001 -g 0 -m 770 /state
USER 10001:10001
ENV NUMBA_CACHE_DIR=/tmp/kernels RECALLWATCH_STATE_DIR=/state RECALLWATCH_WEB__LISTEN=0.0.0.0:8742
VOLUME /state
EXPOSE 8742
HEALTHCHECK --timeout=15s --start-period=1m CMD ["python", "/opt/recallwatch/bin/healthcheck.py"]
ENTRYPOINT ["sh", "/opt/recallwatch/bin/entrypoint.sh"]
CMD ["run", "/etc/recallwatch/config.yaml"]
