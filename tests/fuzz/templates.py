"""In a template, `$N$` stands for any expression of the sort N."""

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

    parts = random.choice(templates).split("$")
    return "".join(expression(part) if n % 2 else part for n, part in enumerate(parts))
