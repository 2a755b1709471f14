# stackctl for CI, with the programs that it runs. The build's context is a folder with the Linux archives.
FROM debian:12-slim AS unpacked
COPY stackctl-*-linux-gnu.tar.gz /archives/
RUN mkdir /tree && tar -xzf /archives/stackctl-*-"$(uname -m)"-unknown-linux-gnu.tar.gz --strip-components 1 -C /tree

FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git jq openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=unpacked /tree/bin/stackctl /usr/local/bin/
# A CI system may run a job as any user, and with another home.
ENV STACKCTL_CACHE_DIR=/var/cache/stackctl
RUN stackctl tools install --confirm && chmod -R a+rwX "$STACKCTL_CACHE_DIR"
