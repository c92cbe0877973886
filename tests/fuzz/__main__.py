"""Runs each target under atheris. The corpus is kept, so a later run goes on from it."""

import argparse
import importlib
import logging
import multiprocessing
import os
import random
import shutil
import sys
import traceback
from pathlib import Path

import atheris

from tests.fuzz import TARGETS
from tests.support.places import TOOLS, VOCABULARY

MAX_BYTES = 32_768
HANG_S = 60


def fuzz(name, seconds, corpus, findings):
    """Does not return: libFuzzer ends the process."""
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(VOCABULARY))
    logging.disable()
    with atheris.instrument_imports(include=["sidecar"]):
        target = importlib.import_module(f"tests.fuzz.{name}")
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        return target.mutate(data, rng)[:max_size] if rng.random() < 0.7 else atheris.Mutate(data, max_size)

    def run(data):
        try:
            target.run(data)
        except Exception as error:
            keep(findings, data, error)

    flags = {"max_total_time": seconds, "max_len": MAX_BYTES, "timeout": HANG_S, "artifact_prefix": f"{findings}/"}
    arguments = [name, str(corpus), "-verbosity=0", "-print_final_stats=1", *(f"-{k}={v}" for k, v in flags.items())]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


def keep(findings, data, error):
    """The run goes on, and keeps the shortest input for each line that raised."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    path = findings / f"{Path(place.filename).stem}-{place.lineno}-{type(error).__name__}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)))


def passes(name, seconds, folder):
    corpus, findings = folder / name / "corpus", folder / name / "findings"
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir(parents=True)
    corpus.mkdir(exist_ok=True)
    process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, seconds, corpus, findings))
    process.start()
    process.join()
    found = sorted(path for path in findings.iterdir() if not path.suffix)
    ending = f", and the fuzzer ended with code {process.exitcode}" if process.exitcode else ""
    print(f"{name}: {len(found)} findings{ending}", *found, sep="\n", flush=True)
    return not found and process.exitcode == 0


parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
parser.add_argument("--folder", type=Path, default=TOOLS / "fuzz", help="for the corpus and the findings")
options = parser.parse_args()
outcomes = [passes(name, options.seconds, options.folder) for name in ([options.target] if options.target else TARGETS)]
sys.exit(not all(outcomes))
