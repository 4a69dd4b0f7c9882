"""Two Ray nodes with one worker each, on 127.0.0.1. Prints the address; ends with its input.

``ray start`` will not do. Even with the dashboard and usage statistics off, it runs an API server
that asks cloud metadata addresses for the provider, and tells Ray's makers that statistics are off.
"""

import os
import sys

from keelsight.jobs.cluster import RAY_SETTINGS

os.environ.update(RAY_SETTINGS, RAY_worker_niceness="0")  # or they starve on a busy machine

from ray._private.node import Node
from ray._private.parameter import RayParams


class QuietNode(Node):
    def start_api_server(self, **_):
        pass


def start(head=None):
    settings = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head and head.gcs_address,
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},  # a TPU's kind is asked of a metadata address
        min_worker_port=0,  # ports from a range are tried on every interface
        max_worker_port=0,
        object_store_memory=80 * 2**20,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
    )
    return QuietNode(settings, head=head is None)  # it stops its processes as this one exits


if __name__ == "__main__":
    head = start()
    other = start(head)
    print(head.gcs_address, flush=True)
    sys.stdin.read()
