"""Run a command in this checkout's virtual environment, after installing its dependencies.

    python3 run.py skerry --help
    python3 run.py pytest

Only Python is required. The script installs uv into .venv, and uv installs the packages that the
command needs, at the versions that requirements.txt pins.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
REQUIREMENTS = ROOT / "requirements.txt"
VENV_DIRECTORY = ROOT / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / "bin"
PYTHON = BIN_DIRECTORY / "python"

# The arguments of `uv pip install` for each set of dependencies. Each includes the previous one.
PROFILES = {
    "core": ["--editable", "."],
    "tables": ["--editable", ".[tables]"],
    "service": ["--editable", ".[service]"],
    "development": ["--editable", ".[all]", "--group", "dev"],
}

UNUSED_MODULES_PATTERN = r"site-packages/(.*/tests|pip|plotly|ray/rllib|ray/serve)/"
"""Installed source files that skerry never imports. They are a third of all."""


def select_profile(command: list[str]) -> str:
    """Return the name of the smallest profile that can run `command`."""
    program, *arguments = command
    if program == "uv":
        return "core"
    if program in ("python", "python3"):
        return "service"  # A script can use any feature.
    if program != "skerry":
        return "development"
    subcommand = arguments[0] if arguments else None
    flags = {argument.partition("=")[0] for argument in arguments}
    if subcommand in ("serve", "submit", "runs") or flags & {"--web", "--compare"}:
        return "service"
    if subcommand in ("fit", "predict", "export") or "--prior-evaluations" in flags:
        return "tables"
    return "core"


def run_python_module(*arguments: str | Path) -> None:
    """Run `python -m` in the virtual environment, and exit if it fails."""
    process = subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT, stdout=subprocess.DEVNULL)
    if process.returncode:
        sys.exit(f"Installation failed: {arguments[0]} exited with status {process.returncode}.")


def compile_bytecode() -> None:
    """Compile the installed packages, which each of Ray's processes would otherwise do at once."""
    command = [PYTHON, "-m", "compileall", "-q", "-j0", "-x", UNUSED_MODULES_PATTERN]
    # Some packages contain templates that are not valid Python, so the exit status is ignored.
    subprocess.run([*command, VENV_DIRECTORY / "lib"], capture_output=True)


def install_profile(profile: str) -> None:
    """Install `profile`, unless it is installed and the dependency files have not changed."""
    dependency_files = REQUIREMENTS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(dependency_files).hexdigest()
    digest_file = VENV_DIRECTORY / f"{profile}.sha256"
    if digest_file.exists() and digest_file.read_text() == digest:
        return
    print(f"Installing the {profile} dependencies into .venv ...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV_DIRECTORY, symlinks=True)
    if not (BIN_DIRECTORY / "uv").exists():
        run_python_module("ensurepip")
        run_python_module("pip", "install", "--quiet", "--disable-pip-version-check", "uv>=0.9,<1")
    options = ["--quiet", "--python", PYTHON, "--constraints", REQUIREMENTS]
    run_python_module("uv", "pip", "install", *options, *PROFILES[profile])
    compile_bytecode()
    digest_file.write_text(digest)


def main() -> None:
    command = sys.argv[1:]
    if not command:
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        sys.exit(f"Python version: expected 3.11 to 3.14, got {sys.version.split()[0]}")
    install_profile(select_profile(command))
    os.environ["PATH"] = f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
