"""Changes that keep JSON well formed. Changes to bytes alone seldom get past the decoder."""

import copy
import json

ODD_VALUES = [None, True, 0, -1, 1, 2, 1.5, 2**31, 2**63, 10**30, "", " ", "\0", "é😀", "{", "x" * 70, [], {}]


def json_lines(values):
    return b"".join(json.dumps(value, separators=(",", ":")).encode() + b"\n" for value in values)


def places_in(value):
    """Each `(container, key)`, at any depth."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


def mutate_value(value, donor, rng):
    """Changes one place in `value`, perhaps to a part of `donor`."""
    holder, key = rng.choice(places_in(value) or [([None], 0)])
    source, name = rng.choice(places_in([donor]))
    alike = [each[at] for each, at in places_in([donor, value]) if at == key]
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
        case 2 if isinstance(holder, list):
            holder.insert(key, copy.deepcopy(rng.choice([*holder, *alike])))
        case 2:
            holder[str(name)] = copy.deepcopy(source[name])
        case 3 if type(holder[key]) is int:
            holder[key] += rng.choice([-2, -1, 1, 2, 100])
        case _:
            holder[key] = copy.deepcopy(rng.choice(alike or [source[name]]))


def mutate_lines(data, donors, rng):
    """Drops, moves, copies or changes one line. `donors` are lines of JSON."""
    lines = data.splitlines(keepends=True) or [b"{}\n"]
    at, donor = rng.randrange(len(lines)), rng.choice(donors)
    match rng.randrange(10):
        case 0:
            del lines[at]
        case 1:
            lines.insert(rng.randrange(len(lines)), lines.pop(at))
        case 2:
            lines.insert(at, rng.choice(lines))
        case 3:
            lines.insert(at, donor)
        case _:
            try:
                value = json.loads(lines[at])
                mutate_value(value, json.loads(donor), rng)
                lines[at] = json_lines([value])
            except (ValueError, RecursionError):
                lines[at] = donor
    return b"".join(lines)
