"""Print the server's OpenAPI document and its error codes as JSON, for generate.ts."""

import json
import tempfile

from turnlog.api.app import create_app
from turnlog.domain.errors import TurnlogError
from turnlog.services.engine import open_engine

with tempfile.TemporaryDirectory() as folder:
    engine = open_engine(f"sqlite:///{folder}/turnlog.db")
    document = create_app(engine=engine).openapi()
    engine.close()

print(json.dumps({"document": document, "codes": sorted({TurnlogError.code, *TurnlogError.by_code})}))
