# docker build --tag skillpkg-server .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package skillpkg-server

FROM debian:bookworm-slim
# git and ssh reach a replica's upstream, and git repacks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data skillpkg
COPY --from=build /source/target/release/skillpkg-server /usr/local/bin/
USER skillpkg
VOLUME /data
EXPOSE 7878
ENTRYPOINT ["skillpkg-server", "--listen", "0.0.0.0:7878", "--data", "/data/server"]
CMD ["--registry", "/data/registry.git"]
