import { fileURLToPath } from "node:url";

export const repository = fileURLToPath(new URL("../../..", import.meta.url));

/** The Python that has turnlog's dependencies. */
export const python = process.env.PYTHON ?? `${repository}.venv/bin/python`;

/** An environment in which that Python imports this clone, and reads none of the developer's own settings. */
export const pythonEnvironment = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("TURNLOG_"))),
  PYTHONPATH: repository,
};
