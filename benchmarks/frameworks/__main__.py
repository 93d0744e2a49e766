"""Print the tables of docs/guides/frameworks.md, for the frameworks that are installed.

The argument `with` or `without` picks one table, further arguments pick frameworks, and VERBOSE=1 shows errors.
"""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from benchmarks.frameworks.scenarios import PROCESSES, SCENARIOS, Trial
from tests.support.mock_model import MockModel
from tests.support.offline import stay_offline

# Each column's module under apps/, and the package that it needs.
FRAMEWORKS = {
    "Agents SDK": ("openai_agents", "agents"),
    "LangChain": ("langchain", "deepagents"),
    "LangChain, no `turn`": ("langchain", "deepagents"),
    "deepagents": ("langchain", "deepagents"),
    "`StateGraph`": ("langgraph", "langchain_openai"),
    "pydantic-ai": ("pydantic_ai", "pydantic_ai"),
    "ADK": ("adk", "google.adk"),
    "Strands": ("strands", "strands"),
}


def module(framework):
    return f"benchmarks.frameworks.apps.{FRAMEWORKS[framework][0]}"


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
    with MockModel() as model, closing(Trial(framework, module(framework), folder, model, store_url)) as trial:
        seen = scenario(trial)
    return seen + "; a request was no prefix of the next" * bool(store_url and not model.only_grew())


def main():
    stay_offline()
    tables, asked = sys.argv[1:2] or ["without", "with"], sys.argv[2:]
    if not {*tables} <= {"with", "without"} or not {*asked} <= {*FRAMEWORKS}:
        sys.exit(f"{__doc__}The frameworks are: {'; '.join(FRAMEWORKS)}")
    frameworks = asked or [name for name, (_, package) in FRAMEWORKS.items() if find_spec(package)]
    PROCESSES.set_forkserver_preload([*map(module, frameworks), "turnlog.client.connect", "turnlog.client.remote"])
    with tempfile.TemporaryDirectory() as root, server(Path(root)) as url, ThreadPoolExecutor(4) as pool:
        for table in tables:
            store_url = url if table == "with" else None
            columns = [name for name in frameworks if store_url or "`turn`" not in name]
            rows = [[pool.submit(observe, root, s, framework, store_url) for framework in columns] for s in SCENARIOS]
            print(f"| {table.title()} turnlog | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
            for scenario, cells in zip(SCENARIOS, rows, strict=True):
                print(f"| {scenario.__doc__} | {' | '.join(cell.result() for cell in cells)} |", flush=True)
            print()


if __name__ == "__main__":
    main()
