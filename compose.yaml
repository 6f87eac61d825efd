# An always-on node. See docs/hub.md.
name: noema

services:
  hub:
    build: .
    restart: unless-stopped
    init: true
    ports:
      - "7340:7340"
    volumes:
      - data:/data
    # The AWS variables, if the hub uses a bucket.
    env_file:
      - path: hub.env
        required: false
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 30s

volumes:
  data:
