"""Thin sessions over the `bench` command. They share `.venv`, which they set up when needed."""

import os
import runpy
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "tests"]

environment = runpy.run_path(str(Path(__file__).with_name("bootstrap.py")))["environment"]


def _bench(session: nox.Session, command: str, default_suite: str) -> None:
    """Arguments go to the command. Unless the first is a suite, the default one is run."""
    named = session.posargs and not session.posargs[0].startswith("-")
    suite = [] if named else [default_suite]
    program = environment() / "bench"
    # Paths on the command line, and the results, belong to the folder that the user is in.
    session.chdir(session.invoked_from)
    session.run(program, command, *suite, *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Run a suite: `nox -s bench -- SUITE`. Default: quick."""
    _bench(session, "run", "quick")


@nox.session(name="bench-jetson")
def bench_jetson(session: nox.Session) -> None:
    """Run on this Jetson, or on others: `nox -s bench-jetson -- --host orin-07`."""
    # A suite of the user's may name other profiles, but this session means a board.
    if not any(argument.startswith("--profile") for argument in session.posargs):
        session.posargs.append("--profile=jetson")
    _bench(session, "run", "jetson")


@nox.session
def nightly(session: nox.Session) -> None:
    """Run a suite, compare it with earlier nights and update the history page."""
    _bench(session, "nightly", "quick")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, on every core unless arguments are given."""
    session.run(environment("test") / "pytest", *(session.posargs or ["--numprocesses=auto"]))


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    programs = environment("lint", "test")
    session.run(programs / "ruff", "check", ".")
    session.run(programs / "ruff", "format", "--check", ".")
    session.run(programs / "mypy")
    session.run(programs / "lint-imports")


@nox.session
def perf(session: nox.Session) -> None:
    """Time EdgeBench itself against its targets, on a quiet machine. Choose with `-- -k WORD`."""
    programs = environment("test")
    olive = os.environ.get("BENCH_OLIVE_PYTHON") or _olive_python(session, programs)
    session.run(
        programs / "pytest", "benchmarks", *session.posargs, env={"BENCH_OLIVE_PYTHON": olive}
    )


def _olive_python(session: nox.Session, programs: Path) -> str | None:
    """Olive needs an older pydantic, so it has its own environment, with our torch and ONNX."""
    folder = Path(".nox", "olive").resolve()
    shared = ("torch==", "onnx==", "onnxruntime==", "ml-dtypes==")
    pins = [n for n in Path("constraints.txt").read_text().splitlines() if n.startswith(shared)]
    pins += ["olive-ai==0.13.0", "pydantic==2.12.5", "opentelemetry-sdk==1.39.1", "requests"]
    try:
        if not folder.exists():
            session.run(programs / "virtualenv", "--quiet", folder)
        session.run(folder / "bin" / "pip", "install", "--quiet", *pins)
    except CommandFailed:
        session.warn("Olive could not be installed, so nothing is compared with it.")
        return None
    return str(folder / "bin" / "python")
