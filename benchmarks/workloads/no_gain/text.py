# %%
# Hot loops over strings, regular expressions and JSON: nothing to gain, and nothing may be lost.
import json
import re
from collections import Counter


def words(line):
    return re.findall(r"[a-z]+", line.lower())
# %% timed
counts = Counter()
for i in range(200_000):
    record = json.loads(json.dumps({"id": i, "text": f"Row {i} of the Table"}))
    for word in words(record["text"]):
        counts[word] += 1
counts.most_common(2)
