"""The real kube-apiserver and etcd on loopback. They judge and keep objects, and run no pod."""

import json
import ssl
import time
from contextlib import contextmanager, suppress
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import trustme

from tests.deploy.tools import attempt, background, find, write_yaml
from tests.support.service import PATIENCE_SECONDS, free_port

TOKEN = "only-for-this-test"


class Cluster:
    def __init__(self, folder, port):
        self.folder = folder
        self.url = f"https://127.0.0.1:{port}"
        trust = ssl.create_default_context(cafile=folder / "ca.pem")
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        server = {"server": self.url, "certificate-authority": str(folder / "ca.pem")}
        access = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        self._kubeconfig = write_yaml(folder / "kubeconfig", access)

    def call(self, path, created=None):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        request = Request(self.url + path, created and json.dumps(created).encode(), headers)
        with self._opener.open(request, timeout=PATIENCE_SECONDS) as response:
            return response.read()

    def wait_for(self, path):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError):
                return self.call(path)
            time.sleep(0.2)
        return self.call(path)

    def helm(self, *arguments):
        """With no variable of the developer's, which could name a real cluster."""
        environment = {"HOME": str(self.folder), "KUBECONFIG": str(self._kubeconfig)}
        return attempt("helm", *arguments, env=environment)

    def add_kind(self, group, kind):
        """A custom kind, of which any content is accepted."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        self.wait_for(f"/apis/{group}/v1/{plural}")


@contextmanager
def running_cluster(folder):
    authority, port = trustme.CA(), free_port()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        find("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    api_server = [
        find("kube-apiserver"),
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={folder / 'server.pem'}",
        f"--tls-private-key-file={folder / 'server.key'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        f"--service-account-key-file={folder / 'server.key'}",
        f"--service-account-signing-key-file={folder / 'server.key'}",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    with (
        background(etcd, folder / "etcd.log", env={}),
        background(api_server, folder / "kube-apiserver.log", env={}),
    ):
        cluster = Cluster(folder, port)
        cluster.wait_for("/readyz")
        yield cluster
