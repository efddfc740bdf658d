"""Start the real program as a container would: its arguments, variables and files, no others."""

import os
from base64 import b64decode
from contextlib import ExitStack, contextmanager

from tests.deploy.tools import background
from tests.support.service import COMMAND, Client, free_port


class Container:
    def __init__(self, folder, arguments, environment):
        self.folder = folder
        self.arguments = arguments
        self.environment = environment
        self.http = Client(f"http://{environment['FAIRWATCH_LISTEN']}")
        self.metrics_address = environment["FAIRWATCH_METRICS_LISTEN"]
        self.metrics = Client(f"http://{self.metrics_address}")

    @contextmanager
    def running(self):
        self.folder.mkdir(exist_ok=True)
        inherited = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        with background(
            [*COMMAND, *self.arguments],
            self.folder.with_suffix(".log"),
            env=inherited | self.environment,
            cwd=self.folder,
        ):
            yield self


@contextmanager
def all_running(containers):
    with ExitStack() as stack:
        for container in containers:
            stack.enter_context(container.running())
        yield


def loopback():
    """The chart's `listen` values for a pod that shares its network with others."""
    return {"host": "127.0.0.1", "port": free_port(), "metricsPort": free_port()}


def from_deployment(objects, name, folder):
    """Do the kubelet's part. Volumes become folders, and paths in variables follow them."""
    pod = objects["Deployment", name]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        mounted = folder / mount["mountPath"].lstrip("/")
        mounted.mkdir(parents=True)
        if source := volumes[mount["name"]].get("configMap"):
            for file, text in objects["ConfigMap", source["name"]]["data"].items():
                (mounted / file).write_text(text)

    def value_of(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            encoded = objects["Secret", reference["name"]]["data"][reference["key"]]
            return b64decode(encoded).decode()
        for path in (mount["mountPath"] + "/" for mount in container["volumeMounts"]):
            if path in variable["value"]:
                return variable["value"].replace(path, f"{folder}{path}")
        return variable["value"]

    environment = {variable["name"]: value_of(variable) for variable in container["env"]}
    return Container(folder, container["args"], environment)


def from_service(service, folder, **addresses):
    """Compose's network is not here, so the variables that name its hosts are replaced."""
    [volume] = service["volumes"]
    environment = {
        name: value.replace(volume["target"], volume["source"])
        for name, value in service["environment"].items()
    }
    for name in ("FAIRWATCH_LISTEN", "FAIRWATCH_METRICS_LISTEN"):
        environment[name] = f"127.0.0.1:{free_port()}"
    return Container(folder, service["command"], environment | addresses)
