FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/home/recs/.cache/numba

COPY pyproject.toml constraints.txt README.md /src/
COPY stream_recs /src/stream_recs
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && useradd --create-home --uid 10001 recs

USER 10001
WORKDIR /home/recs

# Compiles the kernels into the image, so that a worker on the same kind of CPU starts at once.
RUN stream-recs demo --events 1000

CMD ["stream-recs", "--help"]
