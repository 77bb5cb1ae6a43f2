"""Tasks and their results, as plain data. The modules here hold what a running task uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from strandline.errors.masking import masked

Role = Literal["products", "sources"]


class Ref(NamedTuple):
    """The name of a node of the project's graph."""

    role: Role
    name: str
    part: str = ""
    """Which of a product's publications it is, if it is one."""

    def __str__(self) -> str:
        return f"{self.name}/{self.part}" if self.part else self.name


def shown_key(role: Role, key: str) -> str:
    """A task's key as people see it: none for a source, whose key is a digest of its address."""
    return "" if role == "sources" else key


@dataclass(frozen=True, slots=True)
class Task:
    """A small piece of work. It names what to bring up to date, and finds the rest when run."""

    products: tuple[str, ...]
    action: str
    key: str
    reason: str
    inputs: int = 0
    size: int | None = None
    """Bytes of input, where the source says."""
    after: tuple[str, ...] = ()
    """The ids of tasks that must end first, whether or not they succeed."""
    fingerprint: str = ""
    """A digest of the inputs and settings that the plan saw, where they are too many to carry."""
    of: Role = "products"
    """What `products` names. A source written in place goes by its type."""
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)
    """Anything else that the task needs, as JSON can hold it."""
    part: str = ""
    """For an export or another publication of its products, which one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", masked(self.reason))

    @property
    def id(self) -> str:
        return f"{'+'.join(self.products)}:{self.action}:{self.key}"

    @property
    def refs(self) -> list[Ref]:
        return [Ref(self.of, name, self.part) for name in self.products]

    def label(self, product: str = "") -> str:
        key = shown_key(self.of, self.key)
        return " ".join(filter(None, (product or ", ".join(self.products), self.action, key)))

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, **asdict(self)}


@dataclass(frozen=True, slots=True)
class Remark:
    """A note or an error about a product, which planning found and no task can mend."""

    product: str
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", masked(self.message))


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a task did for one product."""

    product: str
    status: Literal["done", "skipped", "failed", "submitted"]
    message: str
    notes: tuple[str, ...] = ()
    output: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", masked(self.message))
        object.__setattr__(self, "notes", tuple(map(masked, self.notes)))
        if self.output and "://" in self.output:
            object.__setattr__(self, "output", masked(self.output))


@dataclass(frozen=True, slots=True)
class Result:
    """A task that was run: an outcome for each of its products, and how long it took."""

    task: Task
    outcomes: tuple[Outcome, ...]
    seconds: float

    def to_json(self) -> list[dict[str, Any]]:
        shared = {"action": self.task.action, "key": self.task.key, "seconds": self.seconds}
        return [asdict(outcome) | shared for outcome in self.outcomes]

    def lines(self) -> Iterator[str]:
        """A line of text for each outcome and note, for a log."""
        for outcome in self.outcomes:
            label, took = self.task.label(outcome.product), f"{self.seconds:.1f} s"
            ending = f"done in {took}" if outcome.status == "done" else outcome.status
            yield f"{label}: {ending}: {outcome.message}"
            yield from (f"{label}: note: {note}" for note in outcome.notes)


def failed(task: Task, why: str) -> Result:
    return Result(task, tuple(Outcome(name, "failed", why) for name in task.products), 0.0)


class Planned(Protocol):
    """What an observer reads of a `strandline.Plan`."""

    products: list[str]
    tasks: list[Task]
    notes: list[Remark]
    errors: list[Remark]


class Observer:
    """Callbacks for a run's progress. These do nothing: override those that you need."""

    def planned(self, plan: Planned) -> None: ...

    def started(self, task: Task) -> None: ...

    def advanced(self, task: Task, share: float) -> None: ...

    def finished(self, result: Result) -> None: ...


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: list[str], most: int = 3) -> str:
    """A few names from a list that may be long."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} TB"
