"""deploy/compose, as Compose reads it, with the image's server and a real Prometheus."""

import contextlib
import json
import re
import shutil
import urllib.error
import urllib.parse
import urllib.request

import numpy as np
import pytest
from tests.harness.checkout import ROOT
from tests.harness.waiting import eventually
from tests.release.container import Container, output_of, tool
from tests.release.services import free_ports, running, write_secrets
from tests.tenancy.programs import SQUARE
from tests.tenancy.shared_server import token_of

import eddy

FOLDER = ROOT / "deploy/compose"
DASHBOARD = json.loads((FOLDER / "grafana/eddy.json").read_text())


def services(*overlays):
    files = [f"--file={FOLDER}/{name}.yaml" for name in ["compose", *(f"compose.{each}" for each in overlays)]]
    return json.loads(output_of(tool("docker-compose"), *files, "config", "--format=json"))["services"]


def start(image, service, sources, **options):
    mounts = {each["target"]: (sources[each["type"]], not each.get("read_only")) for each in service["volumes"]}
    return Container(image, service["environment"], mounts, **options)


def test_by_default_all_is_confined_and_published_on_loopback_alone():
    found = services()
    assert list(found) == ["eddy", "grafana", "prometheus"]
    for service in found.values():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        assert all((FOLDER / each["source"]).is_file() for each in service["volumes"] if each["type"] == "bind")


@pytest.mark.parametrize(("overlays", "suffix", "target"), [((), "", "cpu"), (("shared", "gpu"), "-cuda", "cuda")])
def test_it_builds_this_versions_image(overlays, suffix, target):
    service = services(*overlays)["eddy"]
    assert service["image"] == f"localhost/eddy:{eddy.__version__}{suffix}"
    assert service["build"] == {"context": str(ROOT), "dockerfile": "deploy/Dockerfile", "target": target}


def test_the_server_listens_where_the_other_files_look_for_it(image, volume):
    service = services()["eddy"]
    with start(image, service, {"volume": volume}, is_reachable=False) as container:
        assert container.addresses["listening"] == f"0.0.0.0:{service['ports'][0]['target']}"
        assert container.addresses["metrics"].replace("0.0.0.0", "eddy") in (FOLDER / "prometheus.yaml").read_text()


def test_the_shared_server_needs_tls_and_a_token(image, volume, tmp_path):
    service, secrets = services("shared")["eddy"], write_secrets(tmp_path / "secrets", "ann")
    sources, tls = {"volume": volume, "bind": secrets}, eddy.TLS(ca=secrets / "tls.crt")
    assert [port.get("host_ip") for port in service["ports"]] == [None]
    with start(image, service, sources, is_reachable=False) as container:
        assert container.addresses["listening"] == "0.0.0.0:50151"
    with start(image, service, sources) as container:
        assert container.is_healthy()
        with eddy.connect(container.addresses["listening"], token=token_of("ann"), tls=tls) as client:
            assert client.load(SQUARE).run({"x": 3.0}) == (9,)
        with pytest.raises(eddy.UnauthenticatedError):
            eddy.connect(container.addresses["listening"], tls=tls)


@contextlib.contextmanager
def prometheus(target, folder):
    """Yields a function that gives the values of a query."""
    settings = (FOLDER / "prometheus.yaml").read_text().replace("eddy:50153", target).replace("15s", "250ms")
    (folder / "prometheus.yaml").write_text(settings)
    shutil.copy(FOLDER / "alerts.yaml", folder)
    address, direct = f"127.0.0.1:{free_ports(1)[0]}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]

    def values(query):
        with direct.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}") as answer:
            return [float(each["value"][1]) for each in json.load(answer)["data"]["result"]]

    def is_scraping():
        assert process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(urllib.error.URLError):
            return values("up") == [1]

    with running(folder / "log", tool("prometheus"), f"--web.listen-address={address}", *flags) as process:
        eventually(is_scraping)
        yield values


def test_each_query_of_the_dashboard_and_of_the_alerts_finds_data(image, volume, tmp_path):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    queries = [re.sub(r"\$(instance|tenant)", ".*", query).replace("$__rate_interval", "1m") for query in queries]
    alerts = re.findall(r"expr: (.*)", (FOLDER / "alerts.yaml").read_text())
    with (
        start(image, services()["eddy"], {"volume": volume}) as container,
        eddy.connect(container.addresses["listening"]) as client,
        prometheus(container.addresses["metrics"], tmp_path) as values,
    ):
        loaded, program = client.load(SQUARE), eddy.trace(lambda w: w, parameters={"w": np.float64(0)})
        client.create_job("job", program, optimizer=eddy.optim.SGD(1.0))

        def all_have_data():
            loaded.run({"x": 3.0})
            with pytest.raises(eddy.NotFoundError):
                client.job("missing")
            return all(np.isfinite(values(query)).any() for query in queries)

        eventually(all_have_data)
        # One scrape that is late leaves no series until the next.
        eventually(lambda: values("eddy_memory_limit_bytes") == [client.info().memory_limit])
        # With `bool` a comparison gives 0 for a series that is there and does not meet it.
        eventually(lambda: [values(re.sub(r" (==|>) ", r" \1 bool ", alert)) for alert in alerts] == [[0]] * 3)
