"""jupyter_kernel_test's suite."""

from typing import ClassVar

import jupyter_kernel_test
import pytest

LOOP = "total = 0\nfor i in range(1000):\n    total += i\n"


@pytest.fixture(scope="module", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        (profile := tmp_path_factory.mktemp("ipython") / "profile_default").mkdir()
        # What ipykernel prints as it starts would race its welcome to the client.
        (profile / "ipython_kernel_config.py").write_text(
            "c.IPKernelApp.log_level = 'ERROR'\nc.IPKernelApp.capture_fd_output = False"
        )
        patch.setenv("IPYTHONDIR", str(profile.parent))
        patch.setenv("CELLGRAPH_MODE", "eager")
        yield


class TestProtocol(jupyter_kernel_test.KernelTests):
    kernel_name, language_name, file_extension = "cellgraph", "python", ".py"
    code_hello_world = LOOP + "print('hello, world')"
    code_stderr = "import sys; print('oh', file=sys.stderr)"
    completion_samples: ClassVar = [
        {"text": "zi", "matches": {"zip"}},
        {"text": "%graph --st", "matches": {"--stage"}},
    ]
    complete_code_samples: ClassVar = ["1", "%explain", "def f(x):\n  return x\n\n"]
    incomplete_code_samples: ClassVar = ["print('''hello", "for i in range(3):"]
    invalid_code_samples: ClassVar = ["import = 7q"]
    code_page_something = "%explain?"
    code_generate_error = "for i in range(1000):\n    1 / (i - 900)"
    code_execute_result: ClassVar = [
        {"code": "1+2+3", "result": "6"},
        {"code": LOOP + "total", "result": "499500"},
        {"code": "__import__('cellgraph').counters()['native_entries'] > 0", "result": "True"},
    ]
    code_display_data: ClassVar = [
        {"code": "%explain", "mime": "text/html"},
        {"code": "%graph --list", "mime": "text/plain"},
    ]
    code_history_pattern = "1?2*"
    # For a range, IPython numbers the current session 0, so the stock kernel fails that part too.
    supported_history_operations = ("tail", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"

    def test_display_data(self):
        self.flush_channels()
        self.execute_helper(LOOP)  # `%explain` needs an earlier cell, and this test may be a worker's first.
        super().test_display_data()


class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name, support_iopub_welcome = "cellgraph", True
