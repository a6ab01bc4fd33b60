FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --no-default-features

FROM alpine/helm:4.2.0 AS helm

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=helm /usr/bin/helm /usr/local/bin/
COPY --from=build /source/target/release/baton /usr/local/bin/
USER 65532:65532
# The one place that it writes, besides the history database.
WORKDIR /tmp
ENTRYPOINT ["baton"]
CMD ["controller"]
