"""An operation is declared when its module is imported, and the tests' own process has imported them all."""

import subprocess
import sys

import pytest

PRINT_THE_UNSERVED = """
import importlib, pkgutil
import turnlog.api.routes
from turnlog.services import operations
from turnlog.services.operations.base import OPERATIONS

served = len(OPERATIONS)
for module in pkgutil.iter_modules(operations.__path__):
    importlib.import_module(f"{operations.__name__}.{module.name}")
print([operation.name for operation in OPERATIONS[served:]])
"""


@pytest.mark.slow
def test_a_fresh_server_has_a_route_for_every_operation():
    printed = subprocess.check_output([sys.executable, "-c", PRINT_THE_UNSERVED], text=True, timeout=120)
    assert printed.strip() == "[]"
