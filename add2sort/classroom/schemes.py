"""The marking scheme: which exercises count, and what each is worth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from add2sort.classroom.marks import Mark, as_number


@dataclass(frozen=True)
class Scheme:
    only: tuple[str, ...] = ()  # all, if there is none
    points: dict[str, float] = field(default_factory=dict)  # 1 for the others
    partial_credit: bool = False

    def with_options(
        self, only: Sequence[str] | None, points: Sequence[str] | None, partial_credit: bool | None
    ) -> "Scheme":
        """This scheme, changed by those options of the command that were given."""
        scheme = self
        if only is not None:
            scheme = replace(scheme, only=tuple(" ".join(only).replace(",", " ").split()))
        if points is not None:
            scheme = replace(scheme, points=dict(map(_name_and_points, points)))
        return scheme if partial_credit is None else replace(scheme, partial_credit=partial_credit)

    def options(self) -> list[str]:
        """The words of a command that give this scheme."""
        words = ["--only", *self.only] if self.only else []
        if self.points:
            words += ["--points", *(f"{name}={n:g}" for name, n in self.points.items())]
        return [*words, "--partial-credit"] if self.partial_credit else words

    def refuse_unknown(self, exercises: Collection[str]) -> None:
        if unknown := [name for name in (*self.only, *self.points) if name not in exercises]:
            raise ValueError(
                f"there is no exercise {unknown[0]!r}; the exercises are {', '.join(exercises)}"
            )

    def worth(self, name: str) -> float:
        return self.points.get(name, 1)

    def earned(self, name: str, mark: Mark) -> float | None:
        """The points for a mark. None if the exercise was not marked, which is not a 0."""
        if not mark.decided:
            return None
        share = 1 if mark.status == "passed" else mark.credit if self.partial_credit else 0
        return round(share * self.worth(name), 2)


def _name_and_points(option: str) -> tuple[str, float]:
    name, _, text = option.partition("=")
    points = as_number(text)
    if points is None or points < 0:
        raise ValueError(f"--points takes a name and a number, such as scale=2, and not {option!r}")
    return name, points
