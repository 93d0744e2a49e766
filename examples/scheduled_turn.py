"""A headless turn for cron: one conversation a day, which a second run finishes instead of repeating.

OPENAI_API_KEY=… python examples/scheduled_turn.py --db sqlite:///jobs.db
"""

import argparse
import asyncio
import logging
import os
import shutil
import sys
from datetime import date

import turnlog
from turnlog.runner import Budget, LoggingSink, OpenAIChat, Retry, Runner, ToolError, tool


@tool(retry=Retry("safe"), timeout_seconds=10)
def disk_usage() -> dict[str, int]:
    """Get the total, used and free bytes of the working directory's disk."""
    try:
        return shutil.disk_usage(".")._asdict()
    except OSError as error:
        raise ToolError("The disk did not answer.", kind="unavailable", safe=True) from error


async def main(db: str, model: str) -> int:
    runner = Runner(OpenAIChat(model), [disk_usage], budget=Budget(rounds=3, tokens=20_000), streaming=False)
    async with turnlog.aconnect(db) as store:
        chat = store.conversation(f"disk-report/{date.today()}")
        if (await store.conversations(prefix=chat.id)).conversations:
            result = await runner.resume(chat, sink=LoggingSink())
        else:
            result = await runner.run(chat, "Write a one-line report on the disk.", sink=LoggingSink())
    print(result.text)
    return 0 if result.finish_reason == "stop" else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite:///jobs.db")
    parser.add_argument("--model", default=os.environ.get("OPENAI_MODEL", "gpt-5-mini"))
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    sys.exit(asyncio.run(main(options.db, options.model)))
