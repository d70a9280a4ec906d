"""Times every contender on one workload, in turns."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cellgraph.kernel.verify.runner import OURS, STOCK
from comparison.answers import SHORTER, close, same_bits
from comparison.contenders import Contender
from comparison.programs import programs

#: A contender's warm runs end once they add up to this, since a long run is timed well enough by itself.
WARM_SECONDS = 0.5


@dataclass
class Result:
    seconds: list[float]
    peak_megabytes: float
    same_bits: bool
    correct: bool
    changed_lines: int
    redesigned: bool

    @property
    def first(self) -> float:
        return self.seconds[0]

    @property
    def warm(self) -> float:
        return min(self.seconds[1:])


def contest(workload: Path, names: list[str], runs: int) -> dict[str, Result]:
    found = programs(workload)
    contenders = [Contender(name, found[name]) for name in (STOCK, OURS, *names) if name in found]
    with ThreadPoolExecutor(len(contenders)) as pool:
        try:
            for started in [pool.submit(contender.start) for contender in contenders]:
                started.result()
            for _ in range(1 + runs):
                for contender in contenders:
                    if sum(contender.seconds[1:]) < WARM_SECONDS:
                        contender.take_turn()
            stock, ours, *_ = contenders
            # A workload may count its own runs, and then the two kernels must make as many.
            while stock.outputs[0] != stock.outputs[1] and len(stock.outputs) != len(ours.outputs):
                min(stock, ours, key=lambda contender: len(contender.outputs)).take_turn()
            return _judge(contenders, SHORTER.get(workload.stem))
        finally:
            list(pool.map(Contender.stop, contenders))


def _judge(contenders: list[Contender], shorter: tuple[str, str] | None) -> dict[str, Result]:
    peaks = [contender.peak_megabytes() for contender in contenders]
    stock, results = contenders[0], {}
    expected = stock.answer()
    for contender, peak in zip(contenders, peaks, strict=True):
        given = expected if contender is stock else contender.answer()
        if contender.name == OURS:
            same = correct = given.lines == expected.lines and _agree(contender.outputs, stock.outputs)
        elif shorter and contender is not stock:
            briefly = contender.answer(shorter), stock.answer(shorter)
            same, correct = same_bits(given, expected) and same_bits(*briefly), close(*briefly)
        else:
            same, correct = same_bits(given, expected), close(given, expected)
        changes = contender.program.changed_lines, contender.program.redesigned
        results[contender.name] = Result(contender.seconds, peak, same, correct, *changes)
    return results


def _agree(ours: list[list[str]], stock: list[list[str]]) -> bool:
    """Run by run. Those that stock did not make must repeat its last."""
    return all(lines == stock[min(run, len(stock) - 1)] for run, lines in enumerate(ours))
