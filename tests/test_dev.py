"""./dev installs only what is missing, and says so first. The package tools here are stand-ins."""
import os

import pytest

from support.launch import ROOT, execute


@pytest.fixture
def dev(tmp_path):
    def run(*arguments, missing="nothing", status=0, apt_status=0):
        tools = {"dpkg-query": f'case "$3" in {missing}) exit 1 ;; *) echo "ii " ;; esac',
                 "apt-get": f'echo "apt-get $*" | tee {tmp_path}/called; exit {apt_status}',
                 "sudo": 'exec "$@"'}
        for name, script in tools.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return execute([ROOT / "dev", *arguments], status,
                       env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    return run


def test_installs_only_the_missing_packages_of_the_group(dev, tmp_path):
    result = dev("packages", "build", missing="libyaml-dev|shellcheck")
    assert (result.stdout, result.stderr) == ("", "dev: installing with apt-get: libyaml-dev\n")
    install = (tmp_path / "called").read_text()
    assert install.startswith("apt-get install") and install.endswith("recommends libyaml-dev\n")


def test_shows_what_a_failed_installation_said(dev):
    result = dev("packages", "build", missing="libyaml-dev", apt_status=100, status=1)
    assert result.stderr.endswith("apt-get update -qq\n")


def test_is_silent_when_nothing_is_missing(dev):
    assert dev("packages", "build", "lint").stderr == ""


def test_refuses_unknown_words(dev):
    assert "Usage" in dev("tset", status=2).stderr
    assert "'biuld'" in dev("packages", "biuld", status=2).stderr
