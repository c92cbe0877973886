"""Coverage-guided fuzzing of the three readers of outside bytes: `python -m tests.fuzz --help`.

A target has `seeds()`, `mutate(data, rng)` and `run(data)`, which raises if the product breaks a promise. Only
`__main__` needs atheris, so the ordinary tests run each target on its seeds and on all that it ever found.
"""

TARGETS = ("frames", "log", "messages")
