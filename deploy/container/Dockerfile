# All three programs. From the repository's root:
#   docker build -f deploy/container/Dockerfile -t firstfault .
FROM debian:12 AS build
WORKDIR /src
COPY scripts/install-dependencies scripts/
RUN scripts/install-dependencies build && apt-get install -y --no-install-recommends dpkg-dev file
COPY . .
RUN cmake --preset release && cmake --build --preset release --target package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build/release,target=/build \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /build/firstfault_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/firstfault
USER 65532:65532
WORKDIR /var/lib/firstfault
EXPOSE 7717 7718
CMD ["firstfault", "--help"]
