# A whole federation on one machine: `docker compose up`. See docs/containers.md.
#
#   HYPERDERM_DATA      a folder that holds a/, b/, c/ and d/; without it, synthetic pictures
#   HYPERDERM_OPTIONS   training options, as in "--rounds 4 --set image_size=128"
#   HYPERDERM_UID, HYPERDERM_GID   your `id -u` and `id -g`, if they are not 1000

name: hyperderm

x-container: &container
  image: hyperderm
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  environment:
    HOME: /state

x-site: &site
  <<: *container
  command: client /kit /data --state /state
  networks: [federation]
  restart: unless-stopped
  depends_on:
    demo-data: {condition: service_completed_successfully}
    server: {condition: service_healthy}
  healthcheck:
    # The client touches this file whenever the server answers its heartbeat.
    test: [CMD-SHELL, find /state/connected -mmin -1 | grep -q .]
    interval: 15s
    start_period: 2m

x-coordinator: &coordinator
  <<: *container
  volumes:
    - kit-server:/kit
    - state-server:/state
    - {type: bind, source: ./runs, target: /project/runs, bind: {create_host_path: false}}

services:
  provision:  # It also builds the image that all the others use.
    <<: *container
    build:
      context: .
      args:
        UID: ${HYPERDERM_UID:-1000}
        GID: ${HYPERDERM_GID:-1000}
        TORCH_INDEX: ${HYPERDERM_TORCH_INDEX:-}
    pull_policy: build
    command: provision /kits --host server --sites a,b,c,d --keep
    network_mode: none
    volumes:
      - kit-server:/kits/server
      - kit-a:/kits/sites/a
      - kit-b:/kits/sites/b
      - kit-c:/kits/sites/c
      - kit-d:/kits/sites/d

  demo-data:
    <<: *container
    command: demo-data /demo --sites a,b,c,d
    network_mode: none
    volumes: [demo-a:/demo/a, demo-b:/demo/b, demo-c:/demo/c, demo-d:/demo/d]
    depends_on:
      provision: {condition: service_completed_successfully}

  server:
    <<: *coordinator
    command: server /kit
    networks: [federation, default]
    restart: unless-stopped
    depends_on:
      provision: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, hyperderm, status, /kit]
      interval: 15s
      start_period: 2m

  site-a:
    <<: *site
    volumes:
      - kit-a:/kit:ro
      - ${HYPERDERM_DATA:-demo-a}${HYPERDERM_DATA:+/a}:/data:ro
      - state-a:/state

  site-b:
    <<: *site
    volumes:
      - kit-b:/kit:ro
      - ${HYPERDERM_DATA:-demo-b}${HYPERDERM_DATA:+/b}:/data:ro
      - state-b:/state

  site-c:
    <<: *site
    volumes:
      - kit-c:/kit:ro
      - ${HYPERDERM_DATA:-demo-c}${HYPERDERM_DATA:+/c}:/data:ro
      - state-c:/state

  site-d:
    <<: *site
    volumes:
      - kit-d:/kit:ro
      - ${HYPERDERM_DATA:-demo-d}${HYPERDERM_DATA:+/d}:/data:ro
      - state-d:/state

  submit:
    <<: *coordinator
    command: submit /kit ${HYPERDERM_OPTIONS:-}
    depends_on:
      server: {condition: service_healthy}
      site-a: {condition: service_healthy}
      site-b: {condition: service_healthy}
      site-c: {condition: service_healthy}
      site-d: {condition: service_healthy}

networks:
  # Sites have no way out but to the server, which alone fetches the pretrained weights.
  federation: {internal: true}

volumes:
  kit-server:
  kit-a:
  kit-b:
  kit-c:
  kit-d:
  state-server:
  state-a:
  state-b:
  state-c:
  state-d:
  demo-a:
  demo-b:
  demo-c:
  demo-d:
