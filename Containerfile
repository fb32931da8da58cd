# The enclave for Docker and Podman, where `chartseal enclave build` cannot run. See docs/enclave.md.
#   docker build -f Containerfile -t chartseal --build-arg BASE=python:3.12-slim@sha256:DIGEST .
ARG BASE=python:3.12-slim
FROM ${BASE} AS install
# Such as "audio,imaging".
ARG EXTRAS=""
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /venv \
 && /venv/bin/pip install --no-cache-dir --no-compile -c /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}" \
 && /venv/bin/chartseal enclave build --out /image $(echo "$EXTRAS" | sed -E 's/([^,]+),?/--extra \1 /g') \
 && mkdir /root-fs \
 && tar -xf "/image/blobs/sha256/$(ls -S /image/blobs/sha256 | head -1)" -C /root-fs

# The same files as `enclave build` gives: no shell, no package manager, and BUILD.json pinning every part.
FROM scratch
COPY --from=install /root-fs /
ENV PYTHONHOME=/opt/chartseal PYTHONPATH=/opt/chartseal/packages LD_LIBRARY_PATH=/opt/chartseal/lib \
    PATH=/opt/chartseal/bin PYTHONUTF8=1 PYTHONSAFEPATH=1
ENTRYPOINT ["/opt/chartseal/bin/python3", "-m", "chartseal"]
