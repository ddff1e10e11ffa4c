# From the repository's root: docker build -f docker/Dockerfile -t pathrec .
FROM python:3.12-slim

# Extras, joined by commas. LATTICE needs torch, which adds several gigabytes.
ARG EXTRAS=dask
RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[${EXTRAS}]"

RUN useradd --create-home --uid 1000 pathrec && install -d -o pathrec -g pathrec /state /data
USER pathrec
ENV PATHREC_HOME=/state XDG_CACHE_HOME=/state/cache
WORKDIR /data

ENTRYPOINT ["pathrec"]
CMD ["--help"]
