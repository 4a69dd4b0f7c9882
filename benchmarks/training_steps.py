"""Time a training step of each network: python benchmarks/training_steps.py DATA [NETWORK...]

Each has its own recipe, with a batch of two, and starts from nothing.
"""

import statistics
import sys
import time

import keelsight
from keelsight.nets.table import NETWORKS
from keelsight.training.batches import Batches
from keelsight.training.learner import Learner
from keelsight.training.plan import make_plan
from keelsight.training.recipe import make_recipe
from keelsight.training.team import assemble
from keelsight.training.weights import bare_network

BATCH, STEPS = 2, 3


def main(data, *networks):
    dataset = keelsight.open_dataset(data)
    samples = dataset.splits["train"]
    print("| Network | Window | Making the batch, ms | Learning from it, ms |\n|---|--:|--:|--:|")
    for name in networks or NETWORKS:
        plan = make_plan(make_recipe(None, network=name, batch=BATCH, start="nothing"), dataset)
        with assemble() as team:
            learner = Learner(bare_network(plan), plan.recipe, samples, team)
        batches, times = Batches(samples, plan), []
        for _ in range(STEPS):  # the median leaves out the first, which decodes and compiles
            start = time.perf_counter()
            batch = batches.make(0)
            made = time.perf_counter()
            learner.learn(batch, 0, 0)
            times.append((made - start, time.perf_counter() - made))
        cells = (f"{1000 * statistics.median(part):.0f}" for part in zip(*times, strict=True))
        window = "x".join(map(str, plan.window))
        print("|", " | ".join([f"`{name}`", window, *cells]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
