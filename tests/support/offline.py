"""Keeping the SDKs and the frameworks on this machine. Do it before one is imported."""

import os

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


NOWHERE = "127.0.0.1:9"


def stay_offline():
    """Turn off telemetry and the search for cloud credentials. Call this before a framework is imported."""
    os.environ.update(
        NO_TELEMETRY,
        PYDANTIC_AI_NO_BANNER="1",
        OPENAI_API_KEY="none",
        OPENAI_BASE_URL=f"http://{NOWHERE}",
        AWS_ACCESS_KEY_ID="none",
        AWS_SECRET_ACCESS_KEY="none",
        AWS_REGION="us-east-1",
        AWS_ENDPOINT_URL=f"http://{NOWHERE}",
        AWS_EC2_METADATA_DISABLED="true",
        GOOGLE_API_KEY="none",
        GOOGLE_GEMINI_BASE_URL=f"http://{NOWHERE}",
        GOOGLE_GENAI_USE_ENTERPRISE="false",
        GCE_METADATA_HOST=NOWHERE,
        GCE_METADATA_IP=NOWHERE,
        NO_GCE_CHECK="true",
    )
