"""What a notebook's user relies on, other than running code."""

import pytest


def test_kernel_info_is_that_of_stock(kernel, stock):
    ours, theirs = (k.client.kernel_info(reply=True, timeout=120)["content"] for k in (kernel, stock))
    for info in (ours, theirs):
        del info["banner"]  # It ends with a random tip.
    assert ours == theirs
    assert "debugger" in ours["supported_features"]


def test_completion(kernel):
    kernel.run("def kinetic_energy(m, v): return m * v * v / 2")
    for typed, wanted in (("kinetic_e", "kinetic_energy"), ("%grap", "%graph")):
        assert wanted in kernel.client.complete(typed, reply=True, timeout=120)["content"]["matches"]


def test_help_shows_a_compiled_function_as_written(kernel):
    kernel.run('def tally(n):\n    "Adds up."\n    s = 0\n    for i in range(n): s += i\n    return s')
    assert kernel.run("tally(100)").native
    pages = [
        kernel.run(ask).reply["payload"][0]["data"]["text/plain"] for ask in ("tally?", "tally??", "%graph?")
    ]
    assert "Adds up." in pages[0]
    assert "range" in pages[1]
    assert "run this cell as usual" in pages[2]


def test_capture_runs_native_code_and_captures(kernel):
    ran = kernel.run("%%capture caught\ns = 0\nfor i in range(100): s += i\nprint(s)")
    assert ran.native
    assert (ran.stdout, kernel.evaluate("caught.stdout")) == ("", "4950\n")


def test_shell_escapes_and_magics_see_the_locals_of_a_hot_loop(kernel):
    assert kernel.run("!echo plain").stdout.split() == ["plain"]
    ran = kernel.run("""
        def shout(n):
            s = 0
            for i in range(n):
                s += i
                if i % 40 == 0:
                    !echo {i}-$s
                    seen = %time s + 1
            return seen
        shout(100)
    """)
    assert ran.native
    assert [line for line in ran.stdout.splitlines() if "time" not in line] == ["0-0", "40-820", "80-3240"]
    assert ran.result == "3241"


def test_inline_plots_from_a_hot_loop(kernel):
    ran = kernel.run("""
        import matplotlib.pyplot as plt
        s = 0.0
        for i in range(30):
            s += i
            if i % 14 == 1:
                plt.figure(figsize=(1, 1))
                plt.title(f"{s}")
                plt.axis("off")
                plt.show()
    """)
    assert ran.native
    assert len({display["image/png"] for display in ran.displays}) == 3


def test_widgets_in_both_directions(kernel):
    updates = []
    ran = kernel.run(
        """
        import ipywidgets
        bar, heard = ipywidgets.IntSlider(max=50), []
        display(bar)
        for i in range(20):
            bar.value = i
        bar.observe(lambda change: heard.append(change.new), "value")
        """,
        watch=lambda message: message["msg_type"] == "comm_msg" and updates.append(message["content"]),
    )
    assert ran.native
    assert [update["data"]["state"]["value"] for update in updates] == list(range(1, 20))
    model = ran.displays[0]["application/vnd.jupyter.widget-view+json"]["model_id"]
    moved = {"comm_id": model, "data": {"method": "update", "state": {"value": 42}}}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_msg", moved))
    assert kernel.evaluate("heard") == [42]


def test_input_in_a_hot_loop(kernel):
    source = """
        s = 0
        for i in range(50):
            s += i
            if i % 10 == 0:
                s += int(input("more? "))
        s
    """
    ran = kernel.run(source, answers="12345")
    assert ran.native
    assert ran.result == str(1225 + 15)


def test_top_level_await(kernel):
    ran = kernel.run("""
        import asyncio
        s = 0
        for i in range(3):
            s += await asyncio.sleep(0, 1000)
            for j in range(100):
                s += j
        for j in range(100):
            s += j
        await asyncio.sleep(0, s)
    """)
    assert ran.native
    assert ran.result == str(3000 + 4 * 4950)


@pytest.mark.parametrize("mode", ["eager", "auto"])
@pytest.mark.parametrize("call", ["", "%time "], ids=["plain", "timed"])
def test_an_interrupt_stops_a_native_loop_and_leaves_its_state(kernel, mode, call):
    kernel.run(f"%config CellGraph.mode = {mode!r}")
    # A thread says when to interrupt, so that the loop has no host code for the signal to land in.
    kernel.run(f"""
        # An identical cell would reuse its region: {mode} {call}
        import cellgraph, threading, time
        count = twice = 0
        def announce(compiled):
            while cellgraph.counters()["regions_compiled"] == compiled:
                time.sleep(0.01)
            goal = count + 20_000_000
            while count < goal:
                time.sleep(0.01)
            print("spinning", flush=True)
        def spin():
            global count, twice
            threading.Thread(target=announce, args=[cellgraph.counters()["regions_compiled"]]).start()
            for _ in range(10**12):
                count += 1
                twice = 2 * count
    """)

    def interrupt(message):
        if "spinning" in message["content"].get("text", ""):
            kernel.manager.interrupt_kernel()

    ran = kernel.run(f"{call}spin()", ok=False, watch=interrupt)
    assert ran.reply["ename"] == "KeyboardInterrupt"
    assert ran.native
    assert "in spin()" in ran.tracebacks[0]
    count, twice = kernel.evaluate("(count, twice)")
    assert count >= 20_000_000
    assert twice == 2 * count
    assert kernel.run("s = 0\nfor i in range(100): s += i\ns").result == "4950"


def test_the_kernels_own_threads_do_not_keep_teams_from_running(start):
    kernel = start()
    kernel.run("import numpy as np\nfrom tqdm import tqdm\na = np.ones((40, 40))\nlist(tqdm([1]))")
    kernel.run("for i in range(40):\n    a[i] = np.sin(a[i] * i)")
    session = "__import__('cellgraph.kernel.attachment').kernel.attachment.current_session()"
    teams = f"for spot in {session}.examined for region in spot.regions for team in region.teams"
    assert kernel.evaluate(f"sum(team.account.iterations {teams})") > 0
