# The sandbox's image. `make sandbox-image` builds all of this file, from the repository's root.
# For Lambda MicroVMs, `make deploy` sends the last stage alone, with a guest that it has cross-compiled.
FROM public.ecr.aws/docker/library/rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package myelin-guest && cp target/release/myelin-guest /myelin-guest

FROM public.ecr.aws/docker/library/python:3.13-slim-bookworm
COPY infra/guest/system-packages.txt infra/guest/python-packages.txt /etc/myelin/
RUN apt-get update \
    && sed 's/#.*//' /etc/myelin/system-packages.txt | xargs apt-get install --yes --no-install-recommends \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir --only-binary :all: --requirement /etc/myelin/python-packages.txt
# The base image has no bytecode and the agent may not write any, so every run would compile the standard library.
RUN python3 -m compileall -q -x '/(site-packages|tests?)/' /usr/local/lib/python3.13
# matplotlib falls back from one font to the next only if it is given the list.
RUN find /usr/local/lib -path '*/mpl-data/matplotlibrc' -exec sed --in-place \
    's/^#font.family:.*/font.family: DejaVu Sans, Noto Sans CJK JP/' {} +
COPY --from=build /myelin-guest /usr/local/bin/myelin-guest
RUN chmod 755 /usr/local/bin/myelin-guest \
    && useradd --uid 1000 --comment Agent --create-home agent \
    && install --directory --owner agent --group agent /workspace
USER agent
# matplotlib reads every font on its first import, and keeps what it finds in the commands' home.
RUN HOME=/tmp python3 -c 'import matplotlib.pyplot'
WORKDIR /workspace
EXPOSE 8080
ENTRYPOINT ["myelin-guest"]
CMD ["--port", "8080"]
