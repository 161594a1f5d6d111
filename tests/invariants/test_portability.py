"""skerry on macOS and Windows: one module holds what they lack, and runs work without it."""

import ast
import functools
import importlib.util
import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from skerry.workers.processes.process_tree import is_process_running

REPOSITORY = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ("shared", "workers", "coordinator", "skerry")
SYSTEM_MODULE = "shared/operating_system.py"
EXCEPTIONS = {"workers/pools/cgroups.py": {"/sys/fs/cgroup"}}  # it tolerates missing files

PLATFORMS = ("linux", "darwin", "win32")
STUB_DIRECTORY = Path(importlib.util.find_spec("mypy").origin).parent / "typeshed" / "stdlib"
PARTLY_PORTABLE_MODULES = ("os", "signal", "socket", "select", "selectors", "time", "mmap")
POSIX_MODULES = ("fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty")
UNPORTABLE_NAMES = {
    *POSIX_MODULES,
    *("msvcrt", "winreg", "sys.platform", "os.name", "os.path.relpath", "ctypes.CDLL"),
    "select.select",  # on Windows, it accepts only sockets
    "os.symlink",  # on Windows, it needs a privilege
}
UNPORTABLE_KEYWORDS = {"pass_fds", "preexec_fn", "process_group", "start_new_session", "dir_fd"}
UNPORTABLE_METHODS = {"symlink_to", "sendmsg", "recvmsg"}
UNPORTABLE_PATH = re.compile(r"/(proc|sys|dev|tmp|bin|usr|etc)(/\S*)?")


def list_defined_names(statements, platform):
    """Yield the names that a type stub defines on `platform`."""
    for node in statements:
        if isinstance(node, ast.If):
            system = SimpleNamespace(platform=platform, version_info=sys.version_info)
            is_true = eval(ast.unparse(node.test), {"sys": system})
            yield from list_defined_names(node.body if is_true else node.orelse, platform)
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.asname for alias in node.names if alias.asname)
        elif isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name


@functools.cache
def find_missing_names(module):
    """Return, for each platform, the attributes of `module` that only other platforms have."""
    path = next(STUB_DIRECTORY.glob(f"{module}.pyi"), STUB_DIRECTORY / module / "__init__.pyi")
    statements = ast.parse(path.read_text()).body
    names = {platform: set(list_defined_names(statements, platform)) for platform in PLATFORMS}
    return {platform: set().union(*names.values()) - names[platform] for platform in PLATFORMS}


def is_unportable(dotted_name):
    module, _, name = dotted_name.partition(".")
    if module in PARTLY_PORTABLE_MODULES:
        missing_names = find_missing_names(module).values()
        if any(name in names for names in missing_names):
            return True
    return dotted_name in UNPORTABLE_NAMES or module in POSIX_MODULES


def get_dotted_name(node):
    if isinstance(node, ast.Attribute):
        return f"{get_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def uses_default_encoding(call):
    function = get_dotted_name(call.func)
    name = function.rpartition(".")[2]
    keywords = {keyword.arg for keyword in call.keywords}
    texts = [
        argument.value
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
    ]
    if "encoding" in keywords or "utf-8" in texts:
        return False
    if name in ("open", "fdopen") and function not in ("os.open", "zip_file.open"):
        return not any("b" in text for text in texts if len(text) < 4)
    return ("." in function and name in ("read_text", "write_text")) or (
        function.startswith("subprocess.") and "text" in keywords
    )


def find_unportable_uses(source):
    uses = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            uses.update(filter(is_unportable, (prefix + alias.name for alias in node.names)))
        elif isinstance(node, ast.Attribute):
            uses.update(UNPORTABLE_METHODS & {node.attr})
            name = get_dotted_name(node)
            is_variable = name.partition(".")[0] in POSIX_MODULES  # or else its import is found
            if is_unportable(name) and not is_variable:
                uses.add(name)
        elif isinstance(node, ast.Call):
            uses.update(UNPORTABLE_KEYWORDS & {keyword.arg for keyword in node.keywords})
            if uses_default_encoding(node):
                uses.add(f"{get_dotted_name(node.func)} without encoding")
        elif isinstance(node, ast.Constant) and UNPORTABLE_PATH.fullmatch(str(node.value)):
            uses.add(node.value)
    return uses


def test_source_uses_unportable_names_only_in_system_module():
    violations = {}
    for directory in SOURCE_DIRECTORIES:
        for path in (REPOSITORY / directory).rglob("*.py"):
            name = path.resolve().relative_to(REPOSITORY.resolve()).as_posix()
            uses = find_unportable_uses(path.read_text()) - EXCEPTIONS.get(name, set())
            if uses and name != SYSTEM_MODULE:
                violations[name] = uses
    assert violations == {}


@pytest.mark.parametrize(
    ("source", "expected_uses"),
    [
        ("import fcntl", {"fcntl"}),
        ("from os import fork, getpid", {"os.fork"}),
        ("os.kill(pid, signal.SIGKILL)", {"signal.SIGKILL"}),
        ("socket.AF_UNIX, os.O_NOFOLLOW", {"socket.AF_UNIX", "os.O_NOFOLLOW"}),
        ("subprocess.Popen(command, pass_fds=[3])", {"pass_fds"}),
        ("Path('/proc/stat').read_bytes()", {"/proc/stat"}),
        ("path.open('w')", {"path.open without encoding"}),
        ("open(path, 'rb'), path.read_text('utf-8'), signal.SIGTERM, resource.name", set()),
    ],
)
def test_scanner_finds_unportable_uses(source, expected_uses):
    assert find_unportable_uses(source) == expected_uses


def make_simulated_environment(platform):
    hidden_names = {
        module: sorted(find_missing_names(module)[platform]) for module in PARTLY_PORTABLE_MODULES
    }
    settings = {
        "platform": platform,
        "hidden_modules": POSIX_MODULES if platform == "win32" else [],
        "hidden_names": hidden_names | {"ctypes": ["CDLL"]},
    }
    import_path = [str(Path(__file__).with_name("simulated_system")), os.getenv("PYTHONPATH")]
    return os.environ | {
        "SIMULATED_SYSTEM": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, import_path)),
    }


def test_windows_runs_inline_and_on_workers(run_script):
    source = """
        import os, sys, time
        import skerry as sk
        from skerry.workers.pools import auto

        def count_bits(bits):
            from skerry.shared import operating_system
            assert operating_system.IS_WINDOWS and not hasattr(operating_system.os, "fork")
            return int(bits.sum())

        def run_search(fitness=count_bits, **options):
            options = {"population": 4, "generations": 1, "seed": 1} | options
            return sk.maximize(fitness, sk.Bits(16), algorithm=sk.GA(), **options)

        expected = run_search(workers=0).best.fitness
        run_search(workers=0, store="run.db", generations=0)
        assert run_search(workers=1, store="run.db").best.fitness == expected
        assert run_search(workers=1, evaluation_timeout=60).best.fitness == expected
        assert sk.load("run.db").best.fitness == expected

        main_pid = os.getpid()
        auto.AutoPool._should_switch_to_ray = lambda pool, _: not pool._has_tried_ray

        def detect_worker(bits):
            time.sleep(0.01)
            return {"fitness": 0.0, "is_remote": os.getpid() != main_pid}

        def stop_if_remote(result):
            return bool(result.get_top(1000)["is_remote"].any())

        result = run_search(detect_worker, generations=5000, callback=stop_if_remote)
        assert result.generations < 5000

        command = sk.Command([sys.executable, "-S", "-c", "print({{0}})"], keep_best=1)
        assert run_search(command, workers=0, generations=0).best.fitness == 1
        """
    run_script(source, env=make_simulated_environment("win32"))


def test_windows_refuses_service_and_imports_command_line(run_script):
    source = """
        import sys
        from skerry.cli.main import main
        sys.argv[1:] = ["serve", "--folder", "data"]
        try:
            main()
        except SystemExit as error:
            print(error.code)
        """
    process = run_script(source, env=make_simulated_environment("win32"))
    assert process.stdout == "1\n"
    assert "the service is not available on Windows" in process.stderr


def test_macos_kills_descendants_after_timeout_crash_and_parent_death(run_script):
    source = """
        import os, time
        from skerry.shared.errors import EvaluationError
        from skerry.workers.processes.process_tree import is_process_running
        from skerry.workers.processes.subprocess_runner import SubprocessRunner

        def run_shell(runner, script):
            directory = runner.ensure_scratch_directory()
            (directory / "stdin").touch()
            script = f"(sleep 600 > /dev/null 2>&1 & echo $! > pid); {script}"
            try:
                outcome = runner.call(["sh", "-c", script], str(directory), "stdin")
            except EvaluationError as error:
                outcome = str(error)
            return outcome, int((directory / "pid").read_text()), directory

        outcome, orphan_pid, _ = run_shell(SubprocessRunner(None, timeout=1), "sleep 600")
        assert "took over 1 s" in outcome and not is_process_running(orphan_pid)
        runner = SubprocessRunner(None, timeout=None)
        outcome, orphan_pid, _ = run_shell(runner, "kill -SEGV $PPID")
        assert "signal 11" in outcome and not is_process_running(orphan_pid)
        print(*run_shell(runner, "exit 3"), flush=True)
        os._exit(0)
        """
    # The watchdog holds the script's output open until it has cleaned up.
    process = run_script(source, env=make_simulated_environment("darwin"))
    exit_code, orphan_pid, directory = process.stdout.strip().split(maxsplit=2)
    assert exit_code == "3"
    assert not Path(directory).exists()
    assert not is_process_running(int(orphan_pid))
