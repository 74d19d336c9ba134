# Build from a directory that holds the release tarball for this architecture, and run with:
#   docker run --read-only --tmpfs /tmp:noexec --cap-drop ALL IMAGE
FROM python:3.12-slim
RUN pip install --no-cache-dir torch

COPY torchguard-*.tar.gz /tmp/torchguard.tar.gz
RUN tar -xzf /tmp/torchguard.tar.gz -C /usr/local --strip-components=1 && rm /tmp/torchguard.tar.gz

# Fails the build if a library of the image cannot load. It needs no driver.
RUN torchguard scan

# `torchguard env --format dockerfile` prints this line, with a policy's preloads.
ENV LD_PRELOAD=/usr/local/lib/libtorchguard.so
ENV TORCHGUARD_LOG_DIR=/tmp/torchguard

USER 4321
CMD ["python3", "-c", "import torch; print(torch.__version__)"]
