"""Run the manual's examples, compare their documented output, and check the manual's links."""

import contextlib
import itertools
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import skerry
import skerry.kit

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
CLUSTER_PAGE = ROOT / "docs/cluster.md"  # The Ray tests run this page on their cluster.
# The first two show that a user's first program works. A client finds the service through HOME.
NEW_INTERPRETER_PAGES = [
    ROOT / name for name in ("README.md", "docs/getting-started.md", "docs/service.md")
]

# A code block, optionally followed by its output. "Example output:" marks output that varies.
EXAMPLE_PATTERN = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n(?P<label>Output|Example output):\n\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
SYNTAX_ONLY_PATTERN = re.compile(r"\b(docker|kubectl|sbatch|pytest|uv)\s")
DURATION_PATTERN = re.compile(r"\d+\.\d+ s\b")
TIME_LIMIT_PATTERN = re.compile(r"--seconds \d+")  # The output of such a run varies anyway.
SERVE_COMMAND = "skerry serve\n"

# Files that the pages refer to but do not show.
MODEL_SOURCE = """
def score(genome):
    return genome @ genome

def mutate(genome, rng):
    return rng.normal(genome)
"""
SIMULATOR_SOURCE = '#!/bin/sh\necho "{\\"drag\\": $(cat $1)}" > result.json\n'


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    label: str | None
    output: str | None

    @property
    def is_runnable(self):
        if self.language == "sh":
            return self.code != SERVE_COMMAND and not SYNTAX_ONLY_PATTERN.search(self.code)
        return self.language in ("python", "toml")


class ExampleRunner:
    """Runs the examples of one page in order, in `directory`, which is the working directory.

    Python examples run in this process, which has imported their libraries, unless
    `uses_new_interpreter` is true.
    """

    def __init__(self, directory, exit_stack, capfd, uses_new_interpreter):
        self.directory = directory
        self.exit_stack = exit_stack
        self.capfd = capfd
        self.uses_new_interpreter = uses_new_interpreter
        self.script_numbers = itertools.count()
        self.model_source = MODEL_SOURCE
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(directory),
            "XDG_DATA_HOME": str(directory / ".local/share"),
            "no_proxy": "127.0.0.1",
        }
        ignore_bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "examples", directory / "examples", ignore=ignore_bytecode)
        # This shortens the service's runs. test_examples.py runs the original.
        spec_path = directory / "examples/rastrigin/spec.toml"
        spec_path.write_text(spec_path.read_text().replace("size = 20", "size = 2"))
        self.write_file("case/simulate", SIMULATOR_SOURCE).chmod(0o755)
        self.write_file("case/wing.cfg", "{{wall}}")

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def run_command(self, *command):
        process = subprocess.run(
            command, cwd=self.directory, env=self.environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return process.stdout

    def run_python(self, source):
        # Each script has its own path, because this process caches source text by path.
        path = str(self.write_file(f"script{next(self.script_numbers)}.py", source))
        if self.uses_new_interpreter:
            return self.run_command("python", path)
        self.capfd.readouterr()
        runpy.run_path(path, run_name="__main__")
        return self.capfd.readouterr().out

    def run_example(self, example):
        """Run a runnable example, and return its standard output."""
        if example.language == "python":
            # A later spec on the page can refer to this example's functions in model.py.
            self.model_source += re.split(r"(?m)^(?=space =|result =)", example.code)[0]
            return self.run_python(example.code)
        if example.language == "toml":
            self.write_file("model.py", self.model_source)
            spec_path = self.write_file("spec.toml", example.code)
            return self.run_command("skerry", "run", spec_path, "--workers", "0")
        script = TIME_LIMIT_PATTERN.sub("--seconds 1", example.code)
        return self.run_command("bash", "-ec", script.replace("python3 run.py ", ""))

    def start_service(self):
        service = subprocess.Popen(
            SERVE_COMMAND.split(), cwd=self.directory, env=self.environment, stdout=subprocess.PIPE
        )
        self.exit_stack.enter_context(service)
        self.exit_stack.callback(service.terminate)
        assert service.stdout.readline()


def parse_examples(page):
    return [Example(**match.groupdict()) for match in EXAMPLE_PATTERN.finditer(page.read_text())]


def format_page_id(page):
    return str(page.relative_to(ROOT))


def mask_durations(output):
    return DURATION_PATTERN.sub("<duration>", output)


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text().lower())
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if parse_examples(page) and page != CLUSTER_PAGE],
    ids=format_page_id,
)
def test_page_examples_print_documented_output(page, tmp_path, capfd):
    with contextlib.ExitStack() as exit_stack:
        runner = ExampleRunner(tmp_path, exit_stack, capfd, page in NEW_INTERPRETER_PAGES)
        for example in parse_examples(page):
            if example.is_runnable:
                assert example.output, f"This example has no output block:\n{example.code}"
                output = runner.run_example(example)
                assert output
                if example.label == "Output":
                    assert mask_durations(output) == mask_durations(example.output)
            elif example.code == SERVE_COMMAND:
                runner.start_service()
            elif example.language == "sh":
                runner.run_command("bash", "-nc", example.code)
            else:
                assert example.language == "text"


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in find_anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_page_example_paths_exist(page):
    for path in re.findall(r"`((?:examples|deploy)/[\w./-]*)`", page.read_text()):
        assert (ROOT / path).exists()


def test_api_reference_lists_every_public_name():
    reference = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    expected = {f"skerry.{name}" for name in dir(skerry)}
    expected |= {f"skerry.kit.{name}" for name in skerry.kit.__all__}
    assert set(re.findall(r"(?m)^::: (skerry\.(?:kit\.)?\w+)$", reference)) == expected
