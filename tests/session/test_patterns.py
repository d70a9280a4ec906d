"""`match` statements, and `del` of a local."""

import pytest

from support import assert_same_as_cpython

JUDGE = """
    import collections, enum
    class Colour(enum.Enum):
        RED = 1
    def judge(subject):
        a = b = "unset"
        match subject:
            case 0 | 1 | None: return "small"
            case True: return "never, since it equals 1"
            case ("add", (a, b)) if a > b: return a + b
            case [_, _] as pair: return len(pair), a, b
            case ("neg" | "minus", a, 2.5): return -a
            case -1 | "text": pass
            case other if other is not False and a == "unset": return [other]
        return "fell through"
    def run(subjects):
        out = []
        for subject in subjects: out.append(judge(subject))
        return out
"""


@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_each_subject_takes_the_case_that_it_does_on_cpython(mode, drafts):
    subjects = """[0, 1.0, None, True, -1, "text", "ab", b"ab", ("add", (2, 1)), ["add", [1, 2]],
        ("add", "ab"), collections.deque([1, 2]), range(2), ("minus", 3, 2.5), ("neg", 3, 2), {1: 2, 3: 4},
        Colour.RED, ()]"""
    failing = "run([('add', (2, 1))] * 9 + [('add', (2, None))])"
    assert_same_as_cpython(JUDGE, f"run({subjects} * 3)", failing, mode=mode)


def test_a_little_machine_is_wholly_native():
    source = """
        def run(program):
            total = 0
            for _ in range(20):
                for instruction in program:
                    match instruction:
                        case ("add", n): total += n
                        case ("scale", n) if n > 0: total = total * n % 1009
                        case _: total -= 1
            return total
    """
    assert_same_as_cpython(source, "run([('add', 5), ('scale', 3), ('scale', 0)])", fully_native=True)


@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_a_deleted_local_dies_at_once_and_is_then_unbound(mode):
    source = """
        class Noisy:
            def __del__(self): log.append("gone")
        def run(last):
            for i in range(20):
                thing, n = Noisy(), i
                del thing, n
                log.append(i)
                if i == last: del n
                if i == -last: return n
        log = []
    """
    assert_same_as_cpython(source, "run(99), log", "run(15)", "run(-15)", mode=mode)
    plain = "def total(s):\n for i in range(20):\n  t = [i]\n  s += t[0]\n  del t\n return s"
    assert_same_as_cpython(plain, "total(0)", fully_native=True)
