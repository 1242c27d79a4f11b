"""The pages that need more than an empty folder, or have blocks in other languages than Python and the shell's."""

import contextlib
import json
import re
import shlex
import subprocess

import numpy as np
from tests.docs.grammar import compile_grammar
from tests.harness.checkout import ROOT
from tests.harness.mpirun import Group, Launcher
from tests.release.container import tool
from tests.release.services import write_secrets
from tests.tenancy.shared_server import SharedServer, tenant_entry, token_of

import eddy

REMOTE = "eddy.example.org:50151"
GO_AROUND_DIAL = """package main

import (
	"context"
	"fmt"
	"log"

	"eddy.example/eddy"
)

func main() {{
	ctx, token := context.Background(), "{token}"
	{dial}
	if err != nil {{
		log.Fatal(err)
	}}
	defer client.Close()
	info, err := client.Info(ctx)
	if err != nil {{
		log.Fatal(err)
	}}
	fmt.Print(info.Tenant)
}}
"""


@contextlib.contextmanager
def serving(page, tenants=None, *flags):
    server = SharedServer(page.folder.parent, tenants, *flags)
    try:
        yield server.address
    finally:
        server.stop()


def trusted_secrets(page):
    """Has the clients of both languages take the certificate for one of the system's authorities."""
    folder = write_secrets(page.folder.parent / "secrets", "ann")
    page.environment |= dict.fromkeys(["SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"], str(folder / "tls.crt"))
    return folder


def api(page):
    with serving(page) as page.stand_ins["127.0.0.1:50151"]:
        answer = json.loads(page.run_shell()[0])
    assert answer == json.loads(page.take("json", "outputs").text)
    assert answer["outputs"][0]["tensor"]["floats"] == [1 + 4 + 9]


def deploy(page):
    """Leaves the overlay in the page's folder, where the check of `kubectl apply` builds it again."""
    (page.folder.parent / "eddy").symlink_to(ROOT)
    (page.folder / "kustomization.yaml").write_text(page.take("yaml", "resources").text)
    built = page.output_of(tool("kubectl"), "kustomize", ".")
    assert re.findall(r"image: (.*)", built) == [f"registry.example.org/eddy:{eddy.__version__}"]


def go(page):
    (page.folder / "main.go").write_text(page.text_to_run(page.take("go", "package main")))
    page.stand_ins["/path/to/eddy"] = f"'{ROOT}'"
    page.environment["CGO_ENABLED"] = "0"
    # The first build also compiles gRPC.
    page.run_shell(timeout=900)

    secrets = trusted_secrets(page)
    flags = [f"--tls_cert={secrets}/tls.crt", f"--tls_key={secrets}/tls.key"]
    with serving(page, (secrets / "tenants.txtpb").read_text(), *flags) as page.stand_ins[REMOTE]:
        dial = page.text_to_run(page.take("go", "eddy.Dial"))
        (page.folder / "main.go").write_text(GO_AROUND_DIAL.format(token=token_of("ann"), dial=dial))
        assert page.output_of("go", "run", ".") == "ann"


def groups(page):
    command = page.take("sh", "mpirun").text
    with contextlib.closing(Launcher()) as launcher:
        # The machine may have one core, and the usual ports may be taken.
        variables = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "EDDY_LISTEN": "127.0.0.1:0"}
        variables |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
        with contextlib.closing(Group(launcher, shlex.split(command), 2, variables)) as group:
            page.stand_ins["127.0.0.1:50151"] = group.connect().addresses[0]
            page.run_python()
            group.stop()


def ir(page):
    whole = page.take("eddy", "while").text
    pulled = f"eddy 1 (%x: f64[], %dy: f64[]) {{\n{page.take('eddy', 'pullback').text} yield %y, %dx }}"
    clipped = f"eddy 1 (%x: f64[n], %limit: f64[]) {{\n{page.take('eddy', 'custom_vjp').text} yield %y }}"
    with eddy.connect() as client:
        loaded = client.load(whole)
        assert loaded.run({"x": [1.0, 2.0], "w": 2.0}) == (8 + 16, 3)
        np.testing.assert_allclose(client.load(pulled).run({"x": 1.0, "dy": 2.0}), [np.sin(1), 2 * np.cos(1)])
        _, gradients = client.load(clipped).split("x").value_and_grad({"x": [1.0, 2.0], "limit": 5.0}, [[1.0, 1.0]])
        np.testing.assert_allclose(gradients["x"], [np.e, 5])
        split = loaded.split(["x", "w"])
        printed = [loaded.text(), split.forward_program.text, split.backward_program.text]

    grammar = compile_grammar(page.take("ebnf").text)
    for text in [whole, pulled, clipped, *printed]:
        assert grammar.fullmatch(text), f"the grammar does not allow\n{text}"
    assert not grammar.fullmatch("eddy 1 (%x: f64[]) { %y = sin %x  yield %y }")


def security(page):
    page.stand_ins["0.0.0.0:50151"] = "127.0.0.1:0"
    command = page.text_to_run(page.take("sh", "eddyd --listen"))
    token = page.run_shell(then='printf %s "$token"')[-1]
    with (page.folder / "tenants.txtpb").open("a") as tenants:
        tenants.write(tenant_entry("speech"))
    secrets = trusted_secrets(page)
    (page.folder / "server.pem").symlink_to(secrets / "tls.crt")
    (page.folder / "server.key").symlink_to(secrets / "tls.key")

    options = {"cwd": page.folder, "env": page.environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-c", f"exec {command}"], **options) as server:
        try:
            greeting = server.stdout.readline()
            assert greeting.startswith("listening on 127.0.0.1:")
            address = page.stand_ins[REMOTE] = greeting.split()[-1]
            page.environment |= {"SHARED_ADDRESS": address, "OWNER_TOKEN": token, "GUEST_TOKEN": token_of("speech")}
            page.run_python()
        finally:
            server.terminate()
    assert server.returncode == 0


RECIPES = {f"docs/{recipe.__name__}.md": recipe for recipe in [api, deploy, go, groups, ir, security]}
