"""What can be told of a command without building anything, and without a daemon, a cluster or a GPU."""

import fnmatch
import functools
import re
import shlex
import sys
import tempfile

from tests.harness.checkout import ROOT
from tests.release.container import output_of, tool
from tests.release.test_packages import WHOLE

import eddy

# The programs to which ./dev hands its arguments.
BEHIND_DEV = {
    "bench": ("tests/bench/side_by_side.py",),
    "demo": ("examples/char_lm.py",),
    "fuzz": ("-m", "tests.fuzz"),
    "image": ("-m", "tools.release.image"),
}


def check_block(page, block):
    page.output_of("bash", "-nc", block.text)
    folder = ROOT
    for line in block.text.replace("\\\n", "").splitlines():
        # The flags that a comment offers must exist too.
        offered = re.findall(r"--[\w-]+", line.partition(" # ")[2])
        for command in line.split(" && "):
            match shlex.split(command, comments=True):
                case []:
                    pass
                case ["cd", path]:
                    folder /= path
                    assert folder.is_dir(), f"there is no folder {path}"
                case ["./dev", name, *arguments]:
                    check_dev(page, name, arguments, offered)
                case ["pip", "install", *arguments] | ["EDDY_WHEEL_SERVER=none", "pip", "install", *arguments]:
                    check_pip(page, arguments)
                case ["docker", "compose", *arguments]:
                    # Compose refuses a flag that it does not know before it gets to --help.
                    page.output_of(tool("docker-compose"), *arguments, "--help", cwd=folder)
                    page.output_of(tool("docker-compose"), "config", cwd=folder)
                case ["docker", "load", "-i", archive]:
                    assert archive == f"dist/eddy-{eddy.__version__}.oci.tar", f"no archive is called {archive}"
                case ["docker", "run", *arguments]:
                    check_docker_run(page, arguments)
                case ["kubectl", "create", "secret", _, name, *_]:
                    assert f"secretName: {name}\n" in page.output_of(tool("kubectl"), "kustomize", ".")
                case ["kubectl", "apply", "-k", overlay]:
                    page.output_of(tool("kubectl"), "kustomize", overlay)
                case ["tar", "xf", archive]:
                    check_bundle(archive)
                case ["python3", script, *arguments] if script.endswith("/run.py"):
                    check_bundle(script.replace("/run.py", ".tar.xz"))
                    check_words(help_of("-m", "tests.gpu"), arguments + offered)
                case _:
                    raise AssertionError(f"{page.name}:{block.line}: command_checks.py does not know `{command}`")


@functools.cache
def help_of(*program):
    return output_of(sys.executable, *program, "--help", cwd=ROOT)


def check_words(usage, arguments):
    """Each is a file of the checkout, a number, or a word of the help."""
    known = set(re.findall(r"[\w-]+", usage))
    for word in arguments:
        assert word in known or word.isdigit() or (ROOT / word).exists(), f"{word} is not in\n{usage}"


def check_dev(page, name, arguments, offered):
    assert re.search(rf"(?m)^  {name}\b", page.output_of(ROOT / "dev", "help")), f"./dev has no command {name}"
    match [name, *arguments]:
        case ["exec" | "emulate", "python", "-m", module, *flags] if "--count" in flags:
            flags[flags.index("--count") + 1] = "1"
            page.output_of(sys.executable, "-m", module, *flags)
            if offered:
                check_words(help_of("-m", module), offered)
        case ["test", *paths] | ["exec" | "emulate", "pytest", *paths]:
            check_words("", paths + offered)
        case ["format" | "generate" | "lint"]:
            pass
        case _:
            assert name in BEHIND_DEV, f"command_checks.py does not know ./dev {name} {shlex.join(arguments)}"
            check_words(help_of(*BEHIND_DEV[name]), arguments + offered)


def check_pip(page, arguments):
    """Installs the client alone, with no index, into a folder of its own."""
    *flags, requirement = arguments
    if requirement.endswith(".whl"):
        assert fnmatch.fnmatch(f"dist/{WHOLE}", requirement), f"no wheel is called {requirement}"
        return
    if requirement.startswith("git+") and not (ROOT / ".git").exists():
        return
    requirement = requirement.replace("file:///path/to/eddy", ROOT.as_uri())
    assert requirement in (".", f"git+{ROOT.as_uri()}"), f"{requirement} is not this checkout"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    with tempfile.TemporaryDirectory() as target:
        pip = ["env", "EDDY_WHEEL_SERVER=none", sys.executable, "-m", "pip", "install", f"--target={target}"]
        page.output_of(*pip, "--no-compile", *offline, *flags, requirement, cwd=ROOT)
        assert eddy.__version__ in page.output_of("env", f"PYTHONPATH={target}", f"{target}/bin/eddy", "--version")


def check_bundle(archive):
    # The help may break its line within the path.
    assert f"/dist/{archive}" in "".join(help_of("-m", "tools.gpu_bundle").split()), f"no bundle is called {archive}"


def check_docker_run(page, arguments):
    dockerfile, tag = (ROOT / "deploy/Dockerfile").read_text(), f"localhost/eddy:{eddy.__version__}"
    assert tag in arguments, f"the image is {tag}"
    for flag, instruction in [("-v", "VOLUME"), ("-p", "EXPOSE")]:
        inside = arguments[arguments.index(flag) + 1].rpartition(":")[2]
        assert f"\n{instruction} {inside}\n" in dockerfile, f"the image has no {instruction} {inside}"
    page.output_of("eddyd", *arguments[arguments.index(tag) + 1 :], "--listen=127.0.0.1:0", "--exit_on_stdin_close")
