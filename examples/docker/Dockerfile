# An image for docker mode, with the tools that agents usually reach for.
#
#   docker build -t proctor-tools examples/docker
#   proctor serve --mode docker --image proctor-tools
FROM debian:12-slim

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      build-essential ca-certificates curl file git jq less nano nodejs npm openssh-client \
      procps python3 python3-pip python3-venv ripgrep unzip xz-utils \
 && rm -rf /var/lib/apt/lists/*

# A new volume starts as a copy of this user's home.
RUN useradd --create-home --shell /bin/bash --uid 1000 agent \
 && install -d -o agent -g agent /home/agent/.tmp

# /tmp is small and noexec in proctor's container, and some builds run programs from their temp folder.
ENV LANG=C.UTF-8 TMPDIR=/home/agent/.tmp PATH=/home/agent/.local/bin:$PATH
USER agent
WORKDIR /home/agent
