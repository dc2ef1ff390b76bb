"""A case is a question put to a machine with a GPU; its answer is one line of text.

Text keeps the back ends comparable and the recordings readable. An answer is one of
`raises TYPE: FIRST LINE`, `left out: REASON`, or a description of a result.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

RAISES = "raises "
LEFT_OUT = "left out: "
# Appended by suites that also compute on the plain CPU. Never recorded.
SAME_VALUES = " # values match"
OTHER_VALUES = " # values differ: "
# Where an error goes on to name a source line, or to list every back end that was compiled in.
PARTICULAR_TO_A_BUILD = r"(?<=INTERNAL ASSERT FAILED)|(?<=' backend\.) This could be because"


@dataclass(frozen=True)
class Case:
    group: str
    variant: str
    ask: Callable[..., str]
    # Back ends that compute values call this outside the machine, and pass its result to `ask`.
    on_plain_cpu: Callable[[], object] | None = None
    gpus: int = 2
    # Set when the answer depends on the size of the GPU, which a physical one cannot change.
    mebibytes: int | None = None
    # The same question, or the nearest one, for a single GPU of any size.
    ask_one_gpu: Callable[..., str] | None = None
    # False lets real CUDA answer many cases in one process.
    needs_fresh_process: bool = True
    # Set when the right answer is known without a recording.
    expected: str | None = None
    reference_cannot: str | None = None
    # Names of the answers of a case that gives several, which it joins with tabs.
    parts: tuple[str, ...] = ()
    # A question for a Mac, and whether that starts with PYTORCH_ENABLE_MPS_FALLBACK=1.
    mps: bool = False
    falls_back: bool = False

    @property
    def key(self):
        return self.group, self.variant

    def for_one_gpu(self):
        if self.ask_one_gpu is None:
            return self
        return replace(self, ask=self.ask_one_gpu, gpus=min(self.gpus, 1), mebibytes=None)

    def split(self, answer):
        """[(key, answer)] for each part. One answer for them all means that the case broke off."""
        keys = [(self.group, part) for part in self.parts] or [self.key]
        answers = answer.split("\t") if "\t" in answer else [answer] * len(keys)
        return list(zip(keys, answers, strict=True))

    @property
    def name(self):
        return name_of(self.key)


def name_of(key):
    group, variant = key
    return f"{group}  [{variant}]" if variant else group


def describe_error(error):
    first_line = re.split(rf"\n|{PARTICULAR_TO_A_BUILD}", str(error))[0]
    return f"{RAISES}{type(error).__name__}: {printable(first_line)}".rstrip()


def printable(text):
    """Some of PyTorch's messages hold control bytes, and recordings are split at newlines."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def split_values(answer):
    """Return the answer proper and whether its values matched, or None if none were compared."""
    if answer.endswith(SAME_VALUES):
        return answer.removesuffix(SAME_VALUES), True
    proper, marker, _ = answer.partition(OTHER_VALUES)
    return proper, False if marker else None


def verdict(answer):
    """The type of the exception, or the devices of the results, or else the whole answer."""
    if answer.startswith(RAISES):
        return answer.partition(":")[0]
    return re.findall(r"\b(?:cpu|cuda:\d+)\b", answer) or answer.partition(" warns ")[0]
