import errno
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import keelsight
from keelsight.nets.keel import Keel
from keelsight.training import loop
from keelsight.training.run_folder import RunFolder
from keelsight.training.weights import Trained

FLAGS = ["--size", "64", "--epochs", "12"]
KILLED_WHILE_SAVING = """
import os, pathlib, signal
from keelsight.cli.main import main
from keelsight.training import loop

loop.CHECKPOINT_SECONDS, saves, write = 0, [], pathlib.Path.write_bytes
def dying(path, content):
    saves.append(path)
    write(path, content if len(saves) < 6 else content[:1000])
    if len(saves) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.write_bytes = dying
main()
"""


@pytest.fixture
def brief(monkeypatch):
    """A checkpoint at every step, and no export, which these tests do not look at."""
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("keelsight.training.runs.publish", lambda *_, **__: None)


def weights(run):
    return Trained.load(run / "weights.safetensors").network.state_dict()


@pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats its sums exactly")
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(cli, brief, blobs, tmp_path):
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, "train", blobs, "--out", broken, *FLAGS]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert "resuming at step 5" in cli("train", blobs, "--out", broken, *FLAGS).err
    cli("train", blobs, "--out", whole, *FLAGS)
    torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0)


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, brief, blobs, tmp_path, monkeypatch):
    write = Path.write_bytes

    def filling(path, content):
        if (tmp_path / "checkpoint.safetensors").exists():
            write(path, content[:1000])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    result = cli("train", blobs, "--out", tmp_path, *FLAGS)
    assert result.status == 1
    assert "No space left" in result.err
    assert RunFolder(tmp_path).load_checkpoint()[1].step == 1


def test_a_loss_that_is_not_finite_stops_the_run(cli, brief, blobs, tmp_path, monkeypatch):
    factors, loss = iter([1, 1, float("nan")]), Keel.loss
    monkeypatch.setattr(Keel, "loss", lambda *args: {"class": loss(*args)["class"] * next(factors)})
    result = cli("train", blobs, "--out", tmp_path, *FLAGS)
    assert result.status == 1
    assert "not finite at step 2" in result.err
    tensors, progress = RunFolder(tmp_path).load_checkpoint()
    assert progress.step == 2
    assert all(tensor.isfinite().all() for tensor in tensors.values())


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two processes need two GPUs, or none")
def test_two_processes_train_one_model(blobs, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    train = ["-m", "keelsight", "train", blobs, "--out", tmp_path, "--size", "96", "--epochs", "50"]
    result = subprocess.run(torchrun + train, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("16 training and 8 validation") == 1
    assert keelsight.load(tmp_path).info.card.scores["ap50"] > 0.4
