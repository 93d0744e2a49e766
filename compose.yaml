# echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > .env
# docker compose run --rm turnlog keys create --role admin --name operator
# docker compose up --detach
services:
  turnlog:
    build: .
    environment:
      TURNLOG_DB: postgresql://turnlog@postgres/turnlog
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      TURNLOG_WORKERS: "2"
      TURNLOG_LOG_FORMAT: json
    ports:
      - 127.0.0.1:8000:8000  # put a proxy with TLS in front before you publish it further
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 20s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: turnlog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets the folder up listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, turnlog]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
