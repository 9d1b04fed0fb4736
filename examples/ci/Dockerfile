# An image that builds ops as any user. From the root of opbuild's checkout:
#   docker build -f examples/ci/Dockerfile -t opbuild .
# Then, in your project:
#   docker run --rm --user "$(id -u)" --volume "$PWD:/project" opbuild opbuild lock
FROM python:3.11-slim-bookworm

# git, patchelf, unzip and zip are for a source tree; mold is the fastest linker.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends g++ git mold patchelf unzip zip \
 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /opt/opbuild/source/
COPY src /opt/opbuild/source/src
RUN python -m venv /opt/opbuild/venv \
 && /opt/opbuild/venv/bin/pip install --no-cache-dir /opt/opbuild/source \
 && ln -s /opt/opbuild/venv/bin/opbuild /usr/local/bin/opbuild \
 && install -d -m 1777 /var/opbuild

# The venv's path is in the key of each of Bazel's actions, so it is the same in every container.
ENV OPBUILD_VENV=/var/opbuild/venv
# The one folder to save between jobs.
ENV OPBUILD_CACHE_DIR=/var/opbuild/cache
ENV PIP_CACHE_DIR=/var/opbuild/cache/pip

WORKDIR /project
USER 65532:65532
CMD ["opbuild", "all", "--locked"]
