# docker build -t recallwatch .
# docker run -p 127.0.0.1:8742:8742 -v ./config.yaml:/etc/recallwatch.yaml:ro -v state:/state recallwatch
FROM python:3.11-slim
COPY pyproject.toml requirements.lock README.md /source/
COPY monitor /source/monitor
ENV NUMBA_CACHE_DIR=/kernels
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source \
    && useradd --uid 10001 recallwatch \
    && install -d -o recallwatch /state /kernels
USER 10001
RUN python -m monitor.warmup
ENV RECALLWATCH_STATE_DIR=/state RECALLWATCH_WEB__LISTEN=0.0.0.0:8742
EXPOSE 8742
ENTRYPOINT ["recallwatch"]
CMD ["run", "/etc/recallwatch.yaml"]
