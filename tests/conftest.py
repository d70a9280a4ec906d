import gc
import os
import signal
from collections import Counter

import numpy  # noqa: F401 - The modules of array ops, which tests import, take it to be there.
import pytest

from cellgraph.compiler.frontend.round_trip import check_round_trip
from cellgraph.compiler.ir import inspection
from cellgraph.compiler.ir.verify import verify
from cellgraph.compiler.native import disk_cache
from cellgraph.compiler.native.teams import privacy
from cellgraph.session import tiering
from cellgraph.session.background import BACKGROUND
from cellgraph.session.sampler import SAMPLER

# Every graph that a test makes in this process is verified, printed as Python and read back.
inspection.inspectors += [verify, check_round_trip]
inspection.pass_inspectors.append(verify)
# The threads of pytest-xdist and of the kernels' clients would keep teams from running.
privacy.BYSTANDERS |= {"execnet.gateway_base", "jupyter_client.channels", "jupyter_core.utils"}
# A shell's background jobs inherit an order to ignore it.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("array_cells", "array_checks", "container_trials", "golden", "gradient_checks")
pytest.register_assert_rewrite("op_harness", "scripts", "support")

#: How a sample thins the arguments of a test function, by where it is. Elsewhere they cost little.
STRIDES = {
    "tests/session/test_cases.py": 10,
    "tests/session": 4,
    "tests/gradients": 4,
    "tests/compiler/ops/test_samples.py": 1,
    "tests/compiler/ops": 4,
    "tests/kernel": 4,
}


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="run every test function, on fewer arguments")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--sample"):
        return
    seen, kept, left = Counter(), [], []
    for item in items:
        function = item.nodeid.partition("[")[0]
        stride = next((n for place, n in STRIDES.items() if function.startswith(place)), 1)
        (left if seen[function] % stride else kept).append(item)
        seen[function] += 1
    config.hook.pytest_deselected(items=left)
    items[:] = kept


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """The kernels that tests start share it. This process has none, so that its tests reach LLVM."""
    os.environ["CELLGRAPH_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    disk_cache.set_folder(os.devnull)


@pytest.fixture(autouse=True)
def _nothing_left_over():
    """No thread may go on counting, and garbage would slow every collection and search for referrers."""
    yield
    SAMPLER.stop()
    BACKGROUND.drop_idle_jobs()
    BACKGROUND.wait()
    gc.freeze()


@pytest.fixture
def drafts(monkeypatch):
    """For tests that compile much, and are about graphs more than machine code."""
    monkeypatch.setattr(tiering, "DRAFTING_MODES", {"auto", "eager"})


@pytest.fixture(params=["polished", "draft"])
def both_efforts(request):
    """Runs a test on each of LLVM's two ways of making code."""
    if request.param == "draft":
        request.getfixturevalue("drafts")
