"""What the writers of sessions share. In a template, `$N$` stands for any expression of the sort N."""

import textwrap

#: By the depth that is left, how often an expression is more than a leaf.
_BRANCHING = (0, 0.35, 0.8)


def filled(random, templates, sorts, depth=2, special=lambda sort, depth: None):
    """One of the templates. `sorts` gives each its leaves and its others, unless `special` has a choice."""

    def expression(sort):
        leaves, others = sorts[sort]
        if chosen := special(sort, depth):
            return filled(random, chosen, sorts, max(depth - 1, 0), special)
        if others and random.random() < _BRANCHING[depth]:
            return filled(random, others, sorts, depth - 1, special)
        return filled(random, leaves, sorts, 0, special)

    return _substituted(random.choice(templates), expression)


def filled_evenly(random, templates, sorts, simplest, depth=2):
    """The same where each sort is one list. Once no depth is left, those in `simplest` take their places."""

    def expression(sort):
        choices = sorts[sort] if depth else simplest.get(sort, sorts[sort])
        return filled_evenly(random, choices, sorts, simplest, max(depth - 1, 0))

    return _substituted(random.choice(templates), expression)


def _substituted(template, expression):
    return "".join(expression(part) if n % 2 else part for n, part in enumerate(template.split("$")))


def indented(source):
    return textwrap.indent(source, "    ")


def logged(source, variables):
    """The body of a function that logs its variables however it ends."""
    return indented(f"try:\n{indented(source)}\nfinally:\n    log.append({variables})")
