# An image for the test gate. `run` mounts the checkout; nothing of it is copied in.
FROM python:3.13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git make \
    && rm -rf /var/lib/apt/lists/*
