# Runs before every numexpr port.
from numexpr import evaluate
