"""Makes the README's picture from a real kernel's output. `make picture` runs this, and needs Chromium."""

import shutil
from pathlib import Path

from jupyter_client.manager import run_kernel
from playwright.sync_api import sync_playwright

CELLS = [
    "import json, math, random\n\ndef force(x):\n    return -x",
    """def simulate(steps, dt):
    x, v, log = 1.0, 0.0, []
    for step in range(steps):
        v += dt * (force(x) + random.gauss(0, 0.1))
        x += dt * v
        if step % 1000 == 0:
            log.append(json.dumps(x))
    return log""",
    "log = simulate(10_000_000, 1e-3)",
    "def force(x):\n    return -math.sin(x)",
    "log = simulate(10_000_000, 1e-3)",
    "%explain",
]
PAGE = '<body style="margin: 0; font-family: sans-serif"><main style="width: 890px; padding: 12px">{}</main>'

shown = []
with run_kernel(kernel_name="cellgraph") as kernel:
    for cell in CELLS:
        reply = kernel.execute_interactive(cell, output_hook=lambda message: shown.append(message["content"]))
        assert reply["content"]["status"] == "ok", reply["content"]
(html,) = (content["data"]["text/html"] for content in shown if "data" in content)
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
        device_scale_factor=1.5
    )
    page.set_content(PAGE.format(html))
    page.locator("main").screenshot(path=Path(__file__).with_name("explain.png"))
