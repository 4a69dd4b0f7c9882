import subprocess
import sys


def test_help_waits_for_no_array_library():
    command = [sys.executable, "-X", "importtime", "-m", "keelsight", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "cv2", "av", "torch"}
