"""cellgraph in JupyterLab, driven through Chromium. `make browser` runs this and keeps its screenshots."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from cellgraph.kernel.kernelspec import kernel_dict

ROOT = Path(__file__).parents[2]
SCREENSHOTS = ROOT / "build" / "screenshots"
#: Only so that a hang fails instead of blocking.
PATIENCE = 180
THEMES = ("Light", "Dark")
HOSTILE = "<script>document.title = 1</script> &amp; $x$"
#: A cell that is run any sooner is ignored.
KERNEL_IS_READY = """() => {
    const context = jupyterapp.shell.currentWidget?.sessionContext, kernel = context?.session?.kernel;
    return context?.isReady && kernel?.name == 'cellgraph' && context.kernelDisplayStatus == 'idle';
}"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A server of its own, on a port that the system chooses."""
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    homes = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    env = os.environ | {name: str(folder / name) for name in homes} | {"JUPYTER_TOKEN": token}
    for name in ("PYTEST_CURRENT_TEST", "MPLBACKEND", "CELLGRAPH_MODE"):
        env.pop(name, None)
    (folder / "notebooks").mkdir()
    # JupyterLab would otherwise ask the internet for news, updates and extensions.
    settings = folder / homes[1] / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=folder / "notebooks", env=env) as server:
        try:
            deadline, runtime = time.monotonic() + PATIENCE, folder / homes[0]
            while not any(runtime.glob("jpserver-*-open.html")):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            port = json.loads(next(runtime.glob("jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/lab?token={token}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def page(address):
    chromium = shutil.which("chromium")
    assert chromium, "this test needs Chromium: apt-get install chromium"
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1200, "height": 2000}
        )
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(address)
        yield page


class Lab:
    """A new notebook. Cells are typed at its end and run with the keyboard."""

    def __init__(self, page):
        self.page = page
        page.locator(
            '.jp-LauncherCard[data-category="Notebook"]', has_text=kernel_dict()["display_name"]
        ).click()
        page.wait_for_function(KERNEL_IS_READY)
        self.command("application:toggle-left-area")
        page.locator(".jp-Cell .cm-content").click()

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def start(self, source):
        active = self.page.locator(".jp-Cell.jp-mod-active")
        expect(active.locator(".cm-content")).to_be_focused()
        index = active.get_attribute("data-windowed-list-index")
        self.page.keyboard.insert_text(source)
        self.page.keyboard.press("Shift+Enter")
        expect(active).not_to_have_attribute("data-windowed-list-index", index)
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{index}"]')

    def wait_for(self, cell):
        expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
        return cell.locator(".jp-OutputArea")

    def run(self, source):
        output = self.wait_for(self.start(source))
        expect(output.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(
            0, timeout=1
        )
        return output

    def photograph(self, name, output):
        for theme in THEMES:
            self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
            expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
            expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
            output.screenshot(path=SCREENSHOTS / f"{name}-{theme.lower()}.png")
            assert output.locator(".cellgraph").evaluate(LEAST_CONTRAST) > 4, (name, theme)


#: The lowest WCAG contrast between some text in an element and the page behind it.
LEAST_CONTRAST = """root => {
    const canvas = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
    const behind = getComputedStyle(document.querySelector('.jp-Notebook')).backgroundColor;
    const luminance = (...layers) => {
        for (canvas.fillStyle of [behind, ...layers]) canvas.fillRect(0, 0, 1, 1);
        const pixel = [...canvas.getImageData(0, 0, 1, 1).data];
        const [r, g, b] = pixel.map(c => ((c / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const leaves = [...root.querySelectorAll(':not(style)')].filter(e => !e.children.length);
    return Math.min(...leaves.filter(e => e.textContent.trim()).map(element => {
        const {backgroundColor, color, fill} = getComputedStyle(element);
        const ink = element.tagName == 'text' ? fill : color;
        const ratio = luminance(backgroundColor, ink) / luminance(backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }));
}"""
NEW_GRAVITY = """old = gravity
def gravity(x, y):
    r = math.sqrt(x * x + y * y)
    return (-x, -y) if r < 1 else (-x / r**3, -y / r**3)"""
ENDLESS = """turns = 0
while True:
    turns += 1
    if turns == 10**9:
        print('under way', flush=True)"""


def test_a_first_session(page):
    lab = Lab(page)
    tour = [
        cell.source
        for cell in nbformat.read(ROOT / "notebooks" / "tour.ipynb", 4).cells
        if cell.cell_type == "code"
    ]
    for source in tour:
        lab.run(source)

    lab.run(NEW_GRAVITY)
    lab.run("leapfrog(1.0, 0.0, 0.0, 1.2, dt=1e-3, steps=10_000_000)")
    explained = lab.run("%explain")
    expect(explained).to_contain_text(f"gravity was redefined in cell {len(tour) + 1}")
    expect(explained.locator("tr", has_text="ax, ay = gravity").locator(".cg-badge")).to_have_text("inlined")
    lab.photograph("explain", explained)

    drawn = lab.run("%graph --svg leapfrog")
    expect(
        drawn.locator("svg .cluster", has_text=f"gravity, inlined from cell {len(tour) + 1}").first
    ).to_be_visible()
    lab.photograph("dataflow", drawn)
    drawn = lab.run("%graph --list --svg")
    expect(drawn.locator("svg .node", has_text="still held as old")).to_be_visible()
    lab.photograph("module", drawn)
    for name, line in (
        ("list", "--list"),
        ("graph", "gravity(1.0, 2.0)"),
        ("diff", "--diff lowered round2 gravity(1.0, 2.0)"),
    ):
        lab.photograph(name, lab.run(f"%graph {line}"))

    endless = lab.start(ENDLESS)
    expect(endless.locator(".jp-OutputArea")).to_contain_text("under way")
    page.locator('[data-command="notebook:interrupt-kernel"]').click()
    expect(lab.wait_for(endless)).to_contain_text("KeyboardInterrupt")
    page.locator(".jp-Cell.jp-mod-active .cm-content").click()
    expect(lab.run("%explain").locator("tr", has_text="turns += 1").locator(".cg-badge")).to_have_text(
        "native"
    )

    lab.run(f"import json\ndef tag(n):\n    return json.dumps([n, {HOSTILE!r}])")
    lab.run("state = 1\nfor i in range(100_000):\n    state = state * 48271 % 2**89\n    tag(i)")
    explained = lab.run("%explain")
    expect(explained).to_contain_text(HOSTILE)
    lab.photograph("host", explained)
    expect(lab.run("%graph --svg tag(1)").locator(".cellgraph svg")).to_contain_text("<script>")
    assert page.title() != "1"
