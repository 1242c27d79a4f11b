"""deploy/kubernetes, as a real API server takes it. There is no kubelet, so the tests start the pod's container."""

import base64
import json
import secrets
import subprocess

import pytest
import yaml
from tests.harness.checkout import ROOT
from tests.harness.manual import code_block
from tests.harness.waiting import eventually
from tests.release.container import Container, output_of, tool
from tests.release.services import free_ports, running, write_secrets
from tests.tenancy.programs import SQUARE
from tests.tenancy.shared_server import roster, tenant_entry, token_of

import eddy

FOLDER = ROOT / "deploy/kubernetes"


class Cluster:
    def __init__(self, address, token, folder):
        self.command = [tool("kubectl"), f"--server={address}", f"--token={token}", "--kubeconfig=/dev/null"]
        self.command += [f"--certificate-authority={folder}/tls.crt", f"--cache-dir={folder}", "--warnings-as-errors"]

    def run(self, *arguments, **options):
        return subprocess.run([*self.command, *arguments], capture_output=True, text=True, timeout=120, **options)

    def kubectl(self, *arguments, **options):
        return output_of(*self.command, *arguments, **options)

    def new_namespace(self):
        """Returns its flag. It has the strictest of the Pod Security Standards."""
        name = secrets.token_hex(8)
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/warn=restricted")
        return f"--namespace={name}"

    def get(self, namespace, name):
        return json.loads(self.kubectl(namespace, "get", name, "--output=json"))

    def apply(self, overlay):
        namespace = self.new_namespace()
        self.kubectl(namespace, "apply", "--validate=strict", f"--kustomize={FOLDER / overlay}")
        return namespace, self.get(namespace, "statefulset/eddy")["spec"]["template"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, token = write_secrets(tmp_path_factory.mktemp("cluster") / "files", "nobody"), secrets.token_hex(16)
    (folder / "tokens").write_text(f"{token},admin,0,system:masters\n")
    store, peers, port = free_ports(3)
    etcd = [tool("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://127.0.0.1:{peers}"]
    etcd += [f"--{flag}-client-urls=http://127.0.0.1:{store}" for flag in ("listen", "advertise")]
    server = [tool("kube-apiserver"), f"--etcd-servers=http://127.0.0.1:{store}", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [f"--tls-cert-file={folder}/tls.crt", f"--token-auth-file={folder}/tokens", "--service-account-issuer=x"]
    server += [f"--{key}-file={folder}/tls.key" for key in ("tls-private-key", "service-account-signing-key")]
    server += [f"--service-account-key-file={folder}/tls.crt"]
    made = Cluster(f"https://127.0.0.1:{port}", token, folder)

    def is_ready():
        assert process.poll() is None, (folder / "server.log").read_text()
        return made.run("get", "--raw=/readyz").returncode == 0

    with running(folder / "etcd.log", *etcd), running(folder / "server.log", *server) as process:
        eventually(is_ready)
        yield made


@pytest.mark.parametrize(("overlay", "suffix", "gpus"), [("base", "", None), ("gpu", "-cuda", "1")])
def test_the_api_server_takes_it_under_the_restricted_standard(cluster, overlay, suffix, gpus):
    namespace, pod = cluster.apply(overlay)
    (container,) = pod["spec"]["containers"]
    assert container["image"] == f"localhost/eddy:{eddy.__version__}{suffix}"
    assert container["resources"]["limits"].get("nvidia.com/gpu") == gpus
    assert container["securityContext"]["readOnlyRootFilesystem"]
    policy = cluster.get(namespace, "networkpolicy/eddy")["spec"]["podSelector"]["matchLabels"]
    assert cluster.get(namespace, "service/eddy")["spec"]["selector"] == policy == pod["metadata"]["labels"]


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("livenessProbe", "livelinessProbe", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "restricted"),
    ],
)
def test_it_would_not_take_a_mistake(cluster, right, wrong, cause):
    text = cluster.kubectl("kustomize", FOLDER / "base").replace(right, wrong)
    refused = cluster.run(cluster.new_namespace(), "apply", "--validate=strict", "--filename=-", input=text)
    assert (refused.returncode, cause in refused.stderr) == (1, True)


def test_it_takes_the_pods_and_the_other_objects_of_a_group(cluster):
    job, *others = yaml.safe_load_all((ROOT / "deploy/group/mpijob.yaml").read_text())
    pods = {role.lower(): each["template"] for role, each in job["spec"]["mpiReplicaSpecs"].items()}
    templates = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": role}, "template": pod}
        for role, pod in pods.items()
    ]
    text = yaml.safe_dump_all([*templates, *others])
    cluster.kubectl(cluster.new_namespace(), "apply", "--validate=strict", "--filename=-", input=text)

    def chosen(labels):
        return {role for role, pod in pods.items() if labels.items() <= pod["metadata"]["labels"].items()}

    _, service, policy = others
    assert chosen(service["spec"]["selector"]) == {"launcher"}
    assert chosen(policy["spec"]["podSelector"]["matchLabels"]) == {"launcher", "worker"}
    (launcher,), (worker,) = (pod["spec"]["containers"] for pod in pods.values())
    assert launcher["image"] == worker["image"] == f"localhost/eddy:{eddy.__version__}-group"
    flags = launcher["command"][launcher["command"].index("/opt/eddy/bin/eddyd") + 1 :]
    assert output_of("eddyd", *flags, "--version").startswith("eddyd ")
    assert subprocess.run(["eddyd", "--no_such_flag", "--version"], capture_output=True).returncode != 0


def project(files, folder):
    """Writes a secret's volume as the kubelet does: links into a folder that one rename replaces."""
    (version := folder / f"..{secrets.token_hex(8)}").mkdir(parents=True)
    for name, content in files.items():
        (version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").rename(folder / "..data")


def test_the_pod_serves_with_the_documented_secrets_and_follows_a_change_to_them(cluster, image, volume, tmp_path):
    namespace, pod = cluster.apply("base")
    files = write_secrets(tmp_path / "secrets", "ann")
    for line in code_block("docs/deploy.md", "sh", "create secret").splitlines():
        if "create secret" in line:
            cluster.kubectl(namespace, *line.split()[1:], cwd=files)
    (spec,), folders = pod["spec"]["containers"], {"state": volume}
    for each in pod["spec"]["volumes"]:
        data = cluster.get(namespace, f"secret/{each['secret']['secretName']}")["data"]
        folders[each["name"]] = tmp_path / each["name"]
        project({name: base64.b64decode(value) for name, value in data.items()}, folders[each["name"]])
    mounts = {each["mountPath"]: (folders[each["name"]], not each.get("readOnly")) for each in spec["volumeMounts"]}
    environment = {each["name"]: each["value"] for each in spec["env"]} | {"EDDY_DRAIN_DELAY": "0s"}

    with Container(image, environment, mounts, is_reachable=False) as container:
        ports = {each["name"]: f"0.0.0.0:{each['containerPort']}" for each in spec["ports"]}
        assert container.addresses == {"listening": ports.pop("grpc"), **ports}
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
            assert f"0.0.0.0:{spec[probe]['grpc']['port']}" == container.addresses["health"]

    def square_as(tenant):
        tls = eddy.TLS(ca=files / "tls.crt")
        try:
            with eddy.connect(container.addresses["listening"], token=token_of(tenant), tls=tls) as client:
                return client.load(SQUARE).run({"x": 3.0})
        except eddy.UnauthenticatedError:
            return None

    with Container(image, environment, mounts) as container:
        assert (container.is_healthy(), square_as("ann"), square_as("bob")) == (True, (9,), None)
        project({"tenants.txtpb": roster(tenant_entry("bob")).encode()}, folders["tenants"])
        eventually(lambda: square_as("bob") == (9,))
        assert square_as("ann") is None
