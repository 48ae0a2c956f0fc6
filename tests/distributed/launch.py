"""Runs `cases.py` in two processes that `jax.distributed` joins, with no way off this machine.

JAX's coordinator and Gloo listen on sockets. So this enters a network namespace of its
own, which has only the loopback interface, and Gloo finds that by the host name.
Arguments go to pytest.
"""

import fcntl
import os
import pathlib
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve()
PROCESSES = 2
COORDINATOR = "127.0.0.1:29500"  # Every port is free in a new namespace.
SECONDS = 900
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def enter_namespace(args):
  unshare = ["unshare", "-n", "-u", *(["-r"] if os.geteuid() else [])]
  if not shutil.which("unshare"):
    sys.exit("error: these tests run in a network namespace, which needs Linux and util-linux's "
             "`unshare`.")
  probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
  if probe.returncode:
    sys.exit(f"error: `{' '.join(unshare)}` cannot make a network namespace here, and these tests "
             f"do not run outside one. Allow user namespaces, or use a machine that does.\n"
             f"{probe.stderr.strip()}")
  os.environ["OUTER_NAMESPACES"] = " ".join(namespaces())
  os.execvp("unshare", [*unshare, sys.executable, HERE, "--supervise", *args])


def namespaces():
  return {os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "uts")}


def require_isolation():
  outer = os.environ.get("OUTER_NAMESPACES")
  if not outer or namespaces() & set(outer.split()):
    sys.exit("error: this is not a new network namespace. Run `make test-distributed`.")


def supervise(args):
  require_isolation()
  # The workers take SIGTERM as a notice of preemption, and would outlive this process.
  signal.signal(signal.SIGTERM, lambda *_: sys.exit("error: terminated."))
  socket.sethostname("localhost")
  with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

  env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
  with tempfile.TemporaryFile("w+") as log:
    # With different hashes, a program whose text depends on the order of a set would differ.
    workers = [subprocess.Popen([sys.executable, HERE, "--work", str(i), *args],
                                env=env | dict(JAX_PLATFORMS="cpu", PYTHONHASHSEED=str(i + 1)),
                                stdout=log if i else None, stderr=subprocess.STDOUT)
               for i in range(PROCESSES)]
    try:
      codes = wait(workers)
    finally:
      for worker in workers:
        worker.kill()
    log.seek(0)
    if any(codes):
      print(f"Process 1:\n{log.read()}")
  return int(any(codes))


def wait(workers):
  """Their exit codes. One that fails leaves the other waiting in a collective."""
  deadline = time.monotonic() + SECONDS
  while None in (codes := [worker.poll() for worker in workers]):
    if any(codes):
      deadline = min(deadline, time.monotonic() + 10)
    if time.monotonic() > deadline:
      print("error: a process is still waiting, and will be ended.", file=sys.stderr)
      return [1]
    time.sleep(.1)
  return codes


def work(process, *args):
  require_isolation()
  import jax
  import pytest

  jax.distributed.initialize(COORDINATOR, PROCESSES, int(process),
                             coordinator_bind_address=COORDINATOR,
                             cluster_detection_method="deactivate")
  return pytest.main(["-q", "-x", "-p", "no:cacheprovider", str(HERE.with_name("cases.py")), *args])


if __name__ == "__main__":
  match sys.argv[1:]:
    case ["--supervise", *args]:
      sys.exit(supervise(args))
    case ["--work", *args]:
      sys.exit(work(*args))
    case args:
      enter_namespace(args)
