FROM python:3.14-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[serve]" \
    && useradd --create-home harken
USER harken
# Numba compiles the default search now, and not at every start.
RUN python -c "import harken; from harken.server.warming import warm_up; warm_up(harken.load())"

EXPOSE 10086
HEALTHCHECK --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:10086/healthz')"]
ENTRYPOINT ["harken", "serve", "--host", "0.0.0.0"]
