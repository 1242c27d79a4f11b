"""Every `sh` block that is not run as it is written, and why. command_checks.py checks each of its commands instead."""

from typing import NamedTuple


class Excuse(NamedTuple):
    page: str
    # Something that no other `sh` block of the page has.
    containing: str
    reason: str
    # Tests under tests/release that do what the block does.
    done_by: tuple[str, ...] = ()


FROM_GIT = "test_packages.py::test_the_git_url_runs_the_readmes_example"

ONLY_CHECKED = [
    Excuse(
        "README.md",
        "./dev demo",
        "The demo and pip build the server, and ./dev test is this suite.",
        (FROM_GIT, "test_images.py::test_the_demo_trains_against_the_server_inside"),
    ),
    Excuse("CONTRIBUTING.md", "./dev lint", "It rewrites sources, and is this suite."),
    Excuse("CONTRIBUTING.md", "./dev generate", "It builds the server anew."),
    Excuse(
        "docs/deploy.md",
        "docker run",
        "It builds the server, and needs Docker's daemon.",
        (
            "test_images.py::test_the_archive_also_reads_as_one_of_dockers",
            "test_images.py::test_it_opens_its_port_only_when_told_whom_to_let_in",
        ),
    ),
    Excuse("docs/deploy.md", "docker compose", "It needs Docker's daemon, and images from a registry."),
    Excuse(
        "docs/deploy.md",
        "kubectl apply",
        "It needs an API server.",
        ("test_kubernetes.py::test_the_pod_serves_with_the_documented_secrets_and_follows_a_change_to_them",),
    ),
    Excuse("docs/gpu.md", "./dev emulate", "It builds the emulator and takes minutes; ./dev test does the same."),
    Excuse("docs/gpu.md", "eddy-gpu/run.py", "The bundle takes minutes to make, and needs a GPU."),
    Excuse(
        "docs/install.md",
        "dist/eddy_ml",
        "The wheel takes minutes to make.",
        ("test_packages.py::test_the_wheel_runs_the_readmes_example",),
    ),
    Excuse("docs/install.md", "git+file", "It builds the server, and fetches dependencies.", (FROM_GIT,)),
    Excuse("docs/performance.md", "./dev bench", "It installs the peers, takes minutes, and rewrites the chart."),
    Excuse("docs/testing.md", "tests.generated --count", "So many programs take minutes."),
    Excuse("docs/testing.md", "tests.generated --tiers", "So many programs take minutes."),
    Excuse("docs/testing.md", "tests.plain.compare", "So many functions take minutes."),
    Excuse("docs/testing.md", "./dev fuzz", "It needs a build with sanitizers, and takes up to an hour."),
]
