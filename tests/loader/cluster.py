"""Runs two workers, and prints a list of what they printed. Start it in a new network namespace.

TensorFlow's servers listen on every interface, whatever address they are given. Here there is only
loopback, and every port is free.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def start(folder, index):
    cluster = {"worker": ["127.0.0.1:2001", "127.0.0.1:2002"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
    return subprocess.Popen(
        [sys.executable, "-m", "tests.loader.cluster_worker", folder, str(index)],
        env=os.environ | {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
    )


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    workers = [start(sys.argv[1], index) for index in range(2)]
    print(json.dumps([json.loads(worker.communicate()[0]) for worker in workers]))
