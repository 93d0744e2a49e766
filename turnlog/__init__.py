"""An event-sourced store for LLM agent conversations that keeps them sendable.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that a program which only
checks a file loads no database driver.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
