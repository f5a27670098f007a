# Not built or run by this project's tests. From the root of the checkout:
#   docker build -f examples/kubernetes/Dockerfile -t midfuzz-mosquitto .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends mosquitto mosquitto-clients \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/bin/midfuzz /usr/local/bin/
COPY examples/mosquitto/campaign.yaml /campaign/
USER 1000:1000
WORKDIR /campaign
ENTRYPOINT ["midfuzz"]
