"""Print the server's OpenAPI document and its error codes as JSON, for generate.ts."""

import json

from fastapi.testclient import TestClient

from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.domain.errors import TurnlogError

app = create_app(Settings(db="sqlite:///:memory:", no_reaper=True))
with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as http:
    document = http.get("/openapi.json").raise_for_status().json()

print(json.dumps({"document": document, "codes": sorted({TurnlogError.code, *TurnlogError.by_code})}))
