"""Static checks of deploy/, which need neither a container engine nor Kubernetes."""

import logging
import os
import subprocess
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest
import yaml

DEPLOY_PATH = Path(__file__).parents[2] / "deploy"


def load_ray_cluster_manifest():
    manifests = yaml.safe_load_all((DEPLOY_PATH / "kuberay/skerry.yaml").read_text())
    return next(manifest for manifest in manifests if manifest["kind"] == "RayCluster")


def test_manifest_matches_installed_ray_version():
    assert load_ray_cluster_manifest()["spec"]["rayVersion"] == metadata.version("ray")


@pytest.mark.parametrize("script", ["docker/start", "slurm/run.sbatch"])
def test_shell_script_has_valid_syntax(script):
    subprocess.run(["bash", "-n", DEPLOY_PATH / script], check=True)


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="requires ray.io_rayclusters.yaml")
def test_manifest_conforms_to_kuberay_schema():
    def forbid_unknown_fields(subschema):
        """Make a misspelled field an error. Kubernetes would silently drop it."""
        if "properties" in subschema and subschema is not schema:
            subschema["additionalProperties"] = False
        for property_schema in subschema.get("properties", {}).values():
            forbid_unknown_fields(property_schema)
        if subschema.get("items"):
            forbid_unknown_fields(subschema["items"])

    versions = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())["spec"]["versions"]
    version_1 = next(version for version in versions if version["name"] == "v1")
    schema = version_1["schema"]["openAPIV3Schema"]
    forbid_unknown_fields(schema)
    jsonschema.validate(load_ray_cluster_manifest(), schema)


def test_compose_builds_each_image_once_and_pulls_none():
    services = yaml.safe_load((DEPLOY_PATH / "docker/compose.yaml").read_text())[
        "services"
    ].values()
    built_images = [service["image"] for service in services if "build" in service]
    assert sorted(built_images) == sorted({service["image"] for service in services})
    assert {service["pull_policy"] for service in services} == {"never"}


def test_autoscaler_reads_manifest_without_errors(caplog, monkeypatch):
    from ray.autoscaler._private.kuberay import autoscaling_config

    monkeypatch.setattr(autoscaling_config, "logger", logging.getLogger(__name__))
    spec = load_ray_cluster_manifest()["spec"]
    node_types = autoscaling_config._generate_available_node_types_from_ray_cr_spec(spec)
    assert node_types["cpu"]["resources"] == {"CPU": 4, "memory": 8 * 2**30}
    assert caplog.messages == []


def test_pods_ignore_tpu_devices(monkeypatch):
    """Ray queries a metadata address for a node that has TPUs."""
    from ray._private.accelerators import TPUAcceleratorManager, tpu
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    queried_keys = []
    monkeypatch.setattr(tpu, "_get_tpu_metadata", queried_keys.append)
    monkeypatch.setattr(TPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 4)
    spec = load_ray_cluster_manifest()["spec"]
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        (container,) = group["template"]["spec"]["containers"]
        with monkeypatch.context() as patch:
            for variable in container["env"]:
                if "value" in variable:
                    patch.setenv(variable["name"], variable["value"])
            node = ResourceAndLabelSpec(1, 0, 10**9, 10**8).resolve(False, "127.0.0.1")
        assert (node.resources["TPU"], queried_keys) == (0, [])
