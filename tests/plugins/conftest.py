import shutil
import subprocess
import sys

import pytest

from tests.plugins.coinflip import EXAMPLE


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Build a project's wheel and install it outside the checkout, with no package index."""

    def installed(project):
        target = tmp_path_factory.mktemp("site-packages")
        flags = "--quiet --no-index --no-deps --no-build-isolation --disable-pip-version-check"
        command = [sys.executable, "-m", "pip", "install", *flags.split(), "--target", target]
        subprocess.run([*command, project], check=True)
        return target

    return installed


@pytest.fixture(scope="session")
def example_installed(install):
    return install(EXAMPLE)


@pytest.fixture
def site_packages(example_installed, tmp_path):
    """A copy of the installed example that a test may break."""
    # Bytecode would hide an edit of the same length that is made within the same second.
    compiled = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(example_installed, tmp_path / "site-packages", ignore=compiled)


@pytest.fixture
def env(site_packages):
    return {"PYTHONPATH": str(site_packages), "PYTHONDONTWRITEBYTECODE": "1"}
