# One image for the server and the sites. It adds nothing to the `hyperderm` command.
FROM python:3.12-slim

# A layer of its own, as it is most of the image. An index of CPU builds makes it far smaller.
ARG TORCH_INDEX=
COPY constraints.txt /
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
    $(grep -E '^torch(vision)?==' /constraints.txt)

COPY . /source
RUN pip install --no-cache-dir --constraint /constraints.txt /source && rm -r /source

# The host's own ids, so that its data can be read and its run folders written.
ARG UID=1000
ARG GID=1000
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --non-unique --uid "$UID" --no-create-home --home-dir /state hyperderm \
    && install -d -o "$UID" -g "$GID" /state /project /kit /data /kits /kits/server /kits/sites \
        /demo /kits/sites/a /kits/sites/b /kits/sites/c /kits/sites/d /demo/a /demo/b /demo/c /demo/d
USER $UID:$GID
WORKDIR /project

ENTRYPOINT ["hyperderm"]
