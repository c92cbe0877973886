"""The end of a command's help. Apart from `terminal`, whose imports would slow `connect` and `serve`."""


def examples(*lines: str) -> str:
    return "\n".join(["\b\nExamples:", *(f"  {line}" for line in lines)])
