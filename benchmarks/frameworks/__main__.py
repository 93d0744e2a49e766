"""Print the tables of docs/guides/frameworks.md. `with` or `without` picks one, and VERBOSE=1 shows errors.

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.frameworks.model import MockModel
from benchmarks.frameworks.scenarios import SCENARIOS, Trial

FRAMEWORKS = ["Agents SDK", "LangChain", "deepagents", "pydantic-ai"]


@contextmanager
def server(root):
    log = root / "server.log"
    command = [sys.executable, "-m", "turnlog", "serve", "--port", "0", "--no-reaper", "--db", f"sqlite:///{root}/t.db"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not (address := re.search(r"http://[\d.]+:\d+", log.read_text())):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield address[0]
        finally:
            process.terminate()


def observe(root, scenario, framework, store_url):
    folder = Path(tempfile.mkdtemp(prefix=f"{scenario.__name__} {framework} ", dir=root))
    with MockModel() as model, closing(Trial(framework, folder, model, store_url)) as trial:
        return scenario(trial)


def main():
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true")
    os.environ.update(DO_NOT_TRACK="1", PYDANTIC_AI_NO_BANNER="1")
    with tempfile.TemporaryDirectory() as root, server(Path(root)) as url, ThreadPoolExecutor(4) as pool:
        for title, store_url in (("Without turnlog", None), ("With turnlog", url)):
            if sys.argv[1:] and title.lower().split()[0] not in sys.argv[1:]:
                continue
            columns = [*FRAMEWORKS, "LangChain, no `turn`"] if store_url else FRAMEWORKS
            rows = [[pool.submit(observe, root, s, framework, store_url) for framework in columns] for s in SCENARIOS]
            print(f"| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
            for scenario, cells in zip(SCENARIOS, rows, strict=True):
                print(f"| {scenario.__doc__} | {' | '.join(cell.result() for cell in cells)} |", flush=True)
            print()


if __name__ == "__main__":
    main()
