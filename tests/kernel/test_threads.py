"""The setting for the pool's threads."""

THREADS = "__import__('cellgraph.compiler.native.pool', fromlist=['']).threads()"


def test_config_overrides_the_environment(start, monkeypatch):
    monkeypatch.setenv("CELLGRAPH_THREADS", "7")
    kernel = start()
    assert (kernel.run("%config CellGraph.threads").result, kernel.evaluate(THREADS)) == ("7", 7)
    kernel.run("%config CellGraph.threads = 3")
    assert kernel.evaluate(THREADS) == 3
    assert "should not be less than 1" in kernel.run("%config CellGraph.threads = 0").stderr
    assert kernel.evaluate(THREADS) == 3
    kernel.run("%config CellGraph.threads = None")
    assert kernel.evaluate(THREADS) == 7


def test_a_bad_count_in_the_environment_is_reported_once(start, monkeypatch):
    monkeypatch.setenv("CELLGRAPH_THREADS", "many")
    kernel = start()
    assert kernel.run("1").stderr == (
        "cellgraph: CELLGRAPH_THREADS='many' is not a whole number from 1 to 1024; using the available CPUs\n"
    )
    assert kernel.run("1").stderr == ""
    assert kernel.evaluate(THREADS) >= 1
