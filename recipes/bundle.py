"""Make a finished run a bundled model: python recipes/bundle.py RUN NAME [--weights]

``--weights`` bundles its weights instead, in half precision, for other runs to start from.
"""

import argparse
import shutil
from pathlib import Path

from keelsight.runtime.model_file import BUNDLED
from keelsight.training.run_folder import RunFolder
from keelsight.training.weights import Trained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("name")
parser.add_argument("--weights", action="store_true")
arguments = parser.parse_args()

run = RunFolder(arguments.run)
if arguments.weights:
    Trained.load(run.weights).save(BUNDLED / f"{arguments.name}.safetensors", halved=True)
else:
    shutil.copyfile(run.model, BUNDLED / f"{arguments.name}.onnx")
