FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY turnlog turnlog
RUN python -m venv /opt/turnlog && /opt/turnlog/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/turnlog /opt/turnlog
RUN useradd --uid 10001 turnlog && install -d -o turnlog /data
USER 10001
# Without TURNLOG_DB, the database is /data/turnlog.db.
WORKDIR /data
VOLUME /data
# This is beyond loopback, so `serve` refuses to start until `keys create` has run.
ENV PATH=/opt/turnlog/bin:$PATH TURNLOG_HOST=0.0.0.0 TURNLOG_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=8s --start-period=20s CMD ["python", "-c", \
    "import os, urllib.request as u; u.urlopen('http://127.0.0.1:%s/readyz' % os.environ['TURNLOG_PORT'])"]
ENTRYPOINT ["turnlog"]
CMD ["serve"]
