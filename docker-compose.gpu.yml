# Sites on NVIDIA GPUs: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up

x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: all, capabilities: [gpu]}

services:
  site-a: *gpu
  site-b: *gpu
  site-c: *gpu
  site-d: *gpu
